//! Cargo for the guests' workspace, with a standard library for `wasm32-wasip1` wherever one can be had.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{self, find, progress, read, run};
use crate::{cache, debian, paths};

const TARGET: &str = "wasm32-wasip1";

/// Separates the flags in cargo's `CARGO_ENCODED_*` variables, which lets paths hold spaces.
const SEPARATOR: &str = "\x1f";

/// `cargo SUBCOMMAND` for the guests, in release mode.
pub fn cargo(subcommand: &str) -> Result<Command> {
    let mut cargo = process::cargo();
    cargo.current_dir(workspace()).env("CARGO_TARGET_DIR", target());
    cargo.args([subcommand, "--release", "--target", TARGET]);
    if let Some(sysroot) = sysroot()? {
        let flag = format!("--sysroot={}", sysroot.display());
        cargo.env("CARGO_ENCODED_RUSTFLAGS", &flag);
        cargo.env("CARGO_ENCODED_RUSTDOCFLAGS", [&flag, "-Dwarnings"].join(SEPARATOR));
    }
    Ok(cargo)
}

/// The root of the guests' workspace.
pub fn workspace() -> PathBuf {
    paths::root().join("guest-sdk")
}

/// The folder that holds the built guests.
pub fn artifacts() -> PathBuf {
    target().join(TARGET).join("release")
}

fn target() -> PathBuf {
    paths::target().join("guests")
}

fn rustc(args: &[&str]) -> Result<String> {
    read(Command::new("rustc").args(args))
}

/// A sysroot of our own, or `None` where the toolchain has the target or rustup can add it.
fn sysroot() -> Result<Option<PathBuf>> {
    let installed = || anyhow::Ok(Path::new(&rustc(&["--print", "target-libdir", "--target", TARGET])?).is_dir());
    if installed()? {
        return Ok(None);
    }
    let banner = rustc(&["--version"])?;
    let version = banner.split(' ').nth(1).context("rustc printed no version")?;
    let name = format!("{TARGET}-{version}");
    if let Some(sysroot) = cache::existing(&name) {
        return Ok(Some(sysroot));
    }
    if let Some(rustup) = find("rustup") {
        progress(format_args!("Adding the {TARGET} target with rustup"));
        if Command::new(rustup).args(["target", "add", TARGET]).output()?.status.success() && installed()? {
            return Ok(None);
        }
    }
    let sysroot = cache::folder(&name, |folder| build_sysroot(version, folder));
    sysroot.map(Some).with_context(|| format!("cannot set up guest builds: run `rustup target add {TARGET}`"))
}

/// Compiles the standard library from its source, against Debian's WASI C library.
fn build_sysroot(version: &str, sysroot: &Path) -> Result<()> {
    progress(format_args!("No ready-made {TARGET} target is to be had: building its standard library (a minute)"));
    let scratch = sysroot.join("scratch");
    let source = standard_library_source(version, &scratch.join("source"))?;
    debian::unpack("sid", &["wasi-libc"], &scratch.join("libc"))?;
    let libc = scratch.join("libc/usr/lib/wasm32-wasi");

    let manifest = "[package]\nname = 'empty'\nedition = '2024'\n[lib]\npath = 'empty.rs'\n[workspace]\n";
    fs::write(scratch.join("Cargo.toml"), manifest)?;
    fs::write(scratch.join("empty.rs"), "")?;
    let flags = ["-Zforce-unstable-if-unmarked", "-Cembed-bitcode=yes", &format!("-L{}", libc.display())];
    run(process::cargo()
        .current_dir(&scratch)
        .args(["build", "--release", "--target", TARGET, "-Zbuild-std=std,panic_abort,test"])
        .env("CARGO_TARGET_DIR", scratch.join("target"))
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join(SEPARATOR))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source))?;

    let libraries = sysroot.join("lib/rustlib").join(TARGET).join("lib");
    fs::create_dir_all(libraries.join("self-contained"))?;
    for rlib in cache::files(&scratch.join("target").join(TARGET).join("release/deps"), "rlib")? {
        if let Some(name) = rlib.file_name().filter(|name| !name.to_string_lossy().starts_with("libempty")) {
            fs::copy(&rlib, libraries.join(name))?;
        }
    }
    for name in ["crt1-command.o", "crt1-reactor.o", "libc.a"] {
        fs::copy(libc.join(name), libraries.join("self-contained").join(name))?;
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
