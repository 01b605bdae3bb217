//! The instruction sets, and the small trait that every loop is written against.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

use crate::{Error, Result};

/// The 32-bit lanes in a vector. An instruction set with narrower registers uses several for one vector.
pub(crate) const LANES: usize = 8;

/// An instruction set that this CPU has. Only detection makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu(pub(crate) Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Portable(portable::Portable),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon<false>),
    #[cfg(target_arch = "aarch64")]
    NeonDot(neon::Neon<true>),
}

impl Cpu {
    /// The fastest instruction set here.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self(Level::Portable(portable::Portable)))
    }

    /// Every instruction set here, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            Some(Level::Portable(portable::Portable)),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Level::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Level::Neon),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Level::NeonDot),
        ];
        levels.into_iter().flatten().map(Self)
    }

    /// The instruction set of this name (`portable`, `avx2`, `neon` or `neon-dot`), if the CPU has it.
    pub fn named(name: &str) -> Result<Self> {
        Self::available().find(|cpu| cpu.name() == name).ok_or_else(|| Error::UnknownCpu {
            name: name.to_owned(),
            available: Self::available().map(Self::name).collect::<Vec<_>>().join(", "),
        })
    }

    pub fn name(self) -> &'static str {
        fn name<I: Isa>(_: I) -> &'static str {
            I::NAME
        }
        with_isa!(self, isa => name(isa))
    }
}

/// Evaluates `body` with `isa` bound to the token of `cpu`'s instruction set.
macro_rules! with_isa {
    ($cpu:expr, $isa:ident => $body:expr) => {
        match $cpu.0 {
            $crate::isa::Level::Portable($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::Avx2($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Level::Neon($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Level::NeonDot($isa) => $body,
        }
    };
}

/// Compiles `body` as a function of its own, with the instructions of `isa`. All that it calls must be inlined.
macro_rules! enter {
    ($isa:expr, $body:expr) => {
        $crate::isa::Isa::enter(
            $isa,
            #[inline(always)]
            || $body,
        )
    };
}

/// `with_isa!` and `enter!` in one.
macro_rules! vectorized {
    ($cpu:expr, $isa:ident => $body:expr) => {
        $crate::isa::with_isa!($cpu, $isa => $crate::isa::enter!($isa, $body))
    };
}

/// A closure that is sure to be inlined, and so to use the instructions of its caller.
macro_rules! inlined {
    ($closure:expr) => {
        ::std::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

pub(crate) use {enter, inlined, vectorized, with_isa};

/// How 32-bit integers become bytes: add the zero point, saturate to `i8`, raise to `min`, then XOR with `flip`.
/// Unsigned bytes are worked on as signed ones, 128 lower, and a `flip` of 0x80 turns them back.
/// Each value fills a vector, so that a kernel with no register to spare can use it straight from memory.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Narrowing {
    pub zero_point: [i16; 16],
    pub min: [i8; 32],
    pub flip: [u8; 32],
}

/// Proof that the CPU has an instruction set, and the operations on its vectors.
///
/// A vector is eight untyped 32-bit lanes. Plain names treat them as `f32`, `int_` names as wrapping `i32`
/// and `short_` names as pairs of wrapping `i16`.
pub trait Isa: Copy + Send + Sync {
    const NAME: &'static str;
    /// Whether kernels unrolled for common shapes repay their code size.
    const UNROLLS: bool = true;
    /// Whether `dot` multiplies bytes rather than 16-bit integers.
    const DOTS_BYTES: bool = false;
    /// By how many bits the results of `widen_half_scaled` are too large.
    const WIDENING_SHIFT: i32 = 0;
    type Vector: bytemuck::Pod;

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

    fn widen_u8(self, bytes: [u8; LANES]) -> Self::Vector;
    fn widen_i8(self, bytes: [u8; LANES]) -> Self::Vector;
    fn narrow(self, ints: [Self::Vector; 4], how: &Narrowing) -> [[u8; LANES]; 4];
    /// Sixteen `i16` values: the bytes XOR `flip` as `i8`, less `zero_point`.
    fn widen_to_pairs(self, bytes: [u8; 2 * LANES], flip: u8, zero_point: i16) -> Self::Vector;
    /// As `widen_to_pairs`, for the first (`half` 0) or last (1) two bytes of each lane.
    fn widen_half(self, quads: Self::Vector, half: usize, zero_point: i16) -> Self::Vector;
    /// Adds to each lane of `sums` the dot product of that lane of `a` and `b`: two `i16`, or four `i8`.
    fn dot(self, a: Self::Vector, b: Self::Vector, sums: Self::Vector) -> Self::Vector;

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
    fn clamp(self, a: Self::Vector, min: Self::Vector, max: Self::Vector) -> Self::Vector {
        self.min(max, self.max(min, a))
    }

    #[inline(always)]
    fn lanes(self, a: Self::Vector) -> [f32; LANES] {
        bytemuck::cast(a)
    }

    /// # Safety
    /// 32 bytes at `from` are readable. They need no alignment.
    #[inline(always)]
    unsafe fn read<T>(self, from: *const T) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self::Vector>().read_unaligned() }
    }

    /// # Safety
    /// 32 bytes at `to` are writable. They need no alignment.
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

    /// Fewer than eight values, then zeros.
    #[inline(always)]
    fn load_part(self, from: &[f32]) -> Self::Vector {
        bytemuck::cast::<[f32; LANES], _>(std::array::from_fn(|lane| from.get(lane).copied().unwrap_or(0.0)))
    }

    /// Stores fewer than eight lanes.
    #[inline(always)]
    fn store_part(self, to: &mut [f32], a: Self::Vector) {
        copy_short(bytemuck::bytes_of(&a), bytemuck::cast_slice_mut(to));
    }

    /// Eight half-precision floats.
    #[inline(always)]
    fn widen_halves(self, bytes: [u8; 2 * LANES]) -> Self::Vector {
        let mut floats = [0.0; LANES];
        crate::convert::widen_halves(&bytes, &mut floats);
        bytemuck::cast(floats)
    }

    /// Replaces each byte by its entry in `table`.
    #[inline(always)]
    fn lookup(self, table: &[u8; 256], bytes: [u8; 32]) -> [u8; 32] {
        bytes.map(|byte| table[usize::from(byte)])
    }

    #[inline(always)]
    fn transpose(self, rows: [Self::Vector; LANES]) -> [Self::Vector; LANES] {
        let rows: [[u32; LANES]; LANES] = bytemuck::cast(rows);
        bytemuck::cast::<[[u32; LANES]; LANES], _>(std::array::from_fn(|x| std::array::from_fn(|y| rows[y][x])))
    }
}

/// Fills `to`, of fewer than 32 bytes, from the start of `from`. A call to `memcpy` would spill every vector register.
#[inline(always)]
pub(crate) fn copy_short(from: &[u8], to: &mut [u8]) {
    let mut done = 0;
    for size in [16, 8, 4, 2, 1] {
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
