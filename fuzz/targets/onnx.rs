//! The input is an ONNX model.

#![no_main]

use wasmedge_tract_engine::{Budget, Format, external_files};
use wasmedge_tract_fuzz::exercise;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let names = external_files(file, &Budget::new(1 << 20)).unwrap_or_default();
    // Each external file is the start of the model's own.
    let files = names.iter().take(4).map(|&name| (name.into(), file[..file.len().min(4096)].into())).collect();
    exercise(|engine, budget| match names.len() {
        0 => engine.load(file, Format::Onnx, budget),
        _ => engine.load_onnx(file, &files, budget),
    });
});
