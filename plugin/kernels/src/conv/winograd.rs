//! Winograd's minimal filtering for 3x3 filters (Lavin and Gray, 2016).
//!
//! A patch of `M` by `M` outputs costs `(M + 2)^2` multiplications for each pair of channels in place of `9 M^2`.
//! Each task transforms the plain panels for itself. That costs little beside the products, keeps the model as small
//! as it was, and leaves the choice of `M` until the image's size is known.
//!
//! Integers use `M` = 2, whose transforms only add and so stay exact. Floats lose up to one more digit with `M` = 4.

use super::dense::Dense;
use super::output_stage::{OutputStage, Place, Row};
use super::panels::first_channel;
use super::product::{FloatProduct, IntegerProduct, accumulate};
use super::source::Source;
use super::tile::tile_height;
use super::transforms::{Numbers, input_transform, output_transform, weight_transform};
use super::window::{Span, stage};
use crate::context::Scratch;
use crate::element::Lanes;
use crate::error::volume;
use crate::geometry::Axis;
use crate::isa::{Isa, enter, with_isa};
use crate::{Context, Result};
use std::ops::Range;

/// Beyond this, four times a sum of byte products may not fit 32 bits, and a block of floats grows large.
const MAX_CHANNELS: usize = 768;
/// What a block's transformed inputs may take of the second-level cache, for each lane: CPUs with more have a larger one.
const BLOCK_BYTES: usize = 30_000;
/// With several passes, reading inputs from a slower cache costs less than transforming the weights for more blocks.
const DEEP_BLOCK_BYTES: usize = 920_000;
/// The transformed weights that stay in the second-level cache. More input channels take several passes.
const MAX_PASS_VECTORS: usize = 4608;

impl<S: Source, K: OutputStage> Dense<'_, S, K> {
    /// The patch size that is likely to be fastest, if any beats the plain product. Threads have no say in this.
    pub(super) fn winograd_patch<I: Isa>(&self, isa: I) -> Option<usize> {
        let (channels, outputs) = (self.channels, self.panels.outputs);
        let plain = self.axes.iter().all(|axis| (axis.taps, axis.stride, axis.dilation) == (3, 1, 1));
        let fits = self.panels.groups == 1 && outputs >= I::LANES && (8..=MAX_CHANNELS).contains(&channels);
        if !plain || !fits || !I::UNROLLS || S::INTEGER && (I::DOTS_BYTES || !channels.is_multiple_of(4)) {
            return None;
        }
        // Rough cycles, in units of one multiply-add of vectors.
        let (steps, panels) = ((channels * S::operand_size::<I>() / 4) as f32, self.panels.per_group() as f32);
        let cost = |size: usize| {
            let patches = self.axes.iter().map(|axis| axis.output.div_ceil(size) as f32).product::<f32>();
            let (points, per_block) =
                (((size + 2) * (size + 2)) as f32, patches.min(self.max_patches(isa, size) as f32));
            let transform = if self.passes::<I>(size) > 1 { 6.0 } else { 4.0 };
            let product = panels * (steps * (1.0 + transform / per_block) + 7.0);
            patches.max(4.0) * points * (product + steps)
        };
        let plain = self.axes.iter().map(|axis| axis.output as f32).product::<f32>() * 9.0 * steps * panels;
        let best = if !S::INTEGER && cost(4) < cost(2) { 4 } else { 2 };
        (cost(best) < plain).then_some(best)
    }

    /// How many parts of the input channels are multiplied one after the other.
    fn passes<I: Isa>(&self, size: usize) -> usize {
        (2 * (size + 2) * (size + 2) * self.channels * S::operand_size::<I>() / 4).div_ceil(MAX_PASS_VECTORS)
    }

    fn max_patches<I: Isa>(&self, _: I, size: usize) -> usize {
        let bytes = if self.passes::<I>(size) > 1 { DEEP_BLOCK_BYTES } else { BLOCK_BYTES * I::LANES };
        (bytes / ((size + 2) * (size + 2) * self.channels * S::operand_size::<I>())).clamp(18, 72)
    }

    /// `N` is `M + 2`.
    ///
    /// # Safety
    /// As for [`Dense::run`], and `winograd_patch` chose `M`.
    pub(super) unsafe fn winograd<const M: usize, const N: usize>(&self, context: &mut Context) -> Result {
        let pixels = self.batch * self.axes[0].output * self.axes[1].output;
        let threads = context.threads_for(pixels.saturating_mul(self.panels.steps * self.panels.outputs / 24));
        let (cpu, pairs) = (self.panels.cpu, self.pairs_per_group());
        let axes = self.axes.map(|axis| Axis { output: axis.output.div_ceil(M), taps: N, stride: M, ..axis });
        let ([height, width], most) = (axes.map(|axis| axis.output), with_isa!(cpu, isa => self.max_patches(isa, M)));
        let across = width.div_ceil(most);
        let mut down = height.div_ceil((most / width).max(1));
        if self.batch * across == 1 && height * width >= threads * 18 {
            down = down.next_multiple_of(threads);
        }
        let block = [height.div_ceil(down), width.div_ceil(across)];
        let blocks = [height.div_ceil(block[0]), width.div_ceil(block[1])];
        let shares = threads.div_ceil(self.batch * blocks[0] * blocks[1]).max(pairs / 32).min(pairs);
        context.for_tasks(
            threads,
            volume("convolution", &[self.batch, blocks[0], blocks[1], shares])?,
            &|task, scratch| {
                let (index, share) = (task / shares, task % shares);
                let spans = [(0, index / blocks[1] % blocks[0]), (1, index % blocks[1])].map(|(axis, index)| {
                    Span::new(axes[axis], index * block[axis]..((index + 1) * block[axis]).min(axes[axis].output))
                });
                let end = if share + 1 == shares { self.panels.per_group() } else { pairs * (share + 1) / shares * 2 };
                let (image, panels) = (index / blocks[1] / blocks[0], pairs * share / shares * 2..end);
                with_isa!(cpu, isa => Block::<_, S, K, M, N>::new(isa, self, image, spans).run(panels, scratch))
            },
        )
    }
}

