//! Gives a layer the work that comes after it, so that its output is written once.

use std::sync::Arc;

use super::layers::Draft;
use super::prelude::*;

pub(super) fn clamp(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let &Unary::Clamp(bounds) = graph.is::<Unary>()?.op else { return None };
    let sum = graph.sole::<Arithmetic>(graph.root.input(0)).filter(|sum| sum.op.clamp.is_none())?;
    graph.patch(&sum, |patch| patch.add(Arithmetic { clamp: Some(bounds), ..*sum.op }, &sum.inputs))
}

/// A table after a quantised convolution, or after another table.
pub(super) fn table(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let lookup = graph.is::<Lookup>()?;
    let entries = |lookup: &Node| <[u8; 256]>::try_from(graph.constant(lookup.input(1))?.bytes()).ok();
    let (second, dtype) = (entries(&lookup)?, lookup.op.dtype);
    let after = |first: [u8; 256]| first.map(|byte| second[usize::from(byte)]);
    if let Some(first) = graph.sole::<Lookup>(lookup.input(0)) {
        let both = Tensor::vector(&after(entries(&first)?));
        return graph.patch(&first, |patch| {
            let table = patch.constant(both);
            patch.add(Lookup { dtype }, &[first.input(0), table])
        });
    }
    let mut draft = Draft::of(graph.sole(lookup.input(0))?);
    matches!(&draft.conv.numerics, Numerics::Quantized(quantized) if quantized.dtype == dtype).then_some(())?;
    let table = if let Activation::Table(first) = &draft.conv.activation { after(**first) } else { second };
    draft.conv.activation = Activation::Table(Arc::new(table));
    draft.patch(graph, [])
}

pub(super) fn activation(cx: &mut Context, graph: &Matcher) -> Option<Patch> {
    let function = graph.is::<Unary>()?;
    let layer = FloatLayer::on(graph, function.input(0))?;
    let activation = match *function.op {
        Unary::Clamp(bounds) => Activation::Clamp(bounds),
        Unary::HardSwish => Activation::HardSwish,
        Unary::LeakyRelu(slope) => Activation::Prelu(cx.arena.filled(&[layer.channels], slope).ok()?),
        _ => return None,
    };
    layer.activate(graph, activation)
}

/// A 1x1 depthwise convolution, which is how converters write a batch normalisation.
pub(super) fn channel_scaling(cx: &mut Context, graph: &Matcher) -> Option<Patch> {
    let scaling = graph.is::<Conv>()?;
    let Conv { layer: Layer::Depthwise, numerics: Numerics::Float, activation: Activation::None, sliding, .. } =
        scaling.op
    else {
        return None;
    };
    let (scales, offsets) = (graph.constant(scaling.input(Conv::WEIGHTS))?, graph.constant(scaling.input(Conv::BIAS))?);
    let keeps_size = sliding.stride == [1, 1] && [Padding::Same, Padding::VALID].contains(&sliding.padding);
    (keeps_size && scales.shape().starts_with(&[1, 1]) && scaling.input(Conv::RESIDUAL) == Wire::ABSENT)
        .then_some(())?;
    let mut layer = FloatLayer::on(graph, scaling.input(0))?;
    (scales.shape() == [1, 1, layer.channels, 1] && offsets.shape() == [layer.channels]).then_some(())?;
    for (op, operand) in [(Binary::Mul, scales), (Binary::Add, offsets)] {
        let operand = cast(cx, operand, DType::F32).and_then(|floats| floats.reshape(&[layer.channels])).ok()?;
        layer.fold(cx, graph, op, &operand)?;
    }
    layer.patch(graph)
}

