//! TensorFlow's quantisation, where a tensor travels with the least and the greatest real number that it can hold.

use super::cast::cast;
use super::prelude::*;

/// How a range of reals lies on a type's integers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RangeMode {
    /// End to end.
    MinCombined,
    /// The same, shifted by less than a step so that zero is an integer.
    MinFirst,
    /// Zero stays zero.
    Scaled,
}

/// To nearest. The variants say where a tie goes.
#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    AwayFromZero,
    ToEven,
    Up,
}

impl Rounding {
    fn of(self, x: f32) -> f32 {
        match self {
            Self::AwayFromZero => x.round(),
            Self::ToEven => x.round_ties_even(),
            Self::Up => (x + 0.5).floor(),
        }
    }
}

/// What the operators here share.
#[derive(Clone, Copy)]
pub(crate) struct Ranges {
    /// The axis with a range for each position, or -1 for a single range.
    pub axis: i64,
    /// Whether a scaled range leaves the lowest integer out.
    pub narrow: bool,
    pub rounding: Rounding,
}

impl Ranges {
    /// How many ranges a tensor has, and how many neighbouring elements share one.
    fn extent(&self, x: &Tensor) -> Result<[usize; 2]> {
        let [_, count, run] = if self.axis == -1 { [1, 1, x.len()] } else { x.around(axis(self.axis, x.rank())?) };
        Ok([count, run.max(1)])
    }

    /// The ranges that two inputs give, as `[count, 2]`.
    fn read(&self, cx: &Context, x: &Tensor, min: &Tensor, max: &Tensor) -> Result<Tensor> {
        let [count, _] = self.extent(x)?;
        ensure!(min.len() == count && max.len() == count, "expected {count} ranges, got {min:?} and {max:?}");
        let (min, max) = (cast(cx, min, DType::F32)?, cast(cx, max, DType::F32)?);
        let pairs = min.as_slice::<f32>()?.iter().zip(max.as_slice::<f32>()?);
        generate(cx, &[count, 2], pairs.flat_map(|(&min, &max)| [min, max]))
    }

    /// Applies to each element the function that `prepare` makes of its range.
    fn map<T: Element, U: Element, F: Fn(T) -> U>(
        &self,
        cx: &Context,
        x: &Tensor,
        ranges: &Tensor,
        prepare: impl Fn([f32; 2]) -> F,
    ) -> Result<Tensor> {
        let runs = x.as_slice::<T>()?.chunks(self.extent(x)?[1]).zip(ranges.as_slice()?.as_chunks().0.iter().cycle());
        generate(cx, x.shape(), runs.flat_map(|(run, &range)| run.iter().copied().map(prepare(range))))
    }
}

fn limits<T: Element>() -> [f32; 2] {
    [T::LOWEST, T::HIGHEST].map(|limit| limit.to_f64() as f32)
}

/// The largest factor that keeps a range within the limits, and the range that then fills them.
fn fit([min, max]: [f32; 2], [lowest, highest]: [f32; 2]) -> (f32, [f32; 2]) {
    let factor = |limit: f32, end: f32| if limit * end > 0.0 { limit / end } else { f32::MAX };
    let factor = factor(lowest, min).min(factor(highest, max));
    (factor, [lowest / factor, highest / factor])
}

/// `(x, min, max)`
pub(crate) struct DequantizeRange(pub RangeMode, pub Ranges);

impl Op for DequantizeRange {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([x, min, max], &Self(mode, ranges)) = (inputs.first()?, self);
        one(with_type!(x.dtype(), T in [u8, i8, u16, i16, i32] => {
            let [lowest, highest] = limits::<T>();
            ranges.map(cx, x, &ranges.read(cx, x, min, max)?, |[min, max]| {
                let step = (max - min) / (highest - lowest);
                let (origin, step, start) = match mode {
                    RangeMode::MinFirst if step != 0.0 => (lowest, step, (min / step).round() * step),
                    RangeMode::MinFirst | RangeMode::MinCombined => (lowest, step, min),
                    RangeMode::Scaled if lowest == 0.0 => (0.0, max / highest, 0.0),
                    RangeMode::Scaled => (0.0, (min / (lowest + f32::from(ranges.narrow))).max(max / highest), 0.0),
                };
                move |value: T| (value.to_f64() as f32 - origin) * step + start
            })?
        }))
    }
}

