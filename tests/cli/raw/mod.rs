//! Calls every host function from a raw guest, with each argument spoiled in turn. Every address is unaligned.

mod functions;
mod order;
mod wasi_nn;
mod world;

use std::collections::BTreeSet;

use functions::{Arg, Function, Object};
use wasmedge_tract_abi::{Module, SECTIONS};
use world::World;

use crate::host::{Host, Outcome, hosts, models};
use crate::script::Value::{self, F32, I32, I64};
use crate::script::{MEMORY, Script, result_type, words};

const INVALID_ARGUMENT: u32 = 1;
const BAD_HANDLE: u32 = 2;
const BAD_POINTER: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expect {
    Success,
    Status(u32),
    Failure,
    /// It may or may not make sense. The host only has to survive it.
    Anything,
}

/// What to do to one argument.
#[derive(Clone, Copy, Debug)]
enum Spoil {
    Address(u32),
    Length(u32),
    /// For the record that the argument points to: its name's address, or its buffer's.
    InnerAddress(usize),
    NotUtf8,
    StaleHandle,
    ForgedHandle(u64),
    Number(u32),
    Float(f32),
}

fn spoils(function: &Function, arg: &Arg) -> Vec<(Spoil, Expect)> {
    let addresses =
        [MEMORY + 1, u32::MAX, 1 << 31].map(|address| (Spoil::Address(address), Expect::Status(BAD_POINTER)));
    let lengths = [MEMORY, 1 << 30, 1 << 31, u32::MAX - 1].map(|len| (Spoil::Length(len), Expect::Failure));
    let mut spans = [&addresses[..], &lengths, &[(Spoil::Length(0), Expect::Anything)]].concat();
    let straddling = (Spoil::Address(MEMORY - 1), Expect::Status(BAD_POINTER));
    match *arg {
        Arg::Span(_) | Arg::Array(..) => spans.push(straddling),
        Arg::Text(_) => spans.push((Spoil::NotUtf8, Expect::Status(INVALID_ARGUMENT))),
        Arg::Record(_, has_buffer) => {
            let fields = if has_buffer { &[0, 3][..] } else { &[0] };
            spans.extend(fields.iter().map(|&field| (Spoil::InnerAddress(field), Expect::Status(BAD_POINTER))));
        }
        Arg::Pointer(_) => return [&addresses[..], &[straddling]].concat(),
        Arg::Number(_) => return [0, 1, 1 << 31, u32::MAX].map(|n| (Spoil::Number(n), Expect::Anything)).into(),
        Arg::Float(_) => {
            return [f32::NAN, f32::INFINITY, -1e30, 1e30, 0.0].map(|x| (Spoil::Float(x), Expect::Anything)).into();
        }
        Arg::Handle(_) => {
            // Upstream's guests delete twice, and clear after deleting.
            let forgives = function.name.ends_with("delete_session") || function.name.contains("tensorflow_clear");
            let expect = if forgives { Expect::Success } else { Expect::Status(BAD_HANDLE) };
            let forged = [u64::MAX, 0x7f12_3456_789a, 1 << 63 | 1 << 31].map(Spoil::ForgedHandle);
            return [Spoil::StaleHandle].into_iter().chain(forged).map(|spoil| (spoil, expect)).collect();
        }
    }
    spans
}

