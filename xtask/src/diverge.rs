//! Compares the engine with LiteRT, layer by layer.

use std::process::Command;

use anyhow::Result;

use crate::process::{cargo, run};
use crate::{paths, python};

/// The comparing script, told where to find a fresh build of the engine.
pub fn command() -> Result<Command> {
    run(cargo().args(["build", "--release", "--package", "wasmedge-tract-engine", "--example", "run_tflite"]))?;
    let folder = paths::root().join("xtask/diverge");
    let mut script = python::with(&folder.join("requirements.txt"))?;
    script.arg(folder.join("diverge.py")).arg("--runner").arg(paths::target().join("release/examples/run_tflite"));
    Ok(script)
}
