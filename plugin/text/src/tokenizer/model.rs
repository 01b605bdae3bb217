//! The four ways of cutting a word into tokens, each made from a vocabulary that has been checked and paid for.

use tokenizers::ModelWrapper;
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::models::unigram::Unigram;
use tokenizers::models::wordlevel::WordLevel;
use tokenizers::models::wordpiece::WordPiece;

use crate::allowance::Allowance;
use crate::error::{Error, Result, invalid, quote};

/// The time that a word takes grows with this.
const MAX_TOKEN_BYTES: usize = 1024;
/// For the unknown token and the affixes, which are copied for each character of a text.
const MAX_MARK_BYTES: usize = 32;
/// For a token's places in a model's two tables, which may be half empty.
const TOKEN_BYTES: usize = 224;
const MERGE_BYTES: usize = 48;
/// A node of a Unigram model's trie has a table of its own.
const NODE_BYTES: usize = 416;
/// A Unigram model has an empty table for its cache, even where that is off.
const CACHE_BYTES: usize = 1 << 20;

pub(super) fn check_token(token: &str) -> Result<()> {
    match token.len() {
        ..=MAX_TOKEN_BYTES => Ok(()),
        len => Err(invalid!("the token {} has {len} bytes, and may have at most {MAX_TOKEN_BYTES}", quote(token))),
    }
}

fn keep<'a>(tokens: impl Iterator<Item = &'a String>, allowance: &Allowance) -> Result<()> {
    let bytes = tokens.map(|token| check_token(token).map(|()| TOKEN_BYTES + 2 * token.len())).sum::<Result<_>>()?;
    if bytes == 0 {
        return Err(invalid!("the tokenizer has no tokens"));
    }
    allowance.keep(bytes).and_then(|()| allowance.check_deadline())
}

fn mark(mark: &str) -> Result<String> {
    match mark.len() {
        ..=MAX_MARK_BYTES => Ok(mark.to_owned()),
        _ => Err(invalid!("the tokenizer's mark {} has over {MAX_MARK_BYTES} bytes", quote(mark))),
    }
}

fn unusable(cause: tokenizers::Error) -> Error {
    invalid!("the tokenizer's vocabulary cannot be used: {cause}")
}

#[derive(Default)]
pub(super) struct BpeOptions<'a> {
    pub unknown: Option<&'a str>,
    pub prefix: Option<&'a str>,
    pub suffix: Option<&'a str>,
    pub fuses_unknown: bool,
    pub falls_back_on_bytes: bool,
    pub prefers_whole_words: bool,
}

pub(super) fn bpe(vocab: Vocab, merges: Merges, options: BpeOptions, allowance: &Allowance) -> Result<ModelWrapper> {
    keep(vocab.keys(), allowance)?;
    allowance.keep(merges.len() * MERGE_BYTES)?;
    // The library joins each pair in a buffer of the longest token's size.
    let (longest, prefix) = (vocab.keys().map(String::len).max().unwrap_or(0), options.prefix.unwrap_or_default());
    let fits = |(a, b): &&(String, String)| b.strip_prefix(prefix).is_some_and(|b| a.len() + b.len() <= longest);
    if let Some((a, b)) = merges.iter().find(|merge| !fits(merge)) {
        return Err(invalid!("the tokenizer merges {} and {} into a token that it lacks", quote(a), quote(b)));
    }
    // The cache would outlive the tokenizer, in each thread that has used it.
    let mut builder = BPE::builder().vocab_and_merges(vocab, merges).cache_capacity(0);
    if let Some(unknown) = options.unknown {
        builder = builder.unk_token(mark(unknown)?);
    }
    if let Some(prefix) = options.prefix {
        builder = builder.continuing_subword_prefix(mark(prefix)?);
    }
    if let Some(suffix) = options.suffix {
        builder = builder.end_of_word_suffix(mark(suffix)?);
    }
    let builder = builder.fuse_unk(options.fuses_unknown).byte_fallback(options.falls_back_on_bytes);
    builder.ignore_merges(options.prefers_whole_words).build().map(Into::into).map_err(unusable)
}

pub(super) fn unigram(
    pieces: Vec<(String, f64)>,
    unknown: Option<usize>,
    falls_back_on_bytes: bool,
    allowance: &Allowance,
) -> Result<ModelWrapper> {
    keep(pieces.iter().map(|(piece, _)| piece), allowance)?;
    let mut sorted: Vec<&[u8]> = pieces.iter().map(|(piece, _)| piece.as_bytes()).chain([&b""[..]]).collect();
    sorted.sort_unstable();
    let shared = |pair: &[&[u8]]| pair[0].iter().zip(pair[1]).take_while(|(a, b)| a == b).count();
    allowance.keep(sorted.windows(2).map(|pair| (pair[1].len() - shared(pair)) * NODE_BYTES).sum())?;
    allowance.keep(CACHE_BYTES)?;
    let mut model = Unigram::from(pieces, unknown, falls_back_on_bytes).map_err(unusable)?;
    model.resize_cache(0);
    Ok(model.into())
}

/// A word of over `max_word` characters is unknown. The time that a word takes grows with the cube of its length.
pub(super) fn word_piece(
    vocab: Vocab,
    [unknown, prefix]: [&str; 2],
    max_word: usize,
    allowance: &Allowance,
) -> Result<ModelWrapper> {
    keep(vocab.keys(), allowance)?;
    if max_word > MAX_TOKEN_BYTES {
        return Err(invalid!("the tokenizer takes words of {max_word} characters, and the limit is {MAX_TOKEN_BYTES}"));
    }
    let builder = WordPiece::builder().vocab(vocab).unk_token(mark(unknown)?).continuing_subword_prefix(mark(prefix)?);
    builder.max_input_chars_per_word(max_word).build().map(Into::into).map_err(unusable)
}

pub(super) fn word_level(vocab: Vocab, unknown: &str, allowance: &Allowance) -> Result<ModelWrapper> {
    keep(vocab.keys(), allowance)?;
    WordLevel::builder().vocab(vocab).unk_token(mark(unknown)?).build().map(Into::into).map_err(unusable)
}
