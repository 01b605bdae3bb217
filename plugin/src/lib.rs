//! The WasmEdge plugin: the import modules `wasmedge_tensorflow`, `wasmedge_tensorflowlite` and `wasmedge_image`.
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

/// The import modules. Each is offered to WasmEdge as a plugin of the same name.
const MODULES: [Module; 3] = [
    Module {
        name: c"wasmedge_tensorflow",
        description: c"TensorFlow models, by wasmedge-tract",
        functions: model::tensorflow_functions,
    },
    Module {
        name: c"wasmedge_tensorflowlite",
        description: c"TensorFlow Lite models, by wasmedge-tract",
        functions: model::lite_functions,
    },
    Module { name: c"wasmedge_image", description: c"Image decoding, by wasmedge-tract", functions: image::functions },
];
