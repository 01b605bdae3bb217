//! Between real numbers and the integers that stand for them.

use super::binary::{Binary, binary, by_rows};
use super::cast::{cast, map};
use super::prelude::*;
use super::{Affine, Bounds};
use crate::info::Quantization;

impl Quantization {
    /// The parameters, if the whole tensor shares them.
    pub(crate) fn uniform(&self) -> Option<Affine> {
        match (&self.scales[..], &self.zero_points[..]) {
            (&[scale], &[zero_point]) => Some(Affine { scale, zero_point }),
            _ => None,
        }
    }

    /// Applies `f(value, scale, zero point)` to each element.
    fn map<T: Element, U: Element>(
        &self,
        cx: &Context,
        x: &Tensor,
        f: impl Fn(T, f32, i32) -> U + Send + 'static,
    ) -> Result<Tensor> {
        if let Some(Affine { scale, zero_point }) = self.uniform() {
            return map(cx, x, move |value| f(value, scale, zero_point));
        }
        let (Self { scales, zero_points, axis }, count) = (self.clone(), self.scales.len());
        ensure!(x.shape().get(axis) == Some(&count), "{count} scales do not suit axis {axis} of {x:?}");
        x.expect_type(T::DTYPE)?;
        let (run, memory) = (x.around(axis)[2].max(1), cx.arena.reserve(8 * count)?);
        cx.compute(&[x], U::DTYPE, x.shape(), move |meter, x, y: &mut [U]| {
            let (runs, _memory) = (y.chunks_exact_mut(run).zip(x.get(0).chunks_exact(run)), &memory);
            for ((y, x), (&scale, &zero)) in runs.zip(scales.iter().zip(&zero_points).cycle()) {
                y.iter_mut().zip(x).for_each(|(y, &x)| *y = f(x, scale, zero));
                meter.spend(run)?;
            }
            Ok(())
        })
    }
}

pub(crate) struct Dequantize(pub Quantization);

