//! Depthwise convolution of bytes, by the integer dot product.
//!
//! That instruction sums within a lane, so the input is staged in stacks: a lane holds one channel of one column in
//! four neighbouring rows, or in two where operands are shorts. A filter's rows fall into the stacks in as many ways,
//! and its weights are packed for each.

use super::depthwise::unroll;
use super::filter::Filter;
use super::output_stage::{OutputStage, Place, Row};
use super::panels::first_channel;
use super::source::{Bytes, Source};
use crate::buffer::{Buffer, reserve};
use crate::context::{Scratch, TASK_CYCLES};
use crate::error::volume;
use crate::geometry::Axis;
use crate::isa::{Isa, Operands, enter, inlined, leading, opaque, opaque_address, with_dot_isa};
use crate::{Context, Cpu, Result, Weights};
use bytemuck::Pod;
use std::array::from_fn;
use std::ops::Range;

/// Filters up to this size, stride and dilation have a window of modest size.
const MAX_EXTENTS: [usize; 3] = [64, 4, 64];
/// What the stacks under one output row should take of the first-level cache.
const WINDOW_BYTES: usize = 20_000;
/// The outputs in a strip.
const STRIP: usize = 8;

/// The rows in a stack.
const fn depth(operands: Operands) -> usize {
    if operands.are_bytes() { 4 } else { 2 }
}

/// For each vector of channels: its bias, the sum of its weights, and then one or more layers of weights.
///
/// A layer has a row of the filter's width for each way that a stack can overlap the filter. A weight less its zero
/// point may not fit a byte. The few vectors with such a weight have further layers, which hold the rest of it.
pub(super) struct ByteTaps {
    cpu: Cpu,
    data: Buffer,
    /// Where each vector of channels starts, and where the last ends.
    starts: Vec<usize>,
    channels: usize,
}

impl ByteTaps {
    pub fn suit(filter: &Filter) -> bool {
        let extents = [filter.size, filter.stride, filter.dilation];
        let is_modest = extents.iter().zip(MAX_EXTENTS).all(|(pair, max)| pair[0].max(pair[1]) <= max);
        let is_depthwise = filter.inputs == 1 && filter.groups > 1 && filter.groups == filter.outputs;
        is_depthwise && is_modest && !filter.transposed && (filter.stride[0] == 1 || filter.dilation[0] == 1)
    }

    /// `bias` gives the bits of an integer.
    pub fn pack(
        cpu: Cpu,
        filter: &Filter,
        weights: &Weights,
        zero_point: i32,
        bias: impl Fn(usize) -> f32,
    ) -> Result<Self> {
        let mut taps = Self { cpu, data: Buffer::default(), starts: vec![0], channels: filter.outputs };
        with_dot_isa!(cpu, isa => enter!(isa, taps.fill(isa, filter, weights, zero_point, &bias))).map(|()| taps)
    }

