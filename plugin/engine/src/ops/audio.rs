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
        let positions = generate(cx, &[bins], (0..bins).map(position))?;
        // A whole turn, in the steps of the transform's angles.
        let turn = 4 * bands;
        let cosines = generate(cx, &[turn], (0..turn).map(|step| (2.0 * PI * step as f64 / turn as f64).cos()))?;
        let (positions, cosines) = (positions.as_slice::<f64>()?, cosines.as_slice::<f64>()?);
        let (mut energies, mut y) =
            (cx.arena.alloc(DType::F64, &[bands + 2])?, cx.arena.alloc(DType::F32, &[channels, frames, coefficients])?);
        let (energies, mut meter) = (energies.as_mut_slice::<f64>()?, Meter::new(cx));
        for (spectrum, cepstrum) in
            x.as_slice::<f32>()?.chunks_exact(bins).zip(y.as_mut_slice::<f32>()?.chunks_exact_mut(coefficients))
        {
            meter.spend(bins)?;
            energies.fill(0.0);
            for (&position, &power) in positions.iter().zip(spectrum).take(last + 1).skip(first) {
                let (below, magnitude) = ((position as usize).min(bands), f64::from(power).sqrt());
                energies[below] += magnitude * (below as f64 + 1.0 - position);
                energies[below + 1] += magnitude * (position - below as f64);
            }
            energies.iter_mut().for_each(|energy| *energy = energy.max(MIN_ENERGY).ln());
            for (order, coefficient) in cepstrum.iter_mut().enumerate() {
                meter.spend(bands)?;
                let (mut sum, mut step) = (0.0, order);
                for energy in &energies[1..=bands] {
                    sum += energy * cosines[step];
                    step += 2 * order;
                    step -= if step >= turn { turn } else { 0 };
                }
                *coefficient = (sum * (2.0 / bands as f64).sqrt()) as f32;
            }
        }
        one(y)
    }
}
