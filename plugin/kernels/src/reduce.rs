//! Reductions along one axis, and the softmax.

use crate::element::{Lanes, load_ints};
use crate::error::{check_length, require};
use crate::isa::{Four, Isa, inlined, vectorized};
use crate::transcendental::exp_of_negative;
use crate::{Byte, Context, Element, Result};

/// An empty axis gives the operation's identity. A NaN anywhere gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduce {
    Sum,
    Max,
    Min,
}

impl Reduce {
    #[inline(always)]
    fn identity(self) -> f32 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f32::NEG_INFINITY,
            Self::Min => f32::INFINITY,
        }
    }

    #[inline(always)]
    fn combine<I: Isa>(self, isa: I, a: I::Vector, b: I::Vector) -> I::Vector {
        match self {
            Self::Sum => isa.add(a, b),
            Self::Max => isa.select(isa.equal(a, a), isa.max(a, b), a),
            Self::Min => isa.select(isa.equal(a, a), isa.min(a, b), a),
        }
    }

    /// The result for a whole row, in every lane.
    #[inline(always)]
    pub(crate) fn row<I: Isa>(self, isa: I, row: &[f32]) -> I::Vector {
        let identity = isa.splat(self.identity());
        let (blocks, mut parts) = (row.chunks_exact(4 * I::LANES), [identity; 4]);
        let rest = blocks.remainder();
        for block in blocks {
            for (part, values) in parts.iter_mut().zip(block.chunks_exact(I::LANES)) {
                *part = self.combine(isa, *part, f32::load(isa, values));
            }
        }
        let (low, high) = (self.combine(isa, parts[0], parts[1]), self.combine(isa, parts[2], parts[3]));
        let mut all = self.combine(isa, low, high);
        for values in rest.chunks(I::LANES) {
            let present = isa.first_lanes(values.len());
            all = self.combine(isa, all, isa.select(present, f32::load(isa, values), identity));
        }
        isa.across_lanes(all, inlined!(|a, b| self.combine(isa, a, b)))
    }

    /// One result for each row of `len` elements.
    #[inline(always)]
    pub(crate) fn rows<I: Isa>(self, isa: I, len: usize, input: &[f32], output: &mut [f32]) {
        // Summing across a vector's lanes takes longer than adding so few one by one.
        if self == Self::Sum && (1..8).contains(&len) {
            for (result, row) in output.iter_mut().zip(input.chunks_exact(len)) {
                *result = row.iter().fold(0.0, |sum, value| sum + value);
            }
            return;
        }
        for (index, result) in output.iter_mut().enumerate() {
            let row = &input[index * len..][..len];
            *result = isa.lane(if self == Self::Sum { Self::Sum.row(isa, row) } else { self.row(isa, row) }, 0);
        }
    }

    /// One result for each of the first columns of rows that lie `row_len` apart.
    #[inline(always)]
    fn columns<I: Isa>(self, isa: I, row_len: usize, input: &[f32], output: &mut [f32]) {
        output.fill(self.identity());
        // Blocks of rows keep the reads close together, and the rounding error of a long sum small.
        for rows in input.chunks(row_len.saturating_mul(32)) {
            for (index, results) in output.chunks_mut(I::LANES).enumerate() {
                let mut block = isa.splat(self.identity());
                for row in rows.chunks(row_len) {
                    block = self.combine(isa, block, f32::load(isa, &row[index * I::LANES..]));
                }
                let all = self.combine(isa, f32::load(isa, results), block);
                f32::fill(isa, results, inlined!(|_, _| all));
            }
        }
    }
}

/// Reduces the middle axis of an input whose `shape` is `[outer, n, inner]`.
pub fn reduce(context: &mut Context, op: Reduce, shape: [usize; 3], input: &[f32], output: &mut [f32]) -> Result {
    let (cpu, [_, n, inner]) = (context.cpu(), shape);
    for_columns(context, shape, input, output, |input, output| {
        vectorized!(cpu, isa => if inner == 1 {
            op.rows(isa, n, input, output);
        } else {
            op.columns(isa, inner, input, output);
        })
    })
}

/// Sums the stored bytes over the middle axis of `[outer, n, inner]`. `n` is at most 2^23, so no sum overflows.
pub fn sum_bytes<T: Byte>(context: &mut Context, shape: [usize; 3], input: &[T], output: &mut [i32]) -> Result {
    let (cpu, [_, n, inner]) = (context.cpu(), shape);
    require(n <= 1 << 23, "length of an 8-bit sum", n)?;
    for_columns(context, shape, input, output, |input, output| {
        vectorized!(cpu, isa => if inner == 1 {
            for (index, sum) in output.iter_mut().enumerate() {
                *sum = input[index * n..][..n].iter().map(|&byte| byte.into()).sum::<i32>();
            }
        } else {
            sum_columns(isa, inner, input, output);
        })
    })
}

#[inline(always)]
fn sum_columns<I: Isa, T: Byte>(isa: I, row_len: usize, input: &[T], output: &mut [i32]) {
    output.fill(0);
    for rows in input.chunks(row_len.saturating_mul(32)) {
        for (index, sums) in bytemuck::cast_slice_mut(output).chunks_mut(I::LANES).enumerate() {
            let mut all = f32::load(isa, sums);
            for row in rows.chunks(row_len) {
                all = isa.int_add(all, load_ints(isa, &row[index * I::LANES..]));
            }
            f32::fill(isa, sums, inlined!(|_, _| all));
        }
    }
}

