//! Which part of a photo goes where in the output.

use std::fmt;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    /// JPEG's own limit. It bounds the row buffers and filter tables, which the pixel count alone would not.
    pub const MAX_SIDE: u32 = 65_535;

    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    pub const fn pixels(self) -> u64 {
        self.width as u64 * self.height as u64
    }

    /// Both sides divided by `factor`, rounding up.
    pub(crate) const fn reduced(self, factor: u32) -> Self {
        Self::new(self.width.div_ceil(factor), self.height.div_ceil(factor))
    }

    /// Refuses a size that is empty or over the limit; `what` names it in the error.
    pub fn check(self, what: &'static str, max_pixels: u64) -> Result<Self> {
        if self.pixels() == 0 {
            Err(Error::NoPixels { what, size: self })
        } else if self.pixels() > max_pixels || self.width.max(self.height) > Self::MAX_SIDE {
            Err(Error::TooLarge { what, size: self, max_pixels })
        } else {
            Ok(self)
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// A rectangle in the pixels of the upright photo. The top left pixel covers (0, 0) to (1, 1).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rect {
    pub x: f32,
    pub y: f32,
    pub width: f32,
    pub height: f32,
}

impl Rect {
    pub(crate) fn is_finite(self) -> bool {
        [self.x, self.y, self.width, self.height].iter().all(|value| value.is_finite())
    }
}

impl fmt::Display for Rect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{} at ({}, {})", self.width, self.height, self.x, self.y)
    }
}

/// What to do when the photo and the output differ in shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fit {
    #[default]
    Stretch,
    /// Keeps the largest centred part that has the output's shape.
    Crop,
    /// Keeps everything, centred between two bars of padding.
    Letterbox,
}

/// Takes positions in the output back to the photo.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mapping {
    /// The size of the upright photo.
    pub source: Size,
    /// The part of the photo that the whole output covers. Padding lies outside the photo or its region.
    pub area: Rect,
}

/// Along one axis: `length` source pixels from `start` become `count` output pixels from `offset`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: f64,
    pub length: f64,
    pub offset: u32,
    pub count: u32,
}

impl Span {
    /// Both axes of an image that is taken as it is.
    pub fn whole(size: Size) -> [Self; 2] {
        [size.width, size.height].map(|count| Self { start: 0.0, length: count.into(), offset: 0, count })
    }

    pub fn end(self) -> f64 {
        self.start + self.length
    }

    /// Source pixels per output pixel.
    pub fn scale(self) -> f64 {
        self.length / f64::from(self.count)
    }

    /// The same span, counted from the other edge of a source `side` pixels long.
    pub fn mirrored(self, side: u32) -> Self {
        Self { start: (f64::from(side) - self.end()).max(0.0), ..self }
    }

    /// The same span in a source that is `factor` times smaller.
    pub fn reduced(self, factor: u32) -> Self {
        Self { start: self.start / f64::from(factor), length: self.length / f64::from(factor), ..self }
    }

    fn cropped(self, scale: f64) -> Self {
        let length = (scale * f64::from(self.count)).min(self.length);
        Self { start: self.start + (self.length - length) / 2.0, length, ..self }
    }

    fn letterboxed(self, scale: f64) -> Self {
        let count = ((self.length / scale).round() as u32).clamp(1, self.count);
        Self { offset: (self.count - count) / 2, count, ..self }
    }

    /// The start and length in the source of an output `side` pixels long, padding included.
    fn extended(self, side: u32) -> (f32, f32) {
        ((self.start - f64::from(self.offset) * self.scale()) as f32, (f64::from(side) * self.scale()) as f32)
    }

    /// Gives up to the padding the output pixels whose centres lie outside a source `side` pixels long.
    fn clipped(self, side: u32) -> Option<Self> {
        let output_at = |source: f64| ((source - self.start) / self.scale()).round() as u32;
        let first = output_at(0.0).min(self.count - 1);
        let last = output_at(side.into()).clamp(first + 1, self.count);
        let start = (self.start + f64::from(first) * self.scale()).max(0.0);
        let end = (self.end() - f64::from(self.count - last) * self.scale()).min(side.into());
        // Anything thinner is lost in the rounding of the filters' arithmetic.
        (end - start > 1e-3).then_some(Self {
            start,
            length: end - start,
            offset: self.offset + first,
            count: last - first,
        })
    }
}

/// Lays `region` of the source out in the output: the horizontal and vertical spans to resize, and the way back.
pub(crate) fn place(source: Size, region: Option<Rect>, fit: Fit, output: Size) -> Result<([Span; 2], Mapping)> {
    let region = region.unwrap_or(Rect { x: 0.0, y: 0.0, width: source.width as f32, height: source.height as f32 });
    let outside = || Error::Region { region, size: source };
    if !region.is_finite() || region.width <= 0.0 || region.height <= 0.0 {
        return Err(outside());
    }
    let x = Span { start: region.x.into(), length: region.width.into(), offset: 0, count: output.width };
    let y = Span { start: region.y.into(), length: region.height.into(), offset: 0, count: output.height };
    let [x, y] = [x, y].map(|span| match fit {
        Fit::Stretch => span,
        Fit::Crop => span.cropped(x.scale().min(y.scale())),
        Fit::Letterbox => span.letterboxed(x.scale().max(y.scale())),
    });
    let ((left, width), (top, height)) = (x.extended(output.width), y.extended(output.height));
    let mapping = Mapping { source, area: Rect { x: left, y: top, width, height } };
    Ok(([x.clipped(source.width).ok_or_else(outside)?, y.clipped(source.height).ok_or_else(outside)?], mapping))
}
