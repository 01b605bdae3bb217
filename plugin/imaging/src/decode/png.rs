use std::io::{Cursor, ErrorKind};

use png::{ColorType, Decoder, DecodingError, Reader, Transformations};

use super::{Frame, Orientation, PixelFormat, Request, Rows};
use crate::{Error, Format, Result, Size};

pub(super) fn header(bytes: &[u8]) -> Result<(Size, Orientation)> {
    let reader = open(bytes)?;
    let info = reader.info();
    Ok((Size::new(info.width, info.height), Orientation::from_exif(info.exif_metadata.as_deref())))
}

pub(super) fn decode<T>(bytes: &[u8], request: Request, consume: impl Fn(&mut dyn Rows) -> Result<T>) -> Result<T> {
    let mut reader = open(bytes)?;
    let size = Size::new(reader.info().width, reader.info().height);
    let format = match reader.output_color_type().0 {
        ColorType::Grayscale => PixelFormat::Gray,
        ColorType::GrayscaleAlpha => PixelFormat::GrayAlpha,
        ColorType::Rgb | ColorType::Indexed => PixelFormat::Rgb,
        ColorType::Rgba => PixelFormat::Rgba,
    };
    if !reader.info().interlaced {
        return consume(&mut PngRows { reader, width: size.width as usize, format, background: request.background });
    }
    // No row of an interlaced image is complete before the last passes.
    let mut pixels = vec![0; reader.output_buffer_size().unwrap_or_default()];
    reader.next_frame(&mut pixels)?;
    consume(&mut Frame::new(&pixels, size, format)?.rows(request.background))
}

fn open(bytes: &[u8]) -> Result<Reader<Cursor<&[u8]>>> {
    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(Transformations::normalize_to_color8());
    // Neither is used, and both can inflate to gigabytes.
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    Ok(decoder.read_info()?)
}

struct PngRows<'a> {
    reader: Reader<Cursor<&'a [u8]>>,
    width: usize,
    format: PixelFormat,
    background: Option<[u8; 3]>,
}

impl Rows for PngRows<'_> {
    fn read(&mut self, rgb: &mut [u8]) -> Result<()> {
        for rgb in rgb.chunks_exact_mut(self.width * 3) {
            let row = self.reader.next_row()?.ok_or(Error::CutShort(Format::Png))?;
            self.format.to_rgb(row.data(), rgb, self.background);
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
