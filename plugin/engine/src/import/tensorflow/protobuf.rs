//! Decodes protocol buffers within the budget. Two bytes of a file can stand for a struct of hundreds.

use prost::Message;
use prost::encoding::decode_varint;

use crate::budget::Reservation;
use crate::error::{Result, error};
use crate::tensor::Arena;

pub(super) fn decode<T: Message + Default>(bytes: &[u8], what: &str, arena: &Arena) -> Result<(T, Reservation)> {
    let memory =
        arena.reserve(footprint(bytes, 0, 0)).map_err(|error| error.within(format_args!("decoding {what}")))?;
    let message = T::decode(bytes).map_err(|cause| error!(BadModel, "{what} is truncated or corrupt: {cause}"))?;
    Ok((message, memory))
}

/// About what the contents of a field take once decoded. Without a schema, whatever reads as a message is taken for one.
fn footprint(mut bytes: &[u8], field: u64, depth: usize) -> usize {
    const DEEPEST: usize = 100;
    const PER_MESSAGE: usize = 256;
    /// A packed integer of one byte becomes eight, in a vector that doubles.
    const PER_BYTE: usize = 16;
    /// A tensor's raw content and its floats, which are the bulk of a model and do not grow.
    const BULK_FIELDS: [u64; 2] = [4, 5];

    let mut total = 0;
    while let Some((number, payload, len)) = next_field(bytes).filter(|_| depth < DEEPEST) {
        total += payload.map_or(len * PER_BYTE, |payload| PER_MESSAGE + footprint(payload, number, depth + 1));
        bytes = &bytes[len..];
    }
    total + bytes.len() * if BULK_FIELDS.contains(&field) { 1 } else { PER_BYTE }
}

/// A field's number, its contents if they have a length of their own, and its whole size.
fn next_field(bytes: &[u8]) -> Option<(u64, Option<&[u8]>, usize)> {
    let mut rest = bytes;
    let key = decode_varint(&mut rest).ok().filter(|key| (1..1 << 29).contains(&(key >> 3)))?;
    let len = match key & 7 {
        0 => decode_varint(&mut rest).ok().map(|_| 0)?,
        1 => 8,
        2 => decode_varint(&mut rest).ok()?.try_into().ok()?,
        3 | 4 => 0,
        5 => 4,
        _ => return None,
    };
    let (payload, rest) = rest.split_at_checked(len)?;
    Some((key >> 3, (key & 7 == 2).then_some(payload), bytes.len() - rest.len()))
}

#[cfg(test)]
mod tests {
    use super::super::proto::GraphDef;
    use super::*;
    use crate::{Budget, ErrorKind};

    #[test]
    fn a_small_file_of_many_empty_nodes_is_refused_before_decoding() {
        let (file, arena) = ([0x0a, 0].repeat(100_000), Arena::exact(Budget::new(10 << 20)));
        assert_eq!(decode::<GraphDef>(&file, "it", &arena).unwrap_err().kind(), ErrorKind::Limit);
        assert_eq!(decode::<GraphDef>(&file[..2000], "it", &arena).unwrap().0.node.len(), 1000);
    }
}
