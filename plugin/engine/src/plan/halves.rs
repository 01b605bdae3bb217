//! Lets layers read `float16` weights as the file holds them, so that folding makes no `float32` copy.

use crate::graph::Graph;
use crate::ops::{Cast, Conv, Forward};
use crate::tensor::DType;

pub(super) fn keep_halves(graph: &mut Graph) {
    // For each wire, the constant halves that have the same values.
    let wires = (0..graph.constants.len()).map(crate::graph::Wire);
    let mut halves: Vec<_> = wires
        .map(|wire| graph.constant(wire).is_some_and(|tensor| tensor.dtype() == DType::F16).then_some(wire))
        .collect();
    for node in graph.nodes.iter_mut().filter(|node| node.guards.is_empty()) {
        let widens = matches!(node.op(), Some(Cast(DType::F32))) || node.op::<Forward>().is_some();
        if let (true, &[output]) = (widens, &node.outputs[..]) {
            halves[output.0] = halves[node.input(0).0];
        } else if let (Some(Conv { .. }), Some(stored)) = (node.op(), halves[node.input(Conv::WEIGHTS).0]) {
            node.inputs[Conv::WEIGHTS] = stored;
        }
    }
}
