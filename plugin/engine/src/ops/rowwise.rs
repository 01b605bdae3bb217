//! Runs neighbouring arithmetic a few rows at a time, without whole tensors between its steps.

use std::sync::Arc;

use kernels::{Extent, MAX_ROW_LEN, Operand, RowProgram, Step};

use super::FastPath;
use super::prelude::*;

/// Shorter rows are broadcast faster by writing their values out.
const SHORT_ROW: usize = 16;
/// So that a run can list them without allocating.
pub(crate) const MAX_ROWWISE_INPUTS: usize = 10;
/// Each output starts on a cache line.
const LINE: usize = 16;

/// Element-wise functions and reductions along the last axis, on one another's results.
#[derive(Default)]
pub(crate) struct Rowwise {
    pub steps: Vec<Step>,
    pub inputs: usize,
    /// The steps whose values are wanted.
    pub outputs: Vec<usize>,
    /// As each reduction names it, in order. All must turn out to be the last.
    pub reduced_axes: Vec<i64>,
}

impl Rowwise {
    /// The program for these inputs as rows of one table, and the shape of each output.
    fn bind(&self, inputs: &[&Tensor]) -> Option<(RowProgram, TVec<Shape>)> {
        let mut shape: Shape = tvec![1];
        for x in inputs {
            shape = broadcast(&shape, x.shape()).ok().filter(|_| x.dtype() == DType::F32 && !x.is_empty())?;
        }
        let (&row_len, rows) = shape.split_last()?;
        let (rows, mut is_flat) = (rows.iter().product::<usize>(), self.reduced_axes.is_empty());
        let mut extents = Vec::new();
        for x in inputs {
            let width = x.shape().last().map_or(1, |&len| len);
            let extent = Extent { by_row: x.len() == rows * width, by_column: width == row_len };
            (extent.by_row || x.len() == width).then_some(())?;
            is_flat &= [1, rows * row_len].contains(&x.len());
            extents.push(extent);
        }
        (row_len <= MAX_ROW_LEN && (row_len >= SHORT_ROW || is_flat)).then_some(())?;
        let (mut axes, mut ranks) = (self.reduced_axes.iter(), Vec::<usize>::new());
        for step in &self.steps {
            let rank_of = |&operand: &Operand| match operand {
                Operand::Input(input) => inputs[input].rank(),
                Operand::Step(step) => ranks[step],
            };
            let rank = step.operands().iter().map(rank_of).max()?;
            (!step.reduces() || axis(*axes.next()?, rank).ok()? + 1 == rank).then_some(())?;
            ranks.push(rank);
        }
        let program = RowProgram::new(&self.steps, [rows, row_len], &extents).ok()?;
        let output_shape = |&step: &usize| {
            let Extent { by_row: true, by_column } = program.extent(Operand::Step(step)) else { return None };
            let shape = resized(&shape, shape.len() - 1, if by_column { row_len } else { 1 });
            Some(shape[shape.len() - ranks[step]..].into())
        };
        let shapes = self.outputs.iter().map(output_shape).collect::<Option<_>>()?;
        Some((program, shapes))
    }
}

impl FastPath for Rowwise {
    fn eval(&self, cx: &mut Context, inputs: &Inputs) -> Result<Option<Outputs>> {
        let operands: Option<TVec<_>> = (0..self.inputs).map(|at| inputs.optional(at)).collect();
        let Some(((program, shapes), operands)) = operands.and_then(|x| Some((self.bind(&x)?, x))) else {
            return Ok(None);
        };
        // A step writes one buffer, so the outputs lie side by side.
        let (mut end, count) = (0usize, self.inputs);
        let place = |(&step, shape): (&usize, &Shape)| {
            let start = end.next_multiple_of(LINE);
            end = start + shape.iter().product::<usize>();
            (step, start..end)
        };
        let places: Arc<[_]> = self.outputs.iter().zip(&shapes).map(place).collect();
        let outputs = places.clone();
        let y = cx.launch(&operands, DType::F32, &[end], move |threads, x, y| {
            let inputs: [&[f32]; MAX_ROWWISE_INPUTS] =
                std::array::from_fn(|at| if at < count { x.get(at) } else { &[] });
            Ok(program.run(threads, &inputs[..count], &outputs, y)?)
        })?;
        let output =
            |((_, place), shape): (&(_, std::ops::Range<usize>), &Shape)| Ok(y.part(place.start, shape)?.into());
        places.iter().zip(&shapes).map(output).collect::<Result<_>>().map(Some)
    }
}
