//! Float layers with so few output channels that the vectors run along the inputs instead.

use super::output_stage::{OutputStage, Place};
use super::tile::Tiles;
use crate::element::Lanes;
use crate::isa::{Isa, LANES, enter};

impl Tiles<'_> {
    /// Multiplies every pixel by a panel that holds a row of weights for each of fewer than eight channels.
    ///
    /// # Safety
    /// As for [`Tiles::by_pair`].
    #[inline(always)]
    pub unsafe fn by_dot_products<I: Isa>(&self, isa: I, out: &impl OutputStage) {
        enter!(isa, {
            let (weights, bias) = (self.panels.as_flattened(), f32::load(isa, &self.bias[self.first_output..]));
            for rows in self.rows.as_chunks::<LANES>().0 {
                let windows = rows.map(|row| self.operands.wrapping_add(row.source));
                let mut by_channel = [isa.splat(0.0); LANES];
                for (sums, weights) in
                    by_channel[..self.outputs].iter_mut().zip(weights.chunks_exact(self.panels.len()))
                {
                    // SAFETY: the caller's promise.
                    *sums = unsafe { self.dot_products(isa, &windows, weights) };
                }
                let mut by_pixel = [[bias]; LANES];
                for ([sum], products) in by_pixel.iter_mut().zip(isa.transpose(by_channel)) {
                    *sum = isa.add(*sum, products);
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
    unsafe fn dot_products<I: Isa>(&self, isa: I, windows: &[*const u8; LANES], weights: &[f32]) -> I::Vector {
        let mut sums = [isa.splat(0.0); LANES];
        for (&segment, weights) in self.segments.iter().zip(weights.chunks_exact(self.steps_per_segment)) {
            let (vectors, rest) = weights.as_chunks::<LANES>();
            let at =
                |row: usize, index: usize| windows[row].wrapping_add(segment).cast::<f32>().wrapping_add(index * LANES);
            for (index, &weights) in vectors.iter().enumerate() {
                for row in 0..LANES {
                    // SAFETY: within the segment.
                    sums[row] = isa.mul_add(unsafe { isa.read(at(row, index)) }, bytemuck::cast(weights), sums[row]);
                }
            }
            if !rest.is_empty() {
                for row in 0..LANES {
                    // SAFETY: the rest of the segment.
                    let inputs = unsafe { std::slice::from_raw_parts(at(row, vectors.len()), rest.len()) };
                    sums[row] = isa.mul_add(isa.load_part(inputs), isa.load_part(rest), sums[row]);
                }
            }
        }
        let [a, b, c, d, e, f, g, h] = isa.transpose(sums);
        isa.add(isa.add(isa.add(a, b), isa.add(c, d)), isa.add(isa.add(e, f), isa.add(g, h)))
    }
}
