//! AVX-512 (F, BW, DQ and VL), with or without VNNI.

use super::avx2::{Avx2, half_to_tops};
use super::{Isa, Narrowing, Operands, inlined};
use bytemuck::cast;
use std::arch::x86_64::*;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx512<const VNNI: bool>(Avx2<false>);

impl<const VNNI: bool> Avx512<VNNI> {
    pub fn detect() -> Option<Self> {
        let is_there = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && (!VNNI || is_x86_feature_detected!("avx512vnni"));
        Avx2::detect().filter(|_| is_there).map(Self)
    }

    pub fn plain(self) -> Avx512<false> {
        Avx512(self.0)
    }

    pub fn narrower(self) -> Avx2<false> {
        self.0
    }

    pub fn is_too_wide_for(self, width: usize) -> bool {
        /// AMD's family 19h does sixteen lanes as twice eight, so there an empty half costs its full time.
        static TAKES_HALVES: LazyLock<bool> = LazyLock::new(|| {
            // SAFETY: every x86-64 CPU has the instruction and these leaves.
            #[allow(unused_unsafe)]
            let [vendor, version] = [0, 1].map(|leaf| unsafe { __cpuid(leaf) });
            vendor.ebx.to_le_bytes() == *b"Auth" && (version.eax >> 8 & 0xF) + (version.eax >> 20 & 0xFF) == 0x19
        });
        width < 16 || width <= 136 && (1..=8).contains(&(width % 16)) && *TAKES_HALVES
    }
}

