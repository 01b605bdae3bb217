//! Pixels that are already in memory.

use std::fmt;
use std::slice::ChunksExact;

use super::{Header, Request, Rows};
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
    pub(super) const fn bytes(self) -> usize {
        match self {
            Self::Gray => 1,
            Self::GrayAlpha => 2,
            Self::Rgb | Self::Bgr => 3,
            Self::Rgba | Self::Bgra => 4,
        }
    }

    /// Both sides hold the same number of pixels.
    pub(super) fn convert(self, pixels: &[u8], output: &mut [u8], request: Request) {
        let flatten = |[r, g, b, alpha]: [u8; 4]| match request.background {
            Some(background) => blend(background, [r, g, b], alpha),
            None => [r, g, b],
        };
        match (self, request.channels) {
            (Self::Gray, 1) | (Self::Rgb, 3) => output.copy_from_slice(pixels),
            (_, 1) => self.map(pixels, output, |rgba| [luma(flatten(rgba))]),
            (_, 2) => self.map(pixels, output, |[r, g, b, alpha]| [luma([r, g, b]), alpha]),
            (Self::Gray | Self::Bgr, 3) => self.map(pixels, output, |[r, g, b, _]| [r, g, b]),
            (_, 3) => self.map(pixels, output, flatten),
            _ => self.map(pixels, output, |rgba| rgba),
        }
    }

    fn map<const N: usize>(self, pixels: &[u8], output: &mut [u8], from_rgba: impl Fn([u8; 4]) -> [u8; N]) {
        fn each<const M: usize, const N: usize>(pixels: &[u8], output: &mut [u8], map: impl Fn([u8; M]) -> [u8; N]) {
            for (to, from) in output.as_chunks_mut().0.iter_mut().zip(pixels.as_chunks().0) {
                *to = map(*from);
            }
        }
        match self {
            Self::Rgb => each(pixels, output, |[r, g, b]| from_rgba([r, g, b, 255])),
            Self::Bgr => each(pixels, output, |[b, g, r]| from_rgba([r, g, b, 255])),
            Self::Rgba => each(pixels, output, from_rgba),
            Self::Bgra => each(pixels, output, |[b, g, r, alpha]| from_rgba([r, g, b, alpha])),
            Self::Gray => each(pixels, output, |[gray]| from_rgba([gray, gray, gray, 255])),
            Self::GrayAlpha => each(pixels, output, |[gray, alpha]| from_rgba([gray, gray, gray, alpha])),
        }
    }
}

/// BT.601, truncated as libpng does for TensorFlow.
fn luma([r, g, b]: [u8; 3]) -> u8 {
    ((9797 * u32::from(r) + 19234 * u32::from(g) + 3737 * u32::from(b)) >> 15) as u8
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

    /// The pixels, if they need no conversion.
    pub(crate) fn as_rgb(self) -> Option<&'a [u8]> {
        (self.format == PixelFormat::Rgb).then_some(self.pixels)
    }

    pub(super) fn header(self) -> Header {
        Header::new(None, self.size, self.format.bytes())
    }

    pub(super) fn rows(self, request: Request<'a>) -> impl Rows {
        let width = self.size.width as usize;
        FrameRows { rows: self.pixels.chunks_exact(width * self.format.bytes()), width, format: self.format, request }
    }
}

struct FrameRows<'a> {
    rows: ChunksExact<'a, u8>,
    width: usize,
    format: PixelFormat,
    request: Request<'a>,
}

impl Rows for FrameRows<'_> {
    fn read(&mut self, output: &mut [u8]) -> Result<()> {
        for (output, row) in output.chunks_exact_mut(self.width * self.request.channels).zip(&mut self.rows) {
            self.format.convert(row, output, self.request);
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
