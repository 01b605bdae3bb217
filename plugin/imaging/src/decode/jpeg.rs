//! JPEG through zune-jpeg, with jpeg-decoder for the files that it refuses.

use std::iter;

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale, ScanlineDecodeSession, ScanlineReadStatus, ScanlineStatus};

use super::orientation::EXIF_PREFIX;
use super::{Frame, Header, Orientation, PixelFormat, Request, Rows};
use crate::{Error, Format, Limits, Result, Size};

/// Encoders write about ten. Each one costs a pass over the whole image, however few bytes it has.
const MAX_SCANS: usize = 100;
const CUT_SHORT: Error = Error::CutShort(Format::Jpeg);
/// The decoders' Huffman tables, and the segment that is being read.
const TABLES: u64 = 256 << 10;
const XMP_PREFIX: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

const END_OF_IMAGE: u8 = 0xD9;
const START_OF_SCAN: u8 = 0xDA;
const APP1: u8 = 0xE1;

type Decoder<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

/// How a file's components are sampled and stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    /// Each component's sampling factors, across and down; 0 for one that is absent.
    factors: [[u32; 2]; 4],
    /// Whether all the coefficients are held until the last scan.
    is_multi_scan: bool,
}

impl Layout {
    fn of(decoder: &mut Decoder) -> Option<Self> {
        if decoder.info()?.sof.is_lossless() {
            return None;
        }
        // There are no planes for a file that leaves its height until later, which is refused for that.
        let planes = decoder.raw_output().layout().unwrap_or_default();
        let factors = planes.map(|plane| [plane.horizontal_sampling_factor, plane.vertical_sampling_factor]);
        Some(Self {
            factors: factors.map(|both| both.map(|n| n as u32)),
            is_multi_scan: decoder.buffers_all_coefficients()?,
        })
    }

    fn components(self) -> impl Iterator<Item = [u32; 2]> {
        self.factors.into_iter().filter(|factors| !factors.contains(&0))
    }

    fn max_factors(self) -> [u32; 2] {
        self.components().fold([1; 2], |[x, y], [across, down]| [x.max(across), y.max(down)])
    }

    /// Half scale is left out, because it is no faster than streaming the rows at full scale.
    pub(super) fn reductions(self) -> impl Iterator<Item = (u32, [u32; 2])> {
        let [x, y] = self.max_factors();
        [8, 4].into_iter().map(move |reduction| {
            let coarsest = self.components().fold([reduction; 2], |coarsest, factors| {
                let side = self.block_side(factors, reduction);
                let sample = [8 * x / (factors[0] * side), 8 * y / (factors[1] * side)];
                // The decoder stretches the coarser ones, and they then err like larger ones. It interpolates where
                // it doubles them at a quarter scale, and otherwise only repeats them.
                let sample = sample.map(|sample| match sample / reduction {
                    ..=1 => sample,
                    2 if reduction == 4 => sample * 3 / 2,
                    _ => sample * 5 / 2,
                });
                [coarsest[0].max(sample[0]), coarsest[1].max(sample[1])]
            });
            (reduction, coarsest)
        })
    }

    /// The samples that the decoder makes along a block's side. It makes more for a component that is subsampled both
    /// ways, as in 4:2:0, but not for one that is subsampled one way, as in 4:2:2.
    fn block_side(self, [across, down]: [u32; 2], reduction: u32) -> u32 {
        let ([x, y], mut gain) = (self.max_factors(), 1);
        while gain < reduction && x.is_multiple_of(2 * gain * across) && y.is_multiple_of(2 * gain * down) {
            gain *= 2;
        }
        8 / reduction * gain
    }
}

