use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fmt, iter};

use super::Chat;
use crate::error::{Error, Result};
use crate::record::Record;
use crate::session::SessionOptions;
use crate::sys;
use crate::sys::model::Upload;

/// What the host calls each file that goes with a model, and the names that it may have beside the model.
const COMPANIONS: [(&str, &[&str]); 3] = [
    ("tokenizer", &["tokenizer.json", "tokenizer.model"]),
    ("tokenizer_config.json", &["tokenizer_config.json"]),
    ("chat_template.jinja", &["chat_template.jinja"]),
];

/// A language model on the host. All its [chats](Self::chat) share one copy of its weights, and may outlive it.
#[derive(Debug)]
pub struct LanguageModel {
    handle: sys::chat::Model,
    threads: usize,
    context_len: usize,
}

impl LanguageModel {
    /// Loads a `.litertlm` bundle, or a `.tflite` file with a tokenizer [beside it](LanguageModelOptions::open).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        LanguageModelOptions::new().open(path)
    }

    /// Starts a conversation, with a cache of its own.
    pub fn chat(&self) -> Result<Chat> {
        self.handle.chat(&[self.threads as u32]).map(Chat::new)
    }

    /// How many tokens a conversation may have.
    pub fn context_len(&self) -> usize {
        self.context_len
    }
}

/// Loads a [`LanguageModel`] with options.
#[derive(Default)]
#[must_use]
pub struct LanguageModelOptions<'a> {
    /// In the order of [`COMPANIONS`].
    companions: [Option<PathBuf>; 3],
    threads: usize,
    sender: SessionOptions<'a>,
}

impl<'a> LanguageModelOptions<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes this `tokenizer.json` or SentencePiece model, in place of any in the bundle or beside the model.
    pub fn tokenizer(mut self, path: impl Into<PathBuf>) -> Self {
        self.companions[0] = Some(path.into());
        self
    }

    /// Takes this Jinja template, in place of any in the bundle or beside the model.
    pub fn chat_template(mut self, path: impl Into<PathBuf>) -> Self {
        self.companions[2] = Some(path.into());
        self
    }

    /// Runs each chat on at most this many of the host's threads. The default, 0, is all that the host offers.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Calls `report` after each piece of the files, with the number of bytes so far.
    pub fn progress(self, report: impl FnMut(u64) + 'a) -> Self {
        Self { sender: self.sender.progress(report), ..self }
    }

    /// Loads a file through WASI.
    ///
    /// Beside a `.tflite` file it looks for `tokenizer.json` or `tokenizer.model`, `tokenizer_config.json` and
    /// `chat_template.jinja`. For `tiny_int8.tflite` it first tries those names after `tiny_int8_` and after `tiny_`.
    pub fn open(mut self, path: impl AsRef<Path>) -> Result<LanguageModel> {
        let path = path.as_ref();
        let load = || {
            let (mut file, mut start) = (File::open(path)?, Vec::new());
            file.by_ref().take(8).read_to_end(&mut start)?;
            if start.ends_with(b"TFL3") {
                self.find_companions(path);
            }
            self.read(start.chain(file))
        };
        load().map_err(|error| error.about(path))
    }

    /// Loads a model in pieces, from any source.
    pub fn read(mut self, file: impl Read) -> Result<LanguageModel> {
        let mut upload = Upload::new()?;
        for ((name, _), path) in iter::zip(COMPANIONS, &self.companions) {
            let Some(path) = path else { continue };
            let file = File::open(path).map_err(|error| Error::from(error).about(path))?;
            self.sender.send_all(&mut upload, name, file)?;
        }
        self.sender.send_all(&mut upload, "", file)?;
        let handle = sys::chat::Model::new(upload)?;
        let context_len = usize::try_from(Record(&handle.describe()?).u64()?).unwrap_or(usize::MAX);
        Ok(LanguageModel { handle, threads: self.threads, context_len })
    }

    fn find_companions(&mut self, model: &Path) {
        let stem = format!("{}_", model.file_stem().unwrap_or_default().display());
        for ((_, names), path) in iter::zip(COMPANIONS, &mut self.companions) {
            let prefixes = stem.rmatch_indices('_').map(|(at, _)| &stem[..=at]).chain([""]);
            let beside = |prefix| names.iter().map(move |name| model.with_file_name(format!("{prefix}{name}")));
            *path = path.take().or_else(|| prefixes.flat_map(beside).find(|path| path.is_file()));
        }
    }
}

impl fmt::Debug for LanguageModelOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("LanguageModelOptions")
            .field("tokenizer", &self.companions[0])
            .field("chat_template", &self.companions[2])
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
