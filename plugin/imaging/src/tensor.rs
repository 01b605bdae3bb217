//! From a source to the bytes of a tensor.

use crate::decode::Request;
use crate::geometry::{Span, place};
use crate::resize::{Job, Resized, resize};
use crate::{Error, Filter, Fit, Limits, Mapping, Rect, Result, Size, Source, Warp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Channels {
    #[default]
    Rgb,
    Bgr,
    /// Luma, with the BT.601 weights that Pillow and OpenCV use.
    Gray,
}

impl Channels {
    pub const fn count(self) -> usize {
        if matches!(self, Self::Gray) { 1 } else { 3 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Interleaved.
    #[default]
    Hwc,
    /// One plane after another.
    Chw,
}

/// The type of a tensor's values. Integers are rounded to the nearest, and saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Element {
    #[default]
    U8,
    I8,
    F32,
}

impl Element {
    pub const fn bytes(self) -> usize {
        if matches!(self, Self::F32) { 4 } else { 1 }
    }
}

/// A level from 0 to 255 becomes `(level - mean) / std`, for each channel in the output's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalization {
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

impl Normalization {
    pub const NONE: Self = Self::uniform(0.0, 1.0);

    pub const fn uniform(mean: f32, std: f32) -> Self {
        Self { mean: [mean; 3], std: [std; 3] }
    }

    /// This normalisation followed by a model's quantisation, as one step.
    pub fn quantized(self, scale: f32, zero_point: i32) -> Self {
        let std = self.std.map(|std| std * scale);
        Self { mean: std::array::from_fn(|c| self.mean[c] - zero_point as f32 * std[c]), std }
    }

    fn check(self) -> Result<()> {
        let Self { mean, std } = self;
        let usable = mean.iter().all(|mean| mean.is_finite()) && std.iter().all(|std| std.is_normal());
        if usable { Ok(()) } else { Err(Error::Normalization { mean, std }) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub size: Size,
    /// The part of the upright photo to take. It may reach past the edges, where the output is padded.
    pub region: Option<Rect>,
    pub fit: Fit,
    /// A crop at any angle, in place of the region and the fit.
    pub warp: Option<Warp>,
    pub filter: Filter,
    /// Whether to turn the photo upright as its EXIF data says.
    pub exif: bool,
    /// The RGB colour of the padding, which is normalised like any other.
    pub padding: [u8; 3],
    /// The RGB colour behind transparent pixels. Without one, alpha is dropped.
    pub background: Option<[u8; 3]>,
    pub channels: Channels,
    pub layout: Layout,
    pub element: Element,
    pub normalization: Normalization,
}

impl Options {
    /// The whole upright photo, stretched smoothly to interleaved 8-bit RGB.
    pub fn new(size: Size) -> Self {
        Self {
            size,
            region: None,
            fit: Fit::default(),
            warp: None,
            filter: Filter::default(),
            exif: true,
            padding: [0; 3],
            background: None,
            channels: Channels::default(),
            layout: Layout::default(),
            element: Element::default(),
            normalization: Normalization::NONE,
        }
    }

    /// The length of what [`load`] returns.
    pub fn byte_len(&self) -> u64 {
        self.size.pixels().saturating_mul((self.channels.count() * self.element.bytes()) as u64)
    }
}

/// Decodes, resizes and converts.
pub fn load(source: Source, options: &Options, limits: Limits) -> Result<(Vec<u8>, Mapping)> {
    load_levels(source, options, limits, false)
}

/// With `truncate`, interpolated levels lose their fractions before they are normalised.
pub(crate) fn load_levels(
    source: Source,
    options: &Options,
    limits: Limits,
    truncate: bool,
) -> Result<(Vec<u8>, Mapping)> {
    options.size.check("the output", limits.max_pixels)?;
    options.normalization.check()?;
    if let Some(warp) = options.warp {
        let (image, mapping) = warp.apply(source, options, limits)?;
        return Ok((convert(Resized::Whole(image), Span::whole(options.size), options, limits)?, mapping));
    }
    let header = source.header(options.exif, limits)?;
    header.size.check("the image", limits.max_pixels)?;
    let (spans, mapping) = place(header.upright_size(), options.region, options.fit, options.size)?;
    let request = Request { background: options.background, ..Request::new(limits) };
    let resized = resize(Job { source, header, spans, request, truncate }, options.filter)?;
    Ok((convert(resized, spans, options, limits)?, mapping))
}

fn convert(resized: Resized, spans: [Span; 2], options: &Options, limits: Limits) -> Result<Vec<u8>> {
    let is_interleaved = (options.channels, options.layout) == (Channels::Rgb, Layout::Hwc);
    let is_plain = is_interleaved && (options.element, options.normalization) == (Element::U8, Normalization::NONE);
    let reserve = || limits.take(options.byte_len(), format_args!("hold the {} output", options.size));
    match resized {
        Resized::Whole(image) if is_plain && image.len() as u64 == options.byte_len() => Ok(image.into_raw()),
        Resized::Whole(image) if is_interleaved && image.len() as u64 == 3 * options.size.pixels() => {
            reserve().map(|()| look_up(&image, options))
        }
        Resized::Whole(image) => reserve().map(|()| convert_levels(&image, spans, options)),
        Resized::Fractional(image) => reserve().map(|()| convert_levels(&image, spans, options)),
    }
}

/// The usual case, with no padding or reordering: each level of each channel is converted once, for a table.
fn look_up(levels: &[u8], options: &Options) -> Vec<u8> {
    fn each<const N: usize>(levels: &[u8], table: &[u8]) -> Vec<u8> {
        let table = &table.as_chunks::<N>().0.as_chunks::<3>().0[..256];
        let convert =
            |&[r, g, b]: &[u8; 3]| [table[usize::from(r)][0], table[usize::from(g)][1], table[usize::from(b)][2]];
        Vec::from_iter(levels.as_chunks().0.iter().map(convert)).into_flattened().into_flattened()
    }
    let (ramp, size) = (std::array::from_fn::<_, 256, _>(|level| [level as u8; 3]), Size::new(256, 1));
    let table = convert_levels(ramp.as_flattened(), Span::whole(size), &Options { size, ..*options });
    if options.element == Element::F32 { each::<4>(levels, &table) } else { each::<1>(levels, &table) }
}

fn convert_levels<L: Copy + Into<f32>>(levels: &[L], spans: [Span; 2], options: &Options) -> Vec<u8> {
    // A cast truncates and saturates, so adding a half rounds without a call into the maths library.
    match options.element {
        Element::U8 => lay_out(levels, spans, options, |value| [(value + 0.5) as u8]),
        Element::I8 => lay_out(levels, spans, options, |value| [(value + 128.5) as u8 ^ 0x80]),
        Element::F32 => lay_out(levels, spans, options, f32::to_le_bytes),
    }
}

fn lay_out<L: Copy + Into<f32>, const N: usize>(
    levels: &[L],
    [across, down]: [Span; 2],
    options: &Options,
    encode: impl Fn(f32) -> [u8; N],
) -> Vec<u8> {
    let (width, pixels, channels) =
        (options.size.width as usize, options.size.pixels() as usize, options.channels.count());
    let (channel_step, pixel_step) = if options.layout == Layout::Hwc { (1, channels) } else { (pixels, 1) };
    let is_padded = levels.len() != pixels * 3;
    let mut output = vec![[0; N]; pixels * channels];
    for channel in 0..channels {
        let (mean, std) = (options.normalization.mean[channel], options.normalization.std[channel]);
        let value = |rgb: [f32; 3]| {
            let level = match options.channels {
                Channels::Rgb => rgb[channel],
                Channels::Bgr => rgb[2 - channel],
                Channels::Gray => rgb[1] + 0.299 * (rgb[0] - rgb[1]) + 0.114 * (rgb[2] - rgb[1]),
            };
            encode((level - mean) / std)
        };
        let plane = &mut output[channel * channel_step..];
        if is_padded {
            let padding = value(options.padding.map(f32::from));
            plane.iter_mut().step_by(pixel_step).take(pixels).for_each(|slot| *slot = padding);
        }
        for (y, row) in (down.offset as usize..).zip(levels.chunks_exact(across.count as usize * 3)) {
            let slots = plane[(y * width + across.offset as usize) * pixel_step..].iter_mut().step_by(pixel_step);
            slots.zip(row.as_chunks::<3>().0).for_each(|(slot, rgb)| *slot = value(rgb.map(Into::into)));
        }
    }
    output.into_flattened()
}
