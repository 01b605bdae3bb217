//! From a file, or from a microphone's samples, to one channel at the rate that a model takes.

use std::io::{Cursor, ErrorKind};

use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::common::Limit;
use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatOptions, FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};
use symphonia::core::meta::MetadataOptions;

use crate::Permit;
use crate::error::{Error, Result, error};
use crate::format::{FORMATS, Format};
use crate::resample::{Recording, check_rate};

/// For the decoders' tables and one packet. The largest, of FLAC, has 65,535 samples in each of 8 channels.
const DECODER_BYTES: usize = 16 << 20;
const MAX_CHANNELS: usize = 64;
/// What an encoder pads a stream's end with, at most. More than this is another stream that was appended.
const MAX_PADDING_FRAMES: u64 = 4608;
/// How much shorter than its stated length a sound may be.
const MAX_MISSING_SECONDS: f64 = 0.05;

/// The mean of a file's channels, at `rate` samples a second and between -1 and 1.
pub fn decode(file: &[u8], rate: u32, permit: Permit) -> Result<Vec<f32>> {
    check_rate(rate)?;
    let format = Format::of(file)?;
    // For a mended copy, and for the tags and pictures.
    permit(DECODER_BYTES + 2 * file.len())?;
    let bytes = Cursor::new(format.mend(file));
    // Given the means, the library guesses an MP3's length from its first frames, and drops whatever lies beyond.
    let source: Box<dyn MediaSource> =
        if format == Format::Mp3 { Box::new(ReadOnlySource::new(bytes)) } else { Box::new(bytes) };
    let source = MediaSourceStream::new(source, Default::default());
    let tags =
        MetadataOptions::default().limit_visual_bytes(Limit::Maximum(0)).limit_tag_bytes(Limit::Maximum(file.len()));
    let reader = symphonia::default::get_probe().probe(&Hint::new(), source, FormatOptions::default(), tags);
    let mut reader = reader.map_err(|cause| error!(BadSound, "the {format} file cannot be read: {cause}"))?;

    let mut track = Track::open(&*reader)?;
    let (mut recording, mut frames, mut stated) = (Recording::new(rate), Vec::<f32>::new(), track.seconds);
    loop {
        permit(0)?;
        let seconds = recording.seconds();
        let damaged = |cause| error!(BadSound, "the {format} file is damaged after {seconds:.1} s: {cause}");
        let mut packet = match reader.next_packet() {
            Ok(Some(packet)) if packet.track_id == track.id => packet,
            Ok(Some(_)) => continue,
            Ok(None) => break,
            Err(Failure::IoError(cause)) if cause.kind() == ErrorKind::UnexpectedEof => break,
            // Another Ogg stream follows.
            Err(Failure::ResetRequired) => {
                track = Track::open(&*reader)?;
                stated += track.seconds;
                continue;
            }
            Err(cause) => return Err(damaged(cause)),
        };
        track.padding = track.padding.saturating_add(packet.trim_end.get());
        if track.padding > MAX_PADDING_FRAMES && format == Format::Mp3 {
            packet.trim_end = Default::default();
        }
        let sound = track.decoder.decode(&packet).map_err(damaged)?;
        sound.copy_to_vec_interleaved(&mut frames);
        recording.push(&frames, sound.spec().channels().count(), sound.spec().rate(), permit).map_err(blame_file)?;
    }
    let samples = recording.finish(permit)?;
    match samples.len() as f64 / f64::from(rate) {
        0.0 => Err(error!(BadSound, "the {format} file has no samples")),
        seconds if seconds + MAX_MISSING_SECONDS < stated => Err(error!(
            BadSound,
            "the {format} file is cut short or damaged: it has {seconds:.1} of the {stated:.1} s that it states"
        )),
        _ => Ok(samples),
    }
}

/// The same for little-endian `f32` samples, of `channels` in turn, at `source_rate`.
pub fn from_samples(bytes: &[u8], channels: usize, source_rate: u32, rate: u32, permit: Permit) -> Result<Vec<f32>> {
    const FRAMES_AT_A_TIME: usize = 4096;
    check_rate(rate).and(check_rate(source_rate))?;
    if !(1..=MAX_CHANNELS).contains(&channels) || !bytes.len().is_multiple_of(channels * size_of::<f32>()) {
        let len = bytes.len();
        return Err(error!(
            InvalidArgument,
            "{len} bytes are not whole frames of {channels} channels, from 1 to {MAX_CHANNELS}"
        ));
    }
    let mut recording = Recording::new(rate);
    permit(FRAMES_AT_A_TIME * channels * size_of::<f32>())?;
    for piece in bytes.as_chunks().0.chunks(FRAMES_AT_A_TIME * channels) {
        let frames: Vec<f32> = piece.iter().map(|&sample| f32::from_le_bytes(sample)).collect();
        recording.push(&frames, channels, source_rate, permit)?;
    }
    recording.finish(permit)
}

fn blame_file(error: Error) -> Error {
    if let Error::InvalidArgument(message) = error { Error::BadSound(message) } else { error }
}

struct Track {
    id: u32,
    decoder: Box<dyn AudioDecoder>,
    /// 0 if the file does not say.
    seconds: f64,
    /// The frames that have been dropped as such.
    padding: u64,
}

impl Track {
    fn open(reader: &dyn FormatReader) -> Result<Self> {
        let (track, codec) = reader
            .default_track(TrackType::Audio)
            .and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?)))
            .ok_or_else(|| error!(BadSound, "the file has no sound in a known encoding: save it as {FORMATS}"))?;
        let channels = codec.channels.as_ref().map_or(1, |channels| channels.count());
        if channels > MAX_CHANNELS {
            return Err(error!(BadSound, "the file has {channels} channels, and may have at most {MAX_CHANNELS}"));
        }
        codec.sample_rate.map(check_rate).transpose().map_err(blame_file)?;
        let decoder = symphonia::default::get_codecs()
            .make_audio_decoder(codec, &AudioDecoderOptions::default())
            .map_err(|cause| error!(BadSound, "the sound cannot be decoded ({cause}): save it as {FORMATS}"))?;
        let seconds = track.num_frames.zip(codec.sample_rate).map(|(frames, rate)| frames as f64 / f64::from(rate));
        Ok(Self { id: track.id, decoder, seconds: seconds.unwrap_or(0.0), padding: 0 })
    }
}
