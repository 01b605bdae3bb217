//! Scaled dot-product attention, a block of queries at a time, so that no whole table of scores exists.

use super::matrix::{Left, Matrix, pairs};
use super::output_stage::Floats;
use super::shorts::Columns;
use crate::buffer::Buffer;
use crate::context::{Disjoint, Scratch};
use crate::element::Lanes;
use crate::error::{check_length, require, volume};
use crate::isa::{Four, Isa, enter, inlined, with_dot_isa};
use crate::transcendental::exp_of_negative;
use crate::{Context, Epilogue, Error, Result};
use std::ops::Range;

/// Keeps a thread's scores and panels small.
const MAX_LEN: usize = 1 << 15;
const MAX_DEPTH: usize = 1 << 10;
/// The queries whose scores exist at one time: whole tiles of every height.
const BLOCK: usize = 24;
/// So few queries, as when a language model decodes, would not repay packing.
const FEW_QUERIES: usize = 4;
/// The blocks in a task, which packs keys and values once for all of them.
const MAX_BLOCKS: usize = 32;
/// No task is much longer than this, so that the deadline is looked at in time.
const MAX_TASK_CYCLES: usize = 16_000_000;

/// Matrices as `[image, head, row, column]`, with the distance in elements between neighbours along each axis.
#[derive(Clone, Copy, Debug)]
pub struct Heads<'a> {
    pub values: &'a [f32],
    pub steps: [usize; 4],
}

impl<'a> Heads<'a> {
    fn check(&self, what: &'static str, shape: [usize; 4]) -> Result {
        let last = |end: usize, (len, step): (usize, usize)| end.checked_add((len - 1).checked_mul(step)?);
        let expected = shape.into_iter().zip(self.steps).try_fold(1, last).ok_or(Error::Overflow { what })?;
        let actual = self.values.len();
        if actual >= expected { Ok(()) } else { Err(Error::Length { what, actual, expected }) }
    }

    #[inline(always)]
    fn starting_at(&self, [image, head, row]: [usize; 3]) -> &'a [f32] {
        &self.values[image * self.steps[0] + head * self.steps[1] + row * self.steps[2]..]
    }

    #[inline(always)]
    fn matrix(&self, image: usize, head: usize) -> Matrix<'a> {
        match (self.starting_at([image, head, 0]), self.steps) {
            (values, [.., step, 1]) => Matrix::Rows { values, step },
            (values, [.., step]) => Matrix::Columns { values, step },
        }
    }
}

/// `softmax(scale * queries x keys + mask) x values`, for each head of each image.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// The output's `[images, heads, queries, channels]`.
    pub shape: [usize; 4],
    /// The columns of the queries and the rows of the keys.
    pub depth: usize,
    /// The columns of the keys and the mask, and the rows of the values.
    pub len: usize,
    pub queries: Heads<'a>,
    pub keys: Heads<'a>,
    pub values: Heads<'a>,
    pub scale: f32,
    pub mask: Option<Heads<'a>>,
    /// Whether the output's second and third axes are swapped, which joins the heads of each query.
    pub joins_heads: bool,
    /// Whether four digits are enough, as where the operands come from 8-bit layers. Products may then use 16 bits.
    pub is_coarse: bool,
}

