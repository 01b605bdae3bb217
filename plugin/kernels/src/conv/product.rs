//! The ways to multiply a step of weights by operands, and the loop that does so.

use super::source::Source;
use crate::isa::{Isa, inlined};
use std::marker::PhantomData;
use std::ops::Range;

/// One way to multiply a step of weights by operands.
pub(super) trait Product: Copy {
    /// The 32-bit words of operands that one step uses.
    const WORDS: usize = 1;
    const INTEGER: bool = true;
    /// Whether its weights are [`Isa::WIDENING_SHIFT`] bits too large.
    const SCALED: bool = false;

    #[inline(always)]
    fn mul_add<I: Isa>(isa: I, operand: I::Vector, weights: I::Vector, sums: I::Vector) -> I::Vector {
        if Self::INTEGER { isa.dot(operand, weights, sums) } else { isa.mul_add(operand, weights, sums) }
    }

    #[inline(always)]
    fn weights<I: Isa>(self, _: I, step: I::Vector, _word: usize) -> I::Vector {
        step
    }

    /// If there is one segment and not all of its steps count, the offsets in bytes of those that do.
    #[inline(always)]
    fn live(&self) -> Option<&[u32]> {
        None
    }

    /// Called at each step.
    #[inline(always)]
    fn look_ahead<I: Isa>(&mut self, _: I) {}
}

#[derive(Clone, Copy)]
pub(super) struct FloatProduct;

impl Product for FloatProduct {
    const INTEGER: bool = false;
}

/// For weights that are too many for the cache. The first tile would wait for them and the others leave memory idle,
/// so all fetch some of the next panels.
#[derive(Clone, Copy)]
pub(super) struct StreamingProduct<const INTEGER: bool> {
    next: *const u8,
    stride: usize,
}

impl<const INTEGER: bool> StreamingProduct<INTEGER> {
    #[inline(always)]
    pub fn new<V>(panels: &[V], tiles: usize) -> Self {
        Self { next: panels.as_ptr_range().end.cast(), stride: (2 * size_of::<V>()).div_ceil(tiles.max(1)) }
    }
}

impl<const INTEGER: bool> Product for StreamingProduct<INTEGER> {
    const INTEGER: bool = INTEGER;

    #[inline(always)]
    fn look_ahead<I: Isa>(&mut self, isa: I) {
        isa.prefetch(self.next);
        self.next = self.next.wrapping_add(self.stride);
    }
}

/// The same with the two sides in each other's places.
pub(super) struct Transposed<S>(StreamingProduct<false>, PhantomData<fn(S)>);

impl<S> Transposed<S> {
    /// At each step it fetches `stride` more bytes, from `next` on.
    pub fn new(next: *const u8, stride: usize) -> Self {
        Self(StreamingProduct { next, stride }, PhantomData)
    }
}

impl<S> Clone for Transposed<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Transposed<S> {}

impl<S: Source> Product for Transposed<S> {
    const INTEGER: bool = S::INTEGER;

    #[inline(always)]
    fn mul_add<I: Isa>(isa: I, weight: I::Vector, operands: I::Vector, sums: I::Vector) -> I::Vector {
        if S::INTEGER { isa.dot(operands, weight, sums) } else { isa.mul_add(operands, weight, sums) }
    }

    #[inline(always)]
    fn look_ahead<I: Isa>(&mut self, isa: I) {
        self.0.look_ahead(isa);
    }
}

/// Floats, of which all but some are zero.
#[derive(Clone, Copy)]
pub(super) struct SparseProduct<'a> {
    pub live: &'a [u32],
}

impl Product for SparseProduct<'_> {
    const INTEGER: bool = false;

    #[inline(always)]
    fn live(&self) -> Option<&[u32]> {
        Some(self.live)
    }
}

/// Weights that are already in the operands' form.
#[derive(Clone, Copy)]
pub(super) struct IntegerProduct;

impl Product for IntegerProduct {}

/// Pairs of `i16` on both sides, whatever the instruction set's operands are.
#[derive(Clone, Copy)]
pub(super) struct ShortProduct;

impl Product for ShortProduct {
    /// Its sums are integers, but not those of [`Isa::dot`].
    const INTEGER: bool = false;

    #[inline(always)]
    fn mul_add<I: Isa>(isa: I, operand: I::Vector, weights: I::Vector, sums: I::Vector) -> I::Vector {
        isa.short_dot(operand, weights, sums)
    }
}

/// Bytes that are widened in registers, for weights that are used too little to repay a widened copy.
#[derive(Clone, Copy)]
pub(super) struct WideningProduct {
    pub zero_point: i16,
}

impl Product for WideningProduct {
    const WORDS: usize = 2;

    #[inline(always)]
    fn weights<I: Isa>(self, isa: I, step: I::Vector, word: usize) -> I::Vector {
        isa.widen_half(step, word, self.zero_point)
    }
}

