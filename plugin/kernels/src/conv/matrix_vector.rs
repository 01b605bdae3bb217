//! A layer with one output pixel, whose window is all of its input: a fully connected layer on one row, or a streaming
//! convolution. It takes so little time that cutting it into tasks would take as long.

use super::dense::{Dense, MAX_TASK_CYCLES, MIN_CYCLES_BY_CHANNELS, SLACK};
use super::output_stage::{OutputStage, Row};
use super::panels::Supply;
use super::product::{FloatProduct, IntegerProduct, ScaledProduct, WideningProduct};
use super::source::Source;
use super::tile::{SPARE_ROWS, Tiles, excess};
use crate::buffer::Buffer;
use crate::context::Scratch;
use crate::geometry::Axis;
use crate::isa::Isa;
use crate::{Context, Result};

impl<'a, S: Source, K: OutputStage> Dense<'a, S, K> {
    /// The packed weights, if the layer is such a product and is work for one thread.
    pub(super) fn as_matrix_vector(&self, context: &Context) -> Option<&'a Buffer> {
        let (panels, Supply::Packed(packed)) = (self.panels, &self.supply) else { return None };
        let is_whole = |axis: &Axis| (axis.output, axis.padding, axis.dilation) == (1, 0, 1) && axis.taps == axis.input;
        let is_one_window = self.batch == 1 && self.axes.iter().all(is_whole) && panels.view.inputs == self.channels;
        // Zeros that pad a segment to whole steps would stand between the inputs, unless they come last.
        let is_flat = !S::INTEGER
            || panels.steps == panels.steps_per_segment
            || (panels.taps_per_segment * self.channels).is_multiple_of(4);
        let cycles = panels.steps * panels.count() / if S::INTEGER { 1 } else { 2 };
        let is_short = cycles < if context.threads() == 1 { MAX_TASK_CYCLES } else { MIN_CYCLES_BY_CHANNELS };
        let is_plain = panels.groups == 1 && panels.steps > 0 && !panels.has_few_outputs && !panels.is_float16();
        (is_one_window && is_flat && is_short && is_plain).then_some(*packed)
    }

    /// # Safety
    /// As for [`Dense::run`], and `as_matrix_vector` gave `packed`.
    #[inline(always)]
    pub(super) unsafe fn matrix_vector<I: Isa>(&self, isa: I, packed: &Buffer, scratch: &mut Scratch) -> Result {
        let (panels, out, size) = (self.panels, self.out, S::operand_size::<I>());
        let operands = match self.source.operands() {
            Some(floats) => floats.as_ptr().cast(),
            None => {
                let len = self.axes[0].input * self.axes[1].input * self.channels * size;
                let window = scratch.window.take::<u8>(len + SLACK)?;
                self.source.stage(isa, 0, &mut window[..len]);
                window.as_ptr()
            }
        };
        let mut row = Row::new(self.placement.origin, self.source.scale(0));
        row.zero_point = self.source.zero::<I>(0);
        let excess = if const { S::INTEGER && I::DOTS_BYTES } {
            // SAFETY: the window has a vector of slack.
            unsafe { excess(isa, (operands, &[0], panels.steps), 0..1, panels.zero_point, &mut scratch.excess)? }
        } else {
            &[]
        };
        let (steps, sums) = packed.view().split_at(panels.count() * panels.steps);
        let mut tiles = Tiles {
            operands,
            rows: &[row; 1 + SPARE_ROWS],
            spacing: None,
            segments: &[0],
            steps_per_segment: panels.steps,
            panels: &[],
            panel_sums: &[],
            excess,
            first_panel: 0,
            first_output: 0,
            outputs: panels.outputs,
            bias: self.bias,
        };
        while let left @ 1.. = panels.count() - tiles.first_panel {
            let (first, count) = (tiles.first_panel, 1 << left.min(8).ilog2());
            (tiles.panels, tiles.panel_sums) = (&steps[first * panels.steps..][..count * panels.steps], &sums[first..]);
            // SAFETY: the operands are the whole input, with slack for the last step's padding, and the caller's promise.
            unsafe {
                if !S::INTEGER {
                    tiles.by_row(isa, count, FloatProduct, out);
                } else if I::DOTS_BYTES {
                    tiles.by_row(isa, count, IntegerProduct, out);
                } else if panels.zero_point == 0 {
                    tiles.by_row(isa, count, ScaledProduct, out);
                } else {
                    tiles.by_row(isa, count, WideningProduct { zero_point: panels.zero_point }, out);
                }
            }
            tiles.first_panel += count;
        }
        Ok(())
    }
}
