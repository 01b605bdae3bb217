use super::Stream;
use crate::error::error;
use crate::sys::stream::{Handle, Options};
use crate::{Result, Session, TensorType};

/// How a signal reaches a model. Lengths count frames: samples, or with [`features`](Self::features), frames of those.
#[derive(Clone, Debug)]
#[must_use]
pub struct StreamOptions {
    pulsed: bool,
    step: u32,
    length: Option<u32>,
    time_axis: Option<u32>,
    channels: u32,
    offset: f32,
    scale: f32,
    input: String,
    outputs: Vec<String>,
    feedback: Vec<String>,
    features: Option<AudioFeatures>,
}

impl StreamOptions {
    /// Runs the whole model on the last window, every `hop` frames. It suits any model.
    pub fn window(hop: u32) -> Self {
        Self {
            pulsed: false,
            step: hop,
            length: None,
            time_axis: None,
            channels: 1,
            offset: 0.0,
            scale: 1.0,
            input: String::new(),
            outputs: Vec::new(),
            feedback: Vec::new(),
            features: None,
        }
    }

    /// Takes `pulse` frames at a time through a model that is convolutional along time, computing each frame once.
    /// There is a result for each frame of the model's output, as in one run over the whole signal.
    pub fn pulsed(pulse: u32) -> Self {
        Self { pulsed: true, ..Self::window(pulse) }
    }

    /// The frames in a window, for a model that takes any number.
    pub fn length(self, frames: u32) -> Self {
        Self { length: Some(frames), ..self }
    }

    /// The input's axis that is time. The default is the one that leaves a frame's worth of values when taken away.
    pub fn time_axis(self, axis: u32) -> Self {
        Self { time_axis: Some(axis), ..self }
    }

    /// The values in each sample, such as 3 for an accelerometer. The default is 1.
    pub fn channels(self, channels: u32) -> Self {
        Self { channels, ..self }
    }

    /// Is subtracted from each sample before it is scaled, such as 128 for unsigned 8-bit sound.
    pub fn offset(self, offset: f32) -> Self {
        Self { offset, ..self }
    }

    /// Multiplies each sample, such as by 1/32768 for 16-bit sound. The host then quantises it if the model needs that.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Gives the model audio features in place of samples. Several channels are averaged into one.
    pub fn features(self, features: AudioFeatures) -> Self {
        Self { features: Some(features), ..self }
    }

    /// The input that takes the signal. The default is the one that is neither fed nor fed back.
    pub fn input(self, name: impl Into<String>) -> Self {
        Self { input: name.into(), ..self }
    }

    /// Adds a tensor to each result. Without any, a result holds the model's outputs that are not fed back.
    pub fn output(mut self, name: impl Into<String>) -> Self {
        self.outputs.push(name.into());
        self
    }

    /// Gives an input the value that an output had in the run before, for a model that exposes its state. It starts
    /// as whatever the session has been fed, or else as zeros.
    pub fn feed_back(mut self, output: impl Into<String>, input: impl Into<String>) -> Self {
        self.feedback.extend([output.into(), input.into()]);
        self
    }

    /// Opens a stream of `f32`, or of integers of 8 to 32 bits.
    ///
    /// It has its own state, and a copy of the session's other inputs as they are now. The session stays free for
    /// other runs and other streams, and may be dropped.
    pub fn open<T: TensorType>(&self, session: &Session) -> Result<Stream<T>> {
        // To the host, 0 asks for the default.
        if self.channels == 0 || self.scale == 0.0 || self.length == Some(0) {
            return Err(error!(InvalidArgument, "a stream's channels, scale and length cannot be 0"));
        }
        let (length, time_axis) = (self.length.unwrap_or(0), self.time_axis.map_or(0, |axis| axis.saturating_add(1)));
        let (offset, scale) = (self.offset.to_bits(), self.scale.to_bits());
        let options = Options {
            signal: [self.pulsed.into(), self.step, length, time_axis, T::val(), self.channels, offset, scale],
            input: &self.input,
            outputs: &self.outputs,
            feedback: &self.feedback,
            features: self.features.map(AudioFeatures::words).unwrap_or_default(),
        };
        Stream::new(Handle::new(session.handle()?.0, options)?)
    }
}

