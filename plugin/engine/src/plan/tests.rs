//! Each rewrite against the graph that it started from.

use std::f32::consts::FRAC_1_SQRT_2;

use crate::graph::{Builder, Wire};
use crate::ops::*;
use crate::tensor::Tensor;
use crate::testing::{floats, steps};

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

/// Keras 3's spelling, whose centred values and variance are results too.
fn layer_norm(builder: &mut Builder, x: Wire, axis: i64) -> [Wire; 3] {
    let axes = builder.integers(&[axis]);
    let mean = |builder: &mut Builder, x| builder.add(Reduce { how: Reduction::Mean, keep_axes: true }, &[x, axes]);
    let centre = mean(builder, x);
    let centred = builder.binary(Binary::Sub, x, centre);
    let squares = builder.binary(Binary::SquaredDifference, x, centre);
    let variance = mean(builder, squares);
    let widened = builder.with_float(Binary::Add, variance, 1e-3);
    let (scale, gains) = (builder.unary(Unary::Rsqrt, widened), builder.constant(floats(&[20])));
    let scale = builder.binary(Binary::Mul, scale, gains);
    [builder.binary(Binary::Mul, centred, scale), centred, variance]
}

#[test]
fn a_layer_normalisation_is_one_step_where_it_runs_along_the_last_axis() {
    let along = |axis| {
        move |builder: &mut Builder, inputs: &[Wire]| {
            let results = layer_norm(builder, inputs[0], axis);
            builder.concat(&results[..if axis == 1 { 2 } else { 3 }], -1)
        }
    };
    assert_eq!(steps(&[floats(&[3, 70, 20])], along(2)), ["0+1+2+3+4+5+6+7", "8"]);
    assert_eq!(steps(&[floats(&[20])], along(-1)), ["0+1+2+3+4+5+6+7", "8"]);
    assert_eq!(steps(&[floats(&[3, 20, 20])], along(1)).len(), 9);
}

#[test]
fn arithmetic_runs_node_by_node_where_it_broadcasts_along_other_axes() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let sum = builder.binary(Binary::Add, inputs[0], inputs[1]);
        builder.unary(Unary::Tanh, sum)
    };
    for (shape, count) in [(&[][..], 1), (&[1, 1, 1, 16], 1), (&[2, 3, 1], 1), (&[3, 16], 2), (&[2, 1, 16], 2)] {
        assert_eq!(steps(&[floats(&[2, 3, 16]), floats(shape)], build).len(), count, "{shape:?}");
    }
}

#[test]
fn attention_is_one_step_with_its_transposes_and_mask() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let (queries, keys) =
            (builder.transpose(inputs[0], &[0, 2, 1, 3]), builder.transpose(inputs[1], &[0, 2, 3, 1]));
        let scores = builder.add(MatMul::default(), &[queries, keys]);
        let scores = builder.with_float(Binary::Div, scores, 3.0);
        let scores = builder.binary(Binary::Add, inputs[2], scores);
        let (weights, values) = (builder.add(Softmax { beta: 1.0 }, &[scores]), builder.unary(Unary::Neg, inputs[1]));
        let values = builder.transpose(values, &[0, 2, 1, 3]);
        let mixed = builder.add(MatMul::default(), &[weights, values]);
        builder.transpose(mixed, &[0, 2, 1, 3])
    };
    let count =
        |keys: &[usize], mask: &[usize]| steps(&[floats(&[2, 7, 3, 10]), floats(keys), floats(mask)], build).len();
    assert_eq!(count(&[2, 19, 3, 10], &[2, 1, 1, 19]), 2);
    assert_eq!(count(&[2, 19, 3, 10], &[7, 19]), 2);
    // Keys that all heads share, of which one transpose moves nothing, and a mask with one value for a query.
    assert_eq!(count(&[2, 19, 1, 10], &[7, 19]), 9);
    assert_eq!(count(&[2, 19, 3, 10], &[7, 1]), 10);
}

