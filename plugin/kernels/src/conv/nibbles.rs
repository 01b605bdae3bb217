//! Fully connected layers with 4-bit weights, which are multiplied as they are stored.
//!
//! Each row of the input is quantised to bytes over its own range. A block of weights is summed in integers, and the
//! blocks are summed as floats, each with its scale.

use super::dense::MAX_TASK_CYCLES;
use super::dynamic::with_quantized;
use super::output_stage::{Floats, OutputStage, Place, Rescaled, Row};
use super::panels::{first_channel, interleave};
use super::plan::per_channel;
use super::product::{Product, accumulate};
use super::source::{Bytes, Source};
use crate::buffer::Buffer;
use crate::context::Scratch;
use crate::element::Lanes;
use crate::error::{check_length, require, volume};
use crate::isa::{Isa, MAX_LANES, enter, inlined, with_dot_isa};
use crate::{Context, Cpu, Epilogue, Result};
use std::ops::Range;

/// The weights in a lane.
const PER_STEP: usize = 8;
/// No sum of a block this long overflows, even with weights at the top of 16 bits.
const MAX_BLOCK_LEN: usize = 256;
/// How far ahead one row asks for its weights. They are used once, so they come from memory.
const PREFETCH_BYTES: usize = 2048;

/// `[outputs, inputs]` signed weights, two in a byte, the first in its low half.
#[derive(Clone, Copy)]
pub struct Nibbles<'a> {
    pub values: &'a [u8],
    pub outputs: usize,
    pub inputs: usize,
    /// One in all, or one for each output channel.
    pub scales: &'a [f32],
    /// Further `float16` scales, one for each equal part of each row, or none.
    pub block_scales: &'a [u8],
}

impl Nibbles<'_> {
    /// The weights that are summed in integers, if [`NibbleConv`] takes a matrix with so many block scales.
    pub fn block_len(outputs: usize, inputs: usize, block_scales: usize) -> Option<usize> {
        let len = match block_scales {
            0 => (1 << inputs.trailing_zeros().min(8)).min(inputs),
            _ => outputs.checked_mul(inputs)? / block_scales,
        };
        let divides =
            (PER_STEP..=MAX_BLOCK_LEN).contains(&len) && len.is_multiple_of(PER_STEP) && inputs.is_multiple_of(len);
        (divides && outputs >= MAX_LANES && [0, outputs.checked_mul(inputs / len)?].contains(&block_scales))
            .then_some(len)
    }
}

/// Any number of threads may run it at once.
pub struct NibbleConv {
    cpu: Cpu,
    /// For each pair of panels and each block: a vector with the scales of both, and then the steps of each.
    packed: Buffer,
    outputs: usize,
    inputs: usize,
    steps_per_block: usize,
    scales: Vec<f32>,
    bias: Vec<f32>,
    /// What operands of one would make of each channel's sum.
    totals: Vec<f32>,
}

impl NibbleConv {
    pub fn new(cpu: Cpu, weights: Nibbles, bias: Option<&[f32]>) -> Result<Self> {
        let Nibbles { values, outputs, inputs, scales, block_scales } = weights;
        let block_len = Nibbles::block_len(outputs, inputs, block_scales.len() / 2);
        require(
            block_len.is_some(),
            "sizes of 4-bit weights and their scales",
            [outputs, inputs, block_scales.len() / 2],
        )?;
        check_length("filter", values.len(), &[outputs, inputs / 2])?;
        require([1, outputs].contains(&scales.len()), "number of weight scales", scales.len())?;
        bias.map_or(Ok(()), |bias| check_length("bias", bias.len(), &[outputs]))?;
        // A nibble is multiplied where it tops an operand.
        let unit = if cpu.operands().are_bytes() { 1.0 / 16.0 } else { 1.0 / 4096.0 };
        let mut conv = Self {
            cpu,
            packed: Buffer::default(),
            outputs,
            inputs,
            steps_per_block: block_len.unwrap_or(PER_STEP) / PER_STEP,
            scales: per_channel(outputs, |output| unit * scales[output.min(scales.len() - 1)])?,
            bias: per_channel(outputs, |output| bias.map_or(0.0, |bias| bias[output]))?,
            totals: per_channel(outputs, |_| 0.0)?,
        };
        with_dot_isa!(cpu, isa => enter!(isa, conv.pack(isa, weights)))?;
        Ok(conv)
    }

    pub fn packed_bytes(&self) -> usize {
        self.packed.bytes() + 3 * size_of_val(&*self.scales)
    }

    fn pairs(&self) -> usize {
        self.outputs.div_ceil(2 * self.cpu.lanes())
    }

    /// In vectors.
    #[inline(always)]
    fn block_size(&self) -> usize {
        1 + 2 * self.steps_per_block
    }

    #[inline(always)]
    fn blocks(&self) -> usize {
        self.inputs / (self.steps_per_block * PER_STEP)
    }

