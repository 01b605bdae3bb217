//! Bilinear resizing.

use crate::context::Scratch;
use crate::element::{HALVES_UP, Lanes};
use crate::error::{check_length, require};
use crate::isa::{Isa, inlined, vectorized};
use crate::{Context, Element, Result};

/// Where one output row or column comes from: `low + (high - low) * weight`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub low: usize,
    pub high: usize,
    pub weight: f32,
}

/// The elements of a row that are resized together, so that two rows of them stay in the first-level cache.
const STRIP: usize = 2048;

/// Resizes an NHWC `input` of this `shape` to `rows.len()` by `columns.len()`. Bytes round halves up.
pub fn resize_bilinear<T: Element>(
    context: &mut Context,
    shape: [usize; 4],
    rows: &[Sample],
    columns: &[Sample],
    input: &[T],
    output: &mut [T],
) -> Result {
    let [batch, height, width, channels] = shape;
    check_length("input", input.len(), &shape)?;
    check_length("output", output.len(), &[batch, rows.len(), columns.len(), channels])?;
    if output.is_empty() {
        return Ok(());
    }
    for (samples, size) in [(rows, height), (columns, width)] {
        samples.iter().try_for_each(|sample| {
            require(sample.low.max(sample.high) < size, "position of a resize sample", sample.low.max(sample.high))
        })?;
    }
    // Output rows that share source rows go to one task, which resizes those horizontally once.
    let band = (rows.len().div_ceil(height) * 4).min(64);
    let (cpu, band_len) = (context.cpu().for_width(channels), band.saturating_mul(columns.len() * channels));
    let resize = Resize { input, height, width, channels, rows, columns };
    context.for_chunks_with_scratch(
        output,
        band_len,
        band_len / 2,
        |first, output, scratch| vectorized!(cpu, isa => resize.band(isa, first * band, output, scratch)),
    )
}

struct Resize<'a, T> {
    input: &'a [T],
    height: usize,
    width: usize,
    channels: usize,
    rows: &'a [Sample],
    columns: &'a [Sample],
}

impl<T: Element> Resize<'_, T> {
    #[inline(always)]
    fn band<I: Isa>(&self, isa: I, first_row: usize, output: &mut [T], scratch: &mut Scratch) -> Result {
        let pixels = (STRIP / self.channels).clamp(1, self.columns.len());
        let line = (pixels * self.channels).next_multiple_of(I::LANES) + I::LANES;
        let (mut low, mut high) = scratch.window.take::<f32>(2 * line)?.split_at_mut(line);
        for (strip, columns) in self.columns.chunks(pixels).enumerate() {
            let mut held = [usize::MAX; 2];
            for (row, output) in (first_row..).zip(output.chunks_exact_mut(self.columns.len() * self.channels)) {
                let (sample, top) = (self.rows[row % self.rows.len()], row / self.rows.len() * self.height);
                let needed = [top + sample.low, top + sample.high];
                if needed[0] != held[0] && needed[0] == held[1] {
                    (low, high, held) = (high, low, [held[1], held[0]]);
                }
                for (side, line) in [&mut *low, &mut *high].into_iter().enumerate() {
                    if needed[side] != held[side] {
                        self.resize_row(isa, needed[side], columns, line);
                    }
                }
                held = needed;
                let output = &mut output[strip * pixels * self.channels..][..columns.len() * self.channels];
                let (low, high, weight) = (&low[..output.len()], &high[..output.len()], isa.splat(sample.weight));
                let value = inlined!(|at: usize, len: usize| {
                    let low = f32::load(isa, &low[at..at + len]);
                    isa.mul_add(isa.sub(f32::load(isa, &high[at..at + len]), low), weight, low)
                });
                T::fill(isa, output, value);
            }
        }
        Ok(())
    }

    /// Whole vectors spill into the next pixel, which then overwrites the excess. `line` has room for the last.
    #[inline(always)]
    fn resize_row<I: Isa>(&self, isa: I, row: usize, columns: &[Sample], line: &mut [f32]) {
        let input = &self.input[row * self.width * self.channels..];
        for (pixel, sample) in columns.iter().enumerate() {
            for channel in (0..self.channels).step_by(I::LANES) {
                let low = T::load(isa, &input[sample.low * self.channels + channel..]);
                let high = T::load(isa, &input[sample.high * self.channels + channel..]);
                let value = isa.mul_add(isa.sub(high, low), isa.splat(sample.weight), low);
                let value = if size_of::<T>() == 1 { isa.add(value, isa.splat(HALVES_UP)) } else { value };
                line[pixel * self.channels + channel..][..I::LANES].copy_from_slice(bytemuck::cast_slice(&[value]));
            }
        }
    }
}
