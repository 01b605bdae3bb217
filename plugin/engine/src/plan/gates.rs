//! Rewrites arithmetic between a tensor and a function of itself, such as swish, as one function.

use crate::error::Result;
use crate::executor::Context;
use crate::graph::{Graph, Node, Value, Wire};
use crate::ops::{Arithmetic, Binary, Lookup, QuantizedArithmetic, Swish, Unary};
use crate::tensor::{Tensor, tvec};

pub(super) fn merge_gates(cx: &mut Context, graph: &mut Graph) -> Result<()> {
    let (mut nodes, mut producers) = (std::mem::take(&mut graph.nodes), vec![None::<usize>; graph.constants.len()]);
    for at in 0..nodes.len() {
        let (earlier, [node, ..]) = nodes.split_at_mut(at) else { break };
        for side in [0, 1] {
            let gate = producers.get(node.input(side).0).copied().flatten().map(|at| &earlier[at]);
            let Some(gate) = gate.filter(|gate| gate.input(0) == node.input(1 - side) && gate.guards == node.guards)
            else {
                continue;
            };
            if let (Some(Unary::Logistic), Some(Arithmetic { op: Binary::Mul, clamp: None })) = (gate.op(), node.op()) {
                (node.op, node.inputs) = (Box::new(Swish), tvec![gate.input(0)]);
            } else if let Some(table) = tabulate(cx, graph, gate, node, side)? {
                node.op = Box::new(Lookup { dtype: table.dtype() });
                node.inputs = tvec![gate.input(0), graph.wire(Some(Value::Tensor(table)))];
            }
        }
        node.outputs.iter().for_each(|&Wire(index)| producers[index] = Some(at));
    }
    graph.nodes = nodes;
    Ok(())
}

/// The results of `node` for every byte, if its input `side` is a table's entry for its other input.
fn tabulate(cx: &mut Context, graph: &Graph, gate: &Node, node: &Node, side: usize) -> Result<Option<Tensor>> {
    let (Some(&Lookup { dtype }), Some(arithmetic)) = (gate.op(), node.op::<QuantizedArithmetic>()) else {
        return Ok(None);
    };
    let Some(table) = graph.constant(gate.input(1)).filter(|table| table.bytes().len() == 256) else { return Ok(None) };
    let bytes = cx.arena.copy(dtype, &[256], &std::array::from_fn::<_, 256, _>(|bits| bits as u8))?;
    let mut operands = [bytes.clone(), bytes];
    operands[side] = cx.arena.copy(dtype, &[256], table.bytes())?;
    Ok(arithmetic.apply(cx, &operands[0], &operands[1]).ok())
}
