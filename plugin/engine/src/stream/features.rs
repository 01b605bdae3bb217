//! Audio features: log-mel and MFCC frames as `tf.signal` computes them, or the micro-speech front end's.

use std::f64::consts::PI;
use std::sync::Arc;

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::micro_speech::MicroSpeech;
use crate::budget::{Budget, Reservation};
use crate::error::{Result, ensure};

const MAX_FFT_LENGTH: usize = 1 << 16;
const MAX_BANDS: usize = 512;

/// Lengths are in samples, and frequencies in hertz.
#[derive(Clone, Copy, Debug)]
pub struct AudioFeatures {
    pub sample_rate: f32,
    pub window: usize,
    pub hop: usize,
    /// By default, the first power of two that holds the window.
    pub fft_length: Option<usize>,
    pub bands: usize,
    /// The lower edge of the first band, and the upper edge of the last.
    pub frequencies: [f32; 2],
    /// Whether the bands sum the spectrum's squares, not its magnitudes.
    pub power: bool,
    /// Added before the logarithm, so that silence stays finite.
    pub log_offset: f32,
    /// How many cepstral coefficients make a frame. With none, it is the log-mel bands.
    pub coefficients: Option<usize>,
    /// Whether the bands are those of TensorFlow's micro-speech front end, which has its own logarithm.
    pub micro_speech: bool,
}

impl AudioFeatures {
    /// The values in one frame.
    pub(super) fn width(&self) -> usize {
        self.coefficients.unwrap_or(self.bands)
    }

    /// The length of the transform, if the options make sense together.
    fn check(&self) -> Result<usize> {
        let Self { sample_rate, window, hop, bands, frequencies: [lowest, highest], log_offset, .. } = *self;
        let fft_length = self.fft_length.unwrap_or(window.min(MAX_FFT_LENGTH).next_power_of_two());
        ensure!(hop > 0, InvalidArgument, "the hop between audio frames cannot be 0");
        ensure!(
            2 <= window && window <= fft_length && fft_length <= MAX_FFT_LENGTH,
            InvalidArgument,
            "an audio window of {window} samples must lie between 2 and the FFT's length, {fft_length}, which is at most {MAX_FFT_LENGTH}"
        );
        ensure!(
            (1..=MAX_BANDS).contains(&bands),
            InvalidArgument,
            "{bands} mel bands are not between 1 and {MAX_BANDS}"
        );
        ensure!(
            (1..=bands).contains(&self.width()),
            InvalidArgument,
            "{bands} mel bands cannot give {} coefficients",
            self.width()
        );
        ensure!(
            0.0 <= lowest && lowest < highest && highest <= sample_rate / 2.0 && sample_rate.is_finite(),
            InvalidArgument,
            "mel bands from {lowest} to {highest} Hz do not lie between 0 and half the sample rate of {sample_rate} Hz"
        );
        ensure!(
            log_offset > 0.0 && log_offset.is_finite(),
            InvalidArgument,
            "the log offset must be above 0, not {log_offset}"
        );
        Ok(fft_length)
    }
}

pub(super) struct Extractor {
    pub options: AudioFeatures,
    method: Method,
    _memory: Reservation,
}

enum Method {
    LogMel(Box<LogMel>),
    MicroSpeech(Box<MicroSpeech>),
}

impl Extractor {
    pub fn new(options: AudioFeatures, budget: &Budget) -> Result<Self> {
        let fft_length = options.check()?;
        // The transform's tables and buffers, at their largest for a prime length, and the cosines.
        let memory = budget.reserve(fft_length * 256 + options.bands * options.width() * size_of::<f64>())?;
        let method = match options.micro_speech {
            true => Method::MicroSpeech(Box::new(MicroSpeech::new(&options, fft_length)?)),
            false => Method::LogMel(Box::new(LogMel::new(options, fft_length))),
        };
        Ok(Self { options, method, _memory: memory })
    }

    /// Whether a frame depends on all before it, so that none may be left out.
    pub fn has_state(&self) -> bool {
        self.options.micro_speech
    }

    pub fn reset(&mut self) {
        if let Method::MicroSpeech(front_end) = &mut self.method {
            front_end.reset();
        }
    }

