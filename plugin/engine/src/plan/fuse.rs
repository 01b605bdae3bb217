//! Merges neighbouring nodes, so that a layer's output is written once.

use crate::error::Result;
use crate::executor::Context;
use crate::graph::{Graph, Node, Wire};
use crate::ops::{
    Activation, Arithmetic, Binary, Conv, Layer, Lookup, MatMul, Numerics, Order, Pad, PadSpatial, Padding, Sliding,
    Unary, binary, cast, margins,
};
use crate::tensor::{DType, Tensor, tvec};

pub(super) fn fuse(cx: &mut Context, graph: &mut Graph) -> Result<()> {
    let (uses, mut nodes) = (graph.uses(), Vec::<Option<Node>>::new());
    // For each wire with one reader, the node that writes it.
    let mut producers = vec![None::<usize>; graph.constants.len()];
    for mut node in std::mem::take(&mut graph.nodes) {
        cx.check_deadline()?;
        as_dense(graph, &mut node);
        // The later producer first: the other input is then ready to be its residual.
        let mut candidates = [0, 1].map(|side| (producers.get(node.input(side).0).copied().flatten(), side));
        candidates.sort_unstable_by(|a, b| b.cmp(a));
        for (at, side) in candidates {
            let Some(slot) = at.map(|at| &mut nodes[at]) else { continue };
            let Some(producer) = slot.as_mut().filter(|producer| producer.guards == node.guards) else { continue };
            if side == 0 && absorb_padding(graph, producer, &mut node).is_some() {
                *slot = None;
            } else if absorb_consumer(cx, graph, producer, &node, side)? {
                // The merged node takes the consumer's place, by when all its inputs exist.
                node = Node { outputs: node.outputs.clone(), ..slot.take().unwrap_or(node) };
                break;
            }
        }
        if let [output] = node.outputs[..] {
            producers[output.0] = Some(nodes.len()).filter(|_| uses[output.0] == 1);
        }
        nodes.push(Some(node));
    }
    for at in 0..nodes.len() {
        let (earlier, [Some(node), ..]) = nodes.split_at_mut(at) else { continue };
        let producer = producers.get(node.input(Conv::RESIDUAL).0).copied().flatten();
        if let Some(Some(pad)) = producer.and_then(|at| earlier.get(at)) {
            absorb_channel_padding(graph, pad, node);
        }
    }
    graph.nodes = nodes.into_iter().flatten().collect();
    Ok(())
}

/// A product with a constant matrix is a fully connected layer, whose weights can be packed.
fn as_dense(graph: &Graph, node: &mut Node) {
    if let (Some(&MatMul { transpose_a: false, transpose_b }), Some(weights)) =
        (node.op(), graph.constant(node.input(1)))
        && (weights.dtype(), weights.rank()) == (DType::F32, 2)
    {
        node.op = Box::new(Conv::dense(if transpose_b { Order::Ohwi } else { Order::Hwio }, true));
    }
}

/// Padding of height and width with zeros becomes the convolution's own.
fn absorb_padding(graph: &Graph, pad: &Node, node: &mut Node) -> Option<()> {
    let conv = node.op_mut::<Conv>().filter(|conv| matches!(conv.layer, Layer::Image { .. } | Layer::Depthwise))?;
    let Sliding { padding: Padding::Explicit(own), .. } = &mut conv.sliding else { return None };
    let (paddings, extra) = (margins(graph.constant(pad.input(1))?).ok()?, pad.input(2));
    let added = match (pad.op::<Pad>(), pad.op::<PadSpatial>(), &paddings[..]) {
        (Some(Pad::Constant), _, &[[0, 0], rows, columns, [0, 0]]) => {
            let value = if extra == Wire::ABSENT { 0.0 } else { graph.constant(extra)?.number().ok()? };
            // Dynamic quantisation always covers zero, so it does not matter whether it sees the padding.
            let zero = if let Numerics::Quantized(quantized) = &conv.numerics { quantized.input.zero_point } else { 0 };
            (value == f64::from(zero)).then_some([rows, columns])?
        }
        (_, Some(PadSpatial), &[rows, columns]) => {
            let [top_bottom, left_right] = margins(graph.constant(extra)?).ok()?[..] else { return None };
            let net =
                |pad: [usize; 2], crop: [usize; 2]| Some([pad[0].checked_sub(crop[0])?, pad[1].checked_sub(crop[1])?]);
            [net(rows, top_bottom)?, net(columns, left_right)?]
        }
        _ => return None,
    };
    own.as_flattened_mut().iter_mut().zip(added.as_flattened()).for_each(|(own, added)| *own += added);
    node.inputs[0] = pad.input(0);
    Some(())
}

