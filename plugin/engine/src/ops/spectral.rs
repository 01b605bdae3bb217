//! Fourier transforms, and the complex tensors that they make.

use tract_core::ops::fft::Fft;

use super::binary::{Binary, binary, unsupported};
use super::cast::{as_pairs, cast, complex, complex_part};
use super::pad::pad;
use super::prelude::*;
use super::tract;
use super::unary::Unary;

/// `(real, imaginary)`
pub(crate) struct MakeComplex;

impl Op for MakeComplex {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(complex(cx, inputs.get(0)?, inputs.get(1)?)?)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum ComplexPart {
    Real,
    Imaginary,
    Magnitude,
    Angle,
}

impl Op for ComplexPart {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(self.of(cx, inputs.get(0)?)?)
    }
}

impl ComplexPart {
    pub(super) fn of(self, cx: &Context, x: &Tensor) -> Result<Tensor> {
        let pairs = as_pairs(cx, x)?;
        let part: fn(&[f32; 2]) -> f32 = match self {
            Self::Real => |z| z[0],
            Self::Imaginary => |z| z[1],
            Self::Magnitude => |z| f64::from(z[0]).mul_add(z[0].into(), f64::from(z[1]).powi(2)).sqrt() as f32,
            Self::Angle => |z| z[1].atan2(z[0]),
        };
        cx.arena.collect(x.shape(), pairs.as_slice()?.as_chunks().0.iter().map(part))
    }
}

/// The functions of one complex number that signal processing needs.
pub(super) fn complex_unary(cx: &Context, op: Unary, x: &Tensor) -> Result<Tensor> {
    let function: fn([f32; 2]) -> [f32; 2] = match op {
        Unary::Exp => |[real, angle]| [angle.cos(), angle.sin()].map(|part| real.exp() * part),
        Unary::Neg => |[real, imaginary]| [-real, -imaginary],
        Unary::Square => |[real, imaginary]| [real * real - imaginary * imaginary, 2.0 * real * imaginary],
        _ => return Err(unsupported(DType::Complex64)),
    };
    let mut pairs = cx.arena.unshare(as_pairs(cx, x)?)?;
    pairs.as_mut_slice()?.as_chunks_mut().0.iter_mut().for_each(|pair| *pair = function(*pair));
    pairs.reinterpret(&cx.arena, 0, DType::Complex64, x.shape())
}

/// Sums, differences, products and quotients of complex tensors, from those of their parts.
pub(super) fn complex_binary(cx: &mut Context, op: Binary, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    use Binary::{Add, Div, Mul, Sub};
    let [a, b, c, d] =
        [complex_part(cx, x, 0)?, complex_part(cx, x, 1)?, complex_part(cx, y, 0)?, complex_part(cx, y, 1)?];
    let mut products = |join: Binary, [p, q, r, s]: [&Tensor; 4]| {
        let (left, right) = (binary(cx, Mul, p, q)?, binary(cx, Mul, r, s)?);
        binary(cx, join, &left, &right)
    };
    let (real, imaginary) = match op {
        Add | Sub => (binary(cx, op, &a, &c)?, binary(cx, op, &b, &d)?),
        Mul => (products(Sub, [&a, &c, &b, &d])?, products(Add, [&a, &d, &b, &c])?),
        Div => {
            let (real, imaginary) = (products(Add, [&a, &c, &b, &d])?, products(Sub, [&b, &c, &a, &d])?);
            let norm = products(Add, [&c, &c, &d, &d])?;
            (binary(cx, Div, &real, &norm)?, binary(cx, Div, &imaginary, &norm)?)
        }
        _ => return Err(unsupported(DType::Complex64)),
    };
    complex(cx, &real, &imaginary)
}

/// `(x, lengths?)`: a transform over the last `axes` axes.
///
/// With lengths the signal is real: it is cut or padded to them, and its spectrum holds only the lower half.
pub(crate) struct Fourier {
    pub axes: usize,
    pub inverse: bool,
}

