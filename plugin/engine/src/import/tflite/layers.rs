//! The layers of a neural network: convolution, pooling, resizing and normalisation.

use std::rc::Rc;

use super::flat::Table;
use super::operator::{Operator, Wires, bounds, required};
use super::schema::{self, ActivationFunctionType, FullyConnectedOptionsWeightsFormat};
use crate::error::{Result, ensure, error};
use crate::graph::Wire;
use crate::info::Quantization;
use crate::ops::{
    Binary, Bitcast, Cast, Conv, Depth, Dequantize, Layer, LocalResponse, MatMul, Numerics, Order, Padding, Pool,
    Quantized, Reduction, Resize, Sliding, Softmax, Unary,
};
use crate::tensor::{DType, size, tvec};

pub(super) fn sliding(padding: schema::Padding, stride: [i32; 2], dilation: [i32; 2]) -> Result<Sliding> {
    let padding = match padding {
        schema::Padding::SAME => Padding::Same,
        schema::Padding::VALID => Padding::VALID,
        other => return Err(error!(Unsupported, "the padding numbered {}", other.0)),
    };
    let positive = stride.iter().chain(&dilation).all(|&step| step > 0);
    ensure!(positive, "stride {stride:?} and dilation {dilation:?} must be positive");
    Ok(Sliding {
        stride: stride.map(|step| step as usize),
        dilation: dilation.map(|step| step as usize),
        padding,
        may_overhang: true,
    })
}

/// Which inputs of the file's operator play which part.
struct Roles {
    x: usize,
    weights: usize,
    bias: usize,
    output_shape: Wire,
    /// Whether weights that are declared `uint8` are in truth `int8`.
    signed: bool,
}

const USUAL: Roles = Roles { x: 0, weights: 1, bias: 2, output_shape: Wire::ABSENT, signed: false };

/// Picks the arithmetic from the tensors' types. `arrange` gives the weights the shape that `conv` takes.
fn convolve(
    op: &mut Operator,
    mut conv: Conv,
    roles: Roles,
    activation: ActivationFunctionType,
    arrange: impl FnOnce(&mut Operator, Wire) -> Wire,
) -> Wires {
    let (input, mut filter, result) =
        (op.spec(roles.x)?.clone(), op.spec(roles.weights)?.clone(), op.result(0)?.clone());
    let (clamp, mut weights) = (bounds(activation)?, op.input(roles.weights)?);
    if filter.dtype == DType::U8 && (roles.signed || input.dtype == DType::F32) {
        // The first dynamic-range models called their signed weights uint8.
        let filter = Rc::make_mut(&mut filter);
        (weights, filter.dtype) = (op.add(Bitcast(DType::I8), &[weights]), DType::I8);
        filter.quantization.iter_mut().for_each(|known| known.zero_points.fill(0));
    }
    let bytes = filter
        .real_values()
        .filter(|known| filter.dtype.size() == 1 && known.zero_points.iter().all(|&zero| zero == known.zero_points[0]));
    let narrow_bias = op.spec(roles.bias).ok().is_none_or(|bias| bias.dtype == DType::I32);
    // Our dynamic-range kernel rounds as XNNPACK's does, and these layers never reach that one.
    let has_dynamic_kernel = conv.layer != Layer::Depthwise && !filter.is_sparse;
    match (bytes, input.byte_affine(), result.byte_affine()) {
        (Some(known), Some(from), Some(to)) if input.dtype == result.dtype && narrow_bias => {
            conv.numerics = Numerics::Quantized(Quantized {
                dtype: input.dtype,
                input: from,
                weight_scales: known.scales[..].into(),
                weight_zero_point: known.zero_points[0],
                output: to,
                clamp: op.stored_bounds(clamp)?,
            });
            let inputs =
                [op.input(roles.x)?, arrange(op, weights), op.optional(roles.bias)?, Wire::ABSENT, roles.output_shape];
            return Ok(tvec![op.add(conv, &inputs)]);
        }
        (Some(known), ..) if input.dtype == DType::F32 && known.zero_points[0] == 0 && has_dynamic_kernel => {
            conv.numerics = Numerics::Dynamic { scales: known.scales[..].into(), grid: None };
        }
        _ => {
            ensure!(
                filter.dtype.is_float() || filter.real_values().is_some(),
                Unsupported,
                "{} weights that have no scale",
                filter.dtype
            );
            weights = op.dequantize(weights, &filter);
        }
    }
    let bias = match (op.has(roles.bias), input.affine(), &filter.quantization) {
        (false, ..) => Wire::ABSENT,
        // An integer bias counts in units of the input's scale times the weights'.
        (true, Some(from), Some(known)) if op.spec(roles.bias)?.dtype.is_integer() => {
            let scales: Vec<f32> = known.scales.iter().map(|scale| scale * from.scale).collect();
            let stored = op.input(roles.bias)?;
            op.add(Dequantize(Quantization { zero_points: vec![0; scales.len()], scales, axis: 0 }), &[stored])
        }
        _ => op.real(roles.bias)?,
    };
    let inputs = [op.real(roles.x)?, arrange(op, weights), bias, Wire::ABSENT, roles.output_shape];
    let y = op.add(conv, &inputs);
    let y = op.clamp(y, clamp);
    op.store(y)
}

