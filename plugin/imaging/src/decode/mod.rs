//! Every source becomes a header and a stream of 8-bit RGB rows.

mod frame;
mod jpeg;
mod orientation;
mod other;
mod png;

pub(crate) use frame::blend;
pub use frame::{Frame, PixelFormat};
pub(crate) use orientation::Orientation;

use crate::{Format, Result, Size};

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
}

/// How to decode.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    /// Divides both sides, rounding up: 1, or one of the header's `reductions`.
    pub reduction: u32,
    /// The colour behind transparent pixels. Without one, alpha is dropped.
    pub background: Option<[u8; 3]>,
    pub max_pixels: u64,
}

/// An image's RGB rows, from the top down.
pub(crate) trait Rows {
    /// Fills `rgb` with a whole number of rows.
    fn read(&mut self, rgb: &mut [u8]) -> Result<()>;

    fn skip(&mut self, rows: usize) -> Result<()>;

    /// Goes through the rows that remain, so that a file cut short fails whichever part of it is wanted.
    fn finish(&mut self) -> Result<()>;
}

impl Source<'_> {
    /// Reads the header alone. With `exif`, the size is that of the upright image.
    pub fn info(self, exif: bool) -> Result<Info> {
        let header = self.header(exif)?;
        Ok(Info { size: header.upright_size(), format: header.format })
    }

    pub(crate) fn header(self, exif: bool) -> Result<Header> {
        let (format, (size, orientation)) = match self {
            Self::Raw(frame) => (None, (frame.size(), Orientation::UPRIGHT)),
            Self::Encoded(bytes) => match Format::of(bytes)? {
                Format::Jpeg => (Some(Format::Jpeg), jpeg::header(bytes)?),
                Format::Png => (Some(Format::Png), png::header(bytes)?),
                format => (Some(format), other::header(bytes, format)?),
            },
        };
        Ok(Header { format, size, orientation: if exif { orientation } else { Orientation::UPRIGHT } })
    }

    /// The factors by which the decoder can shrink this source for less than the cost of decoding it whole.
    pub(crate) fn reductions(self) -> &'static [u32] {
        match self {
            Self::Encoded(bytes) if matches!(Format::of(bytes), Ok(Format::Jpeg)) => jpeg::reductions(bytes),
            _ => &[],
        }
    }

    /// Hands the rows to `consume`, which runs again if a second decoder has to take over.
    pub(crate) fn decode<T>(self, request: Request, consume: impl Fn(&mut dyn Rows) -> Result<T>) -> Result<T> {
        let consume = |rows: &mut dyn Rows| {
            let result = consume(rows)?;
            rows.finish().map(|()| result)
        };
        match self {
            Self::Raw(frame) => consume(&mut frame.rows(request.background)),
            Self::Encoded(bytes) => match Format::of(bytes)? {
                Format::Jpeg => jpeg::decode(bytes, request, consume),
                Format::Png => png::decode(bytes, request, consume),
                format => other::decode(bytes, format, request, consume),
            },
        }
    }
}

impl Header {
    pub fn upright_size(self) -> Size {
        let Size { width, height } = self.size;
        if self.orientation.transposes { Size::new(height, width) } else { self.size }
    }
}
