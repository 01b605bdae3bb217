//! Fills `dist/`.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::Path;
use std::process;

use anyhow::{Context, Result};

use crate::process::{cargo, progress, run};
use crate::{cache, guest, paths};

/// The import modules. Each gets a copy of the shim, which learns from its own file name which one it serves.
const MODULES: [&str; 3] = ["wasmedge_tensorflow", "wasmedge_tensorflowlite", "wasmedge_image"];

/// Builds the plugin into `dist/plugin`.
pub fn plugin() -> Result<()> {
    progress("Building the plugin (the first build compiles tract, which takes several minutes)");
    run(cargo().args(["build", "--release", "--package", "wasmedge-tract", "--package", "wasmedge-tract-shim"]))?;
    let library = |name: &str| format!("{DLL_PREFIX}{name}{DLL_SUFFIX}");
    let (built, folder) = (paths::target().join("release"), paths::plugin());
    let core = library("wasmedge_tract");
    install(&built.join(&core), &folder.join(format!("{core}.0")))?;
    for module in MODULES {
        install(&built.join(library("wasmedge_tract_shim")), &folder.join(library(module)))?;
    }
    Ok(())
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
fn install(from: &Path, to: &Path) -> Result<()> {
    let partial = to.with_extension(format!("partial-{}", process::id()));
    let copy = || {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        fs::copy(from, &partial)?;
        fs::rename(&partial, to)
    };
    copy().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
