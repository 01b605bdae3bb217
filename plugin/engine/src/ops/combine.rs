//! Folds rows of any type into one, in that type's own arithmetic. Reductions, running totals and scatters share it.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::f16;
use rustfft::num_complex::Complex32;

use super::prelude::*;

/// What becomes of an element when another is folded into it. Integers wrap.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Combine {
    Replace,
    /// For booleans, "or".
    Add,
    Sub,
    Mul,
    Div,
    /// NaN if either is. For booleans, "and".
    Min,
    /// NaN if either is. For booleans, "or".
    Max,
    /// As above, but a NaN that is folded in changes nothing.
    MinSkippingNan,
    MaxSkippingNan,
}

/// Folds each of the rows in its second argument into the first, which is one row and not empty.
pub(super) type Fold = fn(&mut [u8], &[u8]);

#[inline]
fn fold_rows<T: Pod>(target: &mut [u8], rows: &[u8], f: impl Fn(T, T) -> T) {
    match (cast_slice_mut::<u8, T>(target), cast_slice::<u8, T>(rows)) {
        ([total], values) => *total = values.iter().fold(*total, |total, &value| f(total, value)),
        (totals, rows) => {
            for row in rows.chunks_exact(totals.len()) {
                totals.iter_mut().zip(row).for_each(|(total, &value)| *total = f(*total, value));
            }
        }
    }
}

fn complex(a: [f32; 2], b: [f32; 2], f: impl Fn(Complex32, Complex32) -> Complex32) -> [f32; 2] {
    let result = f(Complex32::new(a[0], a[1]), Complex32::new(b[0], b[1]));
    [result.re, result.im]
}

impl Combine {
    pub(super) fn fold(self, dtype: DType) -> Result<Fold> {
        use Combine::*;
        macro_rules! fold {
            ($T:ty, $f:expr) => {
                |target, rows| fold_rows::<$T>(target, rows, $f)
            };
        }
        macro_rules! fold_bits {
            ($T:ty, $f:expr) => {
                fold!(u16, |a, b| (($f) as fn($T, $T) -> $T)(<$T>::from_bits(a), <$T>::from_bits(b)).to_bits())
            };
        }
        macro_rules! floats {
            ($fold:ident, $T:ty) => {
                match self {
                    Replace => $fold!($T, |_, b| b),
                    Add => $fold!($T, |a, b| a + b),
                    Sub => $fold!($T, |a, b| a - b),
                    Mul => $fold!($T, |a, b| a * b),
                    Div => $fold!($T, |a, b| a / b),
                    Min => $fold!($T, |a, b| if b < a || b.is_nan() { b } else { a }),
                    Max => $fold!($T, |a, b| if b > a || b.is_nan() { b } else { a }),
                    MinSkippingNan => $fold!($T, |a, b| if b < a { b } else { a }),
                    MaxSkippingNan => $fold!($T, |a, b| if b > a { b } else { a }),
                }
            };
        }
        Ok(match dtype {
            DType::F16 => floats!(fold_bits, f16),
            DType::F32 => floats!(fold, f32),
            DType::F64 => floats!(fold, f64),
            DType::Complex64 => match self {
                Replace => fold!([f32; 2], |_, b| b),
                Add => fold!([f32; 2], |a, b| complex(a, b, |a, b| a + b)),
                Sub => fold!([f32; 2], |a, b| complex(a, b, |a, b| a - b)),
                Mul => fold!([f32; 2], |a, b| complex(a, b, |a, b| a * b)),
                Div => fold!([f32; 2], |a, b| complex(a, b, |a, b| a / b)),
                Min | Max | MinSkippingNan | MaxSkippingNan => bail!(Unsupported, "complex numbers have no order"),
            },
            DType::Bool => match self {
                Replace => fold!(u8, |_, b| b),
                Add | Max | MaxSkippingNan => fold!(u8, |a, b| a | b),
                Mul | Min | MinSkippingNan => fold!(u8, |a, b| a & b),
                Sub | Div => bail!(Unsupported, "booleans cannot be subtracted or divided"),
            },
            _ => with_type!(dtype, T in [i8, i16, i32, i64, u8, u16, u32, u64] => match self {
                Replace => fold!(T, |_, b| b),
                Add => fold!(T, T::wrapping_add),
                Sub => fold!(T, T::wrapping_sub),
                Mul => fold!(T, T::wrapping_mul),
                Min | MinSkippingNan => fold!(T, T::min),
                Max | MaxSkippingNan => fold!(T, T::max),
                Div => bail!(Unsupported, "{dtype} elements cannot be divided in place"),
            }),
        })
    }
}
