//! Holds the heap that a file makes the process take to the memory limit. `--nocapture` prints the figures.

use std::collections::BTreeMap;

use tract_tensorflow::tfpb::tensorflow::attr_value::{ListValue, Value};
use tract_tensorflow::tfpb::tensorflow::*;
use tract_tflite::tflite::BuiltinOperator;
use wasmedge_tract_engine::{Budget, Config, DType, Engine, ErrorKind, Format, Result, SessionOptions};

use crate::graphs::*;
use crate::{call_tree, heap, lite};

const MANY: usize = 2000;

fn engine() -> Engine {
    Engine::new(Config { threads: 1, ..Config::default() })
}

fn load_and_run(files: &BTreeMap<String, Vec<u8>>, format: Format, budget: &Budget) -> Result<()> {
    let engine = engine();
    let model = match format {
        Format::SavedModel => engine.load_saved_model(files, &[], budget)?,
        _ => engine.load(&files["saved_model.pb"], format, budget)?,
    };
    let mut session = engine.session(&model, budget, SessionOptions::default())?;
    match format {
        Format::TensorFlowLite => session.feed("x", DType::I8, &[1], &[1])?,
        _ => session.feed("x", DType::I32, &[], &[1, 0, 0, 0])?,
    }
    session.run()
}

/// Raises the limit until it no longer refuses each file, and checks the heap at every step.
fn assert_covered(format: Format, cases: Vec<(&str, Vec<u8>)>) {
    let mut escaped = Vec::new();
    for (name, file) in cases {
        let (size, files) = (file.len(), [("saved_model.pb".into(), file)].into());
        let (mut limit, mut worst) = (256 << 10, 0f64);
        let (outcome, peak) = loop {
            let (outcome, peak) = heap::peak(|| load_and_run(&files, format, &Budget::new(limit)));
            worst = worst.max(peak as f64 / limit as f64);
            match outcome {
                Err(error) if error.to_string().contains("memory limit") => assert_eq!(error.kind(), ErrorKind::Limit),
                outcome => break (outcome.map_err(|error| error.kind()), peak),
            }
            limit += limit / 2;
        };
        println!("{name}: {size} bytes take {peak} within {limit}, at worst {worst:.2} of a limit: {outcome:?}");
        escaped.extend((worst > 1.25).then_some((name, worst)));
    }
    assert!(escaped.is_empty(), "the heap passed the limit by these factors: {escaped:?}");
}

/// Nodes in a row from `x`. The last is `y`.
fn chain(links: usize, link: impl Fn(&str, &str) -> NodeDef) -> Vec<NodeDef> {
    let name = |at: usize| if at == 0 { "x".into() } else { format!("n{at}") };
    (0..links).map(|at| link(&name(at + 1), &name(at))).chain([node("y", "Identity", &[&name(links)])]).collect()
}

/// Some fields many times over, at the end of a path of fields.
fn repeated(inner: &[u8], times: usize, path: &[u8]) -> Vec<u8> {
    path.iter().rev().copied().fold(inner.repeat(times), wrap)
}

#[test]
fn decoding_a_graph_stays_within_the_limit() {
    let after_a_node = |fields: Vec<u8>| [graph(vec![], vec![]), fields].concat();
    let tensors = Value::List(ListValue { tensor: vec![TensorProto::default(); MANY + 49], ..ListValue::default() });
    // Packed numbers that also read as a field of raw bytes.
    let numbers = repeated(&wrap(vec![1; 100], 4), MANY, &[1, 5, 2, 8, 10]);
    // A node that claims two bytes, and holds an attribute that is far longer.
    let overrun = [vec![0x0a, 2], repeated(&[0x42, 0], MANY, &[5, 2, 1])].concat();
    let functions = (0..MANY).map(|at| function(&format!("f{at}"), vec![])).collect();
    let cases = vec![
        ("empty nodes", after_a_node(repeated(&[0x0a, 0], 10 * MANY, &[]))),
        ("one attribute a node", after_a_node(repeated(&[0x0a, 2, 0x2a, 0], MANY, &[]))),
        ("empty tensors", graph(vec![with(node("y", "Neg", &["x"]), "a", tensors)], vec![])),
        ("declared attributes", after_a_node(repeated(&repeated(&[0x22, 0], 1, &[1, 1]), MANY, &[2]))),
        ("packed numbers", after_a_node(numbers)),
        ("a field that overruns its message", after_a_node(overrun)),
        ("functions", graph(vec![], functions)),
        ("operators", graph((0..MANY).map(|at| node(&format!("n{at}"), &format!("{at:900}"), &[])).collect(), vec![])),
    ];
    assert_covered(Format::GraphDef, cases);
}

