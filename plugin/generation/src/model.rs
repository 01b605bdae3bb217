//! A model with all that it takes to talk to it.

use std::sync::Arc;

use wasmedge_tract_engine::{Budget, Engine, Model, ModelFile, Reservation};
use wasmedge_tract_text::{Allowance, ChatTemplate, Message, Tokenizer, TokenizerConfig};

use crate::bundle::{self, Bundle, Ids, Metadata, Roles, Tokens};
use crate::error::{Result, error};
use crate::interface::Interface;
use crate::sampling::Sampling;
use crate::stops::Stops;

const MAX_START_TOKENS: usize = 16;

/// The files that stand beside a `.tflite` model. With a bundle, each takes the place of what that holds.
#[derive(Clone, Copy, Default)]
pub struct Companions<'a> {
    pub tokenizer: Option<&'a [u8]>,
    /// Hugging Face's `tokenizer_config.json`.
    pub tokenizer_config: Option<&'a [u8]>,
    /// In Jinja.
    pub chat_template: Option<&'a [u8]>,
}

pub struct LanguageModel {
    pub(crate) model: Arc<Model>,
    pub(crate) interface: Arc<Interface>,
    pub(crate) tokenizer: Tokenizer,
    template: ChatTemplate,
    /// The tokens that every conversation starts with, and their text.
    start: (Vec<u32>, String),
    pub(crate) stops: Stops,
    pub(crate) sampling: Sampling,
    /// Sorted.
    pub(crate) suppressed: Vec<u32>,
    _memory: Reservation,
}

impl LanguageModel {
    /// Loads a `.litertlm` bundle or a `.tflite` file, without copying its weights.
    pub fn load(
        engine: &Engine,
        file: &mut ModelFile,
        companions: Companions,
        budget: &Budget,
        allowance: Allowance,
    ) -> Result<Self> {
        let bundle = Bundle::read(file.bytes())?;
        let range = bundle.as_ref().map_or(Ok(0..file.bytes().len()), Bundle::model)?;
        let metadata = bundle.as_ref().map(|bundle| bundle.metadata(&allowance)).transpose()?;
        let tokenizer = match (companions.tokenizer, bundle) {
            (Some(file), _) => Some(Tokenizer::read(file, &allowance)?),
            (None, Some(bundle)) => bundle.tokenizer(&allowance)?,
            (None, None) => None,
        };
        let model = engine.load_part(file, range, budget)?;
        let interface = Arc::new(Interface::of(&model)?);
        let tokenizer = tokenizer.ok_or_else(|| {
            error!(InvalidArgument, "the model has no tokenizer: put its tokenizer.json or tokenizer.model beside it")
        })?;

        let config = companions.tokenizer_config.map(|file| TokenizerConfig::read(file, &allowance)).transpose()?;
        let TokenizerConfig { chat_template, start_token, end_token } = config.unwrap_or_default();
        let mut metadata = metadata.unwrap_or_else(|| Metadata::framed_by(&tokenizer));
        let stated_end = end_token.iter().map(|text| Tokens { ids: None, text: text.clone() });
        let has_own_stops = !metadata.stops.is_empty();
        metadata.stops.extend(stated_end);
        let mut stops = Stops::new(&metadata.stops, &tokenizer, &allowance)?;
        // A turn often ends in another token than a document does, and tokenizer_config.json names only one.
        stops.at_any_special_token |= !has_own_stops;

        let start = metadata.start.map_or(Ok(Vec::new()), |start| start.resolve(&tokenizer, &allowance))?;
        if start.len() > MAX_START_TOKENS {
            return Err(error!(BadModel, "the model starts each conversation with {} tokens", start.len()));
        }
        let start_text: String = start.iter().filter_map(|&id| tokenizer.token(id)).collect();
        let end_token = end_token.or_else(|| tokenizer.token(stops.first_token()?)).unwrap_or_default();
        let marks = [start_token.unwrap_or_else(|| start_text.clone()), end_token];
        let own_template = chat_template.or(Some(metadata.template).filter(|template| !template.is_empty()));
        let template = match companions.chat_template.or(own_template.as_ref().map(String::as_bytes)) {
            Some(source) => ChatTemplate::jinja(source, marks, &allowance)?,
            None => metadata.affixes.unwrap_or_default().into_template(),
        };
        let mut suppressed = metadata.suppressed.unwrap_or_default().ids;
        suppressed.sort_unstable();

        let (sampling, kept) = (metadata.sampler.unwrap_or_default().into_sampling(), allowance.kept());
        drop(allowance);
        let (start, memory) = ((start, start_text), budget.reserve(kept)?);
        Ok(Self { model, interface, tokenizer, template, start, stops, sampling, suppressed, _memory: memory })
    }

    /// How many tokens a conversation may have.
    pub fn context_len(&self) -> usize {
        self.interface.capacity
    }

    /// The tokens up to the assistant's next reply. Templates differ in whether they write the start token.
    pub(crate) fn prompt(&self, messages: &[Message], allowance: &Allowance) -> Result<Vec<u32>> {
        let (text, (start, start_text)) = (self.template.render(messages, allowance)?, &self.start);
        let mut tokens = self.tokenizer.encode(&text, allowance)?;
        if tokens.starts_with(start) {
            return Ok(tokens);
        }
        // SentencePiece puts a space before a start token that is written out.
        if let Some(rest) = text.strip_prefix(start_text) {
            tokens = self.tokenizer.encode(rest, allowance)?;
        }
        Ok([&start[..], &tokens].concat())
    }
}

impl Metadata {
    /// For a model without a bundle.
    fn framed_by(tokenizer: &Tokenizer) -> Self {
        let start = Tokens { ids: Some(Ids { ids: tokenizer.start_tokens() }), text: String::new() };
        Self { start: Some(start), ..Self::default() }
    }
}

impl Roles {
    fn into_template(self) -> ChatTemplate {
        let roles = [self.system, self.user, self.assistant].map(Option::unwrap_or_default);
        ChatTemplate::affixes(roles.map(|affixes| [affixes.prefix, affixes.suffix]))
    }
}

impl bundle::Sampler {
    /// A number that is left out reads as 0.
    fn into_sampling(self) -> Sampling {
        const TOP_K: i32 = 1;
        const TOP_P: i32 = 2;
        if ![TOP_K, TOP_P].contains(&self.kind) {
            return Sampling::default();
        }
        Sampling {
            temperature: Some(if self.temperature > 0.0 { self.temperature } else { 1.0 }),
            top_k: usize::try_from(self.k).ok(),
            top_p: Some(self.p).filter(|&p| self.kind == TOP_P && p > 0.0),
            seed: self.seed.map(|seed| seed as u64),
        }
    }
}
