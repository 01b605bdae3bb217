//! Pooling that remembers where each maximum was, and MediaPipe's unpooling, which puts it back.

use super::prelude::*;
use super::{Padding, Pool};

#[derive(Clone, Copy)]
pub(crate) enum Positions {
    /// MediaPipe's: counted row by row within the window, and stored as a float.
    InWindow,
    /// TensorFlow's: the index in the flattened image, or batch.
    Flat { with_batch: bool },
}

/// An image to `(maxima, positions)`.
pub(crate) struct PoolWithPositions(pub Pool, pub Positions);

impl Op for PoolWithPositions {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, Pool { size, sliding, .. }) = (inputs.get(0)?, self.0);
        let ([_, height, width, channels], values) = (x.dims()?, x.as_slice::<f32>()?);
        let ([rows, columns], padding) = sliding.place([height, width], size)?;
        let maxima = self.0.apply(cx, x)?;
        let mut positions = cx.arena.alloc(DType::I64, maxima.shape())?;
        let cycles = size[0].min(height) * size[1].min(width) * 4;
        cx.kernels.for_chunks(positions.as_mut_slice::<i64>()?, 1, cycles, |first, chunk| {
            for (at, position) in (first..).zip(chunk) {
                let (pixel, mut best) = (at / channels, (f32::MIN, 0));
                let image = pixel / (rows * columns) * height * width * channels;
                let [top, left] = [pixel / columns % rows * sliding.stride[0], pixel % columns * sliding.stride[1]];
                for y in top.max(padding[0])..(top + size[0]).min(height + padding[0]) {
                    for x in left.max(padding[1])..(left + size[1]).min(width + padding[1]) {
                        let flat = ((y - padding[0]) * width + x - padding[1]) * channels + at % channels;
                        let place = match self.1 {
                            Positions::InWindow => (y - top) * size[1] + x - left,
                            Positions::Flat { with_batch } => flat + if with_batch { image } else { 0 },
                        };
                        best = if values[image + flat] > best.0 { (values[image + flat], place) } else { best };
                    }
                }
                *position = best.1 as i64;
            }
        })?;
        if let Positions::InWindow = self.1 {
            // MediaPipe adds a tenth, so that truncating gives the position back on any hardware.
            positions = super::cast::map(cx, &positions, |place: i64| place as f32 + 0.1)?;
        }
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
