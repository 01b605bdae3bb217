//! The product of two matrices that are both known only at run time.

use super::panels::{Step, first_channel, interleave};
use super::sink::{Floats, Row};
use super::tile::{FloatProduct, SPARE_ROWS, Tiles};
use crate::context::{Scratch, TASK_CYCLES};
use crate::element::Lanes;
use crate::error::{check_length, volume};
use crate::isa::{Isa, LANES, vectorized};
use crate::transpose::transpose_blocks;
use crate::{Context, Epilogue, Result};
use std::ops::Range;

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
    let block = (40_000 / depth).clamp(6, 192).next_multiple_of(6).min(rows);
    let (blocks, panels) = (rows.div_ceil(block), columns.div_ceil(LANES));
    // As in a convolution, an odd last panel goes with the pair that it may overlap.
    let pairs = (panels / 2).max(1);
    let threads = context.threads_for(output.len().saturating_mul(depth) / 12);
    let share = TASK_CYCLES.div_ceil(block * depth).min(pairs.div_ceil(threads.div_ceil(batch * blocks)));
    let (cpu, shares) = (context.cpu(), pairs.div_ceil(share));
    let product = Product { shape, a, b, sink: Floats::new(output, columns, &Epilogue::default())? };
    context.for_tasks(threads, volume("product", &[batch, blocks, shares])?, &|task, scratch| {
        let (item, top, first) = (task / shares / blocks, task / shares % blocks * block, task % shares * share);
        let panels = 2 * first..if first + share >= pairs { panels } else { 2 * (first + share) };
        vectorized!(cpu, isa => product.task(isa, item, top..(top + block).min(rows), panels, scratch))
    })
}

struct Product<'a> {
    shape: &'a MatMul,
    a: &'a [f32],
    b: &'a [f32],
    sink: Floats<'a>,
}

impl Product<'_> {
    #[inline(always)]
    fn task<I: Isa>(
        &self,
        isa: I,
        item: usize,
        block: Range<usize>,
        panels: Range<usize>,
        scratch: &mut Scratch,
    ) -> Result {
        let MatMul { rows: height, depth, columns, .. } = *self.shape;
        let (a, b) = (&self.a[item * height * depth..], &self.b[item * depth * columns..]);
        let operands = if self.shape.transpose_a {
            let window = scratch.window.take(block.len() * depth)?;
            transpose_blocks(isa, [depth, block.len()], &a[block.start..], height, window, depth);
            window
        } else {
            &a[block.start * depth..block.end * depth]
        };
        let rows = scratch.rows.take::<Row>(block.len() + SPARE_ROWS)?;
        for first_panel in panels.clone().step_by(2) {
            let (count, left) = ((panels.end - first_panel).min(2), first_channel(first_panel, columns));
            let packed = scratch.panel.take::<Step>(count * depth)?;
            for (index, panel) in packed.chunks_exact_mut(depth).enumerate() {
                self.pack(isa, b, first_channel(first_panel + index, columns), panel);
            }
            // Each pair is a layer of its own, whose channels count from `left`.
            for (index, row) in rows.iter_mut().enumerate() {
                let index = index.min(block.len() - 1);
                (row.source, row.target) = (index * depth * 4, (item * height + block.start + index) * columns + left);
            }
            let tiles = Tiles {
                operands: operands.as_ptr().cast(),
                rows,
                spacing: Some([depth * 4, columns]),
                segments: &[0],
                steps_per_segment: depth,
                panels: packed,
                panel_sums: &[],
                first_panel: 0,
                first_output: 0,
                outputs: (columns - left).min(2 * LANES),
                bias: &[0.0; 2 * LANES],
            };
            // SAFETY: each row has `depth` operands, and no other task has these columns of these rows.
            unsafe { tiles.by_pair(isa, count, FloatProduct, &self.sink) };
        }
        Ok(())
    }

    #[inline(always)]
    fn pack<I: Isa>(&self, isa: I, b: &[f32], left: usize, panel: &mut [Step]) {
        let MatMul { depth, columns, .. } = *self.shape;
        if self.shape.transpose_b {
            let rows = &b[left * depth..][..columns.min(LANES) * depth];
            interleave::<I, 32>(isa, bytemuck::cast_slice(rows), panel, bytemuck::cast);
        } else {
            for (row, step) in panel.iter_mut().enumerate() {
                *step = isa.lanes(f32::load(isa, &b[row * columns + left..]));
            }
        }
    }
}
