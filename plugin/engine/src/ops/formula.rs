//! Runs neighbouring arithmetic a few rows at a time, without whole tensors between its steps.

use kernels::{Extent, MAX_ROW_LEN, MAX_STEPS, Operand, Step};

use super::prelude::*;
use crate::graph::{Node, Wire};

/// Shorter rows are broadcast faster by writing their values out.
const SHORT_ROW: usize = 16;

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
    inputs: TVec<(&'a [f32], Extent)>,
    /// Of each step's value.
    ranks: [usize; MAX_STEPS],
}

impl Formula {
    fn table<'a>(&self, inputs: &'a Inputs) -> Option<Table<'a>> {
        let floats = |&wire: &Wire| inputs.tensor_on(wire).filter(|x| x.dtype() == DType::F32 && !x.is_empty());
        let tensors: TVec<&Tensor> = self.inputs.iter().map(floats).collect::<Option<_>>()?;
        let shape = tensors.iter().try_fold(tvec![1], |shape: Shape, x| broadcast(&shape, x.shape()).ok())?;
        let (&row_len, rows) = shape.split_last()?;
        let (rows, mut table) = (volume(rows).ok()?, Table { shape, inputs: tvec![], ranks: [0; _] });
        for x in &tensors {
            let width = x.shape().last().map_or(1, |&len| len);
            let extent = Extent { by_row: x.len() == rows * width, by_column: width == row_len };
            (extent.by_row || x.len() == width).then_some(())?;
            table.inputs.push((x.as_slice().ok()?, extent));
        }
        let mut axes = self.reduced_axes.iter();
        for (at, step) in self.steps.iter().enumerate() {
            let ranks = step.operands().iter().map(|&operand| match operand {
                Operand::Input(input) => tensors[input].rank(),
                Operand::Step(step) => table.ranks[step],
            });
            let rank = ranks.max()?;
            (!step.reduces() || axis(*axes.next()?, rank).ok()? + 1 == rank).then_some(())?;
            table.ranks[at] = rank;
        }
        let is_flat = || axes_agree(&table.inputs) && self.reduced_axes.is_empty();
        (row_len <= MAX_ROW_LEN && (row_len >= SHORT_ROW || is_flat())).then_some(table)
    }
}

/// Whether each input is either a whole table or a single value.
fn axes_agree(inputs: &[(&[f32], Extent)]) -> bool {
    inputs.iter().all(|(values, extent)| values.len() == 1 || extent.by_row && extent.by_column)
}

impl GroupOp for Formula {
    fn eval(&self, cx: &mut Context, _: &[Node], inputs: &Inputs) -> Result<Option<Outputs>> {
        let Some(Table { shape, inputs, ranks }) = self.table(inputs) else { return Ok(None) };
        let (last, len) = (shape.len() - 1, volume(&shape)?);
        let formula = kernels::Formula::new(&self.steps, [len / shape[last], shape[last]], &inputs)?;
        let mut results = TVec::new();
        for &step in &self.outputs {
            let Extent { by_row: true, by_column } = formula.extent(Operand::Step(step)) else { return Ok(None) };
            let shape = resized(&shape, last, if by_column { shape[last] } else { 1 });
            results.push(cx.arena.alloc(DType::F32, &shape[shape.len() - ranks[step]..])?);
        }
        let outputs = self.outputs.iter().zip(&mut results).map(|(&step, y)| Ok((step, y.as_mut_slice()?)));
        formula.run(&mut cx.kernels, &mut outputs.collect::<Result<TVec<_>>>()?)?;
        Ok(Some(results.into_iter().map(Value::from).collect()))
    }
}
