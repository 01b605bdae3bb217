//! The kernels for aarch64, built on any Debian machine and tested under QEMU.

use std::env;
use std::process::Command;

use anyhow::Result;

use crate::process::{self, progress, run};
use crate::sysroot::{self, SEPARATOR};
use crate::{cache, debian, paths};

const TARGET: &str = "aarch64-unknown-linux-gnu";

/// Runs the property tests. The emulated CPU has the dot product, so they cover every aarch64 instruction set.
pub fn test() -> Result<()> {
    // Emulated floats are slow, so each property gets fewer cases unless more are asked for.
    let cases = env::var_os("PROPTEST_CASES").unwrap_or("100".into());
    run(cargo("test")?
        .args(["--test", "properties"])
        .env("KERNELS_MUST_COVER", "neon-dot")
        .env("PROPTEST_CASES", cases))
}

/// Lints the code that a build for x86-64 never sees.
pub fn clippy() -> Result<()> {
    run(cargo("clippy")?.args(["--", "-D", "warnings"]))
}

fn cargo(subcommand: &str) -> Result<Command> {
    let tools = cache::folder("aarch64-trixie", |folder| {
        progress("Unpacking QEMU and the aarch64 C library from Debian trixie");
        debian::unpack("trixie", &["qemu-user", "libc6-dev-arm64-cross", "libgcc-14-dev-arm64-cross"], folder)
    })?;
    let at = |path: &str| tools.join(path).display().to_string();

    // Rust's own linker needs no cross compiler, only the files that one would name.
    let libraries = at("usr/aarch64-linux-gnu/lib");
    let mut flags = vec!["-Clinker=rust-lld".to_owned(), format!("-L{libraries}")];
    flags.push(format!("-L{}", at("usr/lib/gcc-cross/aarch64-linux-gnu/14")));
    let startup = ["Scrt1.o", "crti.o", "crtn.o"].map(|name| format!("{libraries}/{name}"));
    let rest = [format!("--sysroot={}", tools.display()), "--dynamic-linker=/lib/ld-linux-aarch64.so.1".to_owned()];
    flags.extend(startup.iter().chain(&rest).map(|argument| format!("-Clink-arg={argument}")));
    flags.extend(sysroot::of(TARGET, |_, _| Ok(()))?.map(|sysroot| format!("--sysroot={}", sysroot.display())));

    let runner =
        [at("usr/bin/qemu-aarch64"), "-cpu".into(), "neoverse-n1".into(), "-L".into(), at("usr/aarch64-linux-gnu")];
    let mut cargo = process::cargo();
    cargo
        .env("CARGO_TARGET_DIR", paths::target().join("aarch64"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join(SEPARATOR));
    cargo.args([subcommand, "--release", "--package", "wasmedge-tract-kernels", "--target", TARGET]);
    cargo.args(["--config", &format!("target.{TARGET}.runner={runner:?}")]);
    Ok(cargo)
}
