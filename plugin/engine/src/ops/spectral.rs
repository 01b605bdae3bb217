//! Fourier transforms, and the complex tensors that they make.

use std::sync::{Arc, OnceLock};

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftDirection, FftPlanner};

use super::binary::{Binary, binary, unsupported};
use super::cast::{as_pairs, cast, complex, complex_part};
use super::pad::pad;
use super::permute::transpose;
use super::prelude::*;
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
            Self::Magnitude => |z| (f64::from(z[0]).powi(2) + f64::from(z[1]).powi(2)).sqrt() as f32,
            Self::Angle => |z| z[1].atan2(z[0]),
        };
        generate(cx, x.shape(), pairs.as_slice()?.as_chunks().0.iter().map(part))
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
        const BYTES_PER_POINT_AND_THREAD: usize = 48;
        x.expect_type(DType::Complex64)?;
        let [outer, len, inner] = x.around(axis);
        if len == 1 || x.is_empty() {
            return Ok(x.clone());
        }
        let _working =
            cx.arena.reserve(len * (PLAN_BYTES_PER_POINT + BYTES_PER_POINT_AND_THREAD * cx.kernels.threads()))?;
        let rows = transpose(cx, &x.clone().reshape(&[outer, len, inner])?, &[0, 2, 1])?;
        let (fft, mut rows) = (plan(len, self.inverse), cx.arena.unshare(rows)?);
        let scale = if self.inverse { (len as f32).recip() } else { 1.0 };
        let points: &mut [[f32; 2]] = bytemuck::cast_slice_mut(rows.bytes_mut()?);
        cx.kernels.for_chunks(points, len, len * (len.ilog2() as usize + 4), |_, rows| {
            let mut points = vec![Complex32::ZERO; len + fft.get_inplace_scratch_len()];
            let (points, scratch) = points.split_at_mut(len);
            for row in rows.chunks_exact_mut(len) {
                points.iter_mut().zip(&*row).for_each(|(point, &[re, im])| *point = Complex32::new(re, im));
                fft.process_with_scratch(points, scratch);
                row.iter_mut().zip(&*points).for_each(|(pair, point)| *pair = [point.re * scale, point.im * scale]);
            }
        })?;
        transpose(cx, &rows, &[0, 2, 1])?.reshape(x.shape())
    }
}

/// Planning takes longer than a frame's transform, so the process keeps the plans for small powers of two.
fn plan(len: usize, inverse: bool) -> Arc<dyn Fft<f32>> {
    static KEPT: [[OnceLock<Arc<dyn Fft<f32>>>; 2]; 15] = [const { [const { OnceLock::new() }; 2] }; _];
    let fresh = || FftPlanner::new().plan_fft(len, if inverse { FftDirection::Inverse } else { FftDirection::Forward });
    match KEPT.get(len.ilog2() as usize).filter(|_| len.is_power_of_two()) {
        Some(kept) => kept[usize::from(inverse)].get_or_init(fresh).clone(),
        None => fresh(),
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
