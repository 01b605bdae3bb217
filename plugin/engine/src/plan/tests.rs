//! Each rewrite against the graph that it started from, whose operators face LiteRT in the fixtures.

use super::*;
use crate::graph::Builder;
use crate::ops::*;
use crate::{Budget, Config, DType, tensor::Arena};

fn context(threads: usize) -> Context {
    Config { threads, ..Config::default() }.context(Arena::pooled(Budget::new(1 << 30)), None)
}

fn floats(shape: &[usize]) -> Tensor {
    let seed: usize = shape.iter().sum();
    context(1).arena.collect(shape, (seed..).map(|at| (at * at % 101) as f32 / 101.0 - 0.5)).unwrap()
}

/// Compiles the graph and compares it with itself uncompiled. Returns the operators of its profile, one row a step.
fn steps(inputs: &[Tensor], build: impl Fn(&mut Builder, &[Wire]) -> Wire) -> Vec<String> {
    let graph = || {
        let mut builder = Builder::default();
        let wires: Vec<_> = inputs.iter().map(|_| builder.input()).collect();
        let output = build(&mut builder, &wires);
        let mut graph = builder.finish(vec![output]);
        for (at, node) in graph.nodes.iter_mut().enumerate() {
            node.origin = crate::graph::Origin { name: at.to_string(), operator: at.to_string() }.into();
        }
        graph
    };
    let run =
        |cx: &mut Context, graph: &Graph| match cx.run(graph, inputs.iter().cloned().map(Value::from)).unwrap().pop() {
            Some(Value::Tensor(tensor)) => cast(cx, &tensor, DType::F32).unwrap(),
            other => panic!("{other:?}"),
        };
    let (expected, mut compiled, cx) = (run(&mut context(1), &graph()), graph(), &mut context(2));
    compile(cx, &mut compiled).unwrap();
    cx.profile = Some(Default::default());
    for _ in 0..2 {
        let got = run(cx, &compiled);
        assert_eq!(got.shape(), expected.shape());
        for (got, expected) in got.as_slice::<f32>().unwrap().iter().zip(expected.as_slice::<f32>().unwrap()) {
            assert!((got - expected).abs() < 1e-5, "{got} is not {expected}");
        }
    }
    cx.profile.take().unwrap().layers.into_iter().map(|layer| layer.operator).collect()
}

fn conv(builder: &mut Builder, x: Wire, layer: Layer, shape: [usize; 4]) -> Wire {
    let channels = if layer == Layer::Depthwise { shape[2] } else { shape[3] };
    let inputs = [x, builder.constant(floats(&shape)), builder.constant(floats(&[channels]))];
    builder.add(Conv::new(layer, Order::Hwio, Sliding { padding: Padding::Same, ..Sliding::POINTWISE }), &inputs)
}

#[test]
fn a_block_takes_in_scaling_and_a_padded_residual() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let dense = Layer::Image { groups: Some(1) };
        let wide = conv(builder, inputs[0], dense, [1, 1, 5, 24]);
        let wide = conv(builder, wide, Layer::Depthwise, [1, 1, 24, 1]);
        let wide = conv(builder, wide, Layer::Depthwise, [3, 3, 24, 1]);
        let margins = builder.integers(&[0, 0, 0, 0, 0, 0, 0, 7]);
        let residual = builder.add(Pad::Constant, &[inputs[0], margins]);
        let narrow = conv(builder, wide, dense, [1, 1, 24, 12]);
        builder.binary(Binary::Add, residual, narrow)
    };
    assert_eq!(steps(&[floats(&[2, 70, 60, 5])], build), ["0+2+4"]);
    assert_eq!(steps(&[floats(&[1, 7, 6, 5])], build), ["0", "2", "4"]);
}

#[test]
fn a_padded_residual_can_still_broadcast() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let margins = builder.integers(&[0, 0, 0, 0, 0, 0, 0, 2]);
        let residual = builder.add(Pad::Constant, &[inputs[1], margins]);
        let layer = conv(builder, inputs[0], Layer::Image { groups: Some(1) }, [1, 1, 2, 5]);
        builder.binary(Binary::Add, layer, residual)
    };
    assert_eq!(steps(&[floats(&[1, 4, 4, 2]), floats(&[1, 1, 4, 3])], build), ["1"]);
}

#[test]
fn setting_a_row_is_one_step_and_leaves_a_shared_list_alone() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let [one, zero, all, zeros, alls] =
            [&[1][..], &[0], &[-1], &[0, 0], &[-1, -1]].map(|list| builder.integers(list));
        let [sizes, begin] = [(inputs[1], all), (inputs[2], zero)].map(|(number, rest)| {
            let number = builder.add(Reshape, &[number, one]);
            builder.concat(&[number, rest], 0)
        });
        let (head, tail) =
            (builder.add(Slice, &[inputs[0], zeros, sizes]), builder.add(Slice, &[inputs[0], begin, alls]));
        let list = builder.concat(&[head, inputs[3], tail], 0);
        builder.concat(&[list, inputs[0]], 0)
    };
    for [start, end] in [[0i64, 1], [4, 5], [1, 4], [3, 1], [-1, 5]] {
        let inputs = [floats(&[5, 3]), Tensor::scalar(start), Tensor::scalar(end), floats(&[1, 3])];
        assert_eq!(steps(&inputs, build), ["6", "7"]);
    }
}
