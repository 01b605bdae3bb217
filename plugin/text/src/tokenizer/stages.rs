//! The stages before and after a tokenizer's model. Each asks for its memory, from the length of what it is given.

use std::borrow::Cow;
use std::str::Utf8Chunk;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokenizers::normalizers::Precompiled;
use tokenizers::{
    Decoder as _, DecoderWrapper, NormalizedString, Normalizer as _, NormalizerWrapper, OffsetReferential, OffsetType,
    PreTokenizedString, PreTokenizer as _, PreTokenizerWrapper, SplitDelimiterBehavior,
};

use super::pattern::Pattern;
use crate::allowance::Allowance;
use crate::error::{Error, Result, invalid};

/// The most that a stage takes for a byte of text. Unicode's compatibility forms make up to 11 bytes of one, and the
/// library tracks where each came from.
pub(super) const STAGE_BYTES: usize = 1024;
/// What one character may become in a character map. Unicode's longest has 33 bytes.
const MAX_MAPPED_BYTES: usize = 64;

/// For tokens of so many bytes, where each counts one more.
pub(super) fn decoder_bytes(len: usize) -> usize {
    len.saturating_mul(128)
}

pub(super) fn failure(cause: tokenizers::Error) -> Error {
    cause.downcast().map_or_else(|cause| invalid!("the tokenizer fails on this text: {cause}"), |ours| *ours)
}

/// The bytes of all the words.
pub(super) fn len(words: &PreTokenizedString) -> usize {
    words.get_splits(OffsetReferential::Normalized, OffsetType::None).iter().map(|(word, ..)| word.len()).sum()
}

pub(super) enum Normalizer {
    Library(NormalizerWrapper),
    Prepend(String),
    Replace(Pattern, String),
    Map(Precompiled),
}

impl Normalizer {
    /// SentencePiece's character map: a double-array trie, and the texts that its leaves point to. The library follows
    /// its offsets unchecked.
    pub fn map(bytes: &[u8], allowance: &Allowance) -> Result<Self> {
        let damaged = || invalid!("the tokenizer's character map is damaged");
        let (size, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
        let (trie, texts) = rest.split_at_checked(u32::from_le_bytes(*size) as usize).ok_or_else(damaged)?;
        let ((units, []), Ok(texts)) = (trie.as_chunks::<4>(), str::from_utf8(texts)) else { return Err(damaged()) };
        let unit = |at: usize| units.get(at).map(|&unit| u32::from_le_bytes(unit) as usize);
        let is_sound = |at: usize| {
            let node = unit(at)?;
            let (is_value, has_leaf) = (node >> 31 == 1 && at > 0, node >> 8 & 1 == 1);
            let children = at ^ (node >> 10 << (node >> 6 & 8));
            let leaf_is_sound =
                || !has_leaf || unit(children).is_some_and(|leaf| texts.is_char_boundary(leaf & !(1 << 31)));
            (is_value || children | 0xff < units.len() && leaf_is_sound()).then_some(())
        };
        (0..units.len().max(1)).try_for_each(is_sound).ok_or_else(damaged)?;
        if texts.split('\0').any(|text| text.len() > MAX_MAPPED_BYTES) {
            return Err(damaged());
        }
        allowance.keep(4 * bytes.len())?;
        Precompiled::from(bytes).map(Self::Map).map_err(|_| damaged())
    }

    /// `earlier` is the length of the texts that are still held from before.
    fn apply(&self, text: &mut NormalizedString, earlier: usize, allowance: &Allowance) -> Result<()> {
        let room_for = |len: usize| allowance.step(earlier.saturating_add(len).saturating_mul(STAGE_BYTES));
        room_for(text.len())?;
        match self {
            Self::Library(stage) => stage.normalize(text).map_err(failure),
            Self::Prepend(prefix) if prefix.is_empty() => Ok(()),
            Self::Prepend(prefix) => room_for(text.len() + prefix.len()).map(|()| _ = text.prepend(prefix)),
            Self::Replace(pattern, content) => {
                let stretches = pattern.search(text.get(), allowance)?;
                room_for(stretches.len_with(content))?;
                text.replace(&stretches, content).map_err(failure)
            }
            Self::Map(map) => {
                room_for(map.normalize_string(text.get()).len())?;
                map.normalize(text).map_err(failure)
            }
        }
    }
}

/// Normalisers as the library calls them, on one piece of a text after another. It ignores their failures.
pub(super) struct Normalizers<'a, 'b> {
    stages: &'a [Normalizer],
    allowance: &'a Allowance<'b>,
    done: AtomicUsize,
    failure: OnceLock<Error>,
}

impl<'a, 'b> Normalizers<'a, 'b> {
    pub fn new(stages: &'a [Normalizer], allowance: &'a Allowance<'b>) -> Self {
        Self { stages, allowance, done: AtomicUsize::new(0), failure: OnceLock::new() }
    }

