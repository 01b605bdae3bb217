//! Gives a convolution the work that comes before it.

use super::prelude::*;

/// A copy of a layer, with all its inputs, to change and then put in a patch.
pub(super) struct Draft<'a> {
    pub node: &'a Node,
    pub conv: Conv,
    pub inputs: [Wire; Conv::PACKED],
}

impl<'a> Draft<'a> {
    pub fn of(layer: Match<'a, Conv>) -> Self {
        Self { node: layer.node, conv: layer.op.clone(), inputs: std::array::from_fn(|at| layer.input(at)) }
    }

    /// With these inputs replaced by new constants.
    pub fn patch(mut self, graph: &Matcher, constants: impl IntoIterator<Item = (usize, Tensor)>) -> Option<Patch> {
        graph.patch(self.node, |patch| {
            constants.into_iter().for_each(|(at, tensor)| self.inputs[at] = patch.constant(tensor));
            patch.add(self.conv, &self.inputs)
        })
    }
}

/// A layer reads `float16` weights as the file holds them.
pub(super) fn keep_float16(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    /// A chain of identities may be of any length, and every layer may hang from its end.
    const MAX_DISTANCE: usize = 8;
    let layer = graph.is::<Conv>()?;
    let source = |&wire: &Wire| {
        let widening = graph.producer::<Cast>(wire).filter(|cast| cast.op.0 == DType::F32);
        Some(widening.map(|cast| cast.node).or_else(|| Some(graph.producer::<Forward>(wire)?.node))?.input(0))
    };
    let mut sources = std::iter::successors(Some(layer.input(Conv::WEIGHTS)), source).skip(1).take(MAX_DISTANCE);
    let stored = sources.find(|&wire| graph.constant(wire).is_some_and(|weights| weights.dtype() == DType::F16))?;
    let mut draft = Draft::of(layer);
    draft.inputs[Conv::WEIGHTS] = stored;
    draft.patch(graph, [])
}

/// A product with a constant matrix is a fully connected layer, whose weights can be packed.
pub(super) fn dense(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let product = graph.is::<MatMul>().filter(|product| !product.op.transpose_a)?;
    graph.constant(product.input(1)).filter(|weights| (weights.dtype(), weights.rank()) == (DType::F32, 2))?;
    let order = if product.op.transpose_b { Order::Ohwi } else { Order::Hwio };
    graph.patch(&product, |patch| patch.add(Conv::dense(order, true), &[product.input(0), product.input(1)]))
}

/// Padding of height and width with zeros becomes the convolution's own.
pub(super) fn absorb_padding(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let layer = graph.is::<Conv>().filter(|layer| matches!(layer.op.layer, Layer::Image { .. } | Layer::Depthwise))?;
    let Padding::Explicit(mut own) = layer.op.sliding.padding else { return None };
    let margins_on = |wire| margins(graph.constant(wire)?).ok();
    let (x, added) = if let Some(pad) = graph.sole::<Pad>(layer.input(0)).filter(|pad| *pad.op == Pad::Constant) {
        let [[0, 0], rows, columns, [0, 0]] = margins_on(pad.input(1))?[..] else { return None };
        let value = if pad.input(2) == Wire::ABSENT { 0.0 } else { graph.constant(pad.input(2))?.number().ok()? };
        // Dynamic quantisation always covers zero, so it does not matter whether it sees the padding.
        let zero = if let Numerics::Quantized(quantized) = &layer.op.numerics { quantized.input.zero_point } else { 0 };
        (value == f64::from(zero)).then_some((pad.input(0), [rows, columns]))?
    } else {
        let pad = graph.sole::<PadSpatial>(layer.input(0))?;
        let (&[rows, columns], &[top_bottom, left_right]) = (&*margins_on(pad.input(1))?, &*margins_on(pad.input(2))?)
        else {
            return None;
        };
        let net =
            |pad: [usize; 2], crop: [usize; 2]| Some([pad[0].checked_sub(crop[0])?, pad[1].checked_sub(crop[1])?]);
        (pad.input(0), [net(rows, top_bottom)?, net(columns, left_right)?])
    };
    own.as_flattened_mut().iter_mut().zip(added.as_flattened()).for_each(|(own, added)| *own += added);
    let mut draft = Draft::of(layer);
    (draft.conv.sliding.padding, draft.inputs[0]) = (Padding::Explicit(own), x);
    draft.patch(graph, [])
}

/// PyTorch's exporter pads with the lowest value before a maximum, which passes over its own padding anyway.
pub(super) fn absorb_pool_padding(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let pool = graph.is::<Pool>().filter(|pool| !pool.op.average && pool.op.sliding.padding == Padding::VALID)?;
    let pad = graph.sole::<Pad>(pool.input(0)).filter(|pad| *pad.op == Pad::Constant)?;
    let [[0, 0], rows, columns, [0, 0]] = margins(graph.constant(pad.input(1))?).ok()?[..] else { return None };
    let value = graph.constant(pad.input(2)).filter(|value| value.dtype() == DType::F32)?.number().ok()?;
    let sliding = Sliding { padding: Padding::Explicit([rows, columns]), ..pool.op.sliding };
    (value == f64::NEG_INFINITY)
        .then(|| graph.patch(&pool, |patch| patch.add(Pool { sliding, ..*pool.op }, &[pad.input(0)])))?
}

/// A residual need not be padded with channels of zeros.
pub(super) fn absorb_residual_padding(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let layer = graph.is::<Conv>()?;
    let pad = graph.sole::<Pad>(layer.input(Conv::RESIDUAL))?;
    (*pad.op == Pad::Constant && pad.input(2) == Wire::ABSENT).then_some(())?;
    let [[0, 0], [0, 0], [0, 0], [0, margin @ (1..)]] = margins(graph.constant(pad.input(1))?).ok()?[..] else {
        return None;
    };
    let mut draft = Draft::of(layer);
    (draft.conv.residual_margin, draft.inputs[Conv::RESIDUAL]) = (draft.conv.residual_margin + margin, pad.input(0));
    draft.patch(graph, [])
}
