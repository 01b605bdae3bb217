//! The types that tensors hold, and how up to eight of them move into and out of a vector.

use crate::Result;
use crate::error::require;
use crate::isa::{Isa, LANES, Narrowing, copy_short};
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

/// Added before rounding to nearest, this sends halves upwards as LiteRT's fixed-point kernels do.
pub(crate) const HALVES_UP: f32 = 1.0 / 8192.0;

/// `f32`, `u8` or `i8`.
pub trait Element: Lanes + PartialOrd + std::fmt::Debug {}
impl Element for f32 {}
impl Element for u8 {}
impl Element for i8 {}

/// `u8` or `i8`.
pub trait Byte: Element + Into<i32> {}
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
pub(crate) struct Rounding {
    /// Applied before the zero point, where it also keeps the conversion to integers in range.
    max: f32,
    narrowing: Narrowing,
}

impl Rounding {
    pub fn new<T: Byte>(zero_point: i32, clamp: Clamp<T>) -> Self {
        let shift = i32::from(T::FLIP);
        let (min, max): (i32, i32) = (clamp.min.into(), clamp.max.into());
        let narrowing = Narrowing {
            zero_point: [(zero_point - shift) as i16; _],
            min: [(min - shift) as i8; _],
            flip: [T::FLIP; _],
        };
        Self { max: (max - zero_point) as f32, narrowing }
    }

    #[inline(always)]
    pub fn apply<I: Isa>(&self, isa: I, mut values: [I::Vector; 4]) -> [[u8; LANES]; 4] {
        for value in &mut values {
            *value = isa.round_to_int(isa.min(isa.splat(self.max), *value));
        }
        isa.narrow(values, &self.narrowing)
    }

    /// Fills `to` with `value(i)`, the vector for the elements from `i` on. Lanes beyond the end are ignored.
    #[inline(always)]
    pub fn fill<I: Isa>(&self, isa: I, to: &mut [u8], value: impl Fn(usize, usize) -> I::Vector) {
        let (blocks, rest) = to.as_chunks_mut::<{ 4 * LANES }>();
        let mut values = [isa.splat(0.0); 4];
        for (index, block) in blocks.iter_mut().enumerate() {
            for (part, slot) in values.iter_mut().enumerate() {
                *slot = value((index * 4 + part) * LANES, LANES);
            }
            *block = bytemuck::cast(self.apply(isa, values));
        }
        if !rest.is_empty() {
            for (part, slot) in values.iter_mut().enumerate() {
                if part * LANES < rest.len() {
                    *slot = value((blocks.len() * 4 + part) * LANES, (rest.len() - part * LANES).min(LANES));
                }
            }
            copy_short(self.apply(isa, values).as_flattened(), rest);
        }
    }
}

/// The private half of [`Element`].
pub trait Lanes: Pod + Send + Sync {
    const ALL: Clamp<Self>;
    /// What to XOR a byte with to make it a signed one in the same order.
    const FLIP: u8;

    /// The first eight elements as floats. If there are fewer, zeros follow.
    fn load<I: Isa>(isa: I, from: &[Self]) -> I::Vector;

    /// Fills `to` from `value(start, len)`, which gives `len` (at most eight) elements. Bytes round and saturate.
    fn fill<I: Isa>(isa: I, to: &mut [Self], value: impl Fn(usize, usize) -> I::Vector);

    fn to_f32(self) -> f32;
}

impl Lanes for f32 {
    const ALL: Clamp<Self> = Clamp { min: f32::NEG_INFINITY, max: f32::INFINITY };
    const FLIP: u8 = 0;

    #[inline(always)]
    fn load<I: Isa>(isa: I, from: &[f32]) -> I::Vector {
        match from.first_chunk::<LANES>() {
            Some(&lanes) => bytemuck::cast(lanes),
            None => isa.load_part(from),
        }
    }

    #[inline(always)]
    fn fill<I: Isa>(isa: I, to: &mut [f32], value: impl Fn(usize, usize) -> I::Vector) {
        let (vectors, rest) = to.as_chunks_mut::<LANES>();
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = isa.lanes(value(index * LANES, LANES));
        }
        if !rest.is_empty() {
            isa.store_part(rest, value(vectors.len() * LANES, rest.len()));
        }
    }

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }
}

/// The first eight bytes as integers. If there are fewer, zeros follow.
#[inline(always)]
pub(crate) fn load_ints<I: Isa, T: Byte>(isa: I, from: &[T]) -> I::Vector {
    let from: &[u8] = cast_slice(from);
    let bytes = match from.first_chunk() {
        Some(&bytes) => bytes,
        None => from.iter().rev().fold(0u64, |word, &byte| word << 8 | u64::from(byte)).to_le_bytes(),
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