#[test]
fn a_long_attention_after_a_float_layer_keeps_its_digits() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let x = conv(builder, inputs[0], Layer::Image { groups: Some(1) }, [1, 1, 4, 8]);
        let scores = builder.add(MatMul { transpose_a: false, transpose_b: true }, &[x, x]);
        let weights = builder.add(Softmax { beta: 1.0 }, &[scores]);
        builder.add(MatMul::default(), &[weights, x])
    };
    assert_eq!(steps(&[floats(&[1, 1, 130, 4])], build), ["0", "1+2+3"]);
}

#[test]
fn attention_takes_plain_matrices_too() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let scores = builder.add(MatMul { transpose_a: false, transpose_b: true }, &[inputs[0], inputs[1]]);
        let weights = builder.add(Softmax { beta: 1.0 }, &[scores]);
        builder.add(MatMul::default(), &[weights, inputs[1]])
    };
    assert_eq!(steps(&[floats(&[3, 5, 9]), floats(&[3, 4, 9])], build), ["0+1+2"]);
}

#[test]
fn attention_is_one_step_where_its_products_have_three_axes() {
    let build = |scores_shape: [i64; 4]| {
        move |builder: &mut Builder, inputs: &[Wire]| {
            let [queries, keys, values] =
                [(0, [0, 2, 1, 3], [6, 7, 10]), (1, [0, 2, 3, 1], [6, 10, 19]), (1, [0, 2, 1, 3], [6, 19, 10])].map(
                    |(at, order, shape)| {
                        let heads = builder.transpose(inputs[at], &order);
                        builder.reshape(heads, &shape)
                    },
                );
            let scores = builder.add(MatMul::default(), &[queries, keys]);
            let scores = builder.reshape(scores, &scores_shape);
            let scores = builder.binary(Binary::Add, scores, inputs[2]);
            let weights = builder.add(Softmax { beta: 1.0 }, &[scores]);
            let weights = builder.reshape(weights, &[-1, 7, 19]);
            let mixed = builder.add(MatMul::default(), &[weights, values]);
            let mixed = builder.reshape(mixed, &[2, 3, 7, 10]);
            builder.transpose(mixed, &[0, 2, 1, 3])
        }
    };
    let count = |scores, mask: &[usize]| {
        steps(&[floats(&[2, 7, 3, 10]), floats(&[2, 19, 3, 10]), floats(mask)], build(scores)).len()
    };
    assert_eq!(count([2, 3, 7, 19], &[2, 1, 1, 19]), 1);
    assert_eq!(count([1, 6, 7, 19], &[6, 7, 19]), 1);
    // Masks that go by other groups than the heads, and a softmax along other rows.
    assert!(count([3, 2, 7, 19], &[3, 1, 1, 19]) > 1);
    assert!(count([2, 3, 19, 7], &[7]) > 1);
}

#[test]
fn a_layer_normalisation_is_one_step_where_its_means_drop_their_axes() {
    let build = |column: [i64; 3]| {
        move |builder: &mut Builder, inputs: &[Wire]| {
            let axes = builder.integers(&[0, 2]);
            let mean = builder.add(Reduce { how: Reduction::Mean, keep_axes: false }, &[inputs[0], axes]);
            let doubled = builder.with_float(Binary::Mul, mean, 2.0);
            let column = builder.reshape(doubled, &column);
            let centred = builder.binary(Binary::Sub, inputs[0], column);
            let flat = [centred, doubled, column].map(|x| builder.reshape(x, &[-1]));
            builder.concat(&flat, 0)
        }
    };
    assert_eq!(steps(&[floats(&[1, 20, 20])], build([1, 20, 1])).len(), 2);
    // Here the means run across a batch, and then along the rows.
    assert_eq!(steps(&[floats(&[2, 20, 20])], build([1, 20, 1])).len(), 4);
    assert_eq!(steps(&[floats(&[1, 20, 20])], build([1, 1, 20])).len(), 4);
}

