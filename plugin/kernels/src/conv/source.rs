//! How each kind of input is read.

use crate::isa::Isa;
use crate::{Byte, Quantization};

/// A whole input tensor. Positions count its elements.
pub(super) trait Source: Sync {
    const INTEGER: bool;

    /// The bytes in an operand, which is what the tiles multiply: a float, an `i16` less its zero point, or a byte.
    #[inline(always)]
    fn operand_size<I: Isa>() -> usize {
        match (Self::INTEGER, I::DOTS_BYTES) {
            (false, _) => 4,
            (true, false) => 2,
            (true, true) => 1,
        }
    }

    /// The input itself, if tiles can read it as it is.
    fn operands(&self) -> Option<&[f32]>;

    /// Converts the elements from position `at` on to operands.
    fn stage<I: Isa>(&self, isa: I, at: usize, to: &mut [u8]);

    /// The operand that stands for zero, at position `at`. Only for bytes is it not zero itself.
    fn zero<I: Isa>(&self, at: usize) -> i32;

    fn bytes(&self) -> Option<&Bytes<'_>>;

    /// What one step of an operand stands for, at position `at`.
    fn scale(&self, at: usize) -> f32;

    /// Reads operands, as floats, from the image that holds position `at`.
    fn reader(&self, at: usize) -> impl Reader;
}

/// Evaluates `body` with the token of `cpu`'s instruction set, for a product of this kind of source.
macro_rules! with_isa_for {
    ($source:ty, $cpu:expr, $isa:ident => $body:expr) => {
        if <$source>::INTEGER { $crate::isa::with_dot_isa!($cpu, $isa => $body) } else { $crate::isa::with_isa!($cpu, $isa => $body) }
    };
}
pub(super) use with_isa_for;

pub(super) trait Reader: Copy {
    /// Where position `at` is, or would be.
    fn address(self, at: usize) -> *const u8;

    /// # Safety
    /// The input has a vector of elements from this address on.
    unsafe fn vector<I: Isa>(self, isa: I, address: *const u8) -> I::Vector;

    fn one(self, at: usize) -> f32;
}

impl Source for &[f32] {
    const INTEGER: bool = false;

    #[inline(always)]
    fn operands(&self) -> Option<&[f32]> {
        Some(self)
    }

    #[inline(always)]
    fn stage<I: Isa>(&self, _: I, at: usize, to: &mut [u8]) {
        to.copy_from_slice(&bytemuck::cast_slice(&self[at..])[..to.len()]);
    }

    #[inline(always)]
    fn zero<I: Isa>(&self, _: usize) -> i32 {
        0
    }

    #[inline(always)]
    fn bytes(&self) -> Option<&Bytes<'_>> {
        None
    }

    #[inline(always)]
    fn scale(&self, _: usize) -> f32 {
        1.0
    }

    #[inline(always)]
    fn reader(&self, _: usize) -> impl Reader {
        *self
    }
}

impl Reader for &[f32] {
    #[inline(always)]
    fn address(self, at: usize) -> *const u8 {
        self.as_ptr().wrapping_add(at).cast()
    }

    #[inline(always)]
    unsafe fn vector<I: Isa>(self, isa: I, address: *const u8) -> I::Vector {
        // SAFETY: the caller's promise.
        unsafe { isa.read(address) }
    }

    #[inline(always)]
    fn one(self, at: usize) -> f32 {
        self[at]
    }
}

/// Quantised bytes of either sign.
pub(super) struct Bytes<'a> {
    pub data: &'a [u8],
    /// What to XOR each with to make it signed.
    pub flip: u8,
    /// One for each equal part of the data.
    parts: &'a [Quantization],
    part_len: usize,
}

impl<'a> Bytes<'a> {
    pub fn new<T: Byte>(data: &'a [T], parts: &'a [Quantization]) -> Self {
        let part_len = (data.len() / parts.len().max(1)).max(1);
        Self { data: bytemuck::cast_slice(data), flip: T::FLIP, parts, part_len }
    }

    #[inline(always)]
    fn part(&self, at: usize) -> usize {
        // A transposed filter may be asked for outputs beyond the end of its input.
        if at < self.part_len { 0 } else { (at / self.part_len).min(self.parts.len() - 1) }
    }

    /// The zero point of the bytes once they are signed.
    #[inline(always)]
    pub fn zero_point(&self, at: usize) -> i16 {
        (self.parts[self.part(at)].zero_point - i32::from(self.flip)) as i16
    }
}

