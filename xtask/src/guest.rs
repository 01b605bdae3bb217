//! Cargo for the guests' workspace, with a standard library for `wasm32-wasip1` wherever one can be had.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::sysroot::{self, SEPARATOR};
use crate::wasmedge::WasmEdge;
use crate::{debian, paths, process, vision};

pub(crate) const TARGET: &str = "wasm32-wasip1";

/// `cargo SUBCOMMAND` for the guests, in release mode.
pub fn cargo(subcommand: &str) -> Result<Command> {
    let mut cargo = process::cargo();
    cargo.current_dir(workspace()).env("CARGO_TARGET_DIR", target());
    cargo.args([subcommand, "--release", "--target", TARGET]);
    if let Some(flag) = sysroot_flag()? {
        cargo.env("CARGO_ENCODED_RUSTFLAGS", &flag);
        cargo.env("CARGO_ENCODED_RUSTDOCFLAGS", [&flag, "-Dwarnings"].join(SEPARATOR));
    }
    Ok(cargo)
}

/// The same, with `wasmedge` to run the guests. They see the checkout as `/project`.
pub fn cargo_under(wasmedge: &WasmEdge, subcommand: &str) -> Result<Command> {
    if subcommand == "test" {
        vision::assets()?;
    }
    let mut runner = wasmedge.command();
    runner.arg("--dir").arg(format!("/project:{}", paths::root().display()));
    let words = [runner.get_program()].into_iter().chain(runner.get_args()).map(|word| word.to_string_lossy());
    let mut cargo = cargo(subcommand)?;
    cargo.arg("--config").arg(format!("target.{TARGET}.runner = {}", serde_json::Value::from_iter(words)));
    cargo
        .env("WASMEDGE_PLUGIN_PATH", env::join_paths([paths::plugin(), paths::wasi_nn()])?)
        .env("WASMEDGE_TRACT_MODEL_DIRS", paths::root().join("tests/models"));
    Ok(cargo)
}

/// Makes sure of a standard library for the guests, and returns the flag that rustc needs to find it, if any.
pub fn sysroot_flag() -> Result<Option<String>> {
    Ok(sysroot::of(TARGET, add_libc)?.map(|sysroot| format!("--sysroot={}", sysroot.display())))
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
