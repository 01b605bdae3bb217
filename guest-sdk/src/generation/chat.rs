use super::Reply;
use crate::error::{Result, error};
use crate::sys;

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Instructions for the whole conversation.
    System = 0,
    /// The person.
    User = 1,
    /// The model.
    Assistant = 2,
}

/// A conversation. The host keeps its messages and its cache, so each turn reads only what is new.
#[derive(Debug)]
pub struct Chat(sys::chat::Chat);

impl Chat {
    pub(super) fn new(handle: sys::chat::Chat) -> Self {
        Self(handle)
    }

    /// Adds the user's message, and starts the reply. If the conversation would not fit the context, this fails with
    /// [`ContextFull`](crate::ErrorKind::ContextFull), and the conversation is as it was.
    pub fn send(&mut self, text: &str) -> Result<Reply<'_>> {
        self.send_with(text, &ReplyOptions::new())
    }

    /// The same, with options.
    pub fn send_with(&mut self, text: &str, options: &ReplyOptions) -> Result<Reply<'_>> {
        let prompt_tokens = self.0.send(text, &options.words()?)?;
        Ok(Reply::new(&mut self.0, prompt_tokens as usize))
    }

    /// Adds a message and asks for no reply: the system's instructions, or a turn of an earlier conversation.
    pub fn add(&mut self, role: Role, text: &str) -> Result<()> {
        self.0.add(role as u32, text)
    }

    /// Forgets the messages. Whatever the next conversation starts with in common is not read again.
    pub fn clear(&mut self) -> Result<()> {
        self.0.clear()
    }
}

/// How a reply is sampled. What is not set is left to the bundle, and without a word from that, to the likeliest token.
///
/// ```
/// let options = wasmedge_tract_guest::generation::ReplyOptions::new().temperature(0.7).top_p(0.9).max_tokens(200);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct ReplyOptions {
    max_tokens: Option<usize>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    seed: Option<u64>,
}

impl ReplyOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the reply after this many tokens, from 1.
    pub fn max_tokens(self, count: usize) -> Self {
        Self { max_tokens: Some(count), ..self }
    }

    /// Divides the logits by this. 0 takes the likeliest token, and more gives the others more of a chance.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Draws only from the `k` likeliest tokens. 0 is all.
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: Some(k), ..self }
    }

    /// Of those, draws only from as many as it takes to reach this share of their probability.
    pub fn top_p(self, p: f32) -> Self {
        Self { top_p: Some(p), ..self }
    }

    /// Makes the draws repeatable.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    fn words(&self) -> Result<[u32; 7]> {
        let &Self { max_tokens, temperature, top_k, top_p, seed } = self;
        if max_tokens == Some(0) {
            return Err(error!(InvalidArgument, "a reply cannot be limited to 0 tokens"));
        }
        let given = [temperature.is_some(), top_k.is_some(), top_p.is_some(), seed.is_some()];
        let flags = given.into_iter().rfold(0, |flags, is_given| flags << 1 | u32::from(is_given));
        let [temperature, top_p] = [temperature, top_p].map(|value| value.unwrap_or(0.0).to_bits());
        let ([max_tokens, top_k], seed) =
            ([max_tokens, top_k].map(|count| count.unwrap_or(0) as u32), seed.unwrap_or(0));
        Ok([max_tokens, flags, temperature, top_k, top_p, seed as u32, (seed >> 32) as u32])
    }
}
