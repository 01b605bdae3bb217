//! PNG through the png crate, which does not look for metadata after the pixels.

use std::borrow::Cow;
use std::io::{Cursor, ErrorKind};
use std::iter;

use png::{ColorType, Decoder, DecodingError, Reader, Transformations};

use super::{Frame, Header, Orientation, PixelFormat, Request, Rows};
use crate::{Error, Format, Limits, Result, Size};

/// The decoder's tables, and its window on the inflated data.
const TABLES: u64 = 640 << 10;
/// Compressed text that inflates to more is ignored. Pillow refuses the file.
const MAX_TEXT: usize = 1 << 20;

pub(super) fn header(bytes: &[u8], exif: bool, limits: Limits) -> Result<Header> {
    // The decoder skips every long chunk but this one, which it gathers in a vector that doubles, and then copies.
    let longest = chunks(bytes).filter(|(name, _)| name == b"eXIf").map(|(_, body)| body.len()).max().unwrap_or(0);
    limits.take(TABLES + 4 * longest as u64, "read the PNG header")?;
    let orientation = if exif { orientation(bytes, limits)? } else { Orientation::UPRIGHT };
    let reader = open(bytes)?;
    let info = reader.info();
    // As in TensorFlow, a colour that stands for transparency makes no channel unless it is in a palette.
    let color_type = if info.color_type == ColorType::Indexed { reader.output_color_type().0 } else { info.color_type };
    Ok(Header {
        orientation,
        ..Header::new(Some(Format::Png), Size::new(info.width, info.height), color_type.samples())
    })
}

pub(super) fn memory(bytes: &[u8], header: Header) -> u64 {
    // The header chunk comes first, at a fixed place.
    let (depth, is_interlaced) = (bytes.get(24).map_or(16, |&depth| depth), bytes.get(28) != Some(&0));
    let row = u64::from(header.size.width) * 4 * u64::from(depth.div_ceil(8));
    let with_transparency = header.channels.next_multiple_of(2) as u64;
    24 * row + if is_interlaced { header.size.pixels() * with_transparency } else { 0 }
}

/// Where a chunk is repeated, the last one counts.
fn orientation(bytes: &[u8], limits: Limits) -> Result<Orientation> {
    let (mut exif, mut profile, mut xmp) = (None, None, None);
    for (name, body) in chunks(bytes) {
        if name == b"eXIf" {
            exif = Some(body);
        } else if matches!(name, b"tEXt" | b"zTXt" | b"iTXt") {
            let after = |keyword: &[u8]| body.strip_prefix(keyword).map(|rest| (name, rest));
            exif = after(b"exif\0").filter(|_| name == b"tEXt").map(|(_, rest)| rest).or(exif);
            profile = after(b"Raw profile type exif\0").or(profile);
            xmp = after(b"XML:com.adobe.xmp\0").or(xmp);
        }
    }
    let read = |chunk: Option<_>| chunk.map_or(Ok(Cow::default()), |(name, rest)| text(name, rest, limits));
    let exif = match exif {
        Some(exif) => Cow::Borrowed(exif),
        None => Cow::Owned(raw_profile(&read(profile)?, limits)?),
    };
    Ok(Orientation::read(&exif, &read(xmp)?))
}

/// The text of a chunk, from what follows its keyword. It is empty if the chunk is damaged.
fn text<'a>(name: &[u8], rest: &'a [u8], limits: Limits) -> Result<Cow<'a, [u8]>> {
    let (is_compressed, text) = match (name, rest) {
        (b"zTXt", [_, text @ ..]) => (true, text),
        // A language and a translated keyword come first.
        (b"iTXt", [flag, _, rest @ ..]) => (*flag != 0, rest.splitn(3, |&byte| byte == 0).nth(2).unwrap_or_default()),
        _ => (false, rest),
    };
    if !is_compressed {
        return Ok(text.into());
    }
    limits.take(2 * MAX_TEXT as u64, "read the PNG metadata")?;
    Ok(fdeflate::decompress_to_vec_bounded(text, MAX_TEXT).unwrap_or_default().into())
}

/// ImageMagick and GIMP write three lines of their own, and then the EXIF data in hexadecimal.
fn raw_profile(text: &[u8], limits: Limits) -> Result<Vec<u8>> {
    let hex = text.splitn(4, |&byte| byte == b'\n').nth(3).unwrap_or_default();
    limits.take(hex.len() as u64 / 2, "read the PNG metadata")?;
    let mut digits = hex.iter().filter_map(|&byte| char::from(byte).to_digit(16));
    let mut exif = Vec::with_capacity(hex.len() / 2);
    exif.extend(iter::from_fn(|| Some((digits.next()? << 4 | digits.next()?) as u8)));
    Ok(exif)
}

/// Each chunk's name and as much of its body as there is, up to the end of the image.
fn chunks(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = bytes.get(8..).unwrap_or_default();
    let chunks = iter::from_fn(move || {
        let (length, tail) = rest.split_first_chunk()?;
        let (name, tail) = tail.split_at_checked(4)?;
        let (body, tail) = tail.split_at(tail.len().min(u32::from_be_bytes(*length) as usize));
        rest = tail.get(4..).unwrap_or_default();
        Some((name, body))
    });
    chunks.take_while(|(name, _)| name != b"IEND")
}

pub(super) fn decode<T>(bytes: &[u8], request: Request, consume: impl FnOnce(&mut dyn Rows) -> Result<T>) -> Result<T> {
    let mut reader = open(bytes)?;
    let size = Size::new(reader.info().width, reader.info().height);
    let format = match reader.output_color_type().0 {
        ColorType::Grayscale => PixelFormat::Gray,
        ColorType::GrayscaleAlpha => PixelFormat::GrayAlpha,
        ColorType::Rgb | ColorType::Indexed => PixelFormat::Rgb,
        ColorType::Rgba => PixelFormat::Rgba,
    };
    if !reader.info().interlaced {
        return consume(&mut PngRows { reader, width: size.width as usize, format, request });
    }
    // No row of an interlaced image is complete before the last passes.
    let mut pixels = vec![0; reader.output_buffer_size().unwrap_or_default()];
    reader.next_frame(&mut pixels)?;
    consume(&mut Frame::new(&pixels, size, format)?.rows(request))
}

fn open(bytes: &[u8]) -> Result<Reader<Cursor<&[u8]>>> {
    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(Transformations::normalize_to_color8());
    // Both can inflate to gigabytes.
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    Ok(decoder.read_info()?)
}

struct PngRows<'a> {
    reader: Reader<Cursor<&'a [u8]>>,
    width: usize,
    format: PixelFormat,
    request: Request<'a>,
}

impl Rows for PngRows<'_> {
    fn read(&mut self, output: &mut [u8]) -> Result<()> {
        for output in output.chunks_exact_mut(self.width * self.request.channels) {
            let row = self.reader.next_row()?.ok_or(Error::CutShort(Format::Png))?;
            self.format.convert(row.data(), output, self.request);
        }
        Ok(())
    }

    fn skip(&mut self, rows: usize) -> Result<()> {
        for _ in 0..rows {
            self.reader.next_row()?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        while self.reader.next_row()?.is_some() {}
        Ok(())
    }
}

impl From<DecodingError> for Error {
    fn from(error: DecodingError) -> Self {
        match error {
            DecodingError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => Self::CutShort(Format::Png),
            error => Self::undecodable(Format::Png, error),
        }
    }
}
