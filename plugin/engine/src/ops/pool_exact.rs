//! Pooling for the types that `float32` cannot hold.

use super::combine::Combine;
use super::generate::filled_with;
use super::prelude::*;
use super::{Pool, Reduction};

/// The maximum of each window, or for `float64` its mean.
pub(super) fn pool_exactly(cx: &Context, pool: &Pool, x: &Tensor) -> Result<Tensor> {
    let (dtype, [batch, height, width, channels]) = (x.dtype(), x.dims()?);
    ensure!(!pool.average || dtype == DType::F64, Unsupported, "{dtype} tensors cannot be averaged in windows");
    ensure!(pool.clamp.iter().all(|bound| bound.is_infinite()), Unsupported, "{dtype} pooling cannot be clamped");
    let (how, combine) =
        if pool.average { (Reduction::Sum, Combine::Add) } else { (Reduction::Max, Combine::MaxSkippingNan) };
    let ([rows, columns], padding) = pool.sliding.place([height, width], pool.size)?;
    let mut y = filled_with(cx, &how.identity(cx, dtype, true)?, &[batch, rows, columns, channels])?;
    let (fold, pixel, mut meter) = (combine.fold(dtype)?, channels * dtype.size(), Meter::new(cx));
    let window = |axis: usize, at: usize, len: usize| {
        let start = at * pool.sliding.stride[axis];
        start.saturating_sub(padding[axis]).min(len)..(start + pool.size[axis]).saturating_sub(padding[axis]).min(len)
    };
    for (at, target) in y.bytes_mut()?.chunks_exact_mut(pixel.max(1)).enumerate() {
        let (image, down, across) =
            (at / (rows * columns), window(0, at / columns % rows, height), window(1, at % columns, width));
        for row in down.clone() {
            fold(target, &x.data()?[((image * height + row) * width + across.start) * pixel..][..across.len() * pixel]);
            meter.spend(across.len() * channels)?;
        }
        if pool.average {
            let count = (down.len() * across.len()) as f64;
            bytemuck::cast_slice_mut::<u8, f64>(target).iter_mut().for_each(|sum| *sum /= count);
        }
    }
    Ok(y)
}
