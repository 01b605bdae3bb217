//! WasmEdge takes one plugin from each file, and serves the three import modules only from plugins of those names.
//!
//! So this library is installed once for each, as `libNAME.so`. Every copy loads the core that lies beside it and asks
//! for the descriptor of `NAME`, which leaves the process with one thread pool and one cache.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{mem, ptr};

use libc::{Dl_info, RTLD_DEFAULT, RTLD_GLOBAL, RTLD_LAZY, RTLD_NOLOAD, RTLD_NOW, dladdr, dlerror, dlopen, dlsym};

/// WasmEdge's entry point. Null makes it pass over this file.
#[unsafe(no_mangle)]
pub extern "C" fn WasmEdge_Plugin_GetDescriptor() -> *const c_void {
    descriptor().unwrap_or_else(|cause| {
        let _ = writeln!(io::stderr(), "wasmedge-tract: cannot load the plugin: {cause}");
        ptr::null()
    })
}

fn descriptor() -> Result<*const c_void, String> {
    let path = own_path()?;
    let name = path.file_name().and_then(|file| file.to_str()?.strip_prefix(DLL_PREFIX)?.strip_suffix(DLL_SUFFIX));
    let name = c_string(name.unwrap_or_default().as_ref())?;
    // The core's name does not end as a library's does, so that WasmEdge does not try it as a plugin.
    let core = c_string(path.with_file_name(format!("{DLL_PREFIX}wasmedge_tract{DLL_SUFFIX}.0")).as_os_str())?;

    expose_wasmedge();
    // SAFETY: the path is a C string. The core is never closed, so its threads cannot outlive their code.
    let library = unsafe { dlopen(core.as_ptr(), RTLD_NOW) };
    if library.is_null() {
        return Err(loader_error());
    }
    // SAFETY: `library` is open and the symbol's name is a C string.
    let symbol = unsafe { dlsym(library, c"wasmedge_tract_descriptor".as_ptr()) };
    if symbol.is_null() {
        return Err(loader_error());
    }
    // SAFETY: the core exports that symbol with this signature, and it takes a C string.
    let descriptor = unsafe {
        mem::transmute::<*mut c_void, unsafe extern "C" fn(*const c_char) -> *const c_void>(symbol)(name.as_ptr())
    };
    if descriptor.is_null() {
        return Err(format!("{} is not named after one of the import modules", path.display()));
    }
    Ok(descriptor)
}

/// The core takes WasmEdge's C API from the global scope. A host such as crun opens the library outside that, so it is
/// moved there. Linking the core against it would instead shut out a host that exports the API from its own program.
fn expose_wasmedge() {
    let library = if cfg!(target_os = "macos") { c"libwasmedge.0.dylib" } else { c"libwasmedge.so.0" };
    // SAFETY: the names are C strings, and with `RTLD_NOLOAD` nothing new is loaded. The library is never closed, since
    // the core is not. If it is not there, loading the core names the symbol that is missing.
    unsafe {
        if dlsym(RTLD_DEFAULT, c"WasmEdge_VersionGetMajor".as_ptr()).is_null() {
            dlopen(library.as_ptr(), RTLD_NOLOAD | RTLD_GLOBAL | RTLD_LAZY);
        }
    }
}

fn own_path() -> Result<PathBuf, String> {
    // SAFETY: its fields are pointers, which may be null.
    let mut info: Dl_info = unsafe { mem::zeroed() };
    // The address is that of a private function: an exported one could resolve to another copy of this library.
    // SAFETY: the loader only writes to `info`.
    if unsafe { dladdr(own_path as *const c_void, &mut info) } == 0 || info.dli_fname.is_null() {
        return Err("the dynamic loader does not know this library's path".to_owned());
    }
    // SAFETY: the loader keeps this C string for as long as the library is loaded.
    let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(info.dli_fname) }.to_bytes()));
    path.canonicalize().map_err(|error| format!("{}: {error}", path.display()))
}

fn c_string(text: &OsStr) -> Result<CString, String> {
    CString::new(text.as_bytes()).map_err(|error| error.to_string())
}

fn loader_error() -> String {
    // SAFETY: the loader keeps its message for each thread apart.
    match unsafe { dlerror() } {
        message if message.is_null() => "the dynamic loader gave no reason".to_owned(),
        // SAFETY: the message is a C string, valid until this thread's next call to the loader.
        message => unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned(),
    }
}
