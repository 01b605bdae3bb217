//! Conversions between element types.

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use super::prelude::*;

/// Converts as Rust's `as` does: integers keep their low bits, and floats saturate, with zero for NaN.
pub(crate) struct Cast(pub DType);

impl Op for Cast {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(cast(cx, inputs.get(0)?, self.0)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(crate) fn cast(cx: &Context, x: &Tensor, to: DType) -> Result<Tensor> {
    use DType::*;
    match (x.dtype(), to) {
        (from, to) if from == to => Ok(x.clone()),
        (F16, F32) => cx.compute(&[x], F32, x.shape(), |_, x, y| {
            x.get::<u16>(0).reinterpret_cast::<f16>().convert_to_f32_slice(y);
            Ok(())
        }),
        (F32, F16) => cx.compute(&[x], F16, x.shape(), |_, x, y: &mut [u16]| {
            y.reinterpret_cast_mut::<f16>().convert_from_f32_slice(x.get(0));
            Ok(())
        }),
        (Complex64, _) => cast(cx, &complex_part(cx, x, 0)?, to),
        (_, Complex64) => complex(cx, &cast(cx, x, F32)?, &Tensor::zero(F32)),
        (F16, _) | (_, F16) => cast(cx, &cast(cx, x, F32)?, to),
        (Bool, _) => cast(cx, &x.reinterpret(&cx.arena, 0, U8, x.shape())?, to),
        (from, Bool) => {
            let flags = with_type!(from, T => map(cx, x, |value: T| u8::from(value != T::default()))?);
            Ok(flags.view(0..flags.len(), Bool, x.shape()))
        }
        (from, to) => with_type!(from, T => with_type!(to, U => map(cx, x, |value: T| value as U))),
    }
}

/// What becomes of a float that an integer type cannot hold. C leaves that open, so the runtimes differ.
#[derive(Clone, Copy)]
pub(crate) enum Overflow {
    /// The nearest integer of the type, and for NaN the highest.
    Saturate,
    /// What x86's vector instructions give. The float becomes an integer of at least 32 bits, with only the top bit
    /// set if it does not fit. A narrower type saturates from there, and in a wide unsigned one a negative wraps.
    TopBit,
}

/// Floats to integers, rounding towards zero.
pub(crate) struct Truncate(pub DType, pub Overflow);

impl Op for Truncate {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, &Self(to, overflow)) = (inputs.get(0)?, self);
        let x = if x.dtype() == DType::F64 { x } else { &cast(cx, x, DType::F32)? };
        one(with_type!(x.dtype(), T in [f32, f64] => with_type!(to, U in [i8, i16, i32, i64, u8, u16, u32, u64] => {
            match overflow {
                Overflow::Saturate => map(cx, x, |value: T| if value.is_nan() { U::MAX } else { value as U })?,
                Overflow::TopBit => map(cx, x, |value: T| top_bit_on_overflow::<U>(value.to_f64()))?,
            }
        })))
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

#[inline]
fn top_bit_on_overflow<U: Element>(value: f64) -> U {
    let half_range = if size_of::<U>() == 8 { -(i64::MIN as f64) } else { -f64::from(i32::MIN) };
    let wraps = matches!(U::DTYPE, DType::U32 | DType::U64);
    let fits = (-half_range..if wraps { 2.0 * half_range } else { half_range }).contains(&value);
    let value = if fits { value } else { -half_range };
    if wraps && value < 0.0 { U::from_i64(value as i64) } else { U::from_f64(value) }
}

pub(super) fn map<T: Element, U: Element>(
    cx: &Context,
    x: &Tensor,
    f: impl Fn(T) -> U + Send + 'static,
) -> Result<Tensor> {
    x.expect_type(T::DTYPE)?;
    cx.compute(&[x], U::DTYPE, x.shape(), move |meter, x, y: &mut [U]| {
        y.chunks_mut(BLOCK).zip(x.get(0).chunks(BLOCK)).try_for_each(|(y, x)| {
            y.iter_mut().zip(x).for_each(|(y, &x)| *y = f(x));
            meter.spend(x.len())
        })
    })
}

/// Rows of signed 4-bit values, two in each `uint8` with the first in its low half, as `int8`.
pub(crate) struct UnpackNibbles;

impl Op for UnpackNibbles {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let pairs = map(cx, x, |byte: u8| u16::from_ne_bytes(unpack_nibbles(byte).map(i8::cast_unsigned)))?;
        let width = 2 * x.depth()?;
        one(pairs.reinterpret(&cx.arena, 0, DType::I8, &resized(x.shape(), x.rank() - 1, width))?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(crate) fn unpack_nibbles(byte: u8) -> [i8; 2] {
    [(byte << 4) as i8 >> 4, byte as i8 >> 4]
}

/// A complex tensor as floats, with one more axis of length two.
pub(super) fn as_pairs(cx: &Context, x: &Tensor) -> Result<Tensor> {
    x.expect_type(DType::Complex64)?;
    x.reinterpret(&cx.arena, 0, DType::F32, &joined(&[x.shape(), &[2]]))
}

/// The real (0) or imaginary (1) parts.
pub(super) fn complex_part(cx: &Context, x: &Tensor, part: usize) -> Result<Tensor> {
    let pairs = as_pairs(cx, x)?;
    Layout::dense(pairs.shape()).narrow(x.rank(), part, 1, 1).read(&cx.arena, &pairs)?.reshape(x.shape())
}

pub(super) fn complex(cx: &Context, real: &Tensor, imaginary: &Tensor) -> Result<Tensor> {
    let shape = broadcast(real.shape(), imaginary.shape())?;
    let mut pairs = cx.arena.alloc(DType::F32, &joined(&[&shape, &[2]]))?;
    for (offset, part) in [(0, real), (1, imaginary)] {
        let strides = Layout::dense(&shape).strides.iter().map(|stride| stride * 2).collect();
        let target = Layout { offset, shape: shape.clone(), strides };
        Layout::broadcast(part.shape(), &shape)?.copy(part, &target, &mut pairs)?;
    }
    pairs.reinterpret(&cx.arena, 0, DType::Complex64, &shape)
}

/// The same bytes as another type. Between sizes, the last axis is used up or added.
pub(crate) struct Bitcast(pub DType);

impl Op for Bitcast {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let (from, to, mut shape) = (x.dtype().size(), self.0.size(), Shape::from(x.shape()));
        if from > to {
            shape.push(from / to);
        } else if from < to {
            ensure!(shape.pop() == Some(to / from), "the last axis must have length {} to make {}", to / from, self.0);
        }
        one(x.reinterpret(&cx.arena, 0, self.0, &shape)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}
