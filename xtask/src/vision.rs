//! The vision tasks beside MediaPipe's.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::assets::{FACE_DETECTOR, PASSERS_BY, POINTING_MEN, PORTRAIT};
use crate::process::run;
use crate::wasmedge::WasmEdge;
use crate::{build, guest, paths, python};

/// Fills `dist/vision` with real bundles, their models and some photos.
pub fn assets() -> Result<PathBuf> {
    let folder = paths::root().join("dist/vision");
    for photo in [PORTRAIT, POINTING_MEN, PASSERS_BY] {
        let file = photo.fetch()?;
        build::install(&file, &folder.join(file.file_name().unwrap_or_default()))?;
    }
    run(Command::new("python3").arg(scripts().join("bundles.py")).arg(FACE_DETECTOR.wheel()?).arg(&folder))?;
    Ok(folder)
}

/// The racing script, told where to find fresh builds.
pub fn race() -> Result<Command> {
    assets()?;
    build::plugin()?;
    build::examples()?;
    run(guest::cargo("build")?.args(["--package", "guest-tests", "--bin", "pipeline"]))?;
    let wasmedge = WasmEdge::preferred()?.command();
    let mut script = python::with(&scripts().join("requirements.txt"))?;
    script.arg(scripts().join("race.py")).env("WASMEDGE_PLUGIN_PATH", paths::plugin());
    script.arg("--guest").arg(guest::artifacts().join("pipeline.wasm"));
    script.arg("--landmarks").arg(paths::examples().join("landmarks.wasm"));
    for word in [wasmedge.get_program()].into_iter().chain(wasmedge.get_args()) {
        script.arg(format!("--wasmedge={}", word.display()));
    }
    Ok(script)
}

fn scripts() -> PathBuf {
    paths::root().join("tests/vision")
}