    #[inline(always)]
    fn pack<I: Isa>(&mut self, isa: I, Nibbles { values, block_scales, .. }: Nibbles) -> Result {
        const ONE: [u8; 2] = half::f16::ONE.to_le_bytes();
        let (pairs, blocks, size, steps) = (self.pairs(), self.blocks(), self.block_size(), self.steps_per_block);
        let (mut panel, row_len, block_scales) = (Buffer::default(), self.inputs / 2, block_scales.as_chunks::<2>().0);
        let panel = panel.take::<I::Vector>(blocks * steps)?;
        let packed = self.packed.take::<I::Vector>(volume("packed filter", &[pairs, blocks, size])?)?;
        for index in 0..2 * pairs {
            let (first, side, mut total) = (first_channel(index, self.outputs, I::LANES), index % 2, isa.zero());
            let rows = &values[first * row_len..][..I::LANES * row_len];
            interleave(isa, rows, row_len, panel, inlined!(|words: I::Vector| shuffle(isa, words)));
            let pair = packed[index / 2 * blocks * size..][..blocks * size].chunks_exact_mut(size);
            for (at, (block, own)) in pair.zip(panel.chunks_exact(steps)).enumerate() {
                block[1 + side * steps..][..steps].copy_from_slice(own);
                let scales =
                    &mut bytemuck::cast_slice_mut::<_, [u8; 2]>(&mut block[..1])[side * I::LANES..][..I::LANES];
                for (lane, scale) in scales.iter_mut().enumerate() {
                    *scale = block_scales.get((first + lane) * blocks + at).copied().unwrap_or(ONE);
                }
                if I::DOTS_BYTES {
                    let mut sum = isa.zero();
                    for (&step, word) in own.iter().flat_map(|step| [(step, 0), (step, 1)]) {
                        sum = isa.dot(isa.byte_splat(1), NibbleProduct::<2>.weights(isa, step, word), sum);
                    }
                    total = isa.mul_add(isa.int_to_float(sum), block_scale(isa, block[0], side), total);
                }
            }
            f32::fill(isa, &mut self.totals[first..][..I::LANES], inlined!(|_, _| total));
        }
        Ok(())
    }

    /// The context keeps a buffer of a quarter of the input's size.
    pub fn run(&self, context: &mut Context, input: &[f32], epilogue: &Epilogue, output: &mut [f32]) -> Result {
        let rows = input.len() / self.inputs;
        check_length("input", input.len(), &[rows, self.inputs])?;
        check_length("output", output.len(), &[rows, self.outputs])?;
        let out =
            Rescaled { scales: &self.scales, bias: &self.bias, then: Floats::new(output, self.outputs, epilogue)? };
        // The last pair may overlap the one before it, so the two stay in one task.
        let (units, band) = ((self.pairs() - 1).max(1), (200_000 / self.inputs).clamp(12, 132).min(rows.max(1)));
        let (bands, cycles) = (rows.div_ceil(band), (self.outputs * self.inputs / 48).saturating_mul(band + 1));
        with_quantized(context, input, rows, None, |context, source| {
            let threads = context.threads_for(cycles.saturating_mul(bands));
            let shares = cycles.div_ceil(MAX_TASK_CYCLES).next_multiple_of(threads).min(units);
            context.for_tasks(threads, bands * shares, &|task, scratch| {
                let (top, share) = (task / shares * band, task % shares);
                let pairs = units * share / shares..if share + 1 == shares { self.pairs() } else { units * (share + 1) / shares };
                let rows = top..rows.min(top + band);
                // SAFETY: the lengths are checked, and no other task has these channels of these rows.
                with_dot_isa!(self.cpu, isa => enter!(isa, unsafe { self.task(isa, source, rows, pairs, &out, scratch) }))
            })
        })
    }

    /// # Safety
    /// The output stage has these rows, and no other thread uses these pairs' channels of them.
    #[inline(always)]
    unsafe fn task<I: Isa>(
        &self,
        isa: I,
        source: &Bytes,
        rows: Range<usize>,
        pairs: Range<usize>,
        out: &Rescaled,
        scratch: &mut Scratch,
    ) -> Result {
        let (row_len, tall) = (self.inputs * Bytes::operand_size::<I>(), if I::REGISTERS >= 32 { 6 } else { 4 });
        let window = scratch.window.take::<u8>(rows.len() * row_len)?;
        source.stage(isa, rows.start * self.inputs, window);
        // Spare rows repeat the last.
        let table = scratch.rows.take::<Row>(rows.len() + tall)?;
        for (index, row) in table.iter_mut().enumerate() {
            let index = index.min(rows.len() - 1);
            let at = (rows.start + index) * self.inputs;
            *row = Row::new((rows.start + index) * self.outputs, source.scale(at)).reading(index * row_len);
            row.zero_point = source.zero::<I>(at);
        }
        let (whole, operands) = (
            if rows.len() % tall > 2 { rows.len().next_multiple_of(tall) } else { rows.len() / tall * tall },
            window.as_ptr(),
        );
        let (many, few) = (&table[..whole], &table[whole.min(rows.len())..rows.len()]);
        // SAFETY: the window has all rows, and the caller's promise.
        unsafe {
            if many.is_empty() {
                self.tiles::<I, 1>(isa, operands, few, pairs, out);
                return Ok(());
            }
            for pair in pairs {
                if const { I::REGISTERS >= 32 } {
                    self.tiles::<I, 6>(isa, operands, many, pair..pair + 1, out);
                } else {
                    self.tiles::<I, 4>(isa, operands, many, pair..pair + 1, out);
                }
                self.tiles::<I, 1>(isa, operands, few, pair..pair + 1, out);
            }
        }
        Ok(())
    }

