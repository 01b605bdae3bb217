//! Picks a token from its logits.

use std::hash::{BuildHasher, RandomState};

use fastrand::Rng;

use crate::error::{Result, error};

/// What is absent is left to the model's bundle. Where that is silent too, the likeliest token is taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// Divides the logits. 0 takes the likeliest token.
    pub temperature: Option<f32>,
    /// Keeps only so many of the likeliest tokens. 0 keeps all.
    pub top_k: Option<usize>,
    /// Then keeps only as many as it takes to reach this share of their probability.
    pub top_p: Option<f32>,
    pub seed: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct Sampler {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    random: Rng,
}

impl Sampler {
    /// What [`Self::pick`] takes for each logit.
    pub const BYTES_PER_TOKEN: usize = 2 * size_of::<(u32, f32)>();

    pub fn new(wanted: Sampling, defaults: Sampling) -> Result<Self> {
        let (top_k, top_p) = (wanted.top_k.or(defaults.top_k), wanted.top_p.or(defaults.top_p));
        // Whoever narrows the choice expects there to be one.
        let usual_temperature = if top_k.is_some() || top_p.is_some() { 1.0 } else { 0.0 };
        let temperature = wanted.temperature.or(defaults.temperature).unwrap_or(usual_temperature);
        if !(temperature >= 0.0 && temperature.is_finite()) {
            return Err(error!(InvalidArgument, "the temperature must be 0 or more, not {temperature}"));
        }
        let top_p = top_p.unwrap_or(1.0);
        if !(0.0..=1.0).contains(&top_p) {
            return Err(error!(InvalidArgument, "top-p must lie between 0 and 1, not {top_p}"));
        }
        let seed = wanted.seed.or(defaults.seed).unwrap_or_else(|| RandomState::new().hash_one(()));
        Ok(Self {
            temperature,
            top_k: top_k.filter(|&k| k > 0).unwrap_or(usize::MAX),
            top_p,
            random: Rng::with_seed(seed),
        })
    }

    /// `suppressed` is sorted. Ties go to the lower token.
    pub fn pick(&mut self, logits: &[f32], suppressed: &[u32]) -> Result<u32> {
        let is_allowed = |token: u32| suppressed.binary_search(&token).is_err();
        let (mut best, mut highest) = (0, f32::NEG_INFINITY);
        for (token, &logit) in (0..).zip(logits) {
            if logit.is_nan() {
                return Err(error!(Run, "the model gives the token {token} a logit of NaN"));
            }
            if logit > highest && is_allowed(token) {
                (best, highest) = (token, logit);
            }
        }
        if !highest.is_finite() {
            return Err(error!(Run, "the model's highest logit is {highest}"));
        }
        if self.temperature == 0.0 || self.top_k == 1 {
            return Ok(best);
        }

        let mut choices: Vec<(u32, f32)> =
            (0..).zip(logits.iter().copied()).filter(|&(token, _)| is_allowed(token)).collect();
        let likeliest_first = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if self.top_k < choices.len() {
            choices.select_nth_unstable_by(self.top_k, likeliest_first);
            choices.truncate(self.top_k);
            choices.sort_unstable_by(likeliest_first);
        }
        choices.iter_mut().for_each(|(_, logit)| *logit = ((*logit - highest) / self.temperature).exp());
        let total = |choices: &[(u32, f32)]| choices.iter().map(|&(_, weight)| f64::from(weight)).sum::<f64>();
        if self.top_p < 1.0 {
            let (all, count) = (total(&choices), choices.len() as f64);
            // Tokens below this cannot together make up the share that is dropped, so they need no sorting.
            let least = (1.0 - f64::from(self.top_p)) * all / count;
            choices.retain(|&(token, weight)| token == best || f64::from(weight) >= least);
            choices.sort_unstable_by(likeliest_first);
            choices.truncate(reaching(&choices, f64::from(self.top_p) * all).saturating_add(1));
        }
        let drawn = reaching(&choices, (1.0 - self.random.f64()) * total(&choices));
        Ok(choices.get(drawn).map_or(best, |&(token, _)| token))
    }
}

/// The place at which the weights so far reach this sum, or else the number of them.
fn reaching(choices: &[(u32, f32)], mut sum: f64) -> usize {
    let is_short = |&&(_, weight): &&(u32, f32)| {
        sum -= f64::from(weight);
        sum > 0.0
    };
    choices.iter().take_while(is_short).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ODDS: [f32; 5] = [0.1, 0.4, 0.05, 0.3, 0.15];

    fn draws(sampling: Sampling, suppressed: &[u32]) -> Vec<u32> {
        let mut sampler = Sampler::new(sampling, Sampling { seed: Some(1), ..Sampling::default() }).unwrap();
        (0..20_000).map(|_| sampler.pick(&ODDS.map(f32::ln), suppressed).unwrap()).collect()
    }

    #[track_caller]
    fn assert_odds(sampling: Sampling, suppressed: &[u32], weights: [f32; 5]) {
        let draws = draws(sampling, suppressed);
        for (token, weight) in (0..).zip(weights) {
            let share = draws.iter().filter(|&&drawn| drawn == token).count() as f32 / draws.len() as f32;
            let (expected, tolerance) = (weight / weights.iter().sum::<f32>(), if weight == 0.0 { 0.0 } else { 0.015 });
            assert!((share - expected).abs() <= tolerance, "token {token} has {share}, not {expected}");
        }
    }

    #[test]
    fn tokens_are_drawn_at_their_odds() {
        let none = Sampling::default();
        assert_odds(none, &[], [0.0, 1.0, 0.0, 0.0, 0.0]);
        assert_odds(none, &[1], [0.0, 0.0, 0.0, 1.0, 0.0]);
        assert_odds(Sampling { temperature: Some(1.0), ..none }, &[0], [0.0, 0.4, 0.05, 0.3, 0.15]);
        assert_odds(Sampling { temperature: Some(0.5), ..none }, &[], ODDS.map(|odds| odds * odds));
        assert_odds(Sampling { top_k: Some(2), ..none }, &[], [0.0, 0.4, 0.0, 0.3, 0.0]);
        assert_odds(Sampling { top_p: Some(0.75), ..none }, &[], [0.0, 0.4, 0.0, 0.3, 0.15]);
        assert_odds(Sampling { top_p: Some(0.0), ..none }, &[], [0.0, 1.0, 0.0, 0.0, 0.0]);
        assert_odds(Sampling { top_k: Some(3), top_p: Some(0.75), ..none }, &[], [0.0, 0.4, 0.0, 0.3, 0.0]);
    }

    #[test]
    fn a_seed_decides_the_draws() {
        let with = |seed| draws(Sampling { temperature: Some(1.0), seed: Some(seed), ..Sampling::default() }, &[]);
        assert!(with(7) == with(7) && with(7) != with(8));
    }

    #[test]
    fn logits_that_are_no_numbers_are_an_error() {
        let mut sampler = Sampler::new(Sampling::default(), Sampling::default()).unwrap();
        for logits in [&[0.0, f32::NAN][..], &[f32::INFINITY], &[]] {
            assert!(sampler.pick(logits, &[]).is_err());
        }
    }
}
