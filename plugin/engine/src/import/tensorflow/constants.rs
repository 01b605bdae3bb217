//! The values of `Const` nodes.

use super::attributes::{self, Attributes};
use super::proto::attr_value::Value;
use super::proto::{NodeDef, TensorProto, TensorShapeProto};
use crate::error::{ErrorKind, Result, bail};
use crate::tensor::{Arena, DType, Element, Shape, Tensor, size, volume, with_type};

pub(super) fn shape(shape: Option<&TensorShapeProto>) -> Result<Shape> {
    let shape = shape.iter().flat_map(|shape| &shape.dim).map(|axis| size(axis.size)).collect::<Result<Shape>>()?;
    volume(&shape).map(|_| shape)
}

pub(super) fn value(node: &NodeDef) -> Result<&TensorProto> {
    match node.attribute("value") {
        Some(Value::Tensor(tensor)) if node.op == "Const" => Ok(tensor),
        _ => bail!("node {:?} is not a constant with a value", node.name),
    }
}

/// Moves a constant's raw bytes out of its node. A faulty one stays, and fails only if a run needs it.
pub(super) fn take_content(node: &mut NodeDef, arena: &Arena) -> Result<Option<Tensor>> {
    let stored = value(node).ok().filter(|stored| !stored.tensor_content.is_empty());
    let tensor = match stored.map(|stored| decode(stored, arena)) {
        Some(Ok(tensor)) => tensor,
        Some(Err(error)) if error.kind() == ErrorKind::Limit => return Err(error),
        _ => return Ok(None),
    };
    if let Some(Value::Tensor(stored)) = node.attr.get_mut("value").and_then(|attribute| attribute.value.as_mut()) {
        stored.tensor_content = Vec::new();
    }
    Ok(Some(tensor))
}

/// Listed values may stop early: the last one repeats, and none at all means zeros.
pub(super) fn decode(stored: &TensorProto, arena: &Arena) -> Result<Tensor> {
    fn listed<S: Copy, T: Element>(
        arena: &Arena,
        shape: &[usize],
        values: &[S],
        convert: fn(S) -> T,
    ) -> Result<Tensor> {
        arena.collect(shape, values.iter().chain(values.last().into_iter().cycle()).copied().map(convert))
    }
    let (dtype, shape) = (attributes::dtype(stored.dtype)?, &shape(stored.tensor_shape.as_ref())?);
    if !stored.tensor_content.is_empty() {
        return arena.copy(dtype, shape, &stored.tensor_content);
    }
    let bits = match dtype {
        DType::F32 => listed(arena, shape, &stored.float_val, |value| value),
        DType::F64 => listed(arena, shape, &stored.double_val, |value| value),
        DType::I64 => listed(arena, shape, &stored.int64_val, |value| value),
        DType::U32 => listed(arena, shape, &stored.uint32_val, |value| value),
        DType::U64 => listed(arena, shape, &stored.uint64_val, |value| value),
        DType::F16 => listed(arena, shape, &stored.half_val, |bits| bits as u16),
        DType::Bool => listed(arena, shape, &stored.bool_val, u8::from),
        DType::Complex64 => listed(arena, shape, stored.scomplex_val.as_chunks().0, bytemuck::cast::<[f32; 2], u64>),
        _ => {
            with_type!(dtype, T in [i8, i16, i32, u8, u16] => listed(arena, shape, &stored.int_val, |value| T::from_i64(value.into())))
        }
    };
    bits?.reinterpret(arena, 0, dtype, shape)
}
