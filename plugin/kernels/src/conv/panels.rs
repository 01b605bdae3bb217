//! Weights in the order that the tiles read them.

use super::filter::{Filter, View};
use crate::buffer::{Buffer, grow};
use crate::element::Lanes;
use crate::error::volume;
use crate::isa::{Isa, LANES, vectorized};
use crate::{Cpu, Element, Result};
use bytemuck::{cast_slice, cast_slice_mut};

/// One vector of weights: for each of eight output channels, one float or four signed bytes.
pub(super) type Step = [f32; LANES];

/// The first of the eight channels in vector `index` of `channels`. The last vector overlaps the one before it rather
/// than overhang the end, so only a layer with fewer than eight channels needs partial loads and stores.
#[inline(always)]
pub(super) fn first_channel(index: usize, channels: usize) -> usize {
    (index * LANES).min(channels.saturating_sub(LANES))
}

/// A panel is the weights of eight output channels, as one run of steps.
///
/// The inputs that a panel multiplies lie in segments of adjacent elements: a row of the filter, or a single tap if
/// dilation or groups keep taps apart. Zeros pad each segment to whole steps.
pub(super) struct Panels {
    data: Buffer,
    /// Where operands are bytes, the sum of each panel's weights less their zero point.
    sums: Buffer,
    /// The instruction set that the panels are packed for.
    pub cpu: Cpu,
    pub size: [usize; 2],
    pub inputs: usize,
    pub groups: usize,
    /// Output channels of one group.
    pub outputs: usize,
    pub taps_per_segment: usize,
    pub steps_per_segment: usize,
    pub steps: usize,
    /// Of the bytes as they are stored, which is signed.
    pub zero_point: i16,
}

impl Panels {
    /// `zero` is the weight that stands for zero.
    pub fn pack<W: Element>(cpu: Cpu, filter: &Filter, view: &View, weights: &[W], zero: W) -> Result<Self> {
        let taps_per_segment = if filter.dilation[1] == 1 && filter.groups == 1 { view.size[1] } else { 1 };
        let steps_per_segment = (taps_per_segment * view.inputs * size_of::<W>()).div_ceil(4);
        let steps = view.size[0] * view.size[1] / taps_per_segment * steps_per_segment;
        let mut panels = Self {
            data: Buffer::default(),
            sums: Buffer::default(),
            cpu,
            size: view.size,
            inputs: view.inputs,
            groups: filter.groups,
            outputs: filter.outputs / filter.groups,
            taps_per_segment,
            steps_per_segment,
            steps,
            zero_point: i16::from((bytemuck::bytes_of(&zero)[0] ^ W::FLIP) as i8),
        };
        let mut data = Buffer::default();
        let packed = data.take::<Step>(volume("packed filter", &[filter.groups, panels.per_group(), steps])?)?;
        let row_len = steps * 4 / size_of::<W>();
        let in_place = view.output_step == row_len && view.input_step == 1 && !filter.transposed;
        let in_place =
            in_place && row_len == view.size[0] * view.size[1] * view.inputs && filter.order == super::Order::Ohwi;
        let mut gathered = Vec::new();
        for (index, panel) in packed.chunks_exact_mut(steps.max(1)).enumerate() {
            let (first, count) = (panels.first_output(index), panels.outputs.min(LANES));
            let rows = if in_place {
                &weights[first * row_len..][..count * row_len]
            } else {
                grow(&mut gathered, count * row_len, zero)?;
                panels.gather(view, &weights[first * view.output_step..], count, &mut gathered);
                &gathered
            };
            if size_of::<W>() == 4 && panels.is_thin() {
                panel.as_flattened_mut()[..rows.len()].copy_from_slice(cast_slice(rows));
            } else {
                vectorized!(cpu, isa => interleave(isa, cast_slice(rows), W::FLIP, panel));
            }
        }
        panels.data = data;
        if size_of::<W>() == 1 {
            vectorized!(cpu, isa => panels.sum_weights(isa))?;
        }
        Ok(panels)
    }

