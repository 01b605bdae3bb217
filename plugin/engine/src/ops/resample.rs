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

/// Takes an old pixel's position and its weight.
pub(super) type AddTap<'a> = dyn FnMut(i64, f32) + 'a;

/// Gives an axis `count` pixels. `taps` lists what each is made of.
pub(super) fn weigh(
    cx: &Context,
    x: &Tensor,
    axis: usize,
    count: usize,
    taps: &dyn Fn(usize, &mut AddTap),
) -> Result<Tensor> {
    let ([_, len, inner], mut y) = (x.around(axis), cx.arena.zeros(DType::F32, &resized(x.shape(), axis, count))?);
    // One line may read the whole axis.
    let (source, lines_per_check) = (x.as_slice::<f32>()?, ((1 << 20) / (len * inner).max(1)).clamp(1, 64));
    for (at, line) in y.as_mut_slice::<f32>()?.chunks_exact_mut(inner.max(1)).enumerate() {
        if at.is_multiple_of(lines_per_check) {
            cx.check_deadline()?;
        }
        taps(at % count, &mut |tap, weight| {
            let from = at / count * len + tap.clamp(0, len as i64 - 1) as usize;
            line.iter_mut().zip(&source[from * inner..]).for_each(|(y, x)| *y += weight * x);
        });
    }
    Ok(y)
}

impl Resample {
    fn along(&self, cx: &Context, x: &Tensor, axis: usize, count: usize) -> Result<Tensor> {
        let len = x.shape()[axis];
        let scale = zoom(len, count, self.align_corners);
        weigh(cx, x, axis, count, &|at, add| match self.filter {
            ResampleFilter::Cubic => self.cubic(at, scale, len).into_iter().for_each(|(tap, weight)| add(tap, weight)),
            ResampleFilter::Area => {
                let [start, end] = [0, 1].map(|side| (at + side) as f32 * scale);
                for tap in start as i64..end.ceil() as i64 {
                    add(tap, (end.min((tap + 1) as f32) - start.max(tap as f32)) / scale);
                }
            }
        })
    }

    /// With half-pixel centres, the kernel is Keys's and ignores what lies outside. The older one repeats the edge.
    fn cubic(&self, at: usize, scale: f32, len: usize) -> [(i64, f32); 4] {
        const TABLE_STEPS: f32 = 1024.0;
        let (offset, a) = if self.half_pixel_centers { (0.5, -0.5) } else { (0.0, -0.75) };
        let position = (at as f32 + offset) * scale - offset;
        let fraction = ((position - position.floor()) * TABLE_STEPS).round_ties_even() / TABLE_STEPS;
        let taps = [-1, 0, 1, 2].map(|step| {
            let (tap, x) = (position.floor() as i64 + step, (step as f32 - fraction).abs());
            let weight = keys(x, a);
            (tap, if self.half_pixel_centers && !(0..len as i64).contains(&tap) { 0.0 } else { weight })
        });
        let total: f32 = taps.iter().map(|tap| tap.1).sum();
        taps.map(|(tap, weight)| (tap, weight / total))
    }
}

/// Keys's family of cubics, for a distance of up to two.
pub(super) fn keys(x: f32, a: f32) -> f32 {
    if x <= 1.0 { ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0 } else { a * (((x - 5.0) * x + 8.0) * x - 4.0) }
}

fn lanczos(x: f32, radius: f32) -> f32 {
    let angle = std::f32::consts::PI * x;
    if x <= 1e-3 { 1.0 } else { radius * angle.sin() * (angle / radius).sin() / (angle * angle) }
}

/// `(images, [height, width], scales, shifts)`, to floats. It is what `tf.image.resize` uses to antialias.
pub(crate) struct ScaleAndShift {
    radius: f32,
    /// Of a distance within the radius.
    weight: fn(f32) -> f32,
    antialias: bool,
}

impl ScaleAndShift {
    pub fn new(filter: &str, antialias: bool) -> Result<Self> {
        let (radius, weight): (f32, fn(f32) -> f32) = match filter {
            "box" => (0.5, |x| if x < 0.5 { 1.0 } else { 0.5 }),
            "triangle" => (1.0, |x| 1.0 - x),
            "gaussian" => (1.5, |x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 }),
            "keyscubic" => (2.0, |x| keys(x, -0.5)),
            "mitchellcubic" => (2.0, |x| match x < 1.0 {
                true => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
                false => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
            }),
            "lanczos1" => (1.0, |x| lanczos(x, 1.0)),
            "lanczos3" => (3.0, |x| lanczos(x, 3.0)),
            "lanczos5" => (5.0, |x| lanczos(x, 5.0)),
            _ => bail!(Unsupported, "the filter {filter:?}"),
        };
        Ok(Self { radius, weight, antialias })
    }

    fn along(&self, cx: &Context, x: &Tensor, axis: usize, count: usize, [scale, shift]: [f32; 2]) -> Result<Tensor> {
        ensure!(scale > 0.0, "the scale {scale} is not positive");
        let (len, step) = (x.shape()[axis] as f32, scale.recip());
        let stretch = if self.antialias { step.max(1.0) } else { 1.0 };
        weigh(cx, x, axis, count, &|at, add| {
            let (centre, reach) = ((at as f32 + 0.5) * step - step * shift, self.radius * stretch);
            let taps = (centre - reach - 1.0).max(0.0) as i64..(centre + reach + 1.0).min(len) as i64;
            let distances = taps.map(|tap| (tap, ((tap as f32 + 0.5 - centre) * stretch.recip()).abs()));
            let weights = distances.filter(|&(_, x)| x <= self.radius).map(|(tap, x)| (tap, (self.weight)(x)));
            let total: f32 = weights.clone().map(|(_, weight)| weight).sum();
            if (0.0..=len).contains(&centre) && total != 0.0 {
                weights.for_each(|(tap, weight)| add(tap, weight / total));
            }
        })
    }
}

impl Op for ScaleAndShift {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, wanted, scales, shifts] = inputs.first()?;
        let [rows, columns] = target_size(x, wanted)?;
        let (&[scale_y, scale_x], &[shift_y, shift_x]) = (scales.as_slice()?, shifts.as_slice()?) else {
            bail!("height and width each need a scale and a shift");
        };
        let narrowed = self.along(cx, &cast(cx, x, DType::F32)?, 2, columns, [scale_x, shift_x])?;
        one(self.along(cx, &narrowed, 1, rows, [scale_y, shift_y])?)
    }
}
