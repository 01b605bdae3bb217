//! Crops at any angle: each pixel of the output is read from where an affine transform puts it in the photo.

use std::borrow::Cow;

use image::RgbImage;

use crate::{Error, Filter, Limits, Mapping, Options, Rect, Result, Size, Source, load};

/// Positions step in fixed point, and this keeps them far inside 64 bits.
const MAX_COEFFICIENT: f32 = (1 << 24) as f32;
const FRACTION_BITS: u32 = 24;
/// Like OpenCV, bilinear sampling places a point to a 32nd of a pixel.
const WEIGHT_BITS: u32 = 5;
const MAX_SAMPLES_A_SIDE: u64 = 64;

/// `x` and `y` in fixed point, counted from the centre of the photo's first pixel.
type Position = [i64; 2];

/// Where the output lies in the upright photo.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Warp {
    /// The point `(u, v)`, from 0 to 1 across and down the output, is at `x = matrix[0] · (u, v, 1)` and
    /// `y = matrix[1] · (u, v, 1)` in the photo's pixels.
    pub matrix: [[f32; 3]; 2],
    /// Whether the photo's edge pixels go on outside it, in place of the padding.
    pub repeats_edges: bool,
}

impl Warp {
    /// The lengths of the output's top and left edges, in the photo's pixels.
    pub fn sides(self) -> [f32; 2] {
        let [x, y] = self.matrix;
        [x[0].hypot(y[0]), x[1].hypot(y[1])]
    }

    fn bounds(self) -> Rect {
        let [(x, width), (y, height)] =
            self.matrix.map(|[u, v, origin]| (origin + u.min(0.0) + v.min(0.0), u.abs() + v.abs()));
        Rect { x, y, width, height }
    }

    pub(crate) fn apply(self, source: Source, options: &Options, limits: Limits) -> Result<(RgbImage, Mapping)> {
        if !self.matrix.as_flattened().iter().all(|value| value.abs() <= MAX_COEFFICIENT) {
            return Err(Error::Warp(self.matrix));
        }
        let size = source.info(options.exif, limits)?.size.check("the image", limits.max_pixels)?;
        let mapping = Mapping { source: size, area: self.bounds() };
        let window = Window::around(mapping, source, options, limits)?;
        let samples = self.samples_a_side(size, options);
        let lines = u64::from(options.size.width) * u64::from(3 * samples + 12);
        limits.take(3 * options.size.pixels() + lines, format_args!("hold the {} crop", options.size))?;
        let outside = (!self.repeats_edges).then_some(options.padding);
        let image = self.fill(options.size, samples, |start, step, line| match options.filter {
            Filter::Nearest => window.nearest(start, step, outside, line),
            _ => window.bilinear(start, step, outside, line),
        });
        Ok((image, mapping))
    }

    /// An antialiased filter averages a grid of samples, one or more for each pixel of the photo. A crop that is mostly
    /// padding gets fewer, so that the work stays in proportion to the photo.
    fn samples_a_side(self, source: Size, options: &Options) -> u32 {
        use Filter::{Nearest, Tf1AlignCorners, Tf1Bilinear, Tf2Bilinear};
        if matches!(options.filter, Nearest | Tf1Bilinear | Tf1AlignCorners | Tf2Bilinear) {
            return 1;
        }
        let [width, height] = self.sides();
        let scale = (width / options.size.width as f32).max(height / options.size.height as f32);
        let affordable = (8 * source.pixels() / options.size.pixels()).isqrt();
        // A turn at the photo's own scale is not blurred for the sake of a rounding error.
        ((scale - 0.01).ceil() as u64).min(affordable).clamp(1, MAX_SAMPLES_A_SIDE) as u32
    }

    /// `sample` fills a line, given its first position and the step to the next.
    fn fill(self, size: Size, samples: u32, sample: impl Fn(Position, Position, &mut [[u8; 3]])) -> RgbImage {
        let fixed = |value: f64| (value * f64::from(1 << FRACTION_BITS)).round() as i64;
        let [columns, rows] = [size.width, size.height].map(|side| f64::from(side * samples));
        let matrix = self.matrix.map(|row| row.map(f64::from));
        let step = matrix.map(|[u, _, _]| fixed(u / columns));
        let row_start = |row: u32| {
            matrix.map(|[u, v, origin]| fixed(origin - 0.5 + u * 0.5 / columns + v * (f64::from(row) + 0.5) / rows))
        };

        let (mut image, width) = (RgbImage::new(size.width, size.height), size.width as usize);
        let (mut fine, mut sums) = (vec![[0; 3]; width * samples as usize], vec![0u32; 3 * width]);
        for (y, line) in (0..).zip(image.chunks_exact_mut(3 * width)) {
            if samples == 1 {
                sample(row_start(y), step, line.as_chunks_mut().0);
                continue;
            }
            sums.fill(samples * samples / 2);
            for row in y * samples..(y + 1) * samples {
                sample(row_start(row), step, &mut fine);
                for (sums, cell) in sums.as_chunks_mut::<3>().0.iter_mut().zip(fine.chunks_exact(samples as usize)) {
                    cell.iter().for_each(|levels| *sums = std::array::from_fn(|c| sums[c] + u32::from(levels[c])));
                }
            }
            line.iter_mut().zip(&sums).for_each(|(level, sum)| *level = (sum / (samples * samples)) as u8);
        }
        image
    }
}

