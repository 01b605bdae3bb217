//! Shapes and element types, as a guest states them and as a model declares them.

use std::fmt::Display;
use std::ops::Deref;

use wasmedge_tract_engine::{DType, Entry, TensorInfo};

use crate::error::{Result, error};

const MAX_RANK: usize = 32;

/// Held on the stack, because feeding must not allocate.
pub struct Shape {
    sizes: [usize; MAX_RANK],
    rank: usize,
}

impl Shape {
    pub fn new<T: TryInto<usize> + Display + Copy>(sizes: impl ExactSizeIterator<Item = T>) -> Result<Self> {
        let mut shape = Self { sizes: [0; MAX_RANK], rank: sizes.len() };
        if shape.rank > MAX_RANK {
            return Err(error!(WrongSize, "a shape has {} axes, and may have at most {MAX_RANK}", shape.rank));
        }
        for (slot, size) in shape.sizes.iter_mut().zip(sizes) {
            *slot = size.try_into().map_err(|_| error!(WrongSize, "an axis cannot have the size {size}"))?;
        }
        Ok(shape)
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }
}

/// The type with this number of TensorFlow's.
pub fn dtype(code: u32) -> Result<DType> {
    DType::from_tensorflow(code as i32).ok_or_else(|| error!(WrongType, "{code} is not the number of a supported type"))
}

/// What a model declares of a tensor that is to be fed. An input comes before any other tensor of its name.
pub fn declared(entry: Entry, name: &str) -> Result<TensorInfo> {
    let input = entry.input_index(name).and_then(|index| entry.inputs().get(index));
    Ok(input.cloned().map_or_else(|| entry.tensor(name), Ok)?)
}

/// A declared shape as messages give it, such as `[1, ?, 3]`.
pub fn written(shape: &[Option<usize>]) -> String {
    let sizes: Vec<_> = shape.iter().map(|size| size.map_or("?".to_owned(), |size| size.to_string())).collect();
    format!("[{}]", sizes.join(", "))
}
