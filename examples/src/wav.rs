//! The samples of a WAV file, which may be arriving through a pipe.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use waveadapter::header::read_wav_header;
use waveadapter::{FmtChunk, SampleFormat};

/// Enough for cover art.
const MAX_HEADER_BYTES: usize = 16 << 20;

pub struct Wav {
    pub rate: u32,
    pub channels: u32,
    pub format: SampleFormat,
    pub data: Box<dyn Read>,
}

pub fn is_wav(start: &[u8]) -> bool {
    [b"RIFF", b"RF64", b"BW64"].iter().any(|tag| start.starts_with(*tag))
}

impl Wav {
    pub fn open(mut input: Box<dyn Read>) -> Result<Self> {
        // The parser seeks and a pipe cannot, so it gets what has arrived until that holds the whole header.
        let mut start = Vec::new();
        let header = loop {
            let mut piece = vec![0; start.len().max(4096)];
            let len = input.read(&mut piece)?;
            start.extend(&piece[..len]);
            match read_wav_header(Cursor::new(&start)) {
                Err(_) if len > 0 && start.len() < MAX_HEADER_BYTES => {}
                header => break header.context("cannot read the WAV file's header")?,
            }
        };
        let (fmt, rate) = (&header.fmt, header.fmt.sample_rate);
        // Valid bits come first in a sample, so an extensible file reads as a plain one of its samples' full width.
        let code = fmt.sub_format().map_or(fmt.format_code, |guid| u16::from_le_bytes([guid[0], guid[1]]));
        let format = FmtChunk { format_code: code, extension: None, ..fmt.clone() }.sample_format();
        let bits = fmt.bits_per_sample;
        let format = format.with_context(|| {
            format!("the WAV file has {bits}-bit samples in format {code:#06x}: save it as PCM of 16, 24 or 32 bits")
        })?;
        // Writers differ in which end they pad.
        ensure!(
            format != SampleFormat::I24_4 || fmt.is_extensible(),
            "the WAV file pads its 24-bit samples: save it with 16, 24 or 32 bits and no padding"
        );
        ensure!(rate > 0, "the WAV file has a sample rate of 0");

        // A recorder that writes to a pipe, or is cut off, never fills the size in.
        let is_open_ended = header.length_is_unknown() || header.data_length == 0 && header.chunks_after.is_empty();
        let mut start = Cursor::new(start);
        start.set_position(header.data_offset);
        let mut data = start.chain(input).take(if is_open_ended { u64::MAX } else { header.data_length });
        let mut first = [0];
        ensure!(data.read(&mut first)? > 0, "the WAV file has no samples");
        Ok(Self { rate, channels: fmt.channels.into(), format, data: Box::new(Cursor::new(first).chain(data)) })
    }
}
