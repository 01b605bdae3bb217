//! The steps of a dynamically quantised layer, where a model spells them out. A rule joins them if it can.

use super::binary::{Binary, binary};
use super::cast::cast;
use super::prelude::*;
use super::quantize::nearest;
use super::shape::expand;
use super::{MatMul, Reduction};

/// Floats to `(uint8, scale, zero point)`, over their own range widened to hold zero.
pub(crate) struct QuantizeDynamically;

impl Op for QuantizeDynamically {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        x.expect_type(DType::F32)?;
        let [low, high] = [Reduction::Min, Reduction::Max].map(|how| match x.is_empty() {
            true => Ok(Tensor::scalar(0f32)),
            false => super::reduce::reduce(cx, how, x.clone(), [1, x.len(), 1]),
        });
        let grid = cx.compute(&[&low?, &high?], DType::F32, &[2], |_, x, y: &mut [f32]| {
            let (low, high) = (x.get::<f32>(0)[0].min(0.0), x.get::<f32>(1)[0].max(0.0));
            let scale = if low == high { 1.0 } else { (high - low) / 255.0 };
            y.copy_from_slice(&[scale, nearest((-low / scale).clamp(0.0, 255.0))]);
            Ok(())
        })?;
        let bytes = cx.compute(&[x, &grid], DType::U8, x.shape(), |_, x, y: &mut [u8]| {
            let [scale, zero] = [0, 1].map(|at| x.get::<f32>(1)[at]);
            y.iter_mut().zip(x.get::<f32>(0)).for_each(|(y, x)| *y = (nearest(x / scale) + zero) as u8);
            Ok(())
        })?;
        Ok(tvec![bytes.into(), grid.part(0, &[])?.into(), cast(cx, &grid.part(1, &[])?, DType::U8)?.into()])
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// `(a, b, zero point of a?, zero point of b?)`: the exact product of bytes, in `int32`. A vector of zero points goes
/// with the rows of `a`, or the columns of `b`.
pub(crate) struct IntegerProduct;

impl Op for IntegerProduct {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        /// Up to here, no sum outgrows a `float32`.
        const MAX_FLOAT_DEPTH: usize = (1 << 24) / (255 * 255);
        let dtype = if inputs.get(0)?.depth()? <= MAX_FLOAT_DEPTH { DType::F32 } else { DType::I32 };
        let mut centred = |side: usize| {
            let x = inputs.get(side)?;
            ensure!(matches!(x.dtype(), DType::U8 | DType::I8), WrongType, "expected bytes, got {x:?}");
            let Some(zero) = inputs.optional(2 + side) else { return cast(cx, x, dtype) };
            let zero = if (side, zero.rank()) == (0, 1) && zero.len() > 1 { &expand(zero, 1)? } else { zero };
            let [x, zero] = [x, zero].map(|x| cast(cx, x, DType::F32));
            binary(cx, Binary::Sub, &x?, &zero?).and_then(|x| cast(cx, &x, dtype))
        };
        let (a, b) = (centred(0)?, centred(1)?);
        let y = MatMul::default().multiply(cx, &a, &b)?;
        one(cast(cx, &y, DType::I32)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}
