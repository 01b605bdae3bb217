//! A module instance, and the path of a call from WasmEdge to a [`Function`].

use std::ffi::{CStr, c_void};
use std::sync::Arc;
use std::{ptr, slice};

use super::ffi;
use crate::error;
use crate::function::{Function, ValueType};
use crate::vm::Membership;

/// What WasmEdge hands back with each call of one function of one instance.
struct Export {
    function: &'static Function,
    membership: Arc<Membership>,
}

/// Makes an instance that WasmEdge owns, and with it a share in the state of its VM.
pub fn create(name: &'static CStr, functions: &'static [Function]) -> *mut ffi::ModuleInstance {
    let membership = Arc::new(Membership::new(name));
    let exports = functions.iter().map(|function| Export { function, membership: membership.clone() });
    let exports = Box::into_raw(Box::new(exports.collect::<Vec<_>>()));
    // SAFETY: WasmEdge copies the name, and passes `exports` to `finalize` once, when the instance is deleted.
    let module =
        unsafe { ffi::WasmEdge_ModuleInstanceCreateWithData(c_name(name.to_bytes()), exports.cast(), finalize) };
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
            ffi::WasmEdge_ModuleInstanceAddFunction(module, c_name(name.as_bytes()), function);
        }
    }
    module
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
    let bits = function.call(&mut vm, unsafe { memory(frame) }, &mut arguments);
    if let Some(value_type) = function.returns.value_type() {
        // SAFETY: the signature has a result, so WasmEdge has made room for one.
        unsafe { result.write(ffi::Value { bits: bits.into(), value_type: c_type(value_type) }) };
    }
    ffi::SUCCESS
}

/// The caller's memory 0, if it has one with any pages.
///
/// # Safety
/// `frame` is that of the host call in progress, and the slice is not kept beyond it. Until then the guest is
/// suspended, so its memory can neither change nor move.
unsafe fn memory<'a>(frame: *const ffi::CallingFrame) -> Option<&'a mut [u8]> {
    // SAFETY: each pointer is checked before use, and a memory is one allocation of its pages.
    unsafe {
        let memory = ptr::NonNull::new(ffi::WasmEdge_CallingFrameGetMemoryInstance(frame, 0))?.as_ptr();
        let start = ptr::NonNull::new(ffi::WasmEdge_MemoryInstanceGetPointer(memory, 0, 1))?.as_ptr();
        let size = (ffi::WasmEdge_MemoryInstanceGetPageSize(memory) as usize).checked_mul(ffi::PAGE_SIZE)?;
        Some(slice::from_raw_parts_mut(start, size))
    }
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
