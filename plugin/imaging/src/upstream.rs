//! The pixels that guests of upstream's two ABIs expect.

use crate::resize::Resized;
use crate::tensor::{convert, load_resized};
use crate::{Channels, Element, Filter, Normalization, Options, Result, Size, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// Bilinear with the corners aligned and no antialiasing, truncated to whole levels; alpha over black.
    V02,
    /// [`Filter::Smooth`]; alpha dropped.
    V03,
}

/// Interleaved pixels: levels from 0 to 255, or floats from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelType {
    Rgb8,
    Bgr8,
    Rgb32F,
    Bgr32F,
}

impl PixelType {
    /// From the 0.3 ABI's number.
    pub fn from_code(code: u32) -> Option<Self> {
        [Self::Rgb8, Self::Bgr8, Self::Rgb32F, Self::Bgr32F].get(code as usize).copied()
    }

    /// The length of what [`load_stretched`] returns, unless it overflows.
    pub fn byte_len(self, width: u32, height: u32) -> Option<usize> {
        (width as usize).checked_mul(height as usize)?.checked_mul(3 * self.element().bytes())
    }

    fn element(self) -> Element {
        if matches!(self, Self::Rgb8 | Self::Bgr8) { Element::U8 } else { Element::F32 }
    }
}

/// Decodes a file of any format, turns it upright and stretches it to `width` by `height`.
pub fn load_stretched(
    bytes: &[u8],
    width: u32,
    height: u32,
    convention: Convention,
    pixel_type: PixelType,
    max_pixels: u64,
) -> Result<Vec<u8>> {
    let (filter, background) = match convention {
        Convention::V02 => (Filter::Tf1AlignCorners, Some([0; 3])),
        Convention::V03 => (Filter::Smooth, None),
    };
    let element = pixel_type.element();
    let options = Options {
        filter,
        background,
        element,
        channels: if matches!(pixel_type, PixelType::Rgb8 | PixelType::Rgb32F) { Channels::Rgb } else { Channels::Bgr },
        normalization: Normalization::uniform(0.0, if element == Element::F32 { 255.0 } else { 1.0 }),
        ..Options::new(Size::new(width, height))
    };
    let (resized, spans, _) = load_resized(Source::Encoded(bytes), &options, max_pixels)?;
    Ok(convert(truncated(resized), spans, &options))
}

fn truncated(resized: Resized) -> Resized {
    // Keeps a level that is whole in exact arithmetic from dropping to the one below.
    const SLACK: f32 = 1e-4;
    let Resized::Fractional(levels) = resized else { return resized };
    let mut whole = image::RgbImage::new(levels.width(), levels.height());
    whole.iter_mut().zip(levels.iter()).for_each(|(whole, level)| *whole = (level + SLACK) as u8);
    Resized::Whole(whole)
}
