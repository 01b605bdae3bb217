//! Plain lists of tokens.

use tokenizers::decoders::wordpiece::WordPiece;
use tokenizers::models::bpe::Vocab;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{AddedToken, SplitDelimiterBehavior};

use super::frame::Frame;
use super::pattern::{Pattern, Source};
use super::stages::{Decoder, Normalizer, PreTokenizer};
use super::{Parts, model};
use crate::allowance::Allowance;
use crate::error::{Result, invalid, quote};

/// For a line's place in a table that doubles as it grows.
const LINE_BYTES: usize = 160;
const MAX_WORD_CHARACTERS: usize = 100;

fn lines<'a>(text: &'a str, allowance: &Allowance) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
    let separator = if text.contains('\n') { '\n' } else { '\r' };
    allowance.take(text.len() + text.split(separator).count() * LINE_BYTES)?;
    Ok(text.split_terminator(separator).map(|line| line.trim_end_matches([' ', '\t', '\r'])))
}

/// BERT's `vocab.txt`, where a token's number is its line's.
pub(super) fn word_pieces(text: &str, allowance: &Allowance) -> Result<Parts> {
    let vocab: Vocab = lines(text, allowance)?.map(str::to_owned).zip(0..).collect();
    let [unknown, start, end, padding] = ["[UNK]", "[CLS]", "[SEP]", "[PAD]"].map(|token| vocab.get(token).copied());
    if unknown.and(start).and(end).is_none() {
        let first = quote(text.lines().next().unwrap_or_default());
        return Err(invalid!(
            "the file, which starts with {first}, is not a tokenizer.json, a SentencePiece model, or a vocab.txt with \
             [UNK], [CLS] and [SEP]"
        ));
    }
    // The file does not say whether text is lowered, but a vocabulary for such text has no capitals.
    let is_cased = ('A'..='Z').any(|capital| vocab.contains_key(&capital.to_string()));
    let specials =
        ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"].into_iter().filter(|&token| vocab.contains_key(token));
    Ok(Parts {
        added: specials.map(|token| AddedToken::from(token, true)).collect(),
        normalizers: vec![Normalizer::Library(BertNormalizer::new(true, true, None, !is_cased).into())],
        pre_tokenizers: vec![PreTokenizer::Library(BertPreTokenizer.into())],
        frame: Frame { padding: padding.unwrap_or(0), ..Frame::between(start, end) },
        decoders: vec![Decoder::Library(WordPiece::default().into())],
        ..Parts::new(model::word_piece(vocab, ["[UNK]", "##"], MAX_WORD_CHARACTERS, allowance)?)
    })
}

/// A word, a space and its number on each line.
pub(super) fn words(text: &str, delimiter: &str, allowance: &Allowance) -> Result<Parts> {
    let entry = |line: &str| {
        let entry = line.rsplit_once(' ').and_then(|(word, id)| Some((word.to_owned(), id.parse().ok()?)));
        entry.ok_or_else(|| invalid!("the vocabulary's line {} is not a word and a number", quote(line)))
    };
    let vocab: Vocab = lines(text, allowance)?.filter(|line| !line.is_empty()).map(entry).collect::<Result<_>>()?;
    let [Some(_), Some(padding), start] = ["<UNKNOWN>", "<PAD>", "<START>"].map(|word| vocab.get(word).copied()) else {
        return Err(invalid!("the vocabulary lacks <UNKNOWN> or <PAD>"));
    };
    let pattern = Pattern::new(Source::Regex(ascii_classes(delimiter)), allowance)?;
    Ok(Parts {
        pre_tokenizers: vec![PreTokenizer::Split { pattern, behavior: SplitDelimiterBehavior::Removed, invert: false }],
        frame: Frame { padding, ..Frame::between(start, None) },
        ..Parts::new(model::word_level(vocab, "<UNKNOWN>", allowance)?)
    })
}

/// The pattern is written for RE2, whose classes hold only ASCII.
fn ascii_classes(pattern: &str) -> String {
    let (mut characters, mut rewritten) = (pattern.chars(), String::new());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('w') => rewritten += "[0-9A-Za-z_]",
            Some('W') => rewritten += "[^0-9A-Za-z_]",
            Some('d') => rewritten += "[0-9]",
            Some('D') => rewritten += "[^0-9]",
            Some('s') => rewritten += r"[\t\n\f\r ]",
            Some('S') => rewritten += r"[^\t\n\f\r ]",
            escaped => rewritten.extend([character].into_iter().chain(escaped)),
        }
    }
    rewritten
}
