//! Pixels that are already in memory.

use std::fmt;
use std::slice::ChunksExact;

use super::Rows;
use crate::{Error, Result, Size};

/// The bytes of one pixel, in order. Alpha is straight, not premultiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelFormat {
    Rgb,
    Bgr,
    Rgba,
    Bgra,
    Gray,
    GrayAlpha,
}

impl PixelFormat {
    const fn bytes(self) -> usize {
        match self {
            Self::Gray => 1,
            Self::GrayAlpha => 2,
            Self::Rgb | Self::Bgr => 3,
            Self::Rgba | Self::Bgra => 4,
        }
    }

    /// Both sides hold the same number of pixels.
    pub(super) fn to_rgb(self, pixels: &[u8], rgb: &mut [u8], background: Option<[u8; 3]>) {
        fn convert<const N: usize>(pixels: &[u8], rgb: &mut [u8], convert: impl Fn([u8; N]) -> [u8; 3]) {
            for (to, from) in rgb.as_chunks_mut().0.iter_mut().zip(pixels.as_chunks().0) {
                *to = convert(*from);
            }
        }
        let flatten = |color, alpha| background.map_or(color, |background| blend(background, color, alpha));
        match self {
            Self::Rgb => rgb.copy_from_slice(pixels),
            Self::Bgr => convert(pixels, rgb, |[b, g, r]| [r, g, b]),
            Self::Rgba => convert(pixels, rgb, |[r, g, b, alpha]| flatten([r, g, b], alpha)),
            Self::Bgra => convert(pixels, rgb, |[b, g, r, alpha]| flatten([r, g, b], alpha)),
            Self::Gray => convert(pixels, rgb, |[gray]| [gray; 3]),
            Self::GrayAlpha => convert(pixels, rgb, |[gray, alpha]| flatten([gray; 3], alpha)),
        }
    }
}

impl fmt::Display for PixelFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rgb => "RGB",
            Self::Bgr => "BGR",
            Self::Rgba => "RGBA",
            Self::Bgra => "BGRA",
            Self::Gray => "grey",
            Self::GrayAlpha => "grey and alpha",
        })
    }
}

/// `over` laid on `under`, rounded to the nearest level.
pub(crate) fn blend(under: [u8; 3], over: [u8; 3], alpha: u8) -> [u8; 3] {
    let alpha = u16::from(alpha);
    std::array::from_fn(|c| ((u16::from(under[c]) * (255 - alpha) + u16::from(over[c]) * alpha + 127) / 255) as u8)
}

/// Unpadded rows of pixels, from the top down.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pixels: &'a [u8],
    size: Size,
    format: PixelFormat,
}

impl<'a> Frame<'a> {
    pub fn new(pixels: &'a [u8], size: Size, format: PixelFormat) -> Result<Self> {
        let expected = size.check("the frame", u64::MAX)?.pixels() * format.bytes() as u64;
        if pixels.len() as u64 != expected {
            return Err(Error::FrameLength { size, format, expected, actual: pixels.len() });
        }
        Ok(Self { pixels, size, format })
    }

    pub(super) fn size(self) -> Size {
        self.size
    }

    pub(super) fn rows(self, background: Option<[u8; 3]>) -> impl Rows {
        let width = self.size.width as usize;
        FrameRows {
            rows: self.pixels.chunks_exact(width * self.format.bytes()),
            width,
            format: self.format,
            background,
        }
    }
}

struct FrameRows<'a> {
    rows: ChunksExact<'a, u8>,
    width: usize,
    format: PixelFormat,
    background: Option<[u8; 3]>,
}

impl Rows for FrameRows<'_> {
    fn read(&mut self, rgb: &mut [u8]) -> Result<()> {
        for (rgb, row) in rgb.chunks_exact_mut(self.width * 3).zip(&mut self.rows) {
            self.format.to_rgb(row, rgb, self.background);
        }
        Ok(())
    }

    fn skip(&mut self, rows: usize) -> Result<()> {
        self.rows.by_ref().take(rows).for_each(drop);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