/// Log-mel or MFCC frames as `tf.signal` computes them, or the micro-speech front end's. Use the settings that the
/// model was trained with.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AudioFeatures {
    sample_rate: u32,
    window: u32,
    hop: u32,
    fft_length: u32,
    bands: u32,
    kind: Kind,
    frequencies: [f32; 2],
    power: bool,
    log_offset: f32,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    LogMel,
    Mfcc { coefficients: u32 },
    MicroSpeech,
}

impl AudioFeatures {
    /// Frames of so many log-mel bands, for sound at this many samples a second.
    pub fn log_mel(sample_rate: u32, bands: u32) -> Self {
        Self {
            sample_rate,
            window: sample_rate / 40,
            hop: sample_rate / 100,
            fft_length: 0,
            bands,
            kind: Kind::LogMel,
            frequencies: [125.0, 3800.0],
            power: false,
            log_offset: 1e-6,
        }
    }

    /// Frames of so many cepstral coefficients, by default from 40 bands.
    pub fn mfcc(sample_rate: u32, coefficients: u32) -> Self {
        Self { kind: Kind::Mfcc { coefficients }, ..Self::log_mel(sample_rate, 40) }
    }

    /// The frames of TensorFlow's micro-speech front end, which wake-word models take, for samples from -1 to 1.
    ///
    /// Its defaults are its own: 40 bands from 125 to 7500 Hz, over 30 ms, every 20 ms. Only those can be changed.
    pub fn micro_speech(sample_rate: u32) -> Self {
        let samples = |ms: u64| (u64::from(sample_rate) * ms / 1000) as u32;
        let features = Self { kind: Kind::MicroSpeech, ..Self::log_mel(sample_rate, 40) };
        features.window(samples(30)).hop(samples(20)).frequencies(125.0, 7500.0)
    }

    /// The samples in a frame. The default is 25 ms.
    pub fn window(self, samples: u32) -> Self {
        Self { window: samples, ..self }
    }

    /// The samples from one frame to the next. The default is 10 ms.
    pub fn hop(self, samples: u32) -> Self {
        Self { hop: samples, ..self }
    }

    /// The length of the transform. The default is the first power of two that holds the window.
    pub fn fft_length(self, samples: u32) -> Self {
        Self { fft_length: samples, ..self }
    }

    /// The number of mel bands.
    pub fn bands(self, bands: u32) -> Self {
        Self { bands, ..self }
    }

    /// The lower edge of the first band and the upper edge of the last. The default is `tf.signal`'s, 125 to 3800 Hz.
    pub fn frequencies(self, lowest: f32, highest: f32) -> Self {
        Self { frequencies: [lowest, highest], ..self }
    }

    /// Whether the bands sum the spectrum's squares. The default is its magnitudes.
    pub fn power(self, power: bool) -> Self {
        Self { power, ..self }
    }

    /// Is added before the logarithm. The default is 1e-6.
    pub fn log_offset(self, log_offset: f32) -> Self {
        Self { log_offset, ..self }
    }

    pub(crate) fn sample_rate(self) -> u32 {
        self.sample_rate
    }

    /// The values in a frame.
    pub(crate) fn width(self) -> u32 {
        if let Kind::Mfcc { coefficients } = self.kind { coefficients } else { self.bands }
    }

    fn words(self) -> [u32; 11] {
        let Self { window, hop, fft_length, bands, frequencies: [lowest, highest], .. } = self;
        let (kind, coefficients) = match self.kind {
            Kind::LogMel => (1, 0),
            Kind::Mfcc { coefficients } => (2, coefficients),
            Kind::MicroSpeech => (3, 0),
        };
        let [rate, lowest, highest, log_offset] =
            [self.sample_rate as f32, lowest, highest, self.log_offset].map(f32::to_bits);
        [kind, rate, window, hop, fft_length, bands, coefficients, lowest, highest, self.power.into(), log_offset]
    }
}
