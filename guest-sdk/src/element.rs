//! The types of a tensor's elements.

use std::fmt;

/// The type of a tensor's elements. The numbers are TensorFlow's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DataType {
    /// `f32`.
    F32 = 1,
    /// `f64`.
    F64 = 2,
    /// `i32`.
    I32 = 3,
    /// `u8`.
    U8 = 4,
    /// `i16`.
    I16 = 5,
    /// `i8`.
    I8 = 6,
    /// A pair of `f32`, real part first.
    Complex64 = 8,
    /// `i64`.
    I64 = 9,
    /// `bool`.
    Bool = 10,
    /// `u16`.
    U16 = 17,
    /// A half-precision float. A dequantised read gives it as `f32`.
    F16 = 19,
    /// `u32`.
    U32 = 22,
    /// `u64`.
    U64 = 23,
}

const NAMES: [(DataType, &str); 13] = [
    (DataType::F32, "float32"),
    (DataType::F64, "float64"),
    (DataType::I32, "int32"),
    (DataType::U8, "uint8"),
    (DataType::I16, "int16"),
    (DataType::I8, "int8"),
    (DataType::Complex64, "complex64"),
    (DataType::I64, "int64"),
    (DataType::Bool, "bool"),
    (DataType::U16, "uint16"),
    (DataType::F16, "float16"),
    (DataType::U32, "uint32"),
    (DataType::U64, "uint64"),
];

impl DataType {
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        NAMES.iter().map(|&(data_type, _)| data_type).find(|&data_type| data_type as u32 == code)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(NAMES.iter().find(|(data_type, _)| data_type == self).map_or("", |(_, name)| name))
    }
}

mod private {
    pub trait Sealed {}
}

/// A Rust type that a tensor can hold: `f32`, `f64`, `bool`, and the integers of 8 to 64 bits.
///
/// The trait is sealed, because the host reads and writes these values as plain bytes.
pub trait TensorType: Copy + private::Sealed + 'static {
    /// The type itself.
    type InnerType;

    /// The same type, as a value.
    const DATA_TYPE: DataType;

    /// TensorFlow's number for the type.
    fn val() -> u32 {
        Self::DATA_TYPE as u32
    }

    /// Zero, or `false`.
    fn zero() -> Self;
}

macro_rules! tensor_types {
    ($($rust:ty: $data_type:ident),*) => {$(
        impl private::Sealed for $rust {}

        impl TensorType for $rust {
            type InnerType = Self;
            const DATA_TYPE: DataType = DataType::$data_type;

            fn zero() -> Self {
                Self::default()
            }
        }
    )*};
}
tensor_types!(f32: F32, f64: F64, i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64, bool: Bool);

/// A vector of zeros, or an error where a guest's memory cannot hold it.
pub(crate) fn zeros<T: TensorType>(len: usize) -> crate::Result<Vec<T>> {
    // Reserving shows whether there is room. `vec!` then fills it with one instruction, where `resize` would loop.
    let room = Vec::<T>::new().try_reserve_exact(len);
    room.map_err(|_| crate::error::error!(Limit, "the guest's memory has no room for {len} {} values", T::DATA_TYPE))?;
    Ok(vec![T::zero(); len])
}
