//! The tokenizer functions. `docs/text.md` describes each.

use super::imports::*;
use super::model::{self, number, spans};
use super::{check, reply};
use crate::Result;

/// A tokenizer on the host, which frees it on drop.
#[derive(Debug)]
pub struct Handle(u32);

impl Handle {
    pub fn new(file: &[u8]) -> Result<Self> {
        // SAFETY: the host reads the slice and writes one number.
        number(|tokenizer| unsafe { tract_tokenizer_create(file.as_ptr(), file.len(), tokenizer) }).map(Self)
    }

    pub fn of_model(session: &model::Handle) -> Result<Self> {
        // SAFETY: the host writes one number.
        number(|tokenizer| unsafe { tract_tokenizer_of_model(session.0, tokenizer) }).map(Self)
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u8>> {
        // SAFETY: the host reads the text, and writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_tokenizer_encode(self.0, text.as_ptr(), text.len(), to, cap, size) })
    }

    pub fn decode(&self, ids: &[u32]) -> Result<Vec<u8>> {
        // SAFETY: the host reads the slice, and writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_tokenizer_decode(self.0, ids.as_ptr(), ids.len(), to, cap, size) })
    }

    pub fn id(&self, token: &str) -> Result<u32> {
        // SAFETY: the host reads the text and writes one number.
        number(|id| unsafe { tract_tokenizer_id(self.0, token.as_ptr(), token.len(), id) })
    }

    /// The first token that is not padding, and how many there are.
    pub fn feed(&self, session: &model::Handle, texts: &[&str]) -> Result<[u32; 2]> {
        let (texts, mut used) = (spans(texts), [0; 2]);
        // SAFETY: the host reads the spans and the texts that they point to, and writes two numbers.
        check(unsafe { tract_feed_text(session.0, self.0, texts.as_ptr().cast(), texts.len(), used.as_mut_ptr()) })?;
        Ok(used)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        tract_tokenizer_delete(self.0);
    }
}

pub fn embedding(session: &model::Handle, name: &str, [first, count]: [u32; 2]) -> Result<Vec<u8>> {
    // SAFETY: the host reads the name, and writes within the reply's capacity.
    reply(|to, cap, size| unsafe {
        tract_output_embedding(session.0, name.as_ptr(), name.len(), first, count, to, cap, size)
    })
}
