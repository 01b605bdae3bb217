//! A file's pixels as they are stored, for TensorFlow's decoding operators.

use std::cell::Cell;

use crate::decode::{Header, Request};
use crate::{Error, Format, Limits, Result, Size, Source};

/// A file whose header has been read. It decodes at full size, and ignores the EXIF orientation.
pub struct Decoder<'a> {
    file: &'a [u8],
    header: Header,
    channels: usize,
    memory: usize,
}

impl<'a> Decoder<'a> {
    /// `channels` is 1 (grey), 2 (grey and alpha), 3 (RGB), 4 (RGBA), or 0 for as many as the file has.
    /// Fails if decoding could take more than `max_bytes`, and takes no more than that to find out.
    pub fn new(file: &'a [u8], channels: usize, max_bytes: usize) -> Result<Self> {
        if channels > 4 {
            return Err(Error::Channels(channels));
        }
        let total = Cell::new(0usize);
        let reserve = |bytes| {
            total.set(total.get().saturating_add(bytes));
            let excess = || format!("{} bytes would pass the memory limit of {max_bytes} bytes", total.get());
            if total.get() <= max_bytes { Ok(()) } else { Err(excess()) }
        };
        let limits = Limits { max_pixels: u64::MAX, reserve: &reserve };
        let source = Source::Encoded(file);
        let header = source.header(false, limits)?;
        let pixels = header.size.check("the image", u64::MAX)?.pixels();
        let channels = if channels == 0 { header.channels } else { channels };
        let memory = source.memory(header, Request { channels, ..Request::new(limits) })? + pixels * channels as u64;
        limits.take(memory, format_args!("decode the {header}"))?;
        Ok(Self { file, header, channels, memory: total.get() })
    }

    pub fn format(&self) -> Option<Format> {
        self.header.format
    }

    pub fn size(&self) -> Size {
        self.header.size
    }

    pub fn channels(&self) -> usize {
        self.channels
    }

    /// A bound on the bytes that [`decode`](Self::decode) takes, its result included.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Interleaved 8-bit levels, from the top row down. An animation gives its first frame.
    pub fn decode(&self) -> Result<Vec<u8>> {
        let request = Request { channels: self.channels, ..Request::new(Limits::pixels(u64::MAX)) };
        Source::Encoded(self.file).decode(self.header, request, |rows| {
            let mut pixels = vec![0; self.size().pixels() as usize * self.channels];
            rows.read(&mut pixels).map(|()| pixels)
        })
    }
}
