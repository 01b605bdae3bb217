//! JPEG through zune-jpeg, with jpeg-decoder for the files that it refuses.

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale, ScanlineDecodeSession, ScanlineReadStatus, ScanlineStatus};

use super::{Frame, Orientation, PixelFormat, Request, Rows};
use crate::{Error, Format, Result, Size};

/// Encoders write about ten. Each one costs a pass over the whole image, however few bytes it has.
const MAX_SCANS: usize = 100;
const CUT_SHORT: Error = Error::CutShort(Format::Jpeg);

type Decoder<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

pub(super) fn header(bytes: &[u8]) -> Result<(Size, Orientation)> {
    let (size, exif) = match open(bytes) {
        Ok(decoder) => (size_of(&decoder), decoder.exif().cloned()),
        Err(error) => {
            let (decoder, info) = open_second(bytes).map_err(|_| error)?;
            (Size::new(info.width.into(), info.height.into()), decoder.exif_data().map(<[u8]>::to_vec))
        }
    };
    Ok((size, Orientation::from_exif(exif.as_deref())))
}

/// Half scale is left out, because it is no faster than streaming the rows at full scale.
pub(super) fn reductions(bytes: &[u8]) -> &'static [u32] {
    if open(bytes).is_ok_and(|decoder| !is_lossless(&decoder)) { &[8, 4] } else { &[] }
}

pub(super) fn decode<T>(bytes: &[u8], request: Request, consume: impl Fn(&mut dyn Rows) -> Result<T>) -> Result<T> {
    let mut decoder = match open(bytes) {
        Ok(decoder) if !is_lossless(&decoder) => decoder,
        _ => return decode_second(bytes, request, consume),
    };
    // Stray bytes between the headers are harmless, but a fault in the scans would leave pixels made up.
    decoder.set_options(decoder.options().set_strict_mode(true));
    let size = size_of(&decoder);
    let scale = match request.reduction {
        8 => JpegScale::Eighth,
        4 => JpegScale::Quarter,
        _ => return consume(&mut JpegRows::start(&mut decoder, size)?),
    };
    let size = Size::new(size.width.div_ceil(request.reduction), size.height.div_ceil(request.reduction));
    let mut pixels = vec![0; size.pixels() as usize * 3];
    decoder.decode_scaled_into(scale, &mut pixels)?;
    consume(&mut Frame::new(&pixels, size, PixelFormat::Rgb)?.rows(None))
}

fn open(bytes: &[u8]) -> Result<Decoder<'_>> {
    let side = Size::MAX_SIDE as usize;
    let options = DecoderOptions::default().set_max_width(side).set_max_height(side).jpeg_set_max_scans(MAX_SCANS);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers()?;
    Ok(decoder)
}

fn size_of(decoder: &Decoder) -> Size {
    let (width, height) = decoder.dimensions().unwrap_or_default();
    Size::new(width as u32, height as u32)
}

fn is_lossless(decoder: &Decoder) -> bool {
    decoder.info().is_some_and(|info| info.sof.is_lossless())
}

struct JpegRows<'d, 'a> {
    session: ScanlineDecodeSession<'d, ZCursor<&'a [u8]>>,
    row_bytes: usize,
}

impl<'d, 'a> JpegRows<'d, 'a> {
    fn start(decoder: &'d mut Decoder<'a>, size: Size) -> Result<Self> {
        let mut session = decoder.scanline_output();
        session.start()?;
        Ok(Self { session, row_bytes: size.width as usize * 3 })
    }
}

impl Rows for JpegRows<'_, '_> {
    fn read(&mut self, mut rgb: &mut [u8]) -> Result<()> {
        while !rgb.is_empty() {
            let rows = progress(self.session.read_scanlines(rgb, self.row_bytes)?)?;
            rgb = &mut rgb[rows * self.row_bytes..];
        }
        Ok(())
    }

    fn skip(&mut self, mut rows: usize) -> Result<()> {
        while rows > 0 {
            rows -= progress(self.session.skip_scanlines(rows)?)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if self.session.finish()? == ScanlineStatus::Complete { Ok(()) } else { Err(CUT_SHORT) }
    }
}

fn progress(status: ScanlineReadStatus) -> Result<usize> {
    match status {
        ScanlineReadStatus::RowsProcessed { rows } if rows > 0 => Ok(rows),
        _ => Err(CUT_SHORT),
    }
}

fn open_second(bytes: &[u8]) -> Result<(jpeg_decoder::Decoder<&[u8]>, jpeg_decoder::ImageInfo)> {
    let mut decoder = jpeg_decoder::Decoder::new(bytes);
    decoder.read_info()?;
    let info = decoder.info().ok_or(CUT_SHORT)?;
    Ok((decoder, info))
}

fn decode_second<T>(bytes: &[u8], request: Request, consume: impl Fn(&mut dyn Rows) -> Result<T>) -> Result<T> {
    let (mut decoder, info) = open_second(bytes)?;
    let size = Size::new(info.width.into(), info.height.into());
    if size != header(bytes)?.0 || size.pixels() > request.max_pixels {
        return Err(Error::undecodable(Format::Jpeg, "its headers disagree about its size"));
    }
    if bytes.windows(2).filter(|marker| marker == b"\xFF\xDA").count() > MAX_SCANS {
        return Err(Error::undecodable(Format::Jpeg, format!("it has more than {MAX_SCANS} scans")));
    }
    let mut pixels = decoder.decode()?;
    let format = match info.pixel_format {
        jpeg_decoder::PixelFormat::L8 | jpeg_decoder::PixelFormat::L16 => PixelFormat::Gray,
        _ => PixelFormat::Rgb,
    };
    let precision = open(bytes).ok().and_then(|decoder| decoder.info()).map_or(8, |info| info.pixel_density);
    if info.pixel_format == jpeg_decoder::PixelFormat::CMYK32 {
        let light = |ink: u8, black: u8| super::blend([255 - ink; 3], [0; 3], black)[0];
        pixels = pixels.as_chunks().0.iter().flat_map(|&[c, m, y, k]| [c, m, y].map(|ink| light(ink, k))).collect();
    } else if precision != 8 {
        // Samples of any other precision come as 16-bit words, unscaled.
        let white = (1u32 << precision.clamp(1, 16)) - 1;
        let level = |word: &[u8; 2]| ((u32::from(u16::from_ne_bytes(*word)) * 255 + white / 2) / white).min(255) as u8;
        pixels = pixels.as_chunks().0.iter().map(level).collect();
    }
    let frame = Frame::new(&pixels, size, format).map_err(|error| Error::undecodable(Format::Jpeg, error))?;
    consume(&mut frame.rows(None))
}

impl From<DecodeErrors> for Error {
    fn from(error: DecodeErrors) -> Self {
        if error.is_recoverable_eof() { CUT_SHORT } else { Self::undecodable(Format::Jpeg, error) }
    }
}

impl From<jpeg_decoder::Error> for Error {
    fn from(error: jpeg_decoder::Error) -> Self {
        match error {
            jpeg_decoder::Error::Io(_) => CUT_SHORT,
            error => Self::undecodable(Format::Jpeg, error),
        }
    }
}
