//! Weights in the order that the tiles read them.
//!
//! Touching fresh memory costs far more than reordering weights does, and many programs run a model only once. So a
//! layer's first run packs a few panels at a time into scratch memory, and only its second run packs them for good.

use super::filter::{Filter, Order, View};
use super::linear::StoredRows;
use super::weights::{Encoding, Weights};
use crate::buffer::Buffer;
use crate::error::volume;
use crate::isa::{Isa, MAX_LANES, enter, inlined, padded, with_dot_isa};
use crate::{Cpu, Result};
use bytemuck::Pod;
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

/// With more output pixels than this, packing again for each block of them would cost more than packing for good.
const MAX_PIXELS_UNPACKED: usize = 2048;

/// Fewer weights than this stay in cache, where widening them for each block of pixels would be all cost.
const MIN_FLOAT16_WEIGHTS: usize = 16_384;

/// The first channel in vector `index` of `channels`. The last vector overlaps the one before it rather than overhang
/// the end, so only a layer with fewer channels than lanes needs partial loads and stores.
#[inline(always)]
pub(super) fn first_channel(index: usize, channels: usize, lanes: usize) -> usize {
    (index * lanes).min(channels.saturating_sub(lanes))
}

/// A panel is the weights of a vector of output channels, as one run of steps. A step is a vector, with one float or
/// four signed bytes for each channel.
///
/// The inputs that a panel multiplies lie in segments of adjacent elements: a row of the filter, or a single tap if
/// dilation or groups keep taps apart. Zeros pad each segment to whole steps.
pub(super) struct Panels {
    packed: OnceLock<Buffer>,
    /// Those of a layer that is never packed for good.
    pub stored: Option<StoredRows>,
    is_finite: OnceLock<bool>,
    /// Until they are packed, the weights, and whether they have been used.
    unpacked: Mutex<Option<(Weights, bool)>>,
    encoding: Encoding,
    /// Whether each output channel's weights already lie as one row of whole steps.
    in_rows: bool,
    /// Whether a panel would be mostly empty. It then holds each channel's weights in a row of their own.
    pub has_few_outputs: bool,
    /// The instruction set that the panels are packed for.
    pub cpu: Cpu,
    pub lanes: usize,
    pub view: View,
    pub groups: usize,
    /// Output channels of one group.
    pub outputs: usize,
    pub taps_per_segment: usize,
    pub steps_per_segment: usize,
    pub steps: usize,
    /// Of the bytes as they are packed, which is signed.
    pub zero_point: i16,
}

/// Where one run gets its panels.
pub(super) enum Supply<'a> {
    Packed(&'a Buffer),
    Unpacked(Weights),
}

/// Neighbouring panels.
#[derive(Clone, Copy)]
pub(super) struct Run<'a, I: Isa> {
    pub steps: &'a [I::Vector],
    /// Where operands are bytes, the sum of each panel's weights less their zero point.
    pub sums: &'a [I::Vector],
}

impl Panels {
    pub fn new(cpu: Cpu, filter: &Filter, view: View, weights: &Weights, zero_point: i32) -> Result<Self> {
        let (encoding, taps) = (weights.encoding, view.size[0] * view.size[1]);
        let taps_per_segment = if filter.dilation[1] == 1 && filter.groups == 1 { view.size[1] } else { 1 };
        let (segment_len, per_step) = (taps_per_segment * view.inputs, if encoding.size() == 1 { 4 } else { 1 });
        let (outputs, steps_per_segment) = (filter.outputs / filter.groups, segment_len.div_ceil(per_step));
        let (steps, narrow) = (taps / taps_per_segment * steps_per_segment, cpu.for_width(outputs));
        // Up to this many channels, dot products along the inputs beat a panel that is partly empty.
        let few = match encoding.size() {
            1 if narrow.operands().are_bytes() => 0,
            1 => 2,
            _ => 4,
        };
        let has_few_outputs = (1..=few).contains(&outputs) && steps_per_segment >= 8 && steps >= 16;
        let cpu = if per_step == 4 && cpu.operands().are_bytes() && !has_few_outputs { cpu } else { narrow };
        let panels = Self {
            packed: OnceLock::new(),
            stored: StoredRows::suit(filter, weights, zero_point)
                .then(|| StoredRows::new(cpu, filter, weights))
                .transpose()?,
            is_finite: OnceLock::new(),
            unpacked: Mutex::new(Some((weights.clone(), false))),
            encoding,
            in_rows: filter.order == Order::Ohwi && !filter.transposed && segment_len.is_multiple_of(per_step),
            has_few_outputs,
            cpu,
            lanes: cpu.lanes(),
            view,
            groups: filter.groups,
            outputs,
            taps_per_segment,
            steps_per_segment,
            steps,
            zero_point: (zero_point - i32::from(encoding.flip())) as i16,
        };
        volume("packed filter", &[panels.count(), steps + 1, panels.lanes, 4]).map(|_| panels)
    }

