//! Runs a TensorFlow Lite model once, from files to files. `cargo xtask diverge` drives the engine through this.
//!
//! Input N is read from `FOLDER/inN`, and output N is written to `FOLDER/outN`, both as raw bytes.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use wasmedge_tract_engine::{Budget, Config, Engine, Format, SessionOptions};

fn main() -> Result<()> {
    let [model, folder] = &env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()[..] else {
        bail!("usage: run_tflite MODEL FOLDER");
    };
    let read = |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let (engine, budget) = (Engine::new(Config::default()), Budget::new(usize::MAX));
    let model = engine.load(&read(model)?, Format::TensorFlowLite, &budget)?;
    let mut session = engine.session(&model, &budget, SessionOptions::default())?;
    for (index, input) in model.inputs().iter().enumerate() {
        session.feed_bytes(&input.name, &read(&folder.join(format!("in{index}")))?)?;
    }
    session.run()?;
    for (index, output) in model.outputs().iter().enumerate() {
        fs::write(folder.join(format!("out{index}")), session.output(&output.name)?.bytes())?;
    }
    Ok(())
}
