//! Convolution in which each output channel reads one input channel.
//!
//! The rare 8-bit layers that `byte_depthwise` leaves are summed as floats too. That is exact, because no sum of
//! [`MAX_TAPS`] products reaches 2^24.

use super::filter::Filter;
use super::output_stage::{OutputStage, Place, Row};
use super::panels::first_channel;
use super::source::{Reader, Source};
use crate::buffer::Buffer;
use crate::context::TASK_CYCLES;
use crate::error::volume;
use crate::geometry::Axis;
use crate::isa::{Isa, MAX_LANES, enter, inlined, opaque, opaque_address, with_isa};
use crate::{Context, Cpu, Result, Weights};
use std::ops::Range;

const MAX_TAPS: usize = 256;
const MAX_LINES: usize = 8;

/// For each vector of output channels, its bias and then its taps.
pub(super) struct Taps {
    cpu: Cpu,
    data: Buffer,
    count: usize,
    inputs: usize,
    outputs: usize,
}

impl Taps {
    pub fn suit(filter: &Filter) -> bool {
        filter.inputs == 1 && filter.groups > 1 && !filter.transposed && filter.size[0] * filter.size[1] <= MAX_TAPS
    }

    pub fn pack(
        cpu: Cpu,
        filter: &Filter,
        weights: &Weights,
        zero_point: i32,
        bias: impl Fn(usize) -> f32,
    ) -> Result<Self> {
        let (view, count, outputs) = (filter.view(), filter.size[0] * filter.size[1], filter.outputs);
        let (mut data, mut floats) = (Buffer::default(), Buffer::default());
        let weights = weights.to_floats(zero_point, &mut floats)?;
        let cpu = cpu.for_width(outputs);
        let lanes = cpu.lanes();
        let packed = data.take::<f32>(volume("packed filter", &[outputs.div_ceil(lanes), count + 1, lanes])?)?;
        for (vector, packed) in packed.chunks_exact_mut((count + 1) * lanes).enumerate() {
            let output = |lane: usize| (first_channel(vector, outputs, lanes) + lane).min(outputs - 1);
            let (biases, steps) = packed.split_at_mut(lanes);
            biases.iter_mut().enumerate().for_each(|(lane, to)| *to = bias(output(lane)));
            for (tap, step) in steps.chunks_exact_mut(lanes).enumerate() {
                match weights[view.index(output(0), 0, tap)..].get(..lanes) {
                    Some(adjacent) if view.output_step == 1 => step.copy_from_slice(adjacent),
                    _ => (0..lanes).for_each(|lane| step[lane] = weights[view.index(output(lane), 0, tap)]),
                }
            }
        }
        Ok(Self { cpu, data, count, inputs: filter.groups, outputs })
    }

    pub fn bytes(&self) -> usize {
        self.data.bytes()
    }

    #[inline(always)]
    fn vectors<I: Isa>(&self) -> impl Iterator<Item = (usize, &[I::Vector])> {
        let (steps, len) = (self.data.view::<I::Vector>(), self.count + 1);
        (0..self.outputs.div_ceil(I::LANES))
            .map(move |index| (first_channel(index, self.outputs, I::LANES), &steps[index * len..][..len]))
    }
}

/// One convolution of a whole input.
pub(super) struct Depthwise<'a, S, K> {
    pub taps: &'a Taps,
    pub batch: usize,
    pub axes: [Axis; 2],
    pub source: &'a S,
    pub out: &'a K,
}

/// One output row.
#[derive(Clone, Default)]
struct Line {
    /// The position of the input row under the first of `taps`.
    source: usize,
    /// The filter's rows that lie within the input.
    taps: Range<usize>,
    target: usize,
}

/// Neighbouring output rows of one image. A strip goes down all of them, which keeps its inputs in the first-level
/// cache and spreads the cost of setting it up.
struct Band<'a> {
    lines: &'a [Line],
    /// The position of the input image.
    image: usize,
}

