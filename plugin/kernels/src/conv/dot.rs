//! Layers with so few output channels that the vectors run along the inputs instead.

use super::output_stage::{OutputStage, Place};
use super::tile::Tiles;
use crate::element::Lanes;
use crate::isa::{Isa, enter, inlined, padded};

/// Such a layer is packed for an instruction set of this width.
pub(super) const LANES: usize = 8;

/// One way to multiply a run of a channel's weights by as many operands.
pub(super) trait DotProduct: Copy {
    /// The 32-bit words of weights that one vector of operands takes.
    const WORDS: usize;
    const INTEGER: bool;

    /// From up to `WORDS` words. Lanes beyond them are finite.
    fn weights<I: Isa>(self, isa: I, words: &[f32]) -> I::Vector;
}

#[derive(Clone, Copy)]
pub(super) struct FloatDot;

impl DotProduct for FloatDot {
    const WORDS: usize = LANES;
    const INTEGER: bool = false;

    #[inline(always)]
    fn weights<I: Isa>(self, isa: I, words: &[f32]) -> I::Vector {
        f32::load(isa, words)
    }
}

/// Bytes, for operands of 16 bits.
#[derive(Clone, Copy)]
pub(super) struct WideningDot {
    pub zero_point: i16,
}

impl DotProduct for WideningDot {
    const WORDS: usize = LANES / 2;
    const INTEGER: bool = true;

    #[inline(always)]
    fn weights<I: Isa>(self, isa: I, words: &[f32]) -> I::Vector {
        isa.widen_to_pairs(padded(bytemuck::cast_slice(words)), 0, self.zero_point)
    }
}

impl<I: Isa> Tiles<'_, I> {
    /// Multiplies every pixel by a panel that holds a row of weights for each of fewer than eight channels.
    ///
    /// # Safety
    /// As for [`Tiles::by_pair`].
    #[inline(always)]
    pub unsafe fn by_dot_products<P: DotProduct>(&self, isa: I, product: P, out: &impl OutputStage) {
        enter!(isa, {
            let (weights, bias) =
                (bytemuck::cast_slice::<_, f32>(self.panels), f32::load(isa, &self.bias[self.first_output..]));
            for rows in self.rows.as_chunks::<LANES>().0 {
                let windows = rows.map(|row| self.operands.wrapping_add(row.source));
                let mut by_channel = [isa.zero(); LANES];
                for (sums, weights) in
                    by_channel[..self.outputs].iter_mut().zip(weights.chunks_exact(self.panels.len()))
                {
                    // SAFETY: the caller's promise.
                    *sums = unsafe { self.dot_products(isa, product, &windows, weights) };
                }
                isa.transpose(&mut by_channel);
                let mut by_pixel = [[bias]; LANES];
                for ([sum], products) in by_pixel.iter_mut().zip(by_channel) {
                    *sum = if P::INTEGER {
                        isa.int_to_float(isa.int_add(*sum, products))
                    } else {
                        isa.add(*sum, products)
                    };
                }
                // SAFETY: the caller's promise.
                unsafe { out.finish(isa, by_pixel, Place { rows, channels: [self.first_output], width: self.outputs }) }
            }
        })
    }

    /// Each window's product with `weights`, in a lane of its own.
    ///
    /// # Safety
    /// Every segment of every window is readable.
    #[inline(always)]
    unsafe fn dot_products<P: DotProduct>(
        &self,
        isa: I,
        product: P,
        windows: &[*const u8; LANES],
        weights: &[f32],
    ) -> I::Vector {
        let mul_add = inlined!(|a, b, sum| if P::INTEGER { isa.dot(a, b, sum) } else { isa.mul_add(a, b, sum) });
        let add = inlined!(|a, b| if P::INTEGER { isa.int_add(a, b) } else { isa.add(a, b) });
        let mut sums = [isa.zero(); LANES];
        for (&segment, weights) in self.segments.iter().zip(weights.chunks_exact(self.steps_per_segment)) {
            let vectors = weights.chunks_exact(P::WORDS);
            let (whole, rest) = (vectors.len(), vectors.remainder());
            let at =
                |row: usize, index: usize| windows[row].wrapping_add(segment).cast::<f32>().wrapping_add(index * LANES);
            for (index, words) in vectors.enumerate() {
                let weights = product.weights(isa, words);
                for row in 0..LANES {
                    // SAFETY: within the segment.
                    sums[row] = mul_add(unsafe { isa.read(at(row, index)) }, weights, sums[row]);
                }
            }
            if !rest.is_empty() {
                let (weights, len) = (product.weights(isa, rest), rest.len() * LANES / P::WORDS);
                for row in 0..LANES {
                    // SAFETY: the rest of the segment, whose 16-bit operands need not lie on a word's boundary.
                    let bytes = unsafe { std::slice::from_raw_parts(at(row, whole).cast::<u8>(), 4 * len) };
                    let operands = match P::INTEGER {
                        true => isa.load_bytes(bytes),
                        false => isa.load_part(bytemuck::cast_slice(bytes)),
                    };
                    sums[row] = mul_add(operands, weights, sums[row]);
                }
            }
        }
        isa.transpose(&mut sums);
        let [a, b, c, d, e, f, g, h] = sums;
        add(add(add(a, b), add(c, d)), add(add(e, f), add(g, h)))
    }
}