#[test]
fn an_onnx_model_stays_within_the_limit() {
    let text = |text: &str, field: u8| wrap(text.into(), field);
    let node =
        |kind: &str, x: &str, y: &str, rest: &[u8]| wrap([&text(x, 1), &text(y, 2), &text(kind, 4), rest].concat(), 1);
    let model = |nodes: Vec<u8>| {
        let graph = [nodes, wrap(text("x", 1), 11), wrap(text("y", 1), 12)].concat();
        [vec![8, 9], wrap(graph, 7), wrap(vec![0x10, 18], 8)].concat()
    };
    let chain = |kind: &str, rest: &[u8]| {
        let name = |at: usize| {
            [(0, "x"), (MANY, "y")].iter().find(|end| end.0 == at).map_or(format!("n{at}"), |end| end.1.into())
        };
        model((0..MANY).flat_map(|at| node(kind, &name(at), &name(at + 1), rest)).collect())
    };
    let one = |rest: Vec<u8>| model(node("Neg", "x", "y", &rest));
    let beside = |fields: Vec<u8>| model([node("Neg", "x", "y", &[]), fields].concat());
    let many_axes = [text("t", 1), repeated(&[0x0a, 0], 32, &[2, 1, 2])].concat();
    let cases = vec![
        ("empty nodes", beside(repeated(&[0x0a, 0], 10 * MANY, &[]))),
        ("empty constants", beside(repeated(&[0x2a, 0], 10 * MANY, &[]))),
        ("declarations", beside(wrap(many_axes, 12).repeat(MANY))),
        ("empty inputs", one(repeated(&[0x0a, 0], 10 * MANY, &[]))),
        ("packed numbers", one(repeated(&[1], 200 * MANY, &[5, 8]))),
        ("empty graphs", beside(repeated(&[0x32, 0], 1, &[1, 5]).repeat(MANY))),
        ("a chain", chain("Neg", &[])),
        ("a chain of nodes that are put off", chain("Shrink", &[])),
        ("a chain of random nodes", chain("RandomNormalLike", &[])),
    ];
    assert_covered(Format::Onnx, cases);
}

#[test]
fn importing_and_running_a_graph_stays_within_the_limit() {
    let typed = |name: &str, x: &str| with(node(name, "AddV2", &[x, "x"]), "T", Value::Type(INT32));
    let called = |body: Vec<NodeDef>| {
        let mut functions = call_tree(8, 2);
        functions[8].node_def = body;
        graph(vec![node("y", "f0", &["x"])], functions)
    };
    let long = "n".repeat(20_000);
    let refused = with(node("y", "MirrorPad", &["x", "x"]), "mode", Value::S(vec![b'a'; 20_000]));
    let guarded = |last: NodeDef| {
        let switch = |at: usize| node(&format!("s{}", at + 1), "Switch", &[format!("s{at}:1").as_str(); 2]);
        graph((0..31).map(switch).chain([node("s0", "Switch", &["x", "x"]), last]).collect(), vec![])
    };
    let unpack = with(node("y", "Unpack", &["s30:1"]), "num", Value::I(10 * MANY as i64));
    let rows = vec![
        constant("rows", &[[10 * MANY as i64].as_slice(), &[1; 30]].concat(), &[1]),
        constant("any", &[], &[-1]),
        with(node("list", "TensorListFromTensor", &["rows", "any"]), "element_dtype", Value::Type(INT32)),
        node("y", "TensorListStack", &["list", "any"]),
    ];
    let cases = vec![
        ("additions", graph(chain(MANY, typed), vec![])),
        ("a long name", called(vec![node(&long, "Neg", &["x"]), node("y", "Neg", &[&long])])),
        ("inputs", graph(vec![node("y", "AddN", &["x"; 2 * MANY])], vec![])),
        ("calls", called(vec![node("y", "Neg", &["x"])])),
        ("operators that expand", called(vec![node("y", "FusedBatchNorm", &["x"; 5])])),
        ("long refusals", called(vec![refused])),
        ("guarded outputs", guarded(unpack)),
        ("guarded inputs", guarded(node("y", "Merge", &["s30:1"; MANY]))),
        ("a list of items with many axes", graph(rows, vec![])),
    ];
    assert_covered(Format::GraphDef, cases);
}

