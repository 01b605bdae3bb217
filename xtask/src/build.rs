//! Fills `dist/`.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process;

use anyhow::{Context, Result};

use crate::layout::{CORE, MODULES, library};
use crate::process::{cargo, progress, run};
use crate::{cache, guest, paths};

pub(crate) const PACKAGES: [&str; 4] = ["--package", "wasmedge-tract", "--package", "wasmedge-tract-shim"];

/// Builds the plugin into `dist/plugin` and `dist/wasi-nn`.
pub fn plugin() -> Result<()> {
    progress("Building the plugin (the first build compiles tract, which takes several minutes)");
    run(cargo().args(["build", "--release"]).args(PACKAGES))?;
    lay_out(&paths::target().join("release"), &paths::root().join("dist"))
}

/// Lays the libraries that cargo left in `folder` out below `root`.
pub(crate) fn lay_out(folder: &Path, root: &Path) -> Result<()> {
    let built = |name| folder.join(library(name));
    let shim = built("wasmedge_tract_shim");
    install(&built("wasmedge_tract"), &root.join("plugin").join(&*CORE))?;
    for module in MODULES {
        install(&shim, &root.join("plugin").join(library(module)))?;
    }
    // In a folder apart, because it would hide the other back ends of WasmEdge's own `wasi_nn`.
    install(&shim, &root.join("wasi-nn").join(library("wasi_nn")))?;
    match symlink(Path::new("../plugin").join(&*CORE), root.join("wasi-nn").join(&*CORE)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome.context("cannot link the core into wasi-nn/"),
    }
}

/// Builds the example guests into `dist/examples`.
pub fn examples() -> Result<()> {
    progress("Building the example guests");
    run(guest::cargo("build")?.args(["--package", "examples"]))?;
    for source in cache::files(&paths::root().join("examples/src/bin"), "rs")? {
        let name = Path::new(source.file_name().unwrap_or_default()).with_extension("wasm");
        install(&guest::artifacts().join(&name), &paths::examples().join(&name))?;
    }
    Ok(())
}

/// Copies by renaming, because writing into a library would crash a host that has it loaded.
pub(crate) fn install(from: &Path, to: &Path) -> Result<()> {
    let partial = to.with_extension(format!("partial-{}", process::id()));
    let copy = || {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        fs::copy(from, &partial)?;
        fs::rename(&partial, to)
    };
    copy().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
