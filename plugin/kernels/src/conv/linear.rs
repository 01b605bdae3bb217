//! A large fully connected layer, multiplied as the model stores it: a row of weights for each output channel.
//!
//! A packed copy would double the model's memory, so the two sides of the product change places. The pixels are
//! transposed into panels, a pixel to a lane, the tiles broadcast weights, and their sums are transposed back.
//! A few pixels that would leave a panel mostly empty take dot products along the rows instead.

use super::dense::{Dense, MAX_TASK_CYCLES};
use super::filter::{Filter, Order};
use super::outliers;
use super::output_stage::{OutputStage, Place, Row};
use super::panels::{first_channel, interleave};
use super::plan::per_channel;
use super::product::{Transposed, accumulate};
use super::source::{Source, with_isa_for};
use super::tile::tile_height;
use super::weights::{Encoding, Weights};
use crate::buffer::{Buffer, reserve};
use crate::context::{Scratch, TASK_CYCLES};
use crate::element::Lanes;
use crate::isa::{Isa, MAX_LANES, enter, inlined, opaque_address, padded, vectorized};
use crate::{Context, Cpu, Result, transpose};
use std::ops::Range;
use std::slice;
use std::sync::Arc;

/// The panels of so many pixels exist at a time.
const MAX_BLOCK_PIXELS: usize = 240;
/// A task reads each panel for so many output channels, unless that is too little work.
const TASK_CHANNELS: usize = 96;
/// Dot products read so many parts of the weights at once.
const STREAMS: usize = 4;

pub(super) struct StoredRows {
    pub weights: Weights,
    /// For bytes, the bits of each row's sum.
    sums: Vec<f32>,
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    has_few_outliers: bool,
}

impl StoredRows {
    pub fn suit(filter: &Filter, weights: &Weights, zero_point: i32) -> bool {
        let is_matrix = *filter == Filter::fully_connected(Order::Ohwi, filter.outputs, filter.inputs);
        let is_plain = matches!(weights.encoding, Encoding::F32 | Encoding::I8) && zero_point == 0;
        let is_whole = filter.outputs >= MAX_LANES && filter.inputs > 0 && filter.inputs.is_multiple_of(4);
        weights.stay_in_place && is_matrix && is_plain && is_whole
    }

    /// A copy in rows of a matrix of bytes that has a column for each output channel, if that copy would suit. It takes
    /// no more room than panels do.
    pub fn from_columns(cpu: Cpu, filter: &Filter, weights: &Weights, zero_point: i32) -> Result<Option<Weights>> {
        let (&Filter { order, inputs, outputs, .. }, mut rows) = (filter, Vec::new());
        let in_rows = Filter { order: Order::Ohwi, ..*filter };
        if (order, weights.encoding) != (Order::Hwio, Encoding::I8) || !Self::suit(&in_rows, weights, zero_point) {
            return Ok(None);
        }
        reserve(&mut rows, weights.bytes().len())?;
        rows.resize(weights.bytes().len(), 0);
        transpose(cpu, [inputs, outputs], weights.bytes(), outputs, &mut rows, inputs)?;
        Ok(Some(Weights { bytes: Arc::new(rows), ..*weights }))
    }

    pub fn new(cpu: Cpu, filter: &Filter, weights: &Weights) -> Result<Self> {
        let sum = |output: usize| {
            let row = &weights.bytes()[output * filter.inputs..][..filter.inputs];
            let add = inlined!(|sum: i32, &byte: &u8| sum.wrapping_add((byte as i8).into()));
            f32::from_bits(vectorized!(cpu, isa => row.iter().fold(0, add)) as u32)
        };
        let sums = per_channel(if weights.encoding == Encoding::I8 { filter.outputs } else { 0 }, sum)?;
        let has_few_outliers = weights.encoding == Encoding::I8 && outliers::are_few(weights.bytes());
        Ok(Self { weights: weights.clone(), sums, has_few_outliers })
    }

    pub fn bytes(&self) -> usize {
        self.sums.len() * 4
    }
}

/// Some pixels, ready to multiply.
struct Block<'a, I: Isa> {
    /// The first of them.
    start: usize,
    /// How many are in panels.
    in_panels: usize,
    panels: &'a [I::Vector],
    /// The operands of each of the others, padded with zeros to whole vectors.
    loose: &'a [I::Vector],
}

