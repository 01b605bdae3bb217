//! TensorFlow's micro-speech front end, bit for bit, with the settings that wake-word models are trained with.
//!
//! ```text
//! window ─▶ spectrum ─▶ mel bands ─▶ less each band's noise ─▶ gain that falls with that noise ─▶ logarithm
//! ```
//!
//! It was made for microcontrollers, so all of it is in integers. The noise is a running mean over all earlier frames.

mod fft;

use std::array;
use std::f64::consts::TAU;

use self::fft::Fft;
use super::features::AudioFeatures;
use crate::error::{Result, ensure};

/// The fractional bits of the taper and the bands' weights, of the noise, of the shares below, and of a gain.
const WEIGHT_BITS: u32 = 12;
const NOISE_BITS: u32 = 10;
const SHARE_BITS: u32 = 14;
const GAIN_BITS: u32 = 21;
/// A frame's share in the noise of even and of odd bands, and the least of a band that is left: 2.5%, 6% and 5%.
const SMOOTHING: [u64; 2] = [(25 << SHARE_BITS) / 1000, (6 << SHARE_BITS) / 100];
const MIN_REMAINING: u64 = (5 << SHARE_BITS) / 100;
/// The gain is `(noise + GAIN_OFFSET) ^ -GAIN_STRENGTH`.
const GAIN_OFFSET: f32 = 80.0;
const GAIN_STRENGTH: f32 = 0.95;
/// The training scripts divide the integers by this.
const UNIT: f64 = 25.6;

pub(super) struct MicroSpeech {
    taper: Vec<i32>,
    fft: Fft,
    bins: Vec<Bin>,
    /// How many bits the transform's divisions have taken from a band.
    lost_bits: u32,
    /// A parabola for each number of significant bits in the noise.
    gains: [[i32; 3]; 33],
    /// How far `log2(1 + x)` lies above `x`, at 129 places from 0 to 1, with 16 fractional bits.
    log_excess: [i32; 129],
    noise: Vec<u32>,
}

/// A bin of the spectrum lies on the falling slope of one triangle, and on the rising slope of the next.
struct Bin {
    index: usize,
    /// The triangle that rises here.
    band: usize,
    falling: u64,
    rising: u64,
}

impl MicroSpeech {
    pub fn new(options: &AudioFeatures, fft_length: usize) -> Result<Self> {
        let AudioFeatures { window, bands, power, coefficients, .. } = *options;
        ensure!(
            (64..=4096).contains(&window),
            InvalidArgument,
            "the micro-speech front end takes a window of 64 to 4096 samples, not {window}"
        );
        ensure!(
            fft_length == window.next_power_of_two() && !power && coefficients.is_none(),
            InvalidArgument,
            "the micro-speech front end has no choice of FFT length, power or coefficients"
        );
        let (step, lost_bits) = (f64::from((TAU / window as f64) as f32), fft_length.ilog2() - WEIGHT_BITS / 2);
        let hann = |at: usize| (0.5 - 0.5 * (step * (at as f64 + 0.5)).cos()) as f32;
        let excess = |x: f64| (((1.0 + x).log2() - x) * 65536.0).round() as i32;
        Ok(Self {
            taper: (0..window).map(|at| weight(hann(at).into()) as i32).collect(),
            fft: Fft::new(fft_length),
            bins: bins(options, fft_length),
            lost_bits,
            gains: array::from_fn(|bits| gain_parabola(bits as u32, NOISE_BITS - lost_bits)),
            log_excess: array::from_fn(|at| excess(at as f64 / 128.0)),
            noise: vec![0; bands],
        })
    }

    /// Forgets the noise.
    pub fn reset(&mut self) {
        self.noise.fill(0);
    }

    /// The next frame, from a window of samples between -1 and 1.
    pub fn extract(&mut self, samples: impl Iterator<Item = f64>) -> Vec<f64> {
        let levels = self.levels(samples).into_iter().enumerate();
        let feature = |(band, level)| {
            let level = self.without_noise(band, level);
            f64::from(self.logarithm(self.with_gain(level, self.noise[band]))) / UNIT
        };
        levels.map(feature).collect()
    }

    /// The root of each band's energy.
    fn levels(&self, samples: impl Iterator<Item = f64>) -> Vec<u32> {
        let taper =
            |(sample, taper): (f64, &i32)| (i32::from((sample * 32768.0).round() as i16) * taper) >> WEIGHT_BITS;
        let mut window: Vec<i16> = samples.zip(&self.taper).map(|pair| taper(pair) as i16).collect();
        // A quiet window is made louder for the transform, which keeps only 16 bits.
        let headroom = window.iter().map(|sample| sample.wrapping_abs()).fold(0, i16::max).leading_zeros() - 1;
        window.iter_mut().for_each(|sample| *sample <<= headroom);

        // The first and the last sum take the outer slopes, which belong to no band.
        let (energies, mut sums) = (self.fft.energies(&window), vec![0; self.noise.len() + 2]);
        for &Bin { index, band, falling, rising } in &self.bins {
            sums[band] += falling * energies[index];
            sums[band + 1] += rising * energies[index];
        }
        sums[1..=self.noise.len()].iter().map(|&sum| rounded_root(sum) >> headroom).collect()
    }

