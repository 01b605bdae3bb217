//! Fuses each run of neighbouring nodes that do arithmetic on one another's results, row by row.
//!
//! Such a run has several outputs and no fixed pattern, so it is found by looking ahead, not by a rule.

use wasmedge_tract_kernels::{self as kernels, MAX_STEPS, Operand, Step};

use super::rewrite::fuse;
use crate::graph::{Graph, Node, Wire};
use crate::ops::{Arithmetic, Fused, MAX_ROWWISE_INPUTS, Reduce, Reduction, Rowwise, Swish, Unary, stored_clamp};

pub(super) fn fuse_runs(graph: &mut Graph) {
    graph.nodes.iter_mut().filter(|node| node.op::<Fused>().is_none()).flat_map(Node::bodies_mut).for_each(fuse_runs);
    let (uses, mut waiting) = (graph.uses(), std::mem::take(&mut graph.nodes).into_iter());
    while waiting.len() > 0 {
        let mut run = Run::default();
        let members: Vec<&Node> =
            waiting.as_slice().iter().take(MAX_STEPS).take_while(|node| run.extend(graph, node).is_some()).collect();
        if let len @ 2.. = members.len() {
            graph.nodes.push(run.finish(&members, &uses));
            waiting.nth(len - 1);
        } else {
            graph.nodes.extend(waiting.next());
        }
    }
}

#[derive(Default)]
struct Run {
    rowwise: Rowwise,
    inputs: Vec<Wire>,
    /// Each step's wire.
    results: Vec<Wire>,
}

impl Run {
    fn extend(&mut self, graph: &Graph, node: &Node) -> Option<()> {
        let is_connected = self.results.is_empty() || node.inputs.iter().any(|wire| self.results.contains(wire));
        let fits = self.inputs.len() + 2 <= MAX_ROWWISE_INPUTS;
        let (true, [], &[result]) = (is_connected && fits, &node.guards[..], &node.outputs[..]) else { return None };
        let step = if let Some(unary) = node.op::<Unary>() {
            Step::Unary(unary.kernel()?, self.operand(node.input(0)))
        } else if let Some(Swish) = node.op() {
            Step::Unary(kernels::Unary::Swish, self.operand(node.input(0)))
        } else if let Some(Arithmetic { op, clamp }) = node.op() {
            let clamp = clamp.map(stored_clamp).unwrap_or_default();
            Step::Binary(op.kernel()?, [0, 1].map(|side| self.operand(node.input(side))), clamp)
        } else {
            let how = node.op::<Reduce>().filter(|reduce| reduce.keep_axes)?.how;
            let (axis, kernel) = (graph.constant(node.input(1))?.integer().ok()?, how.kernel()?);
            self.rowwise.reduced_axes.push(axis);
            let x = self.operand(node.input(0));
            if how == Reduction::Mean { Step::Mean(x) } else { Step::Reduce(kernel, x) }
        };
        self.rowwise.steps.push(step);
        self.results.push(result);
        Some(())
    }

    fn operand(&mut self, wire: Wire) -> Operand {
        if let Some(step) = self.results.iter().position(|&result| result == wire) {
            return Operand::Step(step);
        }
        Operand::Input(self.inputs.iter().position(|&input| input == wire).unwrap_or_else(|| {
            self.inputs.push(wire);
            self.inputs.len() - 1
        }))
    }

    /// The outputs are the results that anything else reads.
    fn finish(self, members: &[&Node], uses: &[usize]) -> Node {
        let Self { mut rowwise, inputs, results } = self;
        let own_uses = |at| rowwise.steps.iter().flat_map(Step::operands).filter(|&&x| x == Operand::Step(at)).count();
        rowwise.outputs = (0..results.len()).filter(|&at| uses[results[at].0] > own_uses(at)).collect();
        rowwise.inputs = inputs.len();
        let outputs: Vec<_> = rowwise.outputs.iter().map(|&at| results[at]).collect();
        fuse(members, &inputs, &outputs, rowwise)
    }
}
