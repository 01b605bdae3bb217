//! Fuses each depthwise convolution with its neighbours.

use super::prelude::*;

pub(super) fn ending_in_dense(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let last = graph.is::<Conv>().filter(is_dense)?;
    let depthwise = graph.sole::<Conv>(last.input(0)).filter(is_depthwise)?;
    let tail = [depthwise, last];
    let Some(first) = graph.sole::<Conv>(tail[0].input(0)).filter(is_dense) else {
        return graph.fuse(&[&tail[0], &tail[1]], &operands(&tail), block(&tail));
    };
    // Where all three are better not run as one, the last two may be.
    let pair = crate::plan::rewrite::fuse(&[&tail[0], &tail[1]], &operands(&tail), &tail[1].outputs, block(&tail));
    let [depthwise, last] = tail;
    let all = [first, depthwise, last];
    graph.fuse(&[&all[0], &pair], &operands(&all), block(&all))
}

pub(super) fn ending_in_depthwise(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let depthwise = graph.is::<Conv>().filter(is_depthwise)?;
    let pair = [graph.sole::<Conv>(depthwise.input(0)).filter(is_dense)?, depthwise];
    graph.fuse(&[&pair[0], &pair[1]], &operands(&pair), block(&pair))
}

fn is_dense(layer: &Match<Conv>) -> bool {
    matches!(layer.op.layer, Layer::Image { .. })
}

fn is_depthwise(layer: &Match<Conv>) -> bool {
    layer.op.layer == Layer::Depthwise
}

fn block(layers: &[Match<Conv>]) -> Block {
    Block(layers.iter().map(|layer| layer.op.clone()).collect())
}

fn operands(layers: &[Match<Conv>]) -> Vec<Wire> {
    let own = layers.iter().flat_map(|layer| [Conv::PACKED, Conv::RESIDUAL].map(|at| layer.input(at)));
    [layers[0].input(0)].into_iter().chain(own).collect()
}
