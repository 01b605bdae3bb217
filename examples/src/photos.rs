//! What makes an example a tool: many photos or folders, progress, JSON and pictures, and going on past a bad file.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use wasmedge_tract_guest::imaging::{Canvas, Color, Image};
use wasmedge_tract_guest::{Error, ErrorKind, Escaped, Labels};

use crate::{printable, read, save};

/// The formats that cannot be decoded are here too, so that such a photo is reported and not passed over.
const EXTENSIONS: &str = "avif bmp gif heic heif jfif jp2 jpe jpeg jpg jxl png tif tiff webp";
/// How often progress is written to a log. A terminal gets it for each photo.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// What a model has made of one photo.
pub trait Report {
    /// The key of [`json`](Self::json) in a photo's line.
    const KEY: &str;

    fn lines(&self) -> Vec<String>;
    fn json(&self) -> Value;
    fn draw(&self, canvas: &mut Canvas) -> wasmedge_tract_guest::Result<()>;
}

/// Takes a label file off the end of a command line: the last of several paths, if it is no photo or folder.
pub fn take_labels(paths: &mut Vec<PathBuf>) -> Result<Option<Labels>> {
    let is_image = |path: &Path| fs::read(path).is_ok_and(|file| Image::encoded(&file).info().is_ok());
    let has_several = paths.len() > 1;
    let last = paths.pop_if(|last| has_several && !has_image_name(last) && !last.is_dir() && !is_image(last));
    Ok(last.map(Labels::open).transpose()?)
}

/// The photos of a command line.
pub struct Photos {
    /// Each photo, and where its picture goes.
    files: Vec<(PathBuf, Option<PathBuf>)>,
    /// Whether a folder or several photos were named. Lines then start with the photo, and the output is a folder.
    is_batch: bool,
    json: bool,
}

impl Photos {
    pub fn new(paths: &[PathBuf], output: Option<&Path>, json: bool) -> Result<Self> {
        ensure!(!paths.is_empty(), "name a photo or a folder after the model");
        let is_batch = paths.len() > 1 || paths[0].is_dir();
        let mut files = Vec::new();
        for path in paths {
            let mut found = Vec::new();
            if path.is_dir() {
                list(path, output, &mut found)?;
                ensure!(!found.is_empty(), "there are no photos in {}", shown(path));
                found.sort();
            } else {
                found.push(path.clone());
            }
            for photo in found {
                let name = photo.strip_prefix(path).ok().filter(|name| *name != Path::new(""));
                let name = name.unwrap_or(photo.file_name().unwrap_or_default().as_ref());
                let picture =
                    output.map(|output| if is_batch { output.join(picture_name(name)) } else { output.into() });
                files.push((photo, picture));
            }
        }
        if is_batch {
            let mut taken: BTreeSet<_> = files.iter().map(|(photo, _)| plain(photo)).collect();
            for picture in files.iter().filter_map(|(_, picture)| picture.as_ref()) {
                ensure!(taken.insert(plain(picture)), "{} would overwrite a photo or another picture", shown(picture));
            }
        }
        Ok(Self { files, is_batch, json })
    }

    /// Prints and draws what `look` makes of each photo. Fails at the end if any photo did, and at once if the fault is
    /// the model's.
    pub fn each<R: Report>(&self, mut look: impl FnMut(&Image) -> wasmedge_tract_guest::Result<R>) -> Result<()> {
        let (total, mut failures, mut last_progress) = (self.files.len(), 0, Instant::now());
        let is_terminal = self.is_batch && io::stderr().is_terminal();
        for (index, (photo, picture)) in self.files.iter().enumerate() {
            if is_terminal {
                eprint!("{index} of {total}\r");
            } else if last_progress.elapsed() >= PROGRESS_INTERVAL {
                eprintln!("{index} of {total}");
                last_progress = Instant::now();
            }
            let outcome = read(photo).and_then(|file| Ok((look(&Image::encoded(&file))?, file)));
            if is_terminal {
                eprint!("\x1b[K");
            }
            self.print(photo, outcome.as_ref().map(|(report, _)| report))?;
            let drawn =
                outcome.and_then(|(report, file)| picture.as_ref().map_or(Ok(()), |to| self.draw(&report, &file, to)));
            match drawn {
                Ok(()) => {}
                Err(error) if self.is_batch && is_the_photos_fault(&error) => {
                    eprintln!("{}: {}", shown(photo), Escaped(&format!("{error:#}")));
                    failures += 1;
                }
                Err(error) => return Err(error),
            }
        }
        ensure!(failures == 0, "{failures} of {total} photos failed");
        Ok(())
    }

