//! AVX2 with FMA and F16C, with or without AVX-VNNI.

use super::{Isa, Narrowing, Operands, inlined};
use bytemuck::cast;
use std::arch::x86_64::*;

const LANES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2<const VNNI: bool, const SATURATES: bool = false>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let is_there = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && (!VNNI || is_x86_feature_detected!("avxvnni"));
        is_there.then_some(Self(()))
    }

    pub fn plain(self) -> Avx2<false> {
        Avx2(())
    }

    pub fn saturating(self) -> Avx2<false, true> {
        Avx2(())
    }
}

impl<const VNNI: bool, const SATURATES: bool> Avx2<VNNI, SATURATES> {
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

/// The shuffle that puts the first or last two bytes of each lane at the tops of its 16-bit halves, over zeros.
#[inline(always)]
pub(super) fn half_to_tops(half: usize) -> __m128i {
    const FIRST: [i8; 16] = [-8, 0, -8, 1, -8, 4, -8, 5, -8, 8, -8, 9, -8, 12, -8, 13];
    const LAST: [i8; 16] = [-8, 2, -8, 3, -8, 6, -8, 7, -8, 10, -8, 11, -8, 14, -8, 15];
    cast(if half == 0 { FIRST } else { LAST })
}

impl<const VNNI: bool, const SATURATES: bool> Isa for Avx2<VNNI, SATURATES> {
    const NAME: &'static str = if VNNI { "avx-vnni" } else { "avx2" };
    const OPERANDS: Operands = if VNNI || SATURATES { Operands::UnsignedBytes } else { Operands::Shorts };
    const SATURATES: bool = SATURATES;
    const DOTS_SHORTS: bool = true;
    const WIDENING_SHIFT: i32 = 8;
    type Vector = __m256;
    type Half = [u8; 16];
    type Quarter = [u8; 8];

    #[inline(always)]
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enter<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn enter_vnni<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // A frame without the features keeps `enter` out of its callers, so each kernel has the registers to itself.
        #[inline(never)]
        fn apart<T, const VNNI: bool>(_: Avx2<VNNI>, body: impl FnOnce() -> T) -> T {
            // SAFETY: the token proves that the CPU has these features.
            unsafe { if VNNI { enter_vnni(body) } else { enter(body) } }
        }
        apart(Avx2::<VNNI>(()), body)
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

        fn swap_lanes(a: __m256, distance: usize) -> __m256 {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            _mm256_permutevar8x32_ps(a, _mm256_xor_si256(lanes, _mm256_set1_epi32(distance as i32)))
        }

        fn widen_u8(bytes: [u8; LANES]) -> __m256 { cast(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(bytes)))) }
        fn widen_i8(bytes: [u8; LANES]) -> __m256 { cast(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(cast(bytes)))) }

        fn widen_halves(bytes: [u8; 2 * LANES]) -> __m256 { _mm256_cvtph_ps(cast(bytes)) }

        fn narrow(ints: [__m256; 4], how: &Narrowing) -> __m256 {
            let zero_point = _mm256_set1_epi32(cast(how.zero_point));
            let low = _mm256_adds_epi16(_mm256_packs_epi32(cast(ints[0]), cast(ints[1])), zero_point);
            let high = _mm256_adds_epi16(_mm256_packs_epi32(cast(ints[2]), cast(ints[3])), zero_point);
            let bytes = _mm256_max_epi8(_mm256_packs_epi16(low, high), _mm256_set1_epi32(cast(how.min)));
            let bytes = _mm256_min_epi8(bytes, _mm256_set1_epi32(cast(how.max)));
            let bytes = _mm256_xor_si256(bytes, _mm256_set1_epi32(cast(how.flip)));
            // Packing works within each half of the register, which leaves groups of four bytes out of order.
            cast(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        }

        fn widen_to_pairs(bytes: [u8; 2 * LANES], flip: u8, zero_point: i16) -> __m256 {
            let signed = _mm_xor_si128(cast(bytes), _mm_set1_epi8(flip as i8));
            cast(_mm256_sub_epi16(_mm256_cvtepi8_epi16(signed), _mm256_set1_epi16(zero_point)))
        }

        fn widen_half(quads: __m256, half: usize, zero_point: i16) -> __m256 {
            let tops = _mm256_shuffle_epi8(cast(quads), _mm256_broadcastsi128_si256(half_to_tops(half)));
            cast(_mm256_sub_epi16(_mm256_srai_epi16::<8>(tops), _mm256_set1_epi16(zero_point)))
        }

        fn widen_half_scaled(quads: __m256, half: usize) -> __m256 {
            cast(_mm256_shuffle_epi8(cast(quads), _mm256_broadcastsi128_si256(half_to_tops(half))))
        }

        fn dot(a: __m256, b: __m256, sums: __m256) -> __m256 {
            cast(match VNNI {
                true => _mm256_dpbusd_avx_epi32(cast(sums), cast(a), cast(b)),
                false if SATURATES => {
                    let pairs = _mm256_maddubs_epi16(cast(a), cast(b));
                    cast(pin(cast(_mm256_add_epi32(cast(sums), _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))))
                }
                false => _mm256_add_epi32(cast(sums), _mm256_madd_epi16(cast(a), cast(b))),
            })
        }

        fn saturating_lanes(weights: __m256) -> u8 {
            let pairs = _mm256_abs_epi16(_mm256_maddubs_epi16(_mm256_set1_epi8(1), cast(weights)));
            let excess = _mm256_subs_epu16(pairs, _mm256_set1_epi16(128));
            _mm256_movemask_ps(cast(_mm256_cmpgt_epi32(excess, _mm256_setzero_si256()))) as u8
        }

        fn short_dot(a: __m256, b: __m256, sums: __m256) -> __m256 {
            cast(match VNNI {
                true => _mm256_dpwssd_avx_epi32(cast(sums), cast(a), cast(b)),
                false => _mm256_add_epi32(cast(sums), _mm256_madd_epi16(cast(a), cast(b))),
            })
        }

        fn lookup(table: &[u8; 256], bytes: __m256) -> __m256 {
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

        fn zip_bytes(rows: [__m256; 4]) -> [__m256; 4] {
            // Unpacking works within each half of the register, so each first gets the words that it will need.
            let order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
            let row = inlined!(|row: usize| _mm256_permutevar8x32_epi32(cast(rows[row]), order));
            let (a, b, c, d) = (row(0), row(1), row(2), row(3));
            let (low, high) = ([_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d)], [_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d)]);
            cast([
                _mm256_unpacklo_epi16(low[0], low[1]),
                _mm256_unpackhi_epi16(low[0], low[1]),
                _mm256_unpacklo_epi16(high[0], high[1]),
                _mm256_unpackhi_epi16(high[0], high[1]),
            ])
        }

        fn transpose(rows: &mut [__m256]) -> () {
            let (mut pairs, mut quads) = ([rows[0]; LANES], [rows[0]; LANES]);
            for i in [0, 2, 4, 6] {
                pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
                pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
            }
            for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
                quads[to] = _mm256_shuffle_ps::<0x44>(pairs[from], pairs[from + 2]);
                quads[to + 1] = _mm256_shuffle_ps::<0xEE>(pairs[from], pairs[from + 2]);
            }
            for i in 0..4 {
                rows[i] = _mm256_permute2f128_ps::<0x20>(quads[i], quads[i + 4]);
                rows[i + 4] = _mm256_permute2f128_ps::<0x31>(quads[i], quads[i + 4]);
            }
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
