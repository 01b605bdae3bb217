//! The exponential function, the logarithm, and the activations that are made of them.

use crate::isa::{Four, Isa, Vectors};
use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

#[inline(always)]
fn abs<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    isa.and(x, isa.int_splat(i32::MAX))
}

/// Horner's rule, from the highest power down.
#[inline(always)]
fn polynomial<I: Isa, const N: usize>(isa: Four<I>, x: Vectors<I>, coefficients: [f32; N]) -> Vectors<I> {
    let mut sum = isa.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = isa.mul_add(sum, x, isa.splat(coefficient));
    }
    sum
}

/// ln 2 in two parts. The first has so few bits that its products with exponents are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

/// The integer `n` and the `m` for which e^x = 2^n (1 + m).
#[inline(always)]
fn split_exp<I: Isa>(isa: Four<I>, x: Vectors<I>) -> (Vectors<I>, Vectors<I>) {
    let n = isa.round_to_int(isa.mul(x, isa.splat(LOG2_E)));
    let whole = isa.int_to_float(n);
    let r = isa.mul_add(whole, isa.splat(-LN_2[1]), isa.mul_add(whole, isa.splat(-LN_2[0]), x));
    (n, isa.mul(r, polynomial(isa, r, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0])))
}

/// 2^n for n up to 127, and zero for -127.
#[inline(always)]
fn power_of_two<I: Isa>(isa: Four<I>, n: Vectors<I>) -> Vectors<I> {
    isa.int_shift_left(isa.int_add(n, isa.int_splat(127)), 23)
}

#[inline(always)]
pub(crate) fn exp<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    let (n, m) = split_exp(isa, isa.clamp(x, isa.splat(-105.0), isa.splat(89.0)));
    // Scaling in two halves reaches both the subnormal numbers and infinity.
    let half = isa.int_shift_right(n, 1);
    let scale = power_of_two(isa, half);
    isa.mul(isa.mul_add(m, scale, scale), power_of_two(isa, isa.int_sub(n, half)))
}

/// Two factors of e^x, for x from -88 to 89. Their product is zero below the normal numbers.
#[inline(always)]
fn exp_factors<I: Isa>(isa: Four<I>, x: Vectors<I>) -> [Vectors<I>; 2] {
    // Adding this rounds to an integer, and leaves that in the low bits with an exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // The least relative error up to half of ln 2.
    const MINIMAX: [f32; 6] = [0.008_290_308_5, 0.041_897_964, 0.166_676_37, 0.499_991_5, 0.999_999_7, 1.0];
    let rounded = isa.mul_add(x, isa.splat(LOG2_E), isa.splat(ROUNDER));
    let whole = isa.sub(rounded, isa.splat(ROUNDER));
    let r = isa.mul_add(whole, isa.splat(-LN_2[1]), isa.mul_add(whole, isa.splat(-LN_2[0]), x));
    [isa.int_shift_left(rounded, 23), polynomial(isa, r, MINIMAX)]
}

/// e^x for x up to zero. Results below the normal numbers are zero.
#[inline(always)]
pub(crate) fn exp_of_negative<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    let [power, rest] = exp_factors(isa, isa.max(isa.splat(-88.0), x));
    isa.mul(power, rest)
}

/// 1 + e^-x.
#[inline(always)]
fn inverse_logistic<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    let [power, rest] = exp_factors(isa, isa.clamp(isa.xor(x, isa.splat(-0.0)), isa.splat(-20.0), isa.splat(89.0)));
    isa.mul_add(power, rest, isa.splat(1.0))
}

#[inline(always)]
pub(crate) fn logistic<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    isa.div(isa.splat(1.0), inverse_logistic(isa, x))
}

#[inline(always)]
pub(crate) fn swish<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    isa.div(x, inverse_logistic(isa, x))
}

#[inline(always)]
pub(crate) fn tanh<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    // With t = e^(-2|x|) - 1, which keeps its precision near zero, tanh |x| = -t / (t + 2).
    let (n, m) = split_exp(isa, isa.max(isa.splat(-20.0), isa.mul(abs(isa, x), isa.splat(-2.0))));
    let scale = power_of_two(isa, n);
    let t = isa.mul_add(m, scale, isa.sub(scale, isa.splat(1.0)));
    isa.xor(abs(isa, isa.div(t, isa.add(t, isa.splat(2.0)))), isa.and(x, isa.splat(-0.0)))
}

#[inline(always)]
pub(crate) fn log<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    let (zero, one) = (isa.splat(0.0), isa.splat(1.0));
    let subnormal = isa.less(x, isa.splat(f32::MIN_POSITIVE));
    let normal = isa.select(subnormal, isa.mul(x, isa.splat(8_388_608.0)), x);
    // x = 2^n m with m between sqrt(1/2) and sqrt(2), and ln m = 2 atanh((m - 1) / (m + 1)).
    let n = isa.int_shift_right(isa.int_sub(normal, isa.splat(FRAC_1_SQRT_2)), 23);
    let m = isa.int_sub(normal, isa.int_shift_left(n, 23));
    let n = isa.sub(isa.int_to_float(n), isa.and(subnormal, isa.splat(23.0)));
    let s = isa.div(isa.sub(m, one), isa.add(m, one));
    let log_m = isa.mul(s, polynomial(isa, isa.mul(s, s), [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]));
    let finite = isa.mul_add(n, isa.splat(LN_2[0]), isa.mul_add(n, isa.splat(LN_2[1]), log_m));
    let not_positive = isa.select(isa.equal(x, zero), isa.splat(f32::NEG_INFINITY), isa.splat(f32::NAN));
    isa.select(isa.less(zero, x), isa.select(isa.less(x, isa.splat(f32::INFINITY)), finite, x), not_positive)
}

#[inline(always)]
pub(crate) fn gelu<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    // Half of erfc(|x| / sqrt 2), by formula 7.1.26 of Abramowitz and Stegun.
    const HALF_ERFC: [f32; 5] = [0.530_702_7, -0.726_576, 0.710_706_9, -0.142_248_37, 0.127_414_8];
    let one = isa.splat(1.0);
    let t = isa.div(one, isa.mul_add(abs(isa, x), isa.splat(0.327_591_1 * FRAC_1_SQRT_2), one));
    let bell = exp_of_negative(isa, isa.mul(isa.mul(x, isa.splat(-0.5)), x));
    let tail = isa.mul(isa.mul(t, polynomial(isa, t, HALF_ERFC)), bell);
    isa.mul(x, isa.select(x, tail, isa.sub(one, tail)))
}

#[inline(always)]
pub(crate) fn gelu_tanh<I: Isa>(isa: Four<I>, x: Vectors<I>) -> Vectors<I> {
    // (1 + tanh u) / 2 is the logistic function of 2u.
    const TWICE_SQRT_2_OVER_PI: f32 = 1.595_769;
    let slope = polynomial(isa, isa.mul(x, x), [0.044_715 * TWICE_SQRT_2_OVER_PI, TWICE_SQRT_2_OVER_PI]);
    isa.div(x, inverse_logistic(isa, isa.mul(x, slope)))
}
