//! Convolution as a matrix product, block by block.
//!
//! A task takes a block of output pixels and some panels. It reads the input in place where it can, and otherwise
//! stages the block's window. Each pixel's inputs are then a few segments at fixed offsets from one address, so there
//! is neither an image-sized patch matrix nor a table of pointers for each tap.

use super::dot::{self, FloatDot, WideningDot};
use super::live::live_channels;
use super::output_stage::{OutputStage, Row};
use super::panels::{Panels, Run, Supply};
use super::product::{
    Float16Product, FloatProduct, IntegerProduct, ScaledProduct, SparseProduct, StreamingProduct, WideningProduct,
};
use super::source::{Source, with_isa_for};
use super::tile::{SPARE_ROWS, Tiles, UNEVEN_ROWS, excess, tile_height};
use super::window::{Span, stage};
use crate::buffer::Buffer;
use crate::context::Scratch;
use crate::error::volume;
use crate::geometry::Axis;
use crate::isa::{Isa, MAX_LANES, enter};
use crate::{Context, Result};
use std::ops::Range;

/// Up to this many pixels, weights are used too little to share them between rows of a tile.
const FEW_PIXELS: usize = 2;
pub(super) const MIN_PIXELS_PER_THREAD: usize = 18;
/// With fewer output channels, looking for inputs that are zero would be a large part of the work.
const MIN_OUTPUTS_TO_SKIP: usize = 64;
pub(super) const MIN_CYCLES_BY_CHANNELS: usize = 80_000;
/// This many bytes of weights are worth fetching ahead.
const STREAMED_BYTES: usize = 100_000;
/// This many would not stay in a core's own caches.
const UNCACHED_BYTES: usize = 1 << 20;
/// No task is much longer than this, so that the deadline is looked at in time.
pub(super) const MAX_TASK_CYCLES: usize = 4_000_000;

/// The bytes after a window, which may be read: a step's padding, and then a vector.
pub(super) const SLACK: usize = 4 + 4 * MAX_LANES;

/// Where output pixels go: pixel `(y, x)` of an image starts at `origin + [image, y, x] . steps`.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub origin: usize,
    pub steps: [usize; 3],
}

/// One convolution of a whole input.
pub(super) struct Dense<'a, S, K> {
    pub panels: &'a Panels,
    pub supply: Supply<'a>,
    pub bias: &'a [f32],
    pub batch: usize,
    pub axes: [Axis; 2],
    /// Of the input.
    pub channels: usize,
    pub placement: Placement,
    pub source: &'a S,
    pub out: &'a K,
}

/// How the work is cut into tasks.
struct Cuts {
    /// The height and width of a block.
    block: [usize; 2],
    /// The blocks down and across one image.
    blocks: [usize; 2],
    /// The tasks that share each block's panels.
    shares: usize,
    threads: usize,
}

