//! Conversions between element types.

use super::prelude::*;
use super::tract;

pub(crate) struct Cast(pub DType);

impl Op for Cast {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(cast(cx, inputs.get(0)?, self.0)?)
    }
}

pub(crate) fn cast(cx: &Context, x: &Tensor, to: DType) -> Result<Tensor> {
    use DType::*;
    match (x.dtype(), to) {
        (from, to) if from == to => Ok(x.clone()),
        // Images, weights and indices take these paths on every run or load.
        (U8, F32) => map(cx, x, |value: u8| f32::from(value)),
        (I32, F32) => map(cx, x, |value: i32| value as f32),
        (F32, I32) => map(cx, x, |value: f32| value as i32),
        (I32, I64) => map(cx, x, |value: i32| i64::from(value)),
        (I64, I32) => map(cx, x, |value: i64| value as i32),
        (F16, F32) => {
            let mut y = cx.arena.alloc(F32, x.shape())?;
            kernels::f16_to_f32(
                &mut kernels::Context::new(cx.kernels.cpu(), 1),
                bytemuck::cast_slice(x.bytes()),
                y.as_mut_slice()?,
            )?;
            Ok(y)
        }
        (Complex64, _) => cast(cx, &complex_part(cx, x, 0)?, to),
        (_, Complex64) => complex(cx, &cast(cx, x, F32)?, &Tensor::zero(F32)),
        // C truncates and then wraps, so that -1.5 becomes 255; tract would saturate.
        (F32 | F64, I8 | I16 | U8 | U16 | U32) => cast(cx, &cast(cx, x, I64)?, to),
        _ => tract::run(cx, &tract_core::ops::cast::cast(tract::datum_type(to)?), &[x]),
    }
}

pub(super) fn map<T: Element, U: Element>(cx: &Context, x: &Tensor, f: impl Fn(T) -> U) -> Result<Tensor> {
    let mut y = cx.arena.alloc(U::DTYPE, x.shape())?;
    y.as_mut_slice()?.iter_mut().zip(x.as_slice()?).for_each(|(y, &x)| *y = f(x));
    Ok(y)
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
}