#[test]
fn a_saved_model_stays_within_the_limit() {
    let saved = |more: Vec<u8>| wrap([wrap(graph(vec![node("y", "Neg", &["x"])], vec![]), 2), more].concat(), 2);
    let entry = |key: String, value: Vec<u8>, field: u8| wrap([wrap(key.into(), 1), wrap(value, 2)].concat(), field);
    let endpoint = |at: usize| entry(format!("k{at}"), wrap(b"x".into(), 1), 1);
    let cases = vec![
        ("graphs", [saved(vec![]), repeated(&[0x12, 0], MANY + 49, &[])].concat()),
        ("objects", saved(repeated(&[0x0a, 0], 10 * MANY, &[7]))),
        ("declared operators", saved(repeated(&[0x0a, 2, 0x22, 0], MANY, &[1, 2]))),
        ("signatures", saved((0..MANY).flat_map(|at| entry(format!("s{at}"), endpoint(0), 5)).collect())),
        ("aliases", saved(entry("s".into(), (0..MANY).flat_map(endpoint).collect(), 5))),
    ];
    assert_covered(Format::SavedModel, cases);
}

#[test]
fn a_tflite_file_stays_within_the_limit() {
    let (links, logistic) = (MANY as i32, [BuiltinOperator::LOGISTIC.0]);
    let cases = vec![
        ("tables of bytes", lite::chain(links / 4, &logistic, "y")),
        ("one long name", lite::chain(200, &logistic, &"y".repeat(10_000))),
        ("unknown operators", lite::chain(links, &(1000..1000 + links).collect::<Vec<_>>(), "y")),
        ("inputs", lite::concatenation(MANY / 4, 1)),
        ("outputs", lite::concatenation(1, 10 * MANY)),
        ("one sparse index", lite::sparse(32, 1, &[0; 20_000])),
    ];
    assert_covered(Format::TensorFlowLite, cases);
}

/// Runs that overlap would let a short index take as long as the largest tensor, for each of its axes.
#[test]
fn the_runs_of_a_sparse_index_may_not_overlap() {
    let open = |list: &[u8]| {
        let files = [("saved_model.pb".into(), lite::sparse(1, 2, list))].into();
        load_and_run(&files, Format::TensorFlowLite, &Budget::new(1 << 20)).map_err(|error| error.kind())
    };
    assert_eq!((open(&[0, 1, 1]), open(&[0, 1, 0])), (Ok(()), Err(ErrorKind::BadModel)));
}

/// Each model stays open on a tiny plan, after it has made a large one that no session is charged for any more.
#[test]
fn the_idle_plans_of_all_models_share_one_allowance() {
    const PLAN_BYTES: usize = 100 << 20;
    let (engine, budget) = (engine(), Budget::new(PLAN_BYTES + (10 << 20)));
    let open = |value: i32| {
        let nodes = vec![constant("large", &[PLAN_BYTES as i64 / 4], &[]), constant("small", &[], &[value])];
        let model = engine.load(&graph(nodes, vec![]), Format::GraphDef, &budget).unwrap();
        let mut session = engine.session(&model, &budget, SessionOptions::default()).unwrap();
        for name in ["large", "small"] {
            session.clear_fetches();
            session.fetch(name).and_then(|()| session.run()).unwrap();
        }
        session
    };
    let (_sessions, peak) = heap::peak(|| (0..5).map(open).collect::<Vec<_>>());
    assert!(peak < 4 * PLAN_BYTES, "{peak} bytes were held");
}