pub(super) fn header(bytes: &[u8], exif: bool, limits: Limits) -> Result<Header> {
    // The decoders copy the application segments, wherever they are, and join those that continue each other.
    let metadata = segments(bytes).filter(|(marker, _)| (0xE0..=0xFE).contains(marker));
    let metadata: u64 = metadata.map(|(_, body)| 3 * body.len() as u64 + 256).sum();
    limits.take(TABLES + metadata, "read the JPEG header")?;
    let orientation = if exif { orientation(bytes) } else { Orientation::UPRIGHT };
    let (size, is_gray, jpeg) = match open(bytes) {
        Ok(mut decoder) => {
            (size_of(&decoder), decoder.input_colorspace() == Some(ColorSpace::Luma), Layout::of(&mut decoder))
        }
        Err(error) => {
            let (_, info) = open_second(bytes).map_err(|_| error)?;
            (Size::new(info.width.into(), info.height.into()), second_format(info) == PixelFormat::Gray, None)
        }
    };
    Ok(Header { orientation, jpeg, ..Header::new(Some(Format::Jpeg), size, if is_gray { 1 } else { 3 }) })
}

/// EXIF data that is too long for one segment goes on in the next.
fn orientation(bytes: &[u8]) -> Orientation {
    let (mut exif, mut xmp) = (Vec::new(), &[][..]);
    for (marker, body) in segments(bytes).take_while(|(marker, _)| *marker != START_OF_SCAN) {
        if marker == APP1 {
            exif.extend_from_slice(body.strip_prefix(EXIF_PREFIX).unwrap_or_default());
            xmp = body.strip_prefix(XMP_PREFIX).unwrap_or(xmp);
        }
    }
    Orientation::read(&exif, xmp)
}

/// Each marker that has a body, up to the end of the image.
fn segments(mut rest: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    iter::from_fn(move || {
        let &[marker, high, low, ref tail @ ..] = &rest[next_marker(rest)? + 1..] else { return None };
        let body;
        (body, rest) = tail.split_at_checked(usize::from(u16::from_be_bytes([high, low])).saturating_sub(2))?;
        Some((marker, body)).filter(|_| marker != END_OF_IMAGE)
    })
    .fuse()
}

/// Passes over coded data, with its stuffed bytes and restart markers.
fn next_marker(bytes: &[u8]) -> Option<usize> {
    const RUN: usize = 256;
    let code = |(&first, &second): (&u8, &u8)| second & u8::from(first == 0xFF).wrapping_neg();
    let mut runs = bytes.chunks(RUN).zip(bytes.get(1..)?.chunks(RUN)).enumerate();
    runs.find_map(|(index, (firsts, seconds))| {
        let codes = || firsts.iter().zip(seconds).map(code);
        // With no branch or early exit, this test vectorises.
        if codes().fold(0, |any, code| any | code) == 0 {
            return None;
        }
        Some(index * RUN + codes().position(|code| matches!(code, 0xC0..=0xCF | END_OF_IMAGE..=0xFE))?)
    })
}

pub(super) fn memory(header: Header, reduction: u32) -> u64 {
    let Size { width, height } = header.size;
    let Some(layout) = header.jpeg else {
        // The second decoder holds each sample as a difference, a word in a plane, an interleaved word and a byte.
        let components = if header.channels == 1 { 1 } else { 4 };
        return Size::new(width.next_multiple_of(32), height.next_multiple_of(32)).pixels() * components * 12;
    };
    let [x, y] = layout.max_factors();
    let units = Size::new(width.div_ceil(8 * x), height.div_ceil(8 * y)).pixels();
    // When it gives rows, the decoder works on a copy of the coefficients, so that it could take a scan back.
    let copies = u32::from(layout.is_multi_scan) * if reduction == 1 { 2 } else { 1 };
    let component = |factors: [u32; 2]| {
        // A block's coefficients are words, with a bit each to say which are set. So are its reduced samples.
        let coefficients = copies * (64 * 2 + 8);
        let reduced = if reduction > 1 { 2 * layout.block_side(factors, reduction).pow(2) } else { 0 };
        // A row of blocks is held as decoded, as upsampled and as converted.
        let stripe = u64::from(width.next_multiple_of(32)) * u64::from(8 * y) * 8;
        units * u64::from(factors[0] * factors[1] * (coefficients + reduced)) + stripe
    };
    let reduced = if reduction > 1 { 3 * header.size.reduced(reduction).pixels() } else { 0 };
    layout.components().map(component).sum::<u64>() + reduced
}

