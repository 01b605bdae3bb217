//! The input is a frozen GraphDef.

#![no_main]

use wasmedge_tract_engine::Format;
use wasmedge_tract_fuzz::exercise;

libfuzzer_sys::fuzz_target!(|file: &[u8]| exercise(|engine, budget| engine.load(file, Format::GraphDef, budget)));
