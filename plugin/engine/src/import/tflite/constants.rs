//! The values of a file's constant tensors.

use super::flat::Table;
use super::schema::{self, TensorType};
use super::spec::Spec;
use super::{entry, sparse};
use crate::error::{Result, ensure};
use crate::ops::unpack_nibbles;
use crate::tensor::{Arena, DType, Tensor, volume};

/// `None` for a tensor that the file holds no data for. Plain data is not copied.
pub(super) fn read(
    arena: &Arena,
    file: &Tensor,
    model: schema::Model,
    tensor: schema::Tensor,
    spec: &Spec,
) -> Result<Option<Tensor>> {
    let (dtype, shape) = (if spec.blocks.is_some() { DType::I8 } else { spec.dtype }, &spec.shape);
    let (data, len) = (data(model, tensor)?, volume(shape)?);
    if data.is_empty() && tensor.sparsity().is_none() {
        return (len == 0).then(|| arena.alloc(dtype, shape)).transpose();
    }
    let stored = if tensor.type_() == TensorType::INT4 {
        arena.collect(&[2 * data.len()], data.iter().copied().flat_map(unpack_nibbles))?
    } else if data.is_empty() {
        arena.alloc(dtype, &[0])?
    } else {
        file.reinterpret(arena, start(file, data), dtype, &[data.len() / dtype.size()])?
    };
    if let Some(sparsity) = tensor.sparsity() {
        return sparse::densify(arena, &stored, shape, sparsity).map(Some);
    }
    let name = tensor.name().unwrap_or_default();
    ensure!(stored.len() >= len, BadModel, "constant {name:?} of {dtype}{shape:?} has only {} bytes", data.len());
    stored.part(0, shape).map(Some)
}

/// A matrix of 4-bit values as the file holds it, if it is one and its rows are whole bytes.
pub(super) fn nibbles(
    arena: &Arena,
    file: &Tensor,
    model: schema::Model,
    tensor: schema::Tensor,
    spec: &Spec,
) -> Result<Option<Tensor>> {
    let (TensorType::INT4, false, &[rows, columns]) = (tensor.type_(), spec.is_sparse, &spec.shape[..]) else {
        return Ok(None);
    };
    let data = data(model, tensor)?;
    let is_whole = columns.is_multiple_of(2) && (1..=data.len()).contains(&(rows * columns / 2));
    is_whole.then(|| file.reinterpret(arena, start(file, data), DType::U8, &[rows, columns / 2])).transpose()
}

fn data<'a>(model: schema::Model<'a>, tensor: schema::Tensor) -> Result<&'a [u8]> {
    const OFFSET: usize = 1;
    const SIZE: usize = 2;
    if tensor.buffer() == 0 {
        return Ok(&[]);
    }
    let buffer = entry(model.buffers(), tensor.buffer(), "buffer")?;
    Ok(Table::from(buffer._tab).trailing(OFFSET, SIZE)?.or(buffer.data().map(|data| data.bytes())).unwrap_or_default())
}

fn start(file: &Tensor, data: &[u8]) -> usize {
    data.as_ptr().addr() - file.bytes().as_ptr().addr()
}

/// What a variable tensor holds before the first run: real zeros.
pub(super) fn initial_state(arena: &Arena, spec: &Spec) -> Result<Tensor> {
    match (spec.dtype, spec.affine()) {
        (DType::I8, Some(affine)) => arena.filled(&spec.shape, affine.zero_point as i8),
        _ => arena.zeros(spec.dtype, &spec.shape),
    }
}