impl Source for Bytes<'_> {
    const INTEGER: bool = true;

    #[inline(always)]
    fn operands(&self) -> Option<&[f32]> {
        None
    }

    #[inline(always)]
    fn stage<I: Isa>(&self, isa: I, mut at: usize, to: &mut [u8]) {
        if I::DOTS_BYTES {
            return copy_flipped(isa, &self.data[at..], self.flip ^ I::OPERANDS.flip(), to);
        }
        let mut to: &mut [i16] = bytemuck::cast_slice_mut(to);
        while !to.is_empty() {
            let part = self.part(at);
            let (now, later) = to.split_at_mut(((part + 1) * self.part_len - at).min(to.len()));
            widen(isa, &self.data[at..][..now.len()], self.flip, self.zero_point(at), now);
            (at, to) = (at + now.len(), later);
        }
    }

    #[inline(always)]
    fn zero<I: Isa>(&self, at: usize) -> i32 {
        if I::DOTS_BYTES { i32::from(self.zero_point(at)) + i32::from(I::OPERANDS.flip()) } else { 0 }
    }

    #[inline(always)]
    fn bytes(&self) -> Option<&Bytes<'_>> {
        Some(self)
    }

    #[inline(always)]
    fn scale(&self, at: usize) -> f32 {
        self.parts[self.part(at)].scale
    }

    #[inline(always)]
    fn reader(&self, at: usize) -> impl Reader {
        let zero = ByteReader::BASE + f32::from(self.zero_point(at) + 128);
        ByteReader { data: self.data, bits: ByteReader::BASE.to_bits() | u32::from(self.flip ^ 0x80), zero }
    }
}

/// Fills `to` from the start of `from`.
#[inline(always)]
fn copy_flipped<I: Isa>(isa: I, from: &[u8], flip: u8, to: &mut [u8]) {
    let (from, flip) = (&from[..to.len()], isa.byte_splat(flip));
    let Some(last) = to.len().checked_sub(4 * I::LANES) else {
        return isa.store_bytes(to, isa.xor(isa.load_bytes(from), flip));
    };
    for index in 0..to.len().div_ceil(4 * I::LANES) {
        let at = (index * 4 * I::LANES).min(last);
        // SAFETY: both slices have a vector from `last` on.
        unsafe { isa.write(to.as_mut_ptr().add(at), isa.xor(isa.read(from.as_ptr().add(at)), flip)) };
    }
}

#[inline(always)]
fn widen<I: Isa>(isa: I, from: &[u8], flip: u8, zero_point: i16, to: &mut [i16]) {
    let Some(last) = to.len().checked_sub(2 * I::LANES) else {
        return to.iter_mut().zip(from).for_each(|(to, byte)| *to = i16::from((byte ^ flip) as i8) - zero_point);
    };
    let from = &from[..to.len()];
    for index in 0..to.len().div_ceil(2 * I::LANES) {
        let at = (index * 2 * I::LANES).min(last);
        // SAFETY: both slices have two elements for each lane from `last` on.
        unsafe {
            let bytes = from.as_ptr().add(at).cast::<I::Half>().read_unaligned();
            isa.write(to.as_mut_ptr().add(at), isa.widen_to_pairs(bytes, flip, zero_point));
        }
    }
}

/// One XOR makes a byte unsigned and plants it in the low bits of 2^23, which gives the float 2^23 + byte.
#[derive(Clone, Copy)]
struct ByteReader<'a> {
    data: &'a [u8],
    bits: u32,
    zero: f32,
}

impl ByteReader<'_> {
    const BASE: f32 = 8_388_608.0;
}

impl Reader for ByteReader<'_> {
    #[inline(always)]
    fn address(self, at: usize) -> *const u8 {
        self.data.as_ptr().wrapping_add(at)
    }

    #[inline(always)]
    unsafe fn vector<I: Isa>(self, isa: I, address: *const u8) -> I::Vector {
        // SAFETY: the caller's promise.
        let bytes = unsafe { address.cast::<I::Quarter>().read_unaligned() };
        isa.sub(isa.xor(isa.widen_u8(bytes), isa.int_splat(self.bits as i32)), isa.splat(self.zero))
    }

    #[inline(always)]
    fn one(self, at: usize) -> f32 {
        f32::from_bits(u32::from(self.data[at]) ^ self.bits) - self.zero
    }
}
