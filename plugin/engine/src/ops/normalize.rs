//! Normalisation along the last axis.

use super::cast::cast;
use super::prelude::*;

/// The softmax of `beta` times its input.
pub(crate) struct Softmax {
    pub beta: f32,
}

impl Op for Softmax {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let (len, beta) = (x.depth()?, self.beta);
        if x.is_empty() {
            return one(x.clone());
        }
        if x.dtype() == DType::F64 {
            let mut y = cx.arena.collect(x.shape(), x.as_slice::<f64>()?.iter().map(|x| x * f64::from(beta)))?;
            for row in y.as_mut_slice::<f64>()?.chunks_exact_mut(len) {
                let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                let total: f64 = row.iter().map(|x| (x - largest).exp()).sum();
                row.iter_mut().for_each(|x| *x = (*x - largest).exp() / total);
            }
            return one(y);
        }
        let floats = cast(cx, x, DType::F32)?;
        let y = cx.launch(&[&floats], DType::F32, x.shape(), move |threads, x, y| {
            Ok(kernels::softmax(threads, len, beta, x.get(0), y)?)
        })?;
        one(cast(cx, &y, x.dtype())?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// Divides each element by `(bias + alpha * s) ^ beta`, where `s` sums the squares within `radius` channels.
pub(crate) struct LocalResponse {
    pub radius: usize,
    pub bias: f32,
    pub alpha: f32,
    pub beta: f32,
}

impl Op for LocalResponse {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let (len, values, mut y) = (x.depth()?.max(1), x.as_slice::<f32>()?, cx.arena.alloc(DType::F32, x.shape())?);
        cx.kernels.for_chunks(y.as_mut_slice::<f32>()?, 1, 40 + self.radius.min(len), |first, chunk| {
            for (at, y) in (first..).zip(chunk) {
                let (row, channel) = (&values[at - at % len..][..len], at % len);
                let near = &row[channel.saturating_sub(self.radius)..len.min(channel + self.radius + 1)];
                *y = row[channel] * (self.bias + self.alpha * near.iter().map(|x| x * x).sum::<f32>()).powf(-self.beta);
            }
        })?;
        one(y)
    }
}
