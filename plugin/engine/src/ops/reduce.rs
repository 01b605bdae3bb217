//! Reductions and running totals along axes.

use super::Affine;
use super::binary::{Binary, binary};
use super::cast::{cast, map};
use super::combine::Combine;
use super::generate::{broadcast_to, filled_with};
use super::prelude::*;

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

    pub(super) fn combine(self) -> Combine {
        match self {
            Self::Sum | Self::Mean => Combine::Add,
            Self::Product => Combine::Mul,
            Self::Min => Combine::Min,
            Self::Max => Combine::Max,
        }
    }

    /// The result for no elements. A `finite` one is the type's last number where it would be an infinity.
    pub(super) fn identity(self, cx: &Context, dtype: DType, finite: bool) -> Result<Tensor> {
        let extreme = |sign: f64| match (dtype, finite) {
            (DType::F16, true) => sign * half::f16::MAX.to_f64(),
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
            DType::F16 | DType::Complex64 => cast(cx, &Tensor::scalar(value), dtype),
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

    fn is_traceable(&self) -> bool {
        true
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

pub(super) fn reduce(cx: &mut Context, how: Reduction, x: Tensor, stage: [usize; 3]) -> Result<Tensor> {
    // Integers wrap in their own type, but a mean is summed in 64 bits.
    let x = match (x.dtype(), how) {
        (DType::F16, _) => cast(cx, &x, DType::F32)?,
        (DType::I8 | DType::I16 | DType::I32, Reduction::Mean) => cast(cx, &x, DType::I64)?,
        (DType::U8 | DType::U16 | DType::U32, Reduction::Mean) => cast(cx, &x, DType::U64)?,
        _ => x,
    };
    let (DType::F32, Some(kernel)) = (x.dtype(), how.kernel()) else { return fold_axis(cx, how, &x, stage) };
    cx.launch(&[&x], DType::F32, &[stage[0], stage[2]], move |threads, x, y| {
        Ok(kernels::reduce(threads, kernel, stage, x.get(0), y)?)
    })
}

fn fold_axis(cx: &Context, how: Reduction, x: &Tensor, [outer, len, inner]: [usize; 3]) -> Result<Tensor> {
    let (identity, fold) = (how.identity(cx, x.dtype(), false)?, how.combine().fold(x.dtype())?);
    let row = (inner * x.dtype().size()).max(1);
    cx.compute(&[x, &identity], x.dtype(), &[outer, inner], move |meter, x, y: &mut [u8]| {
        y.chunks_exact_mut(x.bytes(1).len()).for_each(|total| total.copy_from_slice(x.bytes(1)));
        for (totals, rows) in y.chunks_exact_mut(row).zip(x.bytes(0).chunks_exact(row * len.max(1))) {
            for rows in rows.chunks(row * BLOCK.div_ceil(row)) {
                fold(totals, rows);
                meter.spend(rows.len())?;
            }
        }
        Ok(())
    })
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
            [stage] if stage[1] <= 1 << 23 => with_type!(x.dtype(), T in [u8, i8] => {
                cx.launch(&[x], DType::I32, &plan.result, move |threads, x, y| {
                    Ok(kernels::sum_bytes::<T>(threads, stage, x.get(0), y)?)
                })?
            }),
            _ => plan
                .stages
                .iter()
                .try_fold(cast(cx, x, DType::I64)?, |x, &stage| reduce(cx, Reduction::Sum, x, stage))?,
        };
        let (scale, zero) = (f64::from(self.input.scale), f64::from(self.input.zero_point));
        let count = plan.count as f64;
        let mean = move |sum: f64| ((sum / count - zero) * scale) as f32;
        one(with_type!(sums.dtype(), T in [i32, i64] => map(cx, &sums, move |sum: T| mean(sum.to_f64()))?)
            .reshape(&plan.result)?)
    }

    fn is_traceable(&self) -> bool {
        true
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
        let how = if self.product { Reduction::Product } else { Reduction::Sum };
        let ([_, len, inner], mut y) = (x.around(axis), cx.arena.alloc(x.dtype(), x.shape())?);
        if y.is_empty() {
            return one(y);
        }
        let start = filled_with(cx, &how.identity(cx, x.dtype(), false)?, &[inner])?;
        let mut totals = cx.arena.alloc(x.dtype(), &[inner])?;
        let (totals, fold, mut meter) = (totals.bytes_mut()?, how.combine().fold(x.dtype())?, Meter::new(cx));
        let row = totals.len();
        for (source, target) in x.bytes().chunks_exact(len * row).zip(y.bytes_mut()?.chunks_exact_mut(len * row)) {
            totals.copy_from_slice(start.bytes());
            for step in 0..len {
                let at = if reverse { len - 1 - step } else { step } * row;
                if exclusive {
                    target[at..][..row].copy_from_slice(totals);
                }
                fold(totals, &source[at..][..row]);
                if !exclusive {
                    target[at..][..row].copy_from_slice(totals);
                }
                meter.spend(inner)?;
            }
        }
        one(y)
    }
}
