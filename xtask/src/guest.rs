//! Cargo for the guests' workspace, with a standard library for `wasm32-wasip1` wherever one can be had.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::sysroot::{self, SEPARATOR};
use crate::{debian, paths, process};

const TARGET: &str = "wasm32-wasip1";

/// `cargo SUBCOMMAND` for the guests, in release mode.
pub fn cargo(subcommand: &str) -> Result<Command> {
    let mut cargo = process::cargo();
    cargo.current_dir(workspace()).env("CARGO_TARGET_DIR", target());
    cargo.args([subcommand, "--release", "--target", TARGET]);
    if let Some(sysroot) = sysroot::of(TARGET, add_libc)? {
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

fn add_libc(scratch: &Path, folder: &Path) -> Result<()> {
    debian::unpack("sid", &["wasi-libc"], scratch)?;
    for name in ["crt1-command.o", "crt1-reactor.o", "libc.a"] {
        fs::copy(scratch.join("usr/lib/wasm32-wasi").join(name), folder.join(name))?;
    }
    Ok(())
}