#[test]
fn a_layer_takes_a_residual_with_a_further_axis_of_one() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let weights = builder.constant(floats(&[4, 6]));
        let y = builder.add(MatMul::default(), &[inputs[0], weights]);
        builder.binary(Binary::Add, y, inputs[1])
    };
    assert_eq!(steps(&[floats(&[5, 4]), floats(&[1, 5, 6])], build), ["0"]);
    assert_eq!(steps(&[floats(&[1, 5, 4]), floats(&[5, 6])], build), ["0"]);
}

#[test]
fn a_maximum_takes_in_padding_that_cannot_win() {
    let build = |value: f32| {
        move |builder: &mut Builder, inputs: &[Wire]| {
            let inputs =
                [inputs[0], builder.integers(&[0, 0, 1, 2, 1, 0, 0, 0]), builder.constant(Tensor::scalar(value))];
            let padded = builder.add(Pad::Constant, &inputs);
            builder.add(Pool::new(false, [3, 3], Sliding { stride: [2, 2], ..Sliding::POINTWISE }), &[padded])
        }
    };
    assert_eq!(steps(&[floats(&[1, 6, 7, 3])], build(f32::NEG_INFINITY)), ["1"]);
    assert_eq!(steps(&[floats(&[1, 6, 7, 3])], build(0.0)), ["0", "1"]);
}

#[test]
fn two_threads_take_a_small_depthwise_layer_with_the_next() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let wide = conv(builder, inputs[0], Layer::Image { groups: Some(1) }, [1, 1, 2, 64]);
        let wide = conv(builder, wide, Layer::Depthwise, [3, 3, 64, 1]);
        conv(builder, wide, Layer::Image { groups: Some(1) }, [1, 1, 64, 64])
    };
    assert_eq!(steps(&[floats(&[1, 8, 8, 2])], build), ["0", "1+2"]);
}

#[test]
fn transposes_around_planar_layers_cancel() {
    let build = |builder: &mut Builder, inputs: &[Wire]| {
        let planar_conv = |builder: &mut Builder, x, shape| {
            let x = builder.transpose(x, &[0, 2, 3, 1]);
            let y = conv(builder, x, Layer::Image { groups: Some(1) }, shape);
            builder.transpose(y, &[0, 3, 1, 2])
        };
        let (first, biases) = (planar_conv(builder, inputs[0], [3, 3, 2, 4]), builder.constant(floats(&[4, 1, 1])));
        let first = builder.binary(Binary::Add, first, biases);
        let (first, margins) = (builder.unary(Unary::RELU, first), builder.integers(&[0, 0, 0, 0, 1, 0, 0, 2]));
        let second = planar_conv(builder, first, [1, 1, 4, 4]);
        let sum = builder.binary(Binary::Add, second, first);
        let joined = builder.concat(&[sum, first], 1);
        let padded = builder.add(Pad::Constant, &[joined, margins]);
        let (last, axes) = (planar_conv(builder, padded, [1, 1, 8, 3]), builder.integers(&[-1, 2]));
        builder.add(Reduce { how: Reduction::Mean, keep_axes: false }, &[last, axes])
    };
    // The input's transpose, three layers, the join, the padding and the mean.
    assert_eq!(steps(&[floats(&[2, 2, 5, 6])], build), ["0", "1", "6", "9", "10", "12", "14"]);
}

#[test]
fn a_reduction_of_a_planar_tensor_keeps_its_order_of_axes() {
    for (axes, keep_axes) in [(&[0][..], false), (&[1], false), (&[2], false), (&[3, 0], false), (&[1, -1], true)] {
        steps(&[floats(&[2, 3, 4, 5])], |builder, inputs| {
            let inputs = [builder.transpose(inputs[0], &[0, 3, 1, 2]), builder.integers(axes)];
            builder.add(Reduce { how: Reduction::Max, keep_axes }, &inputs)
        });
    }
}