/// A rectangle of patches in one image.
struct Block<'a, I, S, K, const M: usize, const N: usize> {
    isa: I,
    layer: &'a Dense<'a, S, K>,
    image: usize,
    spans: [Span; 2],
    patches: usize,
    /// The 32-bit words in one pixel.
    steps: usize,
    /// The vectors from one point of a transformed patch to the next, and from one patch to the next.
    strides: [usize; 2],
}

impl<'a, I: Isa, S: Source, K: OutputStage, const M: usize, const N: usize> Block<'a, I, S, K, M, N> {
    fn new(isa: I, layer: &'a Dense<'a, S, K>, image: usize, spans: [Span; 2]) -> Self {
        let (patches, steps) =
            (spans[0].outputs.len() * spans[1].outputs.len(), layer.channels * S::operand_size::<I>() / 4);
        // An odd number of cache lines between patches spreads them over the cache's sets.
        let strides = [steps.div_ceil(I::LANES), (N * N * steps.div_ceil(I::LANES)) | (16 / I::LANES)];
        Self { isa, layer, image, spans, patches, steps, strides }
    }

    fn run(&self, panels: Range<usize>, scratch: &mut Scratch) -> Result {
        if const { !I::UNROLLS || S::INTEGER && (M > 2 || I::DOTS_BYTES) } {
            unreachable!("`winograd_patch` rules these out, and no code is made for them");
        }
        let (isa, layer) = (self.isa, self.layer);
        let len = self.spans[0].len * self.spans[1].len * self.steps * 4;
        let window = scratch.window.take::<u8>(len + size_of::<I::Vector>())?;
        let image = self.image * layer.axes[0].input * layer.axes[1].input * layer.channels;
        enter!(isa, stage(isa, layer.source, image, layer.channels, &self.spans, &mut window[..len]));
        let inputs = scratch.rows.take::<I::Vector>(self.patches * self.strides[1])?;
        enter!(isa, self.transform_inputs(window, inputs));
        let scale = if K::SCALES_ROWS { layer.source.scale(image) } else { 1.0 };
        let passes = layer.passes::<I>(M);
        // One pass finishes each tile at once, so all can use the same sums.
        let sums_step = if passes == 1 { 0 } else { 2 * N * N };
        let sums = scratch.segments.take::<I::Vector>(self.patches * sums_step + tile_height::<I>() * 2 * N * N)?;
        for first in panels.clone().step_by(2) {
            let count = (panels.end - first).min(2);
            let plain = layer.panels.get(isa, &layer.supply, first..first + count, &mut scratch.packing)?.steps;
            for pass in 0..passes {
                let steps = self.steps * pass / passes..self.steps * (pass + 1) / passes;
                let weights = scratch.panel.take::<I::Vector>(N * N * (count * steps.len() + 2))?;
                enter!(isa, self.transform_weights(plain, count, &steps, weights));
                let mut patch = 0;
                while patch < self.patches {
                    let (tall, left) = (tile_height::<I>(), self.patches - patch);
                    let rows = if left <= 4 || (tall + 1..=8).contains(&left) { 4 } else { tall };
                    let sums = &mut sums[patch * sums_step..];
                    macro_rules! multiply {
                        ($rows:literal, $panels:literal) => {
                            enter!(isa, self.multiply::<$rows, $panels>(inputs, patch, &steps, weights, sums))
                        };
                    }
                    match (rows, count) {
                        (4, 2) => multiply!(4, 2),
                        (4, _) => multiply!(4, 1),
                        (_, 2) if I::REGISTERS >= 32 => multiply!(8, 2),
                        (_, _) if I::REGISTERS >= 32 => multiply!(8, 1),
                        (_, 2) => multiply!(6, 2),
                        (_, _) => multiply!(6, 1),
                    }
                    if steps.end == self.steps {
                        let patches = patch..(patch + rows).min(self.patches);
                        enter!(isa, self.finish(sums, patches, first..first + count, scale));
                    }
                    patch += rows;
                }
            }
        }
        Ok(())
    }

