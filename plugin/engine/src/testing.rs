//! Runs a graph as a session would, and holds it to the same graph run plainly, node by node.

use crate::executor::Context;
use crate::graph::{Builder, Graph, Origin, Value, Wire};
use crate::ops::{Inputs, cast};
use crate::tensor::{Arena, Tensor};
use crate::{Budget, Config, DType, plan};

pub fn context(threads: usize) -> Context {
    Context::new(&Config { threads, ..Config::default() }, Arena::pooled(Budget::new(1 << 30)), None)
}

pub fn floats(shape: &[usize]) -> Tensor {
    let seed: usize = shape.iter().sum();
    context(1).arena.collect(shape, (seed..).map(|at| (at * at % 101) as f32 / 101.0 - 0.5)).unwrap()
}

/// Each node is named after its position.
pub fn graph(inputs: usize, build: impl FnOnce(&mut Builder, &[Wire]) -> Vec<Wire>) -> Graph {
    let mut builder = Builder::default();
    let wires: Vec<_> = (0..inputs).map(|_| builder.input()).collect();
    let outputs = build(&mut builder, &wires);
    let mut graph = builder.finish(outputs);
    for (at, node) in graph.nodes.iter_mut().enumerate() {
        node.origin = Origin { name: at.to_string(), operator: at.to_string() }.into();
    }
    graph
}

/// Without rewrites or a schedule. The operators themselves face LiteRT and TensorFlow in the fixtures.
fn plainly(graph: &Graph, inputs: &[Tensor]) -> Tensor {
    let (cx, mut values) = (&mut context(1), vec![Value::Absent; graph.constants.len()]);
    graph.inputs.iter().zip(inputs).for_each(|(wire, input)| values[wire.0] = input.clone().into());
    for node in &graph.nodes {
        let outputs = cx.eval(node, &mut Inputs::new(node, &graph.constants, &mut values)).unwrap();
        node.outputs.iter().zip(outputs).for_each(|(wire, value)| values[wire.0] = value);
    }
    cast(cx, graph.results(&values)[0].tensor().unwrap(), DType::F32).unwrap()
}

/// Compiles the graph, runs it twice on each set of inputs, and checks the answers. Returns the operators of the
/// second runs' profile, which has a row for each node that moves or computes anything.
pub fn steps_for(cases: &[&[Tensor]], build: impl Fn(&mut Builder, &[Wire]) -> Wire) -> Vec<String> {
    let [plain, mut compiled] = [(); 2].map(|()| graph(cases[0].len(), |builder, wires| vec![build(builder, wires)]));
    let cx = &mut context(2);
    plan::simplify(cx, &mut compiled, &[]).unwrap();
    let _weights = plan::compile_alone(cx, &mut compiled).unwrap();
    for (run, inputs) in cases.iter().chain(cases).enumerate() {
        if run == cases.len() {
            cx.profile = Some(Default::default());
        }
        let (expected, got) =
            (plainly(&plain, inputs), cx.run(&compiled, inputs.iter().cloned().map(Value::from)).unwrap());
        let got = cast(cx, got[0].tensor().unwrap(), DType::F32).unwrap();
        assert_eq!(got.shape(), expected.shape());
        for (got, expected) in got.as_slice::<f32>().unwrap().iter().zip(expected.as_slice::<f32>().unwrap()) {
            assert!((got - expected).abs() < 1e-5, "{got} is not {expected}");
        }
    }
    cx.profile.take().unwrap().layers.into_iter().map(|layer| layer.operator).collect()
}

pub fn steps(inputs: &[Tensor], build: impl Fn(&mut Builder, &[Wire]) -> Wire) -> Vec<String> {
    steps_for(&[inputs], build)
}
