use std::iter;
use std::ops::Range;

use super::Sound;
use super::vocabulary::Vocabulary;
use crate::error::{Result, error};
use crate::results::Labels;
use crate::session::Session;
use crate::tokenizer::Tokenizer;

const ENCODE: &str = "encode";
const DECODE: &str = "decode";
const TOKEN: &str = "token";
const POSITION: &str = "position";
const LOGITS: &str = "logits";
const SAMPLES_PER_FRAME: usize = 160;

/// What was said in a part of a recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// Where the part lies in the sound.
    pub samples: Range<usize>,
    /// Empty if nobody speaks. In most languages it starts with a space, so segments can be joined as they are.
    pub text: String,
}

/// Speech to text with a Whisper model, taking the likeliest token at each step.
///
/// The model's signature `encode` takes log-mel frames. Its signature `decode` takes what that gives, a `token`, its
/// `position` and a cache, and gives `logits` and the cache. `tools/export.py` makes such a model.
#[derive(Debug)]
pub struct Transcriber {
    session: Session,
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    /// What `encode` gives and `decode` takes.
    encoded: Vec<String>,
    /// The samples that `encode` takes, and the tokens that the cache holds.
    window: usize,
    capacity: usize,
    language: Option<u32>,
}

impl Transcriber {
    /// The rate that a sound must have.
    pub const RATE: u32 = 16_000;

    /// Fails if the model or the tokenizer is not of that kind.
    pub fn new(mut session: Session, tokenizer: Tokenizer) -> Result<Self> {
        let aliases = |key: &str| {
            let signature = session.model().signatures.iter().find(|signature| signature.key == key);
            let signature =
                signature.ok_or_else(|| error!(BadModel, "it is not a speech model: it has no signature `{key}`"))?;
            let names = |pairs: &[(String, String)]| pairs.iter().map(|(alias, _)| alias.clone()).collect::<Vec<_>>();
            Ok::<_, crate::Error>((names(&signature.inputs), names(&signature.outputs)))
        };
        let ((_, encoded), (taken, given)) = (aliases(ENCODE)?, aliases(DECODE)?);
        let states: Vec<_> = taken.iter().filter(|alias| given.contains(alias)).collect();
        let is_known =
            |alias: &String| alias == TOKEN || alias == POSITION || encoded.contains(alias) || given.contains(alias);
        if let Some(alias) = taken.iter().find(|alias| !is_known(alias)) {
            return Err(error!(
                Unsupported,
                "`{DECODE}` takes `{alias}`, beside `{TOKEN}`, `{POSITION}` and what the model gives"
            ));
        }
        let unsized_error = |what| error!(Unsupported, "the speech model has no {what} of a fixed shape");
        let size =
            |shape: Option<Vec<usize>>, from_end: usize| shape?.into_iter().nth_back(from_end).filter(|&size| size > 0);

        session.select_signature(ENCODE)?;
        let frames = size(session.inputs().first().and_then(|mel| mel.fixed_shape()), 0)
            .ok_or_else(|| unsized_error("frames"))?;
        session.select_signature(DECODE)?;
        states.iter().try_for_each(|state| session.feed_back(state, state))?;
        let cache = states.first().map(|state| session.tensor_info(state)).transpose()?;
        let capacity = size(cache.and_then(|cache| cache.fixed_shape()), 1).ok_or_else(|| unsized_error("cache"))?;
        let logits = size(session.tensor_info(LOGITS)?.fixed_shape(), 0).ok_or_else(|| unsized_error("logits"))?;
        let (vocabulary, window) = (Vocabulary::new(&tokenizer, logits)?, frames.saturating_mul(SAMPLES_PER_FRAME));
        Ok(Self { session, tokenizer, vocabulary, encoded, window, capacity, language: None })
    }

    /// States the language, by a code such as `en`. Otherwise the model tells it from a recording's first speech.
    pub fn set_language(&mut self, code: &str) -> Result<()> {
        let token = self.tokenizer.token_id(&format!("<|{code}|>"))?;
        let is_known = match &self.vocabulary.multilingual {
            Some((languages, _)) => token.is_some_and(|token| languages.contains(&token)),
            None => code == "en",
        };
        if !is_known {
            return Err(error!(InvalidArgument, "the model knows no language `{code}`: give a code such as en"));
        }
        self.language = token;
        Ok(())
    }

