//! TensorFlow's resizing filters that weigh more than two pixels along an axis.

use super::cast::cast;
use super::prelude::*;
use super::resize::{target_size, zoom};

#[derive(Clone, Copy)]
pub(crate) enum ResampleFilter {
    Cubic,
    /// The mean of what the new pixel covers.
    Area,
}

/// `(images, [height, width])`, to floats.
pub(crate) struct Resample {
    pub filter: ResampleFilter,
    pub align_corners: bool,
    pub half_pixel_centers: bool,
}

impl Op for Resample {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, wanted] = inputs.first()?;
        let [rows, columns] = target_size(x, wanted)?;
        one(self.along(cx, &self.along(cx, &cast(cx, x, DType::F32)?, 2, columns)?, 1, rows)?)
    }
}

impl Resample {
    fn along(&self, cx: &Context, x: &Tensor, axis: usize, count: usize) -> Result<Tensor> {
        let ([_, len, inner], mut y) = (x.around(axis), cx.arena.zeros(DType::F32, &resized(x.shape(), axis, count))?);
        let (source, scale) = (x.as_slice::<f32>()?, zoom(len, count, self.align_corners));
        for (at, line) in y.as_mut_slice::<f32>()?.chunks_exact_mut(inner.max(1)).enumerate() {
            let mut add = |tap: i64, weight: f32| {
                let from = at / count * len + tap.clamp(0, len as i64 - 1) as usize;
                line.iter_mut().zip(&source[from * inner..]).for_each(|(y, x)| *y += weight * x);
            };
            match self.filter {
                ResampleFilter::Cubic => {
                    self.cubic(at % count, scale, len).into_iter().for_each(|(tap, weight)| add(tap, weight))
                }
                ResampleFilter::Area => {
                    let [start, end] = [0, 1].map(|side| (at % count + side) as f32 * scale);
                    for tap in start as i64..end.ceil() as i64 {
                        add(tap, (end.min((tap + 1) as f32) - start.max(tap as f32)) / scale);
                    }
                }
            }
        }
        Ok(y)
    }

    /// With half-pixel centres, the kernel is Keys's and ignores what lies outside. The older one repeats the edge.
    fn cubic(&self, at: usize, scale: f32, len: usize) -> [(i64, f32); 4] {
        const TABLE_STEPS: f32 = 1024.0;
        let (offset, a) = if self.half_pixel_centers { (0.5, -0.5) } else { (0.0, -0.75) };
        let position = (at as f32 + offset) * scale - offset;
        let fraction = ((position - position.floor()) * TABLE_STEPS).round_ties_even() / TABLE_STEPS;
        let taps = [-1, 0, 1, 2].map(|step| {
            let (tap, x) = (position.floor() as i64 + step, (step as f32 - fraction).abs());
            let weight = if x <= 1.0 {
                ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0
            } else {
                a * (((x - 5.0) * x + 8.0) * x - 4.0)
            };
            (tap, if self.half_pixel_centers && !(0..len as i64).contains(&tap) { 0.0 } else { weight })
        });
        let total: f32 = taps.iter().map(|tap| tap.1).sum();
        taps.map(|(tap, weight)| (tap, weight / total))
    }
}
