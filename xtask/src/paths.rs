//! Where things are read from and written to.

use std::env;
use std::path::{self, Path, PathBuf};

/// The root of the checkout.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Cargo's build folder.
pub fn target() -> PathBuf {
    from_env("CARGO_TARGET_DIR").unwrap_or_else(|| root().join("target"))
}

/// Downloads and toolchains, shared by all checkouts.
pub fn cache() -> PathBuf {
    let home = || env::home_dir().map_or_else(target, |home| home.join(".cache"));
    from_env("XDG_CACHE_HOME").unwrap_or_else(home).join("wasmedge-tract")
}

/// The folder for `WASMEDGE_PLUGIN_PATH`.
pub fn plugin() -> PathBuf {
    root().join("dist/plugin")
}

/// The folder that switches WASI-NN on, when it is on that path too.
pub fn wasi_nn() -> PathBuf {
    root().join("dist/wasi-nn")
}

/// The built example guests.
pub fn examples() -> PathBuf {
    root().join("dist/examples")
}

fn from_env(name: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(name)?).ok()
}