    #[inline(always)]
    fn fill<I: Isa>(
        &mut self,
        isa: I,
        filter: &Filter,
        weights: &Weights,
        zero_point: i32,
        bias: impl Fn(usize) -> f32,
    ) -> Result {
        let (view, [height, width], channels) = (filter.view(), filter.size, self.channels);
        let (depth, flip) = (depth(I::OPERANDS), weights.encoding.flip());
        let (bytes, zero_point, bits) = (weights.bytes(), zero_point - i32::from(flip), 32 / depth);
        let (vectors, layer_len) = (channels.div_ceil(I::LANES), (height + depth - 1) * width);
        reserve(&mut self.starts, vectors)?;
        self.data.take::<u32>(volume("packed filter", &[vectors, 2 + layer_len, I::LANES])?)?;
        let (mut rests, mut end, max) = (Buffer::default(), 0, (1 << (bits - 1)) - 1);
        let rests = rests.take::<I::Vector>(height * width)?;
        for vector in 0..vectors {
            let (first, mut sum) = (first_channel(vector, channels, I::LANES), isa.zero());
            let channel = inlined!(|lane: usize| (first + lane).min(channels - 1));
            for (tap, rest) in rests.iter_mut().enumerate() {
                for (lane, rest) in lanes(rest).iter_mut().enumerate() {
                    *rest = i32::from((bytes[view.index(channel(lane), 0, tap)] ^ flip) as i8) - zero_point;
                }
                sum = isa.int_add(sum, *rest);
            }
            end += 2;
            self.data.take(end)?[end - 2..].copy_from_slice(&[isa.vector(|lane| bias(channel(lane))), sum]);
            loop {
                end += layer_len;
                let layer = &mut self.data.take::<I::Vector>(end)?[end - layer_len..];
                for at in 0..layer_len {
                    // A stack is the one above it, moved on by a row.
                    let (mut stack, mut nothing) =
                        (at.checked_sub(width).map_or(isa.zero(), |above| layer[above]), isa.zero());
                    for (stack, rest) in
                        lanes(&mut stack).iter_mut().zip(lanes(rests.get_mut(at).unwrap_or(&mut nothing)))
                    {
                        let weight = (*rest).clamp(-max - 1, max);
                        (*stack, *rest) = ((*stack as u32 >> bits) as i32 | weight << (32 - bits), *rest - weight);
                    }
                    layer[at] = stack;
                }
                if bytemuck::cast_slice::<_, i32>(rests).iter().fold(0, |any, rest| any | rest) == 0 {
                    break;
                }
            }
            self.starts.push(end);
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.data.bytes() + size_of_val(&*self.starts)
    }
}

#[inline(always)]
fn lanes(vector: &mut impl Pod) -> &mut [i32] {
    bytemuck::cast_slice_mut(std::slice::from_mut(vector))
}

/// One convolution of a whole input.
pub(super) struct ByteDepthwise<'a, K> {
    pub taps: &'a ByteTaps,
    pub batch: usize,
    pub axes: [Axis; 2],
    pub source: &'a Bytes<'a>,
    pub out: &'a K,
}

/// Some outputs of one image: rows that are one dilation apart, neighbouring columns, and up to four vectors of channels.
struct Patch {
    image: usize,
    top: usize,
    height: usize,
    xs: Range<usize>,
    vectors: Range<usize>,
}

/// A stack, from some column on, and the weights to multiply it by: their offsets in the window and in a layer, in bytes.
type Term = [usize; 2];

/// A vector of channels: the first of them, what their sums start from, and their layers of weights.
type Channels<'a, I> = (usize, <I as Isa>::Vector, &'a [<I as Isa>::Vector]);

/// What the strips of one output row share.
struct Line<'a> {
    terms: &'a [Term],
    /// In bytes.
    column_step: usize,
    layer_len: usize,
    /// The first channel in the window.
    first: usize,
    scale: f32,
}

