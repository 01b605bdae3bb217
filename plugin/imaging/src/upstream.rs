//! The pixels that guests of upstream's two ABIs expect.

use crate::tensor::load_levels;
use crate::{Channels, Element, Filter, Limits, Normalization, Options, Result, Size, Source};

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
    /// The size of one pixel.
    pub fn bytes(self) -> usize {
        3 * self.element().bytes()
    }

    fn element(self) -> Element {
        if matches!(self, Self::Rgb8 | Self::Bgr8) { Element::U8 } else { Element::F32 }
    }
}

/// Decodes a file of any format, turns it upright and stretches it to `size`.
pub fn load_stretched(
    bytes: &[u8],
    size: Size,
    convention: Convention,
    pixel_type: PixelType,
    limits: Limits,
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
        ..Options::new(size)
    };
    Ok(load_levels(Source::Encoded(bytes), &options, limits, convention == Convention::V02)?.0)
}
