//! Dense row-major tensors. They share memory, so a clone, a reshape or a contiguous slice copies nothing.
//!
//! While a schedule is traced, a tensor may be a placeholder: it has a type and a shape, and reading it is an error.

mod arena;
mod dtype;
mod layout;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use arena::Arena;
use arena::Buffer;
pub(crate) use dtype::with_type;
pub use dtype::{DType, Element};
pub(crate) use layout::{Layout, Walk, copy_rows};
pub(crate) use tract_core::prelude::{TVec, tvec};

use crate::budget::Budget;
use crate::error::{Error, Result, bail, ensure, error};

pub(crate) type Shape = TVec<usize>;

pub(crate) const MAX_AXES: usize = 32;
const MAX_ELEMENTS: usize = 1 << 36;

/// The number of elements of a shape. Where this succeeds, no product of any of its axes overflows either.
#[inline]
pub(crate) fn volume(shape: &[usize]) -> Result<usize> {
    let (mut span, mut empty) = (1usize, false);
    for &len in shape {
        (span, empty) = (span.saturating_mul(len.max(1)), empty | (len == 0));
    }
    if shape.len() > MAX_AXES || span > MAX_ELEMENTS {
        return Err(too_large(shape));
    }
    Ok(if empty { 0 } else { span })
}

#[cold]
fn too_large(shape: &[usize]) -> Error {
    match shape.len() {
        axes if axes > MAX_AXES => error!(Limit, "a tensor has {axes} axes, and the limit is {MAX_AXES}"),
        _ => error!(Limit, "shape {shape:?} passes the limit of {MAX_ELEMENTS} elements"),
    }
}

#[cold]
fn not_known() -> Error {
    Error::new(crate::ErrorKind::Run, "only a run can tell this value")
}

/// The same as `shape.into()`, but several times as fast for the few axes of most tensors.
#[inline]
pub(crate) fn owned(shape: &[usize]) -> Shape {
    match shape.len() {
        rank @ ..=4 => Shape::from_buf_and_len(std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0)), rank),
        _ => Shape::from_slice(shape),
    }
}

/// A size that a model or a guest gave as a signed number.
pub(crate) fn size(value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    let size = usize::try_from(value).map_err(|_| error!("a size cannot be negative, got {value}"))?;
    ensure!(size <= MAX_ELEMENTS, Limit, "size {value} passes the limit of {MAX_ELEMENTS} elements");
    Ok(size)
}

pub struct Tensor {
    dtype: DType,
    shape: Shape,
    buffer: Arc<Buffer>,
    /// Starts at a multiple of the element size.
    bytes: Range<usize>,
}

