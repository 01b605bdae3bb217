//! One thread's product of two strided matrices that are both known only at run time.

use super::output_stage::{Floats, Row};
use super::panels::interleave;
use super::product::FloatProduct;
use super::tile::{SPARE_ROWS, Tiles, UNEVEN_ROWS};
use crate::Result;
use crate::buffer::Buffer;
use crate::element::Lanes;
use crate::isa::{Isa, MAX_LANES, inlined, opaque};
use std::ops::Range;

/// A matrix whose rows or columns lie `step` elements apart, each in one piece.
#[derive(Clone, Copy)]
pub(super) enum Matrix<'a> {
    Rows { values: &'a [f32], step: usize },
    Columns { values: &'a [f32], step: usize },
}

impl Matrix<'_> {
    /// Fills `panel` with as many rows as it has steps, of the columns from `left` on. Lanes beyond `end` hold anything.
    #[inline(always)]
    pub fn pack<I: Isa>(self, isa: I, left: usize, end: usize, panel: &mut [I::Vector]) {
        match self {
            Self::Columns { values, step } => {
                let columns = &values[left * step..][..((end - left).min(I::LANES) - 1) * step + panel.len()];
                interleave(isa, bytemuck::cast_slice(columns), step * 4, panel, |words: I::Vector| words);
            }
            Self::Rows { values, step } => {
                for (row, to) in panel.iter_mut().enumerate() {
                    *to = f32::load(isa, &values[row * step + left..]);
                }
            }
        }
    }

    /// Fills `output` with the product of `row` and the matrix, which has as many columns. Nothing is packed.
    #[inline(always)]
    pub fn multiply_row<I: Isa>(self, isa: I, row: &[f32], output: &mut [f32]) {
        match self {
            Self::Columns { values, step } => {
                let (last, whole) = (output.len() - 1, row.len() / I::LANES * I::LANES);
                let values = &values[..last * step + row.len()];
                let dots = inlined!(|left: usize, _| {
                    let mut sums = [isa.zero(); MAX_LANES];
                    let column = inlined!(|lane: usize| values.as_ptr().wrapping_add((left + lane).min(last) * step));
                    // Four columns at a time leave the registers enough addresses.
                    for (first, stored) in (0..I::LANES).step_by(4).zip(sums.as_chunks_mut::<4>().0) {
                        let (columns, mut sums) = ([0, 1, 2, 3].map(|lane| column(first + lane)), *stored);
                        for at in (0..whole).step_by(I::LANES) {
                            for (sum, column) in sums.iter_mut().zip(columns) {
                                // SAFETY: the row and each column have `whole` values.
                                *sum = unsafe {
                                    isa.mul_add(isa.read(row.as_ptr().add(at)), isa.read(column.add(at)), *sum)
                                };
                            }
                        }
                        for (sum, column) in sums.iter_mut().zip(columns).filter(|_| whole < row.len()) {
                            // SAFETY: each column is as long as the row.
                            let rest = unsafe { std::slice::from_raw_parts(column.add(whole), row.len() - whole) };
                            *sum = isa.mul_add(isa.load_part(&row[whole..]), isa.load_part(rest), *sum);
                        }
                        *stored = sums;
                    }
                    isa.totals(&mut sums[..I::LANES], inlined!(|a, b| isa.add(a, b)))
                });
                f32::fill(isa, output, dots);
            }
            Self::Rows { values, step } => {
                for (index, output) in output.chunks_mut(4 * I::LANES).enumerate() {
                    let mut sums = [isa.zero(); 4];
                    for (at, &factor) in row.iter().enumerate() {
                        let values = &values[at * step + index * 4 * I::LANES..];
                        for (part, sum) in sums.iter_mut().enumerate() {
                            let values = f32::load(isa, values.get(part * I::LANES..).unwrap_or(&[]));
                            *sum = isa.mul_add(isa.splat(factor), values, *sum);
                        }
                    }
                    let stored = sums;
                    output.copy_from_slice(&bytemuck::cast_slice(&stored)[..output.len()]);
                }
            }
        }
    }
}

/// The left side of a product, and where its rows go.
pub(super) struct Left<'a> {
    values: &'a [f32],
    depth: usize,
    rows: &'a mut [Row],
    spacing: [usize; 2],
}

impl<'a> Left<'a> {
    /// `[rows, depth]`, neither of which is zero. `steps` are from row to row, in `values` and in the output.
    #[inline(always)]
    pub fn new(
        values: &'a [f32],
        [rows, depth]: [usize; 2],
        steps: [usize; 2],
        buffer: &'a mut Buffer,
    ) -> Result<Self> {
        let (values, spacing) = (&values[..(rows - 1) * steps[0] + depth], [steps[0] * 4, steps[1]]);
        Ok(Self { values, depth, rows: buffer.take(rows + SPARE_ROWS)?, spacing })
    }

    /// The length of an output whose rows have so many columns.
    pub fn reach(&self, columns: usize) -> usize {
        (self.rows.len() - SPARE_ROWS - 1) * self.spacing[1] + columns
    }

    /// Multiplies by the one to three panels of so many columns, and puts the first row at `target`.
    ///
    /// # Safety
    /// Those columns of all rows lie within the output stage's output, and no other thread uses them.
    #[inline(always)]
    pub unsafe fn multiply<I: Isa>(
        &mut self,
        isa: I,
        panels: &[I::Vector],
        columns: usize,
        out: &Floats,
        target: usize,
    ) {
        let ([source_step, target_step], last) = (self.spacing, self.rows.len() - SPARE_ROWS - 1);
        self.rows[0].target = target;
        for (index, row) in self.rows.iter_mut().enumerate().skip(last.saturating_sub(UNEVEN_ROWS)) {
            // Hidden, or the compiler would use scatters, which are slow.
            let index = opaque(index.min(last));
            (row.source, row.target) = (index * source_step, target + index * target_step);
        }
        let tiles = Tiles {
            operands: self.values.as_ptr().cast(),
            rows: self.rows,
            spacing: Some(self.spacing),
            segments: &[0],
            steps_per_segment: self.depth,
            panels,
            panel_sums: &[],
            excess: &[],
            first_panel: 0,
            first_output: 0,
            outputs: columns,
            bias: &[0.0; 3 * MAX_LANES],
        };
        // SAFETY: each row has `depth` operands, and the caller's promise.
        unsafe { tiles.by_pair(isa, columns.div_ceil(I::LANES), FloatProduct, out) };
    }
}

/// Some panels in pairs, of which the last takes an odd one too.
#[inline(always)]
pub(super) fn pairs(panels: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let count = (panels.len() / 2).max(1);
    (0..count).map(move |pair| {
        panels.start + 2 * pair..if pair + 1 == count { panels.end } else { panels.start + 2 * pair + 2 }
    })
}
