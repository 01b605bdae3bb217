//! Groups each depthwise convolution with its neighbours.

use super::groups::{Feeders, make_adjacent};
use crate::graph::{Graph, Group};
use crate::ops::{Block, Conv, Layer};

pub(super) fn group_blocks(graph: &mut Graph) {
    let (feeders, mut chains) = (Feeders::new(graph), vec![Vec::new(); graph.nodes.len()]);
    for (at, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.guards.is_empty()) {
        let Some(conv) = node.op::<Conv>() else { continue };
        if let Some((earlier, _, feeder)) = feeders.of::<Conv>(node.input(0))
            && let (1, Layer::Image { .. }, Layer::Depthwise) | (_, Layer::Depthwise, Layer::Image { .. }) =
                (chains[earlier].len(), feeder.layer, conv.layer)
        {
            chains[at] = std::mem::take(&mut chains[earlier]);
        }
        chains[at].push(at);
    }
    let mut blocks = Vec::new();
    for chain in chains.into_iter().filter(|chain| chain.len() > 1) {
        let output = graph.nodes[chain[chain.len() - 1]].outputs.clone();
        let block = |len| Group { len, outputs: output.clone(), op: Box::new(Block) };
        if let [_, depthwise, _] = chain[..] {
            // Where all three are better not run as one, the last two may be.
            graph.nodes[depthwise].group = Some(Box::new(block(2)));
        }
        blocks.push((chain.clone(), block(chain.len())));
    }
    make_adjacent(graph, blocks);
}
