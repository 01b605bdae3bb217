use crate::{Format, PixelFormat, Rect, Size};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the image is empty (0 bytes)")]
    Empty,
    #[error("this is not a JPEG, PNG, WebP, BMP or GIF image: it starts with \"{}\"", .start.escape_ascii())]
    NotAnImage { start: Vec<u8> },
    #[error("{0} images are not supported: convert this one to JPEG or PNG")]
    UnsupportedFormat(&'static str),
    #[error("the {0} file is cut short")]
    CutShort(Format),
    #[error("the {format} file cannot be decoded: {cause}")]
    Undecodable { format: Format, cause: String },
    #[error("{what} is {size} pixels, over the limit of {max_pixels} in all or {} a side", Size::MAX_SIDE)]
    TooLarge { what: &'static str, size: Size, max_pixels: u64 },
    #[error("{what} is {size} pixels: neither side may be 0")]
    NoPixels { what: &'static str, size: Size },
    #[error("a {size} {format} frame has {expected} bytes, but {actual} were given")]
    FrameLength { size: Size, format: PixelFormat, expected: u64, actual: usize },
    #[error("the region {region} covers no part of the {size} image")]
    Region { region: Rect, size: Size },
    #[error("cannot normalise with mean {mean:?} and deviation {std:?}: both must be finite, and the deviation not 0")]
    Normalization { mean: [f32; 3], std: [f32; 3] },
    #[error("cannot draw: {0}")]
    Drawing(String),
    #[error("cannot encode the image: {0}")]
    Encoding(String),
    #[error("cannot resize the image: {0}")]
    Resizing(String),
}

impl Error {
    pub(crate) fn undecodable(format: Format, cause: impl ToString) -> Self {
        // Some decoders end their messages with a line break, and ours are one line.
        let cause = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        Self::Undecodable { format, cause }
    }
}
