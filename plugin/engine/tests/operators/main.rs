//! Holds every operator to the answers of LiteRT, TensorFlow and ONNX Runtime. `tests/fixtures/README.md` explains the fixtures.

mod archive;
mod compare;
mod damage;
mod fusion;
mod images;
mod registry;
mod replay;

use anyhow::{Result, ensure};
use wasmedge_tract_engine::{Config, Cpu, Engine};

/// Lists every case that fails.
fn replay_all(runtime: &str) -> Result<()> {
    let engines: Vec<_> = Cpu::available().map(|cpu| (cpu, Engine::new(Config { cpu, ..Config::default() }))).collect();
    let (mut tried, mut failed) = (0, 0);
    for archive in archive::read_all(runtime)? {
        for case in archive.cases.iter().filter(|case| archive.selects(case)) {
            tried += 1;
            let fault =
                |(cpu, engine): &(Cpu, Engine)| Some((cpu.name(), replay::replay(engine, &archive, case).err()?));
            if let Some((cpu, error)) = engines.iter().find_map(fault) {
                println!("{}\n    on {cpu}: {error:#}", archive.name(case));
                failed += 1;
            }
        }
    }
    ensure!(tried > 0 || std::env::var_os("CASE").is_some(), "there are no {runtime} fixtures");
    ensure!(failed == 0, "{failed} of {tried} cases failed");
    println!("{tried} cases passed");
    Ok(())
}

#[test]
fn tflite_models_give_litert_answers() -> Result<()> {
    replay_all("tflite")
}

#[test]
fn graphs_give_tensorflow_answers() -> Result<()> {
    replay_all("tensorflow")
}

#[test]
fn onnx_models_give_onnx_runtime_answers() -> Result<()> {
    replay_all("onnx")
}
