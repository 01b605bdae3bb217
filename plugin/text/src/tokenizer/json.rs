//! Hugging Face's `tokenizer.json`.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::models::bpe::Vocab;
use tokenizers::{AddedToken, Model as _, ModelWrapper, SplitDelimiterBehavior};

use super::Parts;
use super::frame::{Frame, Item, Layout};
use super::model::{self, BpeOptions};
use super::pattern::{Pattern, Source};
use super::stages::{Decoder, Normalizer, PreTokenizer};
use crate::allowance::Allowance;
use crate::error::{Error, Result, invalid, quote};

/// Of one sort, and likewise the items of a template.
const MAX_STAGES: usize = 64;
const MAX_STAGE_BYTES: usize = 512;
/// What parsing takes for each value, in lists that double as they grow, and for each object, which is a B-tree.
const VALUE_BYTES: usize = 192;
const OBJECT_BYTES: usize = 1024;

#[derive(Deserialize)]
struct File {
    truncation: Option<Truncation>,
    padding: Option<Padding>,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    model: Model,
    #[serde(default)]
    post_processor: Value,
    #[serde(default)]
    decoder: Value,
}

#[derive(Deserialize, Default, PartialEq)]
enum Side {
    Left,
    #[default]
    Right,
}

#[derive(Deserialize)]
struct Truncation {
    max_length: usize,
    #[serde(default)]
    direction: Side,
}

#[derive(Deserialize)]
struct Padding {
    pad_id: u32,
    #[serde(default)]
    direction: Side,
}

