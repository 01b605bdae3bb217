//! A node's attributes. Exporters leave out those that have their default value, so most readers take one.

use super::proto::attr_value::{ListValue, Value};
use super::proto::{NodeDef, TensorShapeProto};
use crate::error::{Error, Result, error};
use crate::tensor::{DType, MAX_AXES, size};

pub(super) const STRING: i32 = 7;
pub(super) const RESOURCE: i32 = 20;
pub(super) const VARIANT: i32 = 21;

pub(super) fn dtype(code: i32) -> Result<DType> {
    let name = match code {
        STRING => "string",
        // The quantised types are plain integers, whose ranges travel beside them.
        11 => return Ok(DType::I8),
        12 => return Ok(DType::U8),
        13 => return Ok(DType::I32),
        15 => return Ok(DType::I16),
        16 => return Ok(DType::U16),
        14 => "bfloat16",
        18 => "complex128",
        RESOURCE => "resource",
        VARIANT => "variant",
        _ => "unknown",
    };
    DType::from_tensorflow(code).ok_or_else(|| error!(Unsupported, "{name} tensors (type {code})"))
}

/// The same, where a string may stand too. It is stored as bytes.
pub(super) fn stored_dtype(code: i32) -> Result<DType> {
    if code == STRING { Ok(DType::U8) } else { dtype(code) }
}

/// -1 stands for a length that is not known, and `None` for a rank that is not.
pub(super) fn partial_shape(shape: &TensorShapeProto) -> Option<Vec<i64>> {
    (!shape.unknown_rank && shape.dim.len() <= MAX_AXES).then(|| shape.dim.iter().map(|axis| axis.size).collect())
}

fn missing(name: &str) -> Error {
    error!("its attribute {name} is missing")
}

pub(super) trait Attributes {
    fn attribute(&self, name: &str) -> Option<&Value>;

    fn flag(&self, name: &str, default: bool) -> bool {
        if let Some(&Value::B(value)) = self.attribute(name) { value } else { default }
    }

    fn int(&self, name: &str, default: i64) -> i64 {
        if let Some(&Value::I(value)) = self.attribute(name) { value } else { default }
    }

    fn real(&self, name: &str, default: f32) -> f32 {
        if let Some(&Value::F(value)) = self.attribute(name) { value } else { default }
    }

    /// A count that has no default.
    fn count(&self, name: &str) -> Result<usize> {
        if let Some(&Value::I(value)) = self.attribute(name) { size(value) } else { Err(missing(name)) }
    }

    fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        match self.attribute(name) {
            Some(Value::S(bytes)) => str::from_utf8(bytes).unwrap_or("(not UTF-8)"),
            _ => default,
        }
    }

    fn type_code(&self, name: &str) -> Option<i32> {
        if let Some(&Value::Type(code)) = self.attribute(name) { Some(code) } else { None }
    }

    fn dtype(&self, name: &str) -> Result<DType> {
        dtype(self.type_code(name).ok_or_else(|| missing(name))?)
    }

    fn dtype_or(&self, name: &str, default: DType) -> Result<DType> {
        self.type_code(name).map_or(Ok(default), dtype)
    }

    fn shape(&self, name: &str) -> Option<Vec<i64>> {
        if let Some(Value::Shape(shape)) = self.attribute(name) { partial_shape(shape) } else { None }
    }

    fn list(&self, name: &str) -> Option<&ListValue> {
        if let Some(Value::List(list)) = self.attribute(name) { Some(list) } else { None }
    }

    /// A list with an entry or two for each axis; empty if absent.
    fn ints(&self, name: &str) -> &[i64] {
        self.list(name).map_or(&[], |list| &list.i[..list.i.len().min(2 * MAX_AXES + 1)])
    }

    fn function(&self, name: &str) -> Result<&str> {
        if let Some(Value::Func(function)) = self.attribute(name) { Ok(&function.name) } else { Err(missing(name)) }
    }
}

impl Attributes for NodeDef {
    fn attribute(&self, name: &str) -> Option<&Value> {
        self.attr.get(name)?.value.as_ref()
    }
}
