//! Searches for a file's strings and regular expressions. The library's own has no deadline, and stops in silence when
//! it has backtracked too often.

use fancy_regex::{Regex, RegexBuilder};
use serde::Deserialize;
use tokenizers::Offsets;

use crate::allowance::Allowance;
use crate::error::{Result, invalid, quote};

/// The longest in use, GPT-4o's, has 274.
const MAX_PATTERN_BYTES: usize = 2048;
const MAX_AUTOMATON_BYTES: usize = 1 << 20;
/// A pattern is compiled to several automata, and it takes a few characters to ask for one of the largest size.
const BYTES_PER_CHARACTER: usize = MAX_AUTOMATON_BYTES / 8;
/// For all of a pattern's counted repetitions together. Those of nothing would spin without ever backtracking.
const MAX_REPETITIONS: u64 = 1 << 20;

#[derive(Deserialize)]
pub(super) enum Source {
    String(String),
    Regex(String),
}

pub(super) enum Pattern {
    Text(String),
    Regex(Regex),
}

/// A text cut into stretches, each marked as a match or not.
pub(super) struct Stretches(pub Vec<(Offsets, bool)>);

impl Pattern {
    pub fn new(source: Source, allowance: &Allowance) -> Result<Self> {
        let pattern = match source {
            Source::String(text) => return Ok(Self::Text(text)),
            Source::Regex(pattern) => pattern,
        };
        let refusal = |cause: &str| invalid!("the tokenizer's regular expression {} {cause}", quote(&pattern));
        if pattern.len() > MAX_PATTERN_BYTES || repetitions(&pattern) > MAX_REPETITIONS {
            return Err(refusal("is too large"));
        }
        allowance.keep(pattern.len() * BYTES_PER_CHARACTER)?;
        let regex = RegexBuilder::new(&pattern)
            .oniguruma_mode(true)
            .delegate_size_limit(MAX_AUTOMATON_BYTES)
            .delegate_dfa_size_limit(MAX_AUTOMATON_BYTES)
            .build();
        regex.map(Self::Regex).map_err(|cause| refusal(&format!("cannot be used: {cause}")))
    }

    pub fn search(&self, text: &str, allowance: &Allowance) -> Result<Stretches> {
        let matches: Box<dyn Iterator<Item = Result<Offsets>>> = match self {
            Self::Text(needle) => Box::new(text.match_indices(needle).map(|(at, found)| Ok((at, at + found.len())))),
            Self::Regex(regex) => Box::new(regex.find_iter(text).map(|found| match found {
                Ok(found) => Ok((found.start(), found.end())),
                Err(cause) => Err(invalid!("the tokenizer's regular expression gave up on the text: {cause}")),
            })),
        };
        let (mut stretches, mut done) = (Vec::new(), 0);
        for found in matches.take_while(|_| !text.is_empty()) {
            allowance.check_deadline()?;
            let (start, end) = found?;
            stretches.extend((done < start).then_some(((done, start), false)));
            stretches.push(((start.max(done), end.max(done)), true));
            done = end.max(done);
        }
        stretches.extend((done < text.len() || text.is_empty()).then_some(((done, text.len()), false)));
        Ok(Stretches(stretches))
    }
}

/// The product of the numbers that open a pair of braces, other than those of a character's code.
fn repetitions(pattern: &str) -> u64 {
    let counts = pattern.match_indices('{').filter_map(|(at, _)| {
        let is_code = ["\\x", "\\u", "\\U"].iter().any(|escape| pattern[..at].ends_with(escape));
        let digits = pattern[at + 1..].trim_start().split(|c: char| !c.is_ascii_digit()).next()?;
        (!is_code && !digits.is_empty()).then(|| digits.parse().unwrap_or(u64::MAX))
    });
    counts.fold(1, |product, count: u64| product.saturating_mul(count.max(1)))
}

impl Stretches {
    /// An upper bound on the text's length once `content` stands for each match.
    pub fn len_with(&self, content: &str) -> usize {
        self.0.iter().map(|&((start, end), is_match)| if is_match { content.len() } else { end - start }).sum()
    }
}

impl tokenizers::pattern::Pattern for &Stretches {
    fn find_matches(&self, _: &str) -> tokenizers::Result<Vec<(Offsets, bool)>> {
        Ok(self.0.clone())
    }
}
