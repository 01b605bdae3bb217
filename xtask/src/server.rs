//! Builds the example host in `examples/server` against Debian's newest WasmEdge, which is what `wasmedge-sdk` needs.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::assets::{FACE_DETECTOR, PORTRAIT};
use crate::process::{self, progress, read, run};
use crate::wasmedge::WasmEdge;
use crate::{build, cache, debian, guest, paths, python};

/// The root of the host's workspace.
pub fn workspace() -> PathBuf {
    paths::root().join("examples/server/host")
}

/// Builds the host and its guest.
pub fn build() -> Result<()> {
    progress("Building the example server");
    run(guest::cargo("build")?.args(["--package", "server-guest"]))?;
    build::install(&compiled(&guest::artifacts().join("server_guest.wasm"))?, &guest())?;
    run(&mut cargo("build")?)
}

/// One of the host's programs, with the plugin in `dist/plugin` on its path.
pub fn command(program: &str) -> Result<Command> {
    Ok(WasmEdge::newest()?.launch(&executable(program)))
}

/// The file of one of the host's programs.
pub fn executable(program: &str) -> PathBuf {
    target().join("release").join(program)
}

/// The script that races the server against one in Python, told where to find fresh builds and the default inputs.
pub fn race() -> Result<Command> {
    build::plugin()?;
    build()?;
    let (folder, server) = (paths::root().join("xtask/bench/server"), command("server")?);
    let mut script = python::with(&folder.join("requirements.txt"))?;
    script.arg(folder.join("race.py")).env("WASMEDGE_PLUGIN_PATH", paths::plugin());
    script.arg("--wrk").arg(debian::program("wrk")?);
    script.arg("--wheel").arg(FACE_DETECTOR.wheel()?).arg("--photo").arg(PORTRAIT.fetch()?);
    for word in [server.get_program()].into_iter().chain(server.get_args()).chain([guest().as_os_str()]) {
        script.arg(format!("--server={}", word.display()));
    }
    Ok(script)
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

/// The guest with native code for any CPU of this architecture. Interpreted, it would take as long as a small model.
fn compiled(guest: &Path) -> Result<PathBuf> {
    let wasmedge = WasmEdge::newest()?;
    let key = cache::sha256(&[fs::read(guest)?, read(wasmedge.command().arg("--version"))?.into()].concat());
    let file = target().join(format!("guest-{key:.12}.wasm"));
    if !file.exists() {
        let partial = file.with_extension(format!("{}.wasm", std::process::id()));
        fs::create_dir_all(target())?;
        read(wasmedge.command().args(["compile", "--generic-binary", "--optimize", "1"]).arg(guest).arg(&partial))?;
        fs::rename(partial, &file)?;
    }
    Ok(file)
}

fn target() -> PathBuf {
    paths::target().join("server")
}

/// A folder with libclang, for the SDK's bindings, and with those of its dependencies that the machine lacks.
fn libclang() -> Result<PathBuf> {
    let suite = &debian::own_suite()?;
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