/// The same, for weights without a zero point. The sums have room for [`MAX_SCALED_STEPS`] of its steps.
#[derive(Clone, Copy)]
pub(super) struct ScaledProduct;

/// A step adds at most 4 x 255 x 128 x 256.
pub(super) const MAX_SCALED_STEPS: usize = 64;

impl Product for ScaledProduct {
    const WORDS: usize = 2;
    const SCALED: bool = true;

    #[inline(always)]
    fn weights<I: Isa>(self, isa: I, step: I::Vector, word: usize) -> I::Vector {
        isa.widen_half_scaled(step, word)
    }
}

/// `float16` weights that are widened in registers, two inputs to a step.
#[derive(Clone, Copy)]
pub(super) struct Float16Product;

impl Product for Float16Product {
    const WORDS: usize = 2;
    const INTEGER: bool = false;

    #[inline(always)]
    fn weights<I: Isa>(self, isa: I, step: I::Vector, word: usize) -> I::Vector {
        isa.widen_halves(bytemuck::cast::<_, [I::Half; 2]>(step)[word])
    }
}

/// Adds the products of some `bytes` of each window with `V` panels, from `step` on. Returns the next step.
///
/// # Safety
/// The bytes are whole steps' worth and readable, and so are that many steps of each panel.
#[inline(always)]
pub(super) unsafe fn accumulate<I: Isa, P: Product, const R: usize, const V: usize>(
    isa: I,
    product: &mut P,
    windows: &[*const u8; R],
    bytes: Range<usize>,
    mut step: *const I::Vector,
    panel_len: usize,
    sums: &mut [[I::Vector; V]; R],
) -> *const I::Vector {
    let (mut at, mut weights) = (bytes.start, [isa.zero(); V]);
    // SAFETY: the caller's promise.
    unsafe {
        if I::DOTS_BLOCKS && P::INTEGER && P::WORDS == 1 && R.is_multiple_of(2) {
            (at, step) = accumulate_blocks(isa, windows, bytes.clone(), step, panel_len, sums);
        }
        while at != bytes.end {
            product.look_ahead(isa);
            let operand = inlined!(
                |row: usize, word: usize| isa.splat(windows[row].add(at + 4 * word).cast::<f32>().read_unaligned())
            );
            if R == 1 && P::WORDS == 2 {
                // Each step is used up at once: a row of eight sums leaves no registers for eight vectors of weights.
                let operands = [operand(0, 0), operand(0, 1)];
                for vector in 0..V {
                    let step = isa.read(step.add(vector * panel_len));
                    for word in 0..2 {
                        sums[0][vector] =
                            P::mul_add(isa, operands[word], product.weights(isa, step, word), sums[0][vector]);
                    }
                    sums[0][vector] = isa.pin(sums[0][vector]);
                }
                (at, step) = (at + 4 * P::WORDS, step.add(1));
                continue;
            }
            for word in 0..P::WORDS {
                for vector in 0..V {
                    weights[vector] = product.weights(isa, isa.read(step.add(vector * panel_len)), word);
                }
                for row in 0..R {
                    let operand = operand(row, word);
                    for vector in 0..V {
                        sums[row][vector] = P::mul_add(isa, operand, weights[vector], sums[row][vector]);
                    }
                }
            }
            (at, step) = (at + 4 * P::WORDS, step.add(1));
        }
    }
    step
}

/// Does as `accumulate` for all whole pairs of steps, two rows at a time. Returns the next byte and step.
///
/// # Safety
/// As for `accumulate`.
#[inline(always)]
unsafe fn accumulate_blocks<I: Isa, const R: usize, const V: usize>(
    isa: I,
    windows: &[*const u8; R],
    bytes: Range<usize>,
    mut step: *const I::Vector,
    panel_len: usize,
    sums: &mut [[I::Vector; V]; R],
) -> (usize, *const I::Vector) {
    let reorder = inlined!(|sums: &mut [[I::Vector; V]; R]| for [upper, lower] in sums.as_chunks_mut().0 {
        for vector in 0..V {
            [upper[vector], lower[vector]] = isa.to_block([upper[vector], lower[vector]]);
        }
    });
    let mut at = bytes.start;
    reorder(sums);
    // SAFETY: the caller's promise.
    unsafe {
        while at + 8 <= bytes.end {
            for vector in 0..V {
                let weights = step.add(vector * panel_len).cast::<[I::Vector; 2]>().read_unaligned();
                for ([upper, lower], windows) in sums.as_chunks_mut().0.iter_mut().zip(windows.as_chunks::<2>().0) {
                    let rows = windows.map(|window| window.add(at).cast::<[f32; 2]>().read_unaligned());
                    [upper[vector], lower[vector]] = isa.dot_block(rows, weights, [upper[vector], lower[vector]]);
                }
            }
            (at, step) = (at + 8, step.add(2));
        }
    }
    reorder(sums);
    (at, step)
}
