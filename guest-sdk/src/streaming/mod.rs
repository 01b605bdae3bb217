//! Runs a model over a signal that never ends: push samples as they arrive, and read results as they are ready.
//!
//! ```no_run
//! use wasmedge_tract_guest::Session;
//! use wasmedge_tract_guest::streaming::{AudioFeatures, StreamOptions};
//!
//! # fn microphone() -> Vec<Vec<i16>> { Vec::new() }
//! let session = Session::open("keywords.tflite")?;
//! let features = AudioFeatures::mfcc(16_000, 10).window(480).hop(320);
//! let mut stream = StreamOptions::window(5).scale(1.0 / 32768.0).features(features).open::<i16>(&session)?;
//! for samples in microphone() {
//!     stream.push_with(&samples, |result| println!("{:?}: {:?}", result.samples(), result.values()))?;
//! }
//! # Ok::<(), wasmedge_tract_guest::Error>(())
//! ```

mod options;

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

pub use options::{AudioFeatures, StreamOptions};

use crate::record::Record;
use crate::sys::stream::Handle;
use crate::{Result, TensorType};

/// A signal of `T` on its way through a model. The host frees it on drop.
///
/// Results do not depend on how the signal is cut into pushes.
#[derive(Debug)]
pub struct Stream<T> {
    handle: Handle,
    latency: u64,
    hop: u64,
    samples: PhantomData<T>,
}

impl<T: TensorType> Stream<T> {
    fn new(handle: Handle) -> Result<Self> {
        let description = handle.describe()?;
        let mut record = Record(&description);
        Ok(Self { handle, latency: record.u64()?, hop: record.u64()?, samples: PhantomData })
    }

    /// The samples that it takes for the first result to be ready.
    pub fn latency(&self) -> u64 {
        self.latency
    }

    /// The samples from one result to the next.
    pub fn hop(&self) -> u64 {
        self.hop
    }

    /// Appends any number of samples, with their channels interleaved. The model runs when results are read.
    ///
    /// A push is refused while 4,096 results are waiting to be read. After any error, none of its samples was taken.
    pub fn push(&mut self, samples: &[T]) -> Result<()> {
        self.handle.push(samples)
    }

    /// Computes the results that are ready, one at a time. It ends after an error, which lasts until a reset.
    pub fn results(&mut self) -> impl Iterator<Item = Result<Prediction>> {
        let mut failed = false;
        std::iter::from_fn(move || {
            let next = if failed { None } else { self.handle.next().transpose() }?;
            failed = next.is_err();
            Some(next.map(Prediction))
        })
    }

    /// Pushes, and then hands each result that is ready to `each`.
    pub fn push_with(&mut self, samples: &[T], mut each: impl FnMut(Prediction)) -> Result<()> {
        self.push(samples)?;
        self.results().try_for_each(|result| result.map(&mut each))
    }

    /// Ends the signal, which makes the last results ready: those of a window that is only partly full, or those that
    /// a pulsed model was holding back. Another signal needs a [`reset`](Self::reset) first.
    pub fn flush(&mut self) -> Result<()> {
        self.handle.flush()
    }

    /// Flushes, and then hands each remaining result to `each`.
    pub fn flush_with(&mut self, mut each: impl FnMut(Prediction)) -> Result<()> {
        self.flush()?;
        self.results().try_for_each(|result| result.map(&mut each))
    }

    /// Starts a new signal at position 0, with the model's state as it was at first. Unread results are dropped.
    pub fn reset(&mut self) -> Result<()> {
        self.handle.reset()
    }
}

/// What the model gave at one position in the signal.
#[derive(Clone)]
pub struct Prediction(Vec<f32>);

impl Prediction {
    /// The samples that the model saw, counted from the signal's start. The end tells when this happened.
    pub fn samples(&self) -> Range<u64> {
        let position = |at: usize| self.word(at) | self.word(at + 1) << 32;
        position(0)..position(2)
    }

    /// The first output's values, dequantised.
    pub fn values(&self) -> &[f32] {
        self.outputs().next().unwrap_or_default()
    }

    /// Each output's values, dequantised, in the order of the stream's outputs.
    pub fn outputs(&self) -> impl Iterator<Item = &[f32]> {
        let mut rest = self.0.get(5..).unwrap_or_default();
        (0..self.word(4)).map_while(move |_| {
            let len = rest.split_off_first()?.to_bits();
            rest.split_off(..len as usize)
        })
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).map_or(0, |word| word.to_bits().into())
    }
}

impl fmt::Debug for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let outputs = Vec::from_iter(self.outputs());
        f.debug_struct("Prediction").field("samples", &self.samples()).field("outputs", &outputs).finish()
    }
}
