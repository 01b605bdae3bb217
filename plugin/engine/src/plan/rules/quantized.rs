//! ONNX writes an 8-bit operator as a float one between conversions. These rules take the conversions in.

use super::layers::Draft;
use super::prelude::*;
use crate::info::Quantization;

/// What a float tensor was dequantised from.
struct Bytes<'a> {
    wire: Wire,
    dtype: DType,
    known: &'a Quantization,
}

/// The graph has no types, so an importer that wants these rules casts the bytes to the type that they have.
fn bytes<'a>(graph: &Matcher<'a>, real: Wire) -> Option<Bytes<'a>> {
    let dequantize = graph.producer::<Dequantize>(real)?;
    let (wire, dtype) = match graph.producer::<Cast>(dequantize.input(0)) {
        Some(cast) => (cast.input(0), cast.op.0),
        None => (dequantize.input(0), graph.constant(dequantize.input(0))?.dtype()),
    };
    matches!(dtype, DType::U8 | DType::I8).then_some(Bytes { wire, dtype, known: &dequantize.op.0 })
}

/// The root, if it quantises to bytes, with any clamp before it.
struct Target {
    real: Wire,
    dtype: DType,
    affine: Affine,
    /// In stored units.
    clamp: Bounds,
}

impl Target {
    fn of(graph: &Matcher) -> Option<Self> {
        let root = graph.is::<Quantize>().filter(|root| root.op.1.size() == 1)?;
        let (affine, before) = (root.op.0.uniform()?, graph.sole::<Unary>(root.input(0)));
        let (real, bounds) = match before.map(|before| (before.input(0), *before.op)) {
            Some((real, Unary::Clamp(bounds))) => (real, bounds),
            _ => (root.input(0), [f32::NEG_INFINITY, f32::INFINITY]),
        };
        let clamp = bounds.map(|bound| (bound / affine.scale).round_ties_even() + affine.zero_point as f32);
        Some(Self { real, dtype: root.op.1, affine, clamp })
    }

    /// An operand's bytes, if they are of the result's type and have one scale.
    fn operand(&self, graph: &Matcher, real: Wire) -> Option<(Wire, Affine)> {
        let found =
            bytes(graph, real).filter(|found| found.dtype == self.dtype && graph.constant(found.wire).is_none())?;
        Some((found.wire, found.known.uniform()?))
    }
}

pub(super) fn layer(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let target = Target::of(graph)?;
    let Draft { node, mut conv, mut inputs } = Draft::of(graph.sole(target.real)?);
    let ((x, input), weights) = (target.operand(graph, inputs[0])?, bytes(graph, inputs[Conv::WEIGHTS])?);
    let Quantization { scales, zero_points, axis } = weights.known;
    let outputs = match (conv.layer, conv.order) {
        (Layer::Depthwise, _) => 2,
        (Layer::Image { .. } | Layer::Dense { .. }, Order::Ohwi | Order::Oihw) => 0,
        (Layer::Dense { .. }, Order::Hwio) => 1,
        _ => return None,
    };
    let (weight_zero_point, is_plain) =
        (same_throughout(zero_points.iter().copied())?, conv.is_float() && inputs[Conv::RESIDUAL] == Wire::ABSENT);
    (is_plain && (scales.len() == 1 || *axis == outputs)).then_some(())?;
    let Target { dtype, affine: output, clamp, .. } = target;
    conv.numerics = Numerics::Quantized(Quantized {
        dtype,
        input,
        weight_scales: scales[..].into(),
        weight_zero_point,
        output,
        clamp,
    });
    graph.patch(node, |patch| {
        if inputs[Conv::BIAS] != Wire::ABSENT {
            let units = Quantization {
                scales: scales.iter().map(|scale| scale * input.scale).collect(),
                zero_points: vec![0; scales.len()],
                axis: 0,
            };
            inputs[Conv::BIAS] = patch.add(Quantize(units, DType::I32), &[inputs[Conv::BIAS]]);
        }
        (inputs[0], inputs[Conv::WEIGHTS]) = (x, weights.wire);
        patch.add(conv, &inputs)
    })
}

fn same_throughout<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|value| value == *first))
}

