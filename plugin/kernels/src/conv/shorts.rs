//! A product of float matrices by way of 16-bit integers, which is up to twice as fast and good to about four digits.
//!
//! Each stretch of a row on the left is scaled so that its Euclidean norm fills 16 bits. Each column on the right is
//! scaled so that its values fit, and no stretch has more than twice that norm. By the Cauchy-Schwarz inequality no sum
//! then overflows. A word holds two values that were a vector apart, which takes no shuffle.

use super::product::{ShortProduct, accumulate};
use super::tile::tile_height;
use crate::Result;
use crate::buffer::Buffer;
use crate::isa::{Isa, MAX_LANES, enter, inlined, opaque_address};
use bytemuck::cast_slice_mut;

/// The values that share a scale. One that is much larger than the rest costs only these their precision.
const STRETCH: usize = 128;
/// Leaves room for a stretch of rounding errors.
const FULL_SCALE: f32 = 32_700.0;
/// Sums of squares start from this, which keeps them clear of zero and of the slow subnormal numbers.
const FLOOR: f32 = 1e-30;

/// The right side of a product: panels of `steps` floats.
pub(super) struct Columns<'a, I: Isa> {
    panels: &'a [I::Vector],
    steps: usize,
    /// What one unit stands for.
    scales: &'a [I::Vector],
}

impl<'a, I: Isa> Columns<'a, I> {
    /// Turns the start of each panel into its words. `scales` has a vector for each.
    #[inline(always)]
    pub fn new(isa: I, panels: &'a mut [I::Vector], steps: usize, scales: &'a mut [I::Vector]) -> Self {
        for (panel, scale) in panels.chunks_exact_mut(steps).zip(&mut *scales) {
            let (mut largest, mut faults) = (isa.zero(), isa.zero());
            for stretch in panel.chunks(STRETCH) {
                let mut sum = isa.zero();
                for &values in stretch {
                    let squares = isa.mul_add(values, values, isa.splat(FLOOR));
                    (largest, sum) = (isa.max(largest, squares), isa.add(sum, squares));
                }
                (largest, faults) =
                    (isa.max(largest, isa.mul(sum, isa.splat(0.25))), isa.add(faults, isa.sub(sum, sum)));
            }
            let factor;
            (*scale, factor) = scale_for(isa, isa.add(largest, faults));
            for word in 0..words::<I>(steps) {
                let low = word + word / I::LANES * I::LANES;
                panel[word] = pair(isa, [panel[low], panel.get(low + I::LANES).copied().unwrap_or(isa.zero())], factor);
            }
        }
        Self { panels, steps, scales }
    }

