//! NEON, alone, with the dot product of Armv8.2, or with the matrix product of Armv8.6 too. A vector is two registers.

use super::{Isa, Narrowing, Operands};
use bytemuck::cast;
use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

const LANES: usize = 8;

pub(crate) const PLAIN: u8 = 0;
pub(crate) const DOT: u8 = 1;
pub(crate) const I8MM: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Neon<const LEVEL: u8>(());

impl<const LEVEL: u8> Neon<LEVEL> {
    pub fn detect() -> Option<Self> {
        let is_there = is_aarch64_feature_detected!("neon")
            && (LEVEL < DOT || is_aarch64_feature_detected!("dotprod"))
            && (LEVEL < I8MM || is_aarch64_feature_detected!("i8mm"));
        is_there.then_some(Self(()))
    }

    pub fn plain(self) -> Neon<PLAIN> {
        Neon(())
    }
}

type Vector = [float32x4_t; 2];

/// Methods that do the same to both registers of their vector arguments.
macro_rules! by_halves {
    ($(fn $name:ident($($vector:ident),* $(; $scalar:ident)?) $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($vector: Vector),* $(, $scalar: i32)?) -> Vector {
            let half = |half: usize| {
                $(let $vector = cast($vector[half]);)*
                // SAFETY: `self` proves that the CPU has NEON.
                cast(unsafe { $body })
            };
            [half(0), half(1)]
        }
    )*};
}

impl<const LEVEL: u8> Isa for Neon<LEVEL> {
    const NAME: &'static str = ["neon", "neon-dot", "neon-i8mm"][LEVEL as usize];
    const OPERANDS: Operands = if LEVEL >= DOT { Operands::SignedBytes } else { Operands::Shorts };
    const DOTS_BLOCKS: bool = LEVEL >= I8MM;
    type Vector = Vector;
    type Half = [u8; 2 * LANES];
    type Quarter = [u8; LANES];

