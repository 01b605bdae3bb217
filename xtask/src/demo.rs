//! Finds the faces in a photo, in a guest under WasmEdge.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::assets::{FACE_DETECTOR, PORTRAIT};
use crate::process::{self, progress};
use crate::wasmedge::WasmEdge;
use crate::{build, paths};

pub fn run(photo: Option<&Path>) -> Result<()> {
    // The quick steps come first, so that a wrong path or a missing tool does not wait for the build.
    let path = photo.map_or_else(|| PORTRAIT.fetch(), |photo| Ok(photo.to_owned()))?;
    let photo = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let (model, wasmedge) = (FACE_DETECTOR.fetch()?, WasmEdge::preferred()?);
    build::examples()?;
    build::plugin()?;

    // The guest sees this folder and nothing else.
    let folder = paths::root().join("dist/demo");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("photo"), photo)?;
    fs::copy(model, folder.join("model.tflite"))?;
    progress(format_args!("Finding the faces in {}", path.display()));
    process::run(
        wasmedge
            .command()
            .current_dir(&folder)
            .args(["--dir", ".:."])
            .arg(paths::examples().join("faces.wasm"))
            .args(["model.tflite", "photo", "--output", "faces.jpg"]),
    )?;
    println!("The marked photo is {}", folder.join("faces.jpg").display());
    Ok(())
}
