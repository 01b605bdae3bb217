//! Races the plugin against other runtimes.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::assets::{FACE_DETECTOR, PORTRAIT};
use crate::process::{cargo, run};
use crate::wasmedge::WasmEdge;
use crate::{build, guest, paths, python, vision};

/// The race that the first word names, or else that of single models, with the other words as its arguments.
pub fn command(words: &[OsString]) -> Result<Command> {
    let (mut race, arguments) = match words {
        [name, rest @ ..] if name == "pipelines" => (vision::race()?, rest),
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
    let (folder, wasmedge) = (paths::root().join("xtask/bench"), WasmEdge::preferred()?.command());
    let mut script = python::with(&folder.join("requirements.txt"))?;
    script.arg(folder.join("bench.py")).env("WASMEDGE_PLUGIN_PATH", paths::plugin());
    script.arg("--guest").arg(guest::artifacts().join("bench.wasm"));
    script.arg("--layers").arg(paths::target().join("release/examples/layers"));
    script.arg("--wheel").arg(FACE_DETECTOR.wheel()?).arg("--photo").arg(PORTRAIT.fetch()?);
    for word in [wasmedge.get_program()].into_iter().chain(wasmedge.get_args()) {
        script.arg(format!("--wasmedge={}", word.display()));
    }
    Ok(script)
}
