//! Convolution in which each output channel reads one input channel.
//!
//! Bytes are summed as floats too. That is exact, because no sum of [`MAX_TAPS`] products reaches 2^24, and one fused
//! multiply-add is faster than any integer multiplication and addition.

use super::filter::Filter;
use super::panels::{Step, first_channel};
use super::sink::{Place, Row, Sink};
use super::source::{Reader, Source};
use crate::buffer::Buffer;
use crate::context::TASK_CYCLES;
use crate::element::Lanes;
use crate::error::volume;
use crate::geometry::Axis;
use crate::isa::{Isa, LANES, enter, with_isa};
use crate::{Context, Element, Result};
use std::ops::Range;

const MAX_TAPS: usize = 256;

/// For each vector of output channels, its bias and then its taps.
pub(super) struct Taps {
    data: Buffer,
    count: usize,
    inputs: usize,
    outputs: usize,
}

impl Taps {
    pub fn suit(filter: &Filter) -> bool {
        filter.inputs == 1 && filter.groups > 1 && !filter.transposed && filter.size[0] * filter.size[1] <= MAX_TAPS
    }

    /// `zero` is the weight that stands for zero.
    pub fn pack<W: Element>(filter: &Filter, weights: &[W], zero: W, bias: impl Fn(usize) -> f32) -> Result<Self> {
        let (view, count, outputs) = (filter.view(), filter.size[0] * filter.size[1], filter.outputs);
        let mut data = Buffer::default();
        let steps = data.take::<Step>(volume("packed filter", &[outputs.div_ceil(LANES), count + 1])?)?;
        for (vector, steps) in steps.chunks_exact_mut(count + 1).enumerate() {
            for (lane, output) in (first_channel(vector, outputs)..outputs).take(LANES).enumerate() {
                steps[0][lane] = bias(output);
                for (tap, step) in steps[1..].iter_mut().enumerate() {
                    step[lane] = weights[view.index(output, 0, tap)].to_f32() - zero.to_f32();
                }
            }
        }
        Ok(Self { data, count, inputs: filter.groups, outputs })
    }

    pub fn bytes(&self) -> usize {
        self.data.bytes()
    }

    #[inline(always)]
    fn vectors(&self) -> impl Iterator<Item = (usize, &[Step])> {
        let (steps, len) = (self.data.view::<Step>(), self.count + 1);
        (0..self.outputs.div_ceil(LANES))
            .map(move |index| (first_channel(index, self.outputs), &steps[index * len..][..len]))
    }
}

/// One convolution of a whole input.
pub(super) struct Depthwise<'a, S, K> {
    pub taps: &'a Taps,
    pub batch: usize,
    pub axes: [Axis; 2],
    pub source: &'a S,
    pub sink: &'a K,
}

/// One output row.
struct Line {
    /// The position of the input row under the first of `taps`.
    source: usize,
    /// The filter's rows that lie within the input.
    taps: Range<usize>,
    target: usize,
    image: usize,
}

