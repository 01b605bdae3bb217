//! The types that tensors hold, and how they move into and out of a vector.

use crate::Result;
use crate::error::require;
use crate::isa::{Four, Isa, Narrowing, Vectors, leading};
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

/// Added before rounding to nearest, this sends halves upwards as LiteRT's fixed-point kernels do.
pub(crate) const HALVES_UP: f32 = 1.0 / 8192.0;

/// `f32`, `u8` or `i8`.
pub trait Element: Lanes + PartialOrd + std::fmt::Debug {}
impl Element for f32 {}
impl Element for u8 {}
impl Element for i8 {}

/// `u8` or `i8`.
pub trait Byte: Element + Ord + Into<i32> {}
impl Byte for u8 {}
impl Byte for i8 {}

/// A byte `q` stands for `scale * (q - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Quantization {
    pub scale: f32,
    pub zero_point: i32,
}

impl Quantization {
    pub(crate) fn check<T: Byte>(self) -> Result {
        require(self.scale > 0.0 && self.scale.is_finite(), "scale", self.scale)?;
        check_zero_point::<T>(self.zero_point)
    }
}

pub(crate) fn check_zero_point<T: Byte>(zero_point: i32) -> Result {
    require((T::ALL.min.into()..=T::ALL.max.into()).contains(&zero_point), "zero point", zero_point)
}

/// Inclusive bounds on stored values. `Clamp::default()` lets every value through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clamp<T> {
    pub min: T,
    pub max: T,
}

impl<T: Element> Default for Clamp<T> {
    fn default() -> Self {
        T::ALL
    }
}

/// Rounds floats to bytes of either sign: adds a zero point, then clamps.
#[derive(Clone, Copy)]
pub(crate) struct Rounding(Narrowing);

impl Rounding {
    /// A value that gives the largest byte with any zero point.
    pub const SATURATES: f32 = 256.0;

    pub fn new<T: Byte>(zero_point: i32, clamp: Clamp<T>) -> Self {
        let shift = i32::from(T::FLIP);
        let (min, max): (i32, i32) = (clamp.min.into(), clamp.max.into());
        Self(Narrowing {
            zero_point: [(zero_point - shift) as i16; _],
            min: [(min - shift) as i8; _],
            max: [(max - shift) as i8; _],
            flip: [T::FLIP; _],
        })
    }

    #[inline(always)]
    pub fn apply<I: Isa>(&self, isa: I, values: Vectors<I>) -> I::Vector {
        self.apply_in_range(isa, Four(isa).min(Four(isa).splat(Self::SATURATES), values))
    }

    /// For values below 2^31.
    #[inline(always)]
    pub fn apply_in_range<I: Isa>(&self, isa: I, values: Vectors<I>) -> I::Vector {
        isa.narrow(Four(isa).round_to_int(values), &self.0)
    }

    /// Fills `to` with `value(i)`, the vector for the elements from `i` on. Lanes beyond the end are ignored.
    #[inline(always)]
    pub fn fill<I: Isa>(&self, isa: I, to: &mut [u8], value: impl Fn(usize, usize) -> I::Vector) {
        let (len, mut values) = (to.len(), [isa.zero(); 4]);
        let mut blocks = to.chunks_exact_mut(4 * I::LANES);
        for (index, block) in blocks.by_ref().enumerate() {
            for (part, slot) in values.iter_mut().enumerate() {
                *slot = value((index * 4 + part) * I::LANES, I::LANES);
            }
            // SAFETY: the block is a vector long.
            unsafe { isa.write(block.as_mut_ptr(), self.apply(isa, values)) };
        }
        let rest = blocks.into_remainder();
        if !rest.is_empty() {
            for (part, slot) in values.iter_mut().enumerate() {
                if part * I::LANES < rest.len() {
                    *slot = value(len - rest.len() + part * I::LANES, (rest.len() - part * I::LANES).min(I::LANES));
                }
            }
            isa.store_bytes(rest, self.apply(isa, values));
        }
    }
}

/// The private half of [`Element`].
pub trait Lanes: Pod + Send + Sync {
    const ALL: Clamp<Self>;
    /// What to XOR a byte with to make it a signed one in the same order.
    const FLIP: u8;

    /// A vector of the first elements, as floats. If there are too few, zeros follow.
    fn load<I: Isa>(isa: I, from: &[Self]) -> I::Vector;

    /// Fills `to` from `value(start, len)`, which gives `len` elements, a vector's at most. Bytes round and saturate.
    fn fill<I: Isa>(isa: I, to: &mut [Self], value: impl Fn(usize, usize) -> I::Vector);

    fn to_f32(self) -> f32;
}

impl Lanes for f32 {
    const ALL: Clamp<Self> = Clamp { min: f32::NEG_INFINITY, max: f32::INFINITY };
    const FLIP: u8 = 0;

    #[inline(always)]
    fn load<I: Isa>(isa: I, from: &[f32]) -> I::Vector {
        match leading(cast_slice(from)) {
            Some(whole) => whole,
            None => isa.load_part(from),
        }
    }

    #[inline(always)]
    fn fill<I: Isa>(isa: I, to: &mut [f32], value: impl Fn(usize, usize) -> I::Vector) {
        let len = to.len();
        let mut vectors = to.chunks_exact_mut(I::LANES);
        for (index, vector) in vectors.by_ref().enumerate() {
            // SAFETY: the chunk is a vector long.
            unsafe { isa.write(vector.as_mut_ptr(), value(index * I::LANES, I::LANES)) };
        }
        let rest = vectors.into_remainder();
        if !rest.is_empty() {
            isa.store_part(rest, value(len - rest.len(), rest.len()));
        }
    }

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }
}

/// A vector of the first bytes, as integers. If there are too few, zeros follow.
#[inline(always)]
pub(crate) fn load_ints<I: Isa, T: Byte>(isa: I, from: &[T]) -> I::Vector {
    let from: &[u8] = cast_slice(from);
    let bytes = match leading(from) {
        Some(whole) => whole,
        None => isa.load_quarter(from),
    };
    if T::FLIP == 0 { isa.widen_i8(bytes) } else { isa.widen_u8(bytes) }
}

macro_rules! byte_lanes {
    ($type:ty, $flip:expr) => {
        impl Lanes for $type {
            const ALL: Clamp<Self> = Clamp { min: <$type>::MIN, max: <$type>::MAX };
            const FLIP: u8 = $flip;

            #[inline(always)]
            fn load<I: Isa>(isa: I, from: &[Self]) -> I::Vector {
                isa.int_to_float(load_ints(isa, from))
            }

            #[inline(always)]
            fn fill<I: Isa>(isa: I, to: &mut [Self], value: impl Fn(usize, usize) -> I::Vector) {
                Rounding::new(0, Self::ALL).fill(isa, cast_slice_mut(to), value);
            }

            #[inline(always)]
            fn to_f32(self) -> f32 {
                self.into()
            }
        }
    };
}

byte_lanes!(u8, 0x80);
byte_lanes!(i8, 0);
