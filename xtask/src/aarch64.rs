//! Builds for aarch64 on any Debian machine, and runs the result under QEMU.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::{self, progress, run};
use crate::sysroot::{self, SEPARATOR};
use crate::{build, cache, debian, paths};

pub(crate) const TARGET: &str = "aarch64-unknown-linux-gnu";
const KERNELS: [&str; 2] = ["--package", "wasmedge-tract-kernels"];
/// It has every aarch64 instruction set of the kernels. `QEMU_CPU` names another, such as `cortex-a72`.
const CPU: &str = "neoverse-v1";

/// Runs the kernels' property tests.
pub fn test() -> Result<()> {
    // Emulated floats are slow, so each property gets fewer cases unless more are asked for.
    let cases = env::var_os("PROPTEST_CASES").unwrap_or("100".into());
    let runner = [qemu()?, "-cpu".into(), CPU.into(), "-L".into(), compiler()?.join("usr/aarch64-linux-gnu")];
    run(cargo("test")?
        .args(KERNELS)
        .args(["--test", "properties", "--config", &format!("target.{TARGET}.runner={runner:?}")])
        .env("KERNELS_MUST_COVER", "neon,neon-dot,neon-i8mm")
        .env("PROPTEST_CASES", cases))
}

/// Lints the code that a build for x86-64 never sees.
pub fn clippy() -> Result<()> {
    run(cargo("clippy")?.args(KERNELS).args(["--", "-D", "warnings"]))
}

/// Builds the plugin into `dist/aarch64`, and returns the folder in which cargo left its libraries.
pub fn build() -> Result<PathBuf> {
    progress("Building the plugin for aarch64 (the first build compiles tract, which takes several minutes)");
    run(cargo("build")?.args(build::PACKAGES))?;
    let built = target().join(TARGET).join("release");
    build::lay_out(&built, &paths::root().join("dist/aarch64")).map(|()| built)
}

/// Debian's arm64 WasmEdge CLI under QEMU, with the plugin in `dist/aarch64` loaded.
pub fn wasmedge() -> Result<Command> {
    let plugin = paths::root().join("dist/aarch64/plugin");
    if !plugin.is_dir() {
        build()?;
    }
    let root = cache::folder("wasmedge-trixie-arm64", |folder| {
        progress("Unpacking WasmEdge for arm64 from Debian trixie");
        debian::unpack_for("arm64", "trixie", &["wasmedge"], folder)
    })?;
    let (cli, loader) = (root.join("usr/bin/wasmedge"), debian::Unpacked::at(root, "aarch64")?.loader());
    let mut qemu = Command::new(qemu()?);
    qemu.arg(loader.get_program()).args(loader.get_args()).arg(cli).env("WASMEDGE_PLUGIN_PATH", plugin);
    qemu.env("QEMU_CPU", env::var_os("QEMU_CPU").unwrap_or(CPU.into()));
    Ok(qemu)
}

fn target() -> PathBuf {
    paths::target().join("aarch64")
}

fn qemu() -> Result<PathBuf> {
    let root = cache::folder("qemu-trixie", |folder| {
        progress("Unpacking QEMU from Debian trixie");
        debian::unpack("trixie", &["qemu-user"], folder)
    })?;
    Ok(root.join("usr/bin/qemu-aarch64"))
}

/// From the machine's own suite, so that it runs here, and its result needs no newer C library than a native build.
fn compiler() -> Result<PathBuf> {
    let suite = debian::own_suite()?;
    cache::folder(&format!("gcc-aarch64-{suite}"), |folder| {
        progress(format_args!("Unpacking the aarch64 cross compiler from Debian {suite}"));
        debian::unpack(&suite, &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"], folder)
    })
}

pub(crate) fn cargo(subcommand: &str) -> Result<Command> {
    let root = compiler()?;
    let gcc = cache::folder(&format!("gcc-aarch64-{}-wrapper", debian::own_suite()?), |folder| {
        let (at, libraries) = (root.display(), root.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH)));
        // The machine's own libraries come first, so that the C library goes with its loader.
        let path = format!("/usr/lib/{}-linux-gnu:{}", env::consts::ARCH, libraries.display());
        let script = format!(
            "#!/bin/sh\nLD_LIBRARY_PATH='{path}' exec '{at}/usr/bin/aarch64-linux-gnu-gcc' --sysroot='{at}' \"$@\"\n"
        );
        std::fs::write(folder.join("gcc"), script)?;
        run(Command::new("chmod").arg("+x").arg(folder.join("gcc")))
    })?
    .join("gcc");
    // These take the place of the flags in `.cargo/config.toml`.
    let mut flags = vec![format!("-Clinker={}", gcc.display()), "-Csymbol-mangling-version=v0".into()];
    flags.extend(sysroot::of(TARGET, |_, _| Ok(()))?.map(|sysroot| format!("--sysroot={}", sysroot.display())));

    let mut cargo = process::cargo();
    cargo.env("CARGO_TARGET_DIR", target()).env("CARGO_ENCODED_RUSTFLAGS", flags.join(SEPARATOR));
    // tract has kernels in assembly. Any machine's `ar` can bundle them.
    cargo.env(format!("CC_{TARGET}"), gcc).env(format!("AR_{TARGET}"), "ar");
    cargo.args([subcommand, "--release", "--target", TARGET]);
    Ok(cargo)
}
