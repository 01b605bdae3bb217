//! AVX2 with FMA and F16C.

use super::{Isa, LANES, Narrowing};
use bytemuck::cast;
use std::arch::x86_64::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c"))
            .then_some(Self(()))
    }

    /// All ones in the first `len` lanes.
    #[inline(always)]
    fn first(self, len: usize) -> __m256i {
        const RAMP: [i32; 2 * LANES] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];
        // SAFETY: the read starts at most eight lanes into sixteen.
        cast(unsafe { self.read(RAMP.as_ptr().add(LANES - len.min(LANES))) })
    }
}

#[inline]
#[target_feature(enable = "avx")]
fn pin(mut vector: __m256) -> __m256 {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {} */", inout(ymm_reg) vector, options(nomem, nostack, preserves_flags)) };
    vector
}

/// Methods whose only precondition is the instruction set.
macro_rules! methods {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` proves that the CPU has AVX2, FMA and F16C.
            unsafe { $body }
        }
    )*};
}

impl Isa for Avx2 {
    const NAME: &'static str = "avx2";
    const WIDENING_SHIFT: i32 = 8;
    type Vector = __m256;

    #[inline(always)]
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enter<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // A frame without the features keeps `enter` out of its callers, so each kernel has the registers to itself.
        #[inline(never)]
        fn apart<T>(_: Avx2, body: impl FnOnce() -> T) -> T {
            // SAFETY: the token proves that the CPU has AVX2, FMA and F16C.
            unsafe { enter(body) }
        }
        apart(self, body)
    }

    methods! {
        fn splat(value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn add(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn sub(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
        fn mul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn div(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
        fn min(a: __m256, b: __m256) -> __m256 { _mm256_min_ps(a, b) }
        fn max(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn sqrt(a: __m256) -> __m256 { _mm256_sqrt_ps(a) }
        fn less(a: __m256, b: __m256) -> __m256 { _mm256_cmp_ps::<_CMP_LT_OQ>(a, b) }
        fn equal(a: __m256, b: __m256) -> __m256 { _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b) }
        fn select(mask: __m256, yes: __m256, no: __m256) -> __m256 { _mm256_blendv_ps(no, yes, mask) }
        fn and(a: __m256, b: __m256) -> __m256 { _mm256_and_ps(a, b) }
        fn xor(a: __m256, b: __m256) -> __m256 { _mm256_xor_ps(a, b) }

        fn short_add(a: __m256, b: __m256) -> __m256 { cast(_mm256_add_epi16(cast(a), cast(b))) }
        fn short_sub(a: __m256, b: __m256) -> __m256 { cast(_mm256_sub_epi16(cast(a), cast(b))) }
        fn int_mul(a: __m256, b: __m256) -> __m256 { cast(_mm256_mullo_epi32(cast(a), cast(b))) }
        fn int_add(a: __m256, b: __m256) -> __m256 { cast(_mm256_add_epi32(cast(a), cast(b))) }
        fn int_sub(a: __m256, b: __m256) -> __m256 { cast(_mm256_sub_epi32(cast(a), cast(b))) }
        fn int_shift_left(a: __m256, bits: i32) -> __m256 { cast(_mm256_sllv_epi32(cast(a), _mm256_set1_epi32(bits))) }
        fn int_shift_right(a: __m256, bits: i32) -> __m256 { cast(_mm256_srav_epi32(cast(a), _mm256_set1_epi32(bits))) }
        fn int_to_float(a: __m256) -> __m256 { _mm256_cvtepi32_ps(cast(a)) }
        fn round_to_int(a: __m256) -> __m256 { cast(_mm256_cvtps_epi32(a)) }

        fn pin(a: __m256) -> __m256 { pin(a) }

        fn widen_u8(bytes: [u8; LANES]) -> __m256 { cast(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(bytes)))) }
        fn widen_i8(bytes: [u8; LANES]) -> __m256 { cast(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(cast(bytes)))) }

        fn widen_halves(bytes: [u8; 2 * LANES]) -> __m256 { _mm256_cvtph_ps(cast(bytes)) }

        fn narrow(ints: [__m256; 4], how: &Narrowing) -> [[u8; LANES]; 4] {
            let zero_point = cast(how.zero_point);
            let low = _mm256_adds_epi16(_mm256_packs_epi32(cast(ints[0]), cast(ints[1])), zero_point);
            let high = _mm256_adds_epi16(_mm256_packs_epi32(cast(ints[2]), cast(ints[3])), zero_point);
            let bytes = _mm256_max_epi8(_mm256_packs_epi16(low, high), cast(how.min));
            let bytes = _mm256_xor_si256(bytes, cast(how.flip));
            // Packing works within each half of the register, which leaves groups of four bytes out of order.
            cast(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        }

        fn widen_to_pairs(bytes: [u8; 2 * LANES], flip: u8, zero_point: i16) -> __m256 {
            let signed = _mm_xor_si128(cast(bytes), _mm_set1_epi8(flip as i8));
            cast(_mm256_sub_epi16(_mm256_cvtepi8_epi16(signed), _mm256_set1_epi16(zero_point)))
        }

        fn widen_half(quads: __m256, half: usize, zero_point: i16) -> __m256 {
            // Each byte goes to the top of its 16 bits, and a shift then extends its sign.
            let first = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13));
            let tops = _mm256_shuffle_epi8(cast(quads), _mm256_add_epi8(first, _mm256_set1_epi8(2 * half as i8)));
            cast(_mm256_sub_epi16(_mm256_srai_epi16::<8>(tops), _mm256_set1_epi16(zero_point)))
        }

        fn widen_half_scaled(quads: __m256, half: usize) -> __m256 {
            // An index that stays negative gives zero.
            let first = _mm256_broadcastsi128_si256(_mm_setr_epi8(-8, 0, -8, 1, -8, 4, -8, 5, -8, 8, -8, 9, -8, 12, -8, 13));
            cast(_mm256_shuffle_epi8(cast(quads), _mm256_add_epi8(first, _mm256_set1_epi8(2 * half as i8))))
        }

        fn dot(a: __m256, b: __m256, sums: __m256) -> __m256 {
            cast(_mm256_add_epi32(cast(sums), _mm256_madd_epi16(cast(a), cast(b))))
        }

        fn lookup(table: &[u8; 256], bytes: [u8; 32]) -> [u8; 32] {
            // A shuffle looks up 16 entries, and gives zero for an index with its top bit set. Each half of the table
            // takes eight shuffles, and a tree of blends on bits 4 to 6 picks among them.
            let rows: &[[u8; 16]; 16] = bytemuck::cast_ref(table);
            let low: __m256i = cast(bytes);
            let high = _mm256_xor_si256(low, _mm256_set1_epi8(i8::MIN));
            let mut found = [low; 8];
            for row in 0..8 {
                found[row] = _mm256_or_si256(
                    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(cast(rows[row])), low),
                    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(cast(rows[row + 8])), high),
                );
            }
            let mut bit = low;
            for half in [4, 2, 1] {
                bit = _mm256_add_epi8(bit, bit);
                for row in 0..half {
                    found[row] = _mm256_blendv_epi8(found[row], found[row + half], bit);
                }
            }
            cast(found[0])
        }

        fn transpose(rows: [__m256; LANES]) -> [__m256; LANES] {
            let (mut pairs, mut quads, mut columns) = (rows, rows, rows);
            for i in [0, 2, 4, 6] {
                pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
                pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
            }
            for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
                quads[to] = _mm256_shuffle_ps::<0x44>(pairs[from], pairs[from + 2]);
                quads[to + 1] = _mm256_shuffle_ps::<0xEE>(pairs[from], pairs[from + 2]);
            }
            for i in 0..4 {
                columns[i] = _mm256_permute2f128_ps::<0x20>(quads[i], quads[i + 4]);
                columns[i + 4] = _mm256_permute2f128_ps::<0x31>(quads[i], quads[i + 4]);
            }
            columns
        }
    }

    #[inline(always)]
    fn prefetch<T>(self, line: *const T) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
    }

    #[inline(always)]
    fn load_part(self, from: &[f32]) -> __m256 {
        // SAFETY: `self` proves AVX2, and lanes beyond the slice are masked off, so they are not read.
        unsafe { _mm256_maskload_ps(from.as_ptr(), self.first(from.len())) }
    }
}
