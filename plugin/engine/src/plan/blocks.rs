//! Gathers each depthwise convolution with its neighbours, for the executor to run as one block on large images.

use crate::graph::{Graph, Node};
use crate::ops::{Conv, Layer};

/// Makes the members of each block adjacent, and tells the first how many follow it.
pub(super) fn gather(graph: &mut Graph) {
    let (uses, mut groups) = (graph.uses(), Vec::<Vec<Node>>::new());
    // For each wire with one reader, the group that ends by writing it.
    let mut producers = vec![None::<usize>; graph.constants.len()];
    for node in std::mem::take(&mut graph.nodes) {
        // Members move down to their reader, which is safe because nothing else reads them.
        let earlier = producers[node.input(0).0].map(|at| &mut groups[at]).filter(|group| extends(group, &node));
        let mut group = earlier.map(std::mem::take).unwrap_or_default();
        if let [output] = node.outputs[..] {
            producers[output.0] = Some(groups.len()).filter(|_| uses[output.0] == 1);
        }
        group.push(node);
        group[0].followers = group.len() - 1;
        groups.push(group);
    }
    graph.nodes = groups.into_iter().flatten().collect();
}

fn extends(group: &[Node], next: &Node) -> bool {
    let layer = |node: &Node| node.op::<Conv>().filter(|_| node.guards.is_empty()).map(|conv| conv.layer);
    matches!(
        (group.len(), group.last().and_then(layer), layer(next)),
        (1, Some(Layer::Image { .. }), Some(Layer::Depthwise)) | (_, Some(Layer::Depthwise), Some(Layer::Image { .. }))
    )
}