    #[inline(always)]
    fn sum_weights<I: Isa>(&mut self, isa: I) -> Result {
        if I::DOTS_BYTES {
            let start = isa.int_splat(i32::from(self.zero_point).wrapping_mul(self.steps as i32).wrapping_mul(-4));
            let sums = self.sums.take::<Step>(self.groups * self.per_group())?;
            for (sum, panel) in sums.iter_mut().zip(self.data.view::<Step>().chunks_exact(self.steps.max(1))) {
                let add = |sum, &step| isa.dot(isa.int_splat(0x0101_0101), bytemuck::cast(step), sum);
                *sum = isa.lanes(panel.iter().fold(start, add));
            }
        }
        Ok(())
    }

    /// The sums of one group's panels, from its panel `first` on. Empty unless operands are bytes.
    #[inline(always)]
    pub fn sums(&self, group: usize, first: usize) -> &[Step] {
        self.sums.view().get(group * self.per_group() + first..).unwrap_or(&[])
    }

    /// Copies the weights of `count` output channels into one padded row each.
    fn gather<W: Element>(&self, view: &View, weights: &[W], count: usize, rows: &mut [W]) {
        let (row_len, segment_len) = (rows.len() / count, self.steps_per_segment * 4 / size_of::<W>());
        for tap in 0..view.size[0] * view.size[1] {
            let to = tap / self.taps_per_segment * segment_len + tap % self.taps_per_segment * view.inputs;
            let from = view.index(0, tap / view.size[1], tap % view.size[1]);
            for output in 0..count {
                let (row, weights) = (&mut rows[output * row_len + to..], &weights[from + output * view.output_step..]);
                if view.input_step == 1 {
                    row[..view.inputs].copy_from_slice(&weights[..view.inputs]);
                } else {
                    (0..view.inputs).for_each(|input| row[input] = weights[input * view.input_step]);
                }
            }
        }
    }

    /// Whether a panel of floats would be mostly empty. It then holds each channel's weights in a row of their own.
    #[inline(always)]
    pub fn is_thin(&self) -> bool {
        self.outputs <= LANES / 2 && self.steps_per_segment >= LANES && self.steps >= 2 * LANES
    }

    pub fn per_group(&self) -> usize {
        self.outputs.div_ceil(LANES)
    }

    fn first_output(&self, panel: usize) -> usize {
        panel / self.per_group() * self.outputs + first_channel(panel % self.per_group(), self.outputs)
    }

    /// `count` panels of one group, from its panel `first` on.
    #[inline(always)]
    pub fn get(&self, group: usize, first: usize, count: usize) -> &[Step] {
        &self.data.view()[(group * self.per_group() + first) * self.steps..][..count * self.steps]
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.data.bytes() + self.sums.bytes()
    }
}

/// Transposes up to eight rows of `panel.len()` 32-bit words, and XORs each byte with `flip`.
#[inline(always)]
pub(super) fn interleave<I: Isa>(isa: I, rows: &[u8], flip: u8, panel: &mut [Step]) {
    let (row_len, flips) = (panel.len() * 4, isa.int_splat(i32::from_ne_bytes([flip; 4])));
    let (blocks, rest) = panel.as_chunks_mut::<LANES>();
    let last_row = rows.len() - row_len;
    for (index, steps) in blocks.iter_mut().enumerate() {
        let mut block = [flips; LANES];
        for (row, vector) in block.iter_mut().enumerate() {
            let words = &rows[(row * row_len).min(last_row) + index * 32..][..32];
            *vector = isa.xor(bytemuck::pod_read_unaligned(words), flips);
        }
        *steps = bytemuck::cast(isa.transpose(block));
    }
    for (index, step) in (blocks.len() * LANES..).zip(rest) {
        for (row, word) in cast_slice_mut::<f32, [u8; 4]>(step).iter_mut().enumerate() {
            word.copy_from_slice(&rows[(row * row_len).min(last_row) + index * 4..][..4]);
        }
        *step = isa.lanes(isa.xor(f32::load(isa, step), flips));
    }
}
