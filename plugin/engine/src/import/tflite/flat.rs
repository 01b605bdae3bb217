//! A bounds-checked reader for the flatbuffer tables and fields that tract's schema lacks, and for other flatbuffers.

use bytemuck::Pod;

use crate::error::{Result, error};

/// Fields go by their position in the schema, where a union takes two: its tag, then its value.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    bytes: &'a [u8],
    start: usize,
}

impl<'a> From<flatbuffers::Table<'a>> for Table<'a> {
    fn from(table: flatbuffers::Table<'a>) -> Self {
        Self { bytes: table.buf(), start: table.loc() }
    }
}

fn slice(bytes: &[u8], start: usize, len: usize) -> Result<&[u8]> {
    let found = bytes.get(start..).and_then(|rest| rest.get(..len));
    found.ok_or_else(|| error!(BadModel, "the file is corrupt: {len} bytes at offset {start} lie outside it"))
}

fn read<T: Pod>(bytes: &[u8], start: usize) -> Result<T> {
    slice(bytes, start, size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

impl<'a> Table<'a> {
    /// Where a field lies.
    pub fn locate(&self, field: usize) -> Result<Option<usize>> {
        let directory = self.start.wrapping_add_signed(-(read::<i32>(self.bytes, self.start)? as isize));
        let entry = 4 + 2 * field;
        if entry >= read::<u16>(self.bytes, directory)?.into() {
            return Ok(None);
        }
        let offset = usize::from(read::<u16>(self.bytes, directory + entry)?);
        Ok((offset > 0).then_some(self.start + offset))
    }

    pub fn has(&self, field: usize) -> Result<bool> {
        Ok(self.locate(field)?.is_some())
    }

    /// Zero if absent.
    pub fn scalar<T: Pod>(&self, field: usize) -> Result<T> {
        self.locate(field)?.map_or(Ok(T::zeroed()), |at| read(self.bytes, at))
    }

    /// The table that a flatbuffer starts with.
    pub fn root(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { bytes, start: read::<u32>(bytes, 0)? as usize })
    }

    /// Where a field that holds an offset points.
    pub fn follow(&self, field: usize) -> Result<Option<usize>> {
        self.locate(field)?.map(|at| Ok(at + read::<u32>(self.bytes, at)? as usize)).transpose()
    }

    pub fn table(&self, field: usize) -> Result<Option<Self>> {
        Ok(self.follow(field)?.map(|start| Self { start, ..*self }))
    }

    /// A string, or a vector of elements of `N` bytes. Empty if absent.
    pub fn vector<const N: usize>(&self, field: usize) -> Result<&'a [[u8; N]]> {
        let Some(at) = self.follow(field)? else { return Ok(&[]) };
        Ok(slice(self.bytes, at + 4, read::<u32>(self.bytes, at)? as usize * N)?.as_chunks().0)
    }

    /// A vector of tables. Empty if absent.
    pub fn tables(&self, field: usize) -> Result<impl Iterator<Item = Self> + use<'a>> {
        let (bytes, first) = (self.bytes, self.follow(field)?.unwrap_or_default() + 4);
        let offsets = self.vector::<4>(field)?.iter().enumerate();
        Ok(offsets.map(move |(index, offset)| Self {
            bytes,
            start: first + 4 * index + u32::from_le_bytes(*offset) as usize,
        }))
    }

    /// Data that is stored after the flatbuffer, as large models do, given the fields of its offset and its size.
    pub fn trailing(&self, offset: usize, size: usize) -> Result<Option<&'a [u8]>> {
        let [offset, size] = [self.scalar::<u64>(offset)?, self.scalar(size)?].map(|value| value as usize);
        // The converter writes 1 as a placeholder.
        (offset > 1).then(|| slice(self.bytes, offset, size)).transpose()
    }
}
