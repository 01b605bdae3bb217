//! Runs one of tract's operators on our tensors, within the budget.

use tract_core::internal::{self as tract, DatumType, IntoTValue, TValue, TractError, TypedFact, TypedOp};

use super::generate::broadcast_to;
use super::prelude::*;

const TYPES: [(DType, DatumType); 12] = [
    (DType::F16, DatumType::F16),
    (DType::F32, DatumType::F32),
    (DType::F64, DatumType::F64),
    (DType::I8, DatumType::I8),
    (DType::I16, DatumType::I16),
    (DType::I32, DatumType::I32),
    (DType::I64, DatumType::I64),
    (DType::U8, DatumType::U8),
    (DType::U16, DatumType::U16),
    (DType::U32, DatumType::U32),
    (DType::U64, DatumType::U64),
    (DType::Bool, DatumType::Bool),
];

/// tract holds copies of the inputs, the output, and as much again in temporaries.
const WORKING_COPIES: usize = 2;

impl From<TractError> for Error {
    fn from(error: TractError) -> Self {
        error!("{}", format!("{error:#}").replace('\n', " "))
    }
}

pub(crate) fn datum_type(dtype: DType) -> Result<DatumType> {
    let found = TYPES.iter().find(|(ours, _)| *ours == dtype);
    found.map(|pair| pair.1).ok_or_else(|| error!(Unsupported, "{dtype} tensors are not supported here"))
}

pub(crate) fn dtype(datum_type: DatumType) -> Result<DType> {
    let found = TYPES.iter().find(|(_, theirs)| *theirs == datum_type);
    found.map(|pair| pair.0).ok_or_else(|| error!(Unsupported, "tract gave a tensor of a type that is not supported"))
}

pub(crate) fn to_tract(tensor: &Tensor) -> Result<tract::Tensor> {
    let mut copy = tract::Tensor::zero_dt(datum_type(tensor.dtype())?, tensor.shape())?;
    if !tensor.is_empty() {
        copy.as_bytes_mut().copy_from_slice(tensor.data()?);
    }
    Ok(copy)
}

/// Runs an operator with one output. tract's allocations have no budget, so the output's size is checked first.
pub(crate) fn run(cx: &Context, op: &dyn TypedOp, inputs: &[&Tensor]) -> Result<Tensor> {
    let facts = inputs.iter().map(|x| Ok(TypedFact::dt_shape(datum_type(x.dtype())?, x.shape())));
    let facts = facts.collect::<Result<TVec<_>>>()?;
    let outputs = op.output_facts(&facts.iter().collect::<TVec<_>>())?;
    let described = outputs.first().and_then(|fact| Some((fact.datum_type, fact.shape.as_concrete()?)));
    let (datum_type, shape) = described.ok_or_else(|| error!("tract cannot tell the shape of {}", op.name()))?;
    let mut result = cx.arena.alloc(dtype(datum_type)?, shape)?;
    if result.is_empty() {
        return Ok(result);
    }
    let held: usize = inputs.iter().copied().chain([&result]).map(Tensor::byte_len).sum();
    let _working = cx.arena.reserve(held.saturating_mul(WORKING_COPIES))?;
    let values = inputs.iter().map(|x| Ok(to_tract(x)?.into_tvalue())).collect::<Result<TVec<TValue>>>()?;
    match op.eval_out_of_plan(values)?.as_deref() {
        Some([output, ..]) if (output.datum_type(), output.shape()) == (datum_type, shape) => {
            result.bytes_mut()?.copy_from_slice(output.as_bytes());
        }
        _ => bail!("tract's {} did not give the {result:?} that it announced", op.name()),
    }
    Ok(result)
}

/// Runs an element-wise operator whose result has its inputs' type, with broadcasting. tract cannot be interrupted,
/// so it gets a block at a time.
pub(crate) fn run_elementwise(cx: &Context, op: &dyn TypedOp, inputs: &[&Tensor]) -> Result<Tensor> {
    let shape = inputs.iter().try_fold(Shape::new(), |shape, x| broadcast(&shape, x.shape()))?;
    let spread = |&x: &&Tensor| if x.len() == 1 { Ok(x.clone()) } else { broadcast_to(cx, x, &shape) };
    let inputs = inputs.iter().map(spread).collect::<Result<TVec<_>>>()?;
    let dtype = inputs.first().ok_or_else(|| error!("{} has no inputs", op.name()))?.dtype();
    let (mut y, mut meter) = (cx.arena.alloc(dtype, &shape)?, Meter::new(cx));
    for (block, target) in y.bytes_mut()?.chunks_mut(BLOCK * dtype.size()).enumerate() {
        let len = target.len() / dtype.size();
        let part = |x: &Tensor| if x.len() == 1 { x.part(0, &[1]) } else { x.part(block * BLOCK, &[len]) };
        let parts = inputs.iter().map(part).collect::<Result<TVec<_>>>()?;
        let result = run(cx, op, &parts.iter().collect::<TVec<_>>())?;
        result.expect_type(dtype)?;
        target.copy_from_slice(result.bytes());
        meter.spend(len)?;
    }
    Ok(y)
}