    fn without_noise(&mut self, band: usize, level: u32) -> u32 {
        let (fine, noise, share) = (level << NOISE_BITS, &mut self.noise[band], SMOOTHING[band % 2]);
        *noise = ((u64::from(fine) * share + u64::from(*noise) * ((1 << SHARE_BITS) - share)) >> SHARE_BITS) as u32;
        (fine.saturating_sub(*noise) >> NOISE_BITS).max(((u64::from(level) * MIN_REMAINING) >> SHARE_BITS) as u32)
    }

    /// The ratio of signal to noise has 12 fractional bits, and the result 6. Below 2, it is squared towards nothing.
    fn with_gain(&self, level: u32, noise: u32) -> u32 {
        let [constant, linear, square] = self.gains[(u32::BITS - noise.leading_zeros()) as usize];
        let place = fraction(noise, 10);
        let gain = constant + (((((square * place) >> 5) + (linear << 5)) * place + (1 << 14)) >> 15);
        match ((u64::from(level) * gain.max(0) as u64) >> (GAIN_BITS - self.lost_bits - 12)) as u32 {
            ratio @ ..8192 => (ratio * ratio) >> 20,
            ratio => (ratio >> 6) - 64,
        }
    }

    /// The natural one, with 6 fractional bits.
    fn logarithm(&self, level: u32) -> u32 {
        const LN_2: u64 = 45_426;
        let level = (level << self.lost_bits).max(1);
        let (place, round) = (fraction(level, 16), |value: u64| (value + (1 << 15)) >> 16);
        let [before, after] = [0, 1].map(|step| self.log_excess[(place >> 9) as usize + step]);
        // An interpolation would shift by 9, but this is what the models have seen.
        let excess = before + (((after - before) * (place % 512)) >> 16);
        let log2 = (level.ilog2() << 16) + (place + excess) as u32;
        round(round(LN_2 * u64::from(log2)) << 6) as u32
    }
}

/// So many of the bits that follow the leading one.
fn fraction(value: u32, bits: u32) -> i32 {
    (value.unbounded_shl(value.leading_zeros() + 1) >> (u32::BITS - bits)) as i32
}

/// It has half the bits of the narrower of `u32` and `u64` that holds the value.
fn rounded_root(value: u64) -> u32 {
    let (root, max) = (value.isqrt(), if value >> 32 == 0 { u16::MAX.into() } else { u32::MAX.into() });
    (root + u64::from(value - root * root > root)).min(max) as u32
}

fn weight(real: f64) -> u64 {
    (real * f64::from(1 << WEIGHT_BITS) + 0.5) as u64
}

/// The triangles are evenly spaced on the HTK mel scale. Their weights depend on the rounding of `f32`.
fn bins(options: &AudioFeatures, fft_length: usize) -> Vec<Bin> {
    let mel = |hertz: f32| (1127.0 * (f64::from(hertz) / 700.0).ln_1p()) as f32;
    let ([lowest, highest], bin_hertz) = (options.frequencies.map(mel), options.sample_rate / fft_length as f32);
    let edge = |at: usize| lowest + (highest - lowest) / (options.bands + 1) as f32 * at as f32;
    let mut band = 0;
    let bin = |index: usize| {
        let pitch = mel(index as f32 * bin_hertz);
        band = (band..=options.bands).find(|&band| pitch <= edge(band + 1))?;
        let falling = f64::from((edge(band + 1) - pitch) / (edge(band + 1) - edge(band)));
        Some(Bin { index, band, falling: weight(falling), rising: weight(1.0 - falling) })
    };
    ((1.5 + f64::from(options.frequencies[0] / bin_hertz)) as usize..fft_length / 2).map_while(bin).collect()
}

/// Through the gains of the least noise with so many significant bits, of twice that, and of the one midway.
fn gain_parabola(bits: u32, fractional_bits: u32) -> [i32; 3] {
    let gain = |noise: f32| {
        let noise = noise / (1 << fractional_bits) as f32;
        ((1 << GAIN_BITS) as f32 * (noise + GAIN_OFFSET).powf(-GAIN_STRENGTH) + 0.5) as i32
    };
    let least = ((1u64 << bits) / 2) as f32;
    let [first, middle, last] = [1.0, 1.5, 2.0].map(|times| gain(times * least));
    let linear = 4 * (middle - first) - (last - first);
    [first, linear, last - first - linear]
}
