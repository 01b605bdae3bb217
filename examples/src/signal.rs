//! Samples from a WAV file, bare 16-bit sound or a table, read as they arrive.

use std::io::{BufRead, Cursor, Read};

use anyhow::{Context, Result, ensure};
use audioadapter_sample::sample::{ALAW, BytesSample, F64_LE, I24_LE, MULAW, RawSample};
use wasmedge_tract_guest::streaming::{Prediction, Stream, StreamOptions};
use wasmedge_tract_guest::{Session, TensorInfo};
use waveadapter::SampleFormat;

use crate::table::{Table, TableOptions};
use crate::wav::{self, Wav};

/// Bytes of sound in a push.
const PIECE: usize = 4096;
/// A slower WAV file holds a sensor's readings. Most models that take sound as it is take at least this many samples.
const MIN_SOUND_RATE: u32 = 8000;
/// No model's audio features are fewer.
const MIN_FEATURES: usize = 10;

pub struct Signal {
    /// Samples a second, if the file says.
    pub rate: Option<u32>,
    channels: u32,
    body: Body,
}

enum Body {
    Sound { data: Box<dyn Read>, format: SampleFormat },
    Table(Table),
}

impl Signal {
    /// A WAV file, or else a table.
    pub fn open(mut input: Box<dyn BufRead>, options: &TableOptions) -> Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(4).read_to_end(&mut start)?;
        let (is_wav, input) = (wav::is_wav(&start), Box::new(Cursor::new(start).chain(input)));
        if is_wav {
            let Wav { rate, channels, format, data } = Wav::open(input)?;
            return Ok(Self { rate: Some(rate), channels, body: Body::Sound { data, format } });
        }
        let table = Table::open(input, options)?;
        Ok(Self { rate: None, channels: table.columns() as u32, body: Body::Table(table) })
    }

    /// One channel of 16-bit sound with no header.
    pub fn bare(input: Box<dyn BufRead>) -> Self {
        Self { rate: None, channels: 1, body: Body::Sound { data: input, format: SampleFormat::I16 } }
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
        let (data, format) = match self.body {
            Body::Sound { data, format } => (data, format),
            Body::Table(mut table) => {
                let stream = options.open(session).with_context(opened)?;
                return pump(stream, || table.next_row(), &mut each);
            }
        };
        let mut pieces = Pieces { data, sample_bytes: format.bytes_per_sample() * channels as usize, rest: Vec::new() };
        // The host converts samples far faster than an interpreted guest, so they go to it in the file's own type
        // where it knows that type.
        let full_scale = |level: f32| options.clone().scale(scale / level);
        let next: fn(&mut Pieces) -> _ = match format {
            SampleFormat::U8 => {
                let stream = full_scale(128.0).offset(128.0).open(session).with_context(opened)?;
                return pump(stream, || pieces.next(), &mut each);
            }
            SampleFormat::I16 => {
                let stream = full_scale(32768.0).open(session).with_context(opened)?;
                return pump(stream, || pieces.cast::<i16>(), &mut each);
            }
            SampleFormat::I24_4 | SampleFormat::I32 => {
                let stream = full_scale(2f32.powi(31)).open(session).with_context(opened)?;
                return pump(stream, || pieces.cast::<i32>(), &mut each);
            }
            SampleFormat::F32 => Pieces::cast::<f32>,
            SampleFormat::F64 => Pieces::decode::<F64_LE>,
            SampleFormat::I24_3 => Pieces::decode::<I24_LE>,
            SampleFormat::ALAW => Pieces::decode::<ALAW>,
            SampleFormat::MULAW => Pieces::decode::<MULAW>,
        };
        pump(options.open(session).with_context(opened)?, || next(&mut pieces), &mut each)
    }

    /// A stream fills a flat input with whatever it is given, so samples of sound could pass for features, or two
    /// channels for one, and get plausible scores.
    pub fn check_waveform(&self, input: &TensorInfo) -> Result<()> {
        let (Body::Sound { .. }, Some(shape)) = (&self.body, &input.shape) else { return Ok(()) };
        let (rate, channels) = (self.rate.unwrap_or(MIN_SOUND_RATE), self.channels as usize);
        let is_time_by_channels = matches!(shape[..], [_, _, Some(last)] | [_, Some(last)] if last == channels);
        if rate < MIN_SOUND_RATE || is_time_by_channels {
            return Ok(());
        }
        let longest = shape.iter().flatten().copied().max().unwrap_or(0);
        ensure!(
            !(MIN_FEATURES..MIN_SOUND_RATE as usize).contains(&longest),
            "the model's input, {input}, is short for sound and may take features: \
             pass --bands or --mfcc (or --micro-speech) as it was trained, or --waveform if it does take samples"
        );
        let has_channel_axis = shape.contains(&Some(channels)) || shape.len() > 2 && shape[1..].contains(&None);
        ensure!(
            channels == 1 || has_channel_axis,
            "the sound has {channels} channels, and the model's input, {input}, has no axis for them: \
             save it as mono, or pass --waveform to interleave them"
        );
        Ok(())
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

    fn decode<S: BytesSample + RawSample>(&mut self) -> Result<Option<Vec<f32>>> {
        let sample = |bytes: &[u8]| S::from_slice(bytes).to_scaled_float::<f32>();
        Ok(self.next()?.map(|piece| piece.chunks_exact(S::BYTES_PER_SAMPLE).map(sample).collect()))
    }
}