pub(super) fn conv(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_conv_2_doptions())?;
    let dilation = [options.dilation_h_factor(), options.dilation_w_factor()];
    let sliding = sliding(options.padding(), [options.stride_h(), options.stride_w()], dilation)?;
    let [.., per_group] = op.spec(1)?.dims::<4>()?;
    let groups = op.spec(0)?.shape.last().map_or(1, |channels| channels / per_group.max(1)).max(1);
    let conv = Conv::new(Layer::Image { groups: Some(groups) }, Order::Ohwi, sliding);
    convolve(op, conv, USUAL, options.fused_activation_function(), |_, weights| weights)
}

pub(super) fn depthwise_conv(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_depthwise_conv_2_doptions())?;
    let dilation = [options.dilation_h_factor(), options.dilation_w_factor()];
    let sliding = sliding(options.padding(), [options.stride_h(), options.stride_w()], dilation)?;
    let [_, height, width, outputs] = op.spec(1)?.dims()?;
    // Like LiteRT, trust the input's shape over the multiplier, which converters have been known to get wrong.
    let by_option = outputs / size(options.depth_multiplier())?.max(1);
    let channels = op.spec(0)?.dims().map_or(by_option, |[_, _, _, channels]| channels);
    ensure!(channels > 0 && outputs % channels == 0, "{outputs} filters do not divide among {channels} channels");
    let shape = [height, width, channels, outputs / channels].map(|len| len as i64);
    let conv = Conv::new(Layer::Depthwise, Order::Hwio, sliding);
    convolve(op, conv, USUAL, options.fused_activation_function(), |op, weights| op.reshape(weights, &shape))
}

pub(super) fn transposed_conv(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_transpose_conv_options())?;
    let sliding = sliding(options.padding(), [options.stride_h(), options.stride_w()], [1, 1])?;
    let roles = Roles { x: 2, bias: 3, output_shape: op.input(0)?, ..USUAL };
    convolve(
        op,
        Conv::new(Layer::Transposed, Order::Ohwi, sliding),
        roles,
        options.fused_activation_function(),
        |_, weights| weights,
    )
}

pub(super) fn fully_connected(op: &mut Operator) -> Wires {
    const QUANTIZATION_SPEC: usize = 5;
    let options = op.raw.builtin_options_as_fully_connected_options();
    if let Some(options) = options {
        ensure!(!Table::from(options._tab).has(QUANTIZATION_SPEC)?, Unsupported, "a quant_spec");
    }
    let conv = Conv::dense(Order::Ohwi, options.is_some_and(|options| options.keep_num_dims()));
    let activation = options.map(|options| options.fused_activation_function()).unwrap_or_default();
    match options.map(|options| options.weights_format()).unwrap_or_default() {
        FullyConnectedOptionsWeightsFormat::DEFAULT => match op.nibbles(1)? {
            Some(weights)
                if weights.suit_a_layer()
                    && op.spec(0)?.dtype == DType::F32
                    && op.spec(2).ok().is_none_or(|bias| bias.dtype == DType::F32) =>
            {
                let (x, bias) = (op.input(0)?, op.optional(2)?);
                let y = weights.multiply(op, conv, x, bias);
                let y = op.clamp(y, bounds(activation)?);
                op.store(y)
            }
            _ => convolve(op, conv, USUAL, activation, |_, weights| weights),
        },
        FullyConnectedOptionsWeightsFormat::SHUFFLED4x16INT8 => {
            let [outputs, inputs] = op.spec(1)?.dims()?.map(|len| len as i64);
            let mut results = convolve(op, conv, Roles { signed: true, ..USUAL }, activation, |op, weights| {
                let blocks = op.reshape(weights, &[outputs / 4, inputs / 16, 4, 16]);
                let rows = op.transpose(blocks, &[0, 2, 1, 3]);
                op.reshape(rows, &[outputs, inputs])
            })?;
            // The second output is scratch space.
            results.push(Wire::ABSENT);
            Ok(results)
        }
        other => Err(error!(Unsupported, "the weights format numbered {}", other.0)),
    }
}

