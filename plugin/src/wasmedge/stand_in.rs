//! The functions of [`ffi`] in Rust, so that tests reach the glue without WasmEdge, and Miri can watch both sides.
//!
//! It behaves as a release before 0.17. A `Box` or a reference stands where WasmEdge takes or borrows an object, and
//! each list has its exact size, so Miri objects to any other use.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::{ptr, slice};

use super::ffi::{self, Name, ValType, Value};

#[derive(Clone)]
struct Signature {
    parameters: Vec<ValType>,
    results: Vec<ValType>,
}

struct Function {
    signature: Signature,
    callback: ffi::HostFunction,
    data: *mut c_void,
}

pub struct Instance {
    pub name: String,
    functions: BTreeMap<String, Function>,
    data: *mut c_void,
    finalizer: unsafe extern "C" fn(*mut c_void),
}

pub struct Memory {
    pub bytes: Vec<u8>,
    pub is_shared: bool,
}

struct Frame {
    memory: *mut Memory,
}

impl Instance {
    pub fn new(descriptor: &'static ffi::PluginDescriptor) -> Box<Self> {
        // SAFETY: a plugin has one module, whose `create` returns the box that was made below.
        unsafe { Box::from_raw(((*descriptor.modules).create)(descriptor.modules).cast()) }
    }

    /// Calls a function as a guest with this memory would, and returns its result, if it has one.
    pub fn call(&self, name: &str, memory: Option<&mut Memory>, arguments: &[u64]) -> Option<u128> {
        let Function { signature: Signature { parameters, results }, callback, data } = &self.functions[name];
        assert_eq!(arguments.len(), parameters.len());
        let value = |(&bits, &value_type): (&u64, _)| Value { bits: bits.into(), value_type };
        let arguments: Box<[_]> = arguments.iter().zip(parameters).map(value).collect();
        let mut room = Box::<[Value]>::new_uninit_slice(results.len());
        let frame = Frame { memory: memory.map_or(ptr::null_mut(), ptr::from_mut) };
        // SAFETY: the callback gets its own data and lists that fit its signature, and must fill in each result.
        let values = unsafe {
            let outcome = callback(*data, ptr::from_ref(&frame).cast(), arguments.as_ptr(), room.as_mut_ptr().cast());
            assert_eq!(outcome.0, ffi::SUCCESS.0);
            room.assume_init()
        };
        assert!(values.iter().zip(results).all(|(value, declared)| value.value_type.0 == declared.0));
        values.first().map(|value| value.bits)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the two came together, and this is the instance's end.
        unsafe { (self.finalizer)(self.data) }
    }
}

/// # Safety
/// There are `len` items at `start`.
unsafe fn copy<T: Clone>(start: *const T, len: u32) -> Vec<T> {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(start, len as usize) }.to_vec()
}

/// # Safety
/// The name's bytes are live.
unsafe fn text(name: Name) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8(unsafe { copy(name.bytes, name.length) }).unwrap()
}

macro_rules! constants {
    ($($name:ident -> $type:ty = $value:expr;)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $type {
            $value
        }
    )+};
}

constants! {
    WasmEdge_VersionGetMajor -> u32 = 0;
    WasmEdge_VersionGetMinor -> u32 = 14;
    WasmEdge_VersionGetPatch -> u32 = 1;
    WasmEdge_ValTypeGenI32 -> ValType = ValType(*b"i32     ");
    WasmEdge_ValTypeGenI64 -> ValType = ValType(*b"i64     ");
    WasmEdge_ValTypeGenF32 -> ValType = ValType(*b"f32     ");
}

#[unsafe(no_mangle)]
unsafe extern "C" fn WasmEdge_FunctionTypeCreate(
    parameters: *const ValType,
    parameter_count: u32,
    results: *const ValType,
    result_count: u32,
) -> Box<Signature> {
    // SAFETY: the C API asks for lists of these lengths.
    Box::new(unsafe {
        Signature { parameters: copy(parameters, parameter_count), results: copy(results, result_count) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn WasmEdge_FunctionTypeDelete(signature: Box<Signature>) {
    drop(signature);
}

#[unsafe(no_mangle)]
extern "C" fn WasmEdge_FunctionInstanceCreate(
    signature: &Signature,
    callback: ffi::HostFunction,
    data: *mut c_void,
    _cost: u64,
) -> Box<Function> {
    Box::new(Function { signature: signature.clone(), callback, data })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn WasmEdge_ModuleInstanceCreateWithData(
    name: Name,
    data: *mut c_void,
    finalizer: unsafe extern "C" fn(*mut c_void),
) -> Box<Instance> {
    // SAFETY: the C API asks for a live name.
    Box::new(Instance { name: unsafe { text(name) }, functions: BTreeMap::new(), data, finalizer })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn WasmEdge_ModuleInstanceAddFunction(instance: &mut Instance, name: Name, function: Box<Function>) {
    // SAFETY: the C API asks for a live name.
    instance.functions.insert(unsafe { text(name) }, *function);
}

/// There is one executor, and the plugin uses only its address.
#[unsafe(no_mangle)]
extern "C" fn WasmEdge_CallingFrameGetExecutor(_: &Frame) -> *mut ffi::Executor {
    ptr::dangling_mut()
}

#[unsafe(no_mangle)]
extern "C" fn WasmEdge_CallingFrameGetMemoryInstance(frame: &Frame, index: u32) -> *mut Memory {
    if index == 0 { frame.memory } else { ptr::null_mut() }
}

/// A memory is its own type.
#[unsafe(no_mangle)]
extern "C" fn WasmEdge_MemoryInstanceGetMemoryType(memory: &Memory) -> &Memory {
    memory
}

#[unsafe(no_mangle)]
extern "C" fn WasmEdge_MemoryTypeGetLimit(memory: &Memory) -> ffi::Limit {
    ffi::Limit { has_max: memory.is_shared, is_shared: memory.is_shared, min: 0, max: 1 << 16 }
}

#[unsafe(no_mangle)]
extern "C" fn WasmEdge_MemoryInstanceGetPageSize(memory: &Memory) -> u32 {
    (memory.bytes.len() / ffi::PAGE_SIZE) as u32
}

#[unsafe(no_mangle)]
extern "C" fn WasmEdge_MemoryInstanceGetPointer(memory: &mut Memory, offset: u64, length: u64) -> *mut u8 {
    let is_inside = offset + length <= memory.bytes.len() as u64;
    if is_inside { memory.bytes.as_mut_ptr().wrapping_add(offset as usize) } else { ptr::null_mut() }
}
