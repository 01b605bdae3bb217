//! The constants of a file, and the files beside it that may hold them.

use std::collections::{BTreeMap, BTreeSet};

use super::file::MAX_DEPTH;
use super::wire::{entry, field, fields, integer, integers, text};
use crate::budget::Budget;
use crate::error::{Result, bail, ensure, error};
use crate::tensor::{Arena, DType, MAX_AXES, Shape, Tensor, size, volume};

const EXTERNAL_DATA: u64 = 13;
const DATA_LOCATION: u64 = 14;

pub(super) fn dtype(code: i64) -> Result<DType> {
    use DType::*;
    let name = match code {
        1..=7 => return Ok([F32, U8, I8, U16, I16, I32, I64][code as usize - 1]),
        9..=13 => return Ok([Bool, F16, F64, U32, U64][code as usize - 9]),
        8 => "string",
        14 | 15 => "complex",
        16 => "bfloat16",
        17..=20 | 24 => "float8",
        21 | 22 => "4-bit integer",
        23 => "float4",
        25 | 26 => "2-bit integer",
        _ => "unknown",
    };
    bail!(Unsupported, "{name} tensors (type {code})")
}

pub(super) fn name(tensor: &[u8]) -> Result<&str> {
    text(field(tensor, 8)?.unwrap_or_default())
}

pub(super) fn read(tensor: &[u8], external: &BTreeMap<String, Vec<u8>>, arena: &Arena) -> Result<Tensor> {
    let (mut shape, mut code, mut raw, mut is_external) = (Shape::new(), 0, None, false);
    for field in fields(tensor) {
        match field? {
            (1, lengths) => {
                for len in integers(lengths) {
                    ensure!(shape.len() < MAX_AXES, Limit, "a tensor has more axes than the limit of {MAX_AXES}");
                    shape.push(size(len?)?);
                }
            }
            (2, bytes) => code = integer(bytes)?,
            (3, _) => bail!(Unsupported, "tensors that are stored in segments"),
            (9, bytes) => raw = Some(bytes),
            (DATA_LOCATION, bytes) => is_external = integer(bytes)? == 1,
            _ => {}
        }
    }
    let dtype = dtype(code)?;
    let len = volume(&shape)? * dtype.size();
    match if is_external { Some(external_bytes(tensor, len, external)?) } else { raw } {
        Some(raw) => {
            ensure!(raw.len() == len, "a constant of {dtype}{shape:?} takes {len} bytes, not {}", raw.len());
            arena.copy(dtype, &shape, raw)
        }
        None => listed(tensor, dtype, &shape, arena),
    }
}

/// A tensor whose elements are in one of the typed lists.
fn listed(tensor: &[u8], dtype: DType, shape: &[usize], arena: &Arena) -> Result<Tensor> {
    let list = match dtype {
        DType::F32 => 4,
        DType::I64 => 7,
        DType::F64 => 10,
        DType::U32 | DType::U64 => 11,
        _ => 5,
    };
    let misfit = || error!("a constant of {dtype}{shape:?} lists another number of elements");
    if volume(shape)? > tensor.len() {
        return Err(misfit());
    }
    let mut y = arena.alloc(dtype, shape)?;
    let mut room = y.bytes_mut()?;
    let mut append =
        |bytes: &[u8]| room.split_off_mut(..bytes.len()).map(|to| to.copy_from_slice(bytes)).ok_or_else(misfit);
    for field in fields(tensor) {
        match (field?, dtype) {
            ((number, _), _) if number != list => {}
            ((_, bytes), DType::F32 | DType::F64) => append(bytes)?,
            ((_, bytes), DType::Bool) => integers(bytes).try_for_each(|value| append(&[u8::from(value? != 0)]))?,
            ((_, bytes), _) => integers(bytes).try_for_each(|value| append(&value?.to_le_bytes()[..dtype.size()]))?,
        }
    }
    if room.is_empty() { Ok(y) } else { Err(misfit()) }
}

fn setting<'a>(tensor: &'a [u8], wanted: &str) -> Result<Option<&'a str>> {
    let mut found = None;
    for field in fields(tensor) {
        if let (EXTERNAL_DATA, bytes) = field? {
            let (key, value) = entry(bytes)?;
            found = (key == wanted).then_some(value).or(found);
        }
    }
    Ok(found)
}

fn external_bytes<'a>(tensor: &[u8], len: usize, external: &'a BTreeMap<String, Vec<u8>>) -> Result<&'a [u8]> {
    let number = |key: &str, default: usize| match setting(tensor, key)? {
        Some(text) => text.parse().map_err(|_| error!(BadModel, "the {key} of external data is {text:.40?}")),
        None => Ok(default),
    };
    let (path, start, len) =
        (setting(tensor, "location")?.unwrap_or_default(), number("offset", 0)?, number("length", len)?);
    let Some(file) = external.get(path) else {
        bail!(
            BadModel,
            "the model keeps weights in the file {path:?}, which was not given with it: open it by its path"
        );
    };
    let short = || error!(BadModel, "the file {path:?} is truncated: it lacks the {len} bytes at offset {start}");
    file.get(start..start.saturating_add(len)).ok_or_else(short)
}

/// The files that an ONNX model keeps weights in, as it names them. The names are the file's, and so are untrusted.
pub fn external_files<'a>(model: &'a [u8], budget: &Budget) -> Result<BTreeSet<&'a str>> {
    const BYTES_PER_NAME: usize = 64;
    let (mut names, mut memory) = (BTreeSet::new(), budget.reserve(0)?);
    visit_tensors(model, Message::Model, 0, &mut |tensor| {
        let is_external = field(tensor, DATA_LOCATION)?.map_or(Ok(0), integer)? == 1;
        let is_new = is_external && names.insert(setting(tensor, "location")?.unwrap_or_default());
        if is_new { memory.grow(BYTES_PER_NAME) } else { Ok(()) }
    })?;
    Ok(names)
}

#[derive(Clone, Copy)]
enum Message {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
}

fn visit_tensors<'a>(
    bytes: &'a [u8],
    message: Message,
    depth: usize,
    visit: &mut dyn FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    use Message::*;
    ensure!(depth <= 3 * (MAX_DEPTH + 1), Limit, "graphs are nested more than {MAX_DEPTH} deep");
    for field in fields(bytes) {
        let (number, bytes) = field?;
        match (message, number) {
            (Model, 7) | (Attribute, 6) => visit_tensors(bytes, Graph, depth + 1, visit)?,
            (Model, 25) => visit_tensors(bytes, Function, depth + 1, visit)?,
            (Graph, 1) | (Function, 7) => visit_tensors(bytes, Node, depth + 1, visit)?,
            (Node, 5) | (Function, 11) => visit_tensors(bytes, Attribute, depth + 1, visit)?,
            (Graph | Attribute, 5) => visit(bytes)?,
            _ => {}
        }
    }
    Ok(())
}
