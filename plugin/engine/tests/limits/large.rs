//! Operators on more elements than a fixture can hold, against naive references.

use std::cmp::Reverse;

use super::*;

/// Scattered over a range of `modulus`.
fn scattered(len: i32, modulus: i32) -> Vec<i32> {
    (0..len).map(|at| (at.wrapping_mul(at).wrapping_mul(48_271) ^ at).rem_euclid(modulus) - modulus / 2).collect()
}

fn run_on(nodes: Vec<NodeDef>, x: &[i32], output: &str) -> Vec<i32> {
    let mut session = open(nodes, vec![], Limits::default(), MEMORY).unwrap();
    session.fetch(output).unwrap();
    session.feed("x", DType::I32, &[x.len()], bytemuck::cast_slice(x)).unwrap();
    session.run().unwrap();
    session.output(output).unwrap().as_slice().unwrap().into()
}

#[test]
fn a_long_row_is_sorted_in_blocks_and_merged() {
    let x = scattered(150_000, 5000);
    let mut expected: Vec<i32> = (0..x.len() as i32).collect();
    expected.sort_by_key(|&at| Reverse(x[at as usize]));
    for k in [7, 70_000, 150_000] {
        let nodes = vec![constant("k", &[], &[k]), node("y", "TopKV2", &["x", "k"])];
        assert!(run_on(nodes, &x, "y:1") == expected[..k as usize], "k = {k}");
    }
}

#[test]
fn the_difference_of_long_lists_takes_little_memory() {
    let (x, others) = (scattered(100_000, 400_000), (0..100_000).collect::<Vec<_>>());
    let nodes = vec![constant("others", &[100_000], &others), node("y", "ListDiff", &["x", "others"])];
    let expected: Vec<i32> = x.iter().copied().filter(|value| !(0..100_000).contains(value)).collect();
    assert!(run_on(nodes, &x, "y") == expected);
}

#[test]
fn elementwise_work_carries_on_across_blocks() {
    let x = scattered(150_000, 1 << 20);
    let with_five = |op: &str| vec![constant("five", &[], &[5]), node("y", op, &["five", "x"])];
    let each = |function: fn(i32) -> i32| x.iter().copied().map(function).collect::<Vec<_>>();
    assert!(run_on(with_five("BitwiseXor"), &x, "y") == each(|x| 5 ^ x));
    assert!(run_on(with_five("Sub"), &x, "y") == each(|x| 5 - x));
    let sum = vec![constant("axes", &[1], &[0]), node("y", "Sum", &["x", "axes"])];
    assert_eq!(run_on(sum, &x, "y"), [x.iter().fold(0i32, |sum, &x| sum.wrapping_add(x))]);
}

#[test]
fn sessions_of_one_model_draw_different_numbers_without_a_seed() {
    let draw = with(node("y", "RandomUniformInt", &["shape", "low", "high"]), "Tout", Value::Type(INT32));
    let nodes =
        vec![constant("shape", &[1], &[8]), constant("low", &[], &[0]), constant("high", &[], &[1 << 30]), draw];
    let (engine, budget) = (Engine::new(Config::default()), Budget::new(MEMORY));
    let model = engine.load(&graph(nodes, vec![]), Format::GraphDef, &budget).unwrap();
    let [first, second] = [(); 2].map(|()| {
        let mut session = engine.session(&model, &budget, SessionOptions::default()).unwrap();
        [run(&mut session, 0).unwrap(), run(&mut session, 0).unwrap()]
    });
    assert!(first[0] != first[1] && first[0] != second[0], "{first:?} {second:?}");
}

#[test]
fn a_large_model_runs_in_little_more_memory_than_its_file() {
    let floats = |len| scattered(len, 16).into_iter().map(|value| value as f32).collect::<Vec<_>>();
    let (x, weights) = (floats(1024), floats(4 << 20));
    let (engine, budget) = (Engine::new(Config::default()), Budget::new(18 << 20));
    let model = engine.load(&lite::dense(1024, &weights), Format::TensorFlowLite, &budget).unwrap();
    let mut session = engine.session(&model, &budget, SessionOptions::default()).unwrap();
    session.feed_bytes("x", bytemuck::cast_slice(&x)).unwrap();
    let expected: Vec<f32> = weights.chunks(1024).map(|row| row.iter().zip(&x).map(|(w, x)| w * x).sum()).collect();
    for _ in 0..2 {
        session.run().unwrap();
        assert!(session.output("y").unwrap().as_slice::<f32>().unwrap() == expected);
    }
}
