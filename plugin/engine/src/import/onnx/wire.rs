//! The fields of a protocol buffer, read where they lie. Weights are most of a file, and so are copied only once.

use prost::encoding::decode_varint;

use crate::error::{Error, Result, error};

fn corrupt() -> Error {
    error!(BadModel, "the ONNX file is truncated or corrupt: a field is malformed")
}

/// Each field's number and bytes. Those of a number are its encoding, so one number reads like a packed list of them.
pub(super) fn fields(mut bytes: &[u8]) -> impl Iterator<Item = Result<(u64, &[u8])>> {
    std::iter::from_fn(move || {
        let field = (!bytes.is_empty()).then(|| take_field(&mut bytes))?;
        Some(field.ok_or_else(|| {
            bytes = &[];
            corrupt()
        }))
    })
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let key = decode_varint(bytes).ok()?;
    let len = match key & 7 {
        0 => bytes.iter().position(|byte| byte & 0x80 == 0)? + 1,
        1 => 8,
        2 => decode_varint(bytes).ok()?.try_into().ok()?,
        5 => 4,
        _ => return None,
    };
    Some((key >> 3, bytes.split_off(..len)?))
}

/// The last field with this number.
pub(super) fn field(bytes: &[u8], wanted: u64) -> Result<Option<&[u8]>> {
    fields(bytes)
        .try_fold(None, |last, field| field.map(|(number, bytes)| (number == wanted).then_some(bytes).or(last)))
}

pub(super) fn integer(mut bytes: &[u8]) -> Result<i64> {
    decode_varint(&mut bytes).map(u64::cast_signed).map_err(|_| corrupt())
}

pub(super) fn integers(bytes: &[u8]) -> impl Iterator<Item = Result<i64>> {
    bytes.split_inclusive(|byte| byte & 0x80 == 0).map(integer)
}

pub(super) fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| error!(BadModel, "the ONNX file is corrupt: a name is not UTF-8"))
}

/// A key and its value.
pub(super) fn entry(bytes: &[u8]) -> Result<(&str, &str)> {
    Ok((text(field(bytes, 1)?.unwrap_or_default())?, text(field(bytes, 2)?.unwrap_or_default())?))
}
