//! Brings together the nodes that can run as one step.

use crate::graph::{Graph, Group, Node, Wire};
use crate::ops::Op;

/// Finds the node that writes a wire, where that node has no other reader and no guard. Such a node can move down to
/// its reader.
pub(super) struct Feeders<'a> {
    pub graph: &'a Graph,
    producers: Vec<Option<usize>>,
}

impl<'a> Feeders<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let (uses, mut producers) = (graph.uses(), vec![None; graph.constants.len()]);
        for (at, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.guards.is_empty()) {
            if let [Wire(output)] = node.outputs[..] {
                producers[output] = Some(at).filter(|_| uses[output] == 1);
            }
        }
        Self { graph, producers }
    }

    /// The position of the node, the node, and its operator if that is a `T`.
    pub fn of<T: Op>(&self, wire: Wire) -> Option<(usize, &'a Node, &'a T)> {
        let at = self.producers[wire.0]?;
        let node = &self.graph.nodes[at];
        Some((at, node, node.op()?))
    }
}

/// Moves each chain of nodes down to its last. The positions of a chain ascend, and no two chains share one.
pub(super) fn make_adjacent(graph: &mut Graph, chains: Vec<(Vec<usize>, Group)>) {
    let mut ranks: Vec<usize> = (0..graph.nodes.len()).collect();
    for (members, group) in chains {
        let (first, last) = (members[0], members[members.len() - 1]);
        members.into_iter().for_each(|at| ranks[at] = last);
        graph.nodes[first].group = Some(Box::new(group));
    }
    let mut ranks = ranks.into_iter();
    graph.nodes.sort_by_cached_key(|_| ranks.next());
}
