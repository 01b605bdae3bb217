//! Runs neighbouring arithmetic a few rows at a time, without whole tensors between its steps.

use kernels::{Extent, MAX_ROW_LEN, MAX_STEPS, Operand, Step};

use super::prelude::*;
use crate::graph::{Node, Wire};

/// Shorter rows are broadcast faster by writing their values out.
const SHORT_ROW: usize = 16;
/// So that a run can list them without allocating.
pub(crate) const MOST_FORMULA_INPUTS: usize = 10;

#[derive(Default)]
pub(crate) struct Formula {
    pub steps: Vec<Step>,
    pub inputs: Vec<Wire>,
    /// The steps whose values are wanted.
    pub outputs: Vec<usize>,
    /// As each reduction names it, in order. All must turn out to be the last.
    pub reduced_axes: Vec<i64>,
}

/// The inputs as rows of one table.
struct Table<'a> {
    shape: Shape,
    inputs: [(&'a [f32], Extent); MOST_FORMULA_INPUTS],
    /// Of each step's value.
    ranks: [u8; MAX_STEPS],
}

impl Formula {
    fn table<'a>(&self, inputs: &'a Inputs) -> Option<Table<'a>> {
        let mut tensors = [inputs.tensor_on(self.inputs[0])?; MOST_FORMULA_INPUTS];
        let mut shape: Shape = tvec![1];
        for (x, &wire) in tensors.iter_mut().zip(&self.inputs) {
            *x = inputs.tensor_on(wire).filter(|x| x.dtype() == DType::F32 && !x.is_empty())?;
            if x.rank() > shape.len() || !x.shape().iter().rev().zip(shape.iter().rev()).all(|(a, b)| a == b) {
                shape = broadcast(&shape, x.shape()).ok()?;
            }
        }
        let (&row_len, rows) = shape.split_last()?;
        let (rows, mut is_flat) = (rows.iter().product::<usize>(), self.reduced_axes.is_empty());
        let mut table = Table { shape, inputs: Default::default(), ranks: [0; _] };
        for (input, x) in table.inputs.iter_mut().zip(&tensors[..self.inputs.len()]) {
            let (values, width) = (x.as_slice::<f32>().ok()?, x.shape().last().map_or(1, |&len| len));
            let extent = Extent { by_row: values.len() == rows * width, by_column: width == row_len };
            (extent.by_row || values.len() == width).then_some(())?;
            is_flat &= [1, rows * row_len].contains(&values.len());
            *input = (values, extent);
        }
        let mut axes = self.reduced_axes.iter();
        for (at, step) in self.steps.iter().enumerate() {
            let ranks = step.operands().iter().map(|&operand| match operand {
                Operand::Input(input) => tensors[input].rank(),
                Operand::Step(step) => table.ranks[step].into(),
            });
            let rank = ranks.max()?;
            (!step.reduces() || axis(*axes.next()?, rank).ok()? + 1 == rank).then_some(())?;
            table.ranks[at] = rank as u8;
        }
        (row_len <= MAX_ROW_LEN && (row_len >= SHORT_ROW || is_flat)).then_some(table)
    }
}

impl GroupOp for Formula {
    fn eval(&self, cx: &mut Context, _: &[Node], inputs: &Inputs) -> Result<Option<Outputs>> {
        let Some(Table { shape, inputs, ranks }) = &self.table(inputs) else { return Ok(None) };
        let last = shape.len() - 1;
        let size = [shape[..last].iter().product(), shape[last]];
        let formula = kernels::Formula::new(&self.steps, size, &inputs[..self.inputs.len()])?;
        let mut results = TVec::new();
        for &step in &self.outputs {
            let Extent { by_row: true, by_column } = formula.extent(Operand::Step(step)) else { return Ok(None) };
            let shape = resized(shape, last, if by_column { shape[last] } else { 1 });
            results.push(cx.arena.alloc(DType::F32, &shape[shape.len() - usize::from(ranks[step])..])?);
        }
        let outputs = self.outputs.iter().zip(&mut results).map(|(&step, y)| Ok((step, y.as_mut_slice()?)));
        formula.run(&mut cx.kernels, &mut outputs.collect::<Result<TVec<_>>>()?)?;
        Ok(Some(results.into_iter().map(Value::from).collect()))
    }
}
