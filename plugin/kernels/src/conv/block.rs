//! Runs consecutive convolutions a band of rows at a time, so that what lies between them stays in cache.

use super::dense::MIN_PIXELS_PER_THREAD;
use crate::buffer::Buffer;
use crate::context::SPREAD_CYCLES;
use crate::error::{check_length, require, volume};
use crate::geometry::Axis;
use crate::{Context, Element, Filter, Geometry, Result};
use std::ops::Range;

/// What one thread's bands may take of its second-level cache.
const BAND_BYTES: usize = 260_000;
/// Bands shorter than this would spend their time fetching weights.
const MIN_PIXELS: usize = 48;
/// The weights stay in cache beside the bands.
const MAX_WEIGHT_BYTES: usize = 130_000;

/// Runs the convolution at some position of a block on some rows, given where in its whole output they start.
pub type RunRows<'a, T> = dyn Fn(usize, &mut Context, &Geometry, &[T], usize, &mut [T]) -> Result + Sync + 'a;

/// One convolution of a [`Block`].
#[derive(Clone, Copy)]
pub struct Link {
    pub filter: Filter,
    /// Of the whole images.
    pub geometry: Geometry,
}

impl Link {
    fn vertical(&self) -> Axis {
        self.geometry.axes(self.filter.size, self.filter.stride, self.filter.dilation)[0]
    }

    fn input_row(&self) -> usize {
        self.geometry.input[1] * self.filter.groups * self.filter.inputs
    }

    fn output_row(&self) -> usize {
        self.geometry.output[1] * self.filter.outputs
    }

    /// The input rows under some output rows.
    fn sources(&self, rows: &Range<usize>) -> Range<usize> {
        let axis = self.vertical();
        let inside = |row: i64| row.clamp(0, axis.input as i64) as usize;
        inside(axis.source(rows.start, 0))..inside(axis.source(rows.end - 1, axis.taps - 1) + 1)
    }
}

/// Two or three convolutions, each of which feeds only the next. The answer is, bit for bit, that of running them in
/// turn.
pub struct Block {
    links: Vec<Link>,
    /// The last layer's rows in one band.
    band: usize,
}

/// The latest rows of one layer's output.
struct Held<'a> {
    buffer: &'a mut Buffer,
    rows: Range<usize>,
}

impl Block {
    /// `None` unless bands are likely to be faster than whole layers.
    pub fn plan(links: &[Link], element_size: usize, threads: usize) -> Option<Self> {
        let (last, inner) = links.split_last().filter(|(_, inner)| (1..=2).contains(&inner.len()))?;
        let (mut weights, mut largest, mut cycles) = (0usize, 0, 0usize);
        for Link { filter, geometry } in links {
            let small =
                [filter.size, filter.stride, filter.dilation, geometry.padding].as_flattened().iter().all(|&n| n <= 16);
            // Winograd's patches would fall differently in bands, and change the last bits.
            let patched = filter.size == [3, 3] && filter.stride == [1, 1] && filter.inputs >= 8;
            let inputs = volume("input", &[geometry.input[0], geometry.input[1], filter.groups, filter.inputs]).ok()?;
            let outputs = volume("output", &[geometry.output[0], geometry.output[1], filter.outputs]).ok()?;
            let sane = (1..1 << 30).contains(&inputs) && (1..1 << 30).contains(&outputs);
            (small && sane && !patched && !filter.transposed).then_some(())?;
            weights = weights.saturating_add(filter.outputs * filter.inputs * element_size);
            cycles = cycles
                .saturating_add((outputs / 8 * filter.size[0] * filter.size[1]).saturating_mul(filter.inputs) / 2);
        }
        inner.iter().for_each(|link| largest = largest.max(link.geometry.output[0] * link.output_row() * element_size));
        let [height, width] = last.geometry.output;
        // What the bands before the last layer take for its first row, and for each further one.
        let (mut rows, mut bytes, mut shared) = ([1, 1], [0, 0], 0);
        for link in links[1..].iter().rev() {
            let (stride, reach) = (link.filter.stride[0], (link.filter.size[0] - 1) * link.filter.dilation[0]);
            rows = [(rows[0] - 1) * stride + reach + 1, rows[1] * stride];
            bytes = [0, 1].map(|kind| bytes[kind] + rows[kind] * link.input_row() * element_size);
            // Each thread computes again the rows that it shares with a neighbour.
            shared += reach;
        }
        let max_rows = |room: usize| room.checked_sub(bytes[0]).map_or(0, |left| 1 + left / bytes[1].max(1));
        let saves_misses = largest >= BAND_BYTES / threads.min(2) && (threads == 1 || height >= 4 * shared * threads);
        let band = max_rows(BAND_BYTES).min(64).max(MIN_PIXELS.div_ceil(width));
        if saves_misses && weights <= MAX_WEIGHT_BYTES && band <= max_rows(4 * BAND_BYTES) {
            return Some(Self { links: links.into(), band });
        }
        // On a small image, the threads would spend as long meeting after a depthwise layer as computing it.
        let share = height.div_ceil(threads);
        let is_even = 10 * share * threads <= 11 * height && share * width >= MIN_PIXELS_PER_THREAD;
        let saves_a_meeting = threads > 1 && shared == 0 && is_even && cycles >= SPREAD_CYCLES * (threads - 1);
        (saves_a_meeting && share <= max_rows(BAND_BYTES)).then_some(Self { links: links.into(), band: share })
    }

