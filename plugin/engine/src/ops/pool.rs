//! Pooling over height and width.

use super::cast::{cast, map};
use super::prelude::*;
use super::quantize::stored_clamp;
use super::{Bounds, Sliding};

#[derive(Clone, Copy)]
pub(crate) struct Pool {
    /// The mean of each window, without its padding; otherwise the maximum.
    pub average: bool,
    pub size: [usize; 2],
    pub sliding: Sliding,
    /// In stored units.
    pub clamp: Bounds,
}

impl Op for Pool {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(self.apply(cx, inputs.get(0)?)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

impl Pool {
    pub fn new(average: bool, size: [usize; 2], sliding: Sliding) -> Self {
        Self { average, size, sliding, clamp: [f32::NEG_INFINITY, f32::INFINITY] }
    }

    pub(super) fn apply(&self, cx: &mut Context, x: &Tensor) -> Result<Tensor> {
        if x.dtype().size() >= 4 && x.dtype() != DType::F32 {
            return super::pool_exact::pool_exactly(cx, self, x);
        }
        if !matches!(x.dtype(), DType::F32 | DType::U8 | DType::I8) {
            return through_floats(cx, x, |cx, x| self.apply(cx, x));
        }
        let [batch, height, width, channels] = x.dims()?;
        let (output, padding) = self.sliding.place([height, width], self.size)?;
        let geometry = kernels::Geometry { batch, input: [height, width], output, padding };
        with_type!(x.dtype(), T in [f32, u8, i8] => {
            let pool = kernels::Pool { size: self.size, stride: self.sliding.stride, channels, clamp: stored_clamp(self.clamp) };
            let kernel = if self.average { kernels::average_pool::<T> } else { kernels::max_pool::<T> };
            cx.launch(&[x], x.dtype(), &[batch, output[0], output[1], channels], move |threads, x, y| {
                Ok(kernel(threads, &pool, &geometry, x.get(0), y)?)
            })
        })
    }
}

/// Runs a `float32` kernel on a tensor of another type. Integer results are rounded to nearest.
pub(super) fn through_floats(
    cx: &mut Context,
    x: &Tensor,
    kernel: impl FnOnce(&mut Context, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let floats = cast(cx, x, DType::F32)?;
    let y = kernel(cx, &floats)?;
    cast(cx, &if x.dtype().is_integer() { map(cx, &y, f32::round)? } else { y }, x.dtype())
}
