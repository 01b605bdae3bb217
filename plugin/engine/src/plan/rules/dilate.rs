//! TensorFlow writes a dilated convolution as space-to-batch, convolution, batch-to-space. This makes it one again.

use super::layers::Draft;
use super::prelude::*;

pub(super) fn dilated_convolution(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let join = graph.is::<BatchToSpace>()?;
    let block = graph.constant(join.input(1))?.to_shape().ok().filter(|block| !block.contains(&0))?;
    let (layer, around, dilation) = match block[..] {
        [height, width] => (graph.sole::<Conv>(join.input(0))?, None, [height, width]),
        // A 1-D convolution is a 2-D one whose height is one.
        [width] => {
            let squeeze =
                graph.sole::<Squeeze>(join.input(0)).filter(|squeeze| matches!(squeeze.op.0[..], [1 | -3]))?;
            let layer = graph.sole::<Conv>(squeeze.input(0))?;
            let expand = graph.sole::<ExpandDims>(layer.input(0))?;
            matches!(graph.integer(expand.input(1))?, 1 | -3).then_some((layer, Some((expand, squeeze)), [1, width]))?
        }
        _ => return None,
    };
    let split = graph.sole::<SpaceToBatch>(around.as_ref().map_or(layer.input(0), |(expand, _)| expand.input(0)))?;
    let Draft { node, mut conv, mut inputs } = Draft::of(layer);
    let plain = matches!(conv.layer, Layer::Image { .. } | Layer::Depthwise)
        && Sliding { may_overhang: false, ..conv.sliding } == Sliding::POINTWISE;
    let same_blocks = graph.constant(split.input(1))?.to_shape().ok()? == block;
    (plain && conv.is_float() && same_blocks && split.input(3) == Wire::ABSENT).then_some(())?;
    conv.sliding.dilation = dilation;
    graph.patch(node, |patch| {
        // What would be cropped afterwards is not padded in the first place.
        inputs[0] = patch.add(PadSpatial, &[split.input(0), split.input(2), join.input(2)]);
        let Some((expand, squeeze)) = around else { return patch.add(conv, &inputs) };
        inputs[0] = patch.add(ExpandDims, &[inputs[0], expand.input(1)]);
        let y = patch.add(conv, &inputs);
        patch.add(Squeeze(squeeze.op.0.clone()), &[y])
    })
}
