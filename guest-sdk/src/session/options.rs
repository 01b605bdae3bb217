use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path};

use super::Session;
use crate::error::{Error, Result, error};
use crate::model::{Format, ModelInfo};
use crate::record::Record;
use crate::sys::model::{Options, Upload};

/// How much of a model is in the guest's memory at a time.
const PIECE: usize = 256 << 10;

/// The files of a SavedModel that the host reads: this one, and those in [`VARIABLES`].
const GRAPH: &str = "saved_model.pb";
const VARIABLES: &str = "variables";

/// Loads a [`Session`] with options.
///
/// ```no_run
/// use wasmedge_tract_guest::SessionOptions;
///
/// let session = SessionOptions::new()
///     .threads(1)
///     .keep("MobilenetV2/Logits/AvgPool")
///     .progress(|bytes| eprint!("\r{bytes} bytes loaded"))
///     .open("mobilenet.tflite")?;
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct SessionOptions<'a> {
    format: Option<Format>,
    threads: usize,
    profile: bool,
    keep: Vec<String>,
    tags: Vec<String>,
    signature: Option<String>,
    ignores_default_signature: bool,
    progress: Option<Box<dyn FnMut(u64) + 'a>>,
    sent: u64,
}

impl<'a> SessionOptions<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// As upstream's sessions load a model: of one format, and at its first subgraph.
    pub(super) fn upstream(format: Format) -> Self {
        Self { ignores_default_signature: true, ..Self::new().format(format) }
    }

    /// Refuses a model of any other format.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Runs on at most this many of the host's threads. The default, 0, is all that the host offers.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Times each layer, for [`Session::statistics`].
    pub fn profile(self, profile: bool) -> Self {
        Self { profile, ..self }
    }

    /// Keeps an intermediate tensor, such as an embedding, so that it can be read like an output. That holds for the
    /// signature that the session starts at; [`Session::request_output`] does the same for any other.
    pub fn keep(mut self, name: impl Into<String>) -> Self {
        self.keep.push(name.into());
        self
    }

    /// Picks the graph of a SavedModel that has these tags. The default is `serve`.
    pub fn tags(self, tags: &[&str]) -> Self {
        Self { tags: tags.iter().map(|&tag| tag.to_owned()).collect(), ..self }
    }

    /// Starts at the [signature](Session::select_signature) with this key. The default is `serving_default`, or in a
    /// model without that one, the first.
    pub fn signature(self, key: impl Into<String>) -> Self {
        Self { signature: Some(key.into()), ..self }
    }

    /// Calls `report` after each piece of the model, with the number of bytes so far.
    pub fn progress(self, report: impl FnMut(u64) + 'a) -> Self {
        Self { progress: Some(Box::new(report)), ..self }
    }

    /// Loads a model's file, or a SavedModel's folder, through WASI. An ONNX model's external data is read too.
    pub fn open(mut self, path: impl AsRef<Path>) -> Result<Session> {
        let path = path.as_ref();
        self.upload_path(path).and_then(|upload| self.finish(upload)).map_err(|error| error.about(path))
    }

    /// Loads a model from memory.
    pub fn load(mut self, file: &[u8]) -> Result<Session> {
        let mut upload = Upload::new()?;
        self.send(&mut upload, "", file)?;
        self.finish(upload)
    }

    /// Loads a model in pieces.
    pub fn read(mut self, file: impl Read) -> Result<Session> {
        let mut upload = Upload::new()?;
        self.send_all(&mut upload, "", file)?;
        self.finish(upload)
    }

    /// Describes a model's file, or a SavedModel's folder, without making a session.
    pub fn describe(mut self, path: impl AsRef<Path>) -> Result<ModelInfo> {
        let path = path.as_ref();
        let answer = self.upload_path(path).and_then(|upload| upload.describe(&self.for_host()));
        ModelInfo::read(&answer.map_err(|error| error.about(path))?)
    }

    fn upload_path(&mut self, path: &Path) -> Result<Upload> {
        let mut upload = Upload::new()?;
        let folder = if path.ends_with(GRAPH) { path.parent() } else { path.is_dir().then_some(path) };
        match folder {
            None => {
                self.send_all(&mut upload, "", File::open(path)?)?;
                for name in Record(&upload.external_files()?).list(Record::text)? {
                    let file = open_external(path, &name).map_err(|error| error.about(name.as_ref()))?;
                    self.send_all(&mut upload, &name, file)?;
                }
            }
            Some(folder) => {
                for name in saved_model_files(folder)? {
                    let file =
                        File::open(folder.join(&name)).map_err(|error| Error::from(error).about(name.as_ref()))?;
                    self.send_all(&mut upload, &name, file)?;
                }
            }
        }
        Ok(upload)
    }

    pub(crate) fn send_all(&mut self, upload: &mut Upload, name: &str, mut file: impl Read) -> Result<()> {
        // An empty file exists too.
        upload.append(name, &[])?;
        let mut piece = vec![0; PIECE];
        loop {
            match file.read(&mut piece) {
                Ok(0) => return Ok(()),
                Ok(len) => self.send(upload, name, &piece[..len])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn send(&mut self, upload: &mut Upload, name: &str, piece: &[u8]) -> Result<()> {
        upload.append(name, piece)?;
        self.sent += piece.len() as u64;
        if let Some(report) = &mut self.progress {
            report(self.sent);
        }
        Ok(())
    }

    fn finish(&self, upload: Upload) -> Result<Session> {
        Session::with_handle(upload.into_session(&self.for_host())?)
    }

    fn for_host(&self) -> Options<'_> {
        Options {
            format: self.format.map_or(0, |format| format as u32),
            threads: self.threads,
            profile: self.profile,
            keep: &self.keep,
            tags: &self.tags,
            signature: self.signature.as_deref(),
            ignores_default_signature: self.ignores_default_signature,
        }
    }
}

impl fmt::Debug for SessionOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("SessionOptions")
            .field("format", &self.format)
            .field("threads", &self.threads)
            .field("profile", &self.profile)
            .field("keep", &self.keep)
            .field("tags", &self.tags)
            .field("signature", &self.signature)
            .finish_non_exhaustive()
    }
}

/// A file that an ONNX model names. A model cannot make its guest read anything outside its own folder.
fn open_external(model: &Path, name: &str) -> Result<File> {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if name.is_empty() || !Path::new(name).components().all(is_plain) {
        return Err(error!(BadModel, "a model's external data must lie in its folder, or below"));
    }
    Ok(File::open(model.with_file_name(name))?)
}

fn saved_model_files(folder: &Path) -> Result<Vec<String>> {
    let (mut names, variables) = (vec![GRAPH.to_owned()], folder.join(VARIABLES));
    if variables.is_dir() {
        for entry in fs::read_dir(variables)? {
            let entry = entry?;
            if entry.path().is_file() {
                names.push(format!("{VARIABLES}/{}", entry.file_name().display()));
            }
        }
    }
    Ok(names)
}