pub(super) fn arithmetic(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let target = Target::of(graph)?;
    let node = graph.sole::<Arithmetic>(target.real)?;
    let Arithmetic { op: op @ (Binary::Add | Binary::Sub | Binary::Mul), clamp: None } = *node.op else { return None };
    let ((left, a), (right, b)) = (target.operand(graph, node.input(0))?, target.operand(graph, node.input(1))?);
    graph.patch(&node, |patch| {
        patch.add(QuantizedArithmetic { op, a, b, output: target.affine, clamp: target.clamp }, &[left, right])
    })
}

/// A maximum only picks among the bytes.
pub(super) fn max_pool(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let target = Target::of(graph)?;
    let pool = graph
        .sole::<Pool>(target.real)
        .filter(|pool| !pool.op.average && pool.op.clamp.iter().all(|bound| bound.is_infinite()))?;
    let (x, _) = target.operand(graph, pool.input(0)).filter(|(_, affine)| *affine == target.affine)?;
    graph.patch(&pool, |patch| patch.add(Pool { clamp: target.clamp, ..*pool.op }, &[x]))
}

/// A function of one byte is a table, which folding then computes.
pub(super) fn table(cx: &mut Context, graph: &Matcher) -> Option<Patch> {
    let (target, function) = (Target::of(graph)?, graph.sole::<Unary>(graph.root.input(0))?);
    let (x, _) = target.operand(graph, function.input(0))?;
    let all_bytes = cx.arena.copy(target.dtype, &[256], &std::array::from_fn::<_, 256, _>(|bits| bits as u8)).ok()?;
    let steps = [graph.producer::<Dequantize>(function.input(0))?.node, function.node, graph.root];
    graph.patch(&function, |patch| {
        let all_bytes = patch.constant(all_bytes);
        let table = steps.iter().fold(all_bytes, |values, step| patch.add_shared(step.op.clone(), &[values], 1)[0]);
        patch.add(Lookup { dtype: target.dtype }, &[x, table])
    })
}

/// Floats that are quantised, multiplied by constant bytes and scaled back.
pub(super) fn dynamic_layer(cx: &mut Context, graph: &Matcher) -> Option<Patch> {
    let is_product = |node: &Match<Arithmetic>| node.op.op == Binary::Mul && node.op.clamp.is_none();
    graph.is().filter(is_product)?;
    graph.either_order().into_iter().find_map(|(_, sums, scale)| {
        let floats = graph.sole::<Cast>(sums).filter(|cast| cast.op.0 == DType::F32)?;
        let (product, scale) =
            (graph.sole::<IntegerProduct>(floats.input(0))?, graph.producer(scale).filter(is_product)?);
        let source = graph.producer::<QuantizeDynamically>(product.input(0))?;
        (source.outputs[0] == product.input(0) && source.outputs[2] == product.input(2)).then_some(())?;
        let scales = scale.input(1 - (0..2).find(|&side| scale.input(side) == source.outputs[1])?);
        let weights =
            graph.constant(product.input(1)).filter(|weights| matches!(weights.dtype(), DType::U8 | DType::I8))?;
        let [_, outputs] = weights.dims().ok()?;
        let per_channel =
            |wire: Wire| graph.constant(wire).filter(|x| x.rank() <= 1 && [1, outputs].contains(&x.len()));
        let (values, zeros) = (per_channel(scales)?.as_slice::<f32>().ok()?, product.input(3));
        let zero_point =
            if zeros == Wire::ABSENT { Some(0) } else { same_throughout(per_channel(zeros)?.integers().ok()?) };
        let mut conv = Conv::dense(Order::Hwio, true);
        if let Some(zero_point) = zero_point {
            conv.numerics = Numerics::DynamicTensor { scales: values.into(), zero_point: zero_point as i32 };
            return graph.patch(&product, |patch| patch.add(conv, &[source.input(0), product.input(1)]));
        }
        // The kernel has one zero point for all channels.
        let [weights, zeros] = [weights, graph.constant(zeros)?].map(|x| cast(cx, x, DType::F32).ok());
        let centred = binary(cx, Binary::Sub, &weights?, &zeros?).ok()?;
        let weights = binary(cx, Binary::Mul, &centred, graph.constant(scales)?).ok()?;
        graph.patch(&product, |patch| {
            let [steps, zero] = [0, 2].map(|at| patch.add(Cast(DType::F32), &[source.outputs[at]]));
            let steps = patch.binary(Binary::Sub, steps, zero);
            let inputs = [patch.binary(Binary::Mul, steps, source.outputs[1]), patch.constant(weights)];
            patch.add(conv, &inputs)
        })
    })
}
