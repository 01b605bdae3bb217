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
    #[error("not enough memory to {job}: {cause}")]
    Memory { job: String, cause: String },
    #[error("an image has 1 to 4 channels, not {0}")]
    Channels(usize),
    #[error("{what} is {size} pixels: neither side may be 0")]
    NoPixels { what: &'static str, size: Size },
    #[error("a {size} {format} frame has {expected} bytes, but {actual} were given")]
    FrameLength { size: Size, format: PixelFormat, expected: u64, actual: usize },
    #[error("the region {region} covers no part of the {size} image")]
    Region { region: Rect, size: Size },
    #[error("cannot crop by the transform {0:?}: its numbers must be finite, and at most 2^24")]
    Warp([[f32; 3]; 2]),
    #[error("cannot normalise with mean {} and deviation {}: both must be finite, and the deviation not 0", triple(.mean), triple(.std))]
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
        Self::Undecodable { format, cause: plain(&cause.to_string()) }
    }
}

fn triple([a, b, c]: &[f32; 3]) -> String {
    format!("({a}, {b}, {c})")
}

/// One line of plain words. The decoders give their causes only as text, with their own types printed for debugging.
fn plain(cause: &str) -> String {
    let mut cause = cause.to_owned();
    while let Some((before, chunk)) = cause.split_once("ChunkType { type: ")
        && let Some((name, fields)) = chunk.split_once(", critical: ")
        && let Some((_, after)) = fields.split_once('}')
    {
        let name = if name.bytes().all(|byte| byte.is_ascii_alphabetic()) { name } else { "????" };
        cause = [before, name, after].concat();
    }
    let cause = cause.replace("Some(", " ").replace("\\n", " ");
    let words = cause.split(|c: char| c.is_whitespace() || "\"()[]{}".contains(c)).filter(|word| !word.is_empty());
    words.map(split_camel_case).collect::<Vec<_>>().join(" ").replace(" ,", ",").replace(" .", ".")
}

/// `BadZlibHeader` becomes `bad zlib header`. `WebP` and the name of a chunk, such as `tRNS`, stay.
fn split_camel_case(word: &str) -> String {
    let is_hump =
        |three: &[u8]| three[0].is_ascii_lowercase() && three[1].is_ascii_uppercase() && three[2].is_ascii_lowercase();
    if word.len() <= 4 || !word.as_bytes().windows(3).any(is_hump) {
        return word.into();
    }
    let mut words = String::new();
    for letter in word.chars() {
        if letter.is_ascii_uppercase() && !words.is_empty() {
            words.push(' ');
        }
        words.push(letter.to_ascii_lowercase());
    }
    words
}
