use crate::{data, seeded};
use proptest::prelude::*;
use std::alloc::{GlobalAlloc, Layout};
use std::{slice, thread};
use wasmedge_tract_kernels::Heap;

/// One for all cases, because a heap never frees its region.
static HEAP: Heap = Heap::new();

/// The threads race to open the region, and then reuse what the others have freed.
#[test]
fn threads_share_a_heap() {
    static HEAP: Heap = Heap::new();
    let work = |mark: u8| {
        for size in [5000, 600_000, 5000, 100] {
            let layout = Layout::from_size_align(size, 8).unwrap();
            // SAFETY: the allocation has a size, is used within it, and is freed once with its layout.
            unsafe {
                let memory = HEAP.alloc(layout);
                memory.write_bytes(mark, size);
                thread::yield_now();
                assert_eq!([*memory, *memory.add(size - 1)], [mark; 2]);
                HEAP.dealloc(memory, layout);
            }
        }
    };
    thread::scope(|scope| (1..=3).for_each(|mark| drop(scope.spawn(move || work(mark)))));
}

proptest! {
    #![proptest_config(seeded(if cfg!(miri) { 1 } else { 6 }))]

    /// Each allocation is filled with a byte of its own, which it must keep until it is freed.
    #[test]
    fn allocations_never_overlap_and_freed_ones_join_up(mut data in data()) {
        let mut held = Vec::<(*mut u8, Layout, u8)>::new();
        let holds = |memory: *mut u8, len: usize, mark: u8| {
            // SAFETY: the callers pass memory that they hold and have filled.
            let bytes = unsafe { slice::from_raw_parts(memory, len) };
            bytes.iter().step_by(if cfg!(miri) { len / 3 + 1 } else { 61 }).chain(bytes.last()).all(|&byte| byte == mark)
        };
        // SAFETY: each allocation has a size, is used within it, and is freed once with its layout.
        unsafe {
            let half = Layout::from_size_align(16 << 20, 64)?;
            let halves = || [HEAP.alloc(half), HEAP.alloc(half)].map(|memory| (memory, HEAP.dealloc(memory, half)).0);
            let before = halves();
            prop_assert_eq!(before[1], before[0].add(half.size()));
            for mark in 1..=if cfg!(miri) { 24 } else { 120 } {
                let most = [5000, 100_000, 3 << 20, 20 << 20][data.below(31) / 10];
                let mut layout = Layout::from_size_align(1 + data.below(most), 1 << data.below(9))?;
                let memory = if data.below(2) == 0 && !held.is_empty() {
                    let (memory, old, mark) = held.swap_remove(data.below(held.len()));
                    layout = Layout::from_size_align(layout.size(), old.align())?;
                    let moved = HEAP.realloc(memory, old, layout.size());
                    prop_assert!(holds(moved, old.size().min(layout.size()), mark));
                    moved
                } else {
                    let memory = HEAP.alloc_zeroed(layout);
                    prop_assert!(holds(memory, layout.size(), 0));
                    memory
                };
                prop_assert_eq!(memory.addr() % layout.align(), 0);
                memory.write_bytes(mark, layout.size());
                held.push((memory, layout, mark));
            }
            for (memory, layout, mark) in held {
                prop_assert!(holds(memory, layout.size(), mark));
                HEAP.dealloc(memory, layout);
            }
            prop_assert_eq!(halves(), before);
        }
    }
}
