//! A SentencePiece model, which is a protocol buffer.

use prost::Message;
use tokenizers::models::bpe::{Merges, Vocab};
use tokenizers::{AddedToken, Model as _, ModelWrapper};

use super::Parts;
use super::frame::Frame;
use super::model::{self, BpeOptions};
use super::pattern::{Pattern, Source};
use super::stages::{Decoder, Normalizer};
use crate::allowance::Allowance;
use crate::error::{Result, invalid};

/// An empty piece takes two bytes of the file, and its place in a list that doubles as it grows.
const PARSING_BYTES: usize = 64;
const SPACE: &str = "▁";

const UNIGRAM: i32 = 1;
const BPE: i32 = 2;

const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalization>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3", default = "1")]
    kind: Option<i32>,
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, optional, tag = "3", default = "1")]
    algorithm: Option<i32>,
    #[prost(bool, tag = "24")]
    is_space_a_suffix: bool,
    #[prost(bool, tag = "35")]
    falls_back_on_bytes: bool,
    #[prost(string, optional, tag = "46", default = "<s>")]
    start: Option<String>,
    #[prost(string, optional, tag = "47", default = "</s>")]
    end: Option<String>,
    #[prost(string, optional, tag = "48", default = "<pad>")]
    padding: Option<String>,
}

#[derive(Message)]
struct Normalization {
    #[prost(bytes = "vec", tag = "2")]
    map: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    adds_space: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    squeezes_spaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    escapes_spaces: Option<bool>,
}

/// It starts with a piece, which starts with its text. No vocabulary's second line is a control character alone.
pub(super) fn is_model(file: &[u8]) -> bool {
    matches!(file, [0x0a, len, 0x0a, text_len, ..] if text_len < len && text_len.is_ascii_control())
}

pub(super) fn read(file: &[u8], allowance: &Allowance) -> Result<Parts> {
    allowance.take(file.len() * PARSING_BYTES)?;
    let file = File::decode(file).map_err(|cause| invalid!("the SentencePiece model is damaged: {cause}"))?;
    // They come after the pieces, so a file that is cut between two of those is not taken for a smaller one.
    let (Some(trainer), Some(normalization)) = (&file.trainer, &file.normalizer) else {
        return Err(invalid!("the SentencePiece model is cut short: it has no settings"));
    };
    if trainer.is_space_a_suffix {
        return Err(invalid!("the SentencePiece model puts spaces at the ends of pieces, which is not supported"));
    }
    let mut parts = Parts::new(build(&file.pieces, trainer, allowance)?);
    let matched_whole = file.pieces.iter().filter(|piece| [UNKNOWN, CONTROL, USER_DEFINED].contains(&piece.kind()));
    let added = |piece: &Piece| AddedToken::from(&piece.text, piece.kind() != USER_DEFINED).normalized(false);
    parts.added = matched_whole.map(added).collect();

    if !normalization.map.is_empty() {
        parts.preparers.push(Normalizer::map(&normalization.map, allowance)?);
    }
    if normalization.squeezes_spaces() {
        for (pattern, content) in [(" {2,}", " "), (r"\A | \z", "")] {
            let pattern = Pattern::new(Source::Regex(pattern.into()), allowance)?;
            parts.preparers.push(Normalizer::Replace(pattern, content.into()));
        }
    }
    parts.preparers.extend(normalization.adds_space().then(|| Normalizer::Prepend(" ".into())));
    let escape = || Normalizer::Replace(Pattern::Text(" ".into()), SPACE.into());
    parts.preparers.extend(normalization.escapes_spaces().then(escape));

    parts.decoders = vec![
        Decoder::Replace(Pattern::Text(SPACE.into()), " ".into()),
        Decoder::Bytes,
        Decoder::Strip(' ', [normalization.adds_space().into(), 0]),
    ];
    let id = |token: &str| parts.model.token_to_id(token);
    // ALBERT's models frame a text as BERT's do.
    let [start, end] =
        if id("[CLS]").and(id("[SEP]")).is_some() { ["[CLS]", "[SEP]"] } else { [trainer.start(), trainer.end()] };
    parts.frame = Frame { padding: id(trainer.padding()).unwrap_or(0), ..Frame::between(id(start), id(end)) };
    Ok(parts)
}

fn build(pieces: &[Piece], trainer: &Trainer, allowance: &Allowance) -> Result<ModelWrapper> {
    pieces.iter().try_for_each(|piece| model::check_token(&piece.text))?;
    let (unknown, falls_back_on_bytes) =
        (pieces.iter().position(|piece| piece.kind() == UNKNOWN), trainer.falls_back_on_bytes);
    match trainer.algorithm() {
        UNIGRAM => {
            let scored = pieces.iter().map(|piece| (piece.text.clone(), piece.score.into()));
            model::unigram(scored.collect(), unknown, falls_back_on_bytes, allowance)
        }
        BPE => {
            let vocab: Vocab = pieces.iter().map(|piece| piece.text.clone()).zip(0..).collect();
            let (merges, unknown) = (merges(pieces, &vocab, allowance)?, unknown.map(|at| &*pieces[at].text));
            let options = BpeOptions { unknown, fuses_unknown: true, falls_back_on_bytes, ..BpeOptions::default() };
            model::bpe(vocab, merges, options, allowance)
        }
        other => Err(invalid!("the SentencePiece model is of type {other}, and only Unigram and BPE are supported")),
    }
}

/// SentencePiece joins whichever neighbours make the piece with the best score. That is each way of cutting each piece
/// in two, best first.
fn merges(pieces: &[Piece], vocab: &Vocab, allowance: &Allowance) -> Result<Merges> {
    let mut ranked: Vec<&Piece> = pieces.iter().filter(|piece| piece.kind() == NORMAL).collect();
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut merges = Merges::new();
    for Piece { text, .. } in ranked {
        allowance.check_deadline()?;
        let halves = text.char_indices().skip(1).map(|(at, _)| text.split_at(at));
        for (a, b) in halves.filter(|&(a, b)| vocab.contains_key(a) && vocab.contains_key(b)) {
            allowance.take(text.len() + 4 * size_of::<(String, String)>())?;
            merges.push((a.into(), b.into()));
        }
    }
    Ok(merges)
}