    #[inline(always)]
    pub fn per_group(&self) -> usize {
        (self.outputs + self.lanes - 1) >> self.lanes.trailing_zeros()
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.groups * self.per_group()
    }

    /// Once they are packed.
    pub fn bytes(&self) -> usize {
        let packed = self.count() * if self.is_float16() { self.steps / 2 } else { self.steps + 1 } * self.lanes * 4;
        size_of::<Self>() + self.stored.as_ref().map_or(packed, StoredRows::bytes)
    }

    /// Whether the packed weights stay 16 bits wide, two steps in the room of one.
    #[inline(always)]
    pub fn is_float16(&self) -> bool {
        let is_large = self.count() * self.steps * self.lanes >= MIN_FLOAT16_WEIGHTS;
        self.encoding == Encoding::F16 && is_large && self.steps_per_segment.is_multiple_of(2) && !self.has_few_outputs
    }

    /// Some panels as they are packed, if that is in 16 bits.
    #[inline(always)]
    pub fn float16<'a, I: Isa>(&self, supply: &Supply<'a>, panels: Range<usize>) -> Option<&'a [I::Vector]> {
        let (true, Supply::Packed(all)) = (self.is_float16(), supply) else { return None };
        Some(&all.view()[panels.start * self.steps / 2..panels.end * self.steps / 2])
    }

    /// Whether the weights are packed floats, each of which gives zero when multiplied by zero.
    pub fn are_finite(&self) -> bool {
        const EXPONENT: u16 = 0x7C00;
        let scan = |packed: &Buffer| match self.is_float16() {
            true => packed.view::<u16>().iter().fold(true, |all, bits| all & (bits & EXPONENT != EXPONENT)),
            false => packed.view::<f32>().iter().fold(true, |all, weight| all & weight.is_finite()),
        };
        self.packed.get().is_some_and(|packed| *self.is_finite.get_or_init(|| scan(packed)))
    }

    /// Starts a run with this many output pixels.
    pub fn supply(&self, pixels: usize) -> Result<Supply<'_>> {
        if self.packed.get().is_none() {
            let mut unpacked = self.unpacked.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some((weights, used)) = &mut *unpacked {
                if self.stored.is_some() || !std::mem::replace(used, true) && pixels <= MAX_PIXELS_UNPACKED {
                    return Ok(Supply::Unpacked(weights.clone()));
                }
                let (mut packed, rows) = (Buffer::default(), &mut Buffer::default());
                if self.is_float16() {
                    self.pack_float16(weights, &mut packed, rows)?;
                } else {
                    with_dot_isa!(self.cpu, isa => self.pack(isa, weights, 0..self.count(), &mut packed, rows).map(drop))?;
                }
                self.packed.get_or_init(|| packed);
                *unpacked = None;
            }
        }
        Ok(Supply::Packed(self.packed.get_or_init(Buffer::default)))
    }

    /// `panels` counts through all groups. `scratch` is used unless the supply is packed in full width.
    #[inline(always)]
    pub fn get<'a, I: Isa>(
        &self,
        isa: I,
        supply: &'a Supply,
        panels: Range<usize>,
        scratch: &'a mut [Buffer; 2],
    ) -> Result<Run<'a, I>> {
        if let Some(narrow) = self.float16::<I>(supply, panels.clone()) {
            let (steps, narrow) = (scratch[0].take::<I::Vector>(2 * narrow.len())?, bytemuck::cast_slice(narrow));
            enter!(
                isa,
                for (step, &bytes) in steps.iter_mut().zip(narrow) {
                    *step = isa.widen_halves(bytes);
                }
            );
            return Ok(Run { steps, sums: &[] });
        }
        match (supply, scratch) {
            (Supply::Unpacked(weights), [packed, rows]) => self.pack(isa, weights, panels, packed, rows),
            (Supply::Packed(all), _) => Ok(Run {
                steps: &all.view()[panels.start * self.steps..panels.end * self.steps],
                sums: &all.view()[self.count() * self.steps..][panels],
            }),
        }
    }

    /// Fills `packed` with the panels' steps, and then their sums.
    #[inline(never)]
    fn pack<'a, I: Isa>(
        &self,
        isa: I,
        weights: &Weights,
        panels: Range<usize>,
        packed: &'a mut Buffer,
        rows: &mut Buffer,
    ) -> Result<Run<'a, I>> {
        let (steps, sums) =
            packed.take::<I::Vector>(panels.len() * (self.steps + 1))?.split_at_mut(panels.len() * self.steps);
        let (view, size, count) = (&self.view, self.encoding.size(), self.outputs.min(I::LANES));
        let rows_len = count * self.steps * if size == 2 { 2 } else { 4 };
        for ((index, panel), sum) in panels.zip(steps.chunks_exact_mut(self.steps.max(1))).zip(&mut *sums) {
            let weights = self.weights_of(weights, index);
            if size == 4 && view.output_step == 1 && count == I::LANES {
                self.copy_steps::<I>(weights, panel);
                continue;
            }
            let rows = if self.in_rows { &weights[..rows_len] } else { self.gather(weights, rows.take(rows_len)?) };
            enter!(isa, {
                let flip = isa.byte_splat(self.encoding.flip());
                match size {
                    2 => self.arrange(isa, rows, panel, inlined!(|bytes: I::Half| isa.widen_halves(bytes))),
                    _ => self.arrange(isa, rows, panel, inlined!(|bytes: I::Vector| isa.xor(bytes, flip))),
                }
                if I::DOTS_BYTES && size == 1 {
                    let start =
                        isa.int_splat(i32::from(self.zero_point).wrapping_mul(self.steps as i32).wrapping_mul(-4));
                    let add = inlined!(|sum, &step| isa.dot(isa.byte_splat(1), step, sum));
                    *sum = panel.iter().fold(start, add);
                }
            });
        }
        if self.steps == 0 {
            bytemuck::fill_zeroes(sums);
        }
        Ok(Run { steps, sums })
    }

    fn pack_float16(&self, weights: &Weights, packed: &mut Buffer, rows: &mut Buffer) -> Result {
        let (count, len) = (self.outputs.min(self.lanes), self.steps * self.lanes);
        for (index, panel) in packed.take::<[u8; 2]>(self.count() * len)?.chunks_exact_mut(len).enumerate() {
            let (weights, len) = (self.weights_of(weights, index), count * self.steps * 2);
            let rows = if self.in_rows { &weights[..len] } else { self.gather(weights, rows.take(len)?) };
            for (lane, row) in rows.as_chunks().0.chunks_exact(self.steps).enumerate() {
                panel.chunks_exact_mut(self.lanes).zip(row).for_each(|(step, &weight)| step[lane] = weight);
            }
        }
        Ok(())
    }

    /// From a panel's first weight on.
    fn weights_of<'a>(&self, weights: &'a Weights, panel: usize) -> &'a [u8] {
        let first =
            panel / self.per_group() * self.outputs + first_channel(panel % self.per_group(), self.outputs, self.lanes);
        &weights.bytes()[first * self.view.output_step * self.encoding.size()..]
    }

    /// Floats whose output channels are adjacent need no transposing.
    fn copy_steps<I: Isa>(&self, weights: &[u8], panel: &mut [I::Vector]) {
        let view = &self.view;
        for (tap, steps) in panel.chunks_exact_mut(view.inputs).enumerate() {
            let from = view.index(0, tap / view.size[1], tap % view.size[1]);
            for (input, step) in steps.iter_mut().enumerate() {
                *step = bytemuck::pod_read_unaligned(
                    &weights[(from + input * view.input_step) * 4..][..size_of::<I::Vector>()],
                );
            }
        }
    }

    /// Copies the weights of a panel's output channels into one padded row each.
    fn gather<'a>(&self, weights: &[u8], rows: &'a mut [u8]) -> &'a [u8] {
        rows.fill(self.zero_point as u8 ^ self.encoding.flip());
        match self.encoding.size() {
            1 => self.gather_as(weights, rows),
            2 => self.gather_as::<[u8; 2]>(weights.as_chunks().0, rows.as_chunks_mut().0),
            _ => self.gather_as::<[u8; 4]>(weights.as_chunks().0, rows.as_chunks_mut().0),
        }
        rows
    }

    fn gather_as<W: Copy>(&self, weights: &[W], rows: &mut [W]) {
        let (view, row_len) = (&self.view, rows.len() / self.outputs.min(self.lanes));
        let segment_len = row_len / self.steps * self.steps_per_segment;
        for tap in 0..view.size[0] * view.size[1] {
            let to = tap / self.taps_per_segment * segment_len + tap % self.taps_per_segment * view.inputs;
            let from = view.index(0, tap / view.size[1], tap % view.size[1]);
            for (output, row) in rows.chunks_exact_mut(row_len).enumerate() {
                let (row, weights) = (&mut row[to..][..view.inputs], &weights[from + output * view.output_step..]);
                if view.input_step == 1 && view.inputs > 4 {
                    row.copy_from_slice(&weights[..view.inputs]);
                } else {
                    row.iter_mut().enumerate().for_each(|(input, to)| *to = weights[input * view.input_step]);
                }
            }
        }
    }

    /// `decode` makes a vector of words from their stored form.
    #[inline(always)]
    fn arrange<I: Isa, W: Pod>(&self, isa: I, rows: &[u8], panel: &mut [I::Vector], decode: impl Fn(W) -> I::Vector) {
        if !self.has_few_outputs {
            return interleave(isa, rows, panel.len() * size_of::<W>() / I::LANES, panel, decode);
        }
        for (step, bytes) in panel.iter_mut().zip(rows.chunks(size_of::<W>())) {
            *step = decode(padded(bytes));
        }
    }
}

