//! Tokenizers, chat templates and label files. They are untrusted, so all memory is asked for before it is taken.

#![forbid(unsafe_code)]

mod allowance;
mod decode;
mod error;
mod labels;
mod template;
mod tokenizer;

pub use allowance::Allowance;
pub use error::{Error, Result};
pub use labels::{Labels, setting};
pub use template::{ChatTemplate, Message, Role, TokenizerConfig};
pub use tokenizer::{Encoding, TextStream, Tokenizer};

/// Grants so many more bytes until the reading ends, or refuses them.
pub type Reserve<'a> = &'a mut dyn FnMut(usize) -> Result<()>;
