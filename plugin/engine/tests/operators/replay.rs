//! Takes one case through the engine's public API.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use wasmedge_tract_engine::{self as engine, Budget, Engine, Session, SessionOptions};

use crate::archive::{Archive, Case, Format, Run};
use crate::compare::compare;

const MEMORY: usize = 64 << 20;

type Files = BTreeMap<String, Vec<u8>>;

pub fn replay(engine: &Engine, archive: &Archive, case: &Case) -> Result<()> {
    let budget = Budget::new(MEMORY);
    let opened = open(engine, case, &files(archive, case), &budget);
    if let Some(words) = &case.refusal {
        return expect_failure(opened, words);
    }
    let mut session = opened.context("loading")?;
    for (index, run) in case.runs.iter().enumerate() {
        check(&mut session, archive, run).with_context(|| format!("run {index}"))?;
    }
    session.reset_state();
    check(&mut session, archive, &case.runs[0]).context("run 0 again, after a reset")?;
    drop(session);
    ensure!(budget.used() == 0, "{} bytes stay reserved after the session has ended", budget.used());
    Ok(())
}

pub fn files(archive: &Archive, case: &Case) -> Files {
    case.files.iter().map(|(path, &span)| (path.clone(), archive.bytes(span).to_vec())).collect()
}

pub fn open(engine: &Engine, case: &Case, files: &Files, budget: &Budget) -> engine::Result<Session> {
    engine::set_image_decoder(crate::images::decode);
    let model = match case.format {
        Format::Tflite => engine.load(&files["model"], engine::Format::TensorFlowLite, budget),
        Format::GraphDef => engine.load(&files["model"], engine::Format::GraphDef, budget),
        Format::Onnx if files.len() > 1 => engine.load_onnx(&files["model"], files, budget),
        Format::Onnx => engine.load(&files["model"], engine::Format::Onnx, budget),
        Format::SavedModel => {
            engine.load_saved_model(files, &case.tags.iter().map(String::as_str).collect::<Vec<_>>(), budget)
        }
    };
    engine.session(&model?, budget, SessionOptions::default())
}

pub fn execute(session: &mut Session, archive: &Archive, run: &Run) -> engine::Result<()> {
    for (name, value) in &run.feeds {
        session.feed(name, value.dtype, &value.shape, archive.bytes(value.data))?;
    }
    run.fetches.iter().try_for_each(|name| session.fetch(name))?;
    session.run()
}

fn check(session: &mut Session, archive: &Archive, run: &Run) -> Result<()> {
    let outcome = execute(session, archive, run);
    if let Some(words) = &run.error {
        return expect_failure(outcome, words);
    }
    outcome?;
    for output in &run.outputs {
        compare(session.output(&output.name)?, archive, output).with_context(|| output.name.clone())?;
    }
    Ok(())
}

/// A panic that the engine caught is no proper refusal, whatever it says.
pub fn is_panic(error: &engine::Error) -> bool {
    error.to_string().contains("internal error")
}

fn expect_failure<T>(outcome: engine::Result<T>, words: &[String]) -> Result<()> {
    let Err(error) = outcome else { bail!("succeeded, but must fail with {words:?}") };
    let message = error.to_string().to_lowercase();
    ensure!(!is_panic(&error) && !message.contains('\n'), "fails badly: {error}");
    let missing: Vec<_> = words.iter().filter(|word| !message.contains(&word.to_lowercase())).collect();
    ensure!(missing.is_empty(), "the message lacks {missing:?}: {error}");
    Ok(())
}