impl<S: Source, K: Sink> Depthwise<'_, S, K> {
    /// # Safety
    /// The source and the sink hold `batch` images of the axes' input and output sizes, with the taps' channels.
    pub unsafe fn run(self, context: &mut Context) -> Result {
        let (cpu, lines) = (context.cpu(), self.batch * self.axes[0].output);
        let line_cycles = (self.axes[1].output * self.taps.outputs.div_ceil(LANES)).saturating_mul(self.taps.count);
        let band = TASK_CYCLES.div_ceil(line_cycles);
        context.for_tasks(lines.div_ceil(band), &|task, _| {
            let lines = task * band..((task + 1) * band).min(lines);
            with_isa!(cpu, isa => self.lines(isa, lines));
            Ok(())
        })
    }

    fn lines<I: Isa>(&self, isa: I, lines: Range<usize>) {
        let ([vertical, horizontal], &Taps { inputs, outputs, .. }) = (self.axes, self.taps);
        let slides =
            I::UNROLLS && inputs == outputs && inputs >= LANES && (horizontal.stride == 1 || horizontal.dilation == 1);
        for line in lines {
            let (image, y) = (line / vertical.output * vertical.input, line % vertical.output);
            let taps = vertical.taps_inside(y);
            let top = if taps.is_empty() { 0 } else { vertical.source(y, taps.start) as usize };
            let (row_len, target) = (horizontal.input * inputs, line * horizontal.output * outputs);
            let line = Line { source: (image + top) * row_len, taps, target, image: image * row_len };
            match (slides, horizontal.taps, horizontal.stride) {
                (true, 3, 1) => self.slide::<I, 3, 1>(isa, &line),
                (true, 3, 2) => self.slide::<I, 3, 2>(isa, &line),
                (true, 5, 1) => self.slide::<I, 5, 1>(isa, &line),
                (true, 5, 2) => self.slide::<I, 5, 2>(isa, &line),
                _ => enter!(isa, self.any_shape(isa, &line)),
            }
        }
    }

    /// The places of `count` outputs, `step` apart from `x` on. Spare rows repeat the last.
    #[inline(always)]
    fn rows<const X: usize>(&self, line: &Line, x: usize, step: usize, count: usize) -> [Row; X] {
        let scale = if K::SCALES_ROWS { self.source.scale(line.image) } else { 1.0 };
        let target = |index: usize| line.target + (x + index.min(count - 1) * step) * self.taps.outputs;
        std::array::from_fn(|index| Row::new(target(index), scale))
    }

    /// Outputs that are one dilation apart share inputs, so each such family is taken in strips.
    fn slide<I: Isa, const TAPS: usize, const STRIDE: usize>(&self, isa: I, line: &Line) {
        let Axis { output, dilation, .. } = self.axes[1];
        enter!(isa, {
            for first in 0..dilation.min(output) {
                let (mut x, mut left) = (first, (output - first).div_ceil(dilation));
                while left > 0 {
                    let count = left.min(8);
                    if count > 4 {
                        self.strip::<I, TAPS, STRIDE, 8>(isa, line, x, count);
                    } else {
                        self.strip::<I, TAPS, STRIDE, 4>(isa, line, x, count);
                    }
                    (x, left) = (x + count * dilation, left - count);
                }
            }
        })
    }

    /// Each input is loaded once for a row of the filter, and added to every one of `X` outputs that it belongs to.
    #[inline(always)]
    fn strip<I: Isa, const TAPS: usize, const STRIDE: usize, const X: usize>(
        &self,
        isa: I,
        line: &Line,
        x: usize,
        count: usize,
    ) {
        let ([vertical, horizontal], channels) = (&self.axes, self.taps.inputs);
        let (reader, rows) = (self.source.reader(line.image), self.rows::<X>(line, x, horizontal.dilation, count));
        let left = horizontal.source(x, 0);
        let inside = horizontal.inside(left, horizontal.dilation, (X - 1) * STRIDE + TAPS);
        let inside = (1u32 << inside.end) - (1 << inside.start);
        // Positions in the padding wrap around, and are never read.
        let corner = line.source.wrapping_add((left as usize).wrapping_mul(channels));
        let row_step = vertical.dilation.wrapping_mul(horizontal.input * channels);
        let column_step = horizontal.dilation.wrapping_mul(channels);
        for (channel, steps) in self.taps.vectors() {
            let mut sums = [[f32::load(isa, &steps[0])]; X];
            let mut row = corner.wrapping_add(channel);
            for weights in &steps[1..].as_chunks::<TAPS>().0[line.taps.clone()] {
                let weights: [I::Vector; TAPS] = std::array::from_fn(|tap| bytemuck::cast(weights[tap]));
                let mut at = row;
                unroll!(column in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18], {
                    if column < (X - 1) * STRIDE + TAPS && inside & 1 << column != 0 {
                        // SAFETY: this pixel lies within the image, and has eight channels from `channel` on.
                        let input = unsafe { reader.vector(isa, at) };
                        for (tap, &weight) in weights.iter().enumerate() {
                            if column >= tap && (column - tap).is_multiple_of(STRIDE) && (column - tap) / STRIDE < X {
                                let [sum] = &mut sums[(column - tap) / STRIDE];
                                *sum = isa.mul_add(input, weight, *sum);
                            }
                        }
                    }
                    at = at.wrapping_add(column_step);
                });
                let _ = at;
                row = row.wrapping_add(row_step);
            }
            // SAFETY: the rows lie in this task's line of the output.
            unsafe { self.sink.finish(isa, sums, Place { rows: &rows, channels: [channel], width: LANES }) }
        }
    }

    /// Any filter size, depth multiplier and number of channels.
    #[inline(always)]
    fn any_shape<I: Isa>(&self, isa: I, line: &Line) {
        const X: usize = 4;
        let ([vertical, horizontal], &Taps { inputs, outputs, .. }) = (&self.axes, self.taps);
        let (reader, adjacent) = (self.source.reader(line.image), inputs == outputs && inputs >= LANES);
        for x in (0..horizontal.output).step_by(X) {
            let rows = self.rows::<X>(line, x, 1, (horizontal.output - x).min(X));
            for (channel, steps) in self.taps.vectors() {
                let lanes: [usize; LANES] = match adjacent {
                    true => [0; LANES],
                    false => std::array::from_fn(|lane| (channel + lane).min(outputs - 1) / (outputs / inputs)),
                };
                let mut sums = [[f32::load(isa, &steps[0])]; X];
                for (down, y) in line.taps.clone().enumerate() {
                    let row = line.source + down * vertical.dilation * horizontal.input * inputs;
                    for (tap, weight) in steps[1 + y * horizontal.taps..][..horizontal.taps].iter().enumerate() {
                        for (index, [sum]) in sums.iter_mut().enumerate() {
                            let column = horizontal.source(x + index, tap);
                            if (0..horizontal.input as i64).contains(&column) {
                                let pixel = row + column as usize * inputs;
                                let input = match adjacent {
                                    // SAFETY: this pixel lies within the image, and has eight channels from here on.
                                    true => unsafe { reader.vector(isa, pixel + channel) },
                                    false => bytemuck::cast(lanes.map(|lane| reader.one(pixel + lane))),
                                };
                                *sum = isa.mul_add(input, f32::load(isa, weight), *sum);
                            }
                        }
                    }
                }
                // SAFETY: the rows lie in this task's line of the output.
                unsafe {
                    self.sink.finish(isa, sums, Place { rows: &rows, channels: [channel], width: outputs.min(LANES) })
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
use unroll;