impl Op for Dequantize {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(dequantize(cx, &self.0, inputs.get(0)?)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(crate) fn dequantize(cx: &mut Context, from: &Quantization, x: &Tensor) -> Result<Tensor> {
    if let (DType::U8 | DType::I8, Some(from)) = (x.dtype(), from.uniform()) {
        return with_type!(x.dtype(), T in [u8, i8] => cx.launch(&[x], DType::F32, x.shape(), move |threads, x, y| {
            Ok(kernels::dequantize::<T>(threads, x.get(0), from, y)?)
        }));
    }
    with_type!(x.dtype(), T in [u8, i8, i16, i32, i64] => {
        from.map(cx, x, |value: T, scale, zero| ((value.to_f64() - f64::from(zero)) * f64::from(scale)) as f32)
    })
}

pub(crate) struct Quantize(pub Quantization, pub DType);

impl Op for Quantize {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, dtype) = (inputs.get(0)?, self.1);
        if let (DType::U8 | DType::I8, Some(to)) = (dtype, self.0.uniform()) {
            x.expect_type(DType::F32)?;
            return one(with_type!(dtype, T in [u8, i8] => cx.launch(&[x], dtype, x.shape(), move |threads, x, y| {
                Ok(kernels::quantize::<T>(threads, x.get(0), to, y)?)
            })?));
        }
        one(with_type!(dtype, T in [u8, i8, i16, i32] => {
            self.0.map(cx, x, |value: f32, scale, zero| T::from_f64(f64::from((value / scale).round()) + f64::from(zero)))?
        }))
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// `(x, table)`: any function from bytes to bytes. The table is indexed by bit pattern.
pub(crate) struct Lookup {
    pub dtype: DType,
}

impl Op for Lookup {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, table] = inputs.first()?;
        let table: [u8; 256] = table.data()?.try_into().map_err(|_| error!("a table has 256 bytes, got {table:?}"))?;
        one(cx.launch(&[x], self.dtype, x.shape(), move |threads, x, y| {
            Ok(kernels::lookup(threads, &table, x.bytes(0), y)?)
        })?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// Bounds in stored units, as a kernel takes them.
pub(crate) fn stored_clamp<T: Element>([min, max]: Bounds) -> kernels::Clamp<T> {
    kernels::Clamp { min: T::from_f64(min.into()), max: T::from_f64(max.into()) }
}

/// `(a, b)`: arithmetic on bytes of one type.
pub(crate) struct QuantizedArithmetic {
    pub op: Binary,
    pub a: Affine,
    pub b: Affine,
    pub output: Affine,
    /// In stored units.
    pub clamp: Bounds,
}

impl Op for QuantizedArithmetic {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(self.apply(cx, inputs.get(0)?, inputs.get(1)?)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

impl QuantizedArithmetic {
    pub fn apply(&self, cx: &mut Context, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let op = self.op.kernel().ok_or_else(|| super::binary::unsupported(a.dtype()))?;
        Ok(with_type!(a.dtype(), T in [u8, i8] => {
            let how = kernels::QuantizedBinary { op, a: self.a, b: self.b, output: self.output, clamp: stored_clamp(self.clamp) };
            by_rows::<T>(cx, a, b, move |cx, a, b, y| kernels::quantized_binary(cx, &how, a, b, y))?
        }))
    }
}

/// `(x, min, max)`: rounds floats to the grid that quantisation would put them on. The range may vary by channel.
pub(crate) struct FakeQuantize {
    pub bits: i64,
    pub narrow: bool,
}

impl Op for FakeQuantize {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, min, max] = inputs.first()?;
        ensure!((2..=16).contains(&self.bits), "the number of bits must be from 2 to 16, not {}", self.bits);
        ensure!(min.len() == 1 || min.len() == x.depth()?, "the range must be one, or one for each channel");
        let (lowest, highest) = (f32::from(u8::from(self.narrow)), ((1 << self.bits) - 1) as f32);
        let widths = binary(cx, Binary::Sub, max, min)?;
        let ranges = min.as_slice::<f32>()?.iter().zip(widths.as_slice::<f32>()?).cycle();
        let values = x.as_slice::<f32>()?.iter().zip(ranges).map(|(x, (min, width))| {
            let scale = width / (highest - lowest);
            // The range is nudged so that zero lies on the grid.
            let zero = (lowest - min / scale).round().max(lowest).min(highest);
            let (start, end) = ((lowest - zero) * scale, (highest - zero) * scale);
            // Multiplying by the reciprocal, as both runtimes do, decides the ties.
            let steps = ((x.max(start).min(end) - start) * scale.recip() + 0.5).floor();
            if *width == 0.0 { 0.0 } else { steps * scale + start }
        });
        one(cx.arena.collect(x.shape(), values)?)
    }
}

/// The nearest integer to a number below 2^22. Unlike `round`, it is no call, so loops over it are vectorised.
#[inline]
pub(super) fn nearest(x: f32) -> f32 {
    const NO_FRACTION: f32 = (3 << 22) as f32;
    x + NO_FRACTION - NO_FRACTION
}

/// Rounds each row to 8 bits over its own range, as LiteRT does before it multiplies floats by 8-bit weights.
#[derive(Clone, Copy)]
pub(crate) struct RoundRows {
    pub asymmetric: bool,
}

impl RoundRows {
    pub(super) fn apply(self, row: &mut [f32]) {
        let (min, max) = row.iter().fold((0f32, 0f32), |(min, max), &x| (min.min(x), max.max(x)));
        let scale = if self.asymmetric { (max - min) / 255.0 } else { max.max(-min) / 127.0 };
        if scale > 0.0 {
            let zero = if self.asymmetric { (-128.0 - min / scale).round() } else { 0.0 };
            row.iter_mut().for_each(|x| *x = (nearest((*x / scale + zero).clamp(-128.0, 127.0)) - zero) * scale);
        }
    }
}

impl Op for RoundRows {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, rounding) = (cast(cx, inputs.get(0)?, DType::F32)?, *self);
        let len = x.depth()?.max(1);
        one(cx.arena.update(x, &[], move |_, y| {
            y.chunks_exact_mut(len).for_each(|row| rounding.apply(row));
            Ok(())
        })?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}