    pub fn run<T: Element>(&self, context: &mut Context, input: &[T], output: &mut [T], run: &RunRows<T>) -> Result {
        let (first, last) = (&self.links[0], &self.links[self.links.len() - 1]);
        let (batch, height) = (first.geometry.batch, last.geometry.output[0]);
        for pair in self.links.windows(2) {
            let fits = pair[0].geometry.output == pair[1].geometry.input && pair[0].output_row() == pair[1].input_row();
            require(fits, "input of a block's layer", pair[1].geometry.input)?;
        }
        check_length("input", input.len(), &[batch, first.geometry.input[0], first.input_row()])?;
        check_length("output", output.len(), &[batch, height, last.output_row()])?;
        let (cpu, deadline, share) = (context.cpu(), &context.deadline.clone(), height.div_ceil(context.threads()));
        for (image, output) in output.chunks_exact_mut(height * last.output_row()).enumerate() {
            context.for_chunks_with_scratch(
                output,
                share * last.output_row(),
                usize::MAX,
                |part, output, scratch| {
                    scratch.lend(cpu, deadline, |context, buffers| {
                        let mut held = buffers.each_mut().map(|buffer| Held { buffer, rows: 0..0 });
                        let rows = output.len() / last.output_row();
                        let band = rows.div_ceil(rows.div_ceil(self.band));
                        for (index, output) in output.chunks_mut(band * last.output_row()).enumerate() {
                            context.check_deadline()?;
                            let (top, held) = (part * share + index * band, &mut held[..self.links.len() - 1]);
                            self.produce(context, (input, run), image, top, held, output)?;
                        }
                        Ok(())
                    })
                },
            )?;
        }
        Ok(())
    }

    /// Fills `output` with rows from `top` on of the layer that follows those in `held`.
    fn produce<T: Element>(
        &self,
        context: &mut Context,
        (input, run): (&[T], &RunRows<T>),
        image: usize,
        top: usize,
        held: &mut [Held],
        output: &mut [T],
    ) -> Result {
        let (position, link) = (held.len(), &self.links[held.len()]);
        let rows = top..top + output.len() / link.output_row();
        let (needed, row) = (link.sources(&rows), link.input_row());
        let sources = match held.split_last_mut() {
            None => &input[(image * link.geometry.input[0] + needed.start) * row..][..needed.len() * row],
            Some((Held { buffer, rows }, earlier)) => {
                let buffer = buffer.take::<T>(needed.len().max(rows.len()) * row)?;
                let kept = rows.end.saturating_sub(needed.start);
                buffer.copy_within((rows.len() - kept) * row..rows.len() * row, 0);
                if kept < needed.len() {
                    self.produce(
                        context,
                        (input, run),
                        image,
                        needed.start + kept,
                        earlier,
                        &mut buffer[kept * row..needed.len() * row],
                    )?;
                }
                *rows = needed.clone();
                &buffer[..needed.len() * row]
            }
        };
        let Geometry { input, output: size, padding, .. } = link.geometry;
        let above = (needed.start as i64 - link.vertical().source(top, 0)).max(0) as usize;
        let band = Geometry {
            batch: 1,
            input: [needed.len(), input[1]],
            output: [rows.len(), size[1]],
            padding: [above, padding[1]],
        };
        run(position, context, &band, sources, (image * size[0] + top) * link.output_row(), output)
    }
}
