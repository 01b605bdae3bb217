//! Schedules against plain evaluation, and what they do with memory.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::graph::{Builder, Value, Wire};
use crate::ops::*;
use crate::tensor::Tensor;
use crate::testing::{context, floats, graph, steps, steps_for};
use crate::{DType, plan};

/// A node on square matrices. The kinds are views, copies, updates in place, and one that needs real values.
fn node(builder: &mut Builder, kind: usize, [a, b]: [Wire; 2]) -> Wire {
    match kind {
        0 => builder.binary(Binary::Sub, a, b),
        1 => builder.unary(Unary::Tanh, a),
        2 => builder.transpose(a, &[1, 0]),
        3 => {
            let shape = builder.add(Measure::Shape(DType::I32), &[b]);
            let flat = builder.reshape(a, &[-1]);
            builder.add(Reshape, &[flat, shape])
        }
        4 => {
            let inputs = [a, builder.slice(b, &[1, 0], &[1, -1]), builder.integers(&[0, 0])];
            builder.add(UpdateSlice, &inputs)
        }
        5 => {
            let parts = [builder.slice(a, &[1, 0], &[-1, -1]), builder.slice(b, &[0, 0], &[1, -1])];
            builder.concat(&parts, 0)
        }
        6 => builder.add(RoundRows { asymmetric: false }, &[a]),
        _ => builder.unary(Unary::Sin, a),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn any_graph_gives_the_plain_answer_for_each_shape(nodes in prop::collection::vec((0..8usize, 0..4usize, 0..30usize), 1..30)) {
        let cases = [2, 5, 70].map(|side| [floats(&[side, side]), floats(&[1, side * side]).reshape(&[side, side]).unwrap()]);
        steps_for(&cases.each_ref().map(|case| &case[..]), |builder, inputs| {
            let mut wires = inputs.to_vec();
            for &(kind, a, b) in &nodes {
                let operands = [a, b].map(|back| wires[wires.len() - 1 - back % wires.len()]);
                wires.push(node(builder, kind, operands));
            }
            builder.concat(&[wires[wires.len() - 1], wires[wires.len() / 2]], 1)
        });
    }
}

#[test]
fn arithmetic_on_shapes_leaves_no_step() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let shape = builder.add(Measure::Shape(DType::I64), &[inputs[0]]);
        let inputs = [inputs[0], builder.reduce(Reduction::Product, shape, &[0])];
        let flat = builder.add(Reshape, &inputs);
        builder.unary(Unary::Neg, flat)
    };
    assert_eq!(steps_for(&[&[floats(&[2, 3])], &[floats(&[4, 1, 5])]], build), ["3"]);
}

#[test]
fn a_shape_that_depends_on_data_gets_a_part_for_each_length() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let (doubled, start) = (builder.with_float(Binary::Mul, inputs[0], 2.0), builder.integers(&[0]));
        let head = builder.add(Slice, &[doubled, start, inputs[1]]);
        let joined = builder.concat(&[head, doubled], 0);
        builder.unary(Unary::Abs, joined)
    };
    let cases: Vec<_> = (0..40i64).map(|len| [floats(&[50]), Tensor::vector(&[len])]).collect();
    steps_for(&cases.iter().map(|case| &case[..]).collect::<Vec<_>>(), build);
}

/// Multiplies by 0.999 as often as its limit says.
fn decay(builder: &mut Builder, x: Wire, limit: Wire) -> Wire {
    let condition = graph(3, |builder, inputs| vec![builder.binary(Binary::Less, inputs[0], inputs[2])]);
    let body = graph(3, |builder, inputs| {
        let one = builder.integer(1);
        vec![builder.binary(Binary::Add, inputs[0], one), builder.with_float(Binary::Mul, inputs[1], 0.999)]
    });
    let zero = builder.integer(0);
    builder.add_many(While([condition, body]), &[zero, x, limit], 3)[1]
}

#[test]
fn a_loop_is_unrolled_only_if_it_is_short_and_its_count_is_known() {
    let rows = |turns: i64| {
        steps(&[floats(&[3])], |builder, inputs| {
            let limit = builder.integer(turns);
            decay(builder, inputs[0], limit)
        })
    };
    assert_eq!(rows(20), ["1"]);
    assert_eq!(rows(5000), ["0", "1"]);
    let given = [floats(&[3]), Tensor::scalar(20i64)];
    assert_eq!(steps(&given, |builder, inputs| decay(builder, inputs[0], inputs[1])), ["0", "1"]);
}

#[test]
fn an_input_is_updated_in_place_unless_the_caller_keeps_it() {
    let (cx, mut graph) = (&mut context(1), graph(3, |builder, inputs| vec![builder.add(UpdateSlice, inputs)]));
    plan::compile_alone(cx, &mut graph).unwrap();
    let mut update = |cache: Tensor, at: i32| {
        let inputs = [cache, Tensor::vector(&[at as f32]), Tensor::vector(&[at])];
        cx.run(&graph, inputs.map(Value::from)).unwrap()[0].tensor().unwrap().clone()
    };
    let first = update(Tensor::vector(&[9f32; 4]), 1);
    let address = first.bytes().as_ptr();
    let second = update(first, 2);
    assert_eq!(second.bytes().as_ptr(), address);
    let third = update(second.clone(), 7);
    assert_eq!(
        (second.as_slice().unwrap(), third.as_slice().unwrap()),
        (&[9f32, 1., 2., 9.][..], &[9f32, 1., 2., 7.][..])
    );
}

#[test]
fn a_chain_takes_turns_on_one_slab() {
    let chain = |builder: &mut Builder, inputs: &[Wire]| vec![(0..20).fold(inputs[0], |x, _| builder.concat(&[x], 0))];
    let (cx, mut graph) = (&mut context(1), graph(1, chain));
    plan::compile_alone(cx, &mut graph).unwrap();
    cx.run(&graph, [floats(&[1024]).into()]).unwrap();
    assert_eq!(cx.arena.held(), 3 * 4096);
}
