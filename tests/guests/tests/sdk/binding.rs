//! Bound buffers and background runs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::wasm32::memory_grow;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use wasmedge_tract_guest::imaging::{Image, PixelFormat};
use wasmedge_tract_guest::{ErrorKind, Session};

use crate::{assert_fails, open};

struct Counting(AtomicUsize);

#[global_allocator]
static ALLOCATIONS: Counting = Counting(AtomicUsize::new(0));

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A session whose run counts to `turns`.
fn counter(turns: i64) -> Session {
    let mut session = open("graph.pb");
    session.set_input("turns", &[turns]).unwrap();
    session.request_output("count").unwrap();
    session
}

#[test]
fn a_bound_loop_allocates_nothing_and_survives_growing_memory() {
    let (mut session, mut x, mut y) = (open("affine.tflite"), [0f32; 3], [0f32; 3]);
    let mut binding = session.bind();
    let (input, output) = (binding.input("x", &mut x).unwrap(), binding.output(0, &mut y).unwrap());
    let before = ALLOCATIONS.0.load(Relaxed);
    for turn in [1.0, 2.0, 3.0] {
        binding[input].fill(turn);
        assert_ne!(memory_grow::<0>(4), usize::MAX);
        binding.run().unwrap();
        assert_eq!(binding[output], [2.0 * turn + 1.0; 3]);
    }
    assert_eq!(ALLOCATIONS.0.load(Relaxed), before);
    assert_eq!(y, [7.0; 3]);
}

#[test]
fn an_output_follows_an_image_that_was_fed_at_another_size() {
    let (mut session, mut scores) = (open("segmenter.tflite"), [0f32; 2 * 2 * 3]);
    Image::raw(&[255], 1, 1, PixelFormat::Gray).range(0.0, 1.0).feed_sized(&mut session, 0, 2, 2).unwrap();
    let mut binding = session.bind();
    binding.output(0, &mut scores).unwrap();
    binding.run().unwrap();
    assert_eq!(scores, [0.5; 12]);
}

#[test]
fn a_buffer_is_checked_when_it_is_attached() {
    let mut session = open("colors.tflite");
    assert_fails(session.bind().input(0, &mut [0i8; 192]), ErrorKind::WrongType, "uint8");
    assert_fails(session.bind().input(0, &mut [0u8; 191]), ErrorKind::WrongSize, "192");
    assert_fails(session.bind().output(0, &mut [0f32; 3]), ErrorKind::WrongType, "uint8");
    assert_fails(session.bind().output(0, &mut [0u8; 4]), ErrorKind::WrongSize, "[1, 3]");
    assert_fails(session.bind().output("none", &mut [0u8; 3]), ErrorKind::UnknownTensor, "none");
}

#[test]
fn an_output_of_open_size_is_checked_at_each_run() {
    let (mut session, mut size, mut ones) = (open("graph.pb"), [2], [0f32; 2]);
    let mut binding = session.bind();
    let (size, ones) = (binding.input("size", &mut size).unwrap(), binding.output("ones", &mut ones).unwrap());
    binding[size][0] = 3;
    assert_fails(binding.run(), ErrorKind::WrongSize, "12 bytes");
    assert_eq!(binding[ones], [0.0; 2]);
    binding[size][0] = 2;
    binding.run().unwrap();
    assert_eq!(binding[ones], [1.0; 2]);
}

#[test]
fn a_background_run_copies_in_at_the_start_and_out_at_the_wait() {
    let (mut session, mut x, mut y) = (open("affine.tflite"), [1f32; 3], [0f32; 3]);
    let mut binding = session.bind();
    let (input, output) = (binding.input(0, &mut x).unwrap(), binding.output(0, &mut y).unwrap());
    assert_fails(binding.wait(), ErrorKind::InvalidArgument, "started");
    binding.start().unwrap();
    binding[input].fill(100.0);
    while !binding.is_finished().unwrap() {}
    assert_eq!(binding[output], [0.0; 3]);
    binding.wait().unwrap();
    assert_eq!(binding[output], [3.0; 3]);
}

#[test]
fn the_guest_goes_on_during_a_run_and_dropping_the_session_stops_it() {
    let mut endless = counter(i64::MAX);
    let run = endless.start().unwrap();
    let mut other = counter(10);
    other.start().unwrap().wait().unwrap();
    assert_eq!(*other.output::<i64>("count").unwrap(), [10]);
    assert!(!run.is_finished().unwrap());
    let started = std::time::Instant::now();
    let _ = run;
    drop(endless);
    assert!(started.elapsed().as_secs() < 30, "the run went on to the host's deadline");
}

#[test]
#[allow(clippy::forget_non_drop)]
fn a_forgotten_run_is_waited_for_by_the_next_call() {
    let mut session = counter(20_000);
    mem::forget(session.start().unwrap());
    assert_eq!(*session.output::<i64>("count").unwrap(), [20_000]);
    mem::forget(session.start().unwrap());
    session.set_input("turns", &[3i64]).unwrap();
    session.start().unwrap().wait().unwrap();
    assert_eq!((session.output::<i64>("count").unwrap()[0], session.statistics().unwrap().runs), (3, 3));
}

#[test]
fn a_background_failure_comes_out_of_the_wait() {
    assert_fails(open("affine.tflite").start().unwrap().wait(), ErrorKind::MissingInput, "\"x\"");
}
