//! Four vectors as one.
//!
//! A function such as `exp` is a long chain of instructions, each of which waits for the one before. A CPU looks too
//! few instructions ahead to overlap many such chains, so here four are written down side by side.

use super::{Isa, inlined};
use crate::element::Lanes;

#[derive(Clone, Copy)]
pub(crate) struct Four<I>(pub I);

pub(crate) type Vectors<I> = [<I as Isa>::Vector; 4];

/// Methods of [`Isa`], for each vector in turn.
macro_rules! for_each {
    ($(fn $name:ident($($vector:ident),* $(; $scalar:ident: $type:ty)?);)*) => {$(
        #[inline(always)]
        pub fn $name(self, $($vector: Vectors<I>,)* $($scalar: $type)?) -> Vectors<I> {
            let one = inlined!(|_at: usize| self.0.$name($($vector[_at],)* $($scalar)?));
            [one(0), one(1), one(2), one(3)]
        }
    )*};
}

impl<I: Isa> Four<I> {
    for_each! {
        fn splat(; value: f32);
        fn int_splat(; value: i32);
        fn add(a, b);
        fn sub(a, b);
        fn mul(a, b);
        fn div(a, b);
        fn mul_add(a, b, c);
        fn max(a, b);
        fn min(a, b);
        fn clamp(a, min, max);
        fn less(a, b);
        fn equal(a, b);
        fn select(mask, yes, no);
        fn and(a, b);
        fn xor(a, b);
        fn int_add(a, b);
        fn int_sub(a, b);
        fn int_shift_left(a; bits: i32);
        fn int_shift_right(a; bits: i32);
        fn int_to_float(a);
        fn round_to_int(a);
    }

    /// Of all lanes.
    #[inline(always)]
    pub fn combine(self, [a, b, c, d]: Vectors<I>, combine: impl Fn(I::Vector, I::Vector) -> I::Vector) -> f32 {
        self.0.lane(self.0.across_lanes(combine(combine(a, b), combine(c, d)), combine), 0)
    }

    /// Applies `function` to `len` floats.
    ///
    /// # Safety
    /// So many are readable at `from` and writable at `to`. The two are the same, or do not overlap.
    #[inline(always)]
    pub unsafe fn map(self, from: *const f32, to: *mut f32, len: usize, function: impl Fn(Vectors<I>) -> Vectors<I>) {
        let (isa, whole, mut values) = (self.0, len - len % (4 * I::LANES), self.splat(0.0));
        // SAFETY: the caller's promise.
        unsafe {
            for at in (0..whole).step_by(4 * I::LANES) {
                let results = function(from.add(at).cast::<Vectors<I>>().read_unaligned());
                to.add(at).cast::<Vectors<I>>().write_unaligned(results);
            }
            if whole < len {
                let start = |part: usize| (whole + part * I::LANES).min(len);
                for (part, value) in values.iter_mut().enumerate() {
                    *value = f32::load(isa, std::slice::from_raw_parts(from.add(start(part)), len - start(part)));
                }
                for (part, result) in function(values).into_iter().enumerate() {
                    let to = std::slice::from_raw_parts_mut(to.add(start(part)), start(part + 1) - start(part));
                    f32::fill(isa, to, inlined!(|_, _| result));
                }
            }
        }
    }
}
