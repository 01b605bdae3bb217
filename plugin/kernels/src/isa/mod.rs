//! The instruction sets, and the small trait that every loop is written against.

/// Methods of an instruction set whose only precondition is that the CPU has it.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! methods {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` proves that the CPU has the instructions.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod cpu;
mod four;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

pub use cpu::Cpu;
pub(crate) use cpu::{Family, Level, enter, inlined, vectorized, with_dot_isa, with_isa};
pub(crate) use four::{Four, Vectors};

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
use std::slice;

/// The 32-bit lanes in the widest vector. Arrays that hold one item for each lane have this length.
pub(crate) const MAX_LANES: usize = 16;

/// What [`Isa::dot`] multiplies its weights by. Weights are as wide, and signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// Two `i16` in a lane.
    Shorts,
    /// Four `i8` in a lane.
    SignedBytes,
    /// Four `u8` in a lane.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    UnsignedBytes,
}

impl Operands {
    pub const fn are_bytes(self) -> bool {
        !matches!(self, Self::Shorts)
    }

    /// What to XOR a signed byte with to make it an operand. That adds as much to its value.
    pub const fn flip(self) -> u8 {
        if matches!(self, Self::UnsignedBytes) { 0x80 } else { 0 }
    }
}

/// How 32-bit integers become bytes: add the zero point, saturate to `i8`, clamp, then XOR with `flip`.
/// Unsigned bytes are worked on as signed ones, 128 lower, and a `flip` of 0x80 turns them back.
/// Each value fills a lane, so that a plain load can broadcast it.
#[derive(Clone, Copy)]
pub struct Narrowing {
    pub zero_point: [i16; 2],
    pub min: [i8; 4],
    pub max: [i8; 4],
    pub flip: [u8; 4],
}

/// Proof that the CPU has an instruction set, and the operations on its vectors.
///
/// A vector is a row of untyped 32-bit lanes. Plain names treat them as `f32`, `int_` names as wrapping `i32`
/// and `short_` names as pairs of wrapping `i16`.
pub trait Isa: Copy + Send + Sync {
    const NAME: &'static str;
    /// Eight or sixteen. An instruction set with narrower registers uses several for one vector.
    const LANES: usize = 8;
    /// How many vectors fit in the registers.
    const REGISTERS: usize = 16;
    /// Whether kernels unrolled for common shapes repay their code size.
    const UNROLLS: bool = true;
    const OPERANDS: Operands = Operands::Shorts;
    const DOTS_BYTES: bool = Self::OPERANDS.are_bytes();
    /// Whether `dot` is exact only in the lanes that `saturating_lanes` leaves out.
    const SATURATES: bool = false;
    /// Whether `dot_block` is faster than the four products that it stands for.
    const DOTS_BLOCKS: bool = false;
    /// Whether `short_dot` is faster than two multiply-adds of floats.
    const DOTS_SHORTS: bool = false;
    /// By how many bits the results of `widen_half_scaled` are too large.
    const WIDENING_SHIFT: i32 = 0;
    type Vector: Pod + Send + Sync;
    /// Two bytes for each lane.
    type Half: Pod;
    /// One byte for each lane.
    type Quarter: Pod;

    /// Calls `body` from a function that is compiled with this instruction set.
    fn enter<T>(self, body: impl FnOnce() -> T) -> T;

