//! Reads label files. They are untrusted, so all memory is asked for before it is taken.

#![forbid(unsafe_code)]

mod decode;
mod error;
mod labels;

pub use error::{Error, Result};
pub use labels::{Labels, setting};

/// Grants so many more bytes until the reading ends, or refuses them.
pub type Reserve<'a> = &'a mut dyn FnMut(usize) -> Result<()>;
