//! Builds the example host in `examples/server` against Debian's newest WasmEdge, which is what `wasmedge-sdk` needs.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{self, progress, read, run};
use crate::wasmedge::WasmEdge;
use crate::{build, cache, debian, guest, paths};

/// The root of the host's workspace.
pub fn workspace() -> PathBuf {
    paths::root().join("examples/server/host")
}

/// Builds the host and its guest.
pub fn build() -> Result<()> {
    progress("Building the example server");
    run(guest::cargo("build")?.args(["--package", "server-guest"]))?;
    build::install(&guest::artifacts().join("server_guest.wasm"), &guest())?;
    run(&mut cargo("build")?)
}

/// One of the host's programs, with the plugin in `dist/plugin` on its path.
pub fn command(program: &str) -> Result<Command> {
    Ok(WasmEdge::newest()?.launch(&target().join("release").join(program)))
}

/// The built guest.
pub fn guest() -> PathBuf {
    paths::root().join("dist/server/guest.wasm")
}

/// `cargo SUBCOMMAND` for the host, in release mode.
pub fn cargo(subcommand: &str) -> Result<Command> {
    let wasmedge = WasmEdge::newest()?.debian.context("this WasmEdge has no headers")?;
    // The linker must find WasmEdge, and not the newer C library that lies beside it.
    let library = cache::folder("libwasmedge-alone", |folder| {
        Ok(symlink(wasmedge.libraries.join("libwasmedge.so"), folder.join("libwasmedge.so"))?)
    })?;
    let libclang = libclang()?;
    let compiler_headers = read(Command::new("cc").arg("-print-file-name=include"))?;
    let mut cargo = process::cargo();
    cargo.current_dir(workspace()).args([subcommand, "--release"]).env("CARGO_TARGET_DIR", target());
    cargo.env("WASMEDGE_INCLUDE_DIR", wasmedge.root.join("usr/include")).env("WASMEDGE_LIB_DIR", library);
    cargo.env("LIBCLANG_PATH", &libclang).env("LD_LIBRARY_PATH", &libclang);
    cargo.env("BINDGEN_EXTRA_CLANG_ARGS", format!("-isystem '{compiler_headers}'"));
    Ok(cargo)
}

fn target() -> PathBuf {
    paths::target().join("server")
}

/// A folder with libclang, for the SDK's bindings, and with those of its dependencies that the machine lacks.
fn libclang() -> Result<PathBuf> {
    let release = fs::read_to_string("/etc/os-release")?;
    let suite = release.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    let suite = suite.context("/etc/os-release names no Debian suite")?;
    let libraries = format!("usr/lib/{ARCH}-linux-gnu");
    let root = cache::folder(&format!("libclang-{suite}"), |folder| {
        progress(format_args!("Unpacking libclang from Debian {suite}"));
        debian::unpack(suite, &["libclang1"], folder)?;
        for entry in fs::read_dir(folder.join(&libraries))? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let is_clang = name.to_string_lossy().starts_with("libclang");
            if !is_clang && Path::new("/").join(&libraries).join(name).is_file() {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    })?;
    Ok(root.join(libraries))
}