/// Calls `run` with the input that some neighbouring outputs reduce: whole rows if `inner` is 1, and otherwise the
/// rest of one outer slice, from the outputs' first column on.
fn for_columns<A: Sync, B: Send>(
    context: &mut Context,
    [outer, n, inner]: [usize; 3],
    input: &[A],
    output: &mut [B],
    run: impl Fn(&[A], &mut [B]) + Sync,
) -> Result {
    const ITEM: usize = 64;
    check_length("input", input.len(), &[outer, n, inner])?;
    check_length("output", output.len(), &[outer, inner])?;
    if inner == 1 {
        return context.for_chunks(output, 1, n / 4 + 16, |first, output| run(&input[first * n..], output));
    }
    context.for_chunks(output, ITEM, n.saturating_mul(ITEM / 4), |first, mut output| {
        let (mut slice, mut column) = (first * ITEM / inner, first * ITEM % inner);
        while !output.is_empty() {
            let (now, later) = output.split_at_mut((inner - column).min(output.len()));
            run(input[slice * n * inner..][..n * inner].get(column..).unwrap_or(&[]), now);
            (output, slice, column) = (later, slice + 1, 0);
        }
    })
}

/// The softmax of `beta` times each row of `row_len` elements.
pub fn softmax(context: &mut Context, row_len: usize, beta: f32, input: &[f32], output: &mut [f32]) -> Result {
    check_length("output", output.len(), &[input.len()])?;
    require(input.len().is_multiple_of(row_len), "length of a softmax row", row_len)?;
    let cpu = context.cpu().for_width(row_len);
    context.for_chunks(
        output,
        row_len,
        row_len.saturating_mul(2).saturating_add(40),
        |first, output| vectorized!(cpu, isa => softmax_rows(isa, row_len, beta, &input[first * row_len..], output)),
    )
}

#[inline(always)]
fn softmax_rows<I: Isa>(isa: I, row_len: usize, beta: f32, input: &[f32], output: &mut [f32]) {
    // Each pass covers several rows, so that their long chains of dependent instructions overlap.
    let group = row_len * (1024 / row_len).max(1);
    for (input, output) in input.chunks(group).zip(output.chunks_mut(group)) {
        for (input, output) in input.chunks_exact(row_len).zip(output.chunks_exact_mut(row_len)) {
            let peak = if beta < 0.0 { Reduce::Min.row(isa, input) } else { Reduce::Max.row(isa, input) };
            let shift = inlined!(|at: usize, len: usize| {
                isa.mul(isa.sub(f32::load(isa, &input[at..at + len]), peak), isa.splat(beta))
            });
            f32::fill(isa, output, shift);
        }
        let (values, exp) = (output.as_mut_ptr(), inlined!(|x| exp_of_negative(Four(isa), x)));
        // SAFETY: in place, within the slice.
        unsafe { Four(isa).map(values, values, output.len(), exp) };
        for row in output.chunks_exact_mut(row_len) {
            let scale = isa.div(isa.splat(1.0), Reduce::Sum.row(isa, row));
            update(isa, row, inlined!(|x| isa.mul(x, scale)));
        }
    }
}

#[inline(always)]
fn update<I: Isa>(isa: I, values: &mut [f32], function: impl Fn(I::Vector) -> I::Vector) {
    let mut vectors = values.chunks_exact_mut(I::LANES);
    for vector in vectors.by_ref() {
        // SAFETY: the chunk is a vector long.
        unsafe { isa.write(vector.as_mut_ptr(), function(isa.read(vector.as_ptr()))) };
    }
    let rest = vectors.into_remainder();
    if !rest.is_empty() {
        isa.store_part(rest, function(isa.load_part(rest)));
    }
}

/// The index of the first largest element in each row of `row_len`, leaving NaN out. `O` is `i32` or `i64`.
pub fn argmax<T: Element, O: From<i32> + Send>(
    context: &mut Context,
    row_len: usize,
    input: &[T],
    output: &mut [O],
) -> Result {
    check_length("input", input.len(), &[output.len(), row_len])?;
    require(output.is_empty() || (1..=i32::MAX as usize).contains(&row_len), "length of an argmax row", row_len)?;
    let cpu = context.cpu().for_width(row_len);
    context.for_chunks(output, 1, row_len / 2 + 8, |first, output| {
        let rows = input[first * row_len..].chunks_exact(row_len).zip(output);
        if size_of::<T>() == 1 && (cpu.lanes()..=KEY_STEP).contains(&row_len) {
            return vectorized!(cpu, isa => for (row, index) in rows {
                *index = largest_byte(isa, row).into();
            });
        }
        for (row, index) in rows {
            let better = |best: (i32, T), (at, &value)| if value > best.1 { (at, value) } else { best };
            let first = row.iter().position(|value| value.partial_cmp(value).is_some()).unwrap_or(0);
            *index = (0..).zip(row).fold((first as i32, row[first]), better).0.into();
        }
    })
}

const KEY_STEP: usize = 1 << 15;

/// Each byte's key, `byte * KEY_STEP - index`, is exact as a float, and the largest key holds the answer.
#[inline(always)]
fn largest_byte<I: Isa, T: Element>(isa: I, row: &[T]) -> i32 {
    let keys = inlined!(|at: usize| {
        let indices = isa.sub(isa.splat(-(at as i32) as f32), isa.vector(|lane| lane as f32));
        isa.mul_add(T::load(isa, &row[at..at + I::LANES]), isa.splat(KEY_STEP as f32), indices)
    });
    let mut best = keys(row.len() - I::LANES);
    for vector in 0..(row.len() - 1) / I::LANES {
        best = isa.max(best, keys(vector * I::LANES));
    }
    let best = isa.round_to_int(isa.across_lanes(best, inlined!(|a, b| isa.max(a, b))));
    (isa.lane(best, 0).to_bits().wrapping_neg() % KEY_STEP as u32) as i32
}
