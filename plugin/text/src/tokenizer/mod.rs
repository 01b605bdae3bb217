//! Text to tokens and back.
//!
//! The algorithms are those of Hugging Face's `tokenizers`. Each kind of file is read into the same [`Parts`], and the
//! stages are driven from here, one at a time, because a file can chain stages that each multiply the text.

mod frame;
mod json;
mod model;
mod pattern;
mod sentencepiece;
mod stages;
mod stream;
mod vocabulary;

use tokenizers::{AddedToken, AddedVocabulary, Model as _, ModelWrapper, OffsetReferential, OffsetType};

pub use frame::Encoding;
use frame::Frame;
pub(crate) use json::parsing_bytes;
use stages::{Decoder, Normalizer, Normalizers, PreTokenizer, STAGE_BYTES};
pub use stream::TextStream;

use crate::allowance::Allowance;
use crate::decode::decode;
use crate::error::{Result, invalid};

/// A search for added tokens takes this for each of their bytes, while it is built.
const ADDED_BYTES: usize = 256;
/// The builder's tables, whatever the tokens.
const ADDED_FIXED_BYTES: usize = 1 << 20;
/// How many tokens at the end of a cut text may differ from the whole text's. It is more than one word has.
const UNSETTLED_TOKENS: usize = 256;

/// What a file says, in the order that text passes through it.
struct Parts {
    /// These see the whole text, as SentencePiece's do.
    preparers: Vec<Normalizer>,
    added: Vec<AddedToken>,
    /// These see what lies between the added tokens.
    normalizers: Vec<Normalizer>,
    pre_tokenizers: Vec<PreTokenizer>,
    model: ModelWrapper,
    frame: Frame,
    /// With none, tokens are joined by spaces.
    decoders: Vec<Decoder>,
}

impl Parts {
    fn new(model: ModelWrapper) -> Self {
        let (preparers, added, normalizers, pre_tokenizers, frame, decoders) = Default::default();
        Self { preparers, added, normalizers, pre_tokenizers, model, frame, decoders }
    }
}

pub struct Tokenizer {
    parts: Parts,
    added: AddedVocabulary,
}

impl Tokenizer {
    pub const MAX_FILE_BYTES: usize = 128 << 20;

    /// Reads a `tokenizer.json`, a SentencePiece model or BERT's `vocab.txt`, and tells which from the contents.
    pub fn read(file: &[u8], allowance: &Allowance) -> Result<Self> {
        if file.len() > Self::MAX_FILE_BYTES {
            return Err(invalid!(
                "the tokenizer has {} bytes, and may have at most {}",
                file.len(),
                Self::MAX_FILE_BYTES
            ));
        }
        if sentencepiece::is_model(file) {
            return Self::new(sentencepiece::read(file, allowance)?, allowance);
        }
        let text = decode(file, "the tokenizer's contents", &mut |bytes| allowance.take(bytes))?;
        let parts = match text.trim_start() {
            "" => return Err(invalid!("the tokenizer's file is empty")),
            start if start.starts_with('{') => json::read(&text, allowance)?,
            start if start.starts_with("version https://git-lfs") => {
                return Err(invalid!("the tokenizer is a Git LFS pointer: run `git lfs pull` to get the real file"));
            }
            _ => vocabulary::word_pieces(&text, allowance)?,
        };
        Self::new(parts, allowance)
    }

    /// The tokenizer of TensorFlow Lite's word-vector classifiers: a word and its number on each line, and a regular
    /// expression for what lies between words.
    pub fn read_words(file: &[u8], delimiter: &str, allowance: &Allowance) -> Result<Self> {
        let text = decode(file, "the vocabulary's words", &mut |bytes| allowance.take(bytes))?;
        Self::new(vocabulary::words(&text, delimiter, allowance)?, allowance)
    }

    fn new(mut parts: Parts, allowance: &Allowance) -> Result<Self> {
        let (tokens, mut added) = (std::mem::take(&mut parts.added), AddedVocabulary::new());
        allowance.take(ADDED_FIXED_BYTES)?;
        for token in &tokens {
            model::check_token(&token.content)?;
            let stages = if token.normalized { &parts.normalizers[..] } else { &[] };
            let normal_len = Normalizers::new(stages, allowance).apply(&token.content)?.len();
            allowance.keep((2 + token.content.len().max(normal_len)) * ADDED_BYTES)?;
        }
        let normalizers = Normalizers::new(&parts.normalizers, allowance);
        let outcome = added.add_tokens(tokens, &parts.model, Some(&normalizers));
        normalizers.finish()?;
        outcome.map_err(|cause| invalid!("the tokenizer's added tokens cannot be used: {cause}"))?;
        Ok(Self { parts, added })
    }

