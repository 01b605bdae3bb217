//! Quantised models. An integer operator is imported as its float one between a dequantisation and a quantisation,
//! which is how the QDQ form writes it. The same rules then bring both back to 8 bits.

use std::rc::Rc;

use super::facts::{self, Fact};
use super::math;
use super::operator::signed;
use super::prelude::*;
use crate::info::Quantization;

/// The parameters, if they are constants for the whole tensor or along one axis.
fn known(op: &Operator, [x, scale, zero]: [Wire; 3], along: i64) -> Result<Option<Quantization>> {
    let Some(scales) = op.known(scale).filter(|scales| scales.dtype() == DType::F32 && scales.rank() <= 1) else {
        return Ok(None);
    };
    let zeros = op.known(zero).filter(|zeros| zeros.len() == scales.len() && zeros.dtype() != DType::U32);
    let axis = if scales.len() == 1 { Some(0) } else { op.fact(x).rank().and_then(|rank| axis(along, rank).ok()) };
    let is_plain = op.int("block_size", 0) == 0 && op.scope.is_some() && (zeros.is_some() || zero == Wire::ABSENT);
    let (Some(axis), Some(scope), true) = (axis, op.scope, is_plain) else { return Ok(None) };
    // With the copies that a layer makes.
    scope.charge(scales.len() * 32)?;
    let zero_points = zeros
        .map_or(Ok(vec![0; scales.len()]), |zeros| zeros.integers().map(|all| all.map(|zero| zero as i32).collect()))?;
    let scales = scales.as_slice::<f32>()?;
    Ok(scales.iter().all(|scale| scale.is_normal() && *scale > 0.0).then(|| Quantization {
        scales: scales.into(),
        zero_points,
        axis,
    }))
}

/// A scale or a zero point, as floats that broadcast to `x`.
fn spread(op: &Operator, parameter: Wire, x: Wire, along: i64) -> Result<Wire> {
    let (values, block) = (op.cast(parameter, DType::F32), op.int("block_size", 0));
    Ok(match op.shape(parameter)? {
        shape if volume(&shape)? == 1 => op.reshape(values, &[]),
        _ if block > 0 => op.gather(values, op.div(op.count_to(op.len(x, along)?), op.integer(block)), along),
        shape if shape.len() > 1 => values,
        _ => (axis(along, op.rank(x)?)? + 1..op.rank(x)?).fold(values, |values, _| op.unsqueeze(values, -1)),
    })
}

/// As floats, less the zero point.
fn centred(op: &Operator, x: Wire, zero: Wire, along: i64) -> Result<Wire> {
    let values = op.cast(x, DType::F32);
    Ok(if zero == Wire::ABSENT { values } else { op.sub(values, spread(op, zero, x, along)?) })
}

/// The cast changes nothing, but tells rules the type of the bytes.
pub(super) fn dequantized(op: &Operator, x: Wire, known: Rc<Quantization>) -> Wire {
    let typed = op.fact(x).dtype.map_or(x, |dtype| op.apply(Cast(dtype), &[x]));
    op.apply(Dequantize(Quantization::clone(&known)), &[typed])
}

fn real(op: &Operator, operands @ [x, ..]: [Wire; 3], along: i64) -> Result<Wire> {
    let has_kernel =
        op.fact(x).dtype.is_some_and(|dtype| matches!(dtype, DType::U8 | DType::I8 | DType::I16 | DType::I32));
    let fact = Fact::new(Some(DType::F32), op.fact(x).shape);
    let Some(known) = known(op, operands, along)?.filter(|_| has_kernel).map(Rc::new) else {
        let y = op.compose(operands, move |op, [x, scale, zero]| {
            Ok(op.mul(centred(op, x, zero, along)?, spread(op, scale, x, along)?))
        });
        return Ok(op.note(y?, fact));
    };
    let y = match known.uniform() {
        Some(_) => op.pointwise([x], |[x]| Ok(dequantized(op, x, known.clone())))?,
        None => dequantized(op, x, known.clone()),
    };
    Ok(op.note(y, Fact { stored: Some((x, known)), ..fact }))
}

