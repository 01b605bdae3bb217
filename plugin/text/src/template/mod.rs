//! Writes a conversation out as the text that a language model was trained on.

mod config;
mod sandbox;

use minijinja::Value;

pub use config::TokenizerConfig;

use crate::allowance::Allowance;
use crate::decode::decode;
use crate::error::{Result, invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub role: Role,
    pub text: String,
}

pub struct ChatTemplate(Form);

enum Form {
    Jinja(Jinja),
    /// What comes before and after a message, by role.
    Affixes([[String; 2]; 3]),
}

struct Jinja {
    source: String,
    start_token: String,
    end_token: String,
    /// Whether it expects a message's content as a list of parts, as LiteRT-LM gives it, and not as a string.
    takes_parts: bool,
}

impl ChatTemplate {
    /// A Jinja template as Hugging Face runs it, with the texts of `bos_token` and `eos_token`.
    pub fn jinja(file: &[u8], [start_token, end_token]: [String; 2], allowance: &Allowance) -> Result<Self> {
        const PROBE: &str = "Is anybody there";
        let source = decode(file, "the chat template's contents", &mut |bytes| allowance.take(bytes))?;
        allowance.keep(source.len() + start_token.len() + end_token.len())?;
        // Jinja takes every line ending for a line feed.
        let source = source.replace("\r\n", "\n").replace('\r', "\n");
        let mut jinja = Jinja { source, start_token, end_token, takes_parts: false };
        let probe = [Message { role: Role::User, text: PROBE.into() }];
        let shows_probe = |jinja: &Jinja| jinja.render(&probe, allowance).map(|text| text.contains(PROBE));
        let with_string = shows_probe(&jinja);
        jinja.takes_parts = !matches!(with_string, Ok(true));
        if jinja.takes_parts && !matches!(shows_probe(&jinja), Ok(true)) {
            return Err(with_string
                .err()
                .unwrap_or_else(|| invalid!("the chat template leaves out the user's message")));
        }
        Ok(Self(Form::Jinja(jinja)))
    }

    /// A prefix and a suffix for the system, the user and the assistant. With none, messages simply follow each other.
    pub fn affixes(affixes: [[String; 2]; 3]) -> Self {
        Self(Form::Affixes(affixes))
    }

    /// The messages, and then whatever opens the assistant's reply.
    pub fn render(&self, messages: &[Message], allowance: &Allowance) -> Result<String> {
        let affixes = match &self.0 {
            Form::Jinja(jinja) => return jinja.render(messages, allowance),
            Form::Affixes(affixes) => affixes,
        };
        let framed = messages.iter().flat_map(|Message { role, text }| {
            let [prefix, suffix] = &affixes[*role as usize];
            [prefix, text, suffix]
        });
        let pieces = framed.chain([&affixes[Role::Assistant as usize][0]]).map(String::as_str);
        allowance.take(2 * pieces.clone().map(str::len).sum::<usize>())?;
        Ok(pieces.collect())
    }
}

impl Jinja {
    fn render(&self, messages: &[Message], allowance: &Allowance) -> Result<String> {
        /// Published templates take a few hundred instructions for a message, and copy its text a few times.
        const FUEL_PER_MESSAGE: usize = 2000;
        const FUEL_TO_START: usize = 100_000;
        let fuel = FUEL_TO_START + messages.iter().map(|message| FUEL_PER_MESSAGE + message.text.len()).sum::<usize>();
        let message = |Message { role, text }: &Message| {
            let role = ["system", "user", "assistant"][*role as usize];
            let parts = || Value::from([Value::from_pairs([("type", "text"), ("text", text)])]);
            Value::from_pairs([
                ("role", role.into()),
                ("content", if self.takes_parts { parts() } else { text.into() }),
            ])
        };
        sandbox::render(&self.source, fuel, allowance, || {
            Value::from_pairs([
                ("messages", messages.iter().map(message).collect()),
                ("add_generation_prompt", Value::from(true)),
                ("bos_token", Value::from(&self.start_token)),
                ("eos_token", Value::from(&self.end_token)),
                ("tools", Value::from(())),
            ])
        })
    }
}
