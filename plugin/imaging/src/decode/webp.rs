//! WebP's container: its metadata, and what the decoder will allocate for the chunks of the first frame.

use std::iter;

use super::{Header, Orientation, vp8l, whole};
use crate::{Error, Format, Limits, Result, Size};

const CUT_SHORT: Error = Error::CutShort(Format::WebP);

// The flags of a `VP8X` chunk.
const IS_ANIMATED: u8 = 0x02;
const HAS_XMP: u8 = 0x04;
const HAS_EXIF: u8 = 0x08;

type Chunk<'a> = (&'a [u8], &'a [u8]);

pub(super) fn header(bytes: &[u8], exif: bool, limits: Limits) -> Result<Header> {
    limits.take(16 << 10, "read the WebP header")?;
    let bytes = trimmed(bytes);
    let metadata = |flag: u8, name| find(bytes, name).filter(|_| exif && flags(bytes) & flag != 0).unwrap_or_default();
    let orientation = Orientation::read(metadata(HAS_EXIF, b"EXIF"), metadata(HAS_XMP, b"XMP "));
    Ok(Header { orientation, ..whole::header(bytes, Format::WebP)? })
}

/// Without what follows the RIFF chunk, in which the decoder would look for more.
pub(super) fn trimmed(bytes: &[u8]) -> &[u8] {
    body(bytes).map_or(bytes, |body| &bytes[..8 + body.len()])
}

pub(super) fn memory(bytes: &[u8], header: Header, max_pixels: u64) -> Result<u64> {
    // The decoder trusts a chunk's stated length, and makes up the pixels that are missing.
    let contents = body(bytes).and_then(|body| body.get(4..)).ok_or(CUT_SHORT)?;
    chunks(contents).try_for_each(|chunk| chunk.map(drop))?;

    let bytes = trimmed(bytes);
    let (pixels, is_animated) = (header.size.pixels(), flags(bytes) & IS_ANIMATED != 0);
    let (size, [alpha, lossy, lossless]) = match find(bytes, b"ANMF") {
        Some(frame) if is_animated => animation_frame(frame)?,
        Some(_) => return Err(Error::undecodable(Format::WebP, "it is a still image with a frame of an animation")),
        None => (header.size, [b"ALPH", b"VP8 ", b"VP8L"].map(|name| find(bytes, name))),
    };
    let mut memory = whole::memory(header);
    if is_animated {
        // The canvas and the frame.
        memory += 4 * pixels + 4 * size.check("a frame of the image", max_pixels)?.pixels();
    }
    if let Some(stream) = lossy {
        memory += lossy_memory(stream, max_pixels)?;
    }
    if let Some(stream) = lossless {
        let with_alpha = if header.channels == 4 || is_animated { 0 } else { 4 * pixels };
        memory += with_alpha + vp8l::memory(stream.get(5..).ok_or(CUT_SHORT)?, size)?;
    }
    if let Some([method, stream @ ..]) = alpha {
        // Compressed alpha is the green channel of a lossless image.
        memory += size.pixels() + if method & 3 == 1 { 4 * size.pixels() + vp8l::memory(stream, size)? } else { 0 };
    }
    Ok(memory)
}

/// The size of an `ANMF` chunk's frame, and its alpha, lossy and lossless streams.
fn animation_frame(frame: &[u8]) -> Result<(Size, [Option<&[u8]>; 3])> {
    let (&[_, _, _, _, _, _, w0, w1, w2, h0, h1, h2, _, _, _, _], rest) = frame.split_first_chunk().ok_or(CUT_SHORT)?;
    let size = Size::new(u32::from_le_bytes([w0, w1, w2, 0]) + 1, u32::from_le_bytes([h0, h1, h2, 0]) + 1);
    let mut chunks = chunks(rest);
    let mut next = || chunks.next().unwrap_or(Err(CUT_SHORT));
    let streams = match next()? {
        // The decoder takes whatever follows for a lossy stream.
        (b"ALPH", alpha) => [Some(alpha), Some(next()?.1), None],
        (b"VP8L", stream) => [None, None, Some(stream)],
        (_, stream) => [None, Some(stream), None],
    };
    Ok((size, streams))
}

/// The decoder goes by the size in the stream, and compares that with the header's only afterwards.
fn lossy_memory(stream: &[u8], max_pixels: u64) -> Result<u64> {
    let &[t0, t1, t2, _, _, _, w0, w1, h0, h1] = stream.first_chunk().ok_or(CUT_SHORT)?;
    let side = |bytes| u32::from(u16::from_le_bytes(bytes) & 0x3FFF);
    let size = Size::new(side([w0, w1]), side([h0, h1])).check("a frame of the image", max_pixels)?;
    if u32::from_le_bytes([t0, t1, t2, 0]) as usize >> 5 > stream.len() {
        return Err(CUT_SHORT);
    }
    // A macroblock has 384 samples, and its modes in a vector that doubles. So has the stream, which is then copied.
    let macroblocks = u64::from(size.width.div_ceil(16) + 1) * u64::from(size.height.div_ceil(16) + 1);
    Ok(macroblocks * (384 + 64) + 3 * stream.len() as u64)
}

fn flags(bytes: &[u8]) -> u8 {
    match chunks(bytes.get(12..).unwrap_or_default()).next() {
        Some(Ok((b"VP8X", &[flags, ..]))) => flags,
        _ => 0,
    }
}

/// The first whole chunk of a file that has this name.
fn find<'a>(bytes: &'a [u8], wanted: &[u8; 4]) -> Option<&'a [u8]> {
    chunks(bytes.get(12..)?).flatten().find(|(name, _)| name == wanted).map(|(_, body)| body)
}

fn chunks(mut rest: &[u8]) -> impl Iterator<Item = Result<Chunk<'_>>> {
    iter::from_fn(move || {
        let (name, body) = (&rest.get(..8)?[..4], body(rest));
        rest = body.and_then(|body| rest.get(8 + body.len().next_multiple_of(2)..)).unwrap_or_default();
        Some(body.map(|body| (name, body)).ok_or(CUT_SHORT))
    })
}

fn body(chunk: &[u8]) -> Option<&[u8]> {
    let (length, rest) = chunk.get(4..)?.split_first_chunk()?;
    rest.get(..u32::from_le_bytes(*length) as usize)
}