    /// The segments of a recording, each transcribed when it is asked for. One that is longer than the model's window
    /// is cut at pauses. Nothing follows an error.
    pub fn transcribe<'a>(&'a mut self, sound: &'a Sound) -> impl Iterator<Item = Result<Segment>> + 'a {
        let (mut start, mut language) = (0, self.language);
        iter::from_fn(move || {
            let segment = (start < sound.len()).then(|| self.segment(sound, start, &mut language))?;
            start = segment.as_ref().map_or(sound.len(), |segment| segment.samples.end);
            Some(segment)
        })
    }

    fn segment(&mut self, sound: &Sound, start: usize, language: &mut Option<u32>) -> Result<Segment> {
        let mut len = self.window;
        loop {
            let end = if sound.len() - start <= len {
                sound.len()
            } else {
                sound.find_pause(start + len - len / 3..start + len)?
            };
            self.encode(sound, start..end)?;
            let (tokens, is_whole) = self.decode(language)?;
            // Text that fills the cache calls for a shorter part. If so little sound fills it, the model is in a loop.
            if is_whole || end - start <= self.window / 4 {
                return Ok(Segment { samples: start..end, text: self.tokenizer.decode(&tokens)? });
            }
            len = (end - start) / 3 * 2;
        }
    }

    fn encode(&mut self, sound: &Sound, part: Range<usize>) -> Result<()> {
        let session = &mut self.session;
        session.select_signature(ENCODE)?;
        sound.feed_log_mel(session, 0, part)?;
        session.try_run()?;
        for name in &self.encoded {
            session.select_signature(ENCODE)?;
            let values = session.output::<f32>(name.as_str())?;
            session.select_signature(DECODE)?;
            session.set_input(name.as_str(), &values)?;
        }
        session.reset_state()
    }

    /// The text's tokens, and whether the model ended them before its cache was full.
    fn decode(&mut self, language: &mut Option<u32>) -> Result<(Vec<u32>, bool)> {
        let Self { session, vocabulary, capacity, .. } = self;
        step(session, vocabulary.start, 0)?;
        if Some(best(session, |_| true)?) == vocabulary.no_speech {
            return Ok((Vec::new(), true));
        }
        let mut tokens = vec![vocabulary.start];
        if let Some((languages, task)) = &vocabulary.multilingual {
            let heard = language.map_or_else(|| best(session, |token| languages.contains(&token)), Ok)?;
            tokens.extend([*language.insert(heard), *task]);
        }
        tokens.push(vocabulary.no_timestamps);
        let prompt_len = tokens.len();
        for position in 1..*capacity {
            step(session, tokens[position], position)?;
            if position + 1 < prompt_len {
                continue;
            }
            let is_blank = |token| token == vocabulary.end || vocabulary.space.contains(&token);
            let is_text = |token| token <= vocabulary.end && !vocabulary.non_speech.contains(&token);
            match best(session, |token| is_text(token) && !(tokens.len() == prompt_len && is_blank(token)))? {
                token if token == vocabulary.end => return Ok((tokens.split_off(prompt_len), true)),
                token => tokens.push(token),
            }
        }
        Ok((tokens.split_off(prompt_len), false))
    }
}

fn step(session: &mut Session, token: u32, position: usize) -> Result<()> {
    session.set_input(TOKEN, &[token as i32])?;
    session.set_input(POSITION, &[position as i32])?;
    session.try_run()
}

/// The likeliest token that is allowed. The host ranks them, and it is nearly always among the first few.
fn best(session: &Session, is_allowed: impl Fn(u32) -> bool) -> Result<u32> {
    for count in [4, 256, usize::MAX] {
        let ranked = session.top_k(LOGITS, count, &Labels::default())?;
        if let Some(token) = ranked.iter().map(|class| class.index as u32).find(|&token| is_allowed(token)) {
            return Ok(token);
        }
    }
    Err(error!(Run, "the model has none of the tokens that it may write"))
}
