//! `wasi_ephemeral_nn`, with what the published crates cannot send.

use std::env;

use wasmedge_tract_abi::Module;
use xtask::paths;

use crate::host::{Host, hosts, model};
use crate::script::Value::{self, I32};
use crate::script::{MEMORY, Script, floats, words};

const NN: &str = "wasi_ephemeral_nn";
const INVALID_ARGUMENT: u32 = 1;
const BAD_ADDRESSES: [u32; 3] = [MEMORY - 1, 1 << 31, u32::MAX];

fn switched_on(host: Host) -> Host {
    host.with("WASMEDGE_PLUGIN_PATH", env::join_paths([paths::plugin(), paths::wasi_nn()]).unwrap())
}

/// The arguments of `load`, less the place for the handle.
fn load_args(script: &mut Script) -> [Value; 4] {
    let file = model("affine.tflite");
    let files = words(&[script.place(&file), file.len() as u32]);
    [script.place(&files), 1, 4, 0].map(I32)
}

#[test]
fn bad_calls_fail_and_a_good_inference_follows() {
    let script = &mut Script::default();
    let load = load_args(script);
    let graph = script.create(NN, "load", &load);
    let context = script.create(NN, "init_execution_context", &[graph]);
    // The three bytes after the type are padding.
    let tensor = [script.place(&words(&[1, 3])), 2, 0xabcd_ef01, script.place(&floats(&[1.0, 2.0, 3.0])), 12];
    let (record, y, size) = (I32(script.place(&words(&tensor))), script.place(&[0; 12]), script.place(&[0; 4]));
    let [name, name_len] = script.span("default");

    let stale_graph = script.create(NN, "load", &load);
    let stale_context = script.create(NN, "init_execution_context", &[stale_graph]);
    let mut calls: Vec<(&str, Vec<Value>, u32)> = vec![
        ("unload", vec![stale_graph], 0),
        // A context outlives its graph.
        ("set_input", vec![stale_context, I32(0), record], 0),
        ("compute", vec![stale_context], 0),
        ("finalize_execution_context", vec![stale_context], 0),
        ("set_input", vec![context, I32(0), record], 0),
        ("compute", vec![context], 0),
        ("load", vec![load[0], I32(1), I32(5), I32(0), I32(size)], 2),
        ("load_by_name", vec![name, name_len, I32(size)], 8),
        ("load_by_name_with_config", vec![name, name_len, name, name_len, I32(size)], 8),
    ];
    let mut bad = vec![
        ("compute_single", vec![context]),
        ("fini_single", vec![context]),
        ("get_output_single", vec![context, I32(0), I32(y), I32(12), I32(size)]),
    ];
    for (graph, context) in [(stale_graph, stale_context), (I32(u32::MAX), I32(u32::MAX))] {
        bad.extend([
            ("unload", vec![graph]),
            ("init_execution_context", vec![graph, I32(size)]),
            ("set_input", vec![context, I32(0), record]),
            ("compute", vec![context]),
            ("get_output", vec![context, I32(0), I32(y), I32(12), I32(size)]),
            ("finalize_execution_context", vec![context]),
        ]);
    }
    for address in BAD_ADDRESSES {
        let wild = I32(address);
        bad.extend([
            ("load", vec![wild, I32(1), I32(4), I32(0), I32(size)]),
            ("load", vec![load[0], wild, I32(4), I32(0), I32(size)]),
            ("load", vec![I32(script.place(&words(&[address, 8]))), I32(1), I32(4), I32(0), I32(size)]),
            ("load", [&load[..], &[wild]].concat()),
            ("load_by_name", vec![wild, name_len, I32(size)]),
            ("init_execution_context", vec![graph, wild]),
            ("set_input", vec![context, I32(0), wild]),
            ("set_input", vec![context, wild, record]),
            ("get_output", vec![context, I32(0), wild, I32(12), I32(size)]),
            ("get_output", vec![context, I32(0), I32(y), wild, I32(size)]),
            ("get_output", vec![context, I32(0), I32(y), I32(12), wild]),
        ]);
        for field in 0..tensor.len() {
            let mut spoiled = tensor;
            spoiled[field] = address;
            bad.push(("set_input", vec![context, I32(0), I32(script.place(&words(&spoiled)))]));
        }
    }
    calls.extend(bad.into_iter().map(|(name, args)| (name, args, INVALID_ARGUMENT)));
    calls.extend([("compute", vec![context], 0), ("get_output", vec![context, I32(0), I32(y), I32(12), I32(size)], 0)]);

    let failing = calls.iter().filter(|(.., errno)| *errno != 0).map(|(name, ..)| (NN.to_owned(), *name));
    assert_eq!(super::table(|module| module == Module::WasiNn), failing.collect());

    let results: Vec<_> = calls.iter().map(|(name, args, _)| script.call(NN, name, args)).collect();
    for host in hosts().map(switched_on) {
        let dump = script.run(&host);
        for ((name, args, errno), &result) in calls.iter().zip(&results) {
            assert_eq!(dump.word(result), *errno, "{name}{args:?}\n{}", dump.log);
        }
        assert_eq!((dump.bytes(y, 12), dump.word(size)), (&*floats(&[3.0, 5.0, 7.0]), 12));
    }
}

