//! Removes the nodes and constants that no output depends on.

use crate::graph::{Graph, Value, Wire};

pub(super) fn prune(graph: &mut Graph) {
    let mut needed = vec![false; graph.constants.len()];
    graph.outputs.iter().chain([&Wire::ABSENT]).for_each(|wire| needed[wire.0] = true);
    graph.nodes.reverse();
    graph.nodes.retain_mut(|node| {
        node.bodies_mut().iter_mut().for_each(prune);
        let keep = node.outputs.iter().any(|wire| needed[wire.0]) || node.op.has_effects();
        if keep {
            node.reads().for_each(|wire| needed[wire.0] = true);
        }
        keep
    });
    graph.nodes.reverse();
    for (constant, needed) in graph.constants.iter_mut().zip(needed) {
        if let (Some(value), false) = (constant, needed) {
            *value = Value::Absent;
        }
    }
}
