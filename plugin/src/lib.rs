//! The WasmEdge plugin: the import modules `wasmedge_tensorflow`, `wasmedge_tensorflowlite` and `wasmedge_image`, and
//! for those who switch it on, `wasi_ephemeral_nn`.
//!
//! A guest's call enters through `wasmedge`, the only module that speaks C. From there on it is safe Rust: a
//! [`function::Function`] gets typed parameters, the guest's checked [`memory::Memory`] and the state of its [`vm::Vm`].

#![deny(unsafe_code)]

mod error;
mod function;
mod handles;
mod image;
mod log;
mod memory;
mod model;
mod record;
mod settings;
mod vm;
#[allow(unsafe_code)]
mod wasmedge;

use function::Module;

#[cfg(not(test))]
#[global_allocator]
static HEAP: wasmedge_tract_engine::Heap = wasmedge_tract_engine::Heap::new();

/// The host functions without WasmEdge, for `fuzz/`.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::function::{Function, ValueType};
    pub use crate::vm::Vm;

    pub fn functions() -> Vec<Function> {
        crate::MODULES.iter().flat_map(|module| (module.functions)()).collect()
    }
}

/// The import modules. Each is offered to WasmEdge as a plugin of its own.
const MODULES: [Module; 4] = [
    Module {
        name: c"wasmedge_tensorflow",
        plugin: c"wasmedge_tensorflow",
        description: c"TensorFlow models, by wasmedge-tract",
        functions: model::tensorflow_functions,
    },
    Module {
        name: c"wasmedge_tensorflowlite",
        plugin: c"wasmedge_tensorflowlite",
        description: c"TensorFlow Lite models, by wasmedge-tract",
        functions: model::lite_functions,
    },
    Module {
        name: c"wasmedge_image",
        plugin: c"wasmedge_image",
        description: c"Image decoding, by wasmedge-tract",
        functions: image::functions,
    },
    Module {
        name: c"wasi_ephemeral_nn",
        plugin: c"wasi_nn",
        description: c"WASI-NN for TensorFlow Lite, by wasmedge-tract",
        functions: model::wasi_nn::functions,
    },
];

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    fn assert_each_function_is_named_in(folder: &str) {
        let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)).unwrap();
        let text: String = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok()).collect();
        let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let functions = super::MODULES.iter().flat_map(|module| (module.functions)());
        let missing: Vec<_> =
            functions.map(|function| function.name).filter(|name| !words.contains(&&**name)).collect();
        assert!(missing.is_empty(), "{folder} does not cover {missing:?}");
    }

    #[test]
    fn every_function_is_documented() {
        assert_each_function_is_named_in("docs");
    }

    #[test]
    fn every_function_is_called_with_bad_arguments() {
        assert_each_function_is_named_in("tests/cli/raw");
    }
}