impl<S: Source, K: OutputStage> Dense<'_, S, K> {
    /// # Safety
    /// As for [`Dense::run`]. The axes are identities, pixels follow each other in the output, and the rows are those
    /// of the layer's filter.
    pub(super) unsafe fn linear(&self, context: &mut Context, rows: &StoredRows) -> Result {
        let mut shared = std::mem::take(&mut context.operands);
        let result = match context.cpu().0 {
            #[cfg(target_arch = "x86_64")]
            crate::isa::Level::Avx2(isa) if S::INTEGER && rows.has_few_outliers && self.pixels() >= 2 * MAX_LANES => {
                Linear { isa: isa.saturating(), layer: self, rows }.run(context, &mut shared)
            }
            _ => with_isa_for!(S, context.cpu(), isa => Linear { isa, layer: self, rows }.run(context, &mut shared)),
        };
        context.operands = shared;
        result
    }

    fn pixels(&self) -> usize {
        self.batch * self.axes[0].output * self.axes[1].output
    }
}

struct Linear<'a, I, S, K> {
    isa: I,
    layer: &'a Dense<'a, S, K>,
    rows: &'a StoredRows,
}

impl<I: Isa, S: Source, K: OutputStage> Linear<'_, I, S, K> {
    /// The 32-bit words in the operands of one pixel.
    #[inline(always)]
    fn steps(&self) -> usize {
        self.layer.channels * S::operand_size::<I>() / 4
    }

    fn run(&self, context: &mut Context, shared: &mut Buffer) -> Result {
        let (layer, steps) = (self.layer, self.steps());
        let (pixels, outputs) = (layer.pixels(), layer.panels.outputs);
        let loose = Some(pixels % I::LANES).filter(|&rest| rest <= I::LANES / 3 && !I::SATURATES).unwrap_or(0);
        let panels = (pixels - loose).div_ceil(I::LANES);
        let blocks = panels.div_ceil((MAX_BLOCK_PIXELS / I::LANES).min(MAX_TASK_CYCLES / TASK_CHANNELS / steps).max(1));
        let block_len = panels.div_ceil(blocks.max(1)).max(1) * I::LANES;
        for start in (0..(pixels - loose).max(1)).step_by(block_len) {
            let end = (start + block_len).min(pixels - loose);
            let block = self.stage(context, start..end, if end + loose == pixels { loose } else { 0 }, shared)?;
            let channel_cycles = block.panels.len() + block.loose.len();
            let threads = context.threads_for(outputs.saturating_mul(channel_cycles));
            // Tasks take whole tiles and whole vectors of channels, and the last all that are left.
            let unit = if I::LANES.is_multiple_of(tile_height::<I>()) { I::LANES } else { 3 * I::LANES };
            let (units, share) = ((outputs / unit).max(1), TASK_CHANNELS.max(TASK_CYCLES / channel_cycles));
            let tasks = outputs.div_ceil(share).next_multiple_of(threads).min(units);
            let first = |task: usize| if task == tasks { outputs } else { units * task / tasks * unit };
            context
                .for_tasks(threads, tasks, &|task, scratch| self.task(&block, first(task)..first(task + 1), scratch))?;
            if end + loose < pixels {
                context.check_deadline()?;
            }
        }
        Ok(())
    }

    /// Stages `pixels` in panels, and the `loose` ones after them.
    fn stage<'b>(
        &self,
        context: &mut Context,
        pixels: Range<usize>,
        loose: usize,
        shared: &'b mut Buffer,
    ) -> Result<Block<'b, I>> {
        let (isa, source, inputs, steps) = (self.isa, self.layer.source, self.layer.channels, self.steps());
        let (panels_len, loose_len) = (pixels.len().div_ceil(I::LANES) * steps, steps.div_ceil(I::LANES));
        let (panels, others) = shared.take::<I::Vector>(panels_len + loose * loose_len)?.split_at_mut(panels_len);
        context.for_chunks_with_scratch(panels, steps, 6 * steps, |first, panels, scratch| {
            enter!(isa, {
                for (index, panel) in (first..).zip(panels.chunks_exact_mut(steps)) {
                    let top = pixels.start + index * I::LANES;
                    let height = (pixels.end - top).min(I::LANES);
                    let rows: &[u8] = match source.operands() {
                        Some(floats) => bytemuck::cast_slice(&floats[top * inputs..][..height * inputs]),
                        None => {
                            let window = scratch.window.take(height * steps * 4)?;
                            source.stage(isa, top * inputs, window);
                            window
                        }
                    };
                    interleave(isa, rows, steps * 4, panel, |words: I::Vector| words);
                }
                Ok(())
            })
        })?;
        enter!(isa, {
            for (pixel, operands) in (pixels.end..).zip(others.chunks_exact_mut(loose_len)) {
                operands[loose_len - 1] = isa.zero();
                source.stage(isa, pixel * inputs, &mut bytemuck::cast_slice_mut(operands)[..steps * 4]);
            }
        });
        Ok(Block { start: pixels.start, in_panels: pixels.len(), panels, loose: others })
    }

    /// Computes at least a vector of `channels` for every pixel of the block.
    fn task(&self, block: &Block<I>, channels: Range<usize>, scratch: &mut Scratch) -> Result {
        let (isa, steps) = (self.isa, self.steps());
        let row_len = self.layer.channels * self.rows.weights.encoding.size();
        let stored = &self.rows.weights.bytes()[channels.start * row_len..channels.end * row_len];
        if !block.panels.is_empty() {
            let widens = S::INTEGER && !I::DOTS_BYTES;
            let (weights, outliers) = match (widens, I::SATURATES) {
                (true, _) => (self.widen(stored, &mut scratch.panel)?, &[][..]),
                (_, true) => outliers::split(isa, stored, steps, &mut scratch.panel, &mut scratch.packing)?,
                _ => (stored, &[][..]),
            };
            // On their way from memory, weights are fetched one tile ahead, or one task if they are copied.
            let tile = tile_height::<I>() * row_len;
            let next = stored.as_ptr().wrapping_add(if widens || I::SATURATES { stored.len() } else { tile });
            let sums = scratch.rows.take::<[I::Vector; 2]>(channels.len().next_multiple_of(tile_height::<I>()))?;
            for (index, pair) in block.panels.chunks(2 * steps).enumerate() {
                let product = Transposed::new(next, if index == 0 { tile / steps } else { 0 });
                match (I::REGISTERS >= 32, pair.len() > steps) {
                    (true, true) => enter!(isa, self.multiply::<8, 2>(product, weights, pair, sums)),
                    (true, false) => enter!(isa, self.multiply::<8, 1>(product, weights, pair, sums)),
                    (false, true) => enter!(isa, self.multiply::<6, 2>(product, weights, pair, sums)),
                    (false, false) => enter!(isa, self.multiply::<6, 1>(product, weights, pair, sums)),
                }
                match (I::SATURATES, pair.len() > steps) {
                    (true, true) => enter!(isa, outliers::add::<I, 2>(isa, outliers, pair, sums)),
                    (true, false) => enter!(isa, outliers::add::<I, 1>(isa, outliers, pair, sums)),
                    (false, _) => {}
                }
                let [top, end] = [index, index + 1].map(|at| block.start + (2 * at * I::LANES).min(block.in_panels));
                enter!(isa, self.transpose_back(sums, top..end, &channels));
            }
        }
        let loose = block.loose.chunks_exact(steps.div_ceil(I::LANES));
        for (pixel, operands) in (block.start + block.in_panels..).zip(loose) {
            let sums = scratch.rows.take::<I::Vector>(channels.len().div_ceil(I::LANES))?;
            enter!(isa, self.dot_products(operands, stored, sums));
            enter!(isa, {
                let row = [self.row(pixel)];
                for (vector, &sum) in sums.iter().enumerate() {
                    self.finish([sum], &row, channels.start + first_channel(vector, channels.len(), I::LANES));
                }
            });
        }
        Ok(())
    }

    /// Bytes as 16-bit integers.
    fn widen<'b>(&self, stored: &[u8], buffer: &'b mut Buffer) -> Result<&'b [u8]> {
        let (isa, shorts) = (self.isa, buffer.take::<I::Vector>(stored.len().div_ceil(2 * I::LANES))?);
        enter!(isa, {
            for (to, bytes) in shorts.iter_mut().zip(stored.chunks(2 * I::LANES)) {
                *to = isa.widen_to_pairs(padded(bytes), 0, 0);
            }
        });
        Ok(&bytemuck::cast_slice(shorts)[..2 * stored.len()])
    }

    /// Fills `sums[channel][panel]`, which has room for whole tiles.
    #[inline(always)]
    fn multiply<const R: usize, const V: usize>(
        &self,
        mut product: Transposed<S>,
        weights: &[u8],
        panels: &[I::Vector],
        sums: &mut [[I::Vector; 2]],
    ) {
        let (isa, steps) = (self.isa, self.steps());
        let (panels, last) = (&panels[..V * steps], weights.len() / (4 * steps) - 1);
        for (index, sums) in sums.as_chunks_mut::<R>().0.iter_mut().enumerate() {
            let row =
                |row: usize| opaque_address(weights.as_ptr().wrapping_add((index * R + row).min(last) * 4 * steps));
            let (rows, mut tile) = (std::array::from_fn(row), [[isa.zero(); V]; R]);
            // SAFETY: each row is one of the weights' and has `steps` words, and each panel as many steps.
            unsafe { accumulate(isa, &mut product, &rows, 0..4 * steps, panels.as_ptr(), steps, &mut tile) };
            for row in 0..R {
                for panel in 0..V {
                    sums[row][panel] = tile[row][panel];
                }
            }
        }
    }

    #[inline(always)]
    fn transpose_back(&self, sums: &[[I::Vector; 2]], pixels: Range<usize>, channels: &Range<usize>) {
        let isa = self.isa;
        for (panel, top) in pixels.clone().step_by(I::LANES).enumerate() {
            let rows: [Row; MAX_LANES] = std::array::from_fn(|row| self.row((top + row).min(pixels.end - 1)));
            for vector in 0..channels.len().div_ceil(I::LANES) {
                let (first, mut square) = (first_channel(vector, channels.len(), I::LANES), [isa.zero(); MAX_LANES]);
                let sums = &sums[first..][..I::LANES];
                for lane in 0..I::LANES {
                    square[lane] = sums[lane][panel % 2];
                }
                isa.transpose(&mut square[..I::LANES]);
                let (rows, square) = (rows.as_chunks::<8>().0, square.as_chunks::<8>().0);
                self.finish(square[0], &rows[0], channels.start + first);
                if I::LANES > 8 && top + 8 < pixels.end {
                    self.finish(square[1], &rows[1], channels.start + first);
                }
            }
        }
    }

    /// Fills `totals` with the products of one pixel, a vector of the `stored` rows at a time.
    #[inline(always)]
    fn dot_products(&self, operands: &[I::Vector], stored: &[u8], totals: &mut [I::Vector]) {
        let (isa, row_len) = (self.isa, self.layer.channels * if S::INTEGER { 1 } else { 4 });
        // The bytes of weights that a vector of operands meets.
        let stride = if S::INTEGER && !I::DOTS_BYTES { 2 * I::LANES } else { 4 * I::LANES };
        let decode = inlined!(|bytes: &[u8]| match S::INTEGER && !I::DOTS_BYTES {
            true => isa.widen_to_pairs(padded(bytes), 0, 0),
            false if bytes.len() < stride => isa.load_bytes(bytes),
            false => padded(bytes),
        });
        let mul_add = inlined!(|a, b, sum| if S::INTEGER { isa.dot(a, b, sum) } else { isa.mul_add(a, b, sum) });
        let add = inlined!(|a, b| if S::INTEGER { isa.int_add(a, b) } else { isa.add(a, b) });
        let (channels, per_stream) = (stored.len() / row_len, totals.len().div_ceil(STREAMS));
        let (whole, last) = operands.split_at(row_len / stride);
        // Each stream runs straight through its own part of the weights, which keeps the most reads in flight.
        for vector in 0..per_stream {
            let (mut starts, mut sums) = ([stored.as_ptr(); STREAMS], [[isa.zero(); MAX_LANES]; STREAMS]);
            for stream in 0..STREAMS {
                let first = first_channel(stream * per_stream + vector, channels, I::LANES);
                starts[stream] = stored[first * row_len..][..I::LANES * row_len].as_ptr();
            }
            for lane in 0..I::LANES {
                let mut own = [isa.zero(); STREAMS];
                let mut add_products = inlined!(|at: usize, len: usize, operand| for stream in 0..STREAMS {
                    let from = starts[stream].wrapping_add(lane * row_len + at * stride);
                    // SAFETY: a stream has a row for each lane, and these bytes lie within one.
                    own[stream] = mul_add(operand, decode(unsafe { slice::from_raw_parts(from, len) }), own[stream]);
                });
                for (at, &operand) in whole.iter().enumerate() {
                    add_products(at, stride, operand);
                }
                if let [operand] = *last {
                    add_products(whole.len(), row_len % stride, operand);
                }
                for stream in 0..STREAMS {
                    sums[stream][lane] = own[stream];
                }
            }
            for (total, sums) in totals[vector..].iter_mut().step_by(per_stream).zip(&mut sums) {
                *total = isa.totals(&mut sums[..I::LANES], add);
            }
        }
    }

    #[inline(always)]
    fn row(&self, pixel: usize) -> Row {
        let (layer, at) = (self.layer, pixel * self.layer.channels);
        let row = Row::new(pixel * layer.panels.outputs, layer.source.scale(at));
        Row { zero_point: layer.source.zero::<I>(at), ..row }
    }

    /// Stores a vector of channels, from `channel` on, of each row.
    #[inline(always)]
    fn finish<const R: usize>(&self, products: [I::Vector; R], rows: &[Row; R], channel: usize) {
        let (isa, mut sums) = (self.isa, [[self.isa.zero()]; R]);
        let bias = f32::load(isa, &self.layer.bias[channel..][..I::LANES]);
        for row in 0..R {
            sums[row][0] = if S::INTEGER {
                let weights = f32::load(isa, &self.rows.sums[channel..][..I::LANES]);
                let excess =
                    if I::DOTS_BYTES { isa.int_mul(isa.int_splat(rows[row].zero_point), weights) } else { isa.zero() };
                isa.int_to_float(isa.int_sub(isa.int_add(products[row], bias), excess))
            } else {
                isa.add(products[row], bias)
            };
        }
        // SAFETY: the rows are pixels of the output, and these channels of them belong to this task alone.
        unsafe { self.layer.out.finish(isa, sums, Place { rows, channels: [channel], width: I::LANES }) }
    }
}