impl<S: Source, K: OutputStage> Depthwise<'_, S, K> {
    /// # Safety
    /// The source and the output stage hold `batch` images of the axes' input and output sizes, with the taps' channels.
    pub unsafe fn run(self, context: &mut Context) -> Result {
        let (cpu, height) = (self.taps.cpu, self.axes[0].output);
        let line_cycles = (self.axes[1].output * self.taps.outputs.div_ceil(8)).saturating_mul(self.taps.count);
        let threads = context.threads_for(line_cycles.saturating_mul(self.batch * height));
        let bands =
            height.div_ceil((4 * TASK_CYCLES / line_cycles).clamp(1, MAX_LINES)).next_multiple_of(threads).min(height);
        context.for_tasks(threads, self.batch * bands, &|task, _| {
            let (image, band) = (task / bands, task % bands);
            with_isa!(cpu, isa => self.band(isa, image, height * band / bands..height * (band + 1) / bands));
            Ok(())
        })
    }

    fn band<I: Isa>(&self, isa: I, image: usize, ys: Range<usize>) {
        let ([vertical, horizontal], &Taps { inputs, outputs, .. }) = (self.axes, self.taps);
        let (row_len, mut lines) = (horizontal.input * inputs, <[Line; MAX_LINES]>::default());
        for (line, y) in lines.iter_mut().zip(ys.clone()) {
            let taps = vertical.taps_inside(y);
            let top = if taps.is_empty() { 0 } else { vertical.source(y, taps.start) as usize };
            let target = (image * vertical.output + y) * horizontal.output * outputs;
            *line = Line { source: (image * vertical.input + top) * row_len, taps, target };
        }
        let band = Band { lines: &lines[..ys.len()], image: image * vertical.input * row_len };
        let slides = inputs == outputs && inputs >= I::LANES && (horizontal.stride == 1 || horizontal.dilation == 1);
        if const { I::UNROLLS && !S::INTEGER } && slides {
            match (horizontal.taps, horizontal.stride) {
                (1, 1) => return self.slide::<I, 1, 1>(isa, &band),
                (7, 1) => return self.slide::<I, 7, 1>(isa, &band),
                (3, 1) => return self.slide::<I, 3, 1>(isa, &band),
                (3, 2) => return self.slide::<I, 3, 2>(isa, &band),
                (5, 1) => return self.slide::<I, 5, 1>(isa, &band),
                (5, 2) => return self.slide::<I, 5, 2>(isa, &band),
                _ => {}
            }
        }
        band.lines.iter().for_each(|line| enter!(isa, self.any_shape(isa, band.image, line)));
    }

    /// Outputs that are one dilation apart share inputs, so each such family is taken in strips.
    fn slide<I: Isa, const TAPS: usize, const STRIDE: usize>(&self, isa: I, band: &Band) {
        let axis @ Axis { output, dilation, .. } = self.axes[1];
        for first in 0..dilation.min(output) {
            let (len, mut done) = ((output - first).div_ceil(dilation), 0);
            while done < len {
                // A last strip that steps back to be whole meets less padding.
                let start = if len - done > 4 { done.min(len.saturating_sub(8)) } else { done };
                let (x, count) = (first + start * dilation, (len - start).min(8));
                let inside = axis.inside(axis.source(x, 0), dilation, 7 * STRIDE + TAPS);
                let inside = (1u32 << inside.end) - (1 << inside.start);
                let middle = const { (1u32 << (7 * STRIDE + TAPS - TAPS / 2)) - (1 << (TAPS / 2)) };
                if count <= 4 {
                    enter!(isa, self.strip::<I, TAPS, STRIDE, 4, false>(isa, band, x, count, inside));
                } else if count == 8 && inside & middle == middle {
                    enter!(isa, self.strip::<I, TAPS, STRIDE, 8, true>(isa, band, x, 8, inside));
                } else {
                    enter!(isa, self.strip::<I, TAPS, STRIDE, 8, false>(isa, band, x, count, inside));
                }
                done = start + count;
            }
        }
    }

    /// Each input is loaded once for a row of the filter, and added to every one of `X` outputs that it belongs to.
    /// `inside` has a bit for each of the strip's input columns that is not padding. A `WHOLE` strip has `X`
    /// outputs, and padding only within half a filter of its ends.
    #[inline(always)]
    fn strip<I: Isa, const TAPS: usize, const STRIDE: usize, const X: usize, const WHOLE: bool>(
        &self,
        isa: I,
        band: &Band,
        x: usize,
        count: usize,
        inside: u32,
    ) {
        let ([vertical, horizontal], channels, out) = (&self.axes, self.taps.inputs, self.out);
        let (reader, scale) =
            (self.source.reader(band.image), if K::SCALES_ROWS { self.source.scale(band.image) } else { 1.0 });
        // Positions in the padding wrap around, and are never read.
        let left = (horizontal.source(x, 0) as usize).wrapping_mul(channels);
        let bytes = |len: usize| reader.address(len).addr().wrapping_sub(reader.address(0).addr());
        let row_step = bytes(vertical.dilation.wrapping_mul(horizontal.input * channels));
        let step = horizontal.dilation.wrapping_mul(channels);
        let column_step = bytes(step);
        let (columns, last) = ((X - 1) * STRIDE + TAPS, if WHOLE { X } else { count } - 1);
        let is_middle = |column: usize| WHOLE && (TAPS / 2..columns - TAPS / 2).contains(&column);
        let (packed, vector_len) = (self.taps.data.view::<I::Vector>().as_ptr(), self.taps.count + 1);
        for line in band.lines {
            let (corner, target, height) =
                (line.source.wrapping_add(left), line.target + x * channels, line.taps.len());
            let (mut bias, first_tap, mut channel) = (packed, 1 + line.taps.start * TAPS, 0);
            loop {
                // SAFETY: each vector has a bias and the filter's taps. Pixels that are inside lie within the image,
                // and have a vector of channels from `channel` on. The rows lie in this task's part of the output.
                unsafe {
                    let (mut sums, mut taps, mut row) =
                        ([[isa.read(bias)]; X], bias.add(first_tap), reader.address(corner.wrapping_add(channel)));
                    for _ in 0..height {
                        let (weights, mut at) = (taps.cast::<[I::Vector; TAPS]>().read_unaligned(), row);
                        unroll!(column in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18], {
                            if column < columns {
                                if is_middle(column) || inside & 1 << column != 0 {
                                    let input = reader.vector(isa, at.wrapping_add(column_step.wrapping_mul(column % 3)));
                                    for (tap, &weight) in weights.iter().enumerate() {
                                        let offset = column.wrapping_sub(tap);
                                        if offset.is_multiple_of(STRIDE) && offset / STRIDE < X {
                                            let [sum] = &mut sums[offset / STRIDE];
                                            *sum = isa.pin(isa.mul_add(input, weight, *sum));
                                        }
                                    }
                                }
                                // An instruction can add one or two steps to an address at no cost.
                                if column % 3 == 2 {
                                    at = opaque_address(at.wrapping_add(column_step.wrapping_mul(3)));
                                }
                            }
                        });
                        let _ = at;
                        (taps, row) = (taps.add(TAPS), opaque_address(row.wrapping_add(row_step)));
                    }
                    // Spare rows repeat the last.
                    let mut next = target;
                    let rows = std::array::from_fn(inlined!(|index| {
                        let row = Row::new(next, scale);
                        next = opaque(next.wrapping_add(if index < last { step } else { 0 }));
                        row
                    }));
                    out.finish(isa, sums, Place { rows: &rows, channels: [channel], width: I::LANES });
                }
                if channel == channels - I::LANES {
                    break;
                }
                (channel, bias) = ((channel + I::LANES).min(channels - I::LANES), bias.wrapping_add(vector_len));
            }
        }
    }

    /// Any filter size, depth multiplier and number of channels.
    #[inline(always)]
    fn any_shape<I: Isa>(&self, isa: I, image: usize, line: &Line) {
        const X: usize = 4;
        let ([vertical, horizontal], &Taps { inputs, outputs, .. }) = (&self.axes, self.taps);
        let (reader, adjacent) = (self.source.reader(image), inputs == outputs && inputs >= I::LANES);
        let scale = if K::SCALES_ROWS { self.source.scale(image) } else { 1.0 };
        for x in (0..horizontal.output).step_by(X) {
            // Spare rows repeat the last.
            let rows: [_; X] = std::array::from_fn(|index| {
                Row::new(line.target + (x + index).min(horizontal.output - 1) * outputs, scale)
            });
            for (channel, steps) in self.taps.vectors::<I>() {
                let lanes: [usize; MAX_LANES] = match adjacent {
                    true => [0; MAX_LANES],
                    false => std::array::from_fn(|lane| (channel + lane).min(outputs - 1) / (outputs / inputs)),
                };
                let mut sums = [[steps[0]]; X];
                for (down, y) in line.taps.clone().enumerate() {
                    let row = line.source + down * vertical.dilation * horizontal.input * inputs;
                    for (tap, weight) in steps[1 + y * horizontal.taps..][..horizontal.taps].iter().enumerate() {
                        for (index, [sum]) in sums.iter_mut().enumerate() {
                            let column = horizontal.source(x + index, tap);
                            if (0..horizontal.input as i64).contains(&column) {
                                let pixel = row + column as usize * inputs;
                                let input = match adjacent {
                                    // SAFETY: this pixel lies within the image, and has a vector of channels from here on.
                                    true => unsafe { reader.vector(isa, reader.address(pixel + channel)) },
                                    false => isa.vector(|lane| reader.one(pixel + lanes[lane])),
                                };
                                *sum = isa.mul_add(input, *weight, *sum);
                            }
                        }
                    }
                }
                // SAFETY: the rows lie in this task's line of the output.
                unsafe {
                    self.out.finish(isa, sums, Place { rows: &rows, channels: [channel], width: outputs.min(I::LANES) })
                }
            }
        }
    }
}

/// Repeats `body` for each value, where a loop might not be unrolled and so keep the sums out of registers.
macro_rules! unroll {
    ($name:ident in [$($value:literal)*], $body:block) => {$(
        let $name: usize = $value;
        $body
    )*};
}
pub(super) use unroll;
