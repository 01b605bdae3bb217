//! Runs neighbouring arithmetic a few rows at a time, without whole tensors between its steps.

use std::ops::Range;

use kernels::{Extent, MAX_ROW_LEN, Operand, RowProgram, Step};

use super::FastPath;
use super::prelude::*;
use super::shape::reshaped;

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
    /// For each node, the step that has its elements. A reshape has no step of its own.
    pub members: Vec<(usize, Shaping)>,
    /// The nodes whose values are wanted.
    pub outputs: Vec<usize>,
}

/// How a node's shape comes about. Here an [`Operand::Step`] counts nodes.
pub(crate) enum Shaping {
    Broadcast(TVec<Operand>),
    Reduce { x: Operand, axes: TVec<i64>, keep_axes: bool },
    Reshape(Operand, TVec<i64>),
}

impl Rowwise {
    /// Whether a step comes of a reduction by way of single inputs and other such steps.
    pub fn is_reduced(&self, step: usize) -> bool {
        let mut reduced = Vec::new();
        for step in &self.steps[..=step] {
            let mut earlier = step
                .operands()
                .iter()
                .filter_map(|x| if let Operand::Step(at) = x { Some(reduced[*at]) } else { None })
                .peekable();
            let is_reduced = step.reduces() || earlier.peek().is_some() && earlier.all(|is_reduced| is_reduced);
            reduced.push(is_reduced);
        }
        reduced[step]
    }

    /// Each node's shape, if the node does just what its step does to a table of `[rows, row_len]`.
    fn shapes(&self, program: &RowProgram, inputs: &[&Tensor], [rows, row_len]: [usize; 2]) -> Option<Vec<Shape>> {
        let mut shapes = Vec::<Shape>::new();
        for (step, shaping) in &self.members {
            let of = |x: &Operand| match *x {
                Operand::Input(input) => (inputs[input].shape(), program.extent(*x)),
                Operand::Step(member) => (&shapes[member][..], program.extent(Operand::Step(self.members[member].0))),
            };
            let (Extent { by_row, by_column }, width) =
                (program.extent(Operand::Step(*step)), |(shape, _): (&[usize], _)| shape.last().map_or(1, |&len| len));
            let len_of_row = |extent: Extent| if extent.by_column { row_len } else { 1 };
            let shape = match shaping {
                Shaping::Broadcast(operands) => {
                    // Beside whole rows, one value for each row must stand in a column.
                    (!by_column || operands.iter().map(of).all(|x| width(x) == len_of_row(x.1))).then_some(())?;
                    operands.iter().try_fold(Shape::new(), |shape, x| broadcast(&shape, of(x).0)).ok()?
                }
                Shaping::Reduce { x, axes, keep_axes } => {
                    let (x, named) = (of(x), axis_mask(axes, of(x).0.len()).ok()?);
                    (named.last() == Some(&true) && width(x) == len_of_row(x.1)).then_some(())?;
                    let lengths = x.0.iter().zip(named).filter(|(_, named)| *keep_axes || !named);
                    lengths.map(|(&len, named)| if named { 1 } else { len }).collect()
                }
                Shaping::Reshape(x, wanted) => reshaped(of(x).0, wanted).ok()?,
            };
            let len = if by_row { rows } else { 1 } * if by_column { row_len } else { 1 };
            (volume(&shape).ok()? == len).then(|| shapes.push(shape))?;
        }
        Some(shapes)
    }

    /// The program for these inputs as rows of one table, and the shape of each output.
    fn bind(&self, inputs: &[&Tensor]) -> Option<(RowProgram, TVec<Shape>)> {
        let mut shape: Shape = tvec![1];
        for x in inputs {
            shape = broadcast(&shape, x.shape()).ok().filter(|_| x.dtype() == DType::F32 && !x.is_empty())?;
        }
        let (&row_len, rows) = shape.split_last()?;
        let (rows, mut is_flat) = (rows.iter().product::<usize>(), !self.steps.iter().any(Step::reduces));
        let mut extents = Vec::new();
        for x in inputs {
            let width = x.shape().last().map_or(1, |&len| len);
            let extent = Extent { by_row: x.len() == rows * width, by_column: width == row_len };
            (extent.by_row || x.len() == width).then_some(())?;
            is_flat &= [1, rows * row_len].contains(&x.len());
            extents.push(extent);
        }
        (row_len <= MAX_ROW_LEN && (row_len >= SHORT_ROW || is_flat)).then_some(())?;
        let program = RowProgram::new(&self.steps, [rows, row_len], &extents).ok()?;
        let shapes = self.shapes(&program, inputs, [rows, row_len])?;
        let by_row = self.outputs.iter().all(|&member| program.extent(Operand::Step(self.members[member].0)).by_row);
        by_row.then(|| (program, self.outputs.iter().map(|&member| shapes[member].clone()).collect()))
    }
}

impl FastPath for Rowwise {
    fn eval(&self, cx: &mut Context, inputs: &Inputs) -> Result<Option<Outputs>> {
        let operands: Option<TVec<_>> = (0..self.inputs).map(|at| inputs.optional(at)).collect();
        let Some(((program, shapes), operands)) = operands.and_then(|x| Some((self.bind(&x)?, x))) else {
            return Ok(None);
        };
        // A step writes one buffer, so the outputs lie side by side. A value and its reshape share their place.
        let (mut end, count, mut places) = (0usize, self.inputs, Vec::<(usize, Range<usize>)>::new());
        let mut starts = TVec::new();
        for (&member, shape) in self.outputs.iter().zip(&shapes) {
            let step = self.members[member].0;
            starts.push(places.iter().find(|place| place.0 == step).map(|place| place.1.start).unwrap_or_else(|| {
                let start = end.next_multiple_of(LINE);
                end = start + shape.iter().product::<usize>();
                places.push((step, start..end));
                start
            }));
        }
        let y = cx.launch(&operands, DType::F32, &[end], move |threads, x, y| {
            let inputs: [&[f32]; MAX_ROWWISE_INPUTS] =
                std::array::from_fn(|at| if at < count { x.get(at) } else { &[] });
            Ok(program.run(threads, &inputs[..count], &places, y)?)
        })?;
        let output = |(&start, shape): (&usize, &Shape)| Ok(y.part(start, shape)?.into());
        starts.iter().zip(&shapes).map(output).collect::<Result<_>>().map(Some)
    }
}
