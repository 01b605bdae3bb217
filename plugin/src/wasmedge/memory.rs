//! The caller's memory, as a slice.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::{mem, slice};

use super::ffi;
use crate::error::{Result, error};

/// The caller's memory 0, if it has any pages and no other thread can reach it.
///
/// # Safety
/// `frame` is that of the host call in progress, and the slice is not kept beyond it.
pub unsafe fn of_caller<'a>(frame: *const ffi::CallingFrame) -> Result<&'a mut [u8]> {
    let missing = || error!(BadPointer, "the guest has no memory");
    // SAFETY: each pointer is checked before use, and a memory is one allocation of its pages. The one thread that can
    // reach an unshared memory is suspended in this call, so the bytes can neither change nor move.
    unsafe {
        let memory = NonNull::new(ffi::WasmEdge_CallingFrameGetMemoryInstance(frame, 0)).ok_or_else(missing)?.as_ptr();
        if is_shared(ffi::WasmEdge_MemoryInstanceGetMemoryType(memory)) {
            return Err(error!(
                BadPointer,
                "the guest's memory is shared; build the guest without WebAssembly threads"
            ));
        }
        let pages = ffi::WasmEdge_MemoryInstanceGetPageSize(memory) as usize;
        let size = pages.checked_mul(ffi::PAGE_SIZE).filter(|&size| size > 0).ok_or_else(missing)?;
        let start = NonNull::new(ffi::WasmEdge_MemoryInstanceGetPointer(memory, 0, 1)).ok_or_else(missing)?;
        Ok(slice::from_raw_parts_mut(start.as_ptr(), size))
    }
}

/// # Safety
/// `memory_type` is that of a live memory.
unsafe fn is_shared(memory_type: *const ffi::MemoryType) -> bool {
    // A library that imported the second would not load before 0.17. From 0.17.1 the first has two versions: an import
    // binds to the old one, and `dlsym` finds the new.
    static FROM_0_17: LazyLock<Option<(ffi::GetLimit, ffi::LimitIsShared)>> = LazyLock::new(|| {
        // SAFETY: the names are C strings, and a release that has both functions gives them these types.
        unsafe {
            let find = |name: &CStr| NonNull::new(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
            let (get_limit, is_shared) = (find(c"WasmEdge_MemoryTypeGetLimit")?, find(c"WasmEdge_LimitIsShared")?);
            Some((
                mem::transmute::<NonNull<c_void>, ffi::GetLimit>(get_limit),
                mem::transmute::<NonNull<c_void>, ffi::LimitIsShared>(is_shared),
            ))
        }
    });
    // SAFETY: the caller's promise, and each arm has the signatures of its release.
    unsafe {
        match *FROM_0_17 {
            Some((get_limit, is_shared)) => is_shared(get_limit(memory_type)),
            None => ffi::WasmEdge_MemoryTypeGetLimit(memory_type).is_shared,
        }
    }
}
