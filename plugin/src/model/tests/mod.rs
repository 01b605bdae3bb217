//! Tests that call the host functions without WasmEdge, so that they can see the host's side.

#[allow(unsafe_code)]
mod allocations;

use std::sync::Arc;

use wasmedge_tract_abi::Module;
use wasmedge_tract_engine::Format;

use super::engine;
use crate::error::{Kind, Result};
use crate::exports;
use crate::function::Function;
use crate::vm::Vm;

const AFFINE: &[u8] = include_bytes!("../../../../tests/models/affine.tflite");
const GRAPH: &[u8] = include_bytes!("../../../../tests/models/graph.pb");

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
    fn new(module: Module, model: &[u8]) -> Self {
        let words = [
            &[0, u64::from(u16::from_le_bytes(*b"xy")), 1, 0, 3, 0, 0, 0, 0][..],
            &[X, 1, 1, DATA, 12, Y, 1, 1, DATA, 12],
        ];
        let memory =
            words.concat().iter().flat_map(|&word| (word as u32).to_le_bytes()).chain(model.to_vec()).collect();
        Self { functions: exports::of(module), vm: Vm::default(), memory }
    }

    fn call(&mut self, name: &str, arguments: &[u64]) -> u64 {
        self.try_call(name, arguments).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn try_call(&mut self, name: &str, arguments: &[u64]) -> Result<u64> {
        let function = self.functions.iter().find(|function| function.name == name).unwrap();
        let result = function.call(&mut self.vm, Ok(&mut self.memory), &mut arguments.iter().copied());
        self.vm.last_failure.take().map_or(Ok(result), |failure| Err(failure.error))
    }

    fn model_len(&self) -> u64 {
        self.memory.len() as u64 - MODEL
    }
}

#[test]
fn the_names_of_fetches_are_charged_until_they_are_cleared() {
    let mut guest = Guest::new(Module::TensorFlow, GRAPH);
    let session = guest.call("wasmedge_tensorflow_create_session", &[MODEL, guest.model_len()]);
    let before = guest.vm.budget.used();
    // Until a run, nothing tells how many outputs a node has, so each index is another tensor.
    (0..100).for_each(|index| _ = guest.call("wasmedge_tensorflow_append_output", &[session, Y, 1, index]));
    assert!(guest.vm.budget.used() > before + 100 * size_of::<String>());
    let error = guest.try_call("get_output_tensor", &[0, X, 1, OUT]).unwrap_err();
    assert!(error.message.ends_with(r#""y:63"] and more"#), "{error}");
    guest.call("clear_output", &[0]);
    assert_eq!(guest.vm.budget.used(), before);
}

#[test]
fn a_graph_holds_nothing_that_it_is_not_charged_for() {
    // With a tail of its own, no other test has this model.
    let file = [AFFINE, b"tail"].concat();
    let mut guest = Guest::new(Module::WasiNn, &file);
    guest.memory[DATA as usize..][..8].copy_from_slice(&((file.len() as u64) << 32 | MODEL).to_le_bytes());
    let model = engine().load(&file, Format::TensorFlowLite, &guest.vm.budget).unwrap();
    let holders = Arc::strong_count(&model);
    guest.call("load", &[DATA, 1, 4, 0, OUT]);
    assert_eq!(Arc::strong_count(&model), holders);
    assert!(guest.vm.budget.used() >= file.len());
}

#[test]
fn one_call_cannot_copy_a_large_buffer_over_and_over() {
    const LEN: u64 = 12 << 17;
    let mut guest = Guest::new(Module::Lite, AFFINE);
    guest.call("create_session", &[MODEL, guest.model_len(), OUT]);
    let records = guest.memory.len() as u64;
    guest.memory.extend([X, 1, 1, 0, LEN].map(|word| (word as u32).to_le_bytes()).as_flattened().repeat(4096));
    guest.memory.resize(LEN as usize, 0);
    for lists in [[records, 4096, 0, 0], [0, 0, records, 4096]] {
        let error = guest.try_call("tract_run", &[&[0], &lists[..]].concat()).unwrap_err();
        assert!(error.kind == Kind::InvalidArgument && error.message.contains("bytes in all"), "{error}");
    }
}

#[test]
fn upstreams_functions_see_our_run_after_a_failed_one_of_theirs() {
    let mut guest = Guest::new(Module::Lite, AFFINE);
    guest.call("create_session", &[MODEL, guest.model_len(), OUT]);
    assert_eq!(guest.try_call("run_session", &[0]).unwrap_err().kind, Kind::MissingInput);
    guest.call("tract_run", &[0, BUFFERS, 1, 0, 0]);
    guest.call("get_tensor_data", &[0, 0, DATA, 12, OUT]);
    assert_eq!(guest.memory[DATA as usize..][..12], *[1f32.to_le_bytes(); 3].as_flattened());
}
