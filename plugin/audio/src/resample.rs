//! Mixes down and resamples a sound as it arrives, so that it is never held at its own rate.

use std::ops::RangeInclusive;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

use crate::Permit;
use crate::error::{Error, Result, error};

const RATES: RangeInclusive<u32> = 1000..=768_000;
/// A block of a sixteenth of a second keeps 99% of the band at 16 kHz.
const BLOCKS_PER_SECOND: u32 = 16;
/// For each sample of a block, on either side: the transforms' tables, at their largest for a prime length.
const BLOCK_BYTES: usize = 512;

pub(crate) fn check_rate(rate: u32) -> Result<()> {
    let (min, max) = RATES.into_inner();
    let refusal = || error!(InvalidArgument, "a sample rate of {rate} Hz does not lie between {min} and {max}");
    RATES.contains(&rate).then_some(()).ok_or_else(refusal)
}

pub(crate) struct Recording {
    rate: u32,
    samples: Vec<f32>,
    /// For the rate of the latest samples, if it is another.
    resampler: Option<Resampler>,
}

impl Recording {
    pub fn new(rate: u32) -> Self {
        Self { rate, samples: Vec::new(), resampler: None }
    }

    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / f64::from(self.rate)
    }

    pub fn push(&mut self, frames: &[f32], channels: usize, rate: u32, permit: Permit) -> Result<()> {
        if let Some(sample) = frames.iter().find(|sample| !sample.is_finite()) {
            return Err(error!(InvalidArgument, "the sound has a sample of {sample} after {:.1} s", self.seconds()));
        }
        if rate != self.resampler.as_ref().map_or(self.rate, |resampler| resampler.source_rate) {
            check_rate(rate)?;
            self.flush(permit)?;
            self.resampler = (rate != self.rate).then(|| Resampler::new(rate, self.rate, permit)).transpose()?;
        }
        let share = (channels as f32).recip();
        let mut mono = frames.chunks_exact(channels.max(1)).map(|frame| frame.iter().map(|x| x * share).sum());
        match &mut self.resampler {
            Some(resampler) => mono.try_for_each(|sample| resampler.push(sample, &mut self.samples, permit)),
            None => append(&mut self.samples, mono, permit),
        }
    }

    fn flush(&mut self, permit: Permit) -> Result<()> {
        self.resampler.take().map_or(Ok(()), |resampler| resampler.finish(&mut self.samples, permit))
    }

    pub fn finish(mut self, permit: Permit) -> Result<Vec<f32>> {
        self.flush(permit)?;
        self.samples.shrink_to_fit();
        Ok(self.samples)
    }
}

fn append(samples: &mut Vec<f32>, more: impl ExactSizeIterator<Item = f32>, permit: Permit) -> Result<()> {
    if samples.capacity() - samples.len() < more.len() {
        let growth = more.len().max(samples.capacity() / 4);
        permit(growth * size_of::<f32>())?;
        let no_memory = |_| error!(Limit, "the host has no memory for the sound");
        samples.try_reserve_exact(samples.capacity() - samples.len() + growth).map_err(no_memory)?;
    }
    samples.extend(more);
    Ok(())
}

struct Resampler {
    source_rate: u32,
    rate: u32,
    filter: Fft<f32>,
    input: Vec<f32>,
    output: Vec<f32>,
    /// Samples so far. Those that come out start with the filter's delay.
    taken: u64,
    made: usize,
}

fn failure(cause: impl std::fmt::Display) -> Error {
    error!(InvalidArgument, "the sound cannot be resampled: {cause}")
}

impl Resampler {
    fn new(source_rate: u32, rate: u32, permit: Permit) -> Result<Self> {
        // A block holds whole periods of the two rates' beat. An even number of them makes the delay whole too.
        let beat = (1..=source_rate.min(rate))
            .rfind(|&n| source_rate.is_multiple_of(n) && rate.is_multiple_of(n))
            .unwrap_or(1);
        let periods = beat.div_ceil(BLOCKS_PER_SECOND).next_multiple_of(2);
        let [from, to] = [source_rate, rate].map(|rate| (rate / beat * periods) as usize);
        permit((from + to) * BLOCK_BYTES)?;
        let window = WindowFunction::BlackmanHarris2;
        let filter = Fft::new_custom(source_rate as usize, rate as usize, from, 1, 1, window, FixedSync::Both);
        let filter = filter.map_err(failure)?;
        let (input, output) = (Vec::with_capacity(from), vec![0.0; filter.output_frames_max()]);
        Ok(Self { source_rate, rate, filter, input, output, taken: 0, made: 0 })
    }

    fn push(&mut self, sample: f32, samples: &mut Vec<f32>, permit: Permit) -> Result<()> {
        self.input.push(sample);
        self.taken += 1;
        if self.input.len() < self.filter.input_frames_next() { Ok(()) } else { self.run(samples, permit) }
    }

    /// Where the output that stands for the input so far ends.
    fn end(&self) -> usize {
        self.filter.output_delay() + (self.taken * u64::from(self.rate)).div_ceil(self.source_rate.into()) as usize
    }

    fn run(&mut self, samples: &mut Vec<f32>, permit: Permit) -> Result<()> {
        permit(0)?;
        self.input.resize(self.filter.input_frames_next(), 0.0);
        let (input_len, output_len) = (self.input.len(), self.output.len());
        let input = InterleavedSlice::new(&self.input[..], 1, input_len).map_err(failure)?;
        let mut output = InterleavedSlice::new_mut(&mut self.output[..], 1, output_len).map_err(failure)?;
        let (_, len) = self.filter.process_into_buffer(&input, &mut output, None).map_err(failure)?;
        let [start, end] = [self.filter.output_delay(), self.end()].map(|at| at.saturating_sub(self.made).min(len));
        self.input.clear();
        self.made += len;
        append(samples, self.output[start..end].iter().copied(), permit)
    }

    fn finish(mut self, samples: &mut Vec<f32>, permit: Permit) -> Result<()> {
        while self.made < self.end() {
            self.run(samples, permit)?;
        }
        Ok(())
    }
}
