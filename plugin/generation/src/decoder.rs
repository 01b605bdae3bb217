//! Runs tokens through a model, and knows which ones its cache holds.

use std::iter;
use std::sync::Arc;

use wasmedge_tract_engine::{Budget, DType, Reservation, Session};

use crate::error::Result;
use crate::interface::{Interface, LOGITS, MASK, POSITIONS, Pass, TOKENS};

/// Where a token may not look. It is LiteRT-LM's value.
const MASKED: f32 = -0.7 * f32::MAX;
/// About how many tokens of a prefill take as long as one decode step, which reads every weight for one token.
const DECODE_COST: usize = 8;
/// About how many rows of padding take as long as one token, since only the matrix products and attention skip them.
const PADDING_PER_TOKEN: usize = 5;

pub(crate) struct Decoder {
    interface: Arc<Interface>,
    session: Session,
    /// The keys of the signatures whose states are fed back so far.
    joined: Vec<String>,
    /// The tokens that the cache holds.
    tokens: Vec<u32>,
    /// For those, for the longest pass's inputs, and for as many tokens again in a prompt and its reply.
    _memory: Reservation,
}

impl Decoder {
    pub fn new(interface: Arc<Interface>, session: Session, budget: &Budget) -> Result<Self> {
        let rows = interface.prefills.last().map_or(1, |pass| pass.len) + 8;
        let memory = budget.reserve(rows.saturating_mul(interface.capacity).saturating_mul(size_of::<f32>()))?;
        Ok(Self { interface, session, joined: Vec::new(), tokens: Vec::new(), _memory: memory })
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Keeps as much of the cache as `tokens` start with.
    pub fn rewind_to(&mut self, tokens: &[u32]) {
        let shared = iter::zip(&self.tokens, tokens).take_while(|(cached, wanted)| cached == wanted).count();
        if shared < self.tokens.len() && !self.interface.is_positional {
            return self.reset();
        }
        self.tokens.truncate(shared);
    }

    fn reset(&mut self) {
        self.session.reset_state();
        self.tokens.clear();
    }

    /// Runs one pass over some of `tokens` that the cache lacks. It must hold their start, and have room for all.
    pub fn prefill(&mut self, tokens: &[u32]) -> Result<()> {
        let interface = self.interface.clone();
        let pass = choose(&interface, tokens.len() - self.len()).0;
        // A chunk that ran past the cache's end would be written in the wrong place, so it starts earlier.
        let start = self.len().min(interface.capacity - pass.len);
        self.tokens.truncate(start);
        self.run(pass, &tokens[start..tokens.len().min(start + pass.len)])
    }

    /// The logits for whatever follows this token.
    pub fn decode(&mut self, token: u32) -> Result<&[f32]> {
        self.run(&self.interface.clone().decode, &[token])?;
        Ok(self.session.output(LOGITS)?.as_slice()?)
    }

    /// After a failure the cache is empty, because the run may have written half of it.
    fn run(&mut self, pass: &Pass, tokens: &[u32]) -> Result<()> {
        let outcome = self.feed(pass, tokens).and_then(|()| Ok(self.session.run()?));
        outcome.map(|()| self.tokens.extend(tokens)).inspect_err(|_| self.reset())
    }

    fn feed(&mut self, pass: &Pass, tokens: &[u32]) -> Result<()> {
        let (session, start, capacity) = (&mut self.session, self.tokens.len(), self.interface.capacity);
        if session.signature() != Some(&pass.key) {
            session.select(&pass.key)?;
        }
        if !self.joined.contains(&pass.key) {
            self.interface.states.iter().try_for_each(|state| session.feed_back(state, state))?;
            self.joined.push(pass.key.clone());
        }
        // Padding repeats the conversation's first token, in its place. So it attends to one slot, and the engine
        // multiplies such rows once for all. Any slots that it fills are written again before a token looks at them.
        let first = self.tokens.iter().chain(tokens).next().map_or(0, |&token| token);
        let rows = iter::zip(tokens.iter().copied(), start as u32..).chain(iter::repeat((first, 0)));
        let (padded, positions): (Vec<u32>, Vec<u32>) = rows.take(pass.len).unzip();
        session.feed(TOKENS, DType::I32, &pass.tokens, bytemuck::cast_slice(&padded))?;
        session.feed(POSITIONS, DType::I32, &pass.positions, bytemuck::cast_slice(&positions))?;
        let visible = positions.iter().map(|&position| position as usize + 1);
        match &pass.mask {
            Some((DType::Bool, shape)) => session.feed(MASK, DType::Bool, shape, &mask(visible, capacity, [1, 0]))?,
            Some((dtype, shape)) => {
                session.feed(MASK, *dtype, shape, bytemuck::cast_slice(&mask(visible, capacity, [0.0, MASKED])))?
            }
            None => {}
        }
        Ok(())
    }
}

/// A row for each count of slots that are visible.
fn mask<T: Copy>(rows: impl ExactSizeIterator<Item = usize>, capacity: usize, [open, closed]: [T; 2]) -> Vec<T> {
    let mut mask = vec![closed; rows.len() * capacity];
    mask.chunks_exact_mut(capacity).zip(rows).for_each(|(row, visible)| row[..visible].fill(open));
    mask
}

/// The pass to begin so many tokens with, and the work for them all. It is the longest pass that they fill, unless a
/// longer one with padding is less work.
fn choose(interface: &Interface, count: usize) -> (&Pass, usize) {
    let cost = |pass: &Pass, used: usize| used.max(DECODE_COST) + (pass.len - used) / PADDING_PER_TOKEN;
    let filled = interface.prefills.iter().rfind(|pass| pass.len <= count).unwrap_or(&interface.decode);
    let rest = Some(count % filled.len).filter(|&rest| rest > 0).map_or(0, |rest| choose(interface, rest).1);
    let split = (filled, count / filled.len * cost(filled, filled.len) + rest);
    let padded = interface.prefills.iter().find(|pass| interface.is_positional && pass.len > count);
    padded.map(|pass| (pass, cost(pass, count))).filter(|padded| padded.1 <= split.1).unwrap_or(split)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(mut count: usize, is_positional: bool) -> Vec<usize> {
        let pass = |len| Pass { key: String::new(), len, tokens: Vec::new(), positions: Vec::new(), mask: None };
        let (decode, prefills) = (pass(1), vec![pass(32), pass(128)]);
        let interface = Interface { decode, prefills, states: Vec::new(), capacity: 1024, is_positional };
        let next = || (count > 0).then(|| choose(&interface, count).0.len).inspect(|&len| count -= len.min(count));
        iter::from_fn(next).collect()
    }

    #[test]
    fn a_prompt_is_cut_into_the_passes_that_are_least_work() {
        assert_eq!(passes(1, true), [1]);
        assert_eq!(passes(20, true), [32]);
        assert_eq!(passes(33, true), [32, 1]);
        assert_eq!(passes(77, true), [32, 32, 32]);
        assert_eq!(passes(120, true), [128]);
        assert_eq!(passes(300, true), [128, 128, 32, 32]);
    }

    #[test]
    fn a_recurrent_state_gets_no_padding() {
        assert_eq!(passes(38, false), [32, 1, 1, 1, 1, 1, 1]);
    }
}
