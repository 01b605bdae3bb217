//! Memory whose size a model decides: allocation may fail, and vectors never straddle a cache line.

use crate::{Error, Result, prefault};
use bytemuck::{Pod, Zeroable};

const LINE: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; LINE]);

/// Aligned, initialised bytes that can be viewed as any plain type.
#[derive(Default)]
pub(crate) struct Buffer(Vec<Line>);

impl Buffer {
    /// The first `len` elements, after growing if need be. New memory is zero, and old memory keeps its contents.
    pub fn take<T: Pod>(&mut self, len: usize) -> Result<&mut [T]> {
        let bytes = len.checked_mul(size_of::<T>()).ok_or(Error::Overflow { what: "buffer" })?;
        let (lines, held) = (bytes.div_ceil(LINE), self.0.len());
        if lines > held {
            if lines > self.0.capacity() {
                // A buffer that grows is scratch, and each move touches fresh memory.
                reserve(&mut self.0, lines.max(2 * held) - held)?;
            }
            prefault(&mut self.0.spare_capacity_mut()[..lines - held]);
            self.0.resize(lines, Line::zeroed());
        }
        Ok(bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<Line, u8>(&mut self.0)[..bytes]))
    }

    pub fn view<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn bytes(&self) -> usize {
        self.0.len() * LINE
    }
}

pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result {
    items.try_reserve_exact(more).map_err(|_| Error::OutOfMemory { bytes: more.saturating_mul(size_of::<T>()) })
}
