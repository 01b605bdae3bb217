//! A node whose meaning depends on the types, shapes or values of its inputs, and which is imported once they are there.
//!
//! That is usually while a schedule is traced, so a run pays nothing for it.

use std::sync::Arc;

use super::file::Node;
use super::operator::Draft;
use super::prelude::*;
use crate::executor::Context;
use crate::graph::{Origin, Value};
use crate::plan;
use crate::schedule::trace_body;

type Import = dyn Fn(&Operator) -> Wires + Send + Sync;

pub(super) struct Late {
    pub node: Arc<Node>,
    pub origin: Arc<Origin>,
    pub opset: i64,
    pub import: Box<Import>,
}

impl Op for Late {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let draft = Draft::at(self.origin.clone());
        let wire = |at: usize| match inputs.value(at) {
            Value::Absent => Wire::ABSENT,
            value => draft.build(|builder| builder.graph.wire(Some(value.clone()))),
        };
        let (inputs, Self { node, opset, import, .. }) = ((0..inputs.len()).map(wire).collect(), self);
        let outputs = import(&Operator { draft: &draft, node, opset: *opset, inputs, scope: None, arena: &cx.arena })?;
        let mut graph = draft.builder.into_inner().finish(outputs.into_vec());
        plan::compile_briefly(cx, &mut graph)?;
        if cx.arena.is_tracing() {
            return trace_body(cx, &graph, []);
        }
        // The graph is gone after this, so it is not worth a schedule.
        let mut values = vec![Value::Absent; graph.constants.len()];
        for node in &graph.nodes {
            let results = node.op.eval(cx, &mut Inputs::new(node, &graph.constants, &mut values))?;
            cx.count_work(results.iter().filter_map(Value::tensor).map(Tensor::byte_len).sum())?;
            node.outputs.iter().zip(results).for_each(|(wire, value)| values[wire.0] = value);
            node.last_uses.iter().for_each(|wire| values[wire.0] = Value::Absent);
        }
        Ok(graph.results(&values))
    }

    fn is_traceable(&self) -> bool {
        true
    }
}
