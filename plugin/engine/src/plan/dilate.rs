//! TensorFlow writes a dilated convolution as space-to-batch, convolution, batch-to-space. This makes it one again.

use crate::graph::{Graph, Wire};
use crate::ops::{BatchToSpace, Conv, ExpandDims, Forward, Layer, Op, PadSpatial, Sliding, SpaceToBatch, Squeeze};
use crate::tensor::tvec;

/// Returns whether it changed anything.
pub(super) fn dilate(graph: &mut Graph) -> bool {
    let mut changed = false;
    for body in graph.nodes.iter_mut().flat_map(|node| node.op.bodies_mut()) {
        changed |= dilate(body);
    }
    let (uses, mut producers) = (graph.uses(), vec![None; graph.constants.len()]);
    for at in 0..graph.nodes.len() {
        if let Some(chain) = Chain::ending_at(graph, at, &producers, &uses) {
            chain.rewrite(graph);
            changed = true;
        }
        graph.nodes[at].outputs.iter().for_each(|output| producers[output.0] = Some(at));
    }
    changed
}

/// The positions of the three nodes.
struct Chain {
    split: usize,
    conv: usize,
    join: usize,
    dilation: [usize; 2],
    /// Known now, or else subtracted by the node that pads.
    crops: Wire,
}

impl Chain {
    fn ending_at(graph: &Graph, join: usize, producers: &[Option<usize>], uses: &[usize]) -> Option<Self> {
        let nodes = &graph.nodes;
        // The node before one, if nothing else reads it.
        let before = |at: usize| {
            let wire = nodes[at].input(0).0;
            producers[wire].filter(|&other| uses[wire] == 1 && nodes[other].guards == nodes[at].guards)
        };
        nodes[join].op::<BatchToSpace>()?;
        let block = graph.constant(nodes[join].input(1))?.to_shape().ok()?;
        let (split, conv, dilation) = match block[..] {
            [height, width] => (before(before(join)?)?, before(join)?, [height, width]),
            // A 1-D convolution is a 2-D one whose height is one.
            [width] => {
                let (squeeze, conv) = (before(join)?, before(before(join)?)?);
                let expand = before(conv).filter(|&at| nodes[at].op::<ExpandDims>().is_some())?;
                let added = graph.constant(nodes[expand].input(1))?.integer().ok()?;
                let is_height = matches!(added, 1 | -3) && matches!(nodes[squeeze].op::<Squeeze>()?.0[..], [1 | -3]);
                (before(expand).filter(|_| is_height)?, conv, [1, width])
            }
            _ => return None,
        };
        nodes[split].op::<SpaceToBatch>()?;
        let layer = nodes[conv].op::<Conv>()?;
        let plain = matches!(layer.layer, Layer::Image { .. } | Layer::Depthwise)
            && Sliding { may_overhang: false, ..layer.sliding } == Sliding::POINTWISE;
        let same_blocks = graph.constant(nodes[split].input(1))?.to_shape().ok()? == block;
        let crops = nodes[join].input(2);
        // Crops that are computed after the convolution cannot move before it.
        let crops_are_ready = producers[crops.0].is_none_or(|at| at < split);
        (plain && layer.is_float() && same_blocks && !block.contains(&0) && nodes[split].input(3) == Wire::ABSENT)
            .then_some(Self { split, conv, join, dilation, crops: if crops_are_ready { crops } else { Wire::ABSENT } })
    }

    fn rewrite(&self, graph: &mut Graph) {
        let mut replace = |at: usize, op: Box<dyn Op>, inputs: &dyn Fn(&[Wire]) -> [Wire; 3]| {
            let node = &mut graph.nodes[at];
            (node.inputs, node.op) = (inputs(&[0, 1, 2].map(|at| node.input(at)))[..].into(), op);
        };
        replace(self.split, Box::new(PadSpatial), &|old| [old[0], old[2], self.crops]);
        if self.crops == Wire::ABSENT {
            replace(self.join, Box::new(PadSpatial), &|old| [old[0], Wire::ABSENT, old[2]]);
        } else {
            let join = &mut graph.nodes[self.join];
            (join.inputs, join.op) = (tvec![join.input(0)], Box::new(Forward));
        }
        if let Some(conv) = graph.nodes[self.conv].op_mut::<Conv>() {
            conv.sliding.dilation = self.dilation;
        }
    }
}
