//! Batches of matrix products, shared among threads.

use super::matrix::{self, Left, Matrix};
use super::output_stage::Floats;
use super::panels::first_channel;
use crate::context::TASK_CYCLES;
use crate::error::{check_length, volume};
use crate::isa::vectorized;
use crate::transpose::transpose_blocks;
use crate::{Context, Epilogue, Result};

/// `[batch, rows, depth]` times `[batch, depth, columns]`. A transposed operand has its last two axes swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatMul {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub transpose_a: bool,
    pub transpose_b: bool,
}

/// Fills `output`, of `[batch, rows, columns]`, with the products.
pub fn matmul(context: &mut Context, shape: &MatMul, a: &[f32], b: &[f32], output: &mut [f32]) -> Result {
    let MatMul { batch, rows, depth, columns, .. } = *shape;
    check_length("left operand", a.len(), &[batch, rows, depth])?;
    check_length("right operand", b.len(), &[batch, depth, columns])?;
    check_length("output", output.len(), &[batch, rows, columns])?;
    if output.is_empty() || depth == 0 {
        output.fill(0.0);
        return Ok(());
    }
    let cpu = context.cpu().for_width(columns);
    let block = (40_000 / depth).clamp(6, 192).next_multiple_of(if cpu.lanes() > 8 { 8 } else { 6 }).min(rows);
    let (blocks, panels) = (rows.div_ceil(block), columns.div_ceil(cpu.lanes()));
    // As in a convolution, an odd last panel goes with the pair that it may overlap.
    let pairs = (panels / 2).max(1);
    let threads = context.threads_for(output.len().saturating_mul(depth) / 12);
    let share = TASK_CYCLES.div_ceil(block * depth).min(pairs.div_ceil(threads.div_ceil(batch * blocks)));
    let (shares, lanes) = (pairs.div_ceil(share), cpu.lanes());
    let out = Floats::new(output, columns, &Epilogue::default())?;
    context.for_tasks(threads, volume("product", &[batch, blocks, shares])?, &|task, scratch| {
        let (item, top, first) = (task / shares / blocks, task / shares % blocks * block, task % shares * share);
        let panels = 2 * first..if first + share >= pairs { panels } else { 2 * (first + share) };
        let (a, values, height) = (&a[item * rows * depth..], &b[item * depth * columns..], block.min(rows - top));
        let b = match shape.transpose_b {
            true => Matrix::Columns { values, step: depth },
            false => Matrix::Rows { values, step: columns },
        };
        vectorized!(cpu, isa => {
            let a = if shape.transpose_a {
                let window = scratch.window.take(height * depth)?;
                transpose_blocks(isa, [depth, height], &a[top..], rows, window, depth);
                window
            } else {
                &a[top * depth..]
            };
            let mut a = Left::new(a, [height, depth], [depth, columns], &mut scratch.rows)?;
            for pair in matrix::pairs(panels) {
                let (packed, left) = (scratch.panel.take(pair.len() * depth)?, pair.start * lanes);
                for (index, panel) in pair.clone().zip(packed.chunks_exact_mut(depth)) {
                    b.pack(isa, first_channel(index, columns, lanes), columns, panel);
                }
                // SAFETY: no other task has these columns of these rows.
                unsafe { a.multiply(isa, packed, columns.min(pair.end * lanes) - left, &out, (item * rows + top) * columns + left) };
            }
            Ok(())
        })
    })
}
