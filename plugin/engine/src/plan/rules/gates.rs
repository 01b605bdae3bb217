//! Arithmetic between a tensor and a function of itself is one function.

use super::prelude::*;

pub(super) fn swish(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let Arithmetic { op: Binary::Mul, clamp: None } = graph.is()?.op else { return None };
    graph.either_order().into_iter().find_map(|(_, gate, x)| {
        graph.producer::<Unary>(gate).filter(|gate| *gate.op == Unary::Logistic && gate.input(0) == x)?;
        graph.patch(graph.root, |patch| patch.add(Swish, &[x]))
    })
}

/// On bytes, that function is a table.
pub(super) fn gate_table(cx: &mut Context, graph: &Matcher) -> Option<Patch> {
    let arithmetic = graph.is::<QuantizedArithmetic>()?.op;
    graph.either_order().into_iter().find_map(|(side, gate, x)| {
        let gate = graph.producer::<Lookup>(gate).filter(|gate| gate.input(0) == x)?;
        let typed = |bytes: &[u8]| cx.arena.copy(gate.op.dtype, &[256], bytes).ok();
        let all_bytes = typed(&std::array::from_fn::<_, 256, _>(|bits| bits as u8))?;
        let mut operands = [all_bytes.clone(), all_bytes];
        operands[side] = typed(graph.constant(gate.input(1))?.bytes())?;
        let table = arithmetic.apply(cx, &operands[0], &operands[1]).ok()?;
        graph.patch(graph.root, |patch| {
            let (dtype, table) = (table.dtype(), patch.constant(table));
            patch.add(Lookup { dtype }, &[x, table])
        })
    })
}