impl<K: OutputStage> ByteDepthwise<'_, K> {
    /// # Safety
    /// The source and the output stage hold `batch` images of the axes' input and output sizes, with the taps' channels.
    pub unsafe fn run(self, context: &mut Context) -> Result {
        let ([vertical, horizontal], cpu) = (self.axes, self.taps.cpu);
        let (families, vectors) = (vertical.dilation.min(vertical.output), self.taps.starts.len() - 1);
        let line_cycles = (horizontal.output * vectors).saturating_mul(4 + vertical.taps * horizontal.taps / 2);
        let threads = context.threads_for(line_cycles.saturating_mul(self.batch * vertical.output));
        let height = vertical.output.div_ceil(families);
        let bands = height.div_ceil((4 * TASK_CYCLES / line_cycles).max(4)).next_multiple_of(threads).min(height);
        // The window has this many columns of four vectors, for each stack under the filter.
        let columns = WINDOW_BYTES / (4 * self.taps.channels.min(4 * cpu.lanes()) * self.stacks(cpu.operands()));
        let width = (columns / horizontal.stride / STRIP).max(1) * STRIP;
        context.for_tasks(threads, volume("convolution", &[self.batch, bands, families])?, &|task, scratch| {
            let (image, band, family) = (task / families / bands, task / families % bands, task % families);
            let height = (vertical.output - family).div_ceil(families);
            let rows = height * band / bands..height * (band + 1) / bands;
            for left in (0..horizontal.output).step_by(width).filter(|_| !rows.is_empty()) {
                for first in (0..vectors).step_by(4) {
                    let (xs, vectors) = (left..(left + width).min(horizontal.output), first..(first + 4).min(vectors));
                    let patch = Patch { image, top: family + rows.start * families, height: rows.len(), xs, vectors };
                    with_dot_isa!(cpu, isa => self.any_patch(isa, &patch, scratch))?;
                }
            }
            Ok(())
        })
    }

    /// The most stacks that the filter overlaps.
    fn stacks(&self, operands: Operands) -> usize {
        (self.axes[0].taps + depth(operands) - 1).div_ceil(depth(operands))
    }

    fn any_patch<I: Isa>(&self, isa: I, patch: &Patch, scratch: &mut Scratch) -> Result {
        let Axis { taps, stride, dilation, .. } = self.axes[1];
        if I::UNROLLS && dilation == 1 {
            match (taps, stride) {
                (3, 1) => return enter!(isa, self.patch::<I, 3, 1>(isa, patch, scratch)),
                (3, 2) => return enter!(isa, self.patch::<I, 3, 2>(isa, patch, scratch)),
                (5, 1) => return enter!(isa, self.patch::<I, 5, 1>(isa, patch, scratch)),
                _ => {}
            }
        }
        enter!(isa, self.patch::<I, 1, 1>(isa, patch, scratch))
    }

    /// A term covers `TAPS` columns of the filter: all of them, with a stride of `STRIDE`, or one with any stride.
    #[inline(always)]
    fn patch<I: Isa, const TAPS: usize, const STRIDE: usize>(
        &self,
        isa: I,
        patch: &Patch,
        scratch: &mut Scratch,
    ) -> Result {
        let ([vertical, horizontal], channels, depth) = (self.axes, self.taps.channels, depth(I::OPERANDS));
        let (vector_size, pixel) = (size_of::<I::Vector>(), 4 * channels.min(4 * I::LANES));
        let columns =
            |outputs: usize| (outputs - 1) * horizontal.stride + (horizontal.taps - 1) * horizontal.dilation + 1;
        // Strips may overhang the patch, and staging writes four vectors at a time.
        let stack_len = (columns(patch.xs.len().next_multiple_of(STRIP)) * pixel).div_ceil(vector_size) + 4;
        let (stacks, image) = (self.stacks(I::OPERANDS), patch.image * vertical.input * horizontal.input * channels);
        let window = scratch.window.take::<I::Vector>(stacks * stack_len)?;
        let terms = scratch.segments.take::<Term>(stacks * horizontal.taps)?;

        let (packed, first) =
            (self.taps.data.view::<I::Vector>(), first_channel(patch.vectors.start, channels, I::LANES));
        let zero_point = isa.int_splat(i32::from(self.source.zero_point(image)) + i32::from(unsigned::<I>()));
        let mut vectors = [(0, isa.zero(), &packed[..0]); 4];
        for (vector, index) in vectors.iter_mut().zip(patch.vectors.clone()) {
            let packed = &packed[self.taps.starts[index]..self.taps.starts[index + 1]];
            let start = isa.int_sub(packed[0], isa.int_mul(packed[1], zero_point));
            *vector = (first_channel(index, channels, I::LANES), start, &packed[2..]);
        }
        let scale = if K::SCALES_ROWS { self.source.scale(image) } else { 1.0 };
        let layer_len = (vertical.taps + depth - 1) * horizontal.taps;
        let column_step = if TAPS == 1 { horizontal.stride * pixel } else { pixel };

        // The window is a ring of stacks, and `slot` is that of the next one to stage.
        let (mut staged, mut slot) = (0, 0);
        for line in 0..patch.height {
            let top = line * vertical.stride;
            let (needed, mut count) = (top / depth..(top + vertical.taps).div_ceil(depth), 0);
            for stack in staged.max(needed.start)..needed.end {
                let y = vertical.source(patch.top, stack * depth);
                let to = bytemuck::cast_slice_mut(&mut window[slot * stack_len..][..stack_len]);
                self.stage(isa, image + first, [y, horizontal.source(patch.xs.start, 0)], columns(patch.xs.len()), to);
                (staged, slot) = (stack + 1, if slot + 1 == stacks { 0 } else { slot + 1 });
            }
            for stack in needed {
                let slot = if slot >= staged - stack { slot } else { slot + stacks } - (staged - stack);
                for tap in (0..horizontal.taps).step_by(TAPS) {
                    let weights = (stack * depth + depth - 1 - top) * horizontal.taps + tap;
                    terms[count] =
                        [slot * stack_len * vector_size + tap * horizontal.dilation * pixel, weights * vector_size];
                    count += 1;
                }
            }
            let y = patch.top + line * vertical.dilation;
            let mut target = ((patch.image * vertical.output + y) * horizontal.output + patch.xs.start) * channels;
            let (mut left, mut operands) = (patch.xs.len(), window.as_ptr().cast::<u8>());
            let line = Line { terms: &terms[..count], column_step, layer_len, first, scale };
            while left > 0 {
                let mut vectors = &vectors[..patch.vectors.len()];
                // SAFETY: the window has the columns of whole strips, and each layer the weights of all terms. The
                // outputs lie in this task's part.
                unsafe {
                    // Two vectors give the long way from a sum to a byte more work to overlap with.
                    while const { I::REGISTERS >= 32 }
                        && let Some((pair, rest)) = vectors.split_first_chunk()
                    {
                        self.any_strip::<I, TAPS, STRIDE, 2>(isa, &line, pair, operands, target, left);
                        vectors = rest;
                    }
                    for vector in vectors {
                        self.any_strip::<I, TAPS, STRIDE, 1>(isa, &line, &[*vector], operands, target, left);
                    }
                }
                operands = operands.wrapping_add(STRIP * horizontal.stride * pixel);
                (left, target) = (left.saturating_sub(STRIP), target + STRIP * channels);
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for `strip`.
    #[inline(always)]
    unsafe fn any_strip<I: Isa, const TAPS: usize, const STRIDE: usize, const V: usize>(
        &self,
        isa: I,
        line: &Line,
        vectors: &[Channels<I>; V],
        operands: *const u8,
        target: usize,
        count: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if count > STRIP / 2 {
                self.strip::<I, TAPS, STRIDE, STRIP, V>(isa, line, vectors, operands, target, count);
            } else {
                self.strip::<I, TAPS, STRIDE, { STRIP / 2 }, V>(isa, line, vectors, operands, target, count);
            }
        }
    }

    /// Computes `X` outputs, and stores the first `count` of them from `target` on.
    ///
    /// # Safety
    /// From `operands` on, each term has the columns under them. The outputs are this task's.
    #[inline(always)]
    unsafe fn strip<I: Isa, const TAPS: usize, const STRIDE: usize, const X: usize, const V: usize>(
        &self,
        isa: I,
        line: &Line,
        vectors: &[Channels<I>; V],
        operands: *const u8,
        mut target: usize,
        count: usize,
    ) {
        let (mut sums, channels) = ([[isa.zero(); V]; X], self.taps.channels);
        unroll!(vector in [0 1], {
            if let Some(&(channel, start, weights)) = vectors.get(vector) {
                let (mut own, mut layer) = ([start; X], weights.as_ptr());
                // SAFETY: the caller's promise, and each of the layers has the weights of all terms.
                unsafe {
                    while layer != weights.as_ptr_range().end {
                        for &[stack, row] in line.terms {
                            let (stack, weights) = (operands.add(stack + 4 * (channel - line.first)), layer.byte_add(row));
                            slide::<I, TAPS, STRIDE, X>(isa, stack, line.column_step, *weights.cast(), &mut own);
                        }
                        layer = layer.add(line.layer_len);
                    }
                }
                for x in 0..X {
                    sums[x][vector] = isa.int_to_float(own[x]);
                }
            }
        });
        // Spare rows repeat the last.
        let rows = from_fn(inlined!(|x| {
            let row = Row::new(target, line.scale);
            target = opaque(target + if x + 1 < count { channels } else { 0 });
            row
        }));
        let place = Place { rows: &rows, channels: from_fn(|at| vectors[at].0), width: channels.min(I::LANES) };
        // SAFETY: the caller's promise.
        unsafe { self.out.finish(isa, sums, place) }
    }

    /// Fills `to` with some columns of the stack whose corner is at `[y, x]`. `origin` is the position of the first
    /// channel to stage, in the first pixel of the image.
    #[inline(always)]
    fn stage<I: Isa>(&self, isa: I, origin: usize, [y, x]: [i64; 2], columns: usize, to: &mut [u32]) {
        let ([vertical, horizontal], channels, data) = (self.axes, self.taps.channels, self.source.data);
        let (inside, pixel) = (horizontal.inside(x, 1, columns), channels.min(4 * I::LANES));
        let zero = self.source.zero_point(origin) as u8 ^ unsigned::<I>();
        let (flip, padding) = (isa.byte_splat(self.source.flip ^ unsigned::<I>()), isa.byte_splat(zero));
        // A row in the padding is an empty one.
        let mut rows = [&data[..0]; 4];
        for (index, row) in rows[..depth(I::OPERANDS)].iter_mut().enumerate() {
            let y = y + (index * vertical.dilation) as i64;
            if (0..vertical.input as i64).contains(&y) && !inside.is_empty() {
                *row = &data[origin + (y as usize * horizontal.input + x.max(0) as usize) * channels..];
            }
        }
        // Lanes beyond the patch's channels are staged too, and never used. Few channels are staged as one long pixel.
        let step = channels.max(4 * I::LANES);
        let count = (inside.len() * pixel).div_ceil(4 * I::LANES);
        let blocks = to[inside.start * pixel..][..count * 4 * I::LANES].chunks_exact_mut(4 * I::LANES);
        macro_rules! fill {
            (|$row:ident, $from:ident| $load:expr) => {
                for (index, block) in blocks.enumerate() {
                    let row = inlined!(|$row: usize| {
                        let $from = index * step;
                        if rows[$row].is_empty() { padding } else { isa.xor($load, flip) }
                    });
                    let rows = if I::DOTS_BYTES {
                        [row(0), row(1), row(2), row(3)]
                    } else {
                        [row(0), isa.zero(), row(1), isa.zero()]
                    };
                    block.copy_from_slice(bytemuck::cast_slice(&isa.zip_bytes(rows)));
                }
            };
        }
        if rows.iter().all(|row| row.is_empty() || row.len() >= count.saturating_sub(1) * step + 4 * I::LANES) {
            // SAFETY: the row has a vector for each block.
            fill!(|row, from| unsafe { isa.read(rows[row].as_ptr().add(from)) });
        } else {
            fill!(
                |row, from| leading(&rows[row][from..]).unwrap_or_else(inlined!(|| isa.load_bytes(&rows[row][from..])))
            );
        }
        let word = u32::from_le_bytes(if I::DOTS_BYTES { [zero; 4] } else { [zero, 0, zero, 0] });
        to[..inside.start * pixel].fill(word);
        to[inside.end * pixel..columns * pixel].fill(word);
    }
}

/// What to XOR a signed byte with to make it an operand. Shorts are made by filling up unsigned bytes with zeros.
const fn unsigned<I: Isa>() -> u8 {
    if I::DOTS_BYTES { I::OPERANDS.flip() } else { 0x80 }
}

/// Loads each column of a stack once, and adds its products to every one of `X` outputs that it belongs to.
///
/// # Safety
/// There is a vector for each column under the outputs, `step` bytes apart from `at` on.
#[inline(always)]
unsafe fn slide<I: Isa, const TAPS: usize, const STRIDE: usize, const X: usize>(
    isa: I,
    mut at: *const u8,
    step: usize,
    weights: [I::Vector; TAPS],
    sums: &mut [I::Vector; X],
) {
    unroll!(column in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16], {
        if column < (X - 1) * STRIDE + TAPS {
            // SAFETY: the caller's promise.
            let operands = unsafe { isa.read(at.wrapping_add(step * (column % 3))) };
            for (tap, &weights) in weights.iter().enumerate() {
                let offset = column.wrapping_sub(tap);
                if offset.is_multiple_of(STRIDE) && offset / STRIDE < X {
                    let sum = &mut sums[offset / STRIDE];
                    *sum = isa.pin(isa.dot(operands, weights, *sum));
                }
            }
            // An instruction can add one or two steps to an address at no cost.
            if column % 3 == 2 {
                at = opaque_address(at.wrapping_add(3 * step));
            }
        }
    });
    let _ = at;
}
