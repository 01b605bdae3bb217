//! TensorFlow's audio front end: a spectrogram, and mel-frequency cepstral coefficients from it.

use std::f64::consts::PI;

use super::binary::{Binary, binary};
use super::prelude::*;
use super::spectral::{ComplexPart, Fourier};
use super::unary::{Unary, unary};

/// `[samples, channels]` to `[channels, frames, bins]`, with a Hann window that is padded to a power of two.
pub(crate) struct Spectrogram {
    pub window: usize,
    pub hop: usize,
    pub squared: bool,
}

impl Op for Spectrogram {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, &Self { window, hop, squared }) = (inputs.get(0)?, self);
        ensure!(window > 1 && hop > 0, "a window of {window} with a stride of {hop} is not valid");
        let [samples, channels] = x.dims()?;
        let frames = samples.checked_sub(window).map_or(0, |spare| spare / hop + 1);
        let strides = tvec![1, (hop.min(samples) * channels) as isize, channels as isize];
        let framed = Layout { offset: 0, shape: tvec![channels, frames, window], strides }.read(&cx.arena, x)?;
        let hann = (0..window).map(|at| (0.5 - 0.5 * (2.0 * PI * at as f64 / window as f64).cos()) as f32);
        let hann = cx.arena.collect(&[window], hann)?;
        let framed = binary(cx, Binary::Mul, &framed, &hann)?;
        let spectrum = Fourier { axes: 1, inverse: false }.of_reals(cx, &framed, &[window.next_power_of_two()])?;
        let magnitudes = ComplexPart::Magnitude.of(cx, &spectrum)?;
        one(if squared { unary(cx, Unary::Square, &magnitudes)? } else { magnitudes })
    }
}

/// `(squared spectrogram, sample rate)`: triangular mel bands of the magnitudes, their logarithms, and a cosine transform.
pub(crate) struct Cepstrum {
    /// The lowest and the highest, in hertz.
    pub frequencies: [f32; 2],
    pub bands: usize,
    pub coefficients: usize,
}

impl Op for Cepstrum {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        const MIN_ENERGY: f64 = 1e-12;
        let ([x, rate], &Self { bands, coefficients, .. }) = (inputs.first()?, self);
        let ([channels, frames, bins], [low, high], rate) =
            (x.dims()?, self.frequencies.map(f64::from), rate.number()?);
        ensure!((1..=bands).contains(&coefficients), "{coefficients} coefficients cannot come from {bands} bands");
        ensure!(
            bins > 1 && rate > 0.0 && (0.0..high).contains(&low),
            "{low} to {high} Hz cannot be read at a rate of {rate}"
        );
        let (mel, bin_width) = (|hertz: f64| (hertz / 700.0).ln_1p(), 0.5 * rate / (bins - 1) as f64);
        let (first, last) = ((1.5 + low / bin_width) as usize, (high / bin_width) as usize);
        ensure!(last < bins, "{high} Hz is beyond half the sample rate of {rate}");

        // Band `n` peaks at position `n + 1`, and there is a spare one at either end.
        let position =
            |bin: usize| (mel(bin as f64 * bin_width) - mel(low)) / (mel(high) - mel(low)) * (bands + 1) as f64;
        let (mut energies, mut y) =
            (cx.arena.alloc(DType::F64, &[bands + 2])?, cx.arena.alloc(DType::F32, &[channels, frames, coefficients])?);
        let energies = energies.as_mut_slice::<f64>()?;
        for (spectrum, cepstrum) in
            x.as_slice::<f32>()?.chunks_exact(bins).zip(y.as_mut_slice::<f32>()?.chunks_exact_mut(coefficients))
        {
            energies.fill(0.0);
            for (bin, &power) in spectrum.iter().enumerate().take(last + 1).skip(first) {
                let (position, magnitude) = (position(bin), f64::from(power).sqrt());
                let below = (position as usize).min(bands);
                energies[below] += magnitude * (below as f64 + 1.0 - position);
                energies[below + 1] += magnitude * (position - below as f64);
            }
            energies.iter_mut().for_each(|energy| *energy = energy.max(MIN_ENERGY).ln());
            for (order, coefficient) in cepstrum.iter_mut().enumerate() {
                cx.check_deadline()?;
                let term = |(band, energy): (usize, &f64)| {
                    energy * (order as f64 * PI / bands as f64 * (band as f64 + 0.5)).cos()
                };
                *coefficient = (energies[1..=bands].iter().enumerate().map(term).sum::<f64>()
                    * (2.0 / bands as f64).sqrt()) as f32;
            }
        }
        one(y)
    }
}
