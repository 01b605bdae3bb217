//! Samples from a WAV file, bare 16-bit sound or a table, read as they arrive.

use std::io::{self, BufRead, Cursor, Read};

use anyhow::{Context, Result, ensure};
use hound::{SampleFormat, WavReader};
use wasmedge_tract_guest::Session;
use wasmedge_tract_guest::streaming::{Prediction, Stream, StreamOptions};

use crate::table::{Table, TableOptions};

/// Bytes of sound in a push.
const PIECE: usize = 4096;

pub struct Signal {
    /// Samples a second, if the file says.
    pub rate: Option<u32>,
    channels: u32,
    body: Body,
}

enum Body {
    /// Little-endian samples of so many bytes each.
    Sound {
        data: Box<dyn Read>,
        bytes: usize,
        is_float: bool,
    },
    Table(Table),
}

impl Signal {
    /// A WAV file, or else a table.
    pub fn open(mut input: Box<dyn BufRead>, options: &TableOptions) -> Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(4).read_to_end(&mut start)?;
        let (is_wav, input) = (start == b"RIFF", Cursor::new(start).chain(input));
        if !is_wav {
            let table = Table::open(Box::new(input), options)?;
            return Ok(Self { rate: None, channels: table.columns() as u32, body: Body::Table(table) });
        }
        let wav = WavReader::new(Header { input, last_word: 0 }).context("cannot read the WAV file's header")?;
        let (spec, bytes) = (wav.spec(), usize::from(wav.spec().bits_per_sample).div_ceil(8));
        ensure!(
            (1..=4).contains(&bytes),
            "the WAV file has samples of {} bits, and 32 is the most",
            spec.bits_per_sample
        );
        let len = u64::from(wav.len()) * bytes as u64;
        let Header { input, last_word: stated_len } = wav.into_inner();
        ensure!(
            len == u64::from(stated_len),
            "the WAV file pads its {}-bit samples: save it with 16, 24 or 32 bits and no padding",
            spec.bits_per_sample
        );
        let is_float = spec.sample_format == SampleFormat::Float;
        let body = Body::Sound { data: Box::new(input.take(len)), bytes, is_float };
        Ok(Self { rate: Some(spec.sample_rate), channels: spec.channels.into(), body })
    }

    /// One channel of 16-bit sound with no header.
    pub fn bare(input: Box<dyn BufRead>) -> Self {
        Self { rate: None, channels: 1, body: Body::Sound { data: input, bytes: 2, is_float: false } }
    }

    /// Streams all of it through a model. Sound runs from -1 to 1 before `scale` multiplies it.
    pub fn play(
        self,
        session: &Session,
        options: StreamOptions,
        scale: f32,
        mut each: impl FnMut(Prediction) -> Result<()>,
    ) -> Result<()> {
        let channels = self.channels;
        let options = options.channels(channels).scale(scale);
        let opened = || format!("cannot stream {channels} channel(s) through the model");
        let (data, bytes, is_float) = match self.body {
            Body::Sound { data, bytes, is_float } => (data, bytes, is_float),
            Body::Table(mut table) => {
                let stream = options.open(session).with_context(opened)?;
                return pump(stream, || table.next_row(), &mut each);
            }
        };
        let mut pieces = Pieces { data, sample_bytes: bytes * channels as usize, rest: Vec::new() };
        // The host converts samples far faster than an interpreted guest, so they go to it in the file's own type.
        let full_scale = |level: f32| options.clone().scale(scale / level);
        match (bytes, is_float) {
            (1, _) => {
                pump(full_scale(128.0).offset(128.0).open(session).with_context(opened)?, || pieces.next(), &mut each)
            }
            (2, _) => pump(full_scale(32768.0).open(session).with_context(opened)?, || pieces.cast::<i16>(), &mut each),
            (3, _) => {
                let widen = |piece: Vec<u8>| {
                    piece.as_chunks().0.iter().map(|&[a, b, c]| i32::from_le_bytes([0, a, b, c])).collect()
                };
                pump(
                    full_scale(2f32.powi(31)).open(session).with_context(opened)?,
                    || Ok(pieces.next()?.map(widen)),
                    &mut each,
                )
            }
            (_, false) => {
                pump(full_scale(2f32.powi(31)).open(session).with_context(opened)?, || pieces.cast::<i32>(), &mut each)
            }
            (_, true) => pump(options.open(session).with_context(opened)?, || pieces.cast::<f32>(), &mut each),
        }
    }
}

fn pump<T: wasmedge_tract_guest::TensorType>(
    mut stream: Stream<T>,
    mut next: impl FnMut() -> Result<Option<Vec<T>>>,
    each: &mut dyn FnMut(Prediction) -> Result<()>,
) -> Result<()> {
    while let Some(samples) = next()? {
        stream.push(&samples)?;
        stream.results().try_for_each(|result| each(result?))?;
    }
    stream.flush()?;
    stream.results().try_for_each(|result| each(result?))
}

/// A WAV header ends in the samples' size in bytes, which `hound` keeps to itself.
struct Header<R> {
    input: R,
    last_word: u32,
}

impl<R: Read> Read for Header<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.last_word = buffer[..len].iter().fold(self.last_word, |word, &byte| word >> 8 | u32::from(byte) << 24);
        Ok(len)
    }
}

/// Whatever whole samples each read brings, so that live sound is not kept waiting.
struct Pieces {
    data: Box<dyn Read>,
    sample_bytes: usize,
    rest: Vec<u8>,
}

impl Pieces {
    fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let mut piece = vec![0; PIECE];
        let len = self.data.read(&mut piece)?;
        ensure!(len > 0 || self.rest.is_empty(), "the sound ends in the middle of a sample");
        let mut piece = [&self.rest, &piece[..len]].concat();
        self.rest = piece.split_off(piece.len() - piece.len() % self.sample_bytes);
        Ok((len > 0).then_some(piece))
    }

    fn cast<T: bytemuck::Pod>(&mut self) -> Result<Option<Vec<T>>> {
        Ok(self.next()?.map(|piece| bytemuck::pod_collect_to_vec(&piece)))
    }
}
