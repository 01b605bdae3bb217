//! Reductions and running totals along axes.

use tract_core::ops::array::CumSum;
use tract_core::ops::nn::{Reduce as TractReduce, Reducer};

use super::binary::{Binary, binary};
use super::cast::cast;
use super::generate::broadcast_to;
use super::prelude::*;
use super::{Affine, tract};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Product,
    /// For booleans, "all".
    Min,
    /// For booleans, "any".
    Max,
}

impl Reduction {
    /// Our kernel for `float32`. A mean is then divided.
    pub(crate) fn kernel(self) -> Option<kernels::Reduce> {
        match self {
            Self::Sum | Self::Mean => Some(kernels::Reduce::Sum),
            Self::Product => None,
            Self::Min => Some(kernels::Reduce::Min),
            Self::Max => Some(kernels::Reduce::Max),
        }
    }

    /// The result for no elements. A `finite` one is the type's last number where it would be an infinity.
    pub(super) fn identity(self, cx: &Context, dtype: DType, finite: bool) -> Result<Tensor> {
        let extreme = |sign: f64| match (dtype, finite) {
            (DType::F32, true) => sign * f64::from(f32::MAX),
            (DType::F64, true) => sign * f64::MAX,
            _ => sign * f64::INFINITY,
        };
        let value = match self {
            Self::Sum | Self::Mean => 0.0,
            Self::Product => 1.0,
            Self::Min => extreme(1.0),
            Self::Max => extreme(-1.0),
        };
        match dtype {
            DType::Bool => Ok(Tensor::flag(value > 0.0)),
            DType::F16 => cast(cx, &Tensor::scalar(value), dtype),
            _ => with_type!(dtype, T => Ok(Tensor::scalar(T::from_f64(value)))),
        }
    }
}

/// `(x, axes)`
pub(crate) struct Reduce {
    pub how: Reduction,
    pub keep_axes: bool,
}

impl Op for Reduce {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, axes] = inputs.first()?;
        let plan = Axes::new(x, axes, self.keep_axes)?;
        let mut y = match x.is_empty() {
            true => broadcast_to(cx, &self.how.identity(cx, x.dtype(), false)?, &plan.result)?,
            false => plan.stages.iter().try_fold(x.clone(), |x, &stage| reduce(cx, self.how, x, stage))?,
        };
        if self.how == Reduction::Mean && (plan.count > 0 || x.dtype().is_float()) {
            let count = match x.dtype() {
                DType::F32 => cx.arena.filled(&[], plan.count as f32)?,
                _ => cast(cx, &Tensor::scalar(plan.count as i64), y.dtype())?,
            };
            y = binary(cx, Binary::Div, &y, &count)?;
        }
        one(cast(cx, &y, x.dtype())?.reshape(&plan.result)?)
    }
}

/// A reduction as passes over the middle axis of `[outer, len, inner]`.
struct Axes {
    stages: TVec<[usize; 3]>,
    result: Shape,
    /// The elements that go into each result.
    count: usize,
}

impl Axes {
    fn new(x: &Tensor, axes: &Tensor, keep: bool) -> Result<Self> {
        let mask = axis_mask(&axes.list()?, x.rank())?;
        let (mut plan, mut outer, mut joins) = (Self { stages: tvec![], result: tvec![], count: 1 }, 1, false);
        for (axis, (&len, reduced)) in x.shape().iter().zip(mask).enumerate() {
            if !reduced || keep {
                plan.result.push(if reduced { 1 } else { len });
            }
            let inner = x.shape()[axis + 1..].iter().product();
            match plan.stages.last_mut() {
                _ if len == 1 => continue,
                _ if !reduced => outer *= len,
                Some(last) if joins => *last = [outer, last[1] * len, inner],
                _ => plan.stages.push([outer, len, inner]),
            }
            (joins, plan.count) = (reduced, plan.count * if reduced { len } else { 1 });
        }
        Ok(plan)
    }
}

fn reduce(cx: &mut Context, how: Reduction, x: Tensor, stage: [usize; 3]) -> Result<Tensor> {
    let reducer = match (how, x.dtype()) {
        (Reduction::Min, DType::Bool) => Reducer::All,
        (Reduction::Max, DType::Bool) => Reducer::Any,
        (Reduction::Sum | Reduction::Mean, _) => Reducer::Sum,
        (Reduction::Product, _) => Reducer::Prod,
        (Reduction::Min, _) => Reducer::Min,
        (Reduction::Max, _) => Reducer::Max,
    };
    // A mean must not overflow on the way.
    let x = match x.dtype() {
        DType::F16 => cast(cx, &x, DType::F32)?,
        dtype if how == Reduction::Mean && dtype.is_integer() => cast(cx, &x, DType::I64)?,
        _ => x,
    };
    let (DType::F32, Some(kernel)) = (x.dtype(), how.kernel()) else {
        return tract::run(cx, &TractReduce { axes: tvec![1], reducer }, &[&x.reshape(&stage)?]);
    };
    let mut y = cx.arena.alloc(DType::F32, &[stage[0], stage[2]])?;
    kernels::reduce(&mut cx.kernels, kernel, stage, x.as_slice()?, y.as_mut_slice()?)?;
    Ok(y)
}

/// `(x, axes)`: the mean of quantised bytes, as a float.
pub(crate) struct MeanOfBytes {
    pub input: Affine,
    pub keep_axes: bool,
}

impl Op for MeanOfBytes {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, axes] = inputs.first()?;
        let plan = Axes::new(x, axes, self.keep_axes)?;
        let sums = match plan.stages[..] {
            [stage] if stage[1] <= 1 << 23 => {
                let mut sums = cx.arena.alloc(DType::I32, &plan.result)?;
                with_type!(x.dtype(), T in [u8, i8] => kernels::sum_bytes::<T>(&mut cx.kernels, stage, x.as_slice()?, sums.as_mut_slice()?)?);
                sums
            }
            _ => plan
                .stages
                .iter()
                .try_fold(cast(cx, x, DType::I64)?, |x, &stage| reduce(cx, Reduction::Sum, x, stage))?,
        };
        let (scale, zero) = (f64::from(self.input.scale), f64::from(self.input.zero_point));
        let mean = |sum: i64| ((sum as f64 / plan.count as f64 - zero) * scale) as f32;
        one(cx.arena.collect(&plan.result, sums.integers()?.map(mean))?)
    }
}

/// `(x, axis)`
pub(crate) struct RunningTotal {
    pub product: bool,
    pub exclusive: bool,
    pub reverse: bool,
}

impl Op for RunningTotal {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, along] = inputs.first()?;
        let (axis, &Self { exclusive, reverse, .. }) = (axis(along.integer()?, x.rank())?, self);
        if !self.product {
            return one(tract::run(cx, &CumSum { axis, exclusive, reverse }, &[x])?);
        }
        let ([outer, len, inner], mut y) = (x.around(axis), cx.arena.alloc(x.dtype(), x.shape())?);
        let mut total = broadcast_to(cx, &Reduction::Product.identity(cx, x.dtype(), false)?, &[outer, 1, inner])?;
        for step in 0..if x.is_empty() { 0 } else { len } {
            let slice =
                Layout::dense(&[outer, len, inner]).narrow(1, if reverse { len - 1 - step } else { step }, 1, 1);
            let factor = slice.read(&cx.arena, x)?;
            let next = binary(cx, Binary::Mul, &total, &factor)?;
            Layout::dense(total.shape()).copy(if exclusive { &total } else { &next }, &slice, &mut y)?;
            total = next;
        }
        one(y)
    }
}
