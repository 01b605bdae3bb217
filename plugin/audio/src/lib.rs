//! Sound files in, samples and log-mel frames out. Files are untrusted, so memory is asked for before it is taken.

#![forbid(unsafe_code)]

mod decode;
mod error;
mod format;
mod mel;
mod pause;
mod resample;

pub use decode::{decode, from_samples};
pub use error::{Error, Result};
pub use mel::{HOP, RATE, log_mel};
pub use pause::find_pause;

/// Comes before each step of some work. It grants so many more bytes until the work ends, which may be none, or stops
/// the work for its memory or its time.
pub type Permit<'a> = &'a mut dyn FnMut(usize) -> Result<()>;
