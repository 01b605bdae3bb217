//! MediaPipe's pooling that remembers where each maximum was, and the unpooling that puts it back.
//!
//! A position counts row by row within its window, and is stored as a float.

use super::prelude::*;
use super::{Padding, Pool};

/// An image to `(maxima, positions)`.
pub(crate) struct PoolWithPositions(pub Pool);

impl Op for PoolWithPositions {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, Pool { size, sliding, .. }) = (inputs.get(0)?, self.0);
        let ([_, height, width, channels], values) = (x.dims()?, x.as_slice::<f32>()?);
        let ([rows, columns], padding) = sliding.place([height, width], size)?;
        let maxima = self.0.apply(cx, x)?;
        let mut positions = cx.arena.alloc(DType::F32, maxima.shape())?;
        let cycles = size[0].min(height) * size[1].min(width) * 4;
        cx.kernels.for_chunks(positions.as_mut_slice::<f32>()?, 1, cycles, |first, chunk| {
            for (at, position) in (first..).zip(chunk) {
                let (pixel, mut best) = (at / channels, (f32::MIN, 0));
                let image = &values[pixel / (rows * columns) * height * width * channels + at % channels..];
                let [top, left] = [pixel / columns % rows * sliding.stride[0], pixel % columns * sliding.stride[1]];
                for y in top.max(padding[0])..(top + size[0]).min(height + padding[0]) {
                    for x in left.max(padding[1])..(left + size[1]).min(width + padding[1]) {
                        let value = image[((y - padding[0]) * width + x - padding[1]) * channels];
                        best = if value > best.0 { (value, (y - top) * size[1] + x - left) } else { best };
                    }
                }
                // MediaPipe adds a tenth, so that truncating gives the position back on any hardware.
                *position = best.1 as f32 + 0.1;
            }
        })?;
        Ok(tvec![maxima.into(), positions.into()])
    }
}

/// `(maxima, positions)`
pub(crate) struct Unpool(pub Pool);

impl Op for Unpool {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([x, positions], Pool { size, sliding, .. }) = (inputs.first()?, self.0);
        positions.expect_shape(x.shape())?;
        let [batch, rows, columns, channels] = x.dims()?;
        let [height, width] = [rows.saturating_mul(size[0]), columns.saturating_mul(size[1])];
        let mut y = cx.arena.zeros(DType::F32, &[batch, height, width, channels])?;
        let padding = if sliding.padding == Padding::Same { sliding.place([height, width], size)?.1 } else { [0; 2] };
        let target = y.as_mut_slice::<f32>()?;
        for (at, (&value, &position)) in x.as_slice::<f32>()?.iter().zip(positions.as_slice::<f32>()?).enumerate() {
            let (pixel, position) = (at / channels, index(position as i64, size[0] * size[1])?);
            let along = |axis: usize, start: usize, offset: usize, len: usize| {
                index((start * sliding.stride[axis] + offset) as i64 - padding[axis] as i64, len)
            };
            let row = along(0, pixel / columns % rows, position / size[1], height)?;
            let column = along(1, pixel % columns, position % size[1], width)?;
            target[((pixel / (rows * columns) * height + row) * width + column) * channels + at % channels] = value;
        }
        one(y)
    }
}
