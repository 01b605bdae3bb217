//! Text from tokens that arrive one by one.

use super::Tokenizer;
use crate::allowance::Allowance;
use crate::error::Result;

/// So many tokens are more than any character takes, so bytes that are still broken after them will stay so.
const MAX_HELD_TOKENS: usize = 16;

/// Gives whole characters only. A token may hold part of one, and its text may depend on the token before it.
#[derive(Clone, Default)]
pub struct TextStream {
    ids: Vec<u32>,
    /// How many of them have been given as text, and stay only as context.
    given: usize,
}

impl TextStream {
    /// The text that this token completes, which may be none.
    pub fn push(&mut self, id: u32, tokenizer: &Tokenizer, allowance: &Allowance) -> Result<String> {
        if tokenizer.is_special(id) {
            return Ok(String::new());
        }
        self.ids.push(id);
        let text = self.held(tokenizer, allowance)?;
        let is_incomplete = text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER);
        if is_incomplete && self.ids.len() - self.given < MAX_HELD_TOKENS {
            return Ok(String::new());
        }
        self.ids.drain(..self.given);
        self.given = self.ids.len();
        Ok(text)
    }

    /// The text that has not been given yet, with U+FFFD for a character that is cut short.
    pub fn held(&self, tokenizer: &Tokenizer, allowance: &Allowance) -> Result<String> {
        let (before, all) =
            (tokenizer.decode(&self.ids[..self.given], allowance)?, tokenizer.decode(&self.ids, allowance)?);
        match all.strip_prefix(&before) {
            Some(rest) => Ok(rest.to_owned()),
            // A broken byte spoils the whole run of bytes that it ends.
            None => tokenizer.decode(&self.ids[self.given..], allowance),
        }
    }
}
