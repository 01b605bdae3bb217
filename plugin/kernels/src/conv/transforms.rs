//! Winograd's transforms along one axis, for `N` = 4 points (0, ±1, infinity) or 6 (0, ±1/√2, ±√2, infinity).
//!
//! Those six lose less precision than the usual ones with ±1 and ±2, and cost the same in fused multiply-adds.

use crate::isa::Isa;
use std::f32::consts::{FRAC_1_SQRT_2 as SMALL, SQRT_2 as LARGE};

/// What a vector's lanes hold. Six points need floats.
#[derive(Clone, Copy)]
pub(super) enum Numbers {
    Floats,
    Shorts,
    Integers,
}

impl Numbers {
    #[inline(always)]
    fn add<I: Isa>(self, isa: I, a: I::Vector, b: I::Vector) -> I::Vector {
        match self {
            Self::Floats => isa.add(a, b),
            Self::Shorts => isa.short_add(a, b),
            Self::Integers => isa.int_add(a, b),
        }
    }

    #[inline(always)]
    fn sub<I: Isa>(self, isa: I, a: I::Vector, b: I::Vector) -> I::Vector {
        match self {
            Self::Floats => isa.sub(a, b),
            Self::Shorts => isa.short_sub(a, b),
            Self::Integers => isa.int_sub(a, b),
        }
    }
}

/// `a * factor + b`.
#[inline(always)]
fn scaled<I: Isa>(isa: I, a: I::Vector, factor: f32, b: I::Vector) -> I::Vector {
    isa.mul_add(a, isa.splat(factor), b)
}

/// Tells the compiler that a branch's array has the generic length.
#[inline(always)]
fn resized<V: Copy, const FROM: usize, const TO: usize>(values: [V; FROM]) -> [V; TO] {
    std::array::from_fn(|index| values[index % FROM])
}

#[inline(always)]
pub(super) fn input_transform<I: Isa, const N: usize>(isa: I, n: Numbers, inputs: [I::Vector; N]) -> [I::Vector; N] {
    let [a, b, c, d, e, f] = resized(inputs);
    if N == 4 {
        return resized([n.sub(isa, a, c), n.add(isa, b, c), n.sub(isa, c, b), n.sub(isa, b, d)]);
    }
    let (even, odd) = (scaled(isa, c, -2.0, e), scaled(isa, b, -2.0, d));
    let (even_2, odd_2) = (scaled(isa, c, -0.5, e), scaled(isa, b, -0.5, d));
    resized([
        scaled(isa, c, -2.5, isa.add(a, e)),
        scaled(isa, odd, SMALL, even),
        scaled(isa, odd, -SMALL, even),
        scaled(isa, odd_2, LARGE, even_2),
        scaled(isa, odd_2, -LARGE, even_2),
        scaled(isa, d, -2.5, isa.add(b, f)),
    ])
}

/// For four points this is twice the usual transform, which keeps integers whole.
#[inline(always)]
pub(super) fn weight_transform<I: Isa, const N: usize>(
    isa: I,
    n: Numbers,
    [a, b, c]: [I::Vector; 3],
) -> [I::Vector; N] {
    if N == 4 {
        let ends = n.add(isa, a, c);
        return resized([n.add(isa, a, a), n.add(isa, ends, b), n.sub(isa, ends, b), n.add(isa, c, c)]);
    }
    let even = isa.mul(scaled(isa, c, 0.5, a), isa.splat(-2.0 / 3.0));
    let even_2 = isa.mul(scaled(isa, c, 2.0, a), isa.splat(1.0 / 6.0));
    resized([
        a,
        scaled(isa, b, -SMALL / 1.5, even),
        scaled(isa, b, SMALL / 1.5, even),
        scaled(isa, b, LARGE / 6.0, even_2),
        scaled(isa, b, -LARGE / 6.0, even_2),
        c,
    ])
}

#[inline(always)]
pub(super) fn output_transform<I: Isa, const M: usize, const N: usize>(
    isa: I,
    n: Numbers,
    points: [I::Vector; N],
) -> [I::Vector; M] {
    let [a, b, c, d, e, f] = resized(points);
    let (even, odd) = (n.add(isa, b, c), n.sub(isa, b, c));
    if N == 4 {
        return resized([n.add(isa, a, even), n.sub(isa, odd, d)]);
    }
    let (even_2, odd_2) = (isa.add(d, e), isa.sub(d, e));
    resized([
        isa.add(isa.add(a, even), even_2),
        scaled(isa, odd_2, LARGE, isa.mul(odd, isa.splat(SMALL))),
        scaled(isa, even_2, 2.0, isa.mul(even, isa.splat(0.5))),
        scaled(isa, odd_2, 2.0 * LARGE, scaled(isa, odd, 0.5 * SMALL, f)),
    ])
}
