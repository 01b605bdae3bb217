//! The tokens with which Whisper is told what to do, and those that it is not to write.

use std::ops::Range;

use crate::error::{Result, error};
use crate::tokenizer::Tokenizer;

/// How many tokens the English models have. They take neither a language nor a task, though their tokenizer has both.
const ENGLISH_TOKENS: usize = 51_864;
/// What subtitles use for speakers, noises and music. Whisper's own decoder suppresses the same.
const NON_SPEECH: &str = r#"" # ( ) * + / : ; < = > @ [ \ ] ^ _ ` { | } ~ 「 」 『 』 << >> <<< >>> -- --- -( -[ (' (" (( )) ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪"#;
/// These may take several tokens, the first of which is suppressed.
const NOTES: &str = "♩ ♪ ♫ ♬ ♭ ♮ ♯";

#[derive(Debug)]
pub struct Vocabulary {
    pub start: u32,
    /// The text's tokens come before it, and the special ones after.
    pub end: u32,
    pub no_speech: Option<u32>,
    pub no_timestamps: u32,
    /// The languages, and the task of transcribing.
    pub multilingual: Option<(Range<u32>, u32)>,
    pub space: Vec<u32>,
    pub non_speech: Vec<u32>,
}

impl Vocabulary {
    pub fn new(tokenizer: &Tokenizer, logits: usize) -> Result<Self> {
        let id = |token: &str| {
            tokenizer
                .token_id(token)?
                .ok_or_else(|| error!(InvalidArgument, "the tokenizer lacks Whisper's token {token}"))
        };
        let (start, no_timestamps) = (id("<|startoftranscript|>")?, id("<|notimestamps|>")?);
        if no_timestamps as usize >= logits {
            return Err(error!(InvalidArgument, "the tokenizer is not this model's, which has only {logits} tokens"));
        }
        let multilingual = (start + 1..id("<|translate|>")?, id("<|transcribe|>")?);
        Ok(Self {
            start,
            end: id("<|endoftext|>")?,
            no_speech: tokenizer.token_id("<|nospeech|>")?.or(tokenizer.token_id("<|nocaptions|>")?),
            no_timestamps,
            multilingual: Some(multilingual).filter(|_| logits != ENGLISH_TOKENS),
            space: tokenizer.encode(" ")?,
            non_speech: non_speech(tokenizer)?,
        })
    }
}

fn non_speech(tokenizer: &Tokenizer) -> Result<Vec<u32>> {
    // A hyphen or an apostrophe may stand within a word, but not before one.
    let mut symbols = vec![(" -".to_owned(), false), (" '".to_owned(), false)];
    for (list, is_note) in [(NON_SPEECH, false), (NOTES, true)] {
        symbols
            .extend(list.split(' ').flat_map(|symbol| [(symbol.to_owned(), is_note), (format!(" {symbol}"), is_note)]));
    }
    let mut tokens = Vec::new();
    for (symbol, is_note) in symbols {
        let encoded = tokenizer.encode(&symbol)?;
        tokens.extend(encoded.first().filter(|_| encoded.len() == 1 || is_note));
    }
    Ok(tokens)
}