/// A residual, a PReLU, or arithmetic with a constant for each channel.
pub(super) fn arithmetic(cx: &mut Context, graph: &Matcher) -> Option<Patch> {
    let &Arithmetic { op, clamp: None } = graph.is()?.op else { return None };
    // The later layer first: the other input is then ready to be its residual.
    graph.either_order().into_iter().find_map(|(side, result, other)| {
        let mut layer = FloatLayer::on(graph, result)?;
        let Some(operand) = graph.constant(other) else {
            let before = std::mem::replace(&mut layer.draft.inputs[Conv::RESIDUAL], other);
            return (op == Binary::Add && before == Wire::ABSENT).then(|| layer.patch(graph))?;
        };
        let operand = layer.per_channel(cx, operand)?;
        match (op, side) {
            (Binary::Prelu, 0) => layer.activate(graph, Activation::Prelu(operand)),
            (Binary::Add | Binary::Mul, _) | (Binary::Sub | Binary::Div, 0) => {
                layer.fold(cx, graph, op, &operand).and_then(|()| layer.patch(graph))
            }
            _ => None,
        }
    })
}

/// A convolution with constant weights, a float output and no activation yet.
struct FloatLayer<'a> {
    draft: Draft<'a>,
    channels: usize,
    /// Once they have changed.
    weights: Option<Tensor>,
    bias: Option<Tensor>,
}

impl<'a> FloatLayer<'a> {
    fn on(graph: &Matcher<'a>, wire: Wire) -> Option<Self> {
        let layer = graph.sole::<Conv>(wire)?;
        let channels = layer.op.channels(graph.constant(layer.input(Conv::WEIGHTS))?)?;
        let is_open =
            matches!(layer.op.activation, Activation::None) && !matches!(layer.op.numerics, Numerics::Quantized(_));
        is_open.then(|| Self { draft: Draft::of(layer), channels, weights: None, bias: None })
    }

    fn patch(self, graph: &Matcher) -> Option<Patch> {
        let changed = [(Conv::WEIGHTS, self.weights), (Conv::BIAS, self.bias)];
        self.draft.patch(graph, changed.into_iter().filter_map(|(at, tensor)| Some((at, tensor?))))
    }

    fn activate(mut self, graph: &Matcher, activation: Activation) -> Option<Patch> {
        self.draft.conv.activation = activation;
        self.patch(graph)
    }

    /// The operand as one value for each channel, if it varies along no other axis and adds none.
    fn per_channel(&self, cx: &Context, operand: &Tensor) -> Option<Tensor> {
        let min_rank = if let Layer::Dense { .. } = self.draft.conv.layer { 2 } else { 4 };
        let along_channels =
            operand.len() == 1 || operand.len() == self.channels && operand.depth().ok()? == self.channels;
        let values = operand.as_slice::<f32>().ok().filter(|_| operand.rank() <= min_rank && along_channels)?;
        cx.arena.collect(&[self.channels], values.iter().copied().cycle()).ok()
    }

    /// Folds arithmetic with a constant into the bias, and for a product into the weights as well.
    fn fold(&mut self, cx: &mut Context, graph: &Matcher, op: Binary, operand: &Tensor) -> Option<()> {
        let Draft { conv, inputs, .. } = &self.draft;
        let bias = match (self.bias.take(), inputs[Conv::BIAS]) {
            (Some(bias), _) => bias,
            (None, Wire::ABSENT) => cx.arena.zeros(DType::F32, &[self.channels]).ok()?,
            (None, wire) => {
                graph.constant(wire).filter(|x| x.dtype() == DType::F32 && x.shape() == [self.channels])?.clone()
            }
        };
        if matches!(op, Binary::Mul | Binary::Div) {
            let is_safe = |&factor: &f32| factor.is_finite() && (op == Binary::Mul || factor != 0.0);
            let plain = conv.is_float() && inputs[Conv::RESIDUAL] == Wire::ABSENT;
            (plain && operand.as_slice().ok()?.iter().all(is_safe)).then_some(())?;
            let weights = cast(cx, graph.constant(inputs[Conv::WEIGHTS])?, DType::F32).ok()?;
            let factors = operand.clone().reshape(&conv.channel_axes(&weights)).ok()?;
            self.weights = Some(binary(cx, op, &weights, &factors).ok()?);
        }
        self.bias = Some(binary(cx, op, &bias, operand).ok()?);
        Some(())
    }
}
