//! The part of WasmEdge's C API that the plugin uses, as it stands from 0.14.0 to 0.17.
//!
//! The symbols stay undefined in the library and resolve to whichever WasmEdge loads it.

use std::ffi::{c_char, c_void};

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}
opaque!(
    CallingFrame,
    Executor,
    FunctionInstance,
    FunctionType,
    LimitContext,
    MemoryInstance,
    MemoryType,
    ModuleInstance
);

pub const PAGE_SIZE: usize = 1 << 16;

#[repr(C)]
pub struct Name {
    pub length: u32,
    pub bytes: *const u8,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ValType(pub [u8; 8]);

#[repr(C, align(16))]
pub struct Value {
    pub bits: u128,
    pub value_type: ValType,
}

/// A memory's limit before 0.17.
#[repr(C)]
pub struct Limit {
    pub has_max: bool,
    pub is_shared: bool,
    pub min: u32,
    pub max: u32,
}

/// `WasmEdge_MemoryTypeGetLimit` from 0.17.
pub type GetLimit = unsafe extern "C" fn(*const MemoryType) -> *const LimitContext;
/// `WasmEdge_LimitIsShared`, which 0.17 added.
pub type LimitIsShared = unsafe extern "C" fn(*const LimitContext) -> bool;

/// `WasmEdge_Result`. Anything but success ends the guest.
#[repr(C)]
pub struct Outcome(pub u32);

pub const SUCCESS: Outcome = Outcome(0);

#[repr(C)]
pub struct ModuleDescriptor {
    pub name: *const c_char,
    pub description: *const c_char,
    pub create: unsafe extern "C" fn(*const ModuleDescriptor) -> *mut ModuleInstance,
}

#[repr(C)]
pub struct PluginDescriptor {
    pub name: *const c_char,
    pub description: *const c_char,
    pub api_version: u32,
    pub version: [u32; 4],
    pub module_count: u32,
    pub option_count: u32,
    pub modules: *const ModuleDescriptor,
    pub options: *const c_void,
}

pub type HostFunction = unsafe extern "C" fn(*mut c_void, *const CallingFrame, *const Value, *mut Value) -> Outcome;

unsafe extern "C" {
    pub safe fn WasmEdge_VersionGetMajor() -> u32;
    pub safe fn WasmEdge_VersionGetMinor() -> u32;
    pub safe fn WasmEdge_VersionGetPatch() -> u32;

    pub safe fn WasmEdge_ValTypeGenI32() -> ValType;
    pub safe fn WasmEdge_ValTypeGenI64() -> ValType;
    pub safe fn WasmEdge_ValTypeGenF32() -> ValType;

    pub fn WasmEdge_FunctionTypeCreate(
        parameters: *const ValType,
        parameter_count: u32,
        results: *const ValType,
        result_count: u32,
    ) -> *mut FunctionType;
    pub fn WasmEdge_FunctionTypeDelete(function_type: *mut FunctionType);
    pub fn WasmEdge_FunctionInstanceCreate(
        function_type: *const FunctionType,
        function: HostFunction,
        data: *mut c_void,
        cost: u64,
    ) -> *mut FunctionInstance;

    pub fn WasmEdge_ModuleInstanceCreateWithData(
        name: Name,
        data: *mut c_void,
        finalizer: unsafe extern "C" fn(*mut c_void),
    ) -> *mut ModuleInstance;
    pub fn WasmEdge_ModuleInstanceAddFunction(module: *mut ModuleInstance, name: Name, function: *mut FunctionInstance);

    pub fn WasmEdge_CallingFrameGetExecutor(frame: *const CallingFrame) -> *mut Executor;
    pub fn WasmEdge_CallingFrameGetMemoryInstance(frame: *const CallingFrame, index: u32) -> *mut MemoryInstance;

    pub fn WasmEdge_MemoryInstanceGetMemoryType(memory: *const MemoryInstance) -> *const MemoryType;
    /// Before 0.17 only.
    pub fn WasmEdge_MemoryTypeGetLimit(memory_type: *const MemoryType) -> Limit;

    // These two have 32-bit integers before 0.17 and 64-bit ones since. Both travel in one register, so passing the
    // wide type and reading the narrow one suits every release.
    pub fn WasmEdge_MemoryInstanceGetPointer(memory: *mut MemoryInstance, offset: u64, length: u64) -> *mut u8;
    pub fn WasmEdge_MemoryInstanceGetPageSize(memory: *const MemoryInstance) -> u32;
}
