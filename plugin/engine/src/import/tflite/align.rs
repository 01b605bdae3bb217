//! Repairs the files of older converters, whose 64-bit zero points are not aligned. LiteRT accepts them, and the
//! flatbuffer verifier does not.

use super::flat::Table;
use crate::error::{Result, error};
use crate::tensor::{Arena, DType, Tensor};

const WIDTH: usize = size_of::<i64>();

/// For each such vector, where the offset that points to it lies, and its elements.
fn misaligned(file: &[u8]) -> Result<Vec<(usize, &[u8])>> {
    const SUBGRAPHS: usize = 2;
    const TENSORS: usize = 0;
    const QUANTIZATION: usize = 4;
    const ZERO_POINT: usize = 3;
    // Subgraphs may share their tensors, so only the file's size bounds the walk.
    let (mut found, mut visits) = (Vec::new(), 0..file.len() / 16);
    for subgraph in Table::root(file)?.tables(SUBGRAPHS)? {
        for (tensor, _) in subgraph.tables(TENSORS)?.zip(&mut visits) {
            if let Some(table) = tensor.table(QUANTIZATION)?
                && let (Some(field), Some(length)) = (table.locate(ZERO_POINT)?, table.follow(ZERO_POINT)?)
                && !(length + size_of::<u32>()).is_multiple_of(WIDTH)
            {
                found.push((field, table.vector::<WIDTH>(ZERO_POINT)?.as_flattened()));
            }
        }
    }
    Ok(found)
}

/// The file itself, or a copy that has those vectors again at its end. Any other fault is left to the verifier.
pub(super) fn realign(file: Tensor, arena: &Arena) -> Result<Tensor> {
    let moves = misaligned(file.bytes()).unwrap_or_default();
    if moves.is_empty() {
        return Ok(file);
    }
    let mut end = file.len().next_multiple_of(WIDTH);
    let len = moves.iter().fold(end, |len, (_, elements)| len.saturating_add(WIDTH + elements.len()));
    let mut copy = arena.zeros(DType::U8, &[len])?;
    let bytes = copy.bytes_mut()?;
    bytes[..file.len()].copy_from_slice(file.bytes());
    for (field, elements) in moves {
        let length = end + size_of::<u32>();
        let offset = u32::try_from(length - field).map_err(|_| error!(BadModel, "the file is too large to realign"))?;
        bytes[field..][..4].copy_from_slice(&offset.to_le_bytes());
        bytes[length..][..4].copy_from_slice(&((elements.len() / WIDTH) as u32).to_le_bytes());
        bytes[end + WIDTH..][..elements.len()].copy_from_slice(elements);
        end += WIDTH + elements.len();
    }
    Ok(copy)
}
