//! The names of the plugin's files, and of those that compete with them.

use std::env::consts::{DLL_EXTENSION, DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The import modules. Each gets a copy of the shim, which learns from its own file name which one it serves.
pub const MODULES: [&str; 3] = ["wasmedge_tensorflow", "wasmedge_tensorflowlite", "wasmedge_image"];

/// What upstream calls its plugins for them, in the same order.
const UPSTREAM: [&str; 3] =
    ["wasmedgePluginWasmEdgeTensorflow", "wasmedgePluginWasmEdgeTensorflowLite", "wasmedgePluginWasmEdgeImage"];

/// The library that the shims load from their own folder.
pub static CORE: LazyLock<String> = LazyLock::new(|| library("wasmedge_tract") + ".0");

/// The file name of a shared library.
pub fn library(name: &str) -> String {
    format!("{DLL_PREFIX}{name}{DLL_SUFFIX}")
}

/// The import module that a plugin of ours or of upstream's serves, judged by its file name.
pub fn module_of(file: &Path) -> Option<&'static str> {
    let is_named = |name| file.ends_with(library(name));
    MODULES.into_iter().zip(UPSTREAM).find(|&(ours, theirs)| is_named(ours) || is_named(theirs)).map(|(ours, _)| ours)
}

/// The core that this file would load, if it is one of our shims.
pub fn core_of(file: &Path) -> Option<PathBuf> {
    let file = file.canonicalize().ok()?;
    MODULES.iter().any(|module| file.ends_with(library(module))).then(|| file.with_file_name(&*CORE))
}

/// The files that WasmEdge tries as plugins, given this file or folder.
pub fn candidates(path: &Path) -> Vec<PathBuf> {
    walk(path).into_iter().filter(|file| file.extension().is_some_and(|found| found == DLL_EXTENSION)).collect()
}

/// The readable files at or below `path`. Like WasmEdge, it does not follow links to folders.
pub fn walk(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return Vec::from_iter(path.is_file().then(|| path.to_owned()));
    };
    let paths = entries.flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        paths.filter(|path| !(path.is_symlink() && path.is_dir())).flat_map(|path| walk(&path)).collect();
    files.sort();
    files
}
