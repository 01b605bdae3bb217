//! Photos and camera frames: decoded, resized, normalised and drawn on by the host.
//!
//! ```no_run
//! use wasmedge_tract_guest::imaging::{Fit, Image, Layout};
//!
//! let file = std::fs::read("photo.jpg")?;
//! let photo = Image::encoded(&file).fit(Fit::Letterbox).layout(Layout::Chw).range(0.0, 1.0);
//! let (values, mapping) = photo.to_vec::<f32>(640, 640)?;
//! let (x, y) = mapping.point(0.5, 0.25); // From the 640 by 640 input back to the photo.
//! # Ok::<(), wasmedge_tract_guest::Error>(())
//! ```

mod canvas;
mod geometry;
mod options;
pub(crate) mod upstream;

use std::fmt;

pub use canvas::{Canvas, Color};
pub use geometry::{Affine, Mapping, Rect, RotatedRect};
pub use options::{Border, Channels, Filter, Fit, Format, Layout, PixelFormat};

use crate::element::zeros;
use crate::error::error;
use crate::sys::image::Source;
use crate::{Result, Session, TensorKey, TensorType};

/// What an image's header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The width in pixels, once upright.
    pub width: u32,
    /// The height in pixels, once upright.
    pub height: u32,
    /// `None` for a raw frame, or for a format that is newer than this crate.
    pub format: Option<Format>,
}

/// A file or frame, and how to turn it into a tensor. Nothing is decoded or checked until a result is asked for.
#[derive(Clone, Copy)]
#[must_use]
pub struct Image<'a> {
    data: &'a [u8],
    /// The format, width and height of a raw frame, or zeros.
    frame: [u32; 3],
    exif: bool,
    region: Option<Rect>,
    warp: Option<(Affine, Border)>,
    fit: Option<Fit>,
    filter: Option<Filter>,
    channels: Option<Channels>,
    layout: Option<Layout>,
    normalization: Option<[[f32; 3]; 2]>,
    padding: Option<Color>,
    background: Option<Color>,
}

impl<'a> Image<'a> {
    /// The bytes of a JPEG, PNG, WebP, BMP or GIF file.
    pub fn encoded(file: &'a [u8]) -> Self {
        Self::new(file, [0; 3])
    }

    /// Unpadded rows of pixels, from the top down. A frame of the wrong length is an error when it is used.
    pub fn raw(frame: &'a [u8], width: u32, height: u32, format: PixelFormat) -> Self {
        Self::new(frame, [format as u32, width, height])
    }

    fn new(data: &'a [u8], frame: [u32; 3]) -> Self {
        Self {
            data,
            frame,
            exif: true,
            region: None,
            warp: None,
            fit: None,
            filter: None,
            channels: None,
            layout: None,
            normalization: None,
            padding: None,
            background: None,
        }
    }

    /// Whether to turn the photo upright as its EXIF data says. The default is to do so.
    pub fn exif(self, exif: bool) -> Self {
        Self { exif, ..self }
    }

    /// Takes only this part of the upright photo, in its pixels. Where it reaches past an edge, the output is padded.
    pub fn region(self, region: Rect) -> Self {
        Self { region: Some(region), ..self }
    }

    /// Takes a crop at any angle, in place of a region and a fit. `crop` is a [`RotatedRect`] in the upright photo, or any
    /// [`Affine`] transform from the output, where positions run from 0 to 1, to the photo's pixels.
    ///
    /// ```no_run
    /// use wasmedge_tract_guest::imaging::{Border, Image, RotatedRect};
    ///
    /// # let (file, mut session) = (std::fs::read("photo.jpg")?, wasmedge_tract_guest::Session::open("model.tflite")?);
    /// let face = RotatedRect { x: 300.0, y: 200.0, width: 180.0, height: 180.0, angle: 30f32.to_radians() };
    /// let mapping = Image::encoded(&file).warp(face, Border::Repeat).feed(&mut session, 0)?;
    /// let (x, y) = mapping.point(0.5, 0.9); // From the upright crop back to the photo.
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    pub fn warp(self, crop: impl Into<Affine>, border: Border) -> Self {
        Self { warp: Some((crop.into(), border)), ..self }
    }

    /// What to do when the photo and the output differ in shape. The default is to stretch.
    pub fn fit(self, fit: Fit) -> Self {
        Self { fit: Some(fit), ..self }
    }