pub(super) fn batch_matmul(op: &mut Operator) -> Wires {
    let options = op.raw.builtin_options_as_batch_mat_mul_options();
    let (transpose_a, transpose_b) = options.map_or((false, false), |options| (options.adj_x(), options.adj_y()));
    let right = op.input(1)?;
    if op.result(0)?.dtype == DType::I32 {
        // The plain sums of the stored values.
        let factors = [op.input(0)?, right].map(|factor| op.add(Cast(DType::I32), &[factor]));
        return Ok(tvec![op.add(MatMul { transpose_a, transpose_b }, &factors)]);
    }
    if !transpose_a && op.graph.constant(right).is_some_and(|weights| weights.rank() == 2) {
        let conv = Conv::dense(if transpose_b { Order::Ohwi } else { Order::Hwio }, true);
        return convolve(op, conv, USUAL, ActivationFunctionType::NONE, |_, weights| weights);
    }
    op.through_reals(MatMul { transpose_a, transpose_b })
}

pub(super) fn conv_3d(op: &mut Operator, transposed: bool) -> Wires {
    let options = required(op.raw.builtin_options_as_conv_3_doptions())?;
    let dilation = [options.dilation_h_factor(), options.dilation_w_factor()];
    let sliding = sliding(options.padding(), [options.stride_h(), options.stride_w()], dilation)?;
    let depth = Depth {
        stride: size(options.stride_d())?,
        dilation: size(options.dilation_d_factor())?,
        same: sliding.padding == Padding::Same,
    };
    let y = if transposed {
        let (inputs, bias) = ([op.input(2)?, op.input(1)?, op.input(0)?], op.optional(3)?);
        op.transposed_conv_3d(inputs, bias, sliding, depth)
    } else {
        let (inputs, bias) = ([op.input(0)?, op.input(1)?], op.optional(2)?);
        op.conv_3d(inputs, bias, sliding, depth)
    };
    Ok(tvec![op.clamp(y, bounds(options.fused_activation_function())?)])
}

fn pool_of(op: &Operator, average: bool) -> Result<(Pool, ActivationFunctionType)> {
    let options = required(op.raw.builtin_options_as_pool_2_doptions())?;
    let sliding = sliding(options.padding(), [options.stride_h(), options.stride_w()], [1, 1])?;
    let window = [size(options.filter_height())?, size(options.filter_width())?];
    Ok((Pool::new(average, window, sliding), options.fused_activation_function()))
}

pub(super) fn pool(op: &mut Operator, average: bool) -> Wires {
    let (pool, activation) = pool_of(op, average)?;
    op.direct(Pool { clamp: op.stored_bounds(bounds(activation)?)?, ..pool })
}

pub(super) fn l2_pool(op: &mut Operator) -> Wires {
    let ((pool, activation), x) = (pool_of(op, true)?, op.real(0)?);
    let squares = op.unary(Unary::Square, x);
    let mean = op.add(pool, &[squares]);
    let y = op.unary(Unary::Sqrt, mean);
    let y = op.clamp(y, bounds(activation)?);
    op.store(y)
}

pub(super) fn resize(op: &mut Operator, nearest: bool) -> Wires {
    let bilinear = op
        .raw
        .builtin_options_as_resize_bilinear_options()
        .map(|options| (options.align_corners(), options.half_pixel_centers()));
    let other = op
        .raw
        .builtin_options_as_resize_nearest_neighbor_options()
        .map(|options| (options.align_corners(), options.half_pixel_centers()));
    let (align_corners, half_pixel_centers) = bilinear.or(other).unwrap_or_default();
    op.direct(Resize { nearest, align_corners, half_pixel_centers })
}

pub(super) fn softmax(op: &mut Operator) -> Wires {
    op.through_reals(Softmax {
        beta: op.raw.builtin_options_as_softmax_options().map_or(0.0, |options| options.beta()),
    })
}

pub(super) fn log_softmax(op: &mut Operator) -> Wires {
    let x = op.real(0)?;
    let y = op.log_softmax(x);
    op.store(y)
}

pub(super) fn l2_normalize(op: &mut Operator) -> Wires {
    const MIN_NORM: f32 = 1e-6;
    let x = op.real(0)?;
    let squares = op.unary(Unary::Square, x);
    let total = op.reduce(Reduction::Sum, squares, &[-1]);
    let norm = op.unary(Unary::Sqrt, total);
    let norm = op.with_float(Binary::Max, norm, MIN_NORM);
    let y = op.binary(Binary::Div, x, norm);
    op.store(y)
}

pub(super) fn local_response(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_local_response_normalization_options())?;
    op.through_reals(LocalResponse {
        radius: size(options.radius())?,
        bias: options.bias(),
        alpha: options.alpha(),
        beta: options.beta(),
    })
}
