//! WebP, BMP and GIF, decoded whole. An animation gives its first frame.

use std::io::{Cursor, ErrorKind};

use image::{ColorType, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::{Frame, Orientation, PixelFormat, Request, Rows};
use crate::{Error, Format, Result, Size};

pub(super) fn header(bytes: &[u8], format: Format) -> Result<(Size, Orientation)> {
    let mut decoder = open(bytes, format)?;
    let (width, height) = decoder.dimensions();
    // The WebP decoder allocates what the EXIF chunk claims to hold, which cannot be more than the file does.
    let is_whole = format != Format::WebP || check_webp_frames(bytes, u64::MAX).is_ok();
    let exif = is_whole.then(|| decoder.exif_metadata().ok()).flatten().flatten();
    Ok((Size::new(width, height), Orientation::from_exif(exif.as_deref())))
}

pub(super) fn decode<T>(
    bytes: &[u8],
    format: Format,
    request: Request,
    consume: impl Fn(&mut dyn Rows) -> Result<T>,
) -> Result<T> {
    if format == Format::WebP {
        check_webp_frames(bytes, request.max_pixels)?;
    }
    let mut decoder = open(bytes, format)?;
    let (width, height) = decoder.dimensions();
    let pixel_format = match decoder.color_type() {
        ColorType::L8 => PixelFormat::Gray,
        ColorType::Rgb8 => PixelFormat::Rgb,
        ColorType::Rgba8 => PixelFormat::Rgba,
        other => return Err(Error::undecodable(format, format!("its pixels are {other:?}"))),
    };
    // A GIF's frame has a size of its own, which the header does not show.
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(request.max_pixels.saturating_mul(4));
    decoder.set_limits(limits).map_err(|error| explain(error, format))?;
    let mut pixels = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut pixels).map_err(|error| explain(error, format))?;
    consume(&mut Frame::new(&pixels, Size::new(width, height), pixel_format)?.rows(request.background))
}

fn open(bytes: &[u8], format: Format) -> Result<impl ImageDecoder> {
    let codec = match format {
        Format::WebP => ImageFormat::WebP,
        Format::Bmp => ImageFormat::Bmp,
        Format::Gif => ImageFormat::Gif,
        Format::Jpeg => ImageFormat::Jpeg,
        Format::Png => ImageFormat::Png,
    };
    ImageReader::with_format(Cursor::new(bytes), codec).into_decoder().map_err(|error| explain(error, format))
}

/// The decoder trusts a chunk's stated length, and makes up the pixels that are missing. It also decodes a lossy frame
/// before it compares the frame's size with the header's.
fn check_webp_frames(bytes: &[u8], max_pixels: u64) -> Result<()> {
    fn body(chunk: &[u8]) -> Result<&[u8]> {
        let length = chunk.get(4..).and_then(|rest| rest.first_chunk()).map(|length| u32::from_le_bytes(*length));
        length.and_then(|length| chunk.get(8..)?.get(..length as usize)).ok_or(Error::CutShort(Format::WebP))
    }
    let mut chunks = body(bytes)?.get(4..).unwrap_or_default();
    while chunks.len() >= 8 {
        let body = body(chunks)?;
        if let (b"VP8 ", &[_, _, _, _, _, _, w0, w1, h0, h1, ..]) = (&chunks[..4], body) {
            let side = |bytes| u32::from(u16::from_le_bytes(bytes) & 0x3FFF);
            Size::new(side([w0, w1]), side([h0, h1])).check("a frame of the image", max_pixels)?;
        }
        // An animation's frame has 16 bytes of its own, and then chunks.
        let skipped = if chunks.starts_with(b"ANMF") { 16 } else { body.len().next_multiple_of(2) };
        chunks = chunks.get(8 + skipped..).unwrap_or_default();
    }
    Ok(())
}

fn explain(error: ImageError, format: Format) -> Error {
    match error {
        ImageError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => Error::CutShort(format),
        // The GIF decoder's cause reaches us only as text.
        ImageError::Decoding(error) if error.to_string().ends_with("End of File") => Error::CutShort(format),
        error => Error::undecodable(format, error),
    }
}