fn values(script: &mut Script, world: &World, arg: &Arg, spoil: Option<Spoil>) -> Vec<Value> {
    let mut values = match (arg, spoil) {
        (Arg::Handle(object), Some(Spoil::ForgedHandle(bits))) => match world.handle(*object) {
            Value::At64(_) => vec![I64(bits)],
            _ => vec![I32(bits as u32)],
        },
        (Arg::Handle(object), Some(Spoil::StaleHandle)) => vec![world.stale(script, *object)],
        (Arg::Handle(object), _) => vec![world.handle(*object)],
        (Arg::Text(_), Some(Spoil::NotUtf8)) => script.span(b"\xff\xc0").into(),
        (Arg::Text(text), _) => script.span(text).into(),
        (Arg::Span(bytes), _) => script.span(bytes).into(),
        (Arg::Array(bytes, count), _) => vec![I32(script.place(bytes)), I32(*count)],
        (Arg::Pointer(len), _) => vec![I32(script.place(&vec![0; *len]))],
        (Arg::Record(name, _), _) => {
            let mut record = [script.place(name.as_bytes()), name.len() as u32, 1, script.place(&[0; 12]), 12];
            if let Some(Spoil::InnerAddress(field)) = spoil {
                record[field] = u32::MAX;
            }
            vec![I32(script.place(&words(&record))), I32(1)]
        }
        (Arg::Number(number), _) => vec![I32(*number)],
        (Arg::Float(number), _) => vec![F32(*number)],
    };
    match spoil {
        Some(Spoil::Address(number) | Spoil::Number(number)) => values[0] = I32(number),
        Some(Spoil::Length(len)) => values[1] = I32(len),
        Some(Spoil::Float(number)) => values[0] = F32(number),
        _ => {}
    }
    values
}

/// The function's result for a failure of this status. `None` for one that returns nothing.
fn failure_code(function: &Function, status: u32) -> Option<Vec<u32>> {
    Some(match (function.name, function.module) {
        (name, _) if result_type(name).is_empty() => return None,
        (name, _) if name.starts_with("tract_") => vec![status],
        (name, module) if module == crate::script::IMAGE || name.ends_with("_run_session") => vec![1],
        (name, _) if name.starts_with("wasmedge_") => vec![0],
        _ if status == BAD_POINTER => vec![3],
        _ if status == BAD_HANDLE => vec![1],
        _ => vec![1, 4],
    })
}

fn check(host: &Host, function: &Function) {
    let mut cases = vec![(None, Expect::Success)];
    for (index, arg) in function.args.iter().enumerate() {
        cases.extend(spoils(function, arg).into_iter().map(|(spoil, expect)| (Some((index, spoil)), expect)));
    }
    let mut script = Script::default();
    let world = World::new(&mut script);
    let world = if function.is_for_language_models() { world.with_language_model(&mut script) } else { world };
    let mut probe = |spoiled: Option<(usize, Spoil)>, overlap: bool| {
        let world = world.renewed(&mut script);
        let spoil = |index| spoiled.filter(|&(at, _)| at == index).map(|(_, spoil)| spoil);
        let mut args: Vec<_> = function
            .args
            .iter()
            .enumerate()
            .map(|(index, arg)| values(&mut script, &world, arg, spoil(index)))
            .collect();
        if overlap {
            overlap_all(&mut script, function, &mut args);
        }
        let outcome = world.observe(&mut script, function.module, function.name, &args.concat());
        (outcome, world.infer(&mut script))
    };
    let mut probes: Vec<_> = cases.iter().map(|&(spoiled, _)| probe(spoiled, false)).collect();
    probes.push(probe(None, true));
    cases.push((None, Expect::Anything));

    let dump = script.run(host);
    for ((spoiled, expect), (outcome, inference)) in cases.into_iter().zip(probes) {
        let (status, result) = outcome.read(&dump);
        let case =
            format!("{}.{} with {spoiled:?} gave {result} and status {status:?}", function.module, function.name);
        match expect {
            Expect::Success => assert_eq!(status, None, "{case}\n{}", dump.log),
            Expect::Status(expected) => assert_eq!(status, Some(expected), "{case}"),
            Expect::Failure => assert!(status.is_some(), "{case}"),
            Expect::Anything => {}
        }
        assert_ne!(status, Some(world::INTERNAL), "{case}\n{}", dump.log);
        assert!(
            status.and_then(|status| failure_code(function, status)).is_none_or(|codes| codes.contains(&result)),
            "{case}"
        );
        assert!(inference.is_right(&dump), "no good inference after {case}");
    }
}

