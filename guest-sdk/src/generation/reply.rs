use crate::error::{Result, error};
use crate::record::Record;
use crate::sys;

/// Why a reply has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The model has said what it had to say.
    Stop,
    /// It has as many tokens as its options allow.
    MaxTokens,
    /// The context has no room for another token.
    ContextFull,
}

/// The text of a reply, in pieces of whole characters. The model runs only while a piece is asked for, so dropping the
/// reply stops it. The conversation keeps what had been written.
///
/// A reply that fills the context gives all of its text, and then an error. Nothing follows an error.
#[derive(Debug)]
#[must_use = "the model runs only while the reply is read"]
pub struct Reply<'a> {
    chat: &'a mut sys::chat::Chat,
    prompt_tokens: usize,
    read: usize,
    tokens: Vec<u32>,
    /// Text that has arrived and has not been given.
    text: String,
    ending: Option<Ending>,
    has_failed: bool,
}

impl<'a> Reply<'a> {
    pub(super) fn new(chat: &'a mut sys::chat::Chat, prompt_tokens: usize) -> Self {
        Self { chat, prompt_tokens, read: 0, tokens: Vec::new(), text: String::new(), ending: None, has_failed: false }
    }

    /// Has the model read the conversation and choose its first token, and after each chunk reports how many tokens it
    /// has read. Asking for the first piece does the same, without reports.
    pub fn prefill(&mut self, mut report: impl FnMut(usize)) -> Result<()> {
        while self.read < self.prompt_tokens && self.ending.is_none() {
            self.step()?;
            report(self.read);
        }
        Ok(())
    }

    /// The number of tokens before the reply, those of the template and of earlier turns included.
    pub fn prompt_tokens(&self) -> usize {
        self.prompt_tokens
    }

    /// The reply's tokens so far, without the one that ends the turn.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// `None` until the model has written the last piece.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    fn step(&mut self) -> Result<()> {
        let answer = self.chat.next()?;
        let record = &mut Record(&answer);
        self.ending = match record.u32()? {
            0 => None,
            2 => Some(Ending::MaxTokens),
            3 => Some(Ending::ContextFull),
            _ => Some(Ending::Stop),
        };
        self.read = record.u32()? as usize;
        self.tokens.extend(record.list(Record::u32)?);
        self.text += &record.text()?;
        Ok(())
    }

    fn piece(&mut self) -> Result<Option<String>> {
        while self.text.is_empty() && self.ending.is_none() {
            self.step()?;
        }
        if self.text.is_empty() && self.ending == Some(Ending::ContextFull) {
            let len = self.prompt_tokens + self.tokens.len();
            return Err(error!(ContextFull, "the reply is cut short: the model's context of {len} tokens is full"));
        }
        Ok(Some(std::mem::take(&mut self.text)).filter(|text| !text.is_empty()))
    }
}

impl Iterator for Reply<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        self.piece().inspect_err(|_| self.has_failed = true).transpose()
    }
}
