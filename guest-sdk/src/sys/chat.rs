//! The functions of language models and chats. `docs/generation.md` describes each.

use super::imports::*;
use super::model::{Upload, number};
use super::{check, reply};
use crate::Result;

/// A language model on the host, which frees it on drop.
#[derive(Debug)]
pub struct Model(u32);

impl Model {
    pub fn new(upload: Upload) -> Result<Self> {
        // SAFETY: the host writes one number.
        number(|model| unsafe { tract_language_model_create(upload.0, model) }).map(Self)
    }

    pub fn describe(&self) -> Result<Vec<u8>> {
        // SAFETY: the host writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_language_model_describe(self.0, to, cap, size) })
    }

    pub fn chat(&self, options: &[u32]) -> Result<Chat> {
        // SAFETY: the host reads the words and writes one number.
        number(|chat| unsafe { tract_chat_create(self.0, options.as_ptr(), options.len(), chat) }).map(Chat)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        tract_language_model_delete(self.0);
    }
}

/// A conversation on the host, which frees it on drop.
#[derive(Debug)]
pub struct Chat(u32);

impl Chat {
    pub fn add(&mut self, role: u32, text: &str) -> Result<()> {
        // SAFETY: the host only reads the text.
        check(unsafe { tract_chat_add(self.0, role, text.as_ptr(), text.len()) })
    }

    pub fn send(&mut self, text: &str, options: &[u32]) -> Result<u32> {
        // SAFETY: the host reads the text and the words, and writes one number.
        number(|to| unsafe { tract_chat_send(self.0, text.as_ptr(), text.len(), options.as_ptr(), options.len(), to) })
    }

    pub fn next(&mut self) -> Result<Vec<u8>> {
        // SAFETY: the host writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_chat_next(self.0, to, cap, size) })
    }

    pub fn clear(&mut self) -> Result<()> {
        check(tract_chat_clear(self.0))
    }
}

impl Drop for Chat {
    fn drop(&mut self) {
        tract_chat_delete(self.0);
    }
}
