//! Chats with a language model. The host tokenizes, runs the model, keeps its cache and samples.
//!
//! ```no_run
//! use wasmedge_tract_guest::generation::LanguageModel;
//!
//! let mut chat = LanguageModel::open("model.litertlm")?.chat()?;
//! for piece in chat.send("Why is the sky blue?")? {
//!     print!("{}", piece?);
//! }
//! # Ok::<(), wasmedge_tract_guest::Error>(())
//! ```

mod chat;
mod model;
mod reply;

pub use chat::{Chat, ReplyOptions, Role};
pub use model::{LanguageModel, LanguageModelOptions};
pub use reply::{Ending, Reply};
