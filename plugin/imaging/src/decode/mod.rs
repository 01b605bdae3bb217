//! Every source becomes a header and a stream of 8-bit rows.

mod frame;
mod gif;
mod jpeg;
mod orientation;
mod png;
mod vp8l;
mod webp;
mod whole;

use std::fmt;

pub(crate) use frame::blend;
pub use frame::{Frame, PixelFormat};
pub(crate) use orientation::Orientation;

use crate::{Format, Limits, Result, Size};

#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// A file of any [`Format`].
    Encoded(&'a [u8]),
    Raw(Frame<'a>),
}

/// What a source's header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Info {
    pub size: Size,
    /// `None` for a raw frame.
    pub format: Option<Format>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub format: Option<Format>,
    /// As stored, before `orientation`.
    pub size: Size,
    pub orientation: Orientation,
    /// As many as the file has.
    pub channels: usize,
    /// For a JPEG that the first decoder takes.
    pub jpeg: Option<jpeg::Layout>,
}

/// How to decode.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// Divides both sides, rounding up: 1, or one of the header's `reductions`.
    pub reduction: u32,
    /// Grey, grey and alpha, RGB or RGBA.
    pub channels: usize,
    /// The colour behind transparent pixels. Without one, alpha is dropped.
    pub background: Option<[u8; 3]>,
    pub limits: Limits<'a>,
}

impl<'a> Request<'a> {
    /// RGB at full size.
    pub fn new(limits: Limits<'a>) -> Self {
        Self { reduction: 1, channels: 3, background: None, limits }
    }
}

/// An image's rows, from the top down.
pub(crate) trait Rows {
    /// Fills `output` with a whole number of rows.
    fn read(&mut self, output: &mut [u8]) -> Result<()>;

    fn skip(&mut self, rows: usize) -> Result<()>;

    /// Goes through the rows that remain, so that a file cut short fails whichever part of it is wanted.
    fn finish(&mut self) -> Result<()>;
}

impl Source<'_> {
    /// Reads the header alone. With `exif`, the size is that of the upright image.
    pub fn info(self, exif: bool, limits: Limits) -> Result<Info> {
        let header = self.header(exif, limits)?;
        Ok(Info { size: header.upright_size(), format: header.format })
    }

    /// What this reserves also covers a decoder's own reading of the header.
    pub(crate) fn header(self, exif: bool, limits: Limits) -> Result<Header> {
        match self {
            Self::Raw(frame) => Ok(frame.header()),
            Self::Encoded(bytes) => match Format::of(bytes)? {
                Format::Jpeg => jpeg::header(bytes, exif, limits),
                Format::Png => png::header(bytes, exif, limits),
                Format::WebP => webp::header(bytes, exif, limits),
                Format::Gif => gif::header(bytes, limits),
                Format::Bmp => {
                    limits.take(4 << 10, "read the BMP header")?;
                    whole::header(bytes, Format::Bmp)
                }
            },
        }
    }

    /// A bound on what the decoder allocates, for a header whose size has been checked.
    pub(crate) fn memory(self, header: Header, request: Request) -> Result<u64> {
        let (Self::Encoded(bytes), Some(format)) = (self, header.format) else { return Ok(0) };
        match format {
            Format::Jpeg => Ok(jpeg::memory(header, request.reduction)),
            Format::Png => Ok(png::memory(bytes, header)),
            Format::WebP => webp::memory(bytes, header, request.limits.max_pixels),
            Format::Gif => gif::memory(bytes, header, request.limits.max_pixels),
            Format::Bmp => Ok(whole::memory(header) + 8 * u64::from(header.size.width)),
        }
    }

    /// Reserves the decoder's memory, and hands the rows to `consume`.
    pub(crate) fn decode<T>(
        self,
        header: Header,
        request: Request,
        consume: impl FnOnce(&mut dyn Rows) -> Result<T>,
    ) -> Result<T> {
        request.limits.take(self.memory(header, request)?, format_args!("decode the {header}"))?;
        let consume = |rows: &mut dyn Rows| {
            let result = consume(rows)?;
            rows.finish().map(|()| result)
        };
        match self {
            Self::Raw(frame) => consume(&mut frame.rows(request)),
            Self::Encoded(bytes) => match Format::of(bytes)? {
                Format::Jpeg => jpeg::decode(bytes, header, request, consume),
                Format::Png => png::decode(bytes, request, consume),
                Format::WebP => whole::decode(webp::trimmed(bytes), Format::WebP, request, consume),
                format => whole::decode(bytes, format, request, consume),
            },
        }
    }
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.format {
            Some(format) => write!(f, "{} {format} image", self.size),
            None => write!(f, "{} frame", self.size),
        }
    }
}

impl Header {
    fn new(format: Option<Format>, size: Size, channels: usize) -> Self {
        Self { format, size, orientation: Orientation::UPRIGHT, channels, jpeg: None }
    }

    /// The factors by which the decoder can shrink the image for less than the cost of decoding it whole. Each comes
    /// with the upright width and height, in pixels, of the coarsest samples that it leaves.
    pub fn reductions(self) -> impl Iterator<Item = (u32, [u32; 2])> {
        let upright = move |[x, y]: [u32; 2]| if self.orientation.transposes { [y, x] } else { [x, y] };
        self.jpeg.into_iter().flat_map(jpeg::Layout::reductions).map(move |(factor, sample)| (factor, upright(sample)))
    }

    pub fn upright_size(self) -> Size {
        let Size { width, height } = self.size;
        if self.orientation.transposes { Size::new(height, width) } else { self.size }
    }
}