    #[inline(never)]
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        body()
    }

    by_halves! {
        fn add(a, b) { vaddq_f32(a, b) }
        fn sub(a, b) { vsubq_f32(a, b) }
        fn mul(a, b) { vmulq_f32(a, b) }
        fn div(a, b) { vdivq_f32(a, b) }
        fn mul_add(a, b, c) { vfmaq_f32(c, a, b) }
        fn min(a, b) { vminq_f32(a, b) }
        fn max(a, b) { vmaxq_f32(a, b) }
        fn sqrt(a) { vsqrtq_f32(a) }
        fn less(a, b) { vcltq_f32(a, b) }
        fn equal(a, b) { vceqq_f32(a, b) }
        fn select(mask, yes, no) { vbslq_f32(vcltzq_s32(mask), yes, no) }
        fn and(a, b) { vandq_u32(a, b) }
        fn xor(a, b) { veorq_u32(a, b) }
        fn short_add(a, b) { vaddq_s16(a, b) }
        fn short_sub(a, b) { vsubq_s16(a, b) }
        fn int_add(a, b) { vaddq_s32(a, b) }
        fn int_sub(a, b) { vsubq_s32(a, b) }
        fn int_mul(a, b) { vmulq_s32(a, b) }
        fn int_shift_left(a; bits) { vshlq_s32(a, vdupq_n_s32(bits)) }
        fn int_shift_right(a; bits) { vshlq_s32(a, vdupq_n_s32(-bits)) }
        fn int_to_float(a) { vcvtq_f32_s32(a) }
        fn round_to_int(a) { vcvtnq_s32_f32(a) }
    }

    methods! {
        fn splat(value: f32) -> Vector { [vdupq_n_f32(value); 2] }

        fn widen_u8(bytes: [u8; LANES]) -> Vector {
            let shorts = vmovl_u8(cast(bytes));
            cast([vmovl_u16(vget_low_u16(shorts)), vmovl_high_u16(shorts)])
        }

        fn widen_i8(bytes: [u8; LANES]) -> Vector {
            let shorts = vmovl_s8(cast(bytes));
            cast([vmovl_s16(vget_low_s16(shorts)), vmovl_high_s16(shorts)])
        }

        fn narrow(ints: [Vector; 4], how: &Narrowing) -> Vector {
            let shorts = |[low, high]: Vector| {
                vqaddq_s16(vqmovn_high_s32(vqmovn_s32(cast(low)), cast(high)), vdupq_n_s16(how.zero_point[0]))
            };
            let bytes = |low: Vector, high: Vector| {
                let bytes = vqmovn_high_s16(vqmovn_s16(shorts(low)), shorts(high));
                let bytes = vminq_s8(vmaxq_s8(bytes, vdupq_n_s8(how.min[0])), vdupq_n_s8(how.max[0]));
                veorq_s8(bytes, vdupq_n_s8(how.flip[0] as i8))
            };
            cast([bytes(ints[0], ints[1]), bytes(ints[2], ints[3])])
        }

        fn widen_to_pairs(bytes: [u8; 2 * LANES], flip: u8, zero_point: i16) -> Vector {
            let (bytes, zero_point) = (veorq_s8(cast(bytes), vdupq_n_s8(flip as i8)), vdupq_n_s8(zero_point as i8));
            cast([vsubl_s8(vget_low_s8(bytes), vget_low_s8(zero_point)), vsubl_high_s8(bytes, zero_point)])
        }

        fn widen_half(quads: Vector, half: usize, zero_point: i16) -> Vector {
            let (low, high) = (cast(quads[0]), cast(quads[1]));
            let pairs = if half == 0 { vuzp1q_u16(low, high) } else { vuzp2q_u16(low, high) };
            Self(()).widen_to_pairs(cast(pairs), 0, zero_point)
        }

        fn lookup(table: &[u8; 256], bytes: Vector) -> Vector {
            // One instruction looks up 64 entries, and leaves a byte whose index is beyond them as it was.
            cast(cast::<_, [uint8x16_t; 2]>(bytes).map(|indices| {
                (0..4).fold(indices, |found, quarter: u8| {
                    let entries = vld1q_u8_x4(table.as_ptr().add(64 * usize::from(quarter)));
                    vqtbx4q_u8(found, entries, vsubq_u8(indices, vdupq_n_u8(64 * quarter)))
                })
            }))
        }

        fn zip_bytes(rows: [Vector; 4]) -> [Vector; 4] {
            cast([0, 1].map(|half| {
                let [a, b, c, d]: [uint8x16_t; 4] = rows.map(|row| cast(row[half]));
                [(vzip1q_u8(a, c), vzip1q_u8(b, d)), (vzip2q_u8(a, c), vzip2q_u8(b, d))]
                    .map(|(ac, bd)| [vzip1q_u8(ac, bd), vzip2q_u8(ac, bd)])
            }))
        }

        fn transpose(columns: &mut [Vector]) -> () {
            let rows: [Vector; LANES] = std::array::from_fn(|row| columns[row]);
            for (down, across) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                let [a, b, c, d] = [0, 1, 2, 3].map(|row| rows[4 * down + row][across]);
                let pairs = [(vzip1q_f32(a, c), vzip1q_f32(b, d)), (vzip2q_f32(a, c), vzip2q_f32(b, d))];
                for (index, (ac, bd)) in pairs.into_iter().enumerate() {
                    columns[4 * across + 2 * index][down] = vzip1q_f32(ac, bd);
                    columns[4 * across + 2 * index + 1][down] = vzip2q_f32(ac, bd);
                }
            }
        }

        fn to_block(sums: [Vector; 2]) -> [Vector; 2] {
            // A register of a block holds two channels of both rows.
            let [upper, lower]: [[float64x2_t; 2]; 2] = cast(sums);
            cast([[0, 1].map(|half| vzip1q_f64(upper[half], lower[half])), [0, 1].map(|half| vzip2q_f64(upper[half], lower[half]))])
        }
    }

    #[inline(always)]
    fn dot_block(self, rows: [[f32; 2]; 2], [first, second]: [Vector; 2], mut sums: [Vector; 2]) -> [Vector; 2] {
        assert!(Self::DOTS_BLOCKS);
        for half in 0..2 {
            // SAFETY: `self` proves that the CPU has NEON and the matrix product. No memory is touched.
            unsafe {
                let channels = [vzip1q_f32(first[half], second[half]), vzip2q_f32(first[half], second[half])];
                for (sums, channels) in sums.iter_mut().zip(channels) {
                    asm!(
                        ".arch_extension i8mm",
                        "smmla {sums:v}.4s, {rows:v}.16b, {channels:v}.16b",
                        sums = inout(vreg) sums[half],
                        rows = in(vreg) cast::<_, float32x4_t>(rows),
                        channels = in(vreg) channels,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
            }
        }
        sums
    }

    #[inline(always)]
    fn dot(self, a: Vector, b: Vector, sums: Vector) -> Vector {
        let half = |half: usize| {
            let (a, b, mut sums): (int16x8_t, int16x8_t, int32x4_t) = (cast(a[half]), cast(b[half]), cast(sums[half]));
            // SAFETY: `self` proves that the CPU has NEON, and the dot product at that level. No memory is touched.
            unsafe {
                if LEVEL >= DOT {
                    // Stable Rust has no intrinsic for this instruction.
                    asm!(
                        ".arch_extension dotprod",
                        "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
                        sums = inout(vreg) sums, a = in(vreg) a, b = in(vreg) b,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                } else {
                    sums =
                        vaddq_s32(sums, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
                }
            }
            cast(sums)
        };
        [half(0), half(1)]
    }
}
