//! The glue to WasmEdge's C API: all of the plugin's `unsafe`.

mod ffi;
mod instance;
mod memory;
#[cfg(test)]
mod stand_in;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;
use std::{panic, ptr};

use wasmedge_tract_abi::Module;

use crate::exports;
use crate::function::Function;
use crate::log::{self, Level};

/// One import module, as WasmEdge keeps pointers to it for the life of the process.
#[repr(C)]
struct Registration {
    /// First, so that the pointer which WasmEdge hands to `create` is also one to the whole.
    descriptor: ffi::ModuleDescriptor,
    module: Module,
    functions: Vec<Function>,
}

struct Plugin {
    descriptor: ffi::PluginDescriptor,
    name: &'static CStr,
}

// SAFETY: a descriptor points only to data that is never changed or freed.
unsafe impl Send for Plugin {}
// SAFETY: as above.
unsafe impl Sync for Plugin {}

static PLUGINS: LazyLock<Vec<Plugin>> = LazyLock::new(|| {
    // This library has its own copy of std, so the host's hook is left alone. The default one would print a guest's
    // text raw, beside the line that reports the failed call.
    panic::set_hook(Box::new(|panic| log::at(Level::Info, panic)));
    Module::ALL.map(Plugin::new).into()
});

/// The shims' entry point: the descriptor of the plugin `name`, or null if there is none.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn wasmedge_tract_descriptor(name: *const c_char) -> *const ffi::PluginDescriptor {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    PLUGINS.iter().find(|plugin| plugin.name == name).map_or(ptr::null(), |plugin| &plugin.descriptor)
}

impl Plugin {
    /// Each import module is offered to WasmEdge as a plugin of its own.
    fn new(module: Module) -> Self {
        let (plugin, description) = match module {
            Module::TensorFlow => (module.name(), c"TensorFlow models, by wasmedge-tract"),
            Module::Lite => (module.name(), c"TensorFlow Lite models, by wasmedge-tract"),
            Module::Image => (module.name(), c"Image decoding, by wasmedge-tract"),
            Module::WasiNn => (c"wasi_nn", c"WASI-NN for TensorFlow Lite, by wasmedge-tract"),
        };
        let (name, description) = (plugin.as_ptr(), description.as_ptr());
        let registration = Box::into_raw(Box::new(Registration {
            descriptor: ffi::ModuleDescriptor { name, description, create },
            module,
            functions: exports::of(module),
        }));
        let wasmedge =
            [ffi::WasmEdge_VersionGetMajor(), ffi::WasmEdge_VersionGetMinor(), ffi::WasmEdge_VersionGetPatch()];
        let version =
            [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH"), "0"];
        let descriptor = ffi::PluginDescriptor {
            name,
            description,
            api_version: api_version(wasmedge),
            version: version.map(|part| part.parse().unwrap_or_default()),
            module_count: 1,
            option_count: 0,
            modules: registration.cast(),
            options: ptr::null(),
        };
        Self { descriptor, name: plugin }
    }
}

/// WasmEdge passes over a plugin, in silence, unless this number is exactly its own.
fn api_version(wasmedge: [u32; 3]) -> u32 {
    match wasmedge {
        [0, ..=13, _] | [0, 14, 0] => 3,
        [0, 14..=16, _] => 4,
        _ => 5,
    }
}

/// WasmEdge calls this once for each VM.
unsafe extern "C" fn create(descriptor: *const ffi::ModuleDescriptor) -> *mut ffi::ModuleInstance {
    // SAFETY: WasmEdge passes the pointer that `Plugin::new` gave it, which is to a leaked `Registration`.
    let registration: &'static Registration = unsafe { &*descriptor.cast() };
    instance::create(registration.module, &registration.functions)
}
