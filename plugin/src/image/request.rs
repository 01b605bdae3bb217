//! What a guest says about an image: the options record, and the parameters that several functions share.

use wasmedge_tract_imaging::{
    Channels, Filter, Fit, Frame, Layout, Normalization, Options, PixelFormat, Rect, Size, Source,
};

use crate::error::{Kind, Result, error};
use crate::function::{Arguments, Parameter};
use crate::memory::{Array, Memory, Span};

const WORDS: usize = 20;

const IGNORE_EXIF: u32 = 1;
const HAS_REGION: u32 = 2;
const HAS_NORMALIZATION: u32 = 4;
const HAS_BACKGROUND: u32 = 8;

const FRAMES: &[Option<PixelFormat>] = {
    use PixelFormat::*;
    &[None, Some(Rgb), Some(Bgr), Some(Rgba), Some(Bgra), Some(Gray)]
};
const FITS: &[Fit] = &[Fit::Stretch, Fit::Crop, Fit::Letterbox];
const FILTERS: &[Filter] = {
    use Filter::*;
    &[Smooth, Nearest, Tf1Bilinear, Tf1AlignCorners, Tf2Bilinear, PillowBilinear, PillowBicubic, PillowLanczos]
};
const CHANNELS: &[Option<Channels>] = &[None, Some(Channels::Rgb), Some(Channels::Bgr), Some(Channels::Gray)];
const LAYOUTS: &[Option<Layout>] = &[None, Some(Layout::Hwc), Some(Layout::Chw)];

/// Four parameters: the bytes of a file or frame, and the words of its options record.
#[derive(Clone, Copy)]
pub struct Image {
    data: Span,
    options: Array<1>,
}

/// An image and what to do with it. Where a field is `None`, the model or a default decides.
pub struct Request<'a> {
    pub source: Source<'a>,
    pub channels: Option<Channels>,
    pub layout: Option<Layout>,
    pub normalization: Option<Normalization>,
    /// The choices that never depend on a model.
    pub options: Options,
}

impl Image {
    pub fn read<'a>(self, memory: &'a Memory) -> Result<Request<'a>> {
        let words = memory.options::<WORDS>(self.options, Kind::Unsupported)?;
        let [frame, frame_width, frame_height, flags, fit, filter, channels, layout, .., padding, background] = words;
        let [_, _, _, _, _, _, _, _, x, y, width, height, m0, m1, m2, s0, s1, s2, ..] = words.map(f32::from_bits);
        if flags >= 2 * HAS_BACKGROUND {
            return Err(error!(InvalidArgument, "the image options have unknown flags: {flags:#x}"));
        }
        let has = |flag| flags & flag != 0;
        let rgb = |color: u32| [color as u8, (color >> 8) as u8, (color >> 16) as u8];
        let data = memory.bytes(self.data)?;
        Ok(Request {
            source: match choose("frame format", FRAMES, frame)? {
                Some(format) => Source::Raw(Frame::new(data, Size::new(frame_width, frame_height), format)?),
                None => Source::Encoded(data),
            },
            channels: choose("channel order", CHANNELS, channels)?,
            layout: choose("layout", LAYOUTS, layout)?,
            normalization: has(HAS_NORMALIZATION).then_some(Normalization { mean: [m0, m1, m2], std: [s0, s1, s2] }),
            options: Options {
                region: has(HAS_REGION).then_some(Rect { x, y, width, height }),
                fit: choose("fit", FITS, fit)?,
                filter: choose("filter", FILTERS, filter)?,
                exif: !has(IGNORE_EXIF),
                padding: rgb(padding),
                background: has(HAS_BACKGROUND).then_some(rgb(background)),
                ..Options::new(Size::new(0, 0))
            },
        })
    }
}

fn choose<T: Copy>(what: &str, choices: &[T], code: u32) -> Result<T> {
    let unknown = || error!(InvalidArgument, "{code} is no {what}: they run from 0 to {}", choices.len() - 1);
    choices.get(code as usize).copied().ok_or_else(unknown)
}

impl Parameter for Image {
    fn read(arguments: &mut Arguments) -> Self {
        Self { data: Span::read(arguments), options: Array::read(arguments) }
    }
}

impl Parameter for Size {
    fn read(arguments: &mut Arguments) -> Self {
        Self::new(u32::read(arguments), u32::read(arguments))
    }
}

impl Parameter for Rect {
    fn read(arguments: &mut Arguments) -> Self {
        let [x, y, width, height] = std::array::from_fn(|_| f32::read(arguments));
        Self { x, y, width, height }
    }
}
