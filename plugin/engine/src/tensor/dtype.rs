//! Element types.

use std::fmt;

use bytemuck::Pod;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    /// One byte, 0 or 1.
    Bool,
    /// Two `f32`: the real part, then the imaginary one.
    Complex64,
}

use DType::*;

impl DType {
    const ALL: [Self; 13] = [F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool, Complex64];

    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            I8 | U8 | Bool => 1,
            F16 | I16 | U16 => 2,
            F32 | I32 | U32 => 4,
            F64 | I64 | U64 | Complex64 => 8,
        }
    }

    /// The type's number in TensorFlow's `DataType`, which guests use too.
    pub const fn tensorflow_code(self) -> i32 {
        match self {
            F32 => 1,
            F64 => 2,
            I32 => 3,
            U8 => 4,
            I16 => 5,
            I8 => 6,
            Complex64 => 8,
            I64 => 9,
            Bool => 10,
            U16 => 17,
            F16 => 19,
            U32 => 22,
            U64 => 23,
        }
    }

    pub fn from_tensorflow(code: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.tensorflow_code() == code)
    }

    pub const fn is_float(self) -> bool {
        matches!(self, F16 | F32 | F64)
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            F16 => "float16",
            F32 => "float32",
            F64 => "float64",
            I8 => "int8",
            I16 => "int16",
            I32 => "int32",
            I64 => "int64",
            U8 => "uint8",
            U16 => "uint16",
            U32 => "uint32",
            U64 => "uint64",
            Bool => "bool",
            Complex64 => "complex64",
        })
    }
}

/// A Rust number that a tensor can be viewed as.
pub trait Element: Pod + PartialOrd + Send + Sync {
    const DTYPE: DType;
    const LOWEST: Self;
    const HIGHEST: Self;

    /// Converts as `as` does: towards zero, saturating.
    fn from_f64(value: f64) -> Self;
    /// Converts as `as` does: keeping the low bits.
    fn from_i64(value: i64) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! elements {
    ($($type:ident = $dtype:ident, $lowest:ident..$highest:ident;)*) => {$(
        impl Element for $type {
            const DTYPE: DType = $dtype;
            const LOWEST: Self = $type::$lowest;
            const HIGHEST: Self = $type::$highest;

            fn from_f64(value: f64) -> Self {
                value as $type
            }

            fn from_i64(value: i64) -> Self {
                value as $type
            }

            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

elements! {
    f32 = F32, NEG_INFINITY..INFINITY;
    f64 = F64, NEG_INFINITY..INFINITY;
    i8 = I8, MIN..MAX;
    i16 = I16, MIN..MAX;
    i32 = I32, MIN..MAX;
    i64 = I64, MIN..MAX;
    u8 = U8, MIN..MAX;
    u16 = U16, MIN..MAX;
    u32 = U32, MIN..MAX;
    u64 = U64, MIN..MAX;
}

/// Evaluates an expression with `T` standing for the Rust type of a `DType`: one of those listed, or of all numbers.
/// Any other type returns an error from the enclosing function.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::with_type!($dtype, $T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64] => $body)
    };
    ($dtype:expr, $T:ident in [$($type:ty),+] => $body:expr) => {
        match $dtype {
            $(<$type as $crate::tensor::Element>::DTYPE => {
                type $T = $type;
                $body
            })+
            other => $crate::error::bail!(Unsupported, "{other} tensors are not supported here"),
        }
    };
}

pub(crate) use with_type;
