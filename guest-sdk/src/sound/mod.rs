//! Decodes recordings on the host, [classifies](SoundClassifier) them and transcribes speech.
//!
//! ```no_run
//! use wasmedge_tract_guest::sound::{Sound, Transcriber};
//! use wasmedge_tract_guest::{Session, Tokenizer};
//!
//! let mut transcriber = Transcriber::new(Session::open("whisper.tflite")?, Tokenizer::open("tokenizer.json")?)?;
//! for segment in transcriber.transcribe(&Sound::open("talk.mp3", Transcriber::RATE)?) {
//!     print!("{}", segment?.text);
//! }
//! # Ok::<(), wasmedge_tract_guest::Error>(())
//! ```

mod classifier;
mod transcriber;
mod vocabulary;

use std::fs;
use std::ops::Range;
use std::path::Path;

pub use classifier::{SoundClassifier, SoundClassifierOptions, Window};
pub use transcriber::{Segment, Transcriber};

use crate::element::zeros;
use crate::error::{Error, Result};
use crate::record::Record;
use crate::session::Session;
use crate::sys::sound::Handle;
use crate::tensor::TensorKey;

/// One channel of samples between -1 and 1. They stay on the host, and dropping this frees them.
#[derive(Debug)]
pub struct Sound {
    handle: Handle,
    len: usize,
    rate: u32,
}

impl Sound {
    /// Reads a WAV, FLAC, MP3 or Ogg Vorbis file through WASI. Its channels are averaged, and resampled to `rate`.
    pub fn open(path: impl AsRef<Path>, rate: u32) -> Result<Self> {
        let path = path.as_ref();
        fs::read(path)
            .map_err(Error::from)
            .and_then(|file| Self::decode(&file, rate))
            .map_err(|error| error.about(path))
    }

    /// The same for a file in memory.
    pub fn decode(file: &[u8], rate: u32) -> Result<Self> {
        Self::with_handle(Handle::new(file, &[rate])?)
    }

    /// The same for samples of `channels` in turn at `source_rate`, as from a microphone.
    pub fn from_samples(samples: &[f32], channels: u32, source_rate: u32, rate: u32) -> Result<Self> {
        Self::with_handle(Handle::new(samples, &[rate, source_rate, channels])?)
    }

    fn with_handle(handle: Handle) -> Result<Self> {
        let answer = handle.describe()?;
        let record = &mut Record(&answer);
        Ok(Self { handle, len: record.u32()? as usize, rate: record.u32()? })
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The samples in a second.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// A copy of some samples, for a model or a [stream](crate::streaming) that takes them as they are.
    pub fn samples(&self, part: Range<usize>) -> Result<Vec<f32>> {
        let mut samples = zeros(part.len())?;
        self.handle.read(part.start, &mut samples).map(|()| samples)
    }

    /// The sample in the middle of the quietest fifth of a second of a part, where a cut is least likely to hit a word.
    pub fn find_pause(&self, part: Range<usize>) -> Result<usize> {
        self.handle.find_pause(part).map(|sample| sample as usize)
    }

    /// Sets an input of `[1, bands, frames]` to Whisper's log-mel frames of a part, padded with silence. The sound must
    /// be at 16 kHz, where a frame stands for 160 samples.
    pub fn feed_log_mel(&self, session: &mut Session, input: impl TensorKey, part: Range<usize>) -> Result<()> {
        self.handle.feed_log_mel(session.handle()?, session.input_name(&input)?, part)
    }
}
