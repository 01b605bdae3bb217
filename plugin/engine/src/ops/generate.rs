//! Operators that make a tensor from a few numbers.

use super::cast::cast;
use super::prelude::*;

/// `(x, shape)`. With a scalar, it fills the shape.
pub(crate) struct BroadcastTo;

impl Op for BroadcastTo {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, shape] = inputs.first()?;
        one(broadcast_to(cx, x, &shape.to_shape()?)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(super) fn broadcast_to(cx: &Context, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    volume(shape)?;
    Layout::broadcast(x.shape(), shape)?.read(&cx.arena, x)
}

/// A tensor of `shape` that holds one value throughout, and can be written to.
pub(super) fn filled_with(cx: &Context, value: &Tensor, shape: &[usize]) -> Result<Tensor> {
    cx.arena.unshare(broadcast_to(cx, &value.clone().reshape(&[])?, shape)?)
}

/// A tensor with the type and shape of its input, and one value throughout.
pub(crate) struct FillLike(pub i32);

impl Op for FillLike {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        one(match self.0 {
            0 => broadcast_to(cx, &Tensor::zero(x.dtype()), x.shape())?,
            value => broadcast_to(cx, &cast(cx, &cx.arena.filled(&[], value)?, x.dtype())?, x.shape())?,
        })
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// `(start, limit, step)`
pub(crate) struct Range;

impl Op for Range {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let bounds = inputs.first::<3>()?;
        let dtype = bounds[0].dtype();
        if dtype.is_integer() {
            let exact = |bound: &Tensor| {
                bound.integer().map(|bits| if dtype == DType::U64 { i128::from(bits as u64) } else { bits.into() })
            };
            let [start, limit, step] = [exact(bounds[0])?, exact(bounds[1])?, exact(bounds[2])?];
            let is_sound = step != 0 && (limit - start).signum() != -step.signum();
            ensure!(is_sound, "no range goes from {start} to {limit} by {step}");
            let len = start.abs_diff(limit).div_ceil(step.unsigned_abs()) as usize;
            let values = (0..).map(|turn| (start + step * turn) as i64);
            return one(with_type!(dtype, T => generate(cx, &[len], values.map(T::from_i64))?));
        }
        let [start, limit, step] = [bounds[0].number()?, bounds[1].number()?, bounds[2].number()?];
        ensure!(step != 0.0 && (limit - start) / step >= 0.0, "no range goes from {start} to {limit} by {step}");
        one(with_type!(dtype, T in [f32, f64] => {
            // The count is rounded in the tensor's own precision: 0 to 1 by 0.1f32 has ten elements, not eleven.
            let [start, limit, step] = [start, limit, step].map(T::from_f64);
            let len = ((limit - start) / step).ceil() as usize;
            generate(cx, &[len], (0..).map(|turn| start + T::from_i64(turn) * step))?
        }))
    }
}

/// `(start, stop, count)`, with both ends included.
pub(crate) struct LinSpace;

impl Op for LinSpace {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [first, last, count] = inputs.first()?;
        let (start, stop, count) = (first.number()?, last.number()?, size(count.integer()?)?);
        let values = (0..count).map(|at| start + (stop - start) * at as f64 / (count - 1).max(1) as f64);
        one(with_type!(first.dtype(), T in [f32, f64] => generate(cx, &[count], values.map(T::from_f64))?))
    }
}

/// `(indices, depth, on, off)`. An index out of range lights nothing, where tract's operator fails.
pub(crate) struct OneHot {
    pub axis: i64,
}

impl Op for OneHot {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [hot, depth, on, off] = inputs.first()?;
        let (before, after) = hot.shape().split_at(axis(self.axis, hot.rank() + 1)?);
        let (depth, inner) = (size(depth.integer()?)?, after.iter().product::<usize>());
        let mut y = filled_with(cx, off, &joined(&[before, &[depth], after]))?;
        on.expect_type(off.dtype())?;
        let on = on.clone().reshape(&[])?;
        let (on, target) = (on.bytes(), y.bytes_mut()?);
        for (at, hot) in hot.integers()?.enumerate().filter(|(_, hot)| (0..depth as i64).contains(hot)) {
            let position = (at / inner * depth + hot as usize) * inner + at % inner;
            target[position * on.len()..][..on.len()].copy_from_slice(on);
        }
        one(y)
    }
}