    fn print<R: Report>(&self, photo: &Path, outcome: Result<&R, &anyhow::Error>) -> Result<()> {
        let name = photo.to_string_lossy();
        let lines = match outcome {
            Ok(report) if self.json => vec![json_line(photo, report)],
            Err(error) if self.json => {
                vec![printable(json!({ "photo": name, "error": format!("{error:#}") }).to_string())]
            }
            Ok(report) if self.is_batch => {
                report.lines().iter().map(|line| format!("{}\t{line}", shown(photo))).collect()
            }
            Ok(report) => report.lines(),
            Err(_) => Vec::new(),
        };
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        io::stdout().write_all(text.as_bytes()).context("cannot print")
    }

    fn draw(&self, report: &impl Report, file: &[u8], picture: &Path) -> Result<()> {
        if let Some(folder) = picture.parent().filter(|_| self.is_batch) {
            fs::create_dir_all(folder).with_context(|| format!("cannot create {}", shown(folder)))?;
        }
        let mut canvas = Canvas::new(&Image::encoded(file))?;
        report.draw(&mut canvas)?;
        save(&canvas, picture)
    }
}

/// What `--json` prints for a photo.
pub fn json_line<R: Report>(photo: &Path, report: &R) -> String {
    printable(json!({ "photo": photo.to_string_lossy(), R::KEY: report.json() }).to_string())
}

/// Whether another photo may fare better.
pub fn is_the_photos_fault(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(Error::kind).is_none_or(|kind| matches!(kind, ErrorKind::BadImage | ErrorKind::Limit))
}

/// A number for JSON, without the digits that only show how floats are stored.
pub fn rounded(value: f32, decimals: i32) -> f64 {
    (f64::from(value) * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}

/// Neighbouring numbers get colours that are easy to tell apart.
pub fn color(number: usize) -> Color {
    let [red, green, blue] = [229, 53, 151].map(|step| (number % 256 * step % 256) as u8);
    Color::rgb(red, green, blue)
}

/// The photos at any depth below `folder`, but for hidden ones and those that an earlier run has drawn.
pub fn list(folder: &Path, output: Option<&Path>, photos: &mut Vec<PathBuf>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.with_context(|| format!("cannot list {}", shown(folder)))?;
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        if !entry.file_type()?.is_dir() {
            photos.extend(has_image_name(&path).then_some(path));
        } else if output.is_none_or(|output| plain(output) != plain(&path)) {
            list(&path, output, photos)?;
        }
    }
    Ok(())
}

fn has_extension(path: &Path, among: &str) -> bool {
    path.extension().is_some_and(|found| among.split(' ').any(|extension| found.eq_ignore_ascii_case(extension)))
}

fn has_image_name(path: &Path) -> bool {
    has_extension(path, EXTENSIONS)
}

fn picture_name(photo: &Path) -> PathBuf {
    if has_extension(photo, "jpg jpeg png") { photo.into() } else { photo.with_added_extension("jpg") }
}

/// One spelling for a path. A guest's working folder is its root.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => _ = plain.pop(),
            _ => {}
        }
    }
    plain
}

/// A path as a message may show it.
pub fn shown(path: &Path) -> String {
    Escaped(&path.to_string_lossy()).to_string()
}
