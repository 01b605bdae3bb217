//! The `unsafe` of the thread pool, the allocator and the glue to WasmEdge, under Miri.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};

use crate::paths;
use crate::process::{self, progress, run};

const TOOLCHAIN: &str = "nightly";
const COMPONENTS: [&str; 2] = ["miri", "rust-src"];

/// Each seed is another schedule of the threads, with other stale values for their relaxed loads.
pub fn test(seeds: u32) -> Result<()> {
    install().with_context(|| {
        format!("Miri is not to be had: it needs rustup's {TOOLCHAIN} toolchain with {}", COMPONENTS.join(" and "))
    })?;
    let kernels = ["--package", "wasmedge-tract-kernels", "--test", "properties", "--"];
    // The pool's threads never end, and a heap never frees its region.
    let flags =
        format!("-Zmiri-ignore-leaks -Zmiri-num-cpus=3 -Zmiri-address-reuse-rate=1 -Zmiri-many-seeds=0..{seeds}");
    progress(format_args!("The thread pool and the allocator, with {seeds} seeds"));
    run(miri(&flags).args(kernels).args(["--test-threads=1", "threads::", "heap::"]))?;
    progress("The glue to WasmEdge");
    // The settings look up the working directory.
    run(miri("-Zmiri-disable-isolation").args(["--package", "wasmedge-tract", "--lib", "wasmedge::"]))
}

fn miri(flags: &str) -> Command {
    let mut cargo = process::cargo_of(TOOLCHAIN);
    let more = env::var("MIRIFLAGS").unwrap_or_default();
    cargo.env("CARGO_TARGET_DIR", paths::target().join("miri"));
    cargo.env("MIRIFLAGS", format!("-Zmiri-strict-provenance {flags} {more}")).args(["miri", "test"]);
    cargo
}

/// Adds only what is missing, so a nightly that is there already is never updated.
fn install() -> Result<()> {
    let list = ["component", "list", "--installed", "--toolchain", TOOLCHAIN];
    let listed = Command::new("rustup").args(list).output().context("cannot start `rustup`")?;
    let installed = String::from_utf8_lossy(&listed.stdout);
    if COMPONENTS.iter().all(|component| installed.lines().any(|line| line.starts_with(component))) {
        return Ok(());
    }
    progress("Installing Miri with rustup");
    let mut rustup = Command::new("rustup");
    if listed.status.success() {
        rustup.args(["component", "add", "--toolchain", TOOLCHAIN]).args(COMPONENTS);
    } else {
        rustup.args(["toolchain", "install", TOOLCHAIN, "--profile=minimal", "--no-self-update", "--component"]);
        rustup.arg(COMPONENTS.join(","));
    }
    run(&mut rustup)
}