    /// # Safety
    /// Each row's source is a whole row of operands, and its target is as `task` requires.
    #[inline(always)]
    unsafe fn tiles<I: Isa, const R: usize>(
        &self,
        isa: I,
        operands: *const u8,
        rows: &[Row],
        pairs: Range<usize>,
        out: &Rescaled,
    ) {
        enter!(isa, {
            let (size, steps, pair_len) = (self.block_size(), self.steps_per_block, self.blocks() * self.block_size());
            let block_bytes = steps * PER_STEP * Bytes::operand_size::<I>();
            for pair in pairs {
                let packed = &self.packed.view::<I::Vector>()[pair * pair_len..][..pair_len];
                let channels = [0, 1].map(|side| first_channel(2 * pair + side, self.outputs, I::LANES));
                let tiles = rows.as_chunks::<R>().0;
                for (index, rows) in tiles.iter().enumerate() {
                    let windows = std::array::from_fn(|row| operands.wrapping_add(rows[row].source));
                    let (mut totals, mut at) = ([[isa.zero(); 2]; R], 0);
                    for block in packed.chunks_exact(size) {
                        if index + 1 == tiles.len() {
                            let ahead = block.as_ptr().wrapping_byte_add(if R == 1 {
                                PREFETCH_BYTES
                            } else {
                                size_of_val(packed)
                            });
                            (0..size_of_val(block))
                                .step_by(64)
                                .for_each(|line| isa.prefetch(ahead.wrapping_byte_add(line)));
                        }
                        let (mut sums, bytes, step) = ([[isa.zero(); 2]; R], at..at + block_bytes, block[1..].as_ptr());
                        // SAFETY: each row has the operands of all blocks, and this one has the steps of both panels.
                        unsafe {
                            if I::DOTS_BYTES {
                                accumulate(isa, &mut NibbleProduct::<2>, &windows, bytes, step, steps, &mut sums);
                            } else {
                                accumulate(isa, &mut NibbleProduct::<4>, &windows, bytes, step, steps, &mut sums);
                            }
                        }
                        for side in 0..2 {
                            let scale = block_scale(isa, block[0], side);
                            for row in 0..R {
                                totals[row][side] =
                                    isa.mul_add(isa.int_to_float(sums[row][side]), scale, totals[row][side]);
                            }
                        }
                        at += block_bytes;
                    }
                    for side in 0..if I::DOTS_BYTES { 2 } else { 0 } {
                        let total = f32::load(isa, &self.totals[channels[side]..][..I::LANES]);
                        for row in 0..R {
                            totals[row][side] =
                                isa.mul_add(isa.splat(-rows[row].zero_point as f32), total, totals[row][side]);
                        }
                    }
                    // SAFETY: the caller's promise.
                    unsafe { out.finish(isa, totals, Place { rows, channels, width: I::LANES }) }
                }
            }
        })
    }
}

#[inline(always)]
fn block_scale<I: Isa>(isa: I, both: I::Vector, side: usize) -> I::Vector {
    isa.widen_halves(bytemuck::cast::<_, [I::Half; 2]>(both)[side])
}

/// Reorders each lane's nibbles so that those of one word of operands lie an operand's width apart.
#[inline(always)]
fn shuffle<I: Isa>(isa: I, mut words: I::Vector) -> I::Vector {
    let [bytes, nibbles] = [(8, 0x0000_FF00), (4, 0x00F0_00F0)];
    for (distance, mask) in if I::DOTS_BYTES { [bytes, nibbles] } else { [nibbles, bytes] } {
        let change = isa.and(isa.xor(words, isa.int_shift_right(words, distance)), isa.int_splat(mask));
        words = isa.xor(words, isa.xor(change, isa.int_shift_left(change, distance)));
    }
    words
}

/// Nibbles, for so many words of operands, that are moved to the top of a byte or a short in registers.
#[derive(Clone, Copy)]
struct NibbleProduct<const WORDS: usize>;

impl<const WORDS: usize> Product for NibbleProduct<WORDS> {
    const WORDS: usize = WORDS;

    #[inline(always)]
    fn weights<I: Isa>(self, isa: I, step: I::Vector, word: usize) -> I::Vector {
        let tops: u32 = if WORDS == 2 { 0xF0F0_F0F0 } else { 0xF000_F000 };
        isa.and(isa.int_shift_left(step, 4 * (WORDS - 1 - word) as i32), isa.int_splat(tops as i32))
    }
}