    /// A pixel's last vector may run into the next pixel or the window's slack. No product reads those lanes.
    #[inline(always)]
    fn transform_inputs(&self, window: &[u8], inputs: &mut [I::Vector]) {
        let (isa, numbers) = (self.isa, if S::INTEGER { Numbers::Shorts } else { Numbers::Floats });
        let (pixel, across, vectors) = (self.steps * 4, self.spans[1].outputs.len(), self.strides[0]);
        let line = self.spans[1].len * pixel;
        for (index, patch) in inputs.chunks_exact_mut(self.strides[1]).enumerate() {
            let corner = &window[M * (index / across * line + index % across * pixel)..];
            let corner = &corner[..(N - 1) * (line + pixel) + vectors * size_of::<I::Vector>()];
            for vector in 0..vectors {
                let (from, to) = (corner[vector * size_of::<I::Vector>()..].as_ptr(), patch[vector..].as_mut_ptr());
                let mut columns = [[isa.zero(); N]; N];
                for x in 0..N {
                    for y in 0..N {
                        // SAFETY: within `corner`.
                        columns[x][y] = unsafe { isa.read(from.add(y * line + x * pixel)) };
                    }
                    columns[x] = input_transform(isa, numbers, columns[x]);
                }
                for y in 0..N {
                    let points = input_transform::<I, N>(isa, numbers, std::array::from_fn(|x| columns[x][y]));
                    for x in 0..N {
                        // SAFETY: a patch has `vectors` for each of its points.
                        unsafe { isa.write(to.add((y * N + x) * vectors), points[x]) };
                    }
                }
            }
        }
    }

    /// Fills `weights` with some steps of `count` panels for each point, and a cache line that keeps the sets apart.
    #[inline(always)]
    fn transform_weights(&self, plain: &[I::Vector], count: usize, steps: &Range<usize>, weights: &mut [I::Vector]) {
        let (isa, panels, stride) = (self.isa, self.layer.panels, count * steps.len() + 2);
        let (numbers, halves) = if S::INTEGER { (Numbers::Shorts, 2) } else { (Numbers::Floats, 1) };
        let tap = self.steps / halves;
        assert!(panels.steps == 9 * tap && steps.end <= self.steps && weights.len() == N * N * stride);
        for panel in 0..count {
            let from = plain[panel * 9 * tap..][..9 * tap].as_ptr();
            for (index, step) in steps.clone().enumerate() {
                let mut columns = [[isa.zero(); N]; 3];
                for x in 0..3 {
                    let mut taps = [isa.zero(); 3];
                    for y in 0..3 {
                        // SAFETY: the panel has nine taps, as asserted.
                        taps[y] = unsafe { isa.read(from.add((y * 3 + x) * tap + step / halves)) };
                        if S::INTEGER {
                            taps[y] = isa.widen_half(taps[y], step % 2, panels.zero_point);
                        }
                    }
                    columns[x] = weight_transform(isa, numbers, taps);
                }
                let to = weights[panel * steps.len() + index..].as_mut_ptr();
                for y in 0..N {
                    let points: [_; N] = weight_transform(isa, numbers, [columns[0][y], columns[1][y], columns[2][y]]);
                    for x in 0..N {
                        // SAFETY: there is a stride for each point, as asserted.
                        unsafe { isa.write(to.add((y * N + x) * stride), points[x]) };
                    }
                }
            }
        }
    }

