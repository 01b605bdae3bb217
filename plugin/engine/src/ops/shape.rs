//! Operators that read or change a tensor's shape and leave its elements alone.

use super::prelude::*;

/// `(x, shape)`; one length may be -1.
pub(crate) struct Reshape;

impl Op for Reshape {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, wanted] = inputs.first()?;
        let wanted = wanted.list()?;
        let shape = reshaped(x.shape(), &wanted)?;
        one(x.clone().reshape(&shape).map_err(|_| error!("{x:?} cannot be reshaped to {wanted:?}"))?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// The `wanted` shape with its free length filled in. It may have another volume than the tensor of shape `from`.
pub(super) fn reshaped(from: &[usize], wanted: &[i64]) -> Result<Shape> {
    let free = wanted.iter().position(|&len| len == -1);
    let lengths = wanted.iter().enumerate().map(|(at, &len)| size(if Some(at) == free { 1 } else { len }));
    let mut shape = lengths.collect::<Result<Shape>>()?;
    if let Some(free) = free {
        // Beside an empty axis, the free one takes what the other non-empty axes leave.
        let spans = |shape: &[usize]| shape.iter().filter(|&&len| len > 0).product::<usize>();
        shape[free] = match volume(&shape)? {
            0 => spans(from) / spans(&shape),
            known => volume(from)? / known,
        };
    }
    Ok(shape)
}

/// `(x, axis)`
pub(crate) struct ExpandDims;

impl Op for ExpandDims {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, at] = inputs.first()?;
        one(expand(x, axis(at.integer()?, x.rank() + 1)?)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(super) fn expand(x: &Tensor, axis: usize) -> Result<Tensor> {
    x.clone().reshape(&joined(&[&x.shape()[..axis], &[1], &x.shape()[axis..]]))
}

/// Drops the listed axes, or with an empty list all of length one.
pub(crate) struct Squeeze(pub Vec<i64>);

impl Op for Squeeze {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let mut shape = Shape::new();
        for (&len, named) in x.shape().iter().zip(axis_mask(&self.0, x.rank())?) {
            ensure!(len == 1 || !named, "axes {:?} cannot be squeezed: one has length {len}", self.0);
            if !(named || self.0.is_empty() && len == 1) {
                shape.push(len);
            }
        }
        one(x.clone().reshape(&shape)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// Tells one thing about its input, as integers of the given type.
pub(crate) enum Measure {
    Shape(DType),
    Size(DType),
    Rank,
}

impl Op for Measure {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        one(match *self {
            Self::Shape(dtype) => indices(cx, dtype, &[x.rank()], x.shape().iter().copied())?,
            Self::Size(dtype) => indices(cx, dtype, &[], [x.len()])?,
            Self::Rank => indices(cx, DType::I32, &[], [x.rank()])?,
        })
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// A tensor of positions or lengths, followed by zeros if they run out.
pub(super) fn indices(
    cx: &Context,
    dtype: DType,
    shape: &[usize],
    values: impl IntoIterator<Item = usize>,
) -> Result<Tensor> {
    let values = values.into_iter();
    with_type!(dtype, T in [i16, u16, i32, i64] => cx.arena.collect(shape, values.map(|at| T::from_i64(at as i64))))
}

/// `(shape, shape)`: the shape that the two broadcast to.
pub(crate) struct BroadcastShapes;

impl Op for BroadcastShapes {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [a, b] = inputs.first()?;
        let shape = broadcast(&a.to_shape()?, &b.to_shape()?)?;
        one(indices(cx, a.dtype(), &[shape.len()], shape)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// Passes its input on if it has this shape, where -1 stands for any length.
pub(crate) struct ExpectShape(pub Vec<i64>);

impl Op for ExpectShape {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let agrees = self.0.iter().zip(x.shape()).all(|(&wanted, &len)| wanted < 0 || wanted == len as i64);
        ensure!(agrees && x.rank() == self.0.len(), "expected shape {:?}", self.0);
        one(x.clone())
    }

    fn is_traceable(&self) -> bool {
        true
    }
}