    pub fn apply(self, text: &str) -> Result<Cow<'_, str>> {
        if self.stages.is_empty() {
            return Ok(text.into());
        }
        self.allowance.step(text.len().saturating_mul(STAGE_BYTES))?;
        let mut text = NormalizedString::from(text);
        self.run(&mut text).map(|()| text.get().to_owned().into())
    }

    pub fn finish(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn run(&self, text: &mut NormalizedString) -> Result<()> {
        let earlier = self.done.load(Relaxed);
        self.stages.iter().try_for_each(|stage| stage.apply(text, earlier, self.allowance))?;
        self.done.store(earlier + text.len(), Relaxed);
        self.allowance.step((earlier + text.len()).saturating_mul(STAGE_BYTES))
    }
}

impl tokenizers::Normalizer for Normalizers<'_, '_> {
    fn normalize(&self, text: &mut NormalizedString) -> tokenizers::Result<()> {
        if self.failure.get().is_none()
            && let Err(error) = self.run(text)
        {
            let _ = self.failure.set(error);
            *text = NormalizedString::default();
        }
        Ok(())
    }
}

pub(super) enum PreTokenizer {
    Library(PreTokenizerWrapper),
    Split { pattern: Pattern, behavior: SplitDelimiterBehavior, invert: bool },
}

impl PreTokenizer {
    pub fn apply(&self, words: &mut PreTokenizedString, allowance: &Allowance) -> Result<()> {
        allowance.step(len(words).saturating_mul(STAGE_BYTES))?;
        let outcome = match self {
            Self::Library(stage) => stage.pre_tokenize(words),
            Self::Split { pattern, behavior, invert } => words.split(|_, word| {
                let mut stretches = pattern.search(word.get(), allowance)?;
                stretches.0.iter_mut().for_each(|(_, is_match)| *is_match ^= invert);
                word.split(&stretches, *behavior)
            }),
        };
        outcome.map_err(failure)
    }
}

pub(super) enum Decoder {
    Library(DecoderWrapper),
    Replace(Pattern, String),
    /// Drops up to so many of a character from the start of each token, and from its end.
    Strip(char, [usize; 2]),
    /// Joins the tokens, with the byte that each `<0xFF>` stands for. As in SentencePiece, a broken byte spoils only
    /// itself. In the library it spoils the whole run.
    Bytes,
}

impl Decoder {
    pub fn apply(&self, mut tokens: Vec<String>, allowance: &Allowance) -> Result<Vec<String>> {
        let mut len = tokens.iter().map(|token| token.len() + 1).sum();
        allowance.step(decoder_bytes(len))?;
        match self {
            Self::Library(stage) => return stage.decode_chain(tokens).map_err(failure),
            Self::Replace(pattern, content) => {
                for token in &mut tokens {
                    let stretches = pattern.search(token, allowance)?;
                    len = len.saturating_add(stretches.len_with(content));
                    allowance.step(decoder_bytes(len))?;
                    let piece = |&((start, end), is_match)| if is_match { &**content } else { &token[start..end] };
                    *token = stretches.0.iter().map(piece).collect();
                }
            }
            Self::Bytes => {
                let mut bytes = Vec::new();
                for token in tokens {
                    let digits = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
                    match digits.filter(|digits| digits.len() == 2).map(|digits| u8::from_str_radix(digits, 16)) {
                        Some(Ok(byte)) => bytes.push(byte),
                        _ => bytes.extend(token.bytes()),
                    }
                }
                let marks = |chunk: &Utf8Chunk| "\u{fffd}".repeat(chunk.invalid().len());
                return Ok(vec![bytes.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &marks(&chunk)).collect()]);
            }
            &Self::Strip(character, [from_start, from_end]) => {
                let bytes = |count: usize| count * character.len_utf8();
                for token in &mut tokens {
                    token.drain(..bytes(token.chars().take(from_start).take_while(|&c| c == character).count()));
                    let tail = bytes(token.chars().rev().take(from_end).take_while(|&c| c == character).count());
                    token.truncate(token.len() - tail);
                }
            }
        }
        Ok(tokens)
    }
}