/// Points every address of a call at its first, with room behind it.
fn overlap_all(script: &mut Script, function: &Function, args: &mut [Vec<Value>]) {
    let is_address = |arg: &Arg| !matches!(arg, Arg::Handle(_) | Arg::Number(_) | Arg::Float(_));
    let mut addresses =
        function.args.iter().zip(args).filter(|(arg, _)| is_address(arg)).map(|(_, values)| &mut values[0]);
    script.place(&[0; 512]);
    if let Some(&mut first) = addresses.next() {
        addresses.for_each(|address| *address = first);
    }
}

/// The module and name of each row in the table of host functions. Of two modules that share a handler, the first.
fn table(is_wanted: impl Fn(Module) -> bool) -> BTreeSet<(String, &'static str)> {
    let sections = SECTIONS.iter().filter(|section| is_wanted(section.modules[0]));
    sections
        .flat_map(|section| section.functions.iter().map(|row| (section.modules[0].to_string(), row.name)))
        .collect()
}

#[test]
fn every_function_of_the_table_is_probed() {
    let probed = functions::all().into_iter().map(|function| (function.module.to_owned(), function.name)).collect();
    let table = table(|module| module != Module::WasiNn);
    assert_eq!(Vec::from_iter(table.symmetric_difference(&probed)), Vec::<&(String, &str)>::new());
}

#[test]
fn every_function_survives_every_spoiled_argument() {
    for host in hosts().map(|host| host.with("WASMEDGE_TRACT_MODEL_DIRS", models())) {
        functions::all().iter().for_each(|function| check(&host, function));
    }
}

#[test]
fn every_function_refuses_a_guest_without_memory() {
    for memory in ["", "(memory 0)"] {
        assert_every_function_refuses(memory, "the guest has no memory");
    }
}

/// Another thread could change it while the host reads it.
#[test]
fn every_function_refuses_a_shared_memory() {
    let cause = "the guest's memory is shared; build the guest without WebAssembly threads";
    assert_every_function_refuses("(memory 1 1 shared)", cause);
}

#[test]
fn a_memory_with_a_maximum_is_not_taken_for_a_shared_one() {
    let guest = r#"(module (import "wasmedge_tensorflow" "tract_upload_create" (func (param i32) (result i32)))
                     (memory 1 1) (func (export "_start") (if (call 0 (i32.const 0)) (then unreachable))))"#;
    hosts().for_each(|host| assert_eq!(run_with_threads(&host, guest).text(), ""));
}

fn run_with_threads(host: &Host, text: &str) -> Outcome {
    host.write("guest.wasm", wat::parse_str(text).unwrap());
    Outcome::of(host.command().args(["--enable-threads", "guest.wasm"]))
}

fn assert_every_function_refuses(memory: &str, cause: &str) {
    let (functions, mut imports, mut calls) = (functions::all(), String::new(), String::new());
    for (index, Function { module, name, args }) in functions.iter().enumerate() {
        let types = args.iter().flat_map(|arg| match arg {
            Arg::Handle(Object::OldGraph | Object::OldLite | Object::OldGraphTensor | Object::OldLiteTensor) => {
                &["i64"][..]
            }
            Arg::Handle(_) | Arg::Pointer(_) | Arg::Number(_) => &["i32"],
            Arg::Float(_) => &["f32"],
            _ => &["i32"; 2],
        });
        let (types, args): (String, String) =
            types.map(|name| (format!("{name} "), format!("({name}.const 0)"))).unzip();
        imports += &format!("(import {module:?} {name:?} (func (param {types}) (result {})))", result_type(name));
        calls += &format!("(block (call {index} {args}) (br 0))");
    }
    for host in hosts() {
        let outcome =
            run_with_threads(&host, &format!(r#"(module {imports} {memory} (func (export "_start") {calls}))"#));
        let expected: String =
            functions.iter().map(|function| format!("wasmedge-tract: {}: {cause}\n", function.name)).collect();
        assert_eq!((outcome.text(), &*outcome.stderr), ("", &*expected));
    }
}
