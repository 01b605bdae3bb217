//! An allocator that puts weights and tensors on huge pages.
//!
//! Touching fresh memory is most of what loading a model and running it once costs, and a huge page takes a third of
//! the time of as many small ones. Few tensors are that large, so they share one region of such pages.

use crate::pages::{HUGE_PAGE, prefer_huge_pages};
use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The region is never given back, so this bounds what the process keeps for later models.
const REGION: usize = 32 << 20;
const UNIT: usize = 64;
/// The sizes that may share the region. The list of holes takes smaller ones, so the allocator never calls itself.
const SHARED: RangeInclusive<usize> = 4096..=REGION / 2;
/// An allocation of this size repays the rest of the page that it opens.
const MIN_OPENING_SIZE: usize = HUGE_PAGE / 4;
/// Beside this much, one page that stays nearly empty is no great waste.
const MIN_OPENED_FOR_SMALL: usize = 2 * HUGE_PAGE;

/// A global allocator. Whatever does not suit its region, or fit there, goes to the system's.
#[derive(Default)]
pub struct Heap {
    /// Null until the first page is opened.
    start: AtomicPtr<u8>,
    room: Mutex<Room>,
}

/// Which offsets of the region are free.
#[derive(Default)]
struct Room {
    /// Whole pages from the start, which have been or soon will be touched.
    opened: usize,
    /// The start and end of each free stretch in those pages. No two touch.
    holes: BTreeMap<usize, usize>,
}

impl Room {
    fn take(&mut self, len: usize) -> Option<usize> {
        let tightest = self.holes.iter().filter(|&(start, end)| end - start >= len).min_by_key(|&(a, b)| b - a);
        let (start, end) = match tightest {
            Some((&start, &end)) => (start, end),
            None if len >= MIN_OPENING_SIZE || self.opened >= MIN_OPENED_FOR_SMALL => {
                let last = self.holes.last_key_value().filter(|&(_, &end)| end == self.opened);
                let start = last.map_or(self.opened, |(&start, _)| start);
                self.opened = Some((start + len).next_multiple_of(HUGE_PAGE)).filter(|&end| end <= REGION)?;
                (start, self.opened)
            }
            None => return None,
        };
        self.holes.remove(&start);
        if start + len < end {
            self.holes.insert(start + len, end);
        }
        Some(start)
    }

    fn give_back(&mut self, start: usize, len: usize) {
        let end = self.holes.remove(&(start + len)).unwrap_or(start + len);
        let before = self.holes.range(..start).next_back().filter(|&(_, &end)| end == start);
        self.holes.insert(before.map_or(start, |(&start, _)| start), end);
    }
}

impl Heap {
    pub const fn new() -> Self {
        Self { start: AtomicPtr::new(ptr::null_mut()), room: Mutex::new(Room { opened: 0, holes: BTreeMap::new() }) }
    }

    fn room(&self) -> MutexGuard<'_, Room> {
        self.room.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn in_region(&self, layout: Layout) -> Option<*mut u8> {
        let mut room = (SHARED.contains(&layout.size()) && layout.align() <= UNIT).then(|| self.room())?;
        if self.start.load(Relaxed).is_null() && layout.size() >= MIN_OPENING_SIZE {
            // SAFETY: the size is not zero.
            let start = unsafe { System.alloc(Layout::from_size_align(REGION, HUGE_PAGE).ok()?) };
            self.start.store(advised(start, REGION), Relaxed);
        }
        let start = Some(self.start.load(Relaxed)).filter(|start| !start.is_null())?;
        Some(start.wrapping_add(room.take(layout.size().next_multiple_of(UNIT))?))
    }

    /// Whoever holds memory of the region has seen its start stored.
    fn offset(&self, memory: *mut u8) -> Option<usize> {
        let start = self.start.load(Relaxed);
        Some(memory.addr().wrapping_sub(start.addr())).filter(|&offset| !start.is_null() && offset < REGION)
    }
}

/// What is too large for the region has huge pages of its own.
fn advised(memory: *mut u8, size: usize) -> *mut u8 {
    if size > HUGE_PAGE && !memory.is_null() {
        prefer_huge_pages(memory, size);
    }
    memory
}

// SAFETY: `Room` hands out each aligned stretch of the region once until it is given back. All other memory comes from
// the system's allocator and goes back to it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        self.in_region(layout).unwrap_or_else(|| advised(unsafe { System.alloc(layout) }, layout.size()))
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and the memory has the layout's size.
        unsafe {
            let zeroed = self.in_region(layout).inspect(|memory| memory.write_bytes(0, layout.size()));
            zeroed.unwrap_or_else(|| advised(System.alloc_zeroed(layout), layout.size()))
        }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        match self.offset(memory) {
            Some(offset) => self.room().give_back(offset, layout.size().next_multiple_of(UNIT)),
            // SAFETY: the caller's promise.
            None => unsafe { System.dealloc(memory, layout) },
        }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise, which includes that the new size makes a valid layout.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            let moved = match (self.in_region(wanted), self.offset(memory)) {
                (Some(moved), _) => moved,
                (None, Some(_)) => advised(System.alloc(wanted), size),
                (None, None) => return advised(System.realloc(memory, layout, size), size),
            };
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(memory, layout.size().min(size));
                self.dealloc(memory, layout);
            }
            moved
        }
    }
}
