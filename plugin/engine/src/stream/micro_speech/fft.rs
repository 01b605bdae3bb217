//! A Fourier transform in 16 bits. Its rounding errors are part of the features, so it rounds and wraps where
//! TensorFlow's does, which no library of floats would.

use std::f64::consts::{PI, TAU};
use std::num::Wrapping;

type Fixed = rustfft::num_complex::Complex<Wrapping<i16>>;

pub(super) struct Fft {
    /// The roots of unity for half the length: even and odd samples go through one complex transform.
    roots: Vec<Fixed>,
    /// The turns that take the two apart again.
    turns: Vec<Fixed>,
}

impl Fft {
    /// The length is a power of two, and at least 4.
    pub fn new(len: usize) -> Self {
        let pairs = len / 2;
        let unit = |angle: f64| {
            let [re, im] = [angle.cos(), angle.sin()].map(|part| (0.5 + f64::from(i16::MAX) * part).floor() as i32);
            fixed(re, im)
        };
        Self {
            roots: (0..pairs).map(|at| unit(-TAU * at as f64 / pairs as f64)).collect(),
            turns: (0..=pairs / 2).map(|at| unit(-PI * (at as f64 / pairs as f64 + 0.5))).collect(),
        }
    }

    /// The squared magnitudes below half the rate, of samples that are padded with zeros. The first is left at 0.
    pub fn energies(&self, samples: &[i16]) -> Vec<u64> {
        let (len, sample) = (self.roots.len(), |at: usize| samples.get(at).map_or(0, |&sample| sample.into()));
        let pairs: Vec<Fixed> = (0..len).map(|at| fixed(sample(2 * at), sample(2 * at + 1))).collect();
        let (mut mixed, mut energies) = (pairs.clone(), vec![0; len]);
        self.transform(&pairs, 1, &mut mixed);
        for bin in 1..=len / 2 {
            let (low, high) = (divide(mixed[bin], 2), divide(mixed[len - bin].conj(), 2));
            let ([a, b], [c, d]) = (wide(low + high), wide(multiply(low - high, self.turns[bin])));
            let energy = |parts: [i32; 2]| parts.map(|part| (part >> 1).pow(2) as u64).iter().sum();
            energies[bin] = energy([a + c, b + d]);
            energies[len - bin] = energy([a - c, d - b]);
        }
        energies
    }

    /// Decimates in time, by 4 for as long as that goes. Each level divides by its radix.
    fn transform(&self, input: &[Fixed], stride: usize, output: &mut [Fixed]) {
        if let [only] = output {
            return *only = input[0];
        }
        let radix = output.len().min(4);
        let len = output.len() / radix;
        for (first, part) in output.chunks_exact_mut(len).enumerate() {
            self.transform(&input[first * stride..], stride * radix, part);
        }
        for at in 0..len {
            let turned = |part: usize| multiply(divide(output[part * len + at], radix), self.roots[part * at * stride]);
            let (a, b) = (divide(output[at], radix), turned(1));
            let results = if radix == 2 {
                &[a + b, a - b][..]
            } else {
                let (c, d) = (turned(2), turned(3));
                let across = Fixed::new(b.im - d.im, d.re - b.re);
                &[a + c + (b + d), a - c + across, a + c - (b + d), a - c - across]
            };
            output[at..].iter_mut().step_by(len).zip(results).for_each(|(slot, &result)| *slot = result);
        }
    }
}

fn fixed(re: i32, im: i32) -> Fixed {
    Fixed::new(Wrapping(re as i16), Wrapping(im as i16))
}

fn wide(value: Fixed) -> [i32; 2] {
    [value.re.0.into(), value.im.0.into()]
}

/// The factor has 15 fractional bits, and is no longer than 1.
fn multiply(value: Fixed, factor: Fixed) -> Fixed {
    let ([a, b], [c, d], round) = (wide(value), wide(factor), |product: i32| (product + (1 << 14)) >> 15);
    fixed(round(a * c - b * d), round(a * d + b * c))
}

fn divide(value: Fixed, radix: usize) -> Fixed {
    multiply(value, fixed(i32::from(i16::MAX) / radix as i32, 0))
}