/// A bit for each of the first `len` of 64 elements.
#[inline(always)]
fn first(len: usize) -> u64 {
    !u64::MAX.unbounded_shl(len.min(64) as u32)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn pin(mut vector: __m512) -> __m512 {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {} */", inout(zmm_reg) vector, options(nomem, nostack, preserves_flags)) };
    vector
}

impl<const VNNI: bool> Isa for Avx512<VNNI> {
    const NAME: &'static str = if VNNI { "avx512-vnni" } else { "avx512" };
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    const OPERANDS: Operands = if VNNI { Operands::UnsignedBytes } else { Operands::Shorts };
    const DOTS_SHORTS: bool = true;
    const WIDENING_SHIFT: i32 = 8;
    type Vector = __m512;
    type Half = [u8; 32];
    type Quarter = [u8; 16];

    #[inline(always)]
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn enter<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn enter_vnni<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // As for AVX2, this frame keeps kernels apart.
        #[inline(never)]
        fn apart<T, const VNNI: bool>(_: Avx512<VNNI>, body: impl FnOnce() -> T) -> T {
            // SAFETY: the token proves that the CPU has these features.
            unsafe { if VNNI { enter_vnni(body) } else { enter(body) } }
        }
        apart(self, body)
    }

    methods! {
        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn min(a: __m512, b: __m512) -> __m512 { _mm512_min_ps(a, b) }
        fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn sqrt(a: __m512) -> __m512 { _mm512_sqrt_ps(a) }
        // Where a comparison feeds a selection, the compiler keeps its result in a mask register.
        fn less(a: __m512, b: __m512) -> __m512 { cast(_mm512_movm_epi32(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b))) }
        fn equal(a: __m512, b: __m512) -> __m512 { cast(_mm512_movm_epi32(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b))) }
        fn select(mask: __m512, yes: __m512, no: __m512) -> __m512 {
            _mm512_mask_blend_ps(_mm512_movepi32_mask(cast(mask)), no, yes)
        }
        fn and(a: __m512, b: __m512) -> __m512 { _mm512_and_ps(a, b) }
        fn xor(a: __m512, b: __m512) -> __m512 { _mm512_xor_ps(a, b) }

        fn short_add(a: __m512, b: __m512) -> __m512 { cast(_mm512_add_epi16(cast(a), cast(b))) }
        fn short_sub(a: __m512, b: __m512) -> __m512 { cast(_mm512_sub_epi16(cast(a), cast(b))) }
        fn int_mul(a: __m512, b: __m512) -> __m512 { cast(_mm512_mullo_epi32(cast(a), cast(b))) }
        fn int_add(a: __m512, b: __m512) -> __m512 { cast(_mm512_add_epi32(cast(a), cast(b))) }
        fn int_sub(a: __m512, b: __m512) -> __m512 { cast(_mm512_sub_epi32(cast(a), cast(b))) }
        fn int_shift_left(a: __m512, bits: i32) -> __m512 { cast(_mm512_sllv_epi32(cast(a), _mm512_set1_epi32(bits))) }
        fn int_shift_right(a: __m512, bits: i32) -> __m512 { cast(_mm512_srav_epi32(cast(a), _mm512_set1_epi32(bits))) }
        fn int_to_float(a: __m512) -> __m512 { _mm512_cvtepi32_ps(cast(a)) }
        fn round_to_int(a: __m512) -> __m512 { cast(_mm512_cvtps_epi32(a)) }

        fn pin(a: __m512) -> __m512 { pin(a) }

        fn swap_lanes(a: __m512, distance: usize) -> __m512 {
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            _mm512_permutexvar_ps(_mm512_xor_si512(lanes, _mm512_set1_epi32(distance as i32)), a)
        }

        fn widen_u8(bytes: [u8; 16]) -> __m512 { cast(_mm512_cvtepu8_epi32(cast(bytes))) }
        fn widen_i8(bytes: [u8; 16]) -> __m512 { cast(_mm512_cvtepi8_epi32(cast(bytes))) }
        fn widen_halves(bytes: [u8; 32]) -> __m512 { _mm512_cvtph_ps(cast(bytes)) }

        fn narrow(ints: [__m512; 4], how: &Narrowing) -> __m512 {
            let zero_point = _mm512_set1_epi32(cast(how.zero_point));
            let low = _mm512_adds_epi16(_mm512_packs_epi32(cast(ints[0]), cast(ints[1])), zero_point);
            let high = _mm512_adds_epi16(_mm512_packs_epi32(cast(ints[2]), cast(ints[3])), zero_point);
            let bytes = _mm512_max_epi8(_mm512_packs_epi16(low, high), _mm512_set1_epi32(cast(how.min)));
            let bytes = _mm512_min_epi8(bytes, _mm512_set1_epi32(cast(how.max)));
            let bytes = _mm512_xor_si512(bytes, _mm512_set1_epi32(cast(how.flip)));
            // Packing works within each quarter of the register, which leaves groups of four bytes out of order.
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            cast(_mm512_permutexvar_epi32(order, bytes))
        }

        fn widen_to_pairs(bytes: [u8; 32], flip: u8, zero_point: i16) -> __m512 {
            let signed = _mm256_xor_si256(cast(bytes), _mm256_set1_epi8(flip as i8));
            cast(_mm512_sub_epi16(_mm512_cvtepi8_epi16(signed), _mm512_set1_epi16(zero_point)))
        }

        fn widen_half(quads: __m512, half: usize, zero_point: i16) -> __m512 {
            let tops = _mm512_shuffle_epi8(cast(quads), _mm512_broadcast_i32x4(half_to_tops(half)));
            cast(_mm512_sub_epi16(_mm512_srai_epi16::<8>(tops), _mm512_set1_epi16(zero_point)))
        }

        fn widen_half_scaled(quads: __m512, half: usize) -> __m512 {
            cast(_mm512_shuffle_epi8(cast(quads), _mm512_broadcast_i32x4(half_to_tops(half))))
        }

        fn dot(a: __m512, b: __m512, sums: __m512) -> __m512 {
            cast(match VNNI {
                true => _mm512_dpbusd_epi32(cast(sums), cast(a), cast(b)),
                false => _mm512_add_epi32(cast(sums), _mm512_madd_epi16(cast(a), cast(b))),
            })
        }

        fn short_dot(a: __m512, b: __m512, sums: __m512) -> __m512 {
            cast(match VNNI {
                true => _mm512_dpwssd_epi32(cast(sums), cast(a), cast(b)),
                false => _mm512_add_epi32(cast(sums), _mm512_madd_epi16(cast(a), cast(b))),
            })
        }

        fn lookup(table: &[u8; 256], bytes: __m512) -> __m512 {
            // Some CPUs with VNNI cannot permute bytes, so the table is read as 128 pairs of entries, 64 at a time.
            let [a, b, c, d]: [__m512i; 4] = cast(*table);
            let mut found = [a; 2];
            for (side, indices) in [cast(bytes), _mm512_srli_epi16::<8>(cast(bytes))].into_iter().enumerate() {
                let (pair, is_high) = (_mm512_srli_epi16::<1>(indices), _mm512_set1_epi16(0x80));
                let (low, high) = (_mm512_permutex2var_epi16(a, pair, b), _mm512_permutex2var_epi16(c, pair, d));
                let pairs = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, is_high), low, high);
                let is_odd = _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1));
                found[side] = match side {
                    0 => _mm512_mask_srli_epi16::<8>(pairs, is_odd, pairs),
                    _ => _mm512_mask_slli_epi16::<8>(pairs, !is_odd, pairs),
                };
            }
            cast(_mm512_mask_blend_epi8(0xAAAA_AAAA_AAAA_AAAA, found[0], found[1]))
        }

        fn zip_bytes(rows: [__m512; 4]) -> [__m512; 4] {
            // Unpacking works within each quarter of the register, so each first gets the words that it will need.
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            let row = inlined!(|row: usize| _mm512_permutexvar_epi32(order, cast(rows[row])));
            let (a, b, c, d) = (row(0), row(1), row(2), row(3));
            let (low, high) = ([_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d)], [_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d)]);
            cast([
                _mm512_unpacklo_epi16(low[0], low[1]),
                _mm512_unpackhi_epi16(low[0], low[1]),
                _mm512_unpacklo_epi16(high[0], high[1]),
                _mm512_unpackhi_epi16(high[0], high[1]),
            ])
        }

        fn totals(rows: &mut [__m512], add: impl Fn(__m512, __m512) -> __m512) -> __m512 {
            // Each round adds neighbouring lanes, and puts two rows into one.
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            for count in [8, 4, 2, 1] {
                for row in 0..count {
                    let (a, b) = (rows[2 * row], rows[2 * row + 1]);
                    rows[row] = add(_mm512_permutex2var_ps(a, even, b), _mm512_permutex2var_ps(a, odd, b));
                }
            }
            rows[0]
        }

        fn transpose(rows: &mut [__m512]) -> () {
            // Each round interleaves the first half of the rows with the second, and four rounds transpose sixteen.
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            for _ in 0..4 {
                let mut mixed = [rows[0]; 16];
                for row in 0..8 {
                    mixed[2 * row] = _mm512_permutex2var_ps(rows[row], low, rows[row + 8]);
                    mixed[2 * row + 1] = _mm512_permutex2var_ps(rows[row], high, rows[row + 8]);
                }
                rows.copy_from_slice(&mixed);
            }
        }
    }

    #[inline(always)]
    fn prefetch<T>(self, line: *const T) {
        self.0.prefetch(line);
    }

    #[inline(always)]
    fn load_part(self, from: &[f32]) -> __m512 {
        // SAFETY: `self` proves AVX-512, and lanes beyond the slice are masked off, so they are not read.
        unsafe { _mm512_maskz_loadu_ps(first(from.len()) as u16, from.as_ptr()) }
    }

    #[inline(always)]
    fn load_bytes(self, from: &[u8]) -> __m512 {
        // SAFETY: as above.
        cast(unsafe { _mm512_maskz_loadu_epi8(first(from.len()), from.as_ptr().cast()) })
    }

    #[inline(always)]
    fn load_quarter(self, from: &[u8]) -> [u8; 16] {
        // SAFETY: as above.
        cast(unsafe { _mm_maskz_loadu_epi8(first(from.len()) as u16, from.as_ptr().cast()) })
    }

    #[inline(always)]
    fn store_quarter(self, to: &mut [u8], bytes: [u8; 16]) {
        // SAFETY: as below.
        unsafe { _mm_mask_storeu_epi8(to.as_mut_ptr().cast(), first(to.len()) as u16, cast(bytes)) }
    }

    #[inline(always)]
    fn store_bytes(self, to: &mut [u8], a: __m512) {
        // SAFETY: `self` proves AVX-512, and bytes beyond the slice are masked off, so they are not written.
        unsafe { _mm512_mask_storeu_epi8(to.as_mut_ptr().cast(), first(to.len()), cast(a)) }
    }
}