fn stored(op: &Operator, operands @ [x, _, zero]: [Wire; 3], along: i64, default: DType) -> Result<Wire> {
    let dtype = if zero == Wire::ABSENT { default } else { op.dtype(zero)? };
    let has_kernel = dtype.size() == 1 && op.fact(x).dtype == Some(DType::F32);
    let y = match known(op, operands, along)?.filter(|known| has_kernel && known.uniform().is_some()) {
        Some(known) if op.known(x).is_none() => op.pointwise([x], |[x]| Ok(op.apply(Quantize(known, dtype), &[x])))?,
        _ => op.compose(operands, move |op, [x, scale, zero]| {
            let steps = op.unary(Unary::Round, op.div(op.cast(x, DType::F32), spread(op, scale, x, along)?));
            Ok(op.cast(if zero == Wire::ABSENT { steps } else { op.add(steps, spread(op, zero, x, along)?) }, dtype))
        })?,
    };
    Ok(op.note(y, Fact::new(Some(dtype), op.fact(x).shape)))
}

pub(super) fn dequantize(op: &Operator) -> Wires {
    op.dtype_named("output_dtype")?;
    let [x, scale] = op.first()?;
    one(real(op, [x, scale, op.optional(2)], op.int("axis", 1))?)
}

pub(super) fn quantize(op: &Operator) -> Wires {
    let ([x, scale], dtype) = (op.first()?, op.dtype_named("output_dtype")?.unwrap_or(DType::U8));
    one(stored(op, [x, scale, op.optional(2)], op.int("axis", 1), dtype)?)
}

/// `(bytes, scale, zero point)`
fn quantized_now(op: &Operator, x: Wire) -> TVec<Wire> {
    let results = op.apply_many(QuantizeDynamically, &[x], 3);
    op.note(results[0], Fact::new(Some(DType::U8), op.fact(x).shape));
    op.note(results[1], Fact::new(Some(DType::F32), Some(tvec![])));
    op.note(results[2], Fact::new(Some(DType::U8), Some(tvec![])));
    results
}

pub(super) fn quantize_dynamically(op: &Operator) -> Wires {
    let x = op.input(0)?;
    let view = op.view(x);
    let mut results = quantized_now(op, view.wire);
    results[0] = op.note(view.result(op, results[0]), Fact::new(Some(DType::U8), op.fact(x).shape));
    Ok(results)
}

/// `(a, b, zero point of a?, zero point of b?)`, scaled to floats.
pub(super) fn scaled_product(op: &Operator, operands: [Wire; 4], [of_a, of_b]: [Wire; 2], bias: Wire) -> Wire {
    op.add(op.mul(op.apply(Cast(DType::F32), &[op.apply(IntegerProduct, &operands)]), op.mul(of_a, of_b)), bias)
}

/// A product of floats with 8-bit weights.
pub(super) fn dynamic_product(op: &Operator) -> Wires {
    let ([x, weights, scale], [.., zero, bias]) = (op.first()?, op.optionals::<5>());
    let x = quantized_now(op, x);
    one(scaled_product(op, [x[0], weights, x[2], zero], [x[1], scale], bias))
}

pub(super) fn product_to_floats(op: &Operator) -> Wires {
    let ([a, b, of_a, of_b], [.., zero_a, zero_b, bias]) = (op.first()?, op.optionals::<7>());
    one(op.note_type(scaled_product(op, [a, b, zero_a, zero_b], [of_a, of_b], bias), DType::F32))
}

/// The sums are made in `float32`, which is exact up to 2^24.
pub(super) fn integer_conv(op: &Operator) -> Wires {
    let ([x, weights], [.., zero, weight_zero]) = (op.first()?, op.optionals::<4>());
    let x = op.note(op.pointwise([x], |[x]| centred(op, x, zero, 1))?, Fact::new(Some(DType::F32), op.fact(x).shape));
    let weights = op.note(centred(op, weights, weight_zero, 0)?, Fact::new(Some(DType::F32), op.fact(weights).shape));
    let y = super::convolution::conv(&op.with_inputs(&[x, weights]))?[0];
    one(op.note_type(op.pointwise([y], |[y]| Ok(op.cast(op.unary(Unary::Round, y), DType::I32)))?, DType::I32))
}

/// The three inputs from `start` on, as floats.
fn real_input(op: &Operator, start: usize, along: i64) -> Result<Wire> {
    real(op, [op.input(start)?, op.input(start + 1)?, op.optional(start + 2)], along)
}

/// Runs a float operator, and quantises its result with the two inputs from `start` on.
fn through_reals(
    op: &Operator,
    inputs: &[Wire],
    start: usize,
    infer: fn(&Operator) -> Fact,
    import: fn(&Operator) -> Wires,
) -> Wires {
    let y = op.on(inputs, 1, import)?[0];
    op.note(y, infer(&op.with_inputs(inputs)));
    let like = if op.node.operator.ends_with("Concat") { op.input(2)? } else { op.input(0)? };
    one(stored(op, [y, op.input(start)?, op.optional(start + 1)], 1, op.dtype(like)?)?)
}