/// A residual need not be padded with channels of zeros.
fn absorb_channel_padding(graph: &Graph, pad: &Node, node: &mut Node) -> Option<()> {
    pad.op::<Pad>()
        .filter(|&&kind| kind == Pad::Constant && pad.input(2) == Wire::ABSENT && pad.guards == node.guards)?;
    let [[0, 0], [0, 0], [0, 0], [0, margin]] = margins(graph.constant(pad.input(1))?).ok()?[..] else { return None };
    node.op_mut::<Conv>()?.residual_margin = margin;
    node.inputs[Conv::RESIDUAL] = pad.input(0);
    Some(())
}

/// Makes `producer` do the work of `consumer`, which reads it as input `side`, if it can.
fn absorb_consumer(
    cx: &mut Context,
    graph: &mut Graph,
    producer: &mut Node,
    consumer: &Node,
    side: usize,
) -> Result<bool> {
    if let (Some(Arithmetic { clamp: clamp @ None, .. }), Some(&Unary::Clamp(bounds))) =
        (producer.op_mut(), consumer.op())
    {
        *clamp = Some(bounds);
        return Ok(true);
    }
    if let (Some(Lookup { dtype }), 0, Some(table)) = (consumer.op(), side, graph.constant(consumer.input(1))) {
        return Ok(absorb_table(graph, producer, *dtype, table.clone()).is_some());
    }
    let Some(mut layer) = FloatLayer::of(graph, producer) else { return Ok(false) };
    if let Some(unary) = consumer.op::<Unary>() {
        return Ok(layer.activate(match *unary {
            Unary::Clamp(bounds) => Activation::Clamp(bounds),
            Unary::HardSwish => Activation::HardSwish,
            Unary::LeakyRelu(slope) => Activation::Prelu(cx.arena.filled(&[layer.channels], slope)?),
            _ => return Ok(false),
        }));
    }
    if let Some([scales, offsets]) = channel_scaling(cx, graph, consumer, layer.channels)?.filter(|_| side == 0) {
        return Ok(layer.apply(cx, graph, Binary::Mul, &scales)? && layer.apply(cx, graph, Binary::Add, &offsets)?);
    }
    let Some(&Arithmetic { op, clamp: None }) = consumer.op() else { return Ok(false) };
    let other = consumer.input(1 - side);
    let Some(operand) = graph.constant(other) else {
        return Ok(op == Binary::Add && layer.add_residual(other));
    };
    let Some(operand) = layer.per_channel(cx, operand)? else { return Ok(false) };
    Ok(match (op, side) {
        (Binary::Prelu, 0) => layer.activate(Activation::Prelu(operand)),
        (Binary::Add | Binary::Mul, _) | (Binary::Sub | Binary::Div, 0) => layer.apply(cx, graph, op, &operand)?,
        _ => false,
    })
}

/// The scales and offsets of a 1x1 depthwise convolution, which is how converters write a batch normalisation.
fn channel_scaling(cx: &Context, graph: &Graph, node: &Node, channels: usize) -> Result<Option<[Tensor; 2]>> {
    let plain = |conv: &Conv| {
        let keeps_size =
            conv.sliding.stride == [1, 1] && [Padding::Same, Padding::VALID].contains(&conv.sliding.padding);
        conv.layer == Layer::Depthwise && conv.is_float() && keeps_size && matches!(conv.activation, Activation::None)
    };
    let constants = graph.constant(node.input(Conv::WEIGHTS)).zip(graph.constant(node.input(Conv::BIAS)));
    let Some((scales, offsets)) = constants.filter(|(scales, offsets)| {
        let fits = scales.shape() == [1, 1, channels, 1] && offsets.shape() == [channels];
        fits && node.op().is_some_and(plain) && node.input(Conv::RESIDUAL) == Wire::ABSENT
    }) else {
        return Ok(None);
    };
    Ok(Some([cast(cx, scales, DType::F32)?.reshape(&[channels])?, cast(cx, offsets, DType::F32)?]))
}

