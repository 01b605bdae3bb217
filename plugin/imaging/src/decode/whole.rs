//! WebP, BMP and GIF, decoded whole by the image crate. An animation gives its first frame.

use std::error::Error as _;
use std::io::{Cursor, ErrorKind};

use image::{ColorType, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::{Frame, Header, PixelFormat, Request, Rows};
use crate::{Error, Format, Result, Size};

pub(super) fn header(bytes: &[u8], format: Format) -> Result<Header> {
    let decoder = open(bytes, format)?;
    let (width, height) = decoder.dimensions();
    Ok(Header::new(Some(format), Size::new(width, height), pixel_format(&decoder, format)?.bytes()))
}

/// The decoded image, and a row of the file's.
pub(super) fn memory(header: Header) -> u64 {
    (header.size.pixels() + u64::from(header.size.width)) * header.channels as u64
}

pub(super) fn decode<T>(
    bytes: &[u8],
    format: Format,
    request: Request,
    consume: impl FnOnce(&mut dyn Rows) -> Result<T>,
) -> Result<T> {
    let decoder = open(bytes, format)?;
    let ((width, height), pixel_format) = (decoder.dimensions(), pixel_format(&decoder, format)?);
    let mut pixels = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut pixels).map_err(|error| explain(error, format))?;
    consume(&mut Frame::new(&pixels, Size::new(width, height), pixel_format)?.rows(request))
}

fn open(bytes: &[u8], format: Format) -> Result<impl ImageDecoder> {
    let codec = match format {
        Format::WebP => ImageFormat::WebP,
        Format::Bmp => ImageFormat::Bmp,
        Format::Gif => ImageFormat::Gif,
        Format::Jpeg => ImageFormat::Jpeg,
        Format::Png => ImageFormat::Png,
    };
    let mut reader = ImageReader::with_format(Cursor::new(bytes), codec);
    // Ours have been applied by the time that anything is decoded.
    reader.no_limits();
    reader.into_decoder().map_err(|error| explain(error, format))
}

fn pixel_format(decoder: &impl ImageDecoder, format: Format) -> Result<PixelFormat> {
    match decoder.color_type() {
        ColorType::L8 => Ok(PixelFormat::Gray),
        ColorType::Rgb8 => Ok(PixelFormat::Rgb),
        ColorType::Rgba8 => Ok(PixelFormat::Rgba),
        other => Err(Error::undecodable(format, format_args!("its pixels have {} bits", other.bits_per_pixel()))),
    }
}

fn explain(error: ImageError, format: Format) -> Error {
    match error {
        ImageError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => Error::CutShort(format),
        // The GIF decoder's cause reaches us only as text.
        ImageError::Decoding(error) if error.to_string().ends_with("End of File") => Error::CutShort(format),
        ImageError::Unsupported(error) => match error.kind() {
            image::error::UnsupportedErrorKind::GenericFeature(feature) => {
                Error::undecodable(format, format_args!("it uses an unsupported feature: {feature}"))
            }
            _ => Error::undecodable(format, error),
        },
        error => Error::undecodable(format, error.source().unwrap_or(&error)),
    }
}