    /// One tile for each point, into `sums[patch][panel][point]`, which later passes add to. Spare rows repeat the last patch.
    #[inline(always)]
    fn multiply<const R: usize, const V: usize>(
        &self,
        inputs: &[I::Vector],
        first: usize,
        pass: &Range<usize>,
        weights: &[I::Vector],
        sums: &mut [I::Vector],
    ) {
        let (isa, steps, [point_stride, stride]) = (self.isa, pass.len(), self.strides);
        let windows: [*const u8; R] =
            std::array::from_fn(|row| inputs[(first + row).min(self.patches - 1) * stride..][..stride].as_ptr().cast());
        let sums = &mut sums[..R * 2 * N * N];
        for (point, weights) in (0..N * N).zip(weights.chunks_exact(V * steps + 2)) {
            let (mut tile, start) =
                ([[isa.zero(); V]; R], point * point_stride * size_of::<I::Vector>() + pass.start * 4);
            if pass.start > 0 {
                for row in 0..R {
                    for panel in 0..V {
                        tile[row][panel] = sums[(row * 2 + panel) * N * N + point];
                    }
                }
            }
            let (bytes, step) = (start..start + steps * 4, weights.as_ptr());
            // SAFETY: each patch has the pass's words for this point, and each panel as many steps.
            unsafe {
                match S::INTEGER {
                    true => accumulate(isa, &mut { IntegerProduct }, &windows, bytes, step, steps, &mut tile),
                    false => accumulate(isa, &mut { FloatProduct }, &windows, bytes, step, steps, &mut tile),
                };
            }
            for row in 0..R {
                for panel in 0..V {
                    sums[(row * 2 + panel) * N * N + point] = tile[row][panel];
                }
            }
        }
    }

    #[inline(always)]
    fn finish(&self, sums: &[I::Vector], patches: Range<usize>, panels: Range<usize>, scale: f32) {
        let (isa, layer, [ys, xs]) = (self.isa, self.layer, [&self.spans[0].outputs, &self.spans[1].outputs]);
        let (numbers, steps) = (if S::INTEGER { Numbers::Integers } else { Numbers::Floats }, layer.placement.steps);
        for (patch, sums) in patches.zip(sums.chunks_exact(2 * N * N)) {
            let (top, left) = ((ys.start + patch / xs.len()) * M, (xs.start + patch % xs.len()) * M);
            let corner = layer.placement.origin + self.image * steps[0] + top * steps[1] + left * steps[2];
            let (height, width) = (layer.axes[0].output - top, layer.axes[1].output - left);
            for (panel, sums) in panels.clone().zip(sums.chunks_exact(N * N)) {
                let channel = first_channel(panel, layer.panels.outputs, I::LANES);
                let bias = f32::load(isa, &layer.bias[channel..][..I::LANES]);
                let (mut columns, mut outputs) = ([[bias; M]; N], [[bias; M]; M]);
                for x in 0..N {
                    let column: [_; N] = std::array::from_fn(|y| sums[y * N + x]);
                    columns[x] = output_transform(isa, numbers, column);
                }
                for y in 0..M {
                    outputs[y] = output_transform::<I, M, N>(isa, numbers, std::array::from_fn(|x| columns[x][y]));
                    for sum in &mut outputs[y] {
                        *sum = match (S::INTEGER, M) {
                            (true, _) => isa.int_to_float(isa.int_add(isa.int_shift_right(*sum, 2), bias)),
                            (false, 2) => isa.mul_add(*sum, isa.splat(0.25), bias),
                            (false, _) => isa.add(*sum, bias),
                        };
                    }
                }
                // Four outputs at a time. Those beyond the image give way to the first.
                for (index, four) in outputs.as_flattened().as_chunks::<4>().0.iter().enumerate() {
                    if index * 4 / M < height {
                        let rows = std::array::from_fn(|row| {
                            let (y, x) = ((index * 4 + row) / M, row % M);
                            let (y, x) = if y < height && x < width { (y, x) } else { (index * 4 / M, 0) };
                            Row::new(corner + y * steps[1] + x * steps[2], scale)
                        });
                        let place = Place::<4, 1> { rows: &rows, channels: [channel], width: I::LANES };
                        // SAFETY: these pixels lie within the output, and no other task has these channels of them.
                        unsafe { layer.out.finish(isa, [[four[0]], [four[1]], [four[2]], [four[3]]], place) };
                    }
                }
            }
        }
    }
}
