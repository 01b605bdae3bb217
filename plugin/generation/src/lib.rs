//! Language models: a bundle's bytes and messages in, a reply's text out.
//!
//! ```text
//! messages ─ template ─▶ text ─ tokenizer ─▶ tokens ─ prefill ─▶ cache ─ decode ─▶ logits ─ sample ─▶ token ─▶ text
//! ```
//!
//! A [`LanguageModel`] is immutable and shared. Each [`Chat`] on it has its own messages and its own cache.

#![forbid(unsafe_code)]

mod bundle;
mod chat;
mod decoder;
mod error;
mod interface;
mod model;
mod sampling;
mod stops;

pub use chat::{Chat, Ending, ReplyOptions, Step};
pub use error::{Error, Result};
pub use model::{Companions, LanguageModel};
pub use sampling::Sampling;
