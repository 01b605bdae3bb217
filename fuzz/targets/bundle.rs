//! The input is a `.litertlm` bundle. All its memory must come back.

#![no_main]

use std::time::Duration;

use wasmedge_tract_engine::{Budget, Config, Engine, Limits, ModelFile, SessionOptions};
use wasmedge_tract_fuzz::allowance;
use wasmedge_tract_generation::{Chat, Companions, LanguageModel, ReplyOptions, Result};

fn talk(bytes: &[u8], budget: &Budget) -> Result<()> {
    let limits = Limits { graph_nodes: 5000, run_time: Duration::from_millis(200), ..Limits::default() };
    let (engine, mut file) = (Engine::new(Config { threads: 1, limits, ..Config::default() }), ModelFile::new(budget)?);
    file.append(bytes)?;
    let model = LanguageModel::load(&engine, &mut file, Companions::default(), budget, allowance())?;
    let mut chat = Chat::new(&engine, model.into(), budget, SessionOptions::default())?;
    chat.send("Hi", ReplyOptions::default(), &allowance())?;
    (0..4).try_for_each(|_| chat.step(&allowance()).map(drop))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let budget = Budget::new(128 << 20);
    let _ = talk(bytes, &budget);
    assert_eq!(budget.used(), 0);
});