    /// How to resample. The default is [`Filter::Smooth`].
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// The output's channels. The default is RGB, or grey for a model that takes one channel.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels: Some(channels), ..self }
    }

    /// The order of the output's axes. The default is HWC, or whichever a model's shape shows.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// Makes black `low` and white `high`.
    pub fn range(self, low: f32, high: f32) -> Self {
        let std = 255.0 / (high - low);
        self.normalize([-low * std; 3], [std; 3])
    }

    /// Makes each level, from 0 to 255, `(level - mean) / std`. The three values follow the output's channels.
    ///
    /// Statistics that are given for levels from 0 to 1, as PyTorch's are, must be multiplied by 255.
    pub fn normalize(self, mean: [f32; 3], std: [f32; 3]) -> Self {
        Self { normalization: Some([mean, std]), ..self }
    }

    /// The colour of a letterbox's bars, and of a region's part outside the photo. The default is black.
    pub fn padding(self, color: Color) -> Self {
        Self { padding: Some(color), ..self }
    }

    /// Shows this colour through transparent pixels. The default is to drop alpha, as Pillow and OpenCV do.
    pub fn background(self, color: Color) -> Self {
        Self { background: Some(color), ..self }
    }

    /// Reads the size and format from the header, without decoding.
    pub fn info(&self) -> Result<Info> {
        let [width, height, code] = self.source().info()?;
        let formats = [Format::Jpeg, Format::Png, Format::WebP, Format::Bmp, Format::Gif];
        Ok(Info { width, height, format: formats.into_iter().find(|&format| format as u32 == code) })
    }

    /// Gives `width` by `height` pixels of `u8`, `i8` or `f32`, and the way from them back to the photo.
    ///
    /// Without [`range`](Self::range) or [`normalize`](Self::normalize), levels run from 0 to 255, or for `i8` from
    /// -128 to 127.
    pub fn to_vec<T: TensorType>(&self, width: u32, height: u32) -> Result<(Vec<T>, Mapping)> {
        let mut values = blank(width, height, if self.channels == Some(Channels::Gray) { 1 } else { 3 })?;
        let mapping = self.source().load([width, height], &mut values)?;
        Ok((values, self.mapping(mapping)))
    }

    /// Sets a session's input, without the pixels passing through the guest's memory.
    ///
    /// The size, type, layout and quantisation come from the model. A TensorFlow graph that takes any size gets the
    /// photo's own, or its region's. The mean and deviation come from the model's TFLite metadata. A float input
    /// without any needs [`range`](Self::range) or [`normalize`](Self::normalize), because a wrong guess would give
    /// wrong answers.
    ///
    /// ```no_run
    /// use wasmedge_tract_guest::Session;
    /// use wasmedge_tract_guest::imaging::{Fit, Image};
    ///
    /// let mut session = Session::open("detector.tflite")?;
    /// let mapping = Image::encoded(&std::fs::read("photo.jpg")?).fit(Fit::Letterbox).feed(&mut session, 0)?;
    /// session.try_run()?;
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    pub fn feed(&self, session: &mut Session, input: impl TensorKey) -> Result<Mapping> {
        self.feed_sized(session, input, 0, 0)
    }

    /// The same as [`feed`](Self::feed), at a chosen size, for a model that takes more than one.
    pub fn feed_sized(&self, session: &mut Session, input: impl TensorKey, width: u32, height: u32) -> Result<Mapping> {
        session.is_resized |= [width, height] != [0, 0];
        Ok(self.mapping(self.source().feed([width, height], session.handle()?.0, session.input_name(&input)?)?))
    }

    fn mapping(&self, words: [u32; 6]) -> Mapping {
        Mapping::from_words(words).warped(self.warp.map(|(warp, _)| warp))
    }

    fn source(&self) -> Source<'a> {
        let (Affine(matrix), border) = self.warp.unwrap_or((Affine([[0.0; 3]; 2]), Border::Padding));
        let flags = [
            !self.exif,
            self.region.is_some(),
            self.normalization.is_some(),
            self.background.is_some(),
            self.warp.is_some(),
            border == Border::Repeat,
        ];
        let flags = flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u32::from(flag));
        let Rect { x, y, width, height } = self.region.unwrap_or_default();
        let [[m0, m1, m2], [s0, s1, s2]] = self.normalization.unwrap_or_default();
        let (channels, layout) = (self.channels.map_or(0, |c| c as u32), self.layout.map_or(0, |l| l as u32));
        let (fit, filter) = (self.fit.unwrap_or_default() as u32, self.filter.unwrap_or_default() as u32);

        let mut options = [0; 26];
        options[..3].copy_from_slice(&self.frame);
        options[3..8].copy_from_slice(&[flags, fit, filter, channels, layout]);
        options[8..18].copy_from_slice(&[x, y, width, height, m0, m1, m2, s0, s1, s2].map(f32::to_bits));
        options[18..20].copy_from_slice(&[self.padding, self.background].map(|color| color.map_or(0, Color::word)));
        options[20..].copy_from_slice(matrix.map(|row| row.map(f32::to_bits)).as_flattened());
        Source { data: self.data, options }
    }
}

/// For the tasks, which fill in what the caller has left open.
impl Image<'_> {
    pub(crate) fn or_range(self, range: Option<[f32; 2]>) -> Self {
        range.filter(|_| self.normalization.is_none()).map_or(self, |[low, high]| self.range(low, high))
    }

    pub(crate) fn or_framing(self, fit: Fit, filter: Filter, padding: Color) -> Self {
        self.fit(self.fit.unwrap_or(fit)).filter(self.filter.unwrap_or(filter)).padding(self.padding.unwrap_or(padding))
    }

    /// Whether the caller has said how the photo is to be fitted or resampled.
    pub(crate) fn is_framed(&self) -> bool {
        self.warp.is_some() || self.fit.is_some() || self.filter.is_some()
    }

    /// The region, or else the whole photo.
    pub(crate) fn extent(&self) -> Result<Rect> {
        let whole = |info: Info| Rect::from_corners(0.0, 0.0, info.width as f32, info.height as f32);
        self.region.map_or_else(|| self.info().map(whole), Ok)
    }

    /// Whether it is a frame that the host can crop from as it is.
    pub(crate) fn is_rgb(&self) -> bool {
        self.frame[0] == PixelFormat::Rgb as u32
    }

    /// The same pixels, with no options.
    pub(crate) fn plain(&self) -> Self {
        Self::new(self.data, self.frame)
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Image").field("bytes", &self.data.len()).field("region", &self.region).finish_non_exhaustive()
    }
}

/// Room for an output's values.
fn blank<T: TensorType>(width: u32, height: u32, channels: usize) -> Result<Vec<T>> {
    let len = (width as usize).checked_mul(height as usize).and_then(|pixels| pixels.checked_mul(channels));
    zeros(len.ok_or_else(|| error!(Limit, "the guest's memory has no room for {width}x{height} pixels"))?)
}