impl Tensor {
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer.bytes()[self.bytes.clone()]
    }

    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect_type(T::DTYPE)?;
        self.data().map(bytemuck::cast_slice)
    }

    /// The bytes of a tensor that may be a placeholder.
    #[inline]
    pub(crate) fn data(&self) -> Result<&[u8]> {
        if self.is_known() { Ok(self.bytes()) } else { Err(not_known()) }
    }

    #[inline]
    pub(crate) fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn placeholder(buffer: usize, dtype: DType, shape: &[usize], len: usize) -> Self {
        Self { dtype, shape: owned(shape), buffer: Buffer::placeholder(buffer), bytes: 0..len }
    }

    #[inline]
    pub(crate) fn is_known(&self) -> bool {
        self.buffer.stands_for.is_none()
    }

    /// For a placeholder, the buffer of the trace and the bytes of it.
    pub(crate) fn stands_for(&self) -> Option<(usize, Range<usize>)> {
        Some((self.buffer.stands_for?, self.bytes.clone()))
    }

    /// Some of its bytes, which are known to hold such a tensor.
    #[inline]
    pub(crate) fn view(&self, bytes: Range<usize>, dtype: DType, shape: &[usize]) -> Self {
        let bytes = self.bytes.start + bytes.start..self.bytes.start + bytes.end;
        Self { dtype, shape: owned(shape), buffer: self.buffer.clone(), bytes }
    }

    pub(crate) fn is_charged_to(&self, budget: &Budget) -> bool {
        self.buffer.budget().is_some_and(|own| own.is(budget))
    }

    pub(crate) fn scalar<T: Element>(value: T) -> Self {
        Self::small(T::DTYPE, &[], bytemuck::bytes_of(&value))
    }

    pub(crate) fn vector<T: Element>(values: &[T]) -> Self {
        Self::small(T::DTYPE, &[values.len()], bytemuck::cast_slice(values))
    }

    pub(crate) fn flag(value: bool) -> Self {
        Self::small(DType::Bool, &[], &[value.into()])
    }

    pub(crate) fn zero(dtype: DType) -> Self {
        Self::small(dtype, &[], &[0; 8][..dtype.size()])
    }

    fn small(dtype: DType, shape: &[usize], bytes: &[u8]) -> Self {
        Self { dtype, shape: owned(shape), buffer: Buffer::holding(bytes), bytes: 0..bytes.len() }
    }

    pub(crate) fn owning(bytes: Vec<u8>) -> Self {
        Self { dtype: DType::U8, shape: tvec![bytes.len()], bytes: 0..bytes.len(), buffer: Buffer::owning(bytes) }
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The shape of a tensor that must have `N` axes.
    pub(crate) fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape().try_into().map_err(|_| error!("expected {N} axes, got {self:?}"))
    }

    /// The number of elements before, along and after an axis.
    pub(crate) fn around(&self, axis: usize) -> [usize; 3] {
        [self.shape[..axis].iter().product(), self.shape[axis], self.shape[axis + 1..].iter().product()]
    }

    /// The length of the last axis.
    pub(crate) fn depth(&self) -> Result<usize> {
        self.shape.last().copied().ok_or_else(|| error!("expected at least one axis, got a scalar"))
    }

    #[inline]
    pub(crate) fn expect_type(&self, dtype: DType) -> Result<()> {
        ensure!(self.dtype == dtype, WrongType, "expected {dtype}, got {self:?}");
        Ok(())
    }

    pub(crate) fn expect_shape(&self, shape: &[usize]) -> Result<()> {
        ensure!(self.shape() == shape, "expected shape {shape:?}, got {self:?}");
        Ok(())
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        let buffer = Arc::get_mut(&mut self.buffer).ok_or_else(|| error!("a shared tensor cannot be written"))?;
        Ok(&mut buffer.bytes_mut()[self.bytes.clone()])
    }

    pub(crate) fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect_type(T::DTYPE)?;
        Ok(bytemuck::cast_slice_mut(self.bytes_mut()?))
    }

    pub(crate) fn reshape(mut self, shape: &[usize]) -> Result<Self> {
        ensure!(volume(shape)? == self.len(), "{self:?} cannot be reshaped to {shape:?}");
        self.shape = owned(shape);
        Ok(self)
    }

    /// Some of this tensor's bytes, from byte `start`, as a tensor of any type. They are copied only if misaligned.
    pub(crate) fn reinterpret(&self, arena: &Arena, start: usize, dtype: DType, shape: &[usize]) -> Result<Self> {
        let bytes = self.byte_range(start, volume(shape)? * dtype.size())?;
        // Where a placeholder's bytes will lie, only its own type is sure to be aligned.
        let may_be_misaligned = !self.is_known() && dtype.size() > self.dtype.size();
        if dtype == DType::Bool || may_be_misaligned || !bytes.start.is_multiple_of(dtype.size()) {
            return arena.copy(dtype, shape, &self.data()?[start..][..bytes.len()]);
        }
        Ok(Self { dtype, shape: owned(shape), buffer: self.buffer.clone(), bytes })
    }

    /// The elements from index `start` that fill `shape`.
    pub(crate) fn part(&self, start: usize, shape: &[usize]) -> Result<Self> {
        let size = self.dtype.size();
        let bytes = self.byte_range(start.saturating_mul(size), volume(shape)? * size)?;
        Ok(Self { dtype: self.dtype, shape: owned(shape), buffer: self.buffer.clone(), bytes })
    }

    /// One position of the first axis.
    pub(crate) fn row(&self, index: usize) -> Result<Self> {
        match self.shape.split_first() {
            Some((&rows, rest)) if index < rows => self.part(index * (self.len() / rows), rest),
            _ => bail!("{self:?} has no row {index}"),
        }
    }

    fn byte_range(&self, start: usize, len: usize) -> Result<Range<usize>> {
        let held = self.bytes.len();
        ensure!(start.saturating_add(len) <= held, "{len} bytes at offset {start} lie outside the {held} that exist");
        Ok(self.bytes.start + start..self.bytes.start + start + len)
    }

    /// The elements of an index tensor, whatever its integer type.
    pub(crate) fn integers(&self) -> Result<impl ExactSizeIterator<Item = i64> + Clone> {
        ensure!(self.dtype.is_integer() || self.dtype == DType::Bool, WrongType, "expected integers, got {self:?}");
        let signed = matches!(self.dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
        let spare_bits = 64 - 8 * self.dtype.size();
        Ok(self.data()?.chunks_exact(self.dtype.size()).map(move |bytes| {
            let bits = bytes.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
            if signed { (bits << spare_bits) as i64 >> spare_bits } else { bits as i64 }
        }))
    }

    /// A short list of integers, such as axes or paddings.
    pub(crate) fn list(&self) -> Result<TVec<i64>> {
        ensure!(self.len() <= 2 * MAX_AXES, "expected one or two numbers for each axis, got {self:?}");
        if self.dtype == DType::I32 {
            let mut list = TVec::new();
            self.as_slice::<i32>()?.iter().for_each(|&value| list.push(value.into()));
            return Ok(list);
        }
        Ok(self.integers()?.collect())
    }

    /// The elements as the shape of another tensor.
    pub(crate) fn to_shape(&self) -> Result<Shape> {
        let shape = self.list()?.into_iter().map(size).collect::<Result<Shape>>()?;
        volume(&shape).map(|_| shape)
    }

    /// The only element of an integer or boolean tensor.
    pub(crate) fn integer(&self) -> Result<i64> {
        match (self.dtype, self.data()?) {
            (DType::I32, &[a, b, c, d]) => return Ok(i32::from_ne_bytes([a, b, c, d]).into()),
            (DType::Bool, &[flag]) => return Ok(flag.into()),
            _ => {}
        }
        self.integers()?.next().filter(|_| self.len() == 1).ok_or_else(|| error!("expected one integer, got {self:?}"))
    }

    /// The only element of a numeric tensor.
    pub(crate) fn number(&self) -> Result<f64> {
        with_type!(self.dtype, T => match self.as_slice::<T>()? {
            [value] => Ok(value.to_f64()),
            _ => bail!("expected one number, got {self:?}"),
        })
    }
}

impl AsRef<[u8]> for Tensor {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        Self { dtype: self.dtype, shape: owned(&self.shape), buffer: self.buffer.clone(), bytes: self.bytes.clone() }
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        self.buffer.release();
    }
}

/// Type and shape, as error messages show them: `float32[1, 224, 224, 3]`.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape())
    }
}
