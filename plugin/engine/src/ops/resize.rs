//! Resizing images, with TensorFlow's conventions for where a pixel lies.

use kernels::Sample;

use super::cast::cast;
use super::pool::through_floats;
use super::prelude::*;
use crate::budget::Reservation;

/// `(images, [height, width])`
#[derive(Clone, Copy)]
pub(crate) struct Resize {
    pub nearest: bool,
    pub align_corners: bool,
    pub half_pixel_centers: bool,
}

impl Op for Resize {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, wanted] = inputs.first()?;
        let ([_, height, width, _], [rows, columns]) = (x.dims()?, target_size(x, wanted)?);
        let memory = cx.arena.reserve((rows + columns) * size_of::<Sample>())?;
        let (rows, columns) = (self.samples(height, rows).collect(), self.samples(width, columns).collect());
        let grid = Grid { rows, columns, _memory: memory };
        one(if self.nearest { grid.nearest(cx, x)? } else { grid.bilinear(cx, x)? })
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

impl Resize {
    fn samples(self, from: usize, to: usize) -> impl Iterator<Item = Sample> {
        let scale = zoom(from, to, self.align_corners);
        let offset = if self.half_pixel_centers { 0.5 } else { 0.0 };
        (0..to).map(move |at| {
            let position = (at as f32 + offset) * scale;
            match self.nearest {
                true => between(if self.align_corners { position.round() } else { position.floor() }, from),
                false => between(position - offset, from),
            }
        })
    }
}

/// The height and width to resize to. Neither they nor the images' own may be zero.
pub(super) fn target_size(images: &Tensor, wanted: &Tensor) -> Result<[usize; 2]> {
    ensure!(!images.dims::<4>()?[1..3].contains(&0), "an empty image cannot be resized");
    match wanted.to_shape()?[..] {
        [rows, columns] if rows > 0 && columns > 0 => Ok([rows, columns]),
        ref other => bail!("{other:?} is not a height and a width"),
    }
}

/// Old pixels per new pixel.
pub(super) fn zoom(from: usize, to: usize, align_corners: bool) -> f32 {
    if align_corners && to > 1 { (from - 1) as f32 / (to - 1) as f32 } else { from as f32 / to as f32 }
}

/// The two pixels around a position, within `len`.
pub(super) fn between(position: f32, len: usize) -> Sample {
    let [low, high] = [position.floor(), position.ceil()].map(|at| (at as usize).min(len - 1));
    Sample { low, high, weight: position - position.floor() }
}

/// Where each new row and column lies among the old ones.
pub(super) struct Grid {
    pub rows: Vec<Sample>,
    pub columns: Vec<Sample>,
    pub _memory: Reservation,
}

impl Grid {
    pub(super) fn bilinear(self, cx: &mut Context, x: &Tensor) -> Result<Tensor> {
        if !matches!(x.dtype(), DType::F32 | DType::U8 | DType::I8) {
            return through_floats(cx, x, |cx, x| self.bilinear(cx, x));
        }
        let from = x.dims()?;
        let to = [from[0], self.rows.len(), self.columns.len(), from[3]];
        with_type!(x.dtype(), T in [f32, u8, i8] => cx.launch(&[x], x.dtype(), &to, move |threads, x, y| {
            let Self { rows, columns, .. } = &self;
            Ok(kernels::resize_bilinear::<T>(threads, from, rows, columns, x.get(0), y)?)
        }))
    }

    pub(super) fn nearest(self, cx: &mut Context, x: &Tensor) -> Result<Tensor> {
        let [batch, height, width, channels] = x.dims()?;
        let (to, pixel) = ([batch, self.rows.len(), self.columns.len(), channels], channels * x.dtype().size());
        cx.arena.rearrange(&[x], x.dtype(), &to, move |x, y: &mut [u8]| {
            let Self { rows, columns, .. } = &self;
            for (at, line) in y.chunks_exact_mut((columns.len() * pixel).max(1)).enumerate() {
                let source = &x.bytes(0)[(at / rows.len() * height + rows[at % rows.len()].low) * width * pixel..];
                for (target, column) in line.chunks_exact_mut(pixel).zip(columns) {
                    target.copy_from_slice(&source[column.low * pixel..][..pixel]);
                }
            }
            Ok(())
        })
    }
}

/// `(images, boxes, image of each box, [height, width])`. Boxes are in fractions of the image, corners aligned.
pub(crate) struct CropAndResize {
    pub nearest: bool,
    /// For what lies outside the image.
    pub fill: f32,
}

impl Op for CropAndResize {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [images, boxes, owners, wanted] = inputs.first()?;
        let ([batch, height, width, channels], count) = (images.dims()?, owners.len());
        let [rows, columns] = target_size(images, wanted)?;
        ensure!(boxes.len() == 4 * count, "each box needs four edges and an image");
        owners.integers()?.try_for_each(|owner| index(owner, batch).map(drop))?;
        let (images, mut y) =
            (cast(cx, images, DType::F32)?, cx.arena.alloc(DType::F32, &[count, rows, columns, channels])?);
        if y.is_empty() {
            return one(y);
        }
        let (images, boxes, owners) = (images.as_slice::<f32>()?, boxes.as_slice::<f32>()?, owners.as_slice::<i32>()?);
        let sample = |[start, end]: [f32; 2], at: usize, steps: usize, len: usize| {
            let last = (len - 1) as f32;
            let position = if steps > 1 {
                start * last + at as f32 * ((end - start) * last / (steps - 1) as f32)
            } else {
                0.5 * (start + end) * last
            };
            // This runs for each pixel, and `floor` and `round` would be calls.
            let low = position as i64;
            let weight = position - low as f32;
            let [low, high] = [self.nearest && weight >= 0.5, weight > 0.0]
                .map(|up| (low as usize).saturating_add(up.into()).min(len - 1));
            (0.0..=last).contains(&position).then_some(match self.nearest {
                true => Sample { low, high: low, weight: 0.0 },
                false => Sample { low, high, weight },
            })
        };
        cx.kernels.for_chunks(
            y.as_mut_slice::<f32>()?,
            columns * channels,
            columns * (channels + 8) * 4,
            |first, chunk| {
                for (at, line) in (first..).zip(chunk.chunks_exact_mut(columns * channels)) {
                    let (edges, image) =
                        (&boxes[at / rows * 4..], &images[owners[at / rows] as usize * height * width * channels..]);
                    let row = sample([edges[0], edges[2]], at % rows, rows, height);
                    for (column, pixel) in line.chunks_exact_mut(channels).enumerate() {
                        let Some((row, column)) = row.zip(sample([edges[1], edges[3]], column, columns, width)) else {
                            pixel.fill(self.fill);
                            continue;
                        };
                        let corner = |y: usize, x: usize| &image[(y * width + x) * channels..][..channels];
                        let [above, below] =
                            [row.low, row.high].map(|y| corner(y, column.low).iter().zip(corner(y, column.high)));
                        for ((value, (a, b)), (c, d)) in pixel.iter_mut().zip(above).zip(below) {
                            let (top, bottom) = (a + (b - a) * column.weight, c + (d - c) * column.weight);
                            *value = top + (bottom - top) * row.weight;
                        }
                    }
                }
            },
        )?;
        one(y)
    }
}
