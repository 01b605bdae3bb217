//! Shows that feeding, running and reading a warm session allocate nothing on the host.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::function::Function;
use crate::vm::Vm;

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

// Addresses in the guest's memory.
const OUT: u64 = 0;
const X: u64 = 4;
const Y: u64 = 5;
const SHAPE: u64 = 8;
const DATA: u64 = 24;
const BUFFERS: u64 = 36;
const MODEL: u64 = 76;

struct Guest {
    functions: Vec<Function>,
    vm: Vm,
    memory: Vec<u8>,
}

impl Guest {
    fn new(functions: Vec<Function>, model: &[u8]) -> Self {
        let words = [
            &[0, u64::from(u16::from_le_bytes(*b"xy")), 1, 0, 3, 0, 0, 0, 0][..],
            &[X, 1, 1, DATA, 12, Y, 1, 1, DATA, 12],
        ];
        let memory =
            words.concat().iter().flat_map(|&word| (word as u32).to_le_bytes()).chain(model.to_vec()).collect();
        Self { functions, vm: Vm::default(), memory }
    }

    fn call(&mut self, name: &str, arguments: &[u64]) -> u64 {
        let function = self.functions.iter().find(|function| function.name == name).unwrap();
        let result = function.call(&mut self.vm, Some(&mut self.memory), &mut arguments.iter().copied());
        assert!(self.vm.last_error.is_none(), "{name}: {:?}", self.vm.last_error);
        result
    }

    fn model_len(&self) -> u64 {
        self.memory.len() as u64 - MODEL
    }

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
    let mut guest = Guest::new(super::lite_functions(), include_bytes!("../../../tests/models/affine.tflite"));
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
    let mut guest = Guest::new(super::tensorflow_functions(), include_bytes!("../../../tests/models/graph.pb"));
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
