//! Races the plugin against other runtimes.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::assets::{FACE_DETECTOR, PORTRAIT};
use crate::process::{cargo, run};
use crate::wasmedge::WasmEdge;
use crate::{build, guest, paths, python, server, vision};

/// The race that the first word names, or else that of single models, with the other words as its arguments.
pub fn command(words: &[OsString]) -> Result<Command> {
    let (mut race, arguments) = match words {
        [name, rest @ ..] if name == "pipelines" => (vision::race()?, rest),
        [name, rest @ ..] if name == "language" => (language()?, rest),
        [name, rest @ ..] if name == "server" => (server::race()?, rest),
        _ => (models()?, words),
    };
    race.args(arguments);
    Ok(race)
}

/// The script that races LiteRT and OpenVINO, told where to find fresh builds and the default models.
fn models() -> Result<Command> {
    build::plugin()?;
    run(guest::cargo("build")?.args(["--package", "guest-tests", "--bin", "bench"]))?;
    run(cargo().args(["build", "--release", "--package", "wasmedge-tract-kernels", "--example", "layers"]))?;
    let mut script = script("xtask/bench/bench.py")?;
    script.arg("--guest").arg(guest::artifacts().join("bench.wasm"));
    script.arg("--layers").arg(paths::target().join("release/examples/layers"));
    script.arg("--wheel").arg(FACE_DETECTOR.wheel()?).arg("--photo").arg(PORTRAIT.fetch()?);
    Ok(script)
}

/// The script that races LiteRT-LM and llama.cpp. It comes back to this program for any model that it must export.
fn language() -> Result<Command> {
    build::plugin()?;
    build::examples()?;
    let mut script = script("xtask/language/race.py")?;
    script.arg("--guest").arg(paths::examples().join("generate.wasm")).arg("--xtask").arg(env::current_exe()?);
    Ok(script)
}

/// A racing script in the environment of the `requirements.txt` beside it, told how to run WasmEdge with the plugin.
pub fn script(path: &str) -> Result<Command> {
    let (path, wasmedge) = (paths::root().join(path), WasmEdge::preferred()?.command());
    let mut script = python::with(&path.with_file_name("requirements.txt"))?;
    script.arg(path).env("WASMEDGE_PLUGIN_PATH", paths::plugin());
    for word in [wasmedge.get_program()].into_iter().chain(wasmedge.get_args()) {
        script.arg(format!("--wasmedge={}", word.display()));
    }
    Ok(script)
}
