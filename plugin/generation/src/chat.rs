//! A conversation, which advances one run of the model at a time, so that whoever drives it can show progress and stop.
//!
//! Each turn writes the whole conversation out afresh, and the cache is kept as far as it agrees with that. So a
//! template may rewrite earlier turns, and a failed run costs only time.

use std::sync::Arc;

use wasmedge_tract_engine::{Budget, Engine, Reservation, SessionOptions};
use wasmedge_tract_text::{Allowance, Message, Role, TextStream};

use crate::decoder::Decoder;
use crate::error::{Error, Result, error};
use crate::model::LanguageModel;
use crate::sampling::{Sampler, Sampling};

/// For a message's places in two lists, beyond its text.
const MESSAGE_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct ReplyOptions {
    pub max_tokens: Option<usize>,
    pub sampling: Sampling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The model has ended its turn.
    Stop,
    MaxTokens,
    ContextFull,
}

/// What one run has added.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// How many of the prompt's tokens the model has read.
    pub read: usize,
    /// None while the prompt is being read, or if the token ends the turn.
    pub token: Option<u32>,
    /// Whole characters, which may come from earlier tokens too.
    pub text: String,
    pub ending: Option<Ending>,
}

struct Reply {
    /// The prompt's, and then the reply's.
    tokens: Vec<u32>,
    prompt_len: usize,
    max_tokens: usize,
    writer: Writer,
}

/// A step works on a copy, so that one which fails has changed nothing.
#[derive(Clone)]
struct Writer {
    sampler: Sampler,
    stream: TextStream,
    /// Text that may be the start of a stop.
    held: String,
}

pub struct Chat {
    model: Arc<LanguageModel>,
    decoder: Decoder,
    /// During a reply, the last is that reply so far.
    messages: Vec<Message>,
    reply: Option<Reply>,
    budget: Budget,
    /// For each message.
    memory: Vec<Reservation>,
}

impl Chat {
    pub fn new(engine: &Engine, model: Arc<LanguageModel>, budget: &Budget, options: SessionOptions) -> Result<Self> {
        let options = SessionOptions { signature: Some(model.interface.decode.key.clone()), ..options };
        let decoder = Decoder::new(model.interface.clone(), engine.session(&model.model, budget, options)?, budget)?;
        Ok(Self { model, decoder, messages: Vec::new(), reply: None, budget: budget.clone(), memory: Vec::new() })
    }

    pub fn session(&self) -> &wasmedge_tract_engine::Session {
        self.decoder.session()
    }

    /// Adds a message without asking for a reply. A reply that is under way ends where it is.
    pub fn add(&mut self, role: Role, text: &str) -> Result<()> {
        self.memory.push(self.budget.reserve(text.len() + MESSAGE_BYTES)?);
        self.messages.push(Message { role, text: text.to_owned() });
        self.reply = None;
        Ok(())
    }

    /// Forgets the messages. The cache stays, for as much as the next conversation has in common with this one.
    pub fn clear(&mut self) {
        self.keep_first(0);
    }

    fn keep_first(&mut self, count: usize) {
        self.messages.truncate(count);
        self.memory.truncate(count);
        self.reply = None;
    }

    /// Adds the user's message and starts a reply. Returns the number of tokens before the reply. After a failure the
    /// messages are as they were.
    pub fn send(&mut self, text: &str, options: ReplyOptions, allowance: &Allowance) -> Result<usize> {
        let count = self.messages.len();
        self.start_reply(text, options, allowance).inspect_err(|_| self.keep_first(count))
    }

    fn start_reply(&mut self, text: &str, options: ReplyOptions, allowance: &Allowance) -> Result<usize> {
        let sampler = Sampler::new(options.sampling, self.model.sampling)?;
        self.add(Role::User, text)?;
        let tokens = self.model.prompt(&self.messages, allowance)?;
        let (prompt_len, capacity) = (tokens.len(), self.model.context_len());
        if prompt_len >= capacity {
            return Err(Error::ContextFull { tokens: prompt_len, capacity });
        }
        if tokens.is_empty() {
            return Err(error!(
                InvalidArgument,
                "the prompt is empty, and the model has no chat template or start token"
            ));
        }
        self.add(Role::Assistant, "")?;
        let writer = Writer { sampler, stream: TextStream::default(), held: String::new() };
        self.reply = Some(Reply { tokens, prompt_len, max_tokens: options.max_tokens.unwrap_or(usize::MAX), writer });
        Ok(prompt_len)
    }

    /// Reads a chunk of the prompt, or writes a token. After a failure it can be called again.
    pub fn step(&mut self, allowance: &Allowance) -> Result<Step> {
        let reply = self.reply.as_mut().ok_or_else(|| error!(InvalidArgument, "no reply is under way"))?;
        let (&last, earlier) = reply.tokens.split_last().ok_or_else(|| error!(Internal, "a reply has no prompt"))?;
        // The last token is run again even if the cache has it, for its logits.
        self.decoder.rewind_to(earlier);
        if self.decoder.len() < earlier.len() {
            self.decoder.prefill(earlier)?;
            return Ok(Step { read: self.decoder.len().min(reply.prompt_len), ..Step::default() });
        }
        let logits = self.decoder.decode(last)?;
        allowance.take(logits.len() * Sampler::BYTES_PER_TOKEN)?;
        let mut writer = reply.writer.clone();
        let step = writer.write(logits, reply, &self.model, allowance)?;
        if let (Some(message), Some(memory)) = (self.messages.last_mut(), self.memory.last_mut()) {
            memory.grow(2 * step.text.len())?;
            message.text += &step.text;
        }
        reply.tokens.extend(step.token);
        reply.writer = writer;
        self.reply.take_if(|_| step.ending.is_some());
        Ok(step)
    }
}

impl Writer {
    fn write(&mut self, logits: &[f32], reply: &Reply, model: &LanguageModel, allowance: &Allowance) -> Result<Step> {
        let LanguageModel { tokenizer, stops, suppressed, .. } = model;
        let token = Some(self.sampler.pick(logits, suppressed)?).filter(|&token| !stops.is_stop(token, tokenizer));
        if let Some(token) = token {
            self.held += &self.stream.push(token, tokenizer, allowance)?;
        }
        let mut ending = match token.map(|_| reply.tokens.len() + 1) {
            None => Some(Ending::Stop),
            Some(len) if len - reply.prompt_len >= reply.max_tokens => Some(Ending::MaxTokens),
            Some(len) => (len >= model.context_len()).then_some(Ending::ContextFull),
        };
        if ending.is_some() {
            self.held += &self.stream.held(tokenizer, allowance)?;
        }
        let len = match stops.find(&self.held) {
            Some(start) => {
                ending = Some(Ending::Stop);
                start
            }
            None if ending.is_some() => self.held.len(),
            None => stops.settled_len(&self.held),
        };
        Ok(Step { read: reply.prompt_len, token, text: self.held.drain(..len).collect(), ending })
    }
}