    /// One frame, from a window of mono samples.
    pub fn extract(&mut self, samples: impl Iterator<Item = f64>) -> Vec<f64> {
        match &mut self.method {
            Method::LogMel(log_mel) => log_mel.extract(samples),
            Method::MicroSpeech(front_end) => front_end.extract(samples),
        }
    }
}

/// A triangular filter over some of the spectrum's bins.
struct Band {
    first_bin: usize,
    weights: Vec<f32>,
}

struct LogMel {
    options: AudioFeatures,
    taper: Vec<f32>,
    fft: Arc<dyn Fft<f32>>,
    bands: Vec<Band>,
    /// A row for each coefficient.
    cosines: Vec<Vec<f64>>,
    spectrum: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

impl LogMel {
    fn new(options: AudioFeatures, fft_length: usize) -> Self {
        let fft = FftPlanner::new().plan_fft_forward(fft_length);
        Self {
            options,
            taper: hann(options.window),
            bands: mel_bands(&options, fft_length / 2 + 1),
            cosines: (0..options.coefficients.unwrap_or(0)).map(|row| cosine_row(row, options.bands)).collect(),
            spectrum: vec![Complex32::ZERO; fft_length],
            scratch: vec![Complex32::ZERO; fft.get_inplace_scratch_len()],
            fft,
        }
    }

    fn extract(&mut self, samples: impl Iterator<Item = f64>) -> Vec<f64> {
        self.spectrum.fill(Complex32::ZERO);
        for ((bin, taper), sample) in self.spectrum.iter_mut().zip(&self.taper).zip(samples) {
            bin.re = sample as f32 * taper;
        }
        self.fft.process_with_scratch(&mut self.spectrum, &mut self.scratch);
        let level = |bin: &Complex32| if self.options.power { bin.norm_sqr() } else { bin.norm_sqr().sqrt() };
        let log_mel = self.bands.iter().map(|band| {
            let energy: f32 =
                self.spectrum[band.first_bin..].iter().zip(&band.weights).map(|(bin, w)| level(bin) * w).sum();
            f64::from(energy + self.options.log_offset).ln()
        });
        let log_mel: Vec<f64> = log_mel.collect();
        if self.cosines.is_empty() {
            return log_mel;
        }
        self.cosines.iter().map(|row| row.iter().zip(&log_mel).map(|(cosine, band)| cosine * band).sum()).collect()
    }
}

/// TensorFlow's "periodic" window, which for an odd length is in fact the symmetric one.
fn hann(len: usize) -> Vec<f32> {
    let period = (len - len % 2) as f64;
    (0..len).map(|index| (0.5 - 0.5 * (2.0 * PI * index as f64 / period).cos()) as f32).collect()
}

/// Triangles of height 1, evenly spaced on the HTK mel scale. The bin at 0 Hz counts for nothing.
fn mel_bands(options: &AudioFeatures, bins: usize) -> Vec<Band> {
    let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
    let [lowest, highest] = options.frequencies.map(|hertz| mel(hertz.into()));
    let step = (highest - lowest) / (options.bands + 1) as f64;
    let nyquist = f64::from(options.sample_rate) / 2.0;
    let bins: Vec<f64> = (0..bins).map(|bin| mel(nyquist * bin as f64 / (bins - 1) as f64)).collect();
    let band = |index: usize| {
        let centre = lowest + step * (index + 1) as f64;
        let first_bin = bins.partition_point(|&bin| bin <= centre - step).max(1);
        let weights = bins[first_bin..].iter().take_while(|&&bin| bin < centre + step);
        Band { first_bin, weights: weights.map(|bin| (1.0 - (bin - centre).abs() / step) as f32).collect() }
    };
    (0..options.bands).map(band).collect()
}

/// A row of the DCT-II, scaled as in `tf.signal.mfccs_from_log_mel_spectrograms`.
fn cosine_row(row: usize, bands: usize) -> Vec<f64> {
    let scale = (2.0 / bands as f64).sqrt();
    (0..bands).map(|band| scale * (PI * row as f64 * (band as f64 + 0.5) / bands as f64).cos()).collect()
}
