use std::ops::Deref;

use crate::error::{Result, error};
use crate::model::TensorInfo;

/// Values with a shape, in row-major order. It dereferences to a slice of the values.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<T> {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<T>,
}

impl<T> Tensor<T> {
    /// The size along each axis. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values, one run along the last axis at a time.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[T]> {
        self.values.chunks_exact(self.shape.last().map_or(1, |&size| size.max(1)))
    }

    /// The values, without the shape.
    pub fn into_vec(self) -> Vec<T> {
        self.values
    }
}

impl<T> Deref for Tensor<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

/// Picks a tensor: by name (`"scores"`, `"node:1"`, a signature's alias), or by its position among the model's inputs
/// or outputs (`0`).
pub trait TensorKey: private::Key {}

impl<K: private::Key + ?Sized> TensorKey for K {}

pub(crate) mod private {
    use super::*;

    pub trait Key {
        /// `noun` says what `tensors` are.
        fn name<'a>(&'a self, tensors: &'a [TensorInfo], noun: &str) -> Result<&'a str>;
    }

    impl Key for usize {
        fn name<'a>(&'a self, tensors: &'a [TensorInfo], noun: &str) -> Result<&'a str> {
            let missing = || error!(UnknownTensor, "there is no {noun} {self}: the model has {}", tensors.len());
            tensors.get(*self).map(|tensor| &*tensor.name).ok_or_else(missing)
        }
    }

    impl Key for str {
        fn name<'a>(&'a self, _: &[TensorInfo], _: &str) -> Result<&'a str> {
            Ok(self)
        }
    }

    impl Key for String {
        fn name<'a>(&'a self, _: &[TensorInfo], _: &str) -> Result<&'a str> {
            Ok(self)
        }
    }

    impl<K: Key + ?Sized> Key for &K {
        fn name<'a>(&'a self, tensors: &'a [TensorInfo], noun: &str) -> Result<&'a str> {
            K::name(self, tensors, noun)
        }
    }
}
