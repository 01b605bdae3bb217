//! Keeps the fixtures and the manual in step with the operator registry.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wasmedge_tract_engine::{Backend, Format, OperatorInfo, operators};

use crate::archive;

/// The manual is generated from this line on.
const MARKER: &str =
    "<!-- Generated from the registry: UPDATE_DOCS=1 cargo test --release --test operators registry -->";

fn registered(format: Format) -> Vec<OperatorInfo> {
    let mut rows: Vec<_> = operators().into_iter().filter(|row| row.format == format).collect();
    rows.sort_by_key(|row| row.name);
    rows
}

#[test]
fn every_operator_has_a_fixture() -> Result<()> {
    let mut untested = Vec::new();
    for (format, runtime) in
        [(Format::TensorFlowLite, "tflite"), (Format::GraphDef, "tensorflow"), (Format::Onnx, "onnx")]
    {
        let cases = archive::read_all(runtime)?.into_iter().flat_map(|archive| archive.cases);
        let tested: BTreeSet<String> = cases.flat_map(|case| case.operators).collect();
        untested.extend(registered(format).iter().map(|row| row.name).filter(|&name| !tested.contains(name)));
    }
    ensure!(untested.is_empty(), "add cases under tests/fixtures/generate for {untested:?}");
    Ok(())
}

fn table(title: &str, format: Format) -> String {
    let rows = registered(format);
    let mut text = format!("\n## {title}: {} operators\n\n| Computed by | Operators |\n|---|---|\n", rows.len());
    for (backend, label) in [(Backend::Tract, "tract"), (Backend::Mixed, "Both"), (Backend::Own, "The engine")] {
        let names: Vec<_> =
            rows.iter().filter(|row| row.backend == backend).map(|row| format!("`{}`", row.name)).collect();
        text += &format!("| {label} | {} |\n", names.join(", "));
    }
    text
}

#[test]
fn the_manual_lists_the_registry() -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/operators.md");
    let manual = fs::read_to_string(&path)?;
    let (prose, _) = manual.split_once(MARKER).context("docs/operators.md has lost its marker")?;
    let tables =
        [("TensorFlow Lite", Format::TensorFlowLite), ("TensorFlow", Format::GraphDef), ("ONNX", Format::Onnx)];
    let tables = tables.map(|(title, format)| table(title, format)).concat();
    let current = format!("{prose}{MARKER}\n{tables}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return Ok(fs::write(path, current)?);
    }
    ensure!(manual == current, "docs/operators.md is out of date: run this test with UPDATE_DOCS=1");
    Ok(())
}
