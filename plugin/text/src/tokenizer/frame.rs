//! How texts become a model's input: the special tokens around them, truncation and padding.

use std::ops::Range;

use crate::allowance::Allowance;
use crate::error::{Result, invalid};

/// BERT's, for a model that takes any length from a tokenizer that states none.
const USUAL_MAX_LEN: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Item {
    Token(u32),
    /// The first text, or the second.
    Text(usize),
}

/// Items, each with its segment.
pub(super) type Layout = Vec<(Item, u32)>;

pub(super) struct Frame {
    pub single: Layout,
    pub pair: Layout,
    pub padding: u32,
    pub pads_start: bool,
    pub cuts_start: bool,
    pub max_len: usize,
}

#[derive(Debug, PartialEq)]
pub struct Encoding {
    pub ids: Vec<u32>,
    /// Which text of a pair each token goes with, as the model numbers them.
    pub segments: Vec<u32>,
    /// The tokens that are not padding.
    pub used: Range<usize>,
}

impl Default for Frame {
    fn default() -> Self {
        Self::between(None, None)
    }
}

impl Frame {
    /// As BERT frames texts: `start` comes once, and `end` after each.
    pub fn between(start: Option<u32>, end: Option<u32>) -> Self {
        let [start, end] = [start, end].map(|token| token.map(Item::Token));
        let segment = |items: [Option<Item>; 3], number| items.into_iter().flatten().map(move |item| (item, number));
        let single: Layout = segment([start, Some(Item::Text(0)), end], 0).collect();
        let pair = single.iter().copied().chain(segment([None, Some(Item::Text(1)), end], 1)).collect();
        Self { single, pair, padding: 0, pads_start: false, cuts_start: false, max_len: USUAL_MAX_LEN }
    }

    pub fn start_tokens(&self) -> Vec<u32> {
        self.single.iter().map_while(|&(item, _)| if let Item::Token(id) = item { Some(id) } else { None }).collect()
    }

    pub fn fill(&self, mut texts: Vec<Vec<u32>>, len: Option<usize>, allowance: &Allowance) -> Result<Encoding> {
        let (layout, max_len) = (if texts.len() == 2 { &self.pair } else { &self.single }, len.unwrap_or(self.max_len));
        let is_once = |text| layout.iter().filter(|(item, _)| *item == Item::Text(text)).count() == 1;
        let specials = layout.iter().filter(|(item, _)| matches!(item, Item::Token(_))).count();
        if !(0..texts.len()).all(is_once) || specials + texts.len() != layout.len() {
            return Err(invalid!("the tokenizer's template does not place each of {} texts once", texts.len()));
        }
        let room = max_len.checked_sub(specials).filter(|&room| room > 0).ok_or_else(|| {
            invalid!("an input of {max_len} tokens has no room for text beside {specials} special tokens")
        })?;
        let lens = longest_first([0, 1].map(|text| texts.get(text).map_or(0, Vec::len)), room);
        for (text, len) in texts.iter_mut().zip(lens) {
            text.drain(if self.cuts_start { 0..text.len() - len } else { len..text.len() });
        }

        let used = specials + lens[0] + lens[1];
        let len = len.unwrap_or(used);
        allowance.take(len.saturating_mul(2 * size_of::<u32>()))?;
        let start = if self.pads_start { len - used } else { 0 };
        let (mut ids, mut segments, mut at) = (vec![self.padding; len], vec![0; len], start);
        for (item, segment) in layout {
            let tokens = match item {
                Item::Token(id) => std::slice::from_ref(id),
                Item::Text(text) => &texts[*text],
            };
            ids[at..][..tokens.len()].copy_from_slice(tokens);
            segments[at..][..tokens.len()].fill(*segment);
            at += tokens.len();
        }
        Ok(Encoding { ids, segments, used: start..at })
    }
}

/// The lengths to cut two texts to. The shorter may take up to half of the room, and the longer has the rest.
fn longest_first([first, second]: [usize; 2], room: usize) -> [usize; 2] {
    let short = first.min(second).min(room / 2);
    let long = first.max(second).min(room - short);
    if first > second { [long, short] } else { [short, long] }
}