/// The RGB pixels of as much of the photo as a crop can read.
struct Window<'a> {
    pixels: Cow<'a, [u8]>,
    origin: [i64; 2],
    sides: [i64; 2],
}

impl<'a> Window<'a> {
    fn around(mapping: Mapping, source: Source<'a>, options: &Options, limits: Limits) -> Result<Self> {
        let Mapping { source: photo, area } = mapping;
        if let Source::Raw(frame) = source
            && let Some(pixels) = frame.as_rgb()
        {
            return Ok(Self {
                pixels: pixels.into(),
                origin: [0; 2],
                sides: [photo.width.into(), photo.height.into()],
            });
        }
        let covered = |start: f32, length: f32, side: u32| {
            let first = ((start - 2.0) as u32).min(side - 1);
            (first, ((start + length + 3.0) as u32).clamp(first + 1, side) - first)
        };
        let ((x, width), (y, height)) =
            (covered(area.x, area.width, photo.width), covered(area.y, area.height, photo.height));
        let region = Rect { x: x as f32, y: y as f32, width: width as f32, height: height as f32 };
        let copy = Options {
            region: Some(region),
            exif: options.exif,
            background: options.background,
            ..Options::new(Size::new(width, height))
        };
        let (pixels, _) = load(source, &copy, limits)?;
        Ok(Self { pixels: pixels.into(), origin: [x.into(), y.into()], sides: [width.into(), height.into()] })
    }

    /// The pixel at a whole position in the window. Beyond it lies `outside`, or else the nearest edge.
    fn pixel(&self, [x, y]: [i64; 2], outside: Option<[u8; 3]>) -> [u8; 3] {
        let [width, height] = self.sides;
        let (column, row) = (x.clamp(0, width - 1), y.clamp(0, height - 1));
        let padding = outside.filter(|_| (column, row) != (x, y));
        padding.unwrap_or_else(|| self.pixels.as_chunks().0[(row * width + column) as usize])
    }

    /// The positions along a line, in the window and rounded to so many bits of fraction.
    fn positions(&self, start: Position, step: Position, bits: u32) -> impl Iterator<Item = [i64; 2]> {
        let dropped = FRACTION_BITS - bits;
        let [x, y] = [0, 1].map(|axis| start[axis] + (1 << (dropped - 1)) - (self.origin[axis] << FRACTION_BITS));
        (0..).map(move |index: i64| [(x + index * step[0]) >> dropped, (y + index * step[1]) >> dropped])
    }

    fn nearest(&self, start: Position, step: Position, outside: Option<[u8; 3]>, line: &mut [[u8; 3]]) {
        line.iter_mut().zip(self.positions(start, step, 0)).for_each(|(pixel, at)| *pixel = self.pixel(at, outside));
    }

    fn bilinear(&self, start: Position, step: Position, outside: Option<[u8; 3]>, line: &mut [[u8; 3]]) {
        const ONE: u64 = 1 << WEIGHT_BITS;
        const EVEN_BYTES: u64 = 0x00FF_00FF_00FF_00FF;
        let (pixels, [width, height]) = (&*self.pixels, self.sides);
        let eight_bytes = |at: i64| pixels.get(at as usize..)?.first_chunk().copied().map(u64::from_le_bytes);
        for (pixel, [x, y]) in line.iter_mut().zip(self.positions(start, step, WEIGHT_BITS)) {
            let (right, down, x, y) = (x as u64 % ONE, y as u64 % ONE, x >> WEIGHT_BITS, y >> WEIGHT_BITS);
            // Each word starts with two neighbours in a row.
            let (top, bottom) = if (0..width - 1).contains(&x)
                && (0..height - 1).contains(&y)
                && let Some(rows) = eight_bytes(3 * (y * width + x)).zip(eight_bytes(3 * ((y + 1) * width + x)))
            {
                rows
            } else if let Some(padding) = outside.filter(|_| !((-1..width).contains(&x) && (-1..height).contains(&y))) {
                *pixel = padding;
                continue;
            } else {
                (self.neighbours(x, y, outside), self.neighbours(x, y + 1, outside))
            };
            // The rows are mixed in lanes of 16 bits.
            let mixed = |top: u64, bottom: u64| (top & EVEN_BYTES) * (ONE - down) + (bottom & EVEN_BYTES) * down;
            let (even, odd) = (mixed(top, bottom), mixed(top >> 8, bottom >> 8));
            let level = |left: u64, other: u64| {
                (((left & 0xFFFF) * (ONE - right) + (other & 0xFFFF) * right + ONE * ONE / 2) / (ONE * ONE)) as u8
            };
            *pixel = [level(even, odd >> 16), level(odd, even >> 32), level(even >> 16, odd >> 32)];
        }
    }

    fn neighbours(&self, x: i64, y: i64, outside: Option<[u8; 3]>) -> u64 {
        let word = |[r, g, b]: [u8; 3]| u64::from(r) | u64::from(g) << 8 | u64::from(b) << 16;
        word(self.pixel([x, y], outside)) | word(self.pixel([x + 1, y], outside)) << 24
    }
}
