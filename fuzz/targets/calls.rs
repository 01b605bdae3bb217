//! The input is a sequence of calls to the host functions, from one guest.
//!
//! The guest's memory holds models, images and tensor names. An argument can stand for one of those, or for an earlier
//! result, so that calls get past the first checks.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use wasmedge_tract::fuzzing::{Function, ValueType, Vm, functions};
use wasmedge_tract_engine::{Budget, Config, Engine, FileKind};
use wasmedge_tract_fuzz::unpacked;

const SETTINGS: [(&str, &str); 6] = [
    ("LOG", "off"),
    ("MAX_IMAGE_PIXELS", "16384"),
    ("MAX_MEMORY_BYTES", "16M"),
    ("MAX_RUN_SECONDS", "0.02"),
    ("MODEL_DIRS", ""),
    ("THREADS", "1"),
];
/// Zeroed bytes at the start of memory, for records, data and results.
const SCRATCH: usize = 4096;
const MAX_CALLS: usize = 40;
const AWKWARD: [u64; 6] = [u64::MAX, u32::MAX as u64, i32::MAX as u64, 1 << 31, 1 << 32, 65536];
const AWKWARD_FLOATS: [f32; 6] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN_POSITIVE, -1e9];

struct Guest {
    functions: Vec<Function>,
    memory: Vec<u8>,
    /// The address and length of each thing in memory.
    things: Vec<[u64; 2]>,
}

static GUEST: LazyLock<Guest> = LazyLock::new(|| {
    for (name, value) in SETTINGS {
        // SAFETY: this runs before the first call, so the plugin has started no thread that could read the variables.
        unsafe { env::set_var(format!("WASMEDGE_TRACT_{name}"), value) };
    }
    let paths = unpacked(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/models"));
    let wanted = |path: &&std::path::PathBuf| path.extension().is_some_and(|extension| extension != "py");
    let mut things: Vec<Vec<u8>> = paths.iter().filter(wanted).map(|path| fs::read(path).unwrap()).collect();
    let engine = Engine::new(Config { threads: 1, ..Config::default() });
    let load = |file: &Vec<u8>| engine.load(file, FileKind::of(file).format()?, &Budget::new(usize::MAX)).ok();
    for model in things.iter().filter_map(load).collect::<Vec<_>>() {
        things.extend(model.inputs().iter().chain(model.outputs()).map(|tensor| tensor.name.clone().into()));
    }
    things.extend(["serve", "saved_model.pb", "serving_default", "add"].map(Vec::from));
    let mut guest = Guest { functions: functions(), memory: vec![0; SCRATCH], things: Vec::new() };
    for thing in things {
        guest.things.push([guest.memory.len() as u64, thing.len() as u64]);
        guest.memory.extend(thing);
    }
    guest
});

fn arguments(input: &mut Unstructured, function: &Function, results: &[u64]) -> Result<Vec<u64>> {
    let mut values = Vec::new();
    while let Some(&kind) = function.parameters.get(values.len()) {
        match (kind, input.int_in_range(0..=7)?) {
            (ValueType::F32, 0) => values.push(input.choose(&AWKWARD_FLOATS)?.to_bits().into()),
            (ValueType::F32, _) => values.push((f32::from(input.arbitrary::<i8>()?) / 2.0).to_bits().into()),
            (_, 0) => values.push(0),
            (_, 1) => values.push(input.int_in_range(0..=16)?),
            (_, 2) => values.push(input.int_in_range(0..=SCRATCH as u64)?),
            (_, 3 | 4) => values.extend(input.choose(&GUEST.things)?),
            (_, 5) => values.push(*input.choose(results)?),
            (_, 6) => values.push(*input.choose(&AWKWARD)?),
            _ => values.push(input.arbitrary()?),
        }
    }
    Ok(values)
}

fn play(mut input: Unstructured, vm: &mut Vm) -> Result<()> {
    let (mut memory, mut results) = (GUEST.memory.clone(), vec![0]);
    for _ in 0..MAX_CALLS {
        if input.is_empty() {
            break;
        }
        match GUEST.functions.get(usize::from(input.arbitrary::<u8>()?) % (GUEST.functions.len() + 16)) {
            Some(function) => {
                let arguments = arguments(&mut input, function, &results)?;
                let returned = function.call(vm, Ok(&mut memory), &mut arguments.into_iter());
                // Functions that return through a pointer are most often given address 0.
                results.extend([returned, u32::from_le_bytes(*memory.first_chunk().unwrap()).into()]);
            }
            None => {
                let word = usize::from(input.arbitrary::<u8>()?);
                memory.as_chunks_mut().0[word] = input.arbitrary::<[u8; 4]>()?;
            }
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&GUEST); }, |input: &[u8]| {
    let mut vm = Vm::default();
    let budget = vm.budget.clone();
    let _ = play(Unstructured::new(input), &mut vm);
    drop(vm);
    assert_eq!(budget.used(), 0);
});