#[test]
fn a_layer_takes_in_a_prelu_that_is_a_choice() {
    let build = |test: Binary, edge: f32| {
        move |builder: &mut Builder, inputs: &[Wire]| {
            let x = conv(builder, inputs[0], Layer::Image { groups: Some(1) }, [1, 1, 2, 5]);
            let (condition, slopes) = (builder.with_float(test, x, edge), builder.constant(floats(&[5])));
            let scaled = builder.binary(Binary::Mul, slopes, x);
            let [a, b] = if test == Binary::Less { [scaled, x] } else { [x, scaled] };
            builder.add(Select::ByRow, &[condition, a, b])
        }
    };
    let count = |test, edge| steps(&[floats(&[1, 4, 4, 2])], build(test, edge)).len();
    assert_eq!([count(Binary::Greater, 0.0), count(Binary::Less, 0.0)], [1, 1]);
    assert_eq!([count(Binary::Greater, 0.1), count(Binary::LessEqual, 0.0)], [4, 4]);
}

#[test]
fn a_layer_takes_in_a_prelu_that_is_a_sum_of_halves() {
    let build = |inner: Unary| {
        move |builder: &mut Builder, inputs: &[Wire]| {
            let x = conv(builder, inputs[0], Layer::Image { groups: Some(1) }, [1, 1, 2, 5]);
            let (mirrored, factors) = (builder.unary(inner, x), builder.constant(floats(&[1, 1, 5])));
            let [above, below] = [x, mirrored].map(|half| builder.unary(Unary::RELU, half));
            let below = builder.binary(Binary::Mul, factors, below);
            builder.binary(Binary::Add, above, below)
        }
    };
    assert_eq!(steps(&[floats(&[1, 4, 4, 2])], build(Unary::Neg)), ["0"]);
    assert!(steps(&[floats(&[1, 4, 4, 2])], build(Unary::Abs)).len() > 1);
}

#[test]
fn tensorflows_spellings_of_gelu_are_one_function() {
    let exact = |factor: f32| {
        move |builder: &mut Builder, inputs: &[Wire]| {
            let (half, mirrored) =
                (builder.with_float(Binary::Mul, inputs[0], 0.5), builder.unary(Unary::Neg, inputs[0]));
            let scaled = builder.with_float(Binary::Mul, mirrored, factor);
            let gate = builder.unary(Unary::Erfc, scaled);
            builder.binary(Binary::Mul, half, gate)
        }
    };
    let approximate = |builder: &mut Builder, inputs: &[Wire]| {
        let cube = builder.with_float(Binary::Pow, inputs[0], 3.0);
        let cube = builder.with_float(Binary::Mul, cube, 0.044715);
        let sum = builder.binary(Binary::Add, inputs[0], cube);
        let sum = builder.with_float(Binary::Mul, sum, 0.797_884_6);
        let (curve, half) = (builder.unary(Unary::Tanh, sum), builder.with_float(Binary::Mul, inputs[0], 0.5));
        let gate = builder.with_float(Binary::Add, curve, 1.0);
        builder.binary(Binary::Mul, half, gate)
    };
    assert_eq!(steps(&[floats(&[3, 20])], exact(FRAC_1_SQRT_2)), ["4"]);
    assert!(steps(&[floats(&[3, 20])], exact(-FRAC_1_SQRT_2)).len() > 1);
    assert_eq!(steps(&[floats(&[3, 20])], approximate), ["7"]);
}

#[test]
fn small_powers_join_the_arithmetic_around_them() {
    for (exponent, count) in [(0.5, 2), (2.0, 1), (3.0, 1), (2.5, 2)] {
        let build = |builder: &mut Builder, inputs: &[Wire]| {
            let base = builder.unary(Unary::Abs, inputs[0]);
            builder.with_float(Binary::Pow, base, exponent)
        };
        assert_eq!(steps(&[floats(&[3, 20])], build).len(), count, "{exponent}");
    }
}
