//! Turns the variables that are only ever read into constants, so that a SavedModel's weights can be packed.

use std::collections::HashSet;

use crate::graph::{Graph, Node};
use crate::ops::{AssignVariable, ReadVariable};
use crate::tensor::Tensor;

/// Returns the handles of the variables that it replaced by their values in `fixed`.
pub(super) fn freeze(graph: &mut Graph, fixed: &[Option<Tensor>]) -> Vec<usize> {
    let (mut written, mut frozen) = (HashSet::new(), Vec::new());
    graph.visit(&mut |graph, node| {
        if node.op::<AssignVariable>().is_some() {
            written.insert(handle(graph, node));
        }
    });
    // A handle that is computed at run time could be any variable's.
    if !fixed.is_empty() && !written.contains(&None) {
        replace_reads(graph, &mut |handle| {
            let value = fixed.get(handle).filter(|_| !written.contains(&Some(handle)))?.clone()?;
            frozen.push(handle);
            Some(value)
        });
    }
    frozen
}

fn handle(graph: &Graph, node: &Node) -> Option<usize> {
    graph.constant(node.input(0))?.integer().ok()?.try_into().ok()
}

fn replace_reads(graph: &mut Graph, value: &mut dyn FnMut(usize) -> Option<Tensor>) {
    for mut node in std::mem::take(&mut graph.nodes) {
        match (node.op::<ReadVariable>().and_then(|_| value(handle(graph, &node)?)), node.outputs.first()) {
            (Some(tensor), Some(wire)) => graph.constants[wire.0] = Some(tensor.into()),
            _ => {
                node.bodies_mut().iter_mut().for_each(|body| replace_reads(body, value));
                graph.nodes.push(node);
            }
        }
    }
}
