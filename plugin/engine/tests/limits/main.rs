//! Small graphs that ask for endless time, memory, stack or nodes, and large ones that must still run.

mod graphs;
mod heap;
mod large;
mod lite;
mod memory;

use std::thread;
use std::time::{Duration, Instant};

use graphs::*;
use tract_tensorflow::tfpb::tensorflow::attr_value::Value;
use tract_tensorflow::tfpb::tensorflow::*;
use wasmedge_tract_engine::{
    Budget, Config, DType, Engine, ErrorKind, Format, Limits, Result, Session, SessionOptions, Stream, StreamMode,
    StreamOptions,
};

const MEMORY: usize = 16 << 20;
const MUCH_MEMORY: usize = 1 << 30;

/// `f0` calls `f1`, and so on, `calls` times at each level. The last one negates.
fn call_tree(levels: usize, calls: usize) -> Vec<FunctionDef> {
    let level = |level: usize| {
        let callee = format!("f{}", level + 1);
        let nodes = match calls {
            1 => vec![node("y", &callee, &["x"])],
            _ => vec![node("first", &callee, &["x"]), node("y", &callee, &["first:out:0"])],
        };
        function(&format!("f{level}"), nodes)
    };
    (0..levels).map(level).chain([function(&format!("f{levels}"), vec![node("y", "Neg", &["x"])])]).collect()
}

/// A session on a graph from the `int32` placeholder `x` to `y`.
fn open(nodes: Vec<NodeDef>, function: Vec<FunctionDef>, limits: Limits, memory: usize) -> Result<Session> {
    let file = graph(nodes, function);
    let (engine, budget) = (Engine::new(Config { limits, ..Config::default() }), Budget::new(memory));
    let mut session =
        engine.session(&engine.load(&file, Format::GraphDef, &budget)?, &budget, SessionOptions::default())?;
    session.fetch("y")?;
    Ok(session)
}

fn run(session: &mut Session, x: i32) -> Result<Vec<i32>> {
    session.feed("x", DType::I32, &[], &x.to_le_bytes())?;
    session.run()?;
    Ok(session.output("y")?.as_slice()?.into())
}

#[track_caller]
fn assert_limit(outcome: Result<Vec<i32>>, word: &str) {
    let error = outcome.map(|values| values.len()).unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(word), "{error:?}");
}