#[derive(Deserialize)]
struct Model {
    /// The oldest files leave it out.
    r#type: Option<String>,
    vocab: Vocabulary,
    merges: Option<Vec<Merge>>,
    unk_token: Option<String>,
    unk_id: Option<usize>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    max_input_chars_per_word: Option<usize>,
    fuse_unk: Option<bool>,
    byte_fallback: Option<bool>,
    ignore_merges: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a vocabulary of tokens with numbers or scores")]
enum Vocabulary {
    Numbered(Vocab),
    Scored(Vec<(String, f64)>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a merge of two tokens")]
enum Merge {
    Pair(String, String),
    Line(String),
}

/// What parsing any JSON of this text may take. Marks within strings count too, which only adds to it.
pub(crate) fn parsing_bytes(text: &str) -> usize {
    let bytes_for = |byte| match byte {
        b'{' => OBJECT_BYTES,
        b',' | b':' | b'[' => VALUE_BYTES,
        _ => 4,
    };
    text.bytes().map(bytes_for).sum()
}

pub(super) fn read(text: &str, allowance: &Allowance) -> Result<Parts> {
    allowance.take(parsing_bytes(text))?;
    let file: File = serde_json::from_str(text).map_err(|cause| match cause.to_string() {
        cause if cause.starts_with("missing field `model`") => {
            invalid!("the JSON file has no `model`: it takes tokenizer.json, not tokenizer_config.json or vocab.json")
        }
        cause => invalid!("the tokenizer's JSON cannot be read: {}", cause.chars().take(200).collect::<String>()),
    })?;
    let mut parts = Parts::new(file.model.build(allowance)?);
    for stage in stages(&file.normalizer, "normalizers")? {
        parts.normalizers.push(normalizer(stage, allowance)?);
    }
    for stage in stages(&file.pre_tokenizer, "pretokenizers")? {
        parts.pre_tokenizers.push(pre_tokenizer(stage, allowance)?);
    }
    for stage in stages(&file.post_processor, "processors")? {
        frame(stage, &mut parts.frame)?;
    }
    for stage in stages(&file.decoder, "decoders")? {
        parts.decoders.push(decoder(stage, allowance)?);
    }
    if let Some(Truncation { max_length, direction }) = file.truncation {
        (parts.frame.max_len, parts.frame.cuts_start) = (max_length, direction == Side::Left);
    }
    // The padding is often stated only in tokenizer_config.json.
    let usual = || ["[PAD]", "<pad>"].iter().find_map(|token| parts.model.token_to_id(token));
    parts.frame.padding = file.padding.as_ref().map(|padding| padding.pad_id).or_else(usual).unwrap_or(0);
    parts.frame.pads_start = file.padding.is_some_and(|padding| padding.direction == Side::Left);
    Ok(Parts { added: file.added_tokens, ..parts })
}

impl Model {
    fn build(self, allowance: &Allowance) -> Result<ModelWrapper> {
        let (unknown, prefix) = (self.unk_token.as_deref(), self.continuing_subword_prefix.as_deref());
        let falls_back_on_bytes = self.byte_fallback.unwrap_or(false);
        match (self.r#type.as_deref(), self.vocab, self.merges) {
            (None | Some("Unigram"), Vocabulary::Scored(pieces), _) => {
                model::unigram(pieces, self.unk_id, falls_back_on_bytes, allowance)
            }
            (None | Some("BPE"), Vocabulary::Numbered(vocab), Some(merges)) => {
                let options = BpeOptions {
                    unknown,
                    prefix,
                    suffix: self.end_of_word_suffix.as_deref(),
                    fuses_unknown: self.fuse_unk.unwrap_or(false),
                    falls_back_on_bytes,
                    prefers_whole_words: self.ignore_merges.unwrap_or(false),
                };
                let merges = merges.into_iter().filter(|merge| !merge.is_header()).map(Merge::into_pair);
                model::bpe(vocab, merges.collect::<Result<_>>()?, options, allowance)
            }
            (None | Some("WordPiece"), Vocabulary::Numbered(vocab), _) if prefix.is_some() => {
                let marks = [unknown.unwrap_or("[UNK]"), prefix.unwrap_or_default()];
                model::word_piece(vocab, marks, self.max_input_chars_per_word.unwrap_or(100), allowance)
            }
            (None | Some("WordLevel"), Vocabulary::Numbered(vocab), _) => {
                model::word_level(vocab, unknown.unwrap_or("<unk>"), allowance)
            }
            (kind, ..) => Err(invalid!("the tokenizer's model {} is unknown or incomplete", quote(kind.unwrap_or("")))),
        }
    }
}

impl Merge {
    fn is_header(&self) -> bool {
        matches!(self, Self::Line(line) if line.starts_with("#version"))
    }

    fn into_pair(self) -> Result<(String, String)> {
        match self {
            Self::Pair(a, b) => Ok((a, b)),
            Self::Line(line) => match line.split_once(' ') {
                Some((a, b)) => Ok((a.into(), b.into())),
                None => Err(invalid!("the tokenizer's merge {} is not two tokens", quote(&line))),
            },
        }
    }
}

/// The stages in order, out of any sequences, which hold them under `key`.
fn stages<'a>(root: &'a Value, key: &str) -> Result<Vec<&'a Value>> {
    let (mut stages, mut pending) = (Vec::new(), vec![root]);
    while let Some(stage) = pending.pop() {
        match stage[key].as_array() {
            Some(sequence) => pending.extend(sequence.iter().rev()),
            None => stages.extend(Some(stage).filter(|stage| !stage.is_null())),
        }
    }
    match stages.len() {
        ..=MAX_STAGES => Ok(stages),
        count => Err(invalid!("the tokenizer has {count} {key}, and may have at most {MAX_STAGES}")),
    }
}

fn kind(stage: &Value) -> &str {
    stage["type"].as_str().unwrap_or_default()
}

fn unreadable(stage: &Value, cause: impl ToString) -> Error {
    invalid!("the tokenizer's stage {} cannot be read: {}", quote(kind(stage)), quote(&cause.to_string()))
}

fn parse<T: DeserializeOwned>(stage: &Value, field: &str) -> Result<T> {
    T::deserialize(&stage[field]).map_err(|cause| unreadable(stage, cause))
}

/// A stage that is left to the library, which copies it several times over to read it.
fn library<T: DeserializeOwned>(stage: &Value) -> Result<T> {
    if stage.to_string().len() > MAX_STAGE_BYTES {
        return Err(unreadable(stage, format_args!("it has over {MAX_STAGE_BYTES} bytes")));
    }
    T::deserialize(stage).map_err(|cause| unreadable(stage, cause))
}

/// A text that a stage goes on holding.
fn text(stage: &Value, field: &str, allowance: &Allowance) -> Result<String> {
    parse(stage, field).and_then(|text: String| allowance.keep(text.len()).map(|()| text))
}

fn pattern(stage: &Value, allowance: &Allowance) -> Result<Pattern> {
    let source = parse(stage, "pattern")?;
    if let Source::String(text) = &source {
        model::check_token(text)?;
    }
    Pattern::new(source, allowance)
}

fn unknown(stage: &Value) -> Error {
    invalid!("the tokenizer has a stage of the unknown type {}", quote(kind(stage)))
}

fn normalizer(stage: &Value, allowance: &Allowance) -> Result<Normalizer> {
    Ok(match kind(stage) {
        "Prepend" => Normalizer::Prepend(text(stage, "prepend", allowance)?),
        "Replace" => Normalizer::Replace(pattern(stage, allowance)?, text(stage, "content", allowance)?),
        "Precompiled" => {
            let map = base64::decode(parse::<String>(stage, "precompiled_charsmap")?);
            Normalizer::map(&map.unwrap_or_default(), allowance)?
        }
        "BertNormalizer" | "ByteLevel" | "Lowercase" | "NFC" | "NFD" | "NFKC" | "NFKD" | "Nmt" | "Strip"
        | "StripAccents" => Normalizer::Library(library(stage)?),
        _ => return Err(unknown(stage)),
    })
}

fn pre_tokenizer(stage: &Value, allowance: &Allowance) -> Result<PreTokenizer> {
    Ok(match kind(stage) {
        "Split" => PreTokenizer::Split {
            pattern: pattern(stage, allowance)?,
            behavior: parse::<SplitDelimiterBehavior>(stage, "behavior")?,
            invert: parse(stage, "invert")?,
        },
        "FixedLength" if stage["length"] == 0 => return Err(invalid!("the tokenizer cuts text into lengths of 0")),
        "BertPreTokenizer" | "ByteLevel" | "CharDelimiterSplit" | "Digits" | "FixedLength" | "Metaspace"
        | "Punctuation" | "UnicodeScripts" | "Whitespace" | "WhitespaceSplit" => PreTokenizer::Library(library(stage)?),
        _ => return Err(unknown(stage)),
    })
}

fn decoder(stage: &Value, allowance: &Allowance) -> Result<Decoder> {
    Ok(match kind(stage) {
        "Replace" => Decoder::Replace(pattern(stage, allowance)?, text(stage, "content", allowance)?),
        "Strip" => Decoder::Strip(parse(stage, "content")?, [parse(stage, "start")?, parse(stage, "stop")?]),
        "BPEDecoder" | "ByteFallback" | "ByteLevel" | "CTC" | "Fuse" | "Metaspace" | "WordPiece" => {
            Decoder::Library(library(stage)?)
        }
        _ => return Err(unknown(stage)),
    })
}

fn frame(stage: &Value, frame: &mut Frame) -> Result<()> {
    let id = |field| parse::<(String, u32)>(stage, field).map(|(_, id)| id);
    match kind(stage) {
        // It changes only the offsets.
        "ByteLevel" => {}
        "BertProcessing" => *frame = Frame::between(Some(id("cls")?), Some(id("sep")?)),
        "RobertaProcessing" => {
            let [start, end] = [id("cls")?, id("sep")?].map(Item::Token);
            frame.pair = [start, Item::Text(0), end, end, Item::Text(1), end].map(|item| (item, 0)).into();
            frame.single = frame.pair[..3].into();
        }
        "TemplateProcessing" => (frame.single, frame.pair) = (layout(stage, "single")?, layout(stage, "pair")?),
        _ => return Err(unknown(stage)),
    }
    Ok(())
}

fn layout(stage: &Value, field: &str) -> Result<Layout> {
    #[derive(Deserialize)]
    enum Piece {
        Sequence { id: String, type_id: u32 },
        SpecialToken { id: String, type_id: u32 },
    }
    #[derive(Deserialize)]
    struct Special {
        ids: Vec<u32>,
    }
    let (specials, mut layout): (HashMap<String, Special>, _) = (parse(stage, "special_tokens")?, Layout::new());
    for piece in parse::<Vec<Piece>>(stage, field)? {
        match piece {
            Piece::Sequence { id, type_id } => layout.push((Item::Text(usize::from(id == "B")), type_id)),
            Piece::SpecialToken { id, type_id } => {
                let lacking = || invalid!("the tokenizer's template lacks the token {}", quote(&id));
                layout.extend(specials.get(&id).ok_or_else(lacking)?.ids.iter().map(|&id| (Item::Token(id), type_id)));
            }
        }
        if layout.len() > MAX_STAGES {
            return Err(invalid!("the tokenizer's template has over {MAX_STAGES} items"));
        }
    }
    Ok(layout)
}
