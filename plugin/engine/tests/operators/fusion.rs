//! Right answers do not show that a pattern was fused, but the profile does.

use anyhow::{Context, Result, ensure};
use wasmedge_tract_engine::{Budget, Config, Engine, Format, SessionOptions};

use crate::{archive, replay};

#[test]
fn a_dilation_by_space_to_batch_becomes_one_layer() -> Result<()> {
    let archives = archive::read_all("tflite")?;
    let mut cases = archives.iter().flat_map(|archive| archive.cases.iter().map(move |case| (archive, case)));
    let (archive, case) =
        cases.find(|(_, case)| case.name == "dilation by SPACE_TO_BATCH_ND f32").context("the fixture is missing")?;
    let (engine, budget) = (Engine::new(Config::default()), Budget::new(1 << 24));
    let model = engine.load(&replay::files(archive, case)["model"], Format::TensorFlowLite, &budget)?;
    let mut session = engine.session(&model, &budget, SessionOptions { profile: true, ..Default::default() })?;
    replay::execute(&mut session, archive, &case.runs[0])?;
    let layers = session.statistics().layers;
    ensure!(!layers.is_empty() && layers.iter().all(|layer| layer.operator != "SPACE_TO_BATCH_ND"), "{layers:?}");
    Ok(())
}