impl<S: Source, K: OutputStage> Dense<'_, S, K> {
    /// # Safety
    /// The source holds `batch` images of the axes' input size. The placement gives each output pixel its own
    /// channels within the output stage's output.
    pub unsafe fn run(mut self, context: &mut Context) -> Result {
        let cpu = self.panels.cpu;
        if let Some(packed) = self.as_matrix_vector(context) {
            // SAFETY: the caller's promise.
            return unsafe {
                with_isa_for!(S, cpu, isa => enter!(isa, self.matrix_vector(isa, packed, context.own_scratch())))
            };
        }
        if let Some(size) = with_isa_for!(S, cpu, isa => self.winograd_patch(isa)) {
            // SAFETY: the caller's promise.
            return unsafe { if size == 2 { self.winograd::<2, 4>(context) } else { self.winograd::<4, 6>(context) } };
        }
        let ([vertical, horizontal], [image_step, row_step, step]) = (self.axes, self.placement.steps);
        let packed = row_step == step * horizontal.output && image_step == row_step * vertical.output;
        if packed && vertical.is_identity() && horizontal.is_identity() {
            if let Some(rows) = &self.panels.stored {
                // SAFETY: the caller's promise.
                return unsafe { self.linear(context, rows) };
            }
            // Pixels that ignore their neighbours can be taken as one long row.
            self.axes = [Axis::identity(1), Axis::identity(self.batch * vertical.output * horizontal.output)];
            self.batch = 1;
        }
        let cuts = self.cuts(context);
        let tasks = volume("convolution", &[self.batch, cuts.blocks[0], cuts.blocks[1], cuts.shares])?;
        context.for_tasks(
            cuts.threads,
            tasks,
            &|task, scratch| with_isa_for!(S, cpu, isa => enter!(isa, self.task(isa, &cuts, task, scratch))),
        )
    }

    /// Panels go to tasks in pairs. A group's odd panel goes with its last pair, which it may overlap.
    pub(super) fn pairs_per_group(&self) -> usize {
        (self.panels.per_group() / 2).max(1)
    }

    fn cuts(&self, context: &mut Context) -> Cuts {
        let (panels, [vertical, horizontal]) = (self.panels, self.axes);
        let (height, width) = (vertical.output, horizontal.output);
        let panel_count = panels.count();
        let (step, size) = (4 * panels.lanes, with_isa_for!(S, panels.cpu, isa => operand_size::<S, _>(isa)));
        let pixel_cycles = (panels.steps * if size == 2 { 2 } else { 1 } + 4) * panel_count * panels.lanes / 16;
        // Small weights stay in the first-level cache beside a small block. Large ones want many pixels for each read.
        let spread = vertical.stride.min(vertical.taps) * horizontal.stride.min(horizontal.taps);
        let input_bytes = spread.saturating_mul(self.channels * size).max(1);
        let mut pixels = match panels.steps * panel_count * step {
            ..=16_384 if !S::INTEGER => 24_576 / input_bytes.saturating_add(panel_count * step),
            _ => 20_000 * panels.lanes / input_bytes,
        };
        // Weights from memory take longer to come than inputs that have left the second-level cache.
        let least = if panels.steps * panel_count * step >= UNCACHED_BYTES { 104 } else { 24 };
        pixels = pixels.clamp(least, 264).min((MAX_TASK_CYCLES / (panels.steps * panels.groups).max(1)).max(1));
        let area = height.saturating_mul(width);
        let cycles = (self.batch * area).saturating_mul(pixel_cycles);
        // Sharing out pixels leaves them where the next layer wants them. Sharing out channels spares each thread half
        // of the weights, but every output then crosses between cores.
        let by_pixels = self.batch * area >= context.threads() * MIN_PIXELS_PER_THREAD;
        let threads = if by_pixels || cycles >= MIN_CYCLES_BY_CHANNELS { context.threads_for(cycles) } else { 1 };
        let count = |len: usize, most: usize, share: bool| match len.div_ceil(most) {
            count if share && by_pixels && self.batch == 1 => count.next_multiple_of(threads),
            count => count,
        };
        let block = if width <= pixels && height > 1 {
            [height.div_ceil(count(height, pixels / width, true)), width]
        } else {
            let even = width.div_ceil(count(width, pixels, height == 1));
            // Rounding a few pixels up to whole tiles of every height would leave one thread most of the work.
            let tile = if even > 120 {
                24
            } else if panel_count == 1 || panels.lanes > 8 {
                8
            } else {
                2
            };
            [1, even.next_multiple_of(tile).min(width)]
        };
        let blocks = [height.div_ceil(block[0]), width.div_ceil(block[1])];
        let shares = threads.div_ceil(self.batch * blocks[0] * blocks[1]);
        let shares = shares.max((block[0] * block[1]).saturating_mul(pixel_cycles) / MAX_TASK_CYCLES);
        Cuts { block, blocks, threads, shares: shares.min(panels.groups * self.pairs_per_group()) }
    }

    #[inline(always)]
    fn task<I: Isa>(&self, isa: I, cuts: &Cuts, task: usize, scratch: &mut Scratch) -> Result {
        let (block, share) = (task / cuts.shares, task % cuts.shares);
        let (band, across) = (block / cuts.blocks[1], block % cuts.blocks[1]);
        let (image, down) = (band / cuts.blocks[0], band % cuts.blocks[0]);
        let spans = [(0, down), (1, across)].map(|(axis, index)| {
            let (axis, len) = (self.axes[axis], cuts.block[axis]);
            Span::new(axis, index * len..((index + 1) * len).min(axis.output))
        });
        let layout = self.operands(isa, image, &spans, &mut scratch.window)?;

        let (panels, pairs) = (self.panels, self.pairs_per_group());
        let share = pairs * panels.groups * share / cuts.shares..pairs * panels.groups * (share + 1) / cuts.shares;
        let segments = self.segments(&layout, &mut scratch.segments)?;
        let even = !K::SCALES_ROWS && segments.len() == 1 && spans[0].outputs.len() == 1;
        let has_excess = S::INTEGER && I::DOTS_BYTES && panels.zero_point != 0;
        let ends_only = even && !panels.has_few_outputs && !has_excess;
        let rows = self.rows::<I>(image, &spans, &layout, ends_only, &mut scratch.rows)?;
        let spacing = even.then_some([layout.outputs[1], self.placement.steps[2]]);
        let live = if even && !S::INTEGER { self.live::<I>(image, &spans, &mut scratch.live)? } else { None };
        for group in share.start / pairs..share.end.div_ceil(pairs) {
            let (first, end) = (share.start.saturating_sub(group * pairs), share.end - group * pairs);
            let operands = layout.start.wrapping_add(group * panels.view.inputs * S::operand_size::<I>());
            let excess = if const { S::INTEGER && I::DOTS_BYTES } {
                let (windows, sources) =
                    ((operands, segments, panels.steps_per_segment), rows.iter().map(|row| row.source));
                // SAFETY: the rows and segments address the window, which has slack.
                unsafe { excess(isa, windows, sources, panels.zero_point, &mut scratch.excess)? }
            } else {
                &[]
            };
            let tiles = Tiles {
                operands,
                panel_sums: &[],
                excess,
                rows,
                spacing,
                segments,
                steps_per_segment: panels.steps_per_segment,
                panels: &[],
                first_panel: 0,
                first_output: group * panels.outputs,
                outputs: panels.outputs,
                bias: self.bias,
            };
            let range = 2 * first..if end >= pairs { panels.per_group() } else { 2 * end };
            // SAFETY: the rows and segments address the window, which has slack for a segment's padding, or floats
            // within the input. No other task has these channels of these pixels.
            unsafe { self.multiply(isa, (tiles, live), group, range, &mut scratch.packing, &mut scratch.panel)? };
        }
        Ok(())
    }

    #[inline(always)]
    fn operands<I: Isa>(&self, isa: I, image: usize, spans: &[Span; 2], window: &mut Buffer) -> Result<Layout> {
        let ([vertical, horizontal], pixel) = (self.axes, self.channels * S::operand_size::<I>());
        let image = image * vertical.input * horizontal.input * self.channels;
        if let Some(operands) = self.source.operands().filter(|_| spans.iter().all(Span::avoids_padding)) {
            let corner = spans[0].start() as usize * horizontal.input + spans[1].start() as usize;
            let steps = self.axes.map(|axis| [axis.stride, axis.dilation]);
            let start = operands[image + corner * self.channels..].as_ptr().cast();
            return Ok(Layout::new(start, steps, horizontal.input, pixel));
        }
        let len = volume("window", &[spans[0].len, spans[1].len, pixel])?;
        let window = window.take::<u8>(len + SLACK)?;
        stage(isa, self.source, image, self.channels, spans, &mut window[..len]);
        Ok(Layout::new(window.as_ptr().cast(), [spans[0].steps(), spans[1].steps()], spans[1].len, pixel))
    }

    /// The channels to multiply, if this is a run of pixels of a pointwise float layer and many others are zero.
    #[inline(always)]
    fn live<'b, I: Isa>(&self, image: usize, spans: &[Span; 2], buffer: &'b mut Buffer) -> Result<Option<&'b [u32]>> {
        let (panels, channels, [ys, xs]) = (self.panels, self.channels, [&spans[0].outputs, &spans[1].outputs]);
        let is_pointwise = panels.steps == channels && self.axes.iter().all(Axis::is_identity);
        let repays = I::UNROLLS && panels.outputs >= MIN_OUTPUTS_TO_SKIP && (32..1 << 24).contains(&channels);
        let Some(input) = self.source.operands().filter(|_| is_pointwise && repays) else { return Ok(None) };
        let first = (image * self.axes[0].input + ys.start) * self.axes[1].input + xs.start;
        let live = live_channels(&input[first * channels..][..xs.len() * channels], channels, buffer)?;
        Ok(live.filter(|_| panels.are_finite()))
    }

    /// With `ends_only`, rows that evenly spaced tiles never read are left as they were.
    #[inline(always)]
    fn rows<'b, I: Isa>(
        &self,
        image: usize,
        spans: &[Span; 2],
        layout: &Layout,
        ends_only: bool,
        rows: &'b mut Buffer,
    ) -> Result<&'b mut [Row]> {
        let (Placement { origin, steps }, [ys, xs]) = (self.placement, [&spans[0].outputs, &spans[1].outputs]);
        let rows = rows.take::<Row>(ys.len() * xs.len() + SPARE_ROWS)?;
        let (pixels, spare) = rows.split_at_mut(ys.len() * xs.len());
        let (skipped, source_step) =
            (if ends_only { xs.len().saturating_sub(UNEVEN_ROWS) } else { 0 }, layout.outputs[1]);
        for (y, line) in pixels.chunks_exact_mut(xs.len()).enumerate() {
            line[0].target = origin + image * steps[0] + (ys.start + y) * steps[1] + xs.start * steps[2];
            let (mut source, mut target) =
                (y * layout.outputs[0] + skipped * source_step, line[0].target + skipped * steps[2]);
            for (x, row) in line.iter_mut().enumerate().skip(skipped) {
                (row.source, row.target) = (source, target);
                (source, target) = (source.wrapping_add(source_step), target.wrapping_add(steps[2]));
                if K::SCALES_ROWS {
                    // Only a batch that was taken as one long row changes its quantisation along the way.
                    let along = if self.axes[1].is_identity() { xs.start + x } else { 0 };
                    let at = (image * self.axes[0].input * self.axes[1].input + along) * self.channels;
                    (row.scale, row.zero_point) = (self.source.scale(at), self.source.zero::<I>(at));
                }
            }
        }
        if !K::SCALES_ROWS {
            pixels[0].zero_point = self.source.zero::<I>(0);
        }
        spare.fill(pixels[pixels.len() - 1]);
        Ok(rows)
    }

    #[inline(always)]
    fn segments<'b>(&self, layout: &Layout, segments: &'b mut Buffer) -> Result<&'b [usize]> {
        let [height, width] = self.panels.view.size;
        let across = if self.panels.taps_per_segment == 1 { width } else { 1 };
        let segments = segments.take::<usize>(height * across)?;
        for y in 0..height {
            for x in 0..across {
                segments[y * across + x] = y * layout.taps[0] + x * layout.taps[1];
            }
        }
        Ok(segments)
    }

    /// # Safety
    /// As for [`Tiles::by_pair`].
    #[inline(always)]
    unsafe fn multiply<I: Isa>(
        &self,
        isa: I,
        (tiles, live): (Tiles<I>, Option<&[u32]>),
        group: usize,
        mut range: Range<usize>,
        packing: &mut [Buffer; 2],
        widened: &mut Buffer,
    ) -> Result {
        let (out, few) = (self.out, tiles.pixels() <= FEW_PIXELS);
        let (zero_point, tall) = (self.panels.zero_point, tiles.pixels() / tile_height::<I>());
        let streams = I::UNROLLS
            && !self.panels.is_float16()
            && matches!(self.supply, Supply::Packed(all) if all.bytes() >= STREAMED_BYTES);
        while !range.is_empty() {
            let count = match range.len() {
                8.. if few => 8,
                4.. if few => 4,
                3 if !few && (!S::INTEGER || I::DOTS_BYTES) => 3,
                left => left.min(2),
            };
            let first = group * self.panels.per_group() + range.start;
            if !S::INTEGER
                && few
                && let Some(steps) = self.panels.float16::<I>(&self.supply, first..first + count)
            {
                let tiles = Tiles {
                    panels: steps,
                    steps_per_segment: tiles.steps_per_segment / 2,
                    first_panel: range.start,
                    ..tiles
                };
                // SAFETY: the caller's promise.
                unsafe { tiles.by_row(isa, count, Float16Product, out) };
                range.start += count;
                continue;
            }
            let Run { steps, sums } = self.panels.get(isa, &self.supply, first..first + count, packing)?;
            let tiles = Tiles { panels: steps, panel_sums: sums, first_panel: range.start, ..tiles };
            // SAFETY: the caller's promise.
            unsafe {
                if const { I::LANES == dot::LANES && !(S::INTEGER && I::DOTS_BYTES) } && self.panels.has_few_outputs {
                    if S::INTEGER {
                        tiles.by_dot_products(isa, WideningDot { zero_point }, out);
                    } else {
                        tiles.by_dot_products(isa, FloatDot, out);
                    }
                } else if !S::INTEGER {
                    match (few, live) {
                        (false, Some(live)) => tiles.by_pair(isa, count, SparseProduct { live }, out),
                        (true, Some(live)) => tiles.by_row(isa, count, SparseProduct { live }, out),
                        (false, _) if streams => {
                            tiles.by_pair(isa, count, StreamingProduct::<false>::new(steps, tall), out)
                        }
                        (false, _) => tiles.by_pair(isa, count, FloatProduct, out),
                        (true, _) => tiles.by_row(isa, count, FloatProduct, out),
                    }
                } else if I::DOTS_BYTES {
                    match few {
                        false if streams => tiles.by_pair(isa, count, StreamingProduct::<true>::new(steps, tall), out),
                        false => tiles.by_pair(isa, count, IntegerProduct, out),
                        true => tiles.by_row(isa, count, IntegerProduct, out),
                    }
                } else {
                    match few {
                        false => self.widen(isa, tiles, widened)?.by_pair(isa, count, IntegerProduct, out),
                        true if zero_point == 0 => tiles.by_row(isa, count, ScaledProduct, out),
                        true => tiles.by_row(isa, count, WideningProduct { zero_point }, out),
                    }
                }
            }
            range.start += count;
        }
        Ok(())
    }

    /// The same tiles, over a copy of their panels in 16 bits. Storing that for good would double the model's memory.
    #[inline(always)]
    fn widen<'b, I: Isa>(&self, isa: I, tiles: Tiles<'b, I>, widened: &'b mut Buffer) -> Result<Tiles<'b, I>> {
        let (steps, zero_point) = (tiles.steps_per_segment.max(1), self.panels.zero_point);
        let steps_per_segment = (self.panels.taps_per_segment * self.panels.view.inputs).div_ceil(2);
        let len = tiles.panels.len() / steps * steps_per_segment;
        let panels = widened.take::<I::Vector>(len + 1)?;
        // A segment's last half step may be only padding. The next segment then overwrites it.
        for (index, segment) in tiles.panels.chunks_exact(steps).enumerate() {
            for (halves, &step) in panels[index * steps_per_segment..].as_chunks_mut::<2>().0.iter_mut().zip(segment) {
                halves[0] = isa.widen_half(step, 0, zero_point);
                halves[1] = isa.widen_half(step, 1, zero_point);
            }
        }
        Ok(Tiles { panels: &panels[..len], steps_per_segment, ..tiles })
    }
}

fn operand_size<S: Source, I: Isa>(_: I) -> usize {
    S::operand_size::<I>()
}

/// Where a block's operands lie. Distances are in bytes, `[vertical, horizontal]`.
struct Layout {
    start: *const u8,
    outputs: [usize; 2],
    taps: [usize; 2],
}

impl Layout {
    /// A step along an axis with one output or one tap may be of any size, and is only ever multiplied by zero.
    #[inline(always)]
    fn new(start: *const u8, steps: [[usize; 2]; 2], width: usize, pixel: usize) -> Self {
        let bytes = |kind: usize| [steps[0][kind].wrapping_mul(width * pixel), steps[1][kind].wrapping_mul(pixel)];
        Self { start, outputs: bytes(0), taps: bytes(1) }
    }
}
