//! The discrete Fourier transform of many rows, eight at a time with one in each lane.

use crate::error::{check_length, require};
use crate::isa::{Isa, LANES, vectorized};
use crate::{Context, Result};

/// The longest row. Eight of them fill a second-level cache twice over.
pub const MAX_FOURIER_LEN: usize = 1 << 14;

/// Transforms rows of `len` complex numbers, each a real and an imaginary part. `len` is a power of two.
/// The inverse divides by `len`.
pub fn fourier(
    context: &mut Context,
    len: usize,
    inverse: bool,
    input: &[[f32; 2]],
    output: &mut [[f32; 2]],
) -> Result {
    let fits = len.is_power_of_two() && len <= MAX_FOURIER_LEN && input.len().is_multiple_of(len);
    require(fits, "length of a Fourier transform", len)?;
    check_length("output", output.len(), &[input.len()])?;
    let (cpu, angle) = (context.cpu(), std::f64::consts::TAU / len as f64 * if inverse { 1.0 } else { -1.0 });
    let turns: Vec<_> =
        (0..len / 2).map(|k| (angle * k as f64).sin_cos()).map(|(sin, cos)| [cos as f32, sin as f32]).collect();
    let scale = if inverse { (len as f32).recip() } else { 1.0 };
    context.for_chunks_with_scratch(output, LANES * len, 60 * len, |first, output, scratch| {
        let points = scratch.window.take::<[[f32; LANES]; 2]>(len)?;
        for (input, output) in input[first * LANES * len..].chunks(LANES * len).zip(output.chunks_mut(LANES * len)) {
            for (at, point) in points.iter_mut().enumerate() {
                let from = at.reverse_bits().unbounded_shr(usize::BITS - len.ilog2());
                let value = |lane: usize| input.get(lane * len + from).unwrap_or(&[0.0; 2]);
                *point = [0, 1].map(|part| std::array::from_fn(|lane| value(lane)[part]));
            }
            vectorized!(cpu, isa => butterflies(isa, &turns, points));
            for (lane, row) in output.chunks_exact_mut(len).enumerate() {
                row.iter_mut()
                    .zip(&*points)
                    .for_each(|(to, point)| *to = point.each_ref().map(|part| part[lane] * scale));
            }
        }
        Ok(())
    })
}

/// Cooley and Tukey's radix-2 passes, on points in bit-reversed order.
#[inline(always)]
fn butterflies<I: Isa>(isa: I, turns: &[[f32; 2]], points: &mut [[[f32; LANES]; 2]]) {
    for half in (0..points.len().ilog2()).map(|pass| 1 << pass) {
        let step = turns.len() / half;
        for pair in points.chunks_exact_mut(2 * half) {
            let (low, high) = pair.split_at_mut(half);
            for (at, (low, high)) in low.iter_mut().zip(high).enumerate() {
                let ([a, b], [c, d]): ([I::Vector; 2], [I::Vector; 2]) = (bytemuck::cast(*low), bytemuck::cast(*high));
                let (cos, sin) = (isa.splat(turns[at * step][0]), isa.splat(turns[at * step][1]));
                let (real, imaginary) =
                    (isa.sub(isa.mul(c, cos), isa.mul(d, sin)), isa.mul_add(c, sin, isa.mul(d, cos)));
                *low = bytemuck::cast([isa.add(a, real), isa.add(b, imaginary)]);
                *high = bytemuck::cast([isa.sub(a, real), isa.sub(b, imaginary)]);
            }
        }
    }
}