/// Hosts often call from threads with little stack.
fn on_a_small_stack(work: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(512 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_list_of_fetches_counts_against_the_memory_limit() {
    let mut session = open(vec![node("y", "Neg", &["x"])], vec![], Limits::default(), 100_000).unwrap();
    let outcome = (1..10_000).try_for_each(|output| session.fetch(&format!("y:{output}")));
    assert_limit(outcome.map(|()| vec![]), "memory limit");
}

/// Counts down from the node `start` in twos until it meets zero, which an odd number never does.
fn countdown(start: &str) -> Vec<NodeDef> {
    let enter = |name: &str, input: &str| with(node(name, "Enter", &[input]), "frame_name", Value::S(b"loop".into()));
    vec![
        constant("one", &[], &[1]),
        constant("two", &[], &[2]),
        constant("zero", &[], &[0]),
        enter("enter", start),
        enter("step", "two"),
        enter("end", "zero"),
        node("merge", "Merge", &["enter", "next"]),
        node("more", "NotEqual", &["merge", "end"]),
        node("condition", "LoopCond", &["more"]),
        node("switch", "Switch", &["merge", "condition"]),
        node("less", "Sub", &["switch:1", "step"]),
        node("next", "NextIteration", &["less"]),
        node("y", "Exit", &["switch"]),
    ]
}

#[test]
fn an_endless_loop_stops_at_the_deadline_and_the_session_lives_on() {
    let limits = Limits { run_time: Duration::from_millis(500), ..Limits::default() };
    let mut session = open(countdown("x"), vec![], limits, MEMORY).unwrap();
    assert_limit(run(&mut session, 1), "time");
    assert_eq!(run(&mut session, 6).unwrap(), [0]);
    assert_limit(run(&mut open(countdown("one"), vec![], limits, MEMORY).unwrap(), 0), "time");
}

/// Each of these takes minutes or more if it is done naively, and without a look at the clock.
#[test]
fn long_work_within_one_step_ends_by_the_deadline() {
    let limits = Limits { run_time: Duration::from_millis(200), ..Limits::default() };
    let list = |reader: NodeDef| {
        let list = with(node("list", "TensorListReserve", &["open", "many"]), "element_dtype", Value::Type(INT32));
        (vec![constant("open", &[1], &[0]), constant("many", &[], &[300_000]), list, reader], vec![])
    };
    let stitch = {
        let inputs = [vec!["last"; 20_000], vec!["x"; 20_000]].concat();
        (vec![constant("last", &[], &[10_000_000]), node("y", "DynamicStitch", &inputs)], vec![])
    };
    let calls = {
        let mut functions = call_tree(16, 2);
        functions[16].node_def.extend((0..20_000).map(|at| node(&format!("idle{at}"), "NoOp", &[])));
        (vec![node("y", "f0", &["x"])], functions)
    };
    let named_results = {
        let mut callee = function("f", vec![node("y", "Neg", &["x"])]);
        let results = (0..100_000).map(|at| op_def::ArgDef { name: format!("r{at:05}"), ..Default::default() });
        callee.ret.extend(results.clone().map(|result| (result.name, "y:out:0".into())));
        callee.signature.as_mut().unwrap().output_arg.extend(results);
        (vec![node("call", "f", &["x"]), node("y", "AddN", &["call:r99999:0"; 100_000])], vec![callee])
    };
    let cases = [
        list(node("y", "TensorListStack", &["list", "open"])),
        list(node("y", "TensorListConcatV2", &["list", "open"])),
        stitch,
        calls,
        named_results,
    ];
    for (case, (nodes, functions)) in cases.into_iter().enumerate() {
        let started = Instant::now();
        let outcome = open(nodes, functions, limits, 2 * MUCH_MEMORY).and_then(|mut session| run(&mut session, 1));
        if outcome.is_err() {
            assert_limit(outcome, "time");
        }
        assert!(started.elapsed() < Duration::from_secs(30), "case {case} took {:?}", started.elapsed());
    }
}

#[test]
fn a_stream_refuses_endless_outputs_and_branches() {
    let refusal = |nodes, mode| {
        let session = open(nodes, vec![], Limits::default(), MUCH_MEMORY).unwrap();
        let options = StreamOptions { time_axis: Some(0), ..StreamOptions::new(mode) };
        Stream::new(&session, &options).err().unwrap().to_string()
    };
    let outputs = (0..5000).map(|at| node(&format!("n{at}"), "Neg", &["x"])).chain([node("y", "Neg", &["x"])]);
    let message = refusal(outputs.collect(), StreamMode::Window { hop: 1, length: Some(1) });
    assert!(message.contains("5001 outputs"), "{message}");
    let branches = vec![
        constant("margins", &[2, 2], &[1, 0]),
        constant("begin", &[2], &[1, 0]),
        constant("sizes", &[2], &[-1]),
        constant("axis", &[], &[1]),
        node("padded", "Pad", &["x", "margins"]),
        node("late", "Slice", &["padded", "begin", "sizes"]),
        node("y", "Concat", &[vec!["axis", "late"], vec!["x"; 9000]].concat()),
    ];
    let message = refusal(branches, StreamMode::Pulsed { pulse: 1 });
    assert!(message.contains("signals pass between layers"), "{message}");
}

#[test]
fn an_operator_with_an_endless_name_is_refused() {
    let outcome = open(vec![node("y", &"f".repeat(1 << 20), &["x"])], vec![], Limits::default(), MEMORY);
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::BadModel));
}

