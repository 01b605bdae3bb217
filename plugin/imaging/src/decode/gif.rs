//! What the GIF decoder will allocate, from the blocks before the first frame's pixels.

use super::{Header, whole};
use crate::{Format, Limits, Result, Size};

/// The LZW decoder's tables and buffer.
const TABLES: u64 = 64 << 10;

pub(super) fn header(bytes: &[u8], limits: Limits) -> Result<Header> {
    // The decoder keeps a colour profile and an XMP packet, in vectors that double.
    let metadata = first_frame(bytes).map_or(bytes.len(), |(start, _)| start);
    limits.take(TABLES + 3 * metadata as u64, "read the GIF header")?;
    whole::header(bytes, Format::Gif)
}

/// A frame has a size of its own, which the header does not show.
pub(super) fn memory(bytes: &[u8], header: Header, max_pixels: u64) -> Result<u64> {
    let frame = match first_frame(bytes) {
        Some((_, frame)) if frame.pixels() > 0 => frame.check("a frame of the image", max_pixels)?.pixels(),
        _ => 0,
    };
    // Its palette indices, and then its colours.
    Ok(whole::memory(header) + frame * (1 + 4))
}

/// The offset of the first image descriptor, and the size that it gives.
fn first_frame(bytes: &[u8]) -> Option<(usize, Size)> {
    let flags = *bytes.get(10)?;
    let mut at = 13 + if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    loop {
        match *bytes.get(at..)? {
            [b',', _, _, _, _, w0, w1, h0, h1, ..] => {
                return Some((at, Size::new(u16::from_le_bytes([w0, w1]).into(), u16::from_le_bytes([h0, h1]).into())));
            }
            // An extension has a label, and then blocks that each start with their length, up to an empty one.
            [b'!', ..] => {
                at += 2;
                while let length @ 1.. = *bytes.get(at)? {
                    at += 1 + usize::from(length);
                }
                at += 1;
            }
            _ => return None,
        }
    }
}
