//! An allocator that touches as few fresh pages as it can, and huge ones where that pays.
//!
//! Touching fresh memory is most of what loading a model and running it once costs, and a huge page takes a fraction of
//! the time of as many small ones. Few allocations are that large, so they share one region.

mod room;
mod slots;

use crate::pages::{Advice, HUGE_PAGE, advise, prefer_huge_pages};
use room::{MIN_STRETCH, Room};
use slots::Slots;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::{Range, RangeInclusive};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// Small pages are opened so many bytes at a time.
const BATCH: usize = 32 << 10;
/// The two parts of the region. It is never given back, so this bounds what the process keeps for later models.
const SMALL_PAGES: Range<usize> = BATCH..HUGE_PAGE;
const HUGE_PAGES: Range<usize> = HUGE_PAGE..HUGE_PAGE + room::MAX_LEN;
/// Small pages of this size take about as long to touch as a huge one.
const MIN_OPENING_SIZE: usize = HUGE_PAGE / 4;
/// Beside this much, one huge page that stays nearly empty is no great waste.
const MIN_OPENED_FOR_SMALL: usize = 2 * HUGE_PAGE;
const UNIT: usize = 64;
/// The sizes that get a stretch of the region. Smaller ones get a slot.
const STRETCHES: RangeInclusive<usize> = MIN_STRETCH..=16 << 20;

/// A global allocator. Whatever does not suit its region, or fit there, goes to the system's.
pub struct Heap {
    /// Null before the first allocation, or if there was no memory for it.
    region: AtomicPtr<u8>,
    reserved: Once,
    /// For the small pages and the huge ones.
    rooms: Mutex<[Room; 2]>,
    slots: Mutex<Slots>,
    /// Whether two threads have ever wanted the slots at once.
    is_contended: AtomicBool,
}

impl Default for Heap {
    fn default() -> Self {
        Self::new()
    }
}

impl Heap {
    pub const fn new() -> Self {
        Self {
            region: AtomicPtr::new(ptr::null_mut()),
            reserved: Once::new(),
            rooms: Mutex::new([Room::new(SMALL_PAGES, BATCH), Room::new(HUGE_PAGES, HUGE_PAGE)]),
            slots: Mutex::new(Slots::new()),
            is_contended: AtomicBool::new(false),
        }
    }

    fn region(&self) -> Option<*mut u8> {
        self.reserved.call_once(|| {
            // SAFETY: the size is not zero. With a larger alignment, the system's allocator would write all the zeros.
            let memory = unsafe { System.alloc_zeroed(Layout::new::<[u8; HUGE_PAGES.end + HUGE_PAGE]>()) };
            if !memory.is_null() {
                let region = memory.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
                advise(region, SMALL_PAGES.end, Advice::SmallPages);
                advise(region.wrapping_add(HUGE_PAGES.start), HUGE_PAGES.len(), Advice::HugePages);
                self.region.store(region, Relaxed);
            }
        });
        Some(self.region.load(Relaxed)).filter(|region| !region.is_null())
    }

    /// Changes the rooms, and asks at once for any small pages that this opens.
    fn with_rooms<T>(&self, change: impl FnOnce(&mut [Room; 2]) -> T) -> T {
        let mut rooms = self.rooms.lock().unwrap_or_else(PoisonError::into_inner);
        let (before, result) = (rooms[0].opened.end, change(&mut rooms));
        if let more @ 1.. = rooms[0].opened.end - before {
            advise(self.region.load(Relaxed).wrapping_add(before), more, Advice::PopulateForWriting);
        }
        result
    }

    /// The offset of a new stretch, and how many bytes at its start may not be zero.
    fn take_stretch(&self, len: usize) -> Option<(usize, usize)> {
        self.with_rooms(|rooms| {
            let [small, huge] = &*rooms;
            let is_growing = huge.opened.len() >= MIN_OPENED_FOR_SMALL && small.opened.len() >= MIN_OPENING_SIZE;
            let repays = len >= MIN_OPENING_SIZE || is_growing;
            let top = || small.find_top(len).filter(|_| !repays).or_else(|| huge.find_top(len));
            let start = huge.find_hole(len).or_else(|| small.find_hole(len)).or_else(top)?;
            let room = room_of(rooms, start);
            let used = room.untouched.saturating_sub(start);
            room.take(start, len).then_some((start, used))
        })
    }

