//! The WasmEdge plugin: the import modules `wasmedge_tensorflow`, `wasmedge_tensorflowlite` and `wasmedge_image`, and
//! for those who switch it on, `wasi_ephemeral_nn`.
//!
//! A guest's call enters through `wasmedge`, the only module that speaks C. From there on it is safe Rust: a
//! [`function::Function`] gets typed parameters, the guest's checked [`memory::Memory`] and the state of its [`vm::Vm`].
//! `plugin/abi/src/table.rs` lists the functions, and names the handler of each.

#![deny(unsafe_code)]

mod cgroup;
mod error;
mod exports;
mod function;
mod handles;
mod image;
mod log;
mod memory;
mod model;
mod options;
mod record;
mod settings;
mod vm;
#[allow(unsafe_code)]
mod wasmedge;

// AddressSanitizer sees the bounds only of what the system's allocator hands out.
#[cfg(not(any(test, address_sanitizer)))]
#[global_allocator]
static HEAP: wasmedge_tract_engine::Heap = wasmedge_tract_engine::Heap::new();

/// The host functions without WasmEdge, for `fuzz/`.
#[doc(hidden)]
pub mod fuzzing {
    use wasmedge_tract_abi::Module;
    pub use wasmedge_tract_abi::ValueType;

    pub use crate::function::Function;
    pub use crate::vm::Vm;

    pub fn functions() -> Vec<Function> {
        Module::ALL.into_iter().flat_map(crate::exports::of).collect()
    }
}