/// Transposes rows of `panel.len()` words, `row_step` bytes apart, up to one for each lane. `decode` makes a vector of
/// words from their stored form.
#[inline(always)]
pub(super) fn interleave<I: Isa, W: Pod>(
    isa: I,
    rows: &[u8],
    row_step: usize,
    panel: &mut [I::Vector],
    decode: impl Fn(W) -> I::Vector,
) {
    let (row_len, size) = (panel.len() * size_of::<W>() / I::LANES, size_of::<W>());
    let rows: [&[u8]; MAX_LANES] =
        std::array::from_fn(|row| &rows[(row * row_step).min(rows.len() - row_len)..][..row_len]);
    let (mut blocks, mut block) = (panel.chunks_exact_mut(I::LANES), [isa.zero(); MAX_LANES]);
    for (index, steps) in blocks.by_ref().enumerate() {
        for row in 0..I::LANES {
            // SAFETY: a row has a word for each step, and any bytes make a `W`.
            block[row] = decode(unsafe { rows[row].as_ptr().cast::<W>().add(index).read_unaligned() });
        }
        isa.transpose(&mut block[..I::LANES]);
        steps.copy_from_slice(&block[..I::LANES]);
    }
    let (rest, mut block) = (blocks.into_remainder(), [isa.zero(); MAX_LANES]);
    if !rest.is_empty() {
        for row in 0..I::LANES {
            block[row] = decode(padded(&rows[row][row_len / size * size..]));
        }
        isa.transpose(&mut block[..I::LANES]);
        rest.copy_from_slice(&block[..rest.len()]);
    }
}
