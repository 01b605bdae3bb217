//! The values of a file's constant tensors.

use super::flat::Table;
use super::schema::{self, TensorType};
use super::spec::Spec;
use super::{entry, sparse};
use crate::error::{Result, ensure};
use crate::tensor::{Arena, DType, Tensor, volume};

/// `None` for a tensor that the file holds no data for. Plain data is not copied.
pub(super) fn read(
    arena: &Arena,
    file: &Tensor,
    model: schema::Model,
    tensor: schema::Tensor,
    spec: &Spec,
) -> Result<Option<Tensor>> {
    const OFFSET: usize = 1;
    const SIZE: usize = 2;
    let (dtype, shape) = (if spec.blocks.is_some() { DType::I8 } else { spec.dtype }, &spec.shape);
    let data = match tensor.buffer() {
        0 => None,
        index => {
            let buffer = entry(model.buffers(), index, "buffer")?;
            Table::from(buffer._tab).trailing(OFFSET, SIZE)?.or(buffer.data().map(|data| data.bytes()))
        }
    };
    let (data, len) = (data.unwrap_or_default(), volume(shape)?);
    if data.is_empty() && tensor.sparsity().is_none() {
        return (len == 0).then(|| arena.alloc(dtype, shape)).transpose();
    }
    let stored = if tensor.type_() == TensorType::INT4 {
        let nibbles = data.iter().flat_map(|&byte| [(byte << 4) as i8 >> 4, byte as i8 >> 4]);
        arena.collect(&[2 * data.len()], nibbles)?
    } else if data.is_empty() {
        arena.alloc(dtype, &[0])?
    } else {
        let start = data.as_ptr().addr() - file.bytes().as_ptr().addr();
        file.reinterpret(arena, start, dtype, &[data.len() / dtype.size()])?
    };
    if let Some(sparsity) = tensor.sparsity() {
        return sparse::densify(arena, &stored, shape, sparsity).map(Some);
    }
    let name = tensor.name().unwrap_or_default();
    ensure!(stored.len() >= len, BadModel, "constant {name:?} of {dtype}{shape:?} has only {} bytes", data.len());
    stored.part(0, shape).map(Some)
}

/// What a variable tensor holds before the first run: real zeros.
pub(super) fn initial_state(arena: &Arena, spec: &Spec) -> Result<Tensor> {
    match (spec.dtype, spec.affine()) {
        (DType::I8, Some(affine)) => arena.filled(&spec.shape, affine.zero_point as i8),
        _ => arena.zeros(spec.dtype, &spec.shape),
    }
}