impl Op for Fourier {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        ensure!(x.rank() >= self.axes, "a transform over {} axes needs as many", self.axes);
        one(match inputs.optional(1) {
            Some(lengths) => self.of_reals(cx, x, &lengths.to_shape()?)?,
            None => (x.rank() - self.axes..x.rank()).try_fold(x.clone(), |x, axis| self.transform(cx, &x, axis))?,
        })
    }
}

impl Fourier {
    pub(super) fn of_reals(&self, cx: &mut Context, x: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        let (first, last) = (x.rank() - self.axes, x.rank() - 1);
        ensure!(lengths.len() == self.axes && !lengths.contains(&0), "{lengths:?} are not {} lengths", self.axes);
        let signal = joined(&[&x.shape()[..first], lengths]);
        let spectrum = resized(&signal, last, signal[last] / 2 + 1);
        if self.inverse {
            let x = (first..last).try_fold(fit(cx, x, &spectrum)?, |x, axis| self.transform(cx, &x, axis))?;
            let x = self.transform(cx, &mirrored(cx, &x, &signal)?, last)?;
            return complex_part(cx, &x, 0);
        }
        let x = cast(cx, &fit(cx, x, &signal)?, DType::Complex64)?;
        let x = self.transform(cx, &x, last)?;
        let x = fit(cx, &x, &spectrum)?;
        (first..last).try_fold(x, |x, axis| self.transform(cx, &x, axis))
    }

    fn transform(&self, cx: &mut Context, x: &Tensor, axis: usize) -> Result<Tensor> {
        const PLAN_BYTES_PER_POINT: usize = 128;
        let len = x.shape()[axis];
        let _plan = cx.arena.reserve(len * PLAN_BYTES_PER_POINT)?;
        if len == 1 {
            return as_pairs(cx, x).map(|_| x.clone());
        }
        // Spectrograms take this path, on which tract's is many times slower.
        if x.around(axis)[2] == 1 && len.is_power_of_two() && len <= kernels::MAX_FOURIER_LEN {
            let (pairs, mut y) = (as_pairs(cx, x)?, cx.arena.alloc(DType::Complex64, x.shape())?);
            let (from, to) = (bytemuck::cast_slice(pairs.bytes()), bytemuck::cast_slice_mut(y.bytes_mut()?));
            kernels::fourier(&mut cx.kernels, len, self.inverse, from, to)?;
            return Ok(y);
        }
        let mut pairs = tract::run(cx, &Fft { axis, inverse: self.inverse }, &[&as_pairs(cx, x)?])?;
        if self.inverse {
            pairs.as_mut_slice::<f32>()?.iter_mut().for_each(|value| *value /= len as f32);
        }
        pairs.reinterpret(&cx.arena, 0, DType::Complex64, x.shape())
    }
}

/// Cuts each axis, or pads it with zeros, to the given length.
fn fit(cx: &Context, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let cut = |view: Layout, (axis, &len): (usize, &usize)| view.narrow(axis, 0, len.min(x.shape()[axis]), 1);
    let x = shape.iter().enumerate().fold(Layout::dense(x.shape()), cut).read(&cx.arena, x)?;
    pad(cx, &x, &shape.iter().zip(x.shape()).map(|(wanted, len)| [0, wanted - len]).collect::<TVec<_>>(), None)
}

/// The whole spectrum of a real signal, from its lower half.
fn mirrored(cx: &Context, half: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let mut pairs = cx.arena.unshare(as_pairs(cx, &fit(cx, half, shape)?)?)?;
    let len = shape[shape.len() - 1];
    for row in pairs.as_mut_slice::<f32>()?.as_chunks_mut::<2>().0.chunks_exact_mut(len) {
        for at in len / 2 + 1..len {
            row[at] = [row[len - at][0], -row[len - at][1]];
        }
    }
    pairs.reinterpret(&cx.arena, 0, DType::Complex64, shape)
}
