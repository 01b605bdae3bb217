//! Weights as a model's file holds them.

use crate::convert::widen_halves;
use crate::error::require;
use crate::{Result, buffer::Buffer};
use bytemuck::Pod;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    F32,
    F16,
    U8,
    I8,
}

impl Encoding {
    pub(super) fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 => 2,
            Self::U8 | Self::I8 => 1,
        }
    }

    /// What to XOR each byte with to make 8-bit weights signed.
    pub(super) fn flip(self) -> u8 {
        if self == Self::U8 { 0x80 } else { 0 }
    }
}

/// A filter's weights, in its order and at any alignment. A layer holds on to them until it has packed them.
#[derive(Clone)]
pub struct Weights {
    pub bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
    pub encoding: Encoding,
    /// Whether a fully connected layer reads them where they are, if it can, and packs no copy.
    pub stay_in_place: bool,
}

impl Weights {
    pub fn copied<T: Pod>(values: &[T], encoding: Encoding) -> Self {
        Self { bytes: Arc::new(bytemuck::cast_slice::<T, u8>(values).to_vec()), encoding, stay_in_place: false }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    /// The number of weights, if they are of the kind that the layer needs.
    pub(super) fn count(&self, integer: bool) -> Result<usize> {
        require((self.encoding.size() == 1) == integer, "size in bytes of this layer's weights", self.encoding.size())?;
        Ok(self.bytes().len() / self.encoding.size())
    }

    /// Each weight as a float, less `zero_point`.
    pub(super) fn to_floats<'a>(&self, zero_point: i32, floats: &'a mut Buffer) -> Result<&'a [f32]> {
        fn fill<const N: usize>(floats: &mut [f32], bytes: &[u8], value: impl Fn([u8; N]) -> f32) {
            floats.iter_mut().zip(bytes.as_chunks().0).for_each(|(float, &bytes)| *float = value(bytes));
        }
        let (bytes, floats) = (self.bytes(), floats.take(self.bytes().len() / self.encoding.size())?);
        match self.encoding {
            Encoding::F32 => fill(floats, bytes, f32::from_ne_bytes),
            Encoding::F16 => widen_halves(bytes, floats),
            Encoding::U8 => fill(floats, bytes, |[byte]| (i32::from(byte) - zero_point) as f32),
            Encoding::I8 => fill(floats, bytes, |[byte]| (i32::from(byte as i8) - zero_point) as f32),
        }
        Ok(floats)
    }
}