impl Attention<'_> {
    /// Whether `run` takes these sizes and steps: nothing is empty or very long, each row of the queries and the mask
    /// is in one piece, and so is each row or each column of the keys and the values.
    pub fn is_supported(&self) -> bool {
        let sized = (1..=MAX_LEN).contains(&self.len) && self.depth > 0 && self.depth.max(self.shape[3]) <= MAX_DEPTH;
        let by_rows = [Some(self.queries), self.mask].iter().flatten().all(|heads| heads.steps[3] == 1);
        let by_either = [self.keys, self.values].iter().all(|heads| heads.steps[2..].contains(&1));
        sized && !self.shape.contains(&0) && by_rows && by_either
    }

    pub fn run(&self, context: &mut Context, output: &mut [f32]) -> Result {
        let Self { shape: [images, heads, queries, channels], depth, len, .. } = *self;
        require(self.is_supported(), "sizes of an attention", [images, heads, queries, channels, depth, len])?;
        check_length("output", output.len(), &self.shape)?;
        self.queries.check("queries", [images, heads, queries, depth])?;
        self.keys.check("keys", [images, heads, depth, len])?;
        self.values.check("values", [images, heads, len, channels])?;
        self.mask.map_or(Ok(()), |mask| mask.check("mask", [images, heads, queries, len]))?;

        let (block_cycles, blocks) =
            (BLOCK.min(queries) * len * ((depth + channels) / 12 + 2), queries.div_ceil(BLOCK));
        let (cpu, threads) =
            (context.cpu(), context.threads_for((images * heads * blocks).saturating_mul(block_cycles)));
        let shares = blocks.div_ceil((MAX_TASK_CYCLES / block_cycles).clamp(1, MAX_BLOCKS));
        // With few heads, the threads share each of them.
        let is_even = (images * heads * shares).is_multiple_of(threads) || images * heads * shares >= 8 * threads;
        let shares = if is_even { shares } else { shares.next_multiple_of(threads).min(blocks) };
        let output = Disjoint::new(output);
        context.for_tasks(threads, volume("attention", &[images, heads, shares])?, &|task, scratch| {
            let (head, share) = ([task / shares / heads, task / shares % heads], task % shares);
            let rows = blocks * share / shares * BLOCK..(blocks * (share + 1) / shares * BLOCK).min(queries);
            // SAFETY: the output has its shape, and no other task has these queries of this head.
            with_dot_isa!(cpu, isa => enter!(isa, unsafe { self.task(isa, head, rows, &output, scratch) }))
        })
    }

    /// # Safety
    /// The output has its shape, and no other thread uses these rows of it.
    #[inline(always)]
    unsafe fn task<I: Isa>(
        &self,
        isa: I,
        [image, head]: [usize; 2],
        rows: Range<usize>,
        output: &Disjoint<f32>,
        scratch: &mut Scratch,
    ) -> Result {
        let Self { shape: [_, heads, queries, channels], depth, .. } = *self;
        let blocks = rows.clone().step_by(BLOCK).map(|top| top..(top + BLOCK).min(rows.end));
        let mut lens = [0; MAX_BLOCKS];
        lens.iter_mut().zip(blocks.clone()).for_each(|(len, rows)| *len = self.visible([image, head], rows));
        let method = match queries {
            ..=FEW_QUERIES => Method::ByRows,
            _ if self.is_coarse && I::DOTS_SHORTS => Method::Shorts,
            _ => Method::Floats,
        };
        // The scales of shorts follow from what is packed, which must not depend on how the queries are shared out.
        let others =
            (method == Method::Shorts && rows.len() < queries).then(|| self.visible([image, head], 0..queries));
        let longest = lens.into_iter().chain(others).fold(1, usize::max);

        let (key_panels, value_panels) = (longest.div_ceil(I::LANES), channels.div_ceil(I::LANES));
        let [for_keys, for_values] = &mut scratch.packing;
        let keys = Right::new(isa, method, self.keys.matrix(image, head), [depth, longest], for_keys)?;
        let values = Right::new(isa, method, self.values.matrix(image, head), [longest, channels], for_values)?;

        // Rows of an odd number of vectors spread over the cache's sets.
        let (stride, width) = ((key_panels | 1) * I::LANES, value_panels * I::LANES);
        let query_len = depth.div_ceil(I::LANES);
        let (scores, rest) =
            scratch.window.take::<f32>(BLOCK * (stride + width + query_len * I::LANES))?.split_at_mut(BLOCK * stride);
        let (mixed, scaled) = rest.split_at_mut(BLOCK * width);
        for (rows, len) in blocks.zip(lens) {
            let vectors = bytemuck::cast_slice_mut::<f32, I::Vector>(scaled).chunks_exact_mut(query_len);
            for (row, scaled) in rows.clone().zip(vectors) {
                let query = &self.queries.starting_at([image, head, row])[..depth];
                for (scaled, values) in scaled.iter_mut().zip(query.chunks(I::LANES)) {
                    *scaled = isa.mul(f32::load(isa, values), isa.splat(self.scale));
                }
            }
            keys.multiply(isa, (scaled, scores), [rows.len(), depth, len], &mut scratch.rows)?;

            let mut totals = [0.0; BLOCK];
            for ((top, scores), totals) in
                rows.clone().step_by(4).zip(scores.chunks_exact_mut(4 * stride)).zip(totals.as_chunks_mut().0)
            {
                let mask = self.mask.map(|mask| {
                    [0, 1, 2, 3].map(|row| &mask.starting_at([image, head, (top + row).min(rows.end - 1)])[..len])
                });
                *totals = enter!(isa, exponentiate(isa, bytemuck::cast_slice_mut(scores), len, mask));
            }

            values.multiply(isa, (scores, mixed), [rows.len(), len, channels], &mut scratch.rows)?;
            for ((row, mixed), total) in rows.zip(mixed.chunks_exact(width)).zip(totals) {
                let row = if self.joins_heads {
                    (image * queries + row) * heads + head
                } else {
                    (image * heads + head) * queries + row
                };
                // SAFETY: the caller's promise.
                let (to, scale) = (
                    unsafe { std::slice::from_raw_parts_mut(output.at(row * channels), channels) },
                    isa.splat(total.recip()),
                );
                f32::fill(isa, to, inlined!(|at: usize, _| isa.mul(f32::load(isa, &mixed[at..]), scale)));
            }
        }
        Ok(())
    }

    /// The number of keys up to the last that the mask lets any of some queries see. Padding, the future and the
    /// unused part of a cache all come after it, and would get a weight of zero.
    #[inline(always)]
    fn visible(&self, [image, head]: [usize; 2], rows: Range<usize>) -> usize {
        /// No score makes up for the gap between these.
        const HIDDEN: f32 = -5e8;
        const SEEN: f32 = -1e8;
        let Some(mask) = self.mask else { return self.len };
        let rows = if mask.steps[2] == 0 { 0..1 } else { rows };
        let mut longest = 0;
        for row in rows {
            let mut row = &mask.starting_at([image, head, row])[..self.len];
            while let Some((before, last)) = row.split_last_chunk::<64>()
                && last.iter().fold(true, |all, &mask| all & (mask <= HIDDEN))
            {
                row = before;
            }
            longest = match row.iter().rposition(|&mask| mask > HIDDEN || mask.is_nan()) {
                Some(last) if row[last] > SEEN => longest.max(last + 1),
                _ => return self.len,
            };
        }
        longest
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    ByRows,
    Floats,
    Shorts,
}