/// A table after a quantised convolution, or after another table.
fn absorb_table(graph: &mut Graph, producer: &mut Node, dtype: DType, table: Tensor) -> Option<()> {
    let entries: [u8; 256] = table.bytes().try_into().ok()?;
    let chained = |first: &[u8]| -> Option<[u8; 256]> {
        Some(<[u8; 256]>::try_from(first).ok()?.map(|byte| entries[usize::from(byte)]))
    };
    let first = graph.constant(producer.input(1)).map(Tensor::bytes);
    if let Some(lookup) = producer.op_mut::<Lookup>() {
        let table = Tensor::vector(&chained(first?)?);
        lookup.dtype = dtype;
        producer.inputs = tvec![producer.input(0), graph.wire(Some(table.into()))];
        return Some(());
    }
    let Numerics::Quantized(quantized) = &mut producer.op_mut::<Conv>()?.numerics else { return None };
    if quantized.dtype != dtype {
        return None;
    }
    quantized.table = Some(Box::new(quantized.table.as_ref().map_or(Some(entries), |first| chained(&first[..]))?));
    Some(())
}

/// A convolution with constant weights, a float output and no activation yet.
struct FloatLayer<'a> {
    conv: &'a mut Conv,
    inputs: &'a mut [Wire],
    channels: usize,
}

impl<'a> FloatLayer<'a> {
    fn of(graph: &Graph, node: &'a mut Node) -> Option<Self> {
        let channels = node.op::<Conv>()?.channels(graph.constant(node.input(Conv::WEIGHTS))?)?;
        node.inputs.resize(node.inputs.len().max(Conv::RESIDUAL + 1), Wire::ABSENT);
        let conv = (node.op.as_mut() as &mut dyn std::any::Any).downcast_mut::<Conv>()?;
        let is_open = matches!(conv.activation, Activation::None) && !matches!(conv.numerics, Numerics::Quantized(_));
        is_open.then_some(Self { conv, inputs: &mut node.inputs, channels })
    }

    fn activate(&mut self, activation: Activation) -> bool {
        self.conv.activation = activation;
        true
    }

    fn add_residual(&mut self, wire: Wire) -> bool {
        let vacant = self.inputs[Conv::RESIDUAL] == Wire::ABSENT;
        if vacant {
            self.inputs[Conv::RESIDUAL] = wire;
        }
        vacant
    }

    /// The operand as one value for each channel, if it varies along no other axis and adds none.
    fn per_channel(&self, cx: &Context, operand: &Tensor) -> Result<Option<Tensor>> {
        let least_rank = if let Layer::Dense { .. } = self.conv.layer { 2 } else { 4 };
        let along_channels = operand.len() == 1 || operand.len() == self.channels && operand.depth()? == self.channels;
        if operand.dtype() != DType::F32 || operand.rank() > least_rank || !along_channels {
            return Ok(None);
        }
        cx.arena.collect(&[self.channels], operand.as_slice::<f32>()?.iter().copied().cycle()).map(Some)
    }

    /// Folds arithmetic with a constant into the bias, and for a product into the weights as well.
    fn apply(&mut self, cx: &mut Context, graph: &mut Graph, op: Binary, operand: &Tensor) -> Result<bool> {
        let scales = matches!(op, Binary::Mul | Binary::Div);
        let bias = match (self.inputs[Conv::BIAS], graph.constant(self.inputs[Conv::BIAS])) {
            (Wire::ABSENT, _) => cx.arena.zeros(DType::F32, &[self.channels])?,
            (_, Some(bias)) if bias.dtype() == DType::F32 && bias.shape() == [self.channels] => bias.clone(),
            _ => return Ok(false),
        };
        if scales {
            let finite = operand
                .as_slice::<f32>()?
                .iter()
                .all(|&factor| factor.is_finite() && (op == Binary::Mul || factor != 0.0));
            let plain = self.conv.is_float() && self.inputs[Conv::RESIDUAL] == Wire::ABSENT && finite;
            let Some(weights) = graph.constant(self.inputs[Conv::WEIGHTS]).filter(|_| plain) else { return Ok(false) };
            let weights = cast(cx, weights, DType::F32)?;
            let factors = operand.clone().reshape(&self.conv.channel_axes(&weights))?;
            self.inputs[Conv::WEIGHTS] = graph.wire(Some(binary(cx, op, &weights, &factors)?.into()));
        }
        self.inputs[Conv::BIAS] = graph.wire(Some(binary(cx, op, &bias, operand)?.into()));
        Ok(true)
    }
}
