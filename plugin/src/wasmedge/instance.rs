//! A module instance, and the path of a call from WasmEdge to a [`Function`].

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use wasmedge_tract_abi::{Module, ValueType};

use super::{ffi, memory};
use crate::error;
use crate::function::Function;
use crate::vm::Membership;

/// What WasmEdge hands back with each call of one function of one instance.
struct Export {
    function: &'static Function,
    membership: Arc<Membership>,
}

/// Makes an instance that WasmEdge owns, and with it a share in the state of its VM.
pub fn create(module: Module, functions: &'static [Function]) -> *mut ffi::ModuleInstance {
    let membership = Arc::new(Membership::new(module));
    let exports = functions.iter().map(|function| Export { function, membership: membership.clone() });
    let exports = Box::into_raw(Box::new(exports.collect::<Vec<_>>()));
    // SAFETY: WasmEdge copies the name, and passes `exports` to `finalize` once, when the instance is deleted.
    let instance = unsafe {
        ffi::WasmEdge_ModuleInstanceCreateWithData(c_name(module.name().to_bytes()), exports.cast(), finalize)
    };
    // SAFETY: the box lives until `finalize`.
    for export in unsafe { &*exports } {
        let Function { name, parameters, returns, .. } = export.function;
        let parameters: Vec<_> = parameters.iter().copied().map(c_type).collect();
        let result = returns.value_type().map(c_type);
        let results = result.as_slice();
        // SAFETY: the lists and the name are copied. The module takes the function, so `export` outlives its calls.
        unsafe {
            let (parameter_count, result_count) = (parameters.len() as u32, results.len() as u32);
            let signature =
                ffi::WasmEdge_FunctionTypeCreate(parameters.as_ptr(), parameter_count, results.as_ptr(), result_count);
            let data = ptr::from_ref(export).cast_mut().cast();
            let function = ffi::WasmEdge_FunctionInstanceCreate(signature, call, data, 0);
            ffi::WasmEdge_FunctionTypeDelete(signature);
            ffi::WasmEdge_ModuleInstanceAddFunction(instance, c_name(name.as_bytes()), function);
        }
    }
    instance
}

unsafe extern "C" fn finalize(exports: *mut c_void) {
    // SAFETY: this is the box that `create` gave away, and no call can follow the instance's deletion.
    let exports = unsafe { Box::from_raw(exports.cast::<Vec<Export>>()) };
    let _ = error::contain(|| {
        drop(exports);
        Ok(())
    });
}

unsafe extern "C" fn call(
    export: *mut c_void,
    frame: *const ffi::CallingFrame,
    arguments: *const ffi::Value,
    result: *mut ffi::Value,
) -> ffi::Outcome {
    // SAFETY: `create` registered this pointer together with the function.
    let Export { function, membership } = unsafe { &*export.cast() };
    // SAFETY: WasmEdge passes one value for each parameter of the registered signature.
    let mut arguments = (0..function.parameters.len()).map(|index| unsafe { (*arguments.add(index)).bits } as u64);
    // SAFETY: the frame is that of this call.
    let mut vm = membership.vm(|| unsafe { ffi::WasmEdge_CallingFrameGetExecutor(frame) }.addr());
    // SAFETY: as above, and the slice is gone when `Function::call` returns.
    let bits = function.call(&mut vm, unsafe { memory::of_caller(frame) }, &mut arguments);
    if let Some(value_type) = function.returns.value_type() {
        // SAFETY: the signature has a result, so WasmEdge has made room for one.
        unsafe { result.write(ffi::Value { bits: bits.into(), value_type: c_type(value_type) }) };
    }
    ffi::SUCCESS
}

fn c_name(name: &[u8]) -> ffi::Name {
    ffi::Name { length: name.len() as u32, bytes: name.as_ptr() }
}

fn c_type(value_type: ValueType) -> ffi::ValType {
    match value_type {
        ValueType::I32 => ffi::WasmEdge_ValTypeGenI32(),
        ValueType::I64 => ffi::WasmEdge_ValTypeGenI64(),
        ValueType::F32 => ffi::WasmEdge_ValTypeGenF32(),
    }
}
