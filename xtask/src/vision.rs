//! The vision tasks beside MediaPipe's.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::assets::{FACE_DETECTOR, PASSERS_BY, POINTING_MEN, PORTRAIT};
use crate::process::run;
use crate::{bench, build, guest, paths};

/// Fills `dist/vision` with real bundles, their models and some photos.
pub fn assets() -> Result<PathBuf> {
    let folder = paths::root().join("dist/vision");
    for photo in [PORTRAIT, POINTING_MEN, PASSERS_BY] {
        let file = photo.fetch()?;
        build::install(&file, &folder.join(file.file_name().unwrap_or_default()))?;
    }
    let script = paths::root().join("tests/vision/bundles.py");
    run(Command::new("python3").arg(script).arg(FACE_DETECTOR.wheel()?).arg(&folder))?;
    Ok(folder)
}

/// The racing script, told where to find fresh builds.
pub fn race() -> Result<Command> {
    assets()?;
    build::plugin()?;
    build::examples()?;
    run(guest::cargo("build")?.args(["--package", "guest-tests", "--bin", "pipeline"]))?;
    let mut script = bench::script("tests/vision/race.py")?;
    script.arg("--guest").arg(guest::artifacts().join("pipeline.wasm"));
    script.arg("--landmarks").arg(paths::examples().join("landmarks.wasm"));
    Ok(script)
}