    /// The tokens of a text alone, without those that frame a model's input.
    pub fn encode(&self, text: &str, allowance: &Allowance) -> Result<Vec<u32>> {
        let Parts { preparers, normalizers, pre_tokenizers, model, .. } = &self.parts;
        let text = Normalizers::new(preparers, allowance).apply(text)?;
        allowance.step(text.len().saturating_mul(STAGE_BYTES))?;
        let normalizers = Normalizers::new(normalizers, allowance);
        let mut words = self.added.extract_and_normalize(Some(&normalizers), &text);
        normalizers.finish()?;
        pre_tokenizers.iter().try_for_each(|stage| stage.apply(&mut words, allowance))?;
        allowance.step(stages::len(&words).saturating_mul(STAGE_BYTES))?;
        let mut ids = Vec::new();
        for (word, _, added) in words.get_splits(OffsetReferential::Normalized, OffsetType::None) {
            allowance.check_deadline()?;
            let tokens = added.clone().map_or_else(|| model.tokenize(word), Ok).map_err(stages::failure)?;
            ids.extend(tokens.iter().map(|token| token.id));
        }
        Ok(ids)
    }

    /// A model's input: one text or a pair, framed by the special tokens, and cut and padded to `len` tokens. Without
    /// a length it is not padded, and is cut only at the tokenizer's own limit.
    pub fn encode_input(
        &self,
        text: &str,
        second: Option<&str>,
        len: Option<usize>,
        allowance: &Allowance,
    ) -> Result<Encoding> {
        let frame = &self.parts.frame;
        let texts = match second {
            Some(second) => vec![self.encode(text, allowance)?, self.encode(second, allowance)?],
            None if frame.cuts_start => vec![self.encode(text, allowance)?],
            None => vec![self.encode_start(text, len.unwrap_or(frame.max_len), allowance)?],
        };
        frame.fill(texts, len, allowance)
    }

    /// At least the first `count` tokens, at a cost that does not grow with the rest of the text.
    fn encode_start(&self, text: &str, count: usize, allowance: &Allowance) -> Result<Vec<u32>> {
        let enough = count.saturating_add(UNSETTLED_TOKENS);
        let mut end = enough.saturating_mul(8);
        loop {
            let ids = self.encode(&text[..text.floor_char_boundary(end)], allowance)?;
            if end >= text.len() || ids.len() >= enough {
                return Ok(ids);
            }
            end = end.saturating_mul(2);
        }
    }

    /// Special tokens give no text. Nor do numbers beyond the vocabulary, with which models pad their scores.
    pub fn decode(&self, ids: &[u32], allowance: &Allowance) -> Result<String> {
        let (mut tokens, mut len) = (Vec::new(), 0);
        for token in ids.iter().filter(|&&id| !self.is_special(id)).filter_map(|&id| self.token(id)) {
            len += token.len() + 1;
            allowance.step(stages::decoder_bytes(len))?;
            tokens.push(token);
        }
        if self.parts.decoders.is_empty() || tokens.is_empty() {
            return Ok(tokens.join(" "));
        }
        Ok(self.parts.decoders.iter().try_fold(tokens, |tokens, stage| stage.apply(tokens, allowance))?.concat())
    }

    /// The number of a token, as the vocabulary writes it.
    pub fn id(&self, token: &str) -> Option<u32> {
        self.added.token_to_id(token, &self.parts.model)
    }

    pub fn token(&self, id: u32) -> Option<String> {
        self.added.simple_id_to_token(id).or_else(|| self.parts.model.id_to_token(id))
    }

    pub fn is_special(&self, id: u32) -> bool {
        self.added.get_added_tokens_decoder().get(&id).is_some_and(|token| token.special)
    }

    /// The special tokens that come before one text in a model's input.
    pub fn start_tokens(&self) -> Vec<u32> {
        self.parts.frame.start_tokens()
    }
}
