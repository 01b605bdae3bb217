use crate::{data, seeded};
use proptest::prelude::*;
use std::alloc::{GlobalAlloc, Layout};
use std::{slice, thread};
use wasmedge_tract_kernels::Heap;

/// The threads race to open the region, and then reuse what the others have freed.
#[test]
fn threads_share_a_heap() {
    static HEAP: Heap = Heap::new();
    let work = |mark: u8| {
        for size in [100, 5000, 600_000, 5000, 100, 100] {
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

/// A model's file grows as it arrives, and is then cut to its size. A copy would touch as much memory again.
#[test]
fn an_allocation_is_resized_where_it_lies() {
    static HEAP: Heap = Heap::new();
    let layout = |size| Layout::from_size_align(size, 8).unwrap();
    // SAFETY: each allocation has a size, and is passed on with its layout.
    unsafe {
        let file = HEAP.alloc(layout(1 << 20));
        assert_eq!(HEAP.realloc(file, layout(1 << 20), 8 << 20), file);
        assert_eq!(HEAP.realloc(file, layout(8 << 20), 5 << 20), file);
        assert_eq!(HEAP.alloc(layout(5000)), file.add(5 << 20));
        assert_ne!(HEAP.realloc(file, layout(5 << 20), 6 << 20), file);
    }
}

#[test]
fn small_objects_reuse_their_slots_and_outlast_the_last_one() {
    static HEAP: Heap = Heap::new();
    let layout = Layout::from_size_align(4000, 16).unwrap();
    // SAFETY: each allocation has a size, is used within it, and is freed once with its layout.
    unsafe {
        let held: Vec<_> = (0..1200usize).map(|mark| (HEAP.alloc(layout).cast::<usize>(), mark)).collect();
        held.iter().for_each(|&(memory, mark)| memory.write(mark));
        for &(memory, mark) in held.iter().rev() {
            assert_eq!(memory.read(), mark);
            HEAP.dealloc(memory.cast(), layout);
        }
        assert_eq!([HEAP.alloc(layout), HEAP.alloc(layout)], [held[0].0.cast(), held[1].0.cast()]);
    }
}

proptest! {
    #![proptest_config(seeded(if cfg!(miri) { 2 } else { 12 }))]

    /// Each allocation is filled with a byte of its own, which it must keep until it is freed.
    #[test]
    fn allocations_never_overlap_and_freed_ones_join_up(smallest in prop_oneof![Just(1), Just(4096)], mut data in data()) {
        let heap = Heap::new();
        let mut held = Vec::<(*mut u8, Layout, u8)>::new();
        let holds = |memory: *mut u8, len: usize, mark: u8| {
            // SAFETY: the callers pass memory that they hold and have filled.
            let bytes = unsafe { slice::from_raw_parts(memory, len) };
            bytes.iter().step_by(if cfg!(miri) { len / 3 + 1 } else { 61 }).chain(bytes.last()).all(|&byte| byte == mark)
        };
        // SAFETY: each allocation has a size, is used within it, and is freed once with its layout.
        unsafe {
            let half = Layout::from_size_align(16 << 20, 64)?;
            let halves = || [heap.alloc(half), heap.alloc(half)].map(|memory| (memory, heap.dealloc(memory, half)).0);
            for mark in 1..=if cfg!(miri) { 24 } else { 120 } {
                let most = [100, 5000, 100_000, 3 << 20, 20 << 20][data.below(41) / 10];
                let mut layout = Layout::from_size_align(smallest + data.below(most), 1 << data.below(9))?;
                let memory = if data.below(2) == 0 && !held.is_empty() {
                    let (memory, old, mark) = held.swap_remove(data.below(held.len()));
                    layout = Layout::from_size_align(layout.size(), old.align())?;
                    let moved = heap.realloc(memory, old, layout.size());
                    prop_assert!(holds(moved, old.size().min(layout.size()), mark));
                    moved
                } else {
                    let memory = heap.alloc_zeroed(layout);
                    prop_assert!(holds(memory, layout.size(), 0));
                    memory
                };
                prop_assert_eq!(memory.addr() % layout.align(), 0);
                memory.write_bytes(mark, layout.size());
                held.push((memory, layout, mark));
            }
            for (memory, layout, mark) in held {
                prop_assert!(holds(memory, layout.size(), mark));
                heap.dealloc(memory, layout);
            }
            // The chunks that small objects lie in are kept.
            let [first, second] = halves();
            prop_assert!(smallest == 1 || second == first.wrapping_add(half.size()));
        }
    }
}
