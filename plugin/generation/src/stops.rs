//! What ends a reply: a token, or a text, which may come in several tokens.

use wasmedge_tract_text::{Allowance, Tokenizer};

use crate::bundle::Tokens;
use crate::error::{Result, error};

const MAX_STOPS: usize = 1024;
const MAX_TEXT_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct Stops {
    tokens: Vec<u32>,
    texts: Vec<String>,
    /// For a model that does not say how its replies end.
    pub at_any_special_token: bool,
}

impl Stops {
    pub fn new(stated: &[Tokens], tokenizer: &Tokenizer, allowance: &Allowance) -> Result<Self> {
        let too_many =
            || error!(BadModel, "the model has over {MAX_STOPS} stops, or one of over {MAX_TEXT_BYTES} bytes");
        let mut stops = Self::default();
        for (number, stop) in stated.iter().enumerate() {
            let ids = stop.resolve(tokenizer, allowance)?;
            // The exporter writes an end token with the punctuation and the line feed that may come with it.
            if let Some(&token) = ids.iter().find(|&&id| ids.len() == 1 || tokenizer.is_special(id)) {
                stops.tokens.push(token);
            } else {
                let text = if stop.ids.is_some() { tokenizer.decode(&ids, allowance)? } else { stop.text.clone() };
                stops.texts.extend(Some(text).filter(|text| !text.is_empty()));
            }
            if number >= MAX_STOPS || stops.texts.last().is_some_and(|text| text.len() > MAX_TEXT_BYTES) {
                return Err(too_many());
            }
        }
        allowance.keep(stops.texts.iter().map(String::len).sum())?;
        Ok(Self { at_any_special_token: stops.tokens.is_empty(), ..stops })
    }

    pub fn first_token(&self) -> Option<u32> {
        self.tokens.first().copied()
    }

    pub fn is_stop(&self, token: u32, tokenizer: &Tokenizer) -> bool {
        self.tokens.contains(&token) || self.at_any_special_token && tokenizer.is_special(token)
    }

    /// Where a stop starts.
    pub fn find(&self, text: &str) -> Option<usize> {
        self.texts.iter().filter_map(|stop| text.find(stop)).min()
    }

    /// The length of the text without any end that could grow into a stop.
    pub fn settled_len(&self, text: &str) -> usize {
        let may_open =
            |at: &usize| text.get(*at..).is_some_and(|end| self.texts.iter().any(|stop| stop.starts_with(end)));
        (text.len().saturating_sub(MAX_TEXT_BYTES)..text.len()).find(may_open).unwrap_or(text.len())
    }
}

impl Tokens {
    pub(crate) fn resolve(&self, tokenizer: &Tokenizer, allowance: &Allowance) -> Result<Vec<u32>> {
        Ok(match (&self.ids, tokenizer.id(&self.text)) {
            (Some(listed), _) => listed.ids.clone(),
            (None, Some(id)) => vec![id],
            (None, None) => tokenizer.encode(&self.text, allowance)?,
        })
    }
}