/// An integer bias counts in units of the input's scale times the weights'.
fn real_bias(op: &Operator, input: usize) -> Wire {
    let Ok(bias) = op.input(input) else { return Wire::ABSENT };
    op.note(
        op.mul(op.cast(bias, DType::F32), op.mul(op.optional(1), op.optional(4))),
        Fact::new(Some(DType::F32), op.fact(bias).shape),
    )
}

pub(super) fn conv(op: &Operator) -> Wires {
    let inputs = [real_input(op, 0, 1)?, real_input(op, 3, 0)?, real_bias(op, 8)];
    through_reals(op, &inputs, 6, facts::same_rank, super::convolution::conv)
}

pub(super) fn matmul(op: &Operator) -> Wires {
    through_reals(op, &[real_input(op, 0, -2)?, real_input(op, 3, -1)?], 6, facts::product, math::matmul)
}

pub(super) fn gemm(op: &Operator) -> Wires {
    let bias = real_bias(op, 6);
    let bias =
        if op.has(6) && op.real("alpha", 1.0) != 1.0 { op.mul(bias, op.float(op.real("alpha", 1.0))) } else { bias };
    let inputs = [real_input(op, 0, 0)?, real_input(op, 3, if op.flag("transB", false) { 0 } else { 1 })?, bias];
    if op.has(7) { through_reals(op, &inputs, 7, facts::matrix, math::gemm) } else { op.on(&inputs, 1, math::gemm) }
}

pub(super) fn binary(op: &Operator, import: fn(&Operator) -> Wires) -> Wires {
    through_reals(op, &[real_input(op, 0, 1)?, real_input(op, 3, 1)?], 6, facts::broadcast, import)
}

pub(super) fn unary(op: &Operator, import: fn(&Operator) -> Wires) -> Wires {
    op.without(&["channels_last"])?;
    through_reals(op, &[real_input(op, 0, 1)?], 3, facts::same_rank, import)
}

pub(super) fn softmax(op: &Operator) -> Wires {
    unary(&Operator { opset: op.int("opset", 13), ..op.with_inputs(&op.inputs) }, super::normalization::softmax)
}

pub(super) fn concat(op: &Operator) -> Wires {
    let parts = (2..op.inputs.len()).step_by(3).map(|start| real_input(op, start, 1)).collect::<Result<Vec<_>>>()?;
    through_reals(op, &parts, 0, facts::same_rank, super::arrays::concat)
}

/// A product with weights of a few bits, in blocks. They are widened to floats.
pub(super) fn product_with_blocks(op: &Operator) -> Wires {
    let ([x, packed, scales], [.., zeros, _, bias]) = (op.first()?, op.optionals::<6>());
    let (depth, outputs, block, bits) = (op.count("K")?, op.count("N")?, op.count("block_size")?, op.int("bits", 4));
    ensure!([2, 4, 8].contains(&bits) && !op.has(4), Unsupported, "{bits} bits, or an order of its own for the groups");
    let blocks = (depth + block - 1) / block;
    let unpacked = |packed: Wire, len: i64| {
        let shifts: Vec<u8> = (0..8).step_by(bits as usize).collect();
        let shifted =
            op.binary(Binary::ShiftRight, op.reshape(packed, &[outputs, -1, 1]), op.constant(Tensor::vector(&shifts)));
        let values = op.binary(Binary::And, shifted, op.constant(Tensor::scalar(((1 << bits) - 1) as u8)));
        op.cast(op.cut(op.reshape(values, &[outputs, -1]), 1, [0, len, 1]), DType::F32)
    };
    let by_block = |values: Wire| op.reshape(values, &signed(&[outputs as usize, blocks as usize, 1]));
    let zeros = match op.has(3) {
        false => op.float((1 << (bits - 1)) as f32),
        true if op.dtype(zeros)? == DType::U8 => by_block(unpacked(zeros, blocks)),
        true => by_block(zeros),
    };
    let values = op.reshape(unpacked(packed, blocks * block), &[outputs, blocks, block]);
    let weights = op.reshape(op.mul(op.sub(values, zeros), by_block(scales)), &[outputs, -1]);
    one(op.add(op.matmul(x, op.cut(weights, 1, [0, depth, 1]), true), bias))
}
