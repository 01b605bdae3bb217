//! Memory whose size a model decides: allocation may fail, and vectors never straddle a cache line.

use crate::{Error, Result};
use bytemuck::{Pod, Zeroable};

const LINE: usize = 64;
const SCRATCH_ROOM: usize = 512 << 10;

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
            // A buffer that grows is scratch. Room that it never touches is free, but each move touches fresh memory.
            let room = if held == 0 || lines <= self.0.capacity() { lines } else { lines.max(SCRATCH_ROOM / LINE) };
            reserve(&mut self.0, room - held)?;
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

/// Asks the system for all the pages of fresh memory at once, which is cheaper than a fault for each.
pub fn prefault<T>(memory: &mut [T]) {
    #[cfg(target_os = "linux")]
    if size_of_val(memory) >= 32 << 10 {
        use std::ffi::{c_int, c_void};
        const POPULATE_WRITE: c_int = 23;
        const PAGE: usize = 4096;
        unsafe extern "C" {
            fn madvise(start: *mut c_void, len: usize, advice: c_int) -> c_int;
        }
        let start = memory.as_mut_ptr().cast::<c_void>();
        let skipped = start.addr().wrapping_neg() % PAGE;
        // SAFETY: the range lies within the slice, and this advice changes no contents. Where it is refused, by an old
        // kernel or for larger pages, the faults come as usual.
        unsafe {
            madvise(start.wrapping_byte_add(skipped), (size_of_val(memory) - skipped) / PAGE * PAGE, POPULATE_WRITE)
        };
    }
}