    /// Multiplies `rows` by the first `depth` steps of the first `count` panels. Rows lie `strides` apart on the left
    /// and in the output, and both have whole tiles of them. Zeros fill the last vector that a row on the left uses.
    #[inline(always)]
    pub fn multiply(
        &self,
        isa: I,
        (left, output): (&[I::Vector], &mut [I::Vector]),
        [rows, depth, count]: [usize; 3],
        strides: [usize; 2],
        buffer: &mut Buffer,
    ) -> Result {
        let height = tile_height::<I>();
        let tiles = left.chunks_exact(height * strides[0]).zip(output.chunks_exact_mut(height * strides[1]));
        for (left, output) in tiles.take(rows.div_ceil(height)) {
            match I::REGISTERS >= 32 {
                true => self.multiply_tile::<8>(isa, &Rows::new(isa, left, depth, buffer)?, count, output),
                false => self.multiply_tile::<6>(isa, &Rows::new(isa, left, depth, buffer)?, count, output),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn multiply_tile<const R: usize>(&self, isa: I, left: &Rows<I, R>, count: usize, output: &mut [I::Vector]) {
        enter!(isa, {
            for pair in 0..count / 2 {
                self.tile::<R, 2>(isa, left, 2 * pair, output);
            }
            if count % 2 == 1 {
                self.tile::<R, 1>(isa, left, count - 1, output);
            }
        })
    }

    #[inline(always)]
    fn tile<const R: usize, const V: usize>(&self, isa: I, left: &Rows<I, R>, first: usize, output: &mut [I::Vector]) {
        let (panels, units) = (&self.panels[first * self.steps..][..V * self.steps], &self.scales[first..][..V]);
        let (len, [from, to]) = (words::<I>(left.depth), [left.words.len() / R, output.len() / R]);
        assert!(left.depth <= self.steps && len <= from * I::LANES && first + V <= to);
        let rows: [*const u8; R] = std::array::from_fn(|row| opaque_address(left.words[row * from..].as_ptr().cast()));
        let output = output[first..].as_mut_ptr();
        for (start, scales) in (0..len).step_by(STRETCH / 2).zip(left.scales) {
            let (mut sums, bytes) = ([[isa.zero(); V]; R], 4 * start..4 * len.min(start + STRETCH / 2));
            // SAFETY: as asserted, each row and each panel has `len` words, and each row of the output these vectors.
            unsafe {
                accumulate(isa, &mut { ShortProduct }, &rows, bytes, panels.as_ptr().add(start), self.steps, &mut sums);
                for row in 0..R {
                    for panel in 0..V {
                        let (to, sum) = (output.add(row * to + panel), isa.int_to_float(sums[row][panel]));
                        let before = if start == 0 { isa.zero() } else { *to };
                        *to = isa.mul_add(isa.mul(sum, isa.splat(scales[row])), units[panel], before);
                    }
                }
            }
        }
    }
}

/// The left side of a tile.
struct Rows<'a, I: Isa, const R: usize> {
    words: &'a [I::Vector],
    /// For each stretch, that of each row.
    scales: &'a [[f32; R]],
    depth: usize,
}

impl<'a, I: Isa, const R: usize> Rows<'a, I, R> {
    #[inline(always)]
    fn new(isa: I, floats: &[I::Vector], depth: usize, buffer: &'a mut Buffer) -> Result<Self> {
        let (len, stretches) = (depth.div_ceil(I::LANES), depth.div_ceil(STRETCH));
        // Rows of an odd number of vectors spread over the cache's sets.
        let [from, to] = [floats.len() / R, len.div_ceil(2) | 1];
        let (words, scales) = buffer.take::<I::Vector>(R * to + stretches)?.split_at_mut(R * to);
        let scales = &mut cast_slice_mut::<_, f32>(scales).as_chunks_mut::<R>().0[..stretches];
        assert!(len <= from);
        // SAFETY: there are `R` rows, and it is called with vectors below `len`.
        let read = inlined!(|row: usize, at: usize| unsafe { *floats.get_unchecked(row * from + at) });
        for (start, scales) in (0..len).step_by(STRETCH / I::LANES).zip(&mut *scales) {
            let (end, mut sums) = (len.min(start + STRETCH / I::LANES), [isa.splat(FLOOR); MAX_LANES]);
            for at in start..end {
                for row in 0..R {
                    sums[row] = isa.mul_add(read(row, at), read(row, at), sums[row]);
                }
            }
            let (scale, factors) = scale_for(isa, isa.totals(&mut sums[..I::LANES], inlined!(|a, b| isa.add(a, b))));
            *scales = std::array::from_fn(|row| isa.lane(scale, row));
            for at in (start..end).step_by(2) {
                for row in 0..R {
                    let two = [read(row, at), if at + 1 < end { read(row, at + 1) } else { isa.zero() }];
                    words[row * to + at / 2] = pair(isa, two, isa.splat(isa.lane(factors, row)));
                }
            }
        }
        Ok(Self { words, scales, depth })
    }
}

/// How many words hold so many values.
#[inline(always)]
fn words<I: Isa>(values: usize) -> usize {
    values / (2 * I::LANES) * I::LANES + (values % (2 * I::LANES)).min(I::LANES)
}

/// The scale at which the root of `square` fills 16 bits, and its inverse. One that is not finite makes results NaN.
#[inline(always)]
fn scale_for<I: Isa>(isa: I, square: I::Vector) -> (I::Vector, I::Vector) {
    let scale = isa.mul(isa.sqrt(square), isa.splat(FULL_SCALE.recip()));
    (scale, isa.div(isa.splat(1.0), scale))
}

#[inline(always)]
fn pair<I: Isa>(isa: I, [low, high]: [I::Vector; 2], factor: I::Vector) -> I::Vector {
    let [low, high] = [isa.round_to_int(isa.mul(low, factor)), isa.round_to_int(isa.mul(high, factor))];
    isa.xor(isa.and(low, isa.int_splat(0xFFFF)), isa.int_shift_left(high, 16))
}
