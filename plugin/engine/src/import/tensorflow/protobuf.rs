//! Decodes protocol buffers within the budget. Two bytes of a file can stand for a struct of hundreds, so a first pass
//! over the bytes adds up what decoding will allocate.

use prost::Message;
use prost::encoding::decode_varint;

use super::proto;
use crate::budget::Reservation;
use crate::error::{Result, error};
use crate::tensor::Arena;

/// The fields of a message that hold further messages or lists of numbers, by their numbers. It must list every such
/// field of the struct that is decoded. Any other field is taken for a list of strings.
pub(super) struct Schema(pub &'static [(u64, Field)]);

#[derive(Clone, Copy)]
pub(super) enum Field {
    /// A message that is stored within its parent.
    One(&'static Schema),
    /// A list or a map of messages, with the most that an entry takes in it.
    Many(usize, &'static Schema),
    /// With the most that one byte of the file becomes.
    Numbers(usize),
}

use Field::{Numbers, One};

/// A vector has up to twice the room that it needs.
pub(super) const fn list<T>(schema: &'static Schema) -> Field {
    Field::Many(2 * size_of::<T>(), schema)
}

/// A map from strings, which holds its old table too while it grows. An entry's value is its field 2.
pub(super) const fn map<T>(entry: &'static Schema) -> Field {
    Field::Many(3 * size_of::<(String, T)>(), entry)
}

const FIXED: Field = Numbers(2);
const VARINTS: Field = Numbers(2 * size_of::<u64>());

pub(super) static FLAT: Schema = Schema(&[]);
pub(super) static GRAPH: Schema =
    Schema(&[(1, list::<proto::NodeDef>(&NODE)), (2, One(&LIBRARY)), (4, One(&Schema(&[(3, VARINTS)])))]);
pub(super) static SHAPE: Schema = Schema(&[(2, list::<proto::tensor_shape_proto::Dim>(&FLAT))]);
pub(super) static NODE: Schema = Schema(&[(5, map::<proto::AttrValue>(&ATTRIBUTE))]);
static ATTRIBUTE: Schema = Schema(&[(2, One(&VALUE))]);
static VALUE: Schema = Schema(&[(1, One(&VALUES)), (7, One(&SHAPE)), (8, One(&TENSOR)), (10, One(&CALLEE))]);
static VALUES: Schema = Schema(&[
    (3, VARINTS),
    (4, FIXED),
    (5, VARINTS),
    (6, VARINTS),
    (7, list::<proto::TensorShapeProto>(&SHAPE)),
    (8, list::<proto::TensorProto>(&TENSOR)),
    (9, list::<proto::NameAttrList>(&CALLEE)),
]);
static CALLEE: Schema = Schema(&[(2, map::<proto::AttrValue>(&ATTRIBUTE))]);
static TENSOR: Schema = Schema(&[
    (2, One(&SHAPE)),
    (5, FIXED),
    (6, FIXED),
    (7, VARINTS),
    (9, FIXED),
    (10, VARINTS),
    (11, VARINTS),
    (12, FIXED),
    (13, VARINTS),
    (14, list::<proto::ResourceHandleProto>(&FLAT)),
    (15, list::<proto::VariantTensorDataProto>(&VARIANT)),
    (16, VARINTS),
    (17, VARINTS),
]);
static VARIANT: Schema = Schema(&[(3, list::<proto::TensorProto>(&TENSOR))]);
static LIBRARY: Schema = Schema(&[(1, list::<proto::FunctionDef>(&FUNCTION)), (2, list::<proto::GradientDef>(&FLAT))]);
static FUNCTION: Schema = Schema(&[
    (1, One(&SIGNATURE)),
    (3, list::<proto::NodeDef>(&NODE)),
    (4, map::<String>(&FLAT)),
    (5, map::<proto::AttrValue>(&ATTRIBUTE)),
]);
static SIGNATURE: Schema = Schema(&[
    (2, list::<proto::op_def::ArgDef>(&FLAT)),
    (3, list::<proto::op_def::ArgDef>(&FLAT)),
    (4, list::<proto::op_def::AttrDef>(&Schema(&[(3, One(&VALUE)), (7, One(&VALUE))]))),
    (8, One(&FLAT)),
]);

pub(super) fn decode<T: Message + Default>(
    bytes: &[u8],
    schema: &Schema,
    what: &str,
    arena: &Arena,
) -> Result<(T, Reservation)> {
    // The decoder would read a field that overruns its message to the end, and only then object.
    let footprint = footprint(bytes, schema, 0)
        .ok_or_else(|| error!(BadModel, "{what} is truncated or corrupt: a field is malformed or nested too deep"))?;
    let memory = arena.reserve(footprint).map_err(|error| error.within(format_args!("decoding {what}")))?;
    let message = T::decode(bytes).map_err(|cause| error!(BadModel, "{what} is truncated or corrupt: {cause}"))?;
    Ok((message, memory))
}

/// What the fields of a message allocate. `None` if they are malformed.
fn footprint(mut bytes: &[u8], schema: &Schema, depth: usize) -> Option<usize> {
    /// As in the decoder.
    const MAX_DEPTH: usize = 100;
    const PER_STRING: usize = 3 * size_of::<String>();

    let (mut total, mut previous) = (0, 0);
    while !bytes.is_empty() {
        let (before, (number, contents)) = (bytes.len(), next_field(&mut bytes).filter(|_| depth <= MAX_DEPTH)?);
        let field = schema.0.iter().find(|(listed, _)| *listed == number).map(|&(_, field)| field);
        let (entry, within) = match (field, contents) {
            (Some(One(inner)), Some(contents)) => (0, footprint(contents, inner, depth + 1)?),
            (Some(Field::Many(entry, inner)), Some(contents)) => (entry, footprint(contents, inner, depth + 1)?),
            (Some(Numbers(growth)), _) => (size_of::<u64>(), (before - bytes.len()) * growth),
            (None, Some(contents)) => (PER_STRING, contents.len()),
            (_, None) => (0, 0),
        };
        // The first entry of a list or a map makes room for four.
        total += within + if std::mem::replace(&mut previous, number) == number { entry } else { 2 * entry };
    }
    Some(total)
}

/// Takes a field off the bytes: its number, and its contents if they have a length of their own.
fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Option<&'a [u8]>)> {
    let key = decode_varint(bytes).ok()?;
    let len = match key & 7 {
        0 => decode_varint(bytes).ok().map(|_| 0)?,
        1 => 8,
        2 => decode_varint(bytes).ok()?.try_into().ok()?,
        3 | 4 => 0,
        5 => 4,
        _ => return None,
    };
    let contents = bytes.split_off(..len)?;
    Some((key >> 3, (key & 7 == 2).then_some(contents)))
}

#[cfg(test)]
mod tests {
    use super::proto::GraphDef;
    use super::*;
    use crate::{Budget, ErrorKind};

    #[test]
    fn a_small_file_of_many_empty_nodes_is_refused_before_decoding() {
        let (file, arena) = ([0x0a, 0].repeat(100_000), Arena::exact(Budget::new(10 << 20)));
        assert_eq!(decode::<GraphDef>(&file, &GRAPH, "it", &arena).unwrap_err().kind(), ErrorKind::Limit);
        assert_eq!(decode::<GraphDef>(&file[..2000], &GRAPH, "it", &arena).unwrap().0.node.len(), 1000);
    }
}