/// The keys or the values of one head, as a method reads them.
enum Right<'a, I: Isa> {
    InPlace(Matrix<'a>),
    Panels { panels: &'a [I::Vector], steps: usize },
    Shorts(Columns<'a, I>),
}

impl<'a, I: Isa> Right<'a, I> {
    #[inline(always)]
    fn new(
        isa: I,
        method: Method,
        matrix: Matrix<'a>,
        [steps, columns]: [usize; 2],
        buffer: &'a mut Buffer,
    ) -> Result<Self> {
        if method == Method::ByRows {
            return Ok(Self::InPlace(matrix));
        }
        let count = columns.div_ceil(I::LANES);
        let (panels, scales) = buffer.take::<I::Vector>(count * (steps + 1))?.split_at_mut(count * steps);
        enter!(isa, {
            for (index, panel) in panels.chunks_exact_mut(steps).enumerate() {
                matrix.pack(isa, index * I::LANES, columns, panel);
            }
            Ok(match I::DOTS_SHORTS && method == Method::Shorts {
                true => Self::Shorts(Columns::new(isa, panels, steps, scales)),
                false => Self::Panels { panels, steps },
            })
        })
    }

    /// Multiplies the first `rows` by the first `depth` rows and `columns` of this. `left` and `output` have a block of
    /// rows of whole vectors.
    #[inline(always)]
    fn multiply(
        &self,
        isa: I,
        (left, output): (&[f32], &mut [f32]),
        [rows, depth, columns]: [usize; 3],
        buffer: &mut Buffer,
    ) -> Result {
        let (strides, count) = ([left.len() / BLOCK, output.len() / BLOCK], columns.div_ceil(I::LANES));
        enter!(isa, {
            match *self {
                Self::InPlace(matrix) => {
                    for (row, output) in
                        left.chunks_exact(strides[0]).zip(output.chunks_exact_mut(strides[1])).take(rows)
                    {
                        matrix.multiply_row(isa, &row[..depth], &mut output[..columns]);
                    }
                }
                Self::Panels { panels, steps } => {
                    let mut left = Left::new(left, [rows, depth], strides, buffer)?;
                    assert!(left.reach(count * I::LANES) <= output.len());
                    let out = Floats::new(output, 1, &Epilogue::default())?;
                    for pair in pairs(0..count) {
                        let panels = &panels[pair.start * steps..pair.end * steps];
                        // SAFETY: as asserted, and the output is borrowed.
                        unsafe { left.multiply(isa, panels, pair.len() * I::LANES, &out, pair.start * I::LANES) };
                    }
                }
                Self::Shorts(ref shorts) if I::DOTS_SHORTS => {
                    let sides = (bytemuck::cast_slice(left), bytemuck::cast_slice_mut(output));
                    shorts.multiply(
                        isa,
                        sides,
                        [rows, depth, count],
                        strides.map(|stride| stride / I::LANES),
                        buffer,
                    )?;
                }
                Self::Shorts(_) => unreachable!("only an instruction set with a fast product makes them"),
            }
            Ok(())
        })
    }
}

/// Turns the first `len` of each of four rows of scores, plus the mask, into weights. Returns each row's total.
#[inline(always)]
fn exponentiate<I: Isa>(isa: I, scores: &mut [I::Vector], len: usize, mask: Option<[&[f32]; 4]>) -> [f32; 4] {
    let (four, vectors, lowest) = (Four(isa), len.div_ceil(I::LANES), isa.splat(f32::NEG_INFINITY));
    let (upper, lower) = scores.split_at_mut(scores.len() / 2);
    let ((a, b), (c, d)) = (upper.split_at_mut(upper.len() / 2), lower.split_at_mut(lower.len() / 2));
    let rows = [&mut a[..vectors], &mut b[..vectors], &mut c[..vectors], &mut d[..vectors]];
    let present = isa.first_lanes(len - (vectors - 1) * I::LANES);
    let mut peaks = [lowest; 4];
    for at in 0..vectors {
        for row in 0..4 {
            if let Some(mask) = mask {
                rows[row][at] = isa.add(rows[row][at], f32::load(isa, &mask[row][at * I::LANES..]));
            }
            if at + 1 == vectors {
                rows[row][at] = isa.select(present, rows[row][at], lowest);
            }
            // A NaN may be lost here, and comes back in the total.
            peaks[row] = isa.max(peaks[row], rows[row][at]);
        }
    }
    for peak in &mut peaks {
        *peak = isa.across_lanes(*peak, inlined!(|a, b| isa.max(a, b)));
    }
    let (mut sums, mut totals) = (four.splat(0.0), [0.0; 4]);
    for at in 0..vectors {
        let weights = exp_of_negative(four, four.sub([rows[0][at], rows[1][at], rows[2][at], rows[3][at]], peaks));
        ([rows[0][at], rows[1][at], rows[2][at], rows[3][at]], sums) = (weights, four.add(sums, weights));
    }
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total = isa.lane(isa.across_lanes(sum, inlined!(|a, b| isa.add(a, b))), 0);
    }
    totals
}