#[test]
fn a_huge_tensor_is_refused_whether_declared_folded_or_computed() {
    const HUGE: i32 = 1 << 30;
    let rows = [
        constant("y", &[HUGE.into(), 64], &[7]),
        node("y", "Fill", &["sizes", "one"]),
        node("y", "Fill", &["sizes", "x"]),
        node("y", "Tile", &["matrix", "sizes"]),
        node("y", "BroadcastTo", &["x", "sizes"]),
        node("y", "Pad", &["matrix", "margins"]),
        node("y", "Range", &["one", "huge", "one"]),
        node("y", "OneHot", &["x", "huge", "one", "one"]),
        node("y", "UnsortedSegmentSum", &["matrix", "matrix", "huge"]),
        node("y", "BitwiseXor", &["row", "column"]),
        node("y", "MatMul", &["column", "row"]),
        node("y", "TensorListLength", &["list"]),
    ];
    for result in rows {
        let nodes = vec![
            constant("one", &[], &[1]),
            constant("huge", &[], &[HUGE]),
            constant("sizes", &[2], &[HUGE, 64]),
            constant("margins", &[2, 2], &[0, HUGE, 0]),
            constant("matrix", &[1, 1], &[0]),
            constant("row", &[1, 100_000], &[1]),
            constant("column", &[100_000, 1], &[1]),
            with(node("list", "TensorListReserve", &["sizes", "huge"]), "element_dtype", Value::Type(INT32)),
            result,
        ];
        assert_limit(
            open(nodes, vec![], Limits::default(), MEMORY).and_then(|mut session| run(&mut session, 1)),
            "memory",
        );
    }
}

#[test]
fn a_run_that_passes_the_memory_limit_leaves_room_for_the_next() {
    let nodes =
        vec![constant("zero", &[], &[0]), constant("one", &[], &[1]), node("y", "Range", &["zero", "x", "one"])];
    let mut session = open(nodes, vec![], Limits::default(), MEMORY).unwrap();
    assert_limit(run(&mut session, i32::MAX), "memory");
    assert_eq!(run(&mut session, 3).unwrap(), [0, 1, 2]);
}

#[test]
fn calls_nest_up_to_the_limit_and_no_further() {
    on_a_small_stack(|| {
        let limits = Limits::default();
        let call = |functions| run(&mut open(vec![node("y", "f0", &["x"])], functions, limits, MEMORY)?, 5);
        assert_eq!(call(call_tree(limits.nesting - 1, 1)).unwrap(), [-5]);
        assert_limit(call(call_tree(limits.nesting, 1)), "nesting");
        assert_limit(call(vec![function("f0", vec![node("y", "f0", &["x"])])]), "nesting");
    });
}

#[test]
fn functions_that_expand_to_a_billion_nodes_meet_the_node_limit() {
    let limits = Limits { graph_nodes: 20_000, ..Limits::default() };
    let mut session = open(vec![node("y", "f0", &["x"])], call_tree(30, 2), limits, MUCH_MEMORY).unwrap();
    assert_limit(run(&mut session, 5), "20000 nodes");
}

#[test]
fn a_file_above_the_size_limit_is_refused() {
    let limits = Limits { model_bytes: 20, ..Limits::default() };
    assert_limit(open(vec![node("y", "Neg", &["x"])], vec![], limits, MEMORY).map(|_| vec![]), "model bytes");
}

#[test]
fn messages_nested_without_end_do_not_exhaust_the_stack() {
    // An attribute's value can be a function, with attributes of its own.
    let value = (0..2000).fold(Vec::new(), |value, _| [2, 2, 10].into_iter().fold(value, wrap));
    let file = [2, 5, 1].into_iter().fold(value, wrap);
    on_a_small_stack(move || {
        let outcome = Engine::new(Config::default()).load(&file, Format::GraphDef, &Budget::new(MEMORY));
        assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::BadModel));
    });
}

#[test]
fn a_chain_of_a_hundred_thousand_nodes_runs() {
    const LINKS: i32 = 100_000;
    on_a_small_stack(|| {
        let name = |link: i32| if link == 0 { "x".into() } else { format!("n{link}") };
        let mut nodes: Vec<_> = (1..=LINKS).map(|link| node(&name(link), "AddV2", &[&name(link - 1), "one"])).collect();
        nodes.extend([constant("one", &[], &[1]), node("y", "Identity", &[&name(LINKS)])]);
        assert_eq!(run(&mut open(nodes, vec![], Limits::default(), MUCH_MEMORY).unwrap(), 5).unwrap(), [LINKS + 5]);
    });
}
