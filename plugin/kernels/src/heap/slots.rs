//! Small objects in the heap's region: a list of free slots for each size.
//!
//! A graph is thousands of them. Outside the main thread, glibc would make a system call for each page that they fill.

use super::room::MIN_STRETCH;
use std::ops::Range;

/// The alignment of every slot.
pub(super) const ALIGN: usize = 16;
/// Slots are cut from chunks of this size, which are never given back.
const CHUNK: usize = 32 << 10;
const MAX_CHUNKS: usize = 128;

/// All positions are offsets in the region, where nothing lies at zero.
pub(super) struct Slots {
    /// For each size, the first free slot. Each holds the position of the next.
    free: [usize; MIN_STRETCH / ALIGN + 1],
    uncut: Range<usize>,
    chunks: usize,
}

/// The size of the slot for fewer than [`MIN_STRETCH`] bytes. There are four to each doubling.
fn slot_size(bytes: usize) -> usize {
    let step = (bytes.next_power_of_two() / 8).max(ALIGN);
    (bytes + step - 1) & !(step - 1)
}

impl Slots {
    pub const fn new() -> Self {
        Self { free: [0; _], uncut: 0..0, chunks: 0 }
    }

    /// # Safety
    /// `region` is where the positions count from, and `take_chunk` gives the sole use of so many bytes of it.
    pub unsafe fn take(
        &mut self,
        region: *mut u8,
        bytes: usize,
        take_chunk: impl FnOnce(usize) -> Option<usize>,
    ) -> Option<usize> {
        let size = slot_size(bytes);
        let first = &mut self.free[size / ALIGN];
        if *first != 0 {
            // SAFETY: `give_back` has written a position into this free slot.
            return Some(std::mem::replace(first, unsafe { region.add(*first).cast::<usize>().read() }));
        }
        if self.uncut.len() < size {
            let start = (self.chunks < MAX_CHUNKS).then(|| take_chunk(CHUNK))??;
            (self.uncut, self.chunks) = (start..start + CHUNK, self.chunks + 1);
        }
        self.uncut.start += size;
        Some(self.uncut.start - size)
    }

    /// # Safety
    /// `slot` points to what `take` gave at this position for so many bytes, and is no longer used.
    pub unsafe fn give_back(&mut self, slot: *mut u8, position: usize, bytes: usize) {
        let next = std::mem::replace(&mut self.free[slot_size(bytes) / ALIGN], position);
        // SAFETY: the caller's promise, and every slot has the size and alignment of a word at least.
        unsafe { slot.cast::<usize>().write(next) };
    }
}