    /// Threads that allocate side by side are better off with the system's caches, so they end the use of slots.
    #[inline]
    fn slots(&self) -> Option<MutexGuard<'_, Slots>> {
        if self.is_contended.load(Relaxed) {
            return None;
        }
        self.slots.try_lock().inspect_err(|_| self.is_contended.store(true, Relaxed)).ok()
    }

    /// With the number of bytes at its start that may not be zero.
    #[inline]
    fn in_region(&self, layout: Layout) -> Option<(*mut u8, usize)> {
        let (region, size) = (self.region()?, layout.size());
        if size < MIN_STRETCH && layout.align() <= slots::ALIGN {
            // SAFETY: each stretch of this region is given once.
            let offset = unsafe { self.slots()?.take(region, size, |len| Some(self.take_stretch(len)?.0))? };
            return Some((region.wrapping_add(offset), size));
        }
        (STRETCHES.contains(&size) && layout.align() <= UNIT).then_some(())?;
        let (offset, used) = self.take_stretch(size.next_multiple_of(UNIT))?;
        Some((region.wrapping_add(offset), used.min(size)))
    }

    /// Whoever holds memory of the region has seen its start stored.
    fn offset(&self, memory: *mut u8) -> Option<usize> {
        let region = self.region.load(Relaxed);
        Some(memory.addr().wrapping_sub(region.addr())).filter(|&offset| !region.is_null() && offset < HUGE_PAGES.end)
    }
}

fn room_of(rooms: &mut [Room; 2], offset: usize) -> &mut Room {
    &mut rooms[usize::from(HUGE_PAGES.contains(&offset))]
}

/// What is too large for the region has huge pages of its own.
fn advised(memory: *mut u8, size: usize) -> *mut u8 {
    if size > HUGE_PAGE && !memory.is_null() {
        prefer_huge_pages(memory, size);
    }
    memory
}

// SAFETY: the rooms and the slots hand out each aligned part of the region once until it is given back, and a layout's size
// tells which of them it came from. All other memory comes from the system's allocator and goes back to it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.in_region(layout) {
            Some((memory, _)) => memory,
            // SAFETY: the caller's promise.
            None => advised(unsafe { System.alloc(layout) }, layout.size()),
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and the memory has the layout's size.
        unsafe {
            let zeroed = self.in_region(layout).inspect(|&(memory, used)| memory.write_bytes(0, used));
            zeroed.map_or_else(|| advised(System.alloc_zeroed(layout), layout.size()), |(memory, _)| memory)
        }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        match (self.offset(memory), layout.size()) {
            (Some(offset), size @ ..MIN_STRETCH) => {
                if let Some(mut slots) = self.slots() {
                    // SAFETY: the caller's promise.
                    unsafe { slots.give_back(memory, offset, size) }
                }
            }
            (Some(offset), size) => {
                self.with_rooms(|rooms| room_of(rooms, offset).give_back(offset, size.next_multiple_of(UNIT)))
            }
            // SAFETY: the caller's promise.
            (None, _) => unsafe { System.dealloc(memory, layout) },
        }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let [old, new] = [layout.size(), size].map(|size| size.next_multiple_of(UNIT));
        let stretch = self.offset(memory).filter(|_| STRETCHES.contains(&layout.size()) && STRETCHES.contains(&size));
        if stretch.is_some_and(|start| self.with_rooms(|rooms| room_of(rooms, start).resize(start, old, new))) {
            return memory;
        }
        // SAFETY: the caller's promise, which includes that the new size makes a valid layout.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            let moved = match (self.in_region(wanted), self.offset(memory)) {
                (Some((moved, _)), _) => moved,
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
