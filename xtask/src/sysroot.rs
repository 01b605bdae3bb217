//! A standard library for another target, wherever one can be had.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cache;
use crate::process::{self, find, progress, read, run};

/// Separates the flags in cargo's `CARGO_ENCODED_*` variables, which lets paths hold spaces.
pub const SEPARATOR: &str = "\x1f";

/// Given a scratch folder, fills a second one with the C library that the target ships with, if any.
type AddLibc = fn(&Path, &Path) -> Result<()>;

fn rustc(args: &[&str]) -> Result<String> {
    read(Command::new("rustc").args(args))
}

/// A sysroot of our own, or `None` where the toolchain has the target or rustup can add it.
pub fn of(target: &str, add_libc: AddLibc) -> Result<Option<PathBuf>> {
    let installed = || anyhow::Ok(Path::new(&rustc(&["--print", "target-libdir", "--target", target])?).is_dir());
    if installed()? {
        return Ok(None);
    }
    let banner = rustc(&["--version"])?;
    let version = banner.split(' ').nth(1).context("rustc printed no version")?;
    let name = format!("{target}-{version}");
    if let Some(sysroot) = cache::existing(&name) {
        return Ok(Some(sysroot));
    }
    if let Some(rustup) = find("rustup") {
        progress(format_args!("Adding the {target} target with rustup"));
        if Command::new(rustup).args(["target", "add", target]).output()?.status.success() && installed()? {
            return Ok(None);
        }
    }
    let sysroot = cache::folder(&name, |folder| build(target, version, add_libc, folder));
    sysroot.map(Some).with_context(|| format!("cannot build for {target}: run `rustup target add {target}`"))
}

/// Compiles the standard library from its source.
fn build(target: &str, version: &str, add_libc: AddLibc, sysroot: &Path) -> Result<()> {
    progress(format_args!("No ready-made {target} target is to be had: building its standard library (a minute)"));
    let scratch = sysroot.join("scratch");
    let source = standard_library_source(version, &scratch.join("source"))?;
    let libraries = sysroot.join("lib/rustlib").join(target).join("lib");
    let libc = libraries.join("self-contained");
    fs::create_dir_all(&libc)?;
    add_libc(&scratch.join("libc"), &libc)?;

    let manifest = "[package]\nname = 'empty'\nedition = '2024'\n[lib]\npath = 'empty.rs'\n[workspace]\n";
    fs::write(scratch.join("Cargo.toml"), manifest)?;
    fs::write(scratch.join("empty.rs"), "")?;
    let flags = ["-Zforce-unstable-if-unmarked", "-Cembed-bitcode=yes", &format!("-L{}", libc.display())];
    run(process::cargo()
        .current_dir(&scratch)
        .args(["build", "--release", "--target", target, "-Zbuild-std=std,panic_abort,test"])
        .env("CARGO_TARGET_DIR", scratch.join("target"))
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join(SEPARATOR))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source))?;

    for rlib in cache::files(&scratch.join("target").join(target).join("release/deps"), "rlib")? {
        if let Some(name) = rlib.file_name().filter(|name| !name.to_string_lossy().starts_with("libempty")) {
            fs::copy(&rlib, libraries.join(name))?;
        }
    }
    Ok(fs::remove_dir_all(scratch)?)
}

/// The toolchain's `rust-src` component, or else conda-forge's package of it.
fn standard_library_source(version: &str, prefix: &Path) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let component = Path::new(&rustc(&["--print", "sysroot"])?).join(LIBRARY);
    if component.is_dir() {
        return Ok(component);
    }
    let micromamba = find("micromamba").context("neither the rust-src component nor micromamba is installed")?;
    run(Command::new(micromamba)
        .args(["create", "--quiet", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg(format!("rust-src={version}")))?;
    Ok(prefix.join(LIBRARY))
}
