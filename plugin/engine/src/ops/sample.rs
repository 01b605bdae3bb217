//! Reading images at positions that are data.

use super::cast::cast;
use super::prelude::*;
use super::resize::between;
use super::{Interpolation, Nearest};

/// What lies beyond an image's edge.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outside {
    Zero,
    Edge,
    Mirror,
}

/// `(images, grid)`, with the channels last. A point has its coordinates last axis first, each from -1 to 1.
#[derive(Clone, Copy)]
pub(crate) struct GridSample {
    pub filter: Interpolation,
    pub outside: Outside,
    /// Whether -1 and 1 are the centres of the outermost pixels, and not their edges.
    pub align_corners: bool,
}

impl GridSample {
    /// The pixels along one axis that make a point, with their weights.
    fn taps(self, coordinate: f32, len: usize) -> impl Iterator<Item = (usize, f32)> + Clone {
        let last = len as f32 - 1.0;
        let (low, high) = if self.align_corners { (0.0, last) } else { (-0.5, last + 0.5) };
        let position = if self.align_corners {
            (coordinate + 1.0) / 2.0 * last
        } else {
            ((coordinate + 1.0) * len as f32 - 1.0) / 2.0
        };
        let position = if let Interpolation::Nearest(Nearest::HalfEven) = self.filter {
            position.round_ties_even()
        } else {
            position
        };
        self.filter.taps(position, 1.0).filter_map(move |(tap, weight)| {
            let tap = match self.outside {
                Outside::Zero if !(0..len as i64).contains(&tap) => return None,
                Outside::Mirror if len > 1 => {
                    (high - ((tap as f32 - low).rem_euclid(2.0 * (high - low)) - (high - low)).abs()) as i64
                }
                _ => tap,
            };
            Some((tap.clamp(0, len as i64 - 1) as usize, weight))
        })
    }

    fn accumulate(self, image: &[f32], sides: &[usize], point: &[f32], weight: f32, pixel: &mut [f32]) {
        let (Some((&len, sides)), Some((&coordinate, point))) = (sides.split_first(), point.split_last()) else {
            return pixel.iter_mut().zip(image).for_each(|(y, x)| *y += weight * x);
        };
        let step = image.len() / len;
        for (tap, share) in self.taps(coordinate, len) {
            self.accumulate(&image[tap * step..][..step], sides, point, weight * share, pixel);
        }
    }
}

impl Op for GridSample {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([x, grid], how) = (inputs.first()?, *self);
        let &[batch, ref sides @ .., channels] = x.shape() else { bail!("expected images, got {x:?}") };
        let fits = (1..=3).contains(&sides.len()) && grid.rank() == x.rank() && !x.is_empty();
        ensure!(fits && (grid.shape()[0], grid.depth()?) == (batch, sides.len()), "the grid does not suit the images");
        let (shape, sides) = (resized(grid.shape(), grid.rank() - 1, channels), Shape::from(sides));
        let (image_len, points) = (x.len() / batch, volume(&shape[1..=sides.len()])?);
        let operands = [&cast(cx, x, DType::F32)?, &cast(cx, grid, DType::F32)?];
        let y = cx.compute(&operands, DType::F32, &shape, move |meter, x, y: &mut [f32]| {
            y.fill(0.0);
            for (at, (pixel, point)) in y.chunks_exact_mut(channels).zip(x.get(1).chunks_exact(sides.len())).enumerate()
            {
                how.accumulate(&x.get(0)[at / points * image_len..][..image_len], &sides, point, 1.0, pixel);
                meter.spend(16 * channels)?;
            }
            Ok(())
        })?;
        one(cast(cx, &y, x.dtype())?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// `(images, boxes, image of each box)`: pools each `[x1, y1, x2, y2]` into bins, from bilinear samples.
#[derive(Clone, Copy)]
pub(crate) struct RoiAlign {
    pub bins: [usize; 2],
    /// Along each axis of a bin. Zero for about one for each pixel.
    pub samples: usize,
    /// From the boxes' units to pixels.
    pub scale: f32,
    /// Whether a pixel's centre is at half a unit. Otherwise a box is also at least one pixel wide.
    pub is_centred: bool,
    /// Otherwise the largest term of any sample, as ONNX defines it.
    pub average: bool,
}

impl RoiAlign {
    /// For each sample of a bin along one axis, its two pixels and their weights.
    fn taps(
        self,
        ends: [f32; 2],
        bin: usize,
        bins: usize,
        len: usize,
    ) -> impl ExactSizeIterator<Item = [(usize, f32); 2]> + Clone {
        let [start, end] = ends.map(|end| end * self.scale - if self.is_centred { 0.5 } else { 0.0 });
        let width = if self.is_centred { end - start } else { (end - start).max(1.0) } / bins as f32;
        let count = if self.samples > 0 { self.samples } else { width.ceil() as u32 as usize };
        (0..count).map(move |sample| {
            let position = start + bin as f32 * width + (sample as f32 + 0.5) * width / count as f32;
            let (around, counts) = (
                between(position.clamp(0.0, (len - 1) as f32), len),
                f32::from((-1.0..=len as f32).contains(&position)),
            );
            [(around.low, counts * (1.0 - around.weight)), (around.high, counts * around.weight)]
        })
    }
}

impl Op for RoiAlign {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([x, boxes, owners], [rows, columns]) = (inputs.first()?, self.bins);
        let ([batch, height, width, channels], owners) = (x.dims()?, cast(cx, owners, DType::I64)?);
        boxes.expect_shape(&[owners.len(), 4])?;
        ensure!(!x.is_empty(), "an empty image has no regions");
        let (images, boxes, mut meter) = (cast(cx, x, DType::F32)?, cast(cx, boxes, DType::F32)?, Meter::new(cx));
        let (images, boxes, owners) = (images.as_slice::<f32>()?, boxes.as_slice::<f32>()?, owners.as_slice::<i64>()?);
        let mut y = cx.arena.zeros(DType::F32, &[owners.len(), rows, columns, channels])?;
        for (at, pixel) in y.as_mut_slice::<f32>()?.chunks_exact_mut(channels).enumerate() {
            let (edges, image) = (&boxes[at / (rows * columns) * 4..], index(owners[at / (rows * columns)], batch)?);
            let down = self.taps([edges[1], edges[3]], at / columns % rows, rows, height);
            let across = self.taps([edges[0], edges[2]], at % columns, columns, width);
            let count = down.len() as f32 * across.len() as f32;
            if !self.average && count > 0.0 {
                pixel.fill(f32::NEG_INFINITY);
            }
            for (row, above) in down.take_while(|_| count > 0.0).flatten() {
                for (column, beside) in across.clone().flatten() {
                    let terms = images[((image * height + row) * width + column) * channels..]
                        .iter()
                        .map(|x| x * above * beside);
                    pixel
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(y, term)| *y = if self.average { *y + term / count } else { y.max(term) });
                    meter.spend(channels)?;
                }
            }
        }
        one(cast(cx, &y, x.dtype())?)
    }
}