#[test]
fn graphs_count_against_the_limits() {
    let script = &mut Script::default();
    let args = [&load_args(script)[..], &[I32(script.place(&[0; 4]))]].concat();
    let results = [(); 3].map(|()| script.call(NN, "load", &args));
    for host in hosts().map(switched_on) {
        let dump = script.run(&host.with("WASMEDGE_TRACT_MAX_SESSIONS", "2"));
        assert_eq!(results.map(|result| dump.word(result)), [0, 0, 4]);
        assert!(dump.log.contains("WASMEDGE_TRACT_MAX_SESSIONS"), "{}", dump.log);
    }
}

#[test]
fn a_model_that_the_host_has_named_is_loaded_within_the_limits() {
    let script = &mut Script::default();
    let out = I32(script.place(&[0; 4]));
    let [affine, upstream, broken, unknown] =
        ["affine", "as upstream", "broken", "model"].map(|name| script.span(name));
    let results = [
        script.call(NN, "load_by_name_with_config", &[&upstream[..], &unknown, &[out]].concat()),
        script.call(NN, "load_by_name", &[&broken[..], &[out]].concat()),
        script.call(NN, "load_by_name", &[&unknown[..], &[out]].concat()),
    ];
    let graph = script.create(NN, "load_by_name", &affine);
    let context = script.create(NN, "init_execution_context", &[graph]);
    let tensor = [script.place(&words(&[1, 3])), 2, 1, script.place(&floats(&[1.0, 2.0, 3.0])), 12];
    let (record, y) = (I32(script.place(&words(&tensor))), script.place(&[0; 12]));
    script.call(NN, "set_input", &[context, I32(0), record]);
    script.call(NN, "compute", &[context]);
    script.call(NN, "get_output", &[context, I32(0), I32(y), I32(12), out]);

    for host in hosts().map(switched_on) {
        host.write("model", model("affine.tflite"));
        host.write("empty", "");
        let host =
            host.with("WASMEDGE_TRACT_PRELOAD", "affine:model, as upstream:TensorflowLite:AUTO:model,broken:empty");
        let dump = script.run(&host);
        assert_eq!(results.map(|result| dump.word(result)), [0, INVALID_ARGUMENT, 8], "{}", dump.log);
        assert_eq!(dump.bytes(y, 12), floats(&[3.0, 5.0, 7.0]));
        assert_eq!(script.run(&host.with("WASMEDGE_TRACT_MAX_MODEL_BYTES", "100")).word(results[0]), 4);
    }
}

#[test]
fn an_int8_input_takes_its_bytes_under_the_code_of_uint8() {
    const UNIT_INT8: Value = I32(4);
    let (script, file, bytes) = (&mut Script::default(), model("echo.tflite"), [0, 1, 127, 128, 200, 255]);
    let files = words(&[script.place(&file), file.len() as u32]);
    let load = [script.place(&files), 1, 4, 0].map(I32);
    let graph = script.create(NN, "load", &load);
    let context = script.create(NN, "init_execution_context", &[graph]);
    // The inputs of `tests/models/echo.py`, with their type codes and their sizes in bytes.
    let (interleaved, planar, gray) = ([1, 1, 2, 3], [1, 3, 1, 2], [1, 1, 2, 1]);
    let inputs = [(interleaved, 1, 24), (interleaved, 1, 24), (planar, 1, 24), (gray, 3, 2)];
    for (index, (shape, code, len)) in (0..).zip(inputs.into_iter().chain([3, 2, 3].map(|code| (interleaved, code, 6))))
    {
        let tensor = [script.place(&words(&shape)), 4, code, script.place(&bytes.repeat(4)), len];
        let record = I32(script.place(&words(&tensor)));
        script.call(NN, "set_input", &[context, I32(index), record]);
    }
    script.call(NN, "compute", &[context]);
    let (echo, size) = (script.place(&[0; 6]), I32(script.place(&[0; 4])));
    script.call(NN, "get_output", &[context, UNIT_INT8, I32(echo), I32(6), size]);
    for host in hosts().map(switched_on) {
        let dump = script.run(&host);
        assert_eq!(dump.bytes(echo, 6), bytes, "{}", dump.log);
    }
}
