//! Reads the host's answers of varying size: little-endian numbers, and texts and lists that begin with their length.

use crate::error::{Result, error};

pub struct Record<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn f32(&mut self) -> Result<f32> {
        self.array().map(f32::from_le_bytes)
    }

    pub fn floats<const N: usize>(&mut self) -> Result<[f32; N]> {
        let (values, _) = self.take(4 * N)?.as_chunks();
        Ok(std::array::from_fn(|index| f32::from_le_bytes(values[index])))
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.items(1)?).into_owned())
    }

    /// The bytes of a list whose items all have this size.
    pub fn items(&mut self, size: usize) -> Result<&'a [u8]> {
        let count = self.u32()? as usize;
        self.take(count.saturating_mul(size))
    }

    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.u32()?).map(|_| read(self)).collect()
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| error!(Internal, "the host's answer is cut short"))
    }
}
