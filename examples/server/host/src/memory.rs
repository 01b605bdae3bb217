//! A memory limit for each worker. The plugin's own default suits one VM that has the machine to itself.

use std::num::NonZero;
use std::path::Path;
use std::{env, fs};

const SETTING: &str = "WASMEDGE_TRACT_MAX_MEMORY_BYTES";
/// For one request's photo and tensors.
const REQUEST_BYTES: u64 = 256 << 20;
/// A model may be held as its file, as floats of twice that size, and packed, with its cache beside it.
const MODEL_COPIES: u64 = 6;
const PLUGINS_DEFAULT: u64 = 4 << 30;

/// Sets the plugin's limit, unless the operator has.
///
/// # Safety
/// No other thread may be running, since this changes the environment.
pub unsafe fn set_default_limit(model: &Path, workers: NonZero<usize>) {
    if env::var_os(SETTING).is_none_or(|value| value.is_empty()) {
        let container = container_limit().unwrap_or(u64::MAX);
        // The workers share the model, though each is charged for all of it.
        let request = REQUEST_BYTES.min(container / 2 / workers.get() as u64);
        let limit = size(model).saturating_mul(MODEL_COPIES).saturating_add(request);
        // SAFETY: the caller's promise.
        unsafe { env::set_var(SETTING, limit.min(container / 4 * 3).min(PLUGINS_DEFAULT).to_string()) };
    }
}

/// A container sees its own control group at the root, in cgroup v2 or v1.
fn container_limit() -> Option<u64> {
    let read = |file| fs::read_to_string(Path::new("/sys/fs/cgroup").join(file)).ok()?.trim().parse().ok();
    read("memory.max").or_else(|| read("memory/memory.limit_in_bytes"))
}

/// Of a file, or of a SavedModel's folder.
fn size(model: &Path) -> u64 {
    let entries = [model.into(), model.join("variables")].into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries.map(|entry| entry.path()).chain([model.into()]).flat_map(fs::metadata).map(|file| file.len()).sum()
}
