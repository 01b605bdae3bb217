//! What a guest says about an image: the options record, and the parameters that several functions share.

use wasmedge_tract_imaging::{
    Channels, Filter, Fit, Frame, Layout, Normalization, Options, PixelFormat, Rect, Size, Source, Warp,
};

use crate::error::{Kind, Result, error};
use crate::function::{Arguments, Parameter};
use crate::memory::{Array, Memory, Span};
use crate::options::choose;

const WORDS: usize = 26;

const IGNORE_EXIF: u32 = 1;
const HAS_REGION: u32 = 2;
const HAS_NORMALIZATION: u32 = 4;
const HAS_BACKGROUND: u32 = 8;
const HAS_WARP: u32 = 16;
const REPEAT_EDGES: u32 = 32;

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
        let [frame, frame_width, frame_height, flags, fit, filter, channels, layout, ..] = words;
        let [.., padding, background, _, _, _, _, _, _] = words;
        let [.., xu, xv, x0, yu, yv, y0] = words.map(f32::from_bits);
        let [_, _, _, _, _, _, _, _, x, y, width, height, m0, m1, m2, s0, s1, s2, ..] = words.map(f32::from_bits);
        if flags >= 2 * REPEAT_EDGES {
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
                warp: has(HAS_WARP)
                    .then_some(Warp { matrix: [[xu, xv, x0], [yu, yv, y0]], repeats_edges: has(REPEAT_EDGES) }),
                filter: choose("filter", FILTERS, filter)?,
                exif: !has(IGNORE_EXIF),
                padding: rgb(padding),
                background: has(HAS_BACKGROUND).then_some(rgb(background)),
                ..Options::new(Size::new(0, 0))
            },
        })
    }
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
