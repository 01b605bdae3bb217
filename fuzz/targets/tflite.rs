//! The input is a `.tflite` file.

#![no_main]

use wasmedge_tract_engine::Format;
use wasmedge_tract_fuzz::exercise;

libfuzzer_sys::fuzz_target!(|file: &[u8]| exercise(|engine, budget| engine.load(file, Format::TensorFlowLite, budget)));