/// `(x, min, max)` to `(integers, min, max)`. The range is widened to hold zero.
pub(crate) struct QuantizeRange {
    pub mode: RangeMode,
    pub ranges: Ranges,
    pub dtype: DType,
    /// The narrowest range, as a share of its largest magnitude or of one.
    pub min_width: f32,
}

impl Op for QuantizeRange {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([x, min, max], &Self { mode, ranges, dtype, min_width }) = (inputs.first()?, self);
        let [lowest, highest] = with_type!(dtype, T in [u8, i8, u16, i16, i32] => limits::<T>());
        let scaled = [lowest + f32::from(ranges.narrow), highest];
        let mut bounds = ranges.read(cx, x, min, max)?;
        for [min, max] in bounds.as_mut_slice::<f32>()?.as_chunks_mut().0 {
            ensure!(*min <= *max, "the range from {min} to {max} is empty");
            let width = min.abs().max(max.abs()).max(1.0) * min_width;
            *min = min.min(0.0);
            *max = max.max(*min + width).max(0.0);
        }
        let y = ranges.map(cx, x, &bounds, |[min, max]| {
            let (factor, (scaled_factor, [least, most])) = ((highest - lowest) / (max - min), fit([min, max], scaled));
            move |value: f32| match mode {
                RangeMode::MinCombined => ((value.max(min).min(max) - min) * factor + lowest).round(),
                RangeMode::MinFirst => (value * factor).round() - ((min * factor).round() - lowest),
                RangeMode::Scaled => ranges.rounding.of(value.max(least).min(most) * scaled_factor),
            }
        })?;
        let used = bounds.as_slice::<f32>()?.as_chunks().0.iter();
        let used = used.map(|&range| if mode == RangeMode::Scaled { fit(range, scaled).1 } else { range });
        let shape = if ranges.axis == -1 { &[] } else { &bounds.shape()[..1] };
        let [min, max] = [0, 1].map(|end| generate(cx, shape, used.clone().map(|range| range[end])));
        Ok(tvec![cast(cx, &y, dtype)?.into(), min?.into(), max?.into()])
    }
}

/// `(x, bits, min?, max?)`: rounds floats to a scaled grid. Without a range, it takes that of the values.
pub(crate) struct RoundToRange {
    pub ranges: Ranges,
    pub signed: bool,
}

impl Op for RoundToRange {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([given, bits], &Self { ranges, signed }) = (inputs.first()?, self);
        let (x, bits) = (&cast(cx, given, DType::F32)?, bits.integer()?);
        ensure!((1..62).contains(&bits), "the number of bits must be from 1 to 61, not {bits}");
        let count = (1i64 << (bits - i64::from(signed))) as f32;
        let limits = [if signed { f32::from(ranges.narrow) - count } else { 0.0 }, count - 1.0];
        let is_given = inputs.optional(2).is_some();
        let bounds = if is_given {
            ranges.read(cx, x, inputs.get(2)?, inputs.get(3)?)?
        } else {
            let [count, run] = ranges.extent(x)?;
            let mut bounds = generate(cx, &[count, 2], [f32::INFINITY, f32::NEG_INFINITY].into_iter().cycle())?;
            let (pairs, mut meter) = (bounds.as_mut_slice::<f32>()?.as_chunks_mut::<2>().0, Meter::new(cx));
            for (at, run) in x.as_slice::<f32>()?.chunks(run).enumerate() {
                pairs[at % count] = run.iter().fold(pairs[at % count], |[min, max], &x| [min.min(x), max.max(x)]);
                meter.spend(run.len())?;
            }
            bounds
        };
        let y = ranges.map(cx, x, &bounds, |range| {
            let (factor, [min, max]) = fit(range, limits);
            move |value: f32| {
                let value = if is_given && !value.is_nan() { value.max(min).min(max) } else { value };
                ranges.rounding.of(value * factor) / factor
            }
        })?;
        one(cast(cx, &y, given.dtype())?)
    }
}