    fn splat(self, value: f32) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`, fused where the CPU can.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// NaN if `b` is NaN. If only `a` is, the result is `a` or `b`.
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// NaN if `b` is NaN. If only `a` is, the result is `a` or `b`.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sqrt(self, a: Self::Vector) -> Self::Vector;
    /// All ones in the lanes where `a < b`.
    fn less(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// All ones in the lanes where `a == b`.
    fn equal(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `yes` in the lanes where the top bit of `mask` is set, and `no` in the others.
    fn select(self, mask: Self::Vector, yes: Self::Vector, no: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    fn short_add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn short_sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn int_mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn int_add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn int_sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn int_shift_left(self, a: Self::Vector, bits: i32) -> Self::Vector;
    /// Keeps the sign.
    fn int_shift_right(self, a: Self::Vector, bits: i32) -> Self::Vector;
    fn int_to_float(self, a: Self::Vector) -> Self::Vector;
    /// The nearest integer, ties to even. Values below `i32::MIN` give that; NaN and those above the range give any.
    fn round_to_int(self, a: Self::Vector) -> Self::Vector;

    fn widen_u8(self, bytes: Self::Quarter) -> Self::Vector;
    fn widen_i8(self, bytes: Self::Quarter) -> Self::Vector;
    /// The bytes for all lanes of four vectors, in order.
    fn narrow(self, ints: [Self::Vector; 4], how: &Narrowing) -> Self::Vector;
    /// Two `i16` in each lane: the bytes XOR `flip` as `i8`, less `zero_point`.
    fn widen_to_pairs(self, bytes: Self::Half, flip: u8, zero_point: i16) -> Self::Vector;
    /// As `widen_to_pairs`, for the first (`half` 0) or last (1) two bytes of each lane.
    fn widen_half(self, quads: Self::Vector, half: usize, zero_point: i16) -> Self::Vector;
    /// Adds to each lane of `sums` the dot product of that lane of the [`Isa::OPERANDS`] and of the weights.
    fn dot(self, operands: Self::Vector, weights: Self::Vector, sums: Self::Vector) -> Self::Vector;

    /// A bit for each lane of weights with which `dot` can saturate.
    #[inline(always)]
    fn saturating_lanes(self, _weights: Self::Vector) -> u8 {
        0
    }

    /// `dot` for pairs of `i16`.
    #[inline(always)]
    fn short_dot(self, a: Self::Vector, b: Self::Vector, sums: Self::Vector) -> Self::Vector {
        let shorts = |vector, lane| bytemuck::cast::<f32, [i16; 2]>(self.lane(vector, lane)).map(i32::from);
        let dot = |[[a, b], [c, d]]: [[i32; 2]; 2]| f32::from_bits((a * c).wrapping_add(b * d) as u32);
        self.int_add(sums, self.vector(|lane| dot([shorts(a, lane), shorts(b, lane)])))
    }

    /// `dot` for two rows, each with eight bytes of operands, by two vectors of weights. The sums are in the order
    /// that `to_block` gives them.
    #[inline(always)]
    fn dot_block(self, rows: [[f32; 2]; 2], weights: [Self::Vector; 2], sums: [Self::Vector; 2]) -> [Self::Vector; 2] {
        [0, 1].map(|row| (0..2).fold(sums[row], |sum, at| self.dot(self.splat(rows[row][at]), weights[at], sum)))
    }

    /// Reorders the sums of two rows for `dot_block`. Doing it again puts them back.
    #[inline(always)]
    fn to_block(self, sums: [Self::Vector; 2]) -> [Self::Vector; 2] {
        sums
    }

    /// As `widen_half` without a zero point, where leaving each byte at the top of its 16 bits saves an instruction.
    #[inline(always)]
    fn widen_half_scaled(self, quads: Self::Vector, half: usize) -> Self::Vector {
        self.widen_half(quads, half, 0)
    }

    #[inline(always)]
    fn int_splat(self, value: i32) -> Self::Vector {
        self.splat(f32::from_bits(value as u32))
    }

    #[inline(always)]
    fn byte_splat(self, byte: u8) -> Self::Vector {
        self.int_splat(i32::from_ne_bytes([byte; 4]))
    }

    /// All ones in the first `len` lanes.
    #[inline(always)]
    fn first_lanes(self, len: usize) -> Self::Vector {
        self.less(self.vector(|lane| lane as f32), self.splat(len as f32))
    }

    #[inline(always)]
    fn clamp(self, a: Self::Vector, min: Self::Vector, max: Self::Vector) -> Self::Vector {
        self.min(max, self.max(min, a))
    }

    #[inline(always)]
    fn zero(self) -> Self::Vector {
        self.splat(0.0)
    }

    /// A vector of `value(lane)`.
    #[inline(always)]
    fn vector(self, value: impl Fn(usize) -> f32) -> Self::Vector {
        let mut vector = self.zero();
        cast_slice_mut(slice::from_mut(&mut vector)).iter_mut().enumerate().for_each(|(lane, to)| *to = value(lane));
        vector
    }

    #[inline(always)]
    fn lane(self, a: Self::Vector, lane: usize) -> f32 {
        cast_slice(slice::from_ref(&a))[lane]
    }

    /// Each lane takes the value of the lane whose number is its own XOR `distance`.
    #[inline(always)]
    fn swap_lanes(self, a: Self::Vector, distance: usize) -> Self::Vector {
        self.vector(|lane| self.lane(a, lane ^ distance))
    }

    /// Combines all lanes, and leaves the result in each.
    #[inline(always)]
    fn across_lanes(
        self,
        mut all: Self::Vector,
        combine: impl Fn(Self::Vector, Self::Vector) -> Self::Vector,
    ) -> Self::Vector {
        for distance in [8, 4, 2, 1] {
            if distance < Self::LANES {
                all = combine(all, self.swap_lanes(all, distance));
            }
        }
        all
    }

    /// # Safety
    /// A vector's bytes at `from` are readable. They need no alignment.
    #[inline(always)]
    unsafe fn read<T>(self, from: *const T) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self::Vector>().read_unaligned() }
    }

    /// # Safety
    /// A vector's bytes at `to` are writable. They need no alignment.
    #[inline(always)]
    unsafe fn write<T>(self, to: *mut T, a: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::Vector>().write_unaligned(a) }
    }

    /// The same vector, which must have been computed by now. Left to itself, the compiler may do all the loads of an
    /// unrolled loop first, and run out of registers.
    #[inline(always)]
    fn pin(self, a: Self::Vector) -> Self::Vector {
        a
    }

    /// Starts to bring a cache line into the cache. Any address will do.
    #[inline(always)]
    fn prefetch<T>(self, _line: *const T) {}

    /// Fewer values than a vector holds, then zeros.
    #[inline(always)]
    fn load_part(self, from: &[f32]) -> Self::Vector {
        self.vector(|lane| from.get(lane).copied().unwrap_or(0.0))
    }

    /// Fewer bytes than a vector holds, then zeros.
    #[inline(always)]
    fn load_bytes(self, from: &[u8]) -> Self::Vector {
        padded(from)
    }

    /// Fewer bytes than there are lanes, then zeros.
    #[inline(always)]
    fn load_quarter(self, from: &[u8]) -> Self::Quarter {
        bytemuck::cast(from.iter().rev().fold(0u64, |word, &byte| word << 8 | u64::from(byte)).to_le_bytes())
    }

    /// Stores fewer than all bytes.
    #[inline(always)]
    fn store_bytes(self, to: &mut [u8], a: Self::Vector) {
        copy_short(bytes_of(&a), to);
    }

    /// Stores fewer than all bytes.
    #[inline(always)]
    fn store_quarter(self, to: &mut [u8], bytes: Self::Quarter) {
        let len = to.len() % Self::LANES;
        copy_short(bytes_of(&bytes), &mut to[..len]);
    }

    /// Stores fewer than all lanes.
    #[inline(always)]
    fn store_part(self, to: &mut [f32], a: Self::Vector) {
        self.store_bytes(cast_slice_mut(to), a);
    }

    /// Half-precision floats.
    #[inline(always)]
    fn widen_halves(self, bytes: Self::Half) -> Self::Vector {
        let mut floats = self.zero();
        crate::convert::widen_halves(bytes_of(&bytes), cast_slice_mut(slice::from_mut(&mut floats)));
        floats
    }

    /// Replaces each byte by its entry in `table`.
    #[inline(always)]
    fn lookup(self, table: &[u8; 256], mut bytes: Self::Vector) -> Self::Vector {
        bytes_of_mut(&mut bytes).iter_mut().for_each(|byte| *byte = table[usize::from(*byte)]);
        bytes
    }

    /// A lane for each column of four rows of bytes, in order.
    #[inline(always)]
    fn zip_bytes(self, rows: [Self::Vector; 4]) -> [Self::Vector; 4] {
        let mut columns = rows;
        for (at, byte) in cast_slice_mut(&mut columns).iter_mut().enumerate() {
            *byte = bytes_of(&rows[at % 4])[at / 4];
        }
        columns
    }

    /// In each lane, the sum of all lanes of that row. There are as many rows as lanes, and they are used up.
    #[inline(always)]
    fn totals(
        self,
        rows: &mut [Self::Vector],
        add: impl Fn(Self::Vector, Self::Vector) -> Self::Vector,
    ) -> Self::Vector {
        self.transpose(rows);
        rows[1..].iter().fold(rows[0], inlined!(|sum, &row| add(sum, row)))
    }

    /// There are as many rows as lanes.
    #[inline(always)]
    fn transpose(self, rows: &mut [Self::Vector]) {
        let lanes: &mut [u32] = cast_slice_mut(rows);
        for (y, x) in (0..Self::LANES).flat_map(|y| (0..y).map(move |x| (y, x))) {
            lanes.swap(y * Self::LANES + x, x * Self::LANES + y);
        }
    }
}

/// The value that `bytes` start with, if there are enough of them.
#[inline(always)]
pub(crate) fn leading<T: Pod>(bytes: &[u8]) -> Option<T> {
    // SAFETY: the bytes are there, and any bytes make a `T`.
    (bytes.len() >= size_of::<T>()).then(inlined!(|| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }))
}

/// The value of at most a vector's size that `bytes` start with, with zeros for any that are missing.
#[inline(always)]
pub(crate) fn padded<T: Pod>(bytes: &[u8]) -> T {
    if let Some(whole) = leading(bytes) {
        return whole;
    }
    let mut value = <T as Zeroable>::zeroed();
    copy_short(bytes, &mut bytes_of_mut(&mut value)[..bytes.len()]);
    value
}

/// Fills `to`, of fewer than 64 bytes, from the start of `from`. A call to `memcpy` would spill every vector register.
#[inline(always)]
pub(crate) fn copy_short(from: &[u8], to: &mut [u8]) {
    let mut done = 0;
    for size in [32, 16, 8, 4, 2, 1] {
        if to.len() & size != 0 {
            to[done..done + size].copy_from_slice(&from[done..done + size]);
            done += size;
        }
    }
}

/// Hides where a value came from, at no cost. A running position then stays one register, where the compiler would
/// work out each of its values ahead and keep them on the stack.
#[inline(always)]
pub(crate) fn opaque(mut value: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) value, options(nomem, nostack, preserves_flags));
    }
    value
}

/// As [`opaque`], for an address.
#[inline(always)]
#[allow(clippy::pointers_in_nomem_asm_block)]
pub(crate) fn opaque_address<T>(mut address: *const T) -> *const T {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) address, options(nomem, nostack, preserves_flags));
    }
    address
}
