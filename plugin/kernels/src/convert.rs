//! Changes of representation.

use crate::element::{Lanes, Rounding};
use crate::error::check_length;
use crate::isa::{Isa, inlined, vectorized};
use crate::{Byte, Clamp, Context, Quantization, Result};
use bytemuck::cast_slice_mut;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

/// Calls `run` on matching chunks of an input and an output of one length.
fn map<A: Sync, B: Send>(
    context: &mut Context,
    input: &[A],
    output: &mut [B],
    run: impl Fn(&[A], &mut [B]) + Sync,
) -> Result {
    check_length("output", output.len(), &[input.len()])?;
    context.for_chunks(output, 64, 24, |first, output| run(&input[first * 64..][..output.len()], output))
}

/// Rounds `x / scale` to nearest, ties to even, adds the zero point and saturates.
pub fn quantize<T: Byte>(context: &mut Context, input: &[f32], to: Quantization, output: &mut [T]) -> Result {
    to.check::<T>()?;
    let cpu = context.cpu();
    map(
        context,
        input,
        cast_slice_mut(output),
        |input, output| vectorized!(cpu, isa => fill_quantized::<_, T>(isa, input, to, output)),
    )
}

/// As [`quantize`], for as many inputs as there are `bytes`.
#[inline(always)]
pub(crate) fn fill_quantized<I: Isa, T: Byte>(isa: I, input: &[f32], to: Quantization, bytes: &mut [u8]) {
    let (input, scale) = (&input[..bytes.len()], isa.splat(to.scale.recip()));
    let value = inlined!(|at: usize, len: usize| isa.mul(f32::load(isa, &input[at..at + len]), scale));
    Rounding::new(to.zero_point, Clamp::<T>::default()).fill(isa, bytes, value);
}

/// The numbers that bytes stand for.
pub fn dequantize<T: Byte>(context: &mut Context, input: &[T], from: Quantization, output: &mut [f32]) -> Result {
    let cpu = context.cpu();
    map(context, input, output, |input, output| {
        vectorized!(cpu, isa => {
            let (zero, scale) = (isa.splat(from.zero_point as f32), isa.splat(from.scale));
            let value = inlined!(|at: usize, len: usize| isa.mul(isa.sub(T::load(isa, &input[at..at + len]), zero), scale));
            f32::fill(isa, output, value)
        })
    })
}

/// Widens half-precision floats, given as bytes with any alignment.
pub(crate) fn widen_halves(bytes: &[u8], floats: &mut [f32]) {
    let mut block = [0u16; 64];
    for (bytes, floats) in bytes.chunks(size_of_val(&block)).zip(floats.chunks_mut(block.len())) {
        let bits = &mut block[..floats.len()];
        cast_slice_mut(bits).copy_from_slice(&bytes[..2 * floats.len()]);
        bits.reinterpret_cast::<half::f16>().convert_to_f32_slice(floats);
    }
}

/// Replaces each byte by its entry in `table`. Signed bytes go in and come out as their bit patterns.
pub fn lookup(context: &mut Context, table: &[u8; 256], input: &[u8], output: &mut [u8]) -> Result {
    let cpu = context.cpu();
    map(context, input, output, |input, output| vectorized!(cpu, isa => look_up(isa, table, input, output)))
}

#[inline(always)]
fn look_up<I: Isa>(isa: I, table: &[u8; 256], input: &[u8], output: &mut [u8]) {
    let (mut blocks, mut targets) = (input.chunks_exact(4 * I::LANES), output.chunks_exact_mut(4 * I::LANES));
    for (target, block) in targets.by_ref().zip(blocks.by_ref()) {
        // SAFETY: both are a vector long.
        unsafe { isa.write(target.as_mut_ptr(), isa.lookup(table, isa.read(block.as_ptr()))) };
    }
    if !blocks.remainder().is_empty() {
        isa.store_bytes(targets.into_remainder(), isa.lookup(table, isa.load_bytes(blocks.remainder())));
    }
}
