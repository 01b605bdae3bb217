//! One thread's product of two strided matrices that are both known only at run time.

use super::output_stage::{Floats, Row};
use super::panels::{first_channel, interleave};
use super::product::FloatProduct;
use super::tile::{SPARE_ROWS, Tiles};
use crate::Result;
use crate::buffer::Buffer;
use crate::element::Lanes;
use crate::isa::{Isa, MAX_LANES};
use std::ops::Range;

/// A matrix whose rows or columns lie `step` elements apart, each in one piece.
#[derive(Clone, Copy)]
pub(super) enum Matrix<'a> {
    Rows { values: &'a [f32], step: usize },
    Columns { values: &'a [f32], step: usize },
}

/// `[rows, depth]` times `[depth, columns]`, none of which is zero.
pub(super) struct MatrixProduct<'a> {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// By rows, which lie `a_step` apart.
    pub a: &'a [f32],
    pub a_step: usize,
    pub b: Matrix<'a>,
    /// Where the first row of the result goes in the output stage, and how far on each next one does.
    pub target: usize,
    pub target_step: usize,
}

impl MatrixProduct<'_> {
    /// Computes the columns of some panels. As in a convolution, an odd last one may overlap the pair before it.
    ///
    /// # Safety
    /// Those columns of all rows lie within the output stage's output, and no other thread uses them.
    #[inline(always)]
    pub unsafe fn run<I: Isa>(
        &self,
        isa: I,
        panels: Range<usize>,
        out: &Floats,
        [rows, packed]: [&mut Buffer; 2],
    ) -> Result {
        let &Self { depth, columns, a_step, target_step, .. } = self;
        let (operands, rows) = (&self.a[..(self.rows - 1) * a_step + depth], rows.take::<Row>(self.rows + SPARE_ROWS)?);
        for first_panel in panels.clone().step_by(2) {
            let (count, left) = ((panels.end - first_panel).min(2), first_channel(first_panel, columns, I::LANES));
            let packed = packed.take::<I::Vector>(count * depth)?;
            for (index, panel) in packed.chunks_exact_mut(depth).enumerate() {
                self.pack(isa, first_channel(first_panel + index, columns, I::LANES), panel);
            }
            // Each pair is a layer of its own, whose channels count from `left`.
            for (index, row) in rows.iter_mut().enumerate() {
                let index = index.min(self.rows - 1);
                (row.source, row.target) = (index * a_step * 4, self.target + index * target_step + left);
            }
            let tiles = Tiles {
                operands: operands.as_ptr().cast(),
                rows,
                spacing: Some([a_step * 4, target_step]),
                segments: &[0],
                steps_per_segment: depth,
                panels: packed,
                panel_sums: &[],
                excess: &[],
                first_panel: 0,
                first_output: 0,
                outputs: (columns - left).min(2 * I::LANES),
                bias: &[0.0; 2 * MAX_LANES],
            };
            // SAFETY: each row has `depth` operands, and the caller's promise.
            unsafe { tiles.by_pair(isa, count, FloatProduct, out) };
        }
        Ok(())
    }

    #[inline(always)]
    fn pack<I: Isa>(&self, isa: I, left: usize, panel: &mut [I::Vector]) {
        let width = self.columns.min(I::LANES);
        match self.b {
            Matrix::Columns { values, step } => {
                let columns = &values[left * step..][..(width - 1) * step + self.depth];
                interleave(isa, bytemuck::cast_slice(columns), step * 4, panel, |words: I::Vector| words);
            }
            Matrix::Rows { values, step } => {
                for (row, to) in panel.iter_mut().enumerate() {
                    *to = f32::load(isa, &values[row * step + left..]);
                }
            }
        }
    }
}
