//! What the fuzz targets share. libFuzzer stops at any panic, even one that the plugin would catch.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use wasmedge_tract_engine::{Budget, Config, DType, Engine, Limits, Model, Result, SessionOptions};
use wasmedge_tract_text as text;

const MEMORY: usize = 16 << 20;
const LARGEST_INPUT: usize = 1 << 16;

/// Loads a model and runs it twice, under tight limits. All its memory must come back.
pub fn exercise(load: impl FnOnce(&Engine, &Budget) -> Result<Arc<Model>>) {
    let limits = Limits { graph_nodes: 5000, run_time: Duration::from_millis(20), ..Limits::default() };
    let (engine, budget) = (Engine::new(Config { threads: 1, limits, ..Config::default() }), Budget::new(MEMORY));
    let _ = load(&engine, &budget).and_then(|model| run(&engine, &model, &budget));
    assert_eq!(budget.used(), 0);
}

fn run(engine: &Engine, model: &Arc<Model>, budget: &Budget) -> Result<()> {
    let mut session = engine.session(model, budget, SessionOptions::default())?;
    for open_length in [2, 1] {
        for input in model.inputs() {
            let shape: Vec<_> = input.shape.iter().flatten().map(|len| len.unwrap_or(open_length)).collect();
            let len = shape.iter().fold(1, |len: usize, &axis| len.saturating_mul(axis)).min(LARGEST_INPUT);
            let dtype = input.dtype.unwrap_or(DType::F32);
            session.feed(&input.name, dtype, &shape, &small_numbers(dtype, len, open_length))?;
        }
        let _ = session.run();
    }
    Ok(())
}

/// Values that pass for indices, sizes and conditions.
fn small_numbers(dtype: DType, len: usize, first: usize) -> Vec<u8> {
    let bits = |number: usize| if dtype == DType::F32 { (number as f32).to_bits().into() } else { number as u64 };
    (first..first + len).flat_map(|at| bits(at % 3).to_le_bytes().into_iter().take(dtype.size())).collect()
}

/// A second, and enough memory for a small tokenizer or template.
pub fn allowance() -> text::Allowance<'static> {
    let mut left: usize = 256 << 20;
    text::Allowance::new(Duration::from_secs(1), move |bytes| {
        left.checked_sub(bytes).map(|rest| left = rest).ok_or_else(|| text::Error::Limit(String::new()))
    })
}

/// What `cargo xtask fuzz` has unpacked into a folder of the corpus, in order.
pub fn unpacked(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(folder));
    let mut paths: Vec<_> = entries.expect("run `cargo xtask fuzz`").map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