pub(super) fn decode<T>(
    bytes: &[u8],
    header: Header,
    request: Request,
    consume: impl FnOnce(&mut dyn Rows) -> Result<T>,
) -> Result<T> {
    if header.jpeg.is_none() {
        return decode_second(bytes, header, request, consume);
    }
    let mut decoder = open(bytes)?;
    // Stray bytes between the headers are harmless, but a fault in the scans would leave pixels made up.
    decoder.set_options(decoder.options().set_strict_mode(true));
    let scale = match request.reduction {
        8 => JpegScale::Eighth,
        4 => JpegScale::Quarter,
        _ => return consume(&mut JpegRows::start(&mut decoder, header.size, request)?),
    };
    let size = header.size.reduced(request.reduction);
    let mut pixels = vec![0; size.pixels() as usize * 3];
    decoder.decode_scaled_into(scale, &mut pixels)?;
    consume(&mut Frame::new(&pixels, size, PixelFormat::Rgb)?.rows(request))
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

struct JpegRows<'d, 'a> {
    session: ScanlineDecodeSession<'d, ZCursor<&'a [u8]>>,
    width: usize,
    /// Whether the decoder gives YCbCr, for its luma, in place of RGB.
    is_ycbcr: bool,
    request: Request<'d>,
}

impl<'d, 'a> JpegRows<'d, 'a> {
    fn start(decoder: &'d mut Decoder<'a>, size: Size, request: Request<'d>) -> Result<Self> {
        // Luma that is worked out from RGB has lost whatever was clipped. The decoder's own grey output stops early
        // where the chroma is subsampled.
        let is_ycbcr = request.channels < 3 && decoder.input_colorspace() == Some(ColorSpace::YCbCr);
        if is_ycbcr {
            decoder.set_options(decoder.options().jpeg_set_out_colorspace(ColorSpace::YCbCr));
        }
        let mut session = decoder.scanline_output();
        session.start()?;
        Ok(Self { session, width: size.width as usize, is_ycbcr, request })
    }

    fn read_unconverted(&mut self, mut output: &mut [u8]) -> Result<()> {
        let row_bytes = self.width * 3;
        while !output.is_empty() {
            let rows = progress(self.session.read_scanlines(output, row_bytes)?)?;
            output = &mut output[rows * row_bytes..];
        }
        Ok(())
    }
}

impl Rows for JpegRows<'_, '_> {
    fn read(&mut self, output: &mut [u8]) -> Result<()> {
        if self.request.channels == 3 {
            return self.read_unconverted(output);
        }
        let mut row = vec![0; self.width * 3];
        for output in output.chunks_exact_mut(self.width * self.request.channels) {
            self.read_unconverted(&mut row)?;
            if self.is_ycbcr {
                row.as_chunks_mut().0.iter_mut().for_each(|pixel: &mut [u8; 3]| *pixel = [pixel[0]; 3]);
            }
            PixelFormat::Rgb.convert(&row, output, self.request);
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

fn second_format(info: jpeg_decoder::ImageInfo) -> PixelFormat {
    match info.pixel_format {
        jpeg_decoder::PixelFormat::L8 | jpeg_decoder::PixelFormat::L16 => PixelFormat::Gray,
        _ => PixelFormat::Rgb,
    }
}

fn decode_second<T>(
    bytes: &[u8],
    header: Header,
    request: Request,
    consume: impl FnOnce(&mut dyn Rows) -> Result<T>,
) -> Result<T> {
    let (mut decoder, info) = open_second(bytes)?;
    let (size, format) = (Size::new(info.width.into(), info.height.into()), second_format(info));
    if size != header.size || format.bytes() != header.channels {
        return Err(Error::undecodable(Format::Jpeg, "its headers disagree about its size"));
    }
    if bytes.windows(2).filter(|marker| marker == b"\xFF\xDA").count() > MAX_SCANS {
        return Err(Error::undecodable(Format::Jpeg, format!("it has more than {MAX_SCANS} scans")));
    }
    let mut pixels = decoder.decode()?;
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
    consume(&mut frame.rows(request))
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
