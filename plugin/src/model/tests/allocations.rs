//! Shows that feeding, running and reading a warm session allocate nothing on the host.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use super::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

impl Guest {
    #[track_caller]
    fn assert_warm_turns_allocate_nothing(&mut self, turn: impl Fn(&mut Self)) {
        (0..3).for_each(|_| turn(self));
        let before = ALLOCATIONS.get();
        turn(self);
        assert_eq!(ALLOCATIONS.get() - before, 0);
    }
}

#[test]
fn a_lite_session() {
    let mut guest = Guest::new(Module::Lite, AFFINE);
    guest.call("create_session", &[MODEL, guest.model_len(), OUT]);
    guest.assert_warm_turns_allocate_nothing(|guest| {
        guest.call("append_input", &[0, X, 1, DATA, 12]);
        guest.call("run_session", &[0]);
        guest.call("get_output_tensor", &[0, Y, 1, OUT]);
        guest.call("get_tensor_len", &[0, 0, OUT]);
        guest.call("get_tensor_data", &[0, 0, DATA, 12, OUT]);
        guest.call("tract_run", &[0, BUFFERS, 1, BUFFERS + 20, 1]);
        guest.call("tract_output_read", &[0, Y, 1, 256, DATA, 12]);
    });
}

#[test]
fn a_tensorflow_session() {
    let mut guest = Guest::new(Module::TensorFlow, GRAPH);
    let session = guest.call("wasmedge_tensorflow_create_session", &[MODEL, guest.model_len()]);
    guest.assert_warm_turns_allocate_nothing(|guest| {
        guest.call("wasmedge_tensorflow_append_input", &[session, X, 1, 0, SHAPE, 2, 1, DATA, 12]);
        guest.call("wasmedge_tensorflow_append_output", &[session, Y, 1, 0]);
        guest.call("wasmedge_tensorflow_run_session", &[session]);
        let tensor = guest.call("wasmedge_tensorflow_get_output_tensor", &[session, Y, 1, 0]);
        guest.call("wasmedge_tensorflow_get_tensor_data", &[tensor, DATA]);
        guest.call("tract_run", &[0, BUFFERS, 1, BUFFERS + 20, 1]);
    });
}
