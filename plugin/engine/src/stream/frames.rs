//! From pushed samples to the frames that the model reads: the samples themselves, or their audio features.

use std::ops::Range;

use super::StreamOptions;
use super::features::Extractor;
use super::queue::Queue;
use crate::budget::Budget;
use crate::error::{Result, ensure};
use crate::executor::Context;
use crate::tensor::{DType, Element, with_type};

/// Bounds the time that one frame of features takes, since the deadline is checked only between them.
const MAX_AUDIO_CHANNELS: usize = 256;

pub(super) struct Frames {
    samples: Queue,
    sample_type: DType,
    offset: f64,
    scale: f64,
    /// Features are computed when they are first read, and kept while windows overlap them.
    features: Option<(Extractor, Queue)>,
}

impl Frames {
    pub fn new(options: &StreamOptions, budget: &Budget) -> Result<Self> {
        let StreamOptions { sample_type, channels, offset, scale, .. } = *options;
        let is_narrow = sample_type.is_integer() && sample_type.size() <= 4;
        ensure!(
            is_narrow || sample_type == DType::F32,
            WrongType,
            "samples are float32 or integers of 8 to 32 bits, not {sample_type}"
        );
        ensure!(channels > 0, InvalidArgument, "a sample needs at least one channel");
        ensure!(
            offset.is_finite() && scale.is_normal(),
            InvalidArgument,
            "samples cannot have an offset of {offset} and a scale of {scale}"
        );
        let can_mix = options.features.is_none() || channels <= MAX_AUDIO_CHANNELS;
        ensure!(can_mix, InvalidArgument, "sound has at most {MAX_AUDIO_CHANNELS} channels, not {channels}");
        let extractor = options.features.map(|features| Extractor::new(features, budget)).transpose()?;
        Ok(Self {
            samples: Queue::new(channels, budget),
            sample_type,
            offset: offset.into(),
            scale: scale.into(),
            features: extractor.zip(options.features.map(|features| Queue::new(features.width(), budget))),
        })
    }

    /// The values in a frame.
    pub fn width(&self) -> usize {
        self.features.as_ref().map_or(self.samples.width(), |(_, frames)| frames.width())
    }

    /// How many samples have been pushed.
    pub fn samples(&self) -> u64 {
        self.samples.end()
    }

    /// How many whole frames those make.
    pub fn count(&self) -> u64 {
        let (window, hop) = self.framing();
        self.samples().checked_sub(window).map_or(0, |spare| spare / hop + 1)
    }

    /// The samples that some frames are made of.
    pub fn span(&self, frames: Range<u64>) -> Range<u64> {
        let (window, hop) = self.framing();
        frames.start.saturating_mul(hop)
            ..frames.end.checked_sub(1).map_or(0, |last| last.saturating_mul(hop).saturating_add(window))
    }

    fn framing(&self) -> (u64, u64) {
        self.features
            .as_ref()
            .map_or((1, 1), |(extractor, _)| (extractor.options.window as u64, extractor.options.hop as u64))
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let (dtype, channels, offset, scale) = (self.sample_type, self.samples.width(), self.offset, self.scale);
        ensure!(
            bytes.len().is_multiple_of(dtype.size() * channels),
            WrongSize,
            "{} bytes are not a whole number of samples of {channels} {dtype} channels",
            bytes.len()
        );
        with_type!(dtype, T in [f32, i8, u8, i16, u16, i32, u32] => {
            let values = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
            self.samples.extend(values.map(|value| (value.to_f64() - offset) * scale))
        })
    }

    /// The values of some frames. Samples that have not been pushed count as 0.
    pub fn read(&mut self, cx: &Context, wanted: Range<u64>) -> Result<impl Iterator<Item = f64>> {
        let ((window, hop), channels) = (self.framing(), self.samples.width());
        let Some((extractor, frames)) = &mut self.features else { return Ok(self.samples.read(wanted)) };
        if frames.end() < wanted.start && !extractor.has_state() {
            frames.restart_at(wanted.start);
        }
        for frame in frames.end()..wanted.end {
            cx.check_deadline()?;
            let start = frame.saturating_mul(hop);
            let mut values = self.samples.read(start..start.saturating_add(window));
            let mono = (0..window).map(|_| values.by_ref().take(channels).sum::<f64>() / channels as f64);
            frames.extend(extractor.extract(mono).into_iter())?;
        }
        Ok(frames.read(wanted))
    }

    /// Forgets all that only the frames before `frame` need.
    pub fn discard_before(&mut self, frame: u64) {
        let next = self.features.as_mut().map_or(frame, |(extractor, frames)| {
            frames.discard_before(frame);
            if extractor.has_state() { frames.end() } else { frame.max(frames.end()) }
        });
        self.samples.discard_before(next.saturating_mul(self.framing().1));
    }

    pub fn clear(&mut self) {
        self.samples.restart_at(0);
        if let Some((extractor, frames)) = &mut self.features {
            extractor.reset();
            frames.restart_at(0);
        }
    }
}
