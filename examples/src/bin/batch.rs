use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, process};

use anyhow::{Context, Result, anyhow, ensure};
use argh::FromArgs;
use examples::photos::{Report, is_the_photos_fault, json_line, list, shown};
use examples::reports::{Classes, Objects};
use examples::{Range, in_range, read};
use wasmedge_tract_guest::imaging::Image;
use wasmedge_tract_guest::vision::{Classifier, DetectorOptions};
use wasmedge_tract_guest::{Escaped, Labels, Session};

/// Writes what `classify --json` or `detect --json` prints into a file for each photo of a folder, and skips the photos
/// that have theirs. Any number of guests can share the folder.
#[derive(FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a model's file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// the folder of photos
    #[argh(positional)]
    photos: PathBuf,
    /// the folder for the results, where that of a/b.jpg is a/b.jpg.json
    #[argh(positional)]
    results: PathBuf,
    /// a file of labels (default: the labels packed in the model)
    #[argh(positional)]
    labels: Option<PathBuf>,
    /// this guest's share of the photos: 0/4 is the first of four (default: all)
    #[argh(option, default = "Shard { index: 0, count: 1 }")]
    shard: Shard,
    /// find objects, in place of classifying
    #[argh(switch)]
    detect: bool,
    /// how many classes to write (default: 5)
    #[argh(option, default = "5")]
    top: usize,
    /// the lowest score of an object (default: 0.5)
    #[argh(option, default = "0.5")]
    threshold: f32,
    /// the model's values for black and white, such as -1,1 (default: from its metadata or its kind)
    #[argh(option)]
    range: Option<Range>,
}

struct Shard {
    index: u32,
    count: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(index, count): (&str, &str)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? });
        let shard = text.split_once('/').and_then(parse).filter(|shard| shard.index < shard.count);
        shard.ok_or("expected an index from 0 and a greater count, such as 0/4")
    }
}

impl Shard {
    /// By the name alone, so that guests agree though photos are added between their starts. The hash is FNV-1a,
    /// whose high bits are the well-mixed ones.
    fn has(&self, name: &Path) -> bool {
        let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = name.as_os_str().as_encoded_bytes().iter().fold(0x811c_9dc5, step);
        (u64::from(hash) * u64::from(self.count)) >> 32 == u64::from(self.index)
    }
}

fn main() {
    if let Err(error) = run() {
        eprintln!("Error: {error:#}");
        // crun reports success whatever a guest's exit code is, but it does report a trap.
        process::abort();
    }
}

fn run() -> Result<()> {
    let words: Vec<_> = env::args().skip(1).collect();
    let args = match Args::from_args(&["batch"], &Vec::from_iter(words.iter().map(String::as_str))) {
        Ok(args) => args,
        Err(exit) => return exit.status.map(|()| println!("{}", exit.output)).map_err(|()| anyhow!(exit.output)),
    };
    let labels = args.labels.as_ref().map(Labels::open).transpose()?;
    if args.detect {
        let options = labels.into_iter().fold(DetectorOptions::new(), DetectorOptions::labels);
        let mut detector = options.threshold(args.threshold).open(&args.model)?;
        work(&args, |photo| detector.detect(photo).map(Objects))
    } else {
        let mut classifier = Classifier::new(Session::open(&args.model)?, labels)?;
        work(&args, |photo| classifier.classify(photo, args.top).map(Classes))
    }
}

/// Goes on past a bad photo, which gets no result, and fails at the end.
fn work<R: Report>(args: &Args, mut look: impl FnMut(&Image) -> wasmedge_tract_guest::Result<R>) -> Result<()> {
    let (mut photos, mut written, mut skipped, mut failed) = (Vec::new(), 0, 0, 0);
    list(&args.photos, None, &mut photos)?;
    ensure!(!photos.is_empty(), "there are no photos in {}", shown(&args.photos));
    for photo in &photos {
        let name = photo.strip_prefix(&args.photos)?;
        if !args.shard.has(name) {
            continue;
        }
        let result = args.results.join(name).with_added_extension("json");
        if result.is_file() {
            skipped += 1;
            continue;
        }
        match read(photo).and_then(|file| Ok(look(&in_range(Image::encoded(&file), args.range))?)) {
            Ok(report) => {
                let line = json_line(photo, &report) + "\n";
                write_whole(&result, &line).with_context(|| format!("cannot write {}", shown(&result)))?;
                written += 1;
            }
            Err(error) if is_the_photos_fault(&error) => {
                eprintln!("{}: {}", shown(photo), Escaped(&format!("{error:#}")));
                failed += 1;
            }
            Err(error) => return Err(error),
        }
    }
    println!("{written} written, {skipped} done before, {failed} failed");
    ensure!(failed == 0, "{failed} of {} photos failed", written + skipped + failed);
    Ok(())
}

/// A result gets its name only when all of it is on the disk. The name before that is random, because a guest that was
/// given up for lost may still be writing.
fn write_whole(path: &Path, text: &str) -> Result<()> {
    let partial = path.with_file_name(format!(".{:016x}.partial", RandomState::new().hash_one(())));
    fs::create_dir_all(partial.parent().unwrap_or(path))?;
    let mut file = File::create_new(&partial)?;
    let outcome =
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&partial, path));
    Ok(outcome.inspect_err(|_| _ = fs::remove_file(&partial))?)
}
