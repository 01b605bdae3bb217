//! Fuses each run of neighbouring nodes that do arithmetic on one another's results, row by row.
//!
//! Such a run has several outputs and no fixed pattern, so it is found by looking ahead, not by a rule.

use wasmedge_tract_kernels::{self as kernels, MAX_STEPS, Operand, Step};

use super::rewrite::fuse;
use crate::graph::{Graph, Node, Wire};
use crate::ops::{
    Arithmetic, Fused, MAX_ROWWISE_INPUTS, Reduce, Reduction, Reshape, Rowwise, Shaping, Swish, Unary, stored_clamp,
};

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
    /// Each node's wire.
    results: Vec<Wire>,
}

impl Run {
    fn extend(&mut self, graph: &Graph, node: &Node) -> Option<()> {
        let is_connected = self.results.is_empty() || node.inputs.iter().any(|wire| self.results.contains(wire));
        let fits = self.inputs.len() + 2 <= MAX_ROWWISE_INPUTS;
        let (true, [], &[result]) = (is_connected && fits, &node.guards[..], &node.outputs[..]) else { return None };
        if let Some(Reshape) = node.op() {
            // What a reduction dropped is put back by one. Any other would be likely to change the rows.
            let step = self.rowwise.members[self.results.iter().position(|&result| result == node.input(0))?].0;
            self.rowwise.is_reduced(step).then_some(())?;
            let shaping = Shaping::Reshape(self.member(node.input(0)), graph.constant(node.input(1))?.list().ok()?);
            return self.push(shaping, step, result);
        }
        let mut shaping = None;
        let step = if let Some(unary) = node.op::<Unary>() {
            Step::Unary(unary.kernel()?, self.operand(node.input(0)))
        } else if let Some(Swish) = node.op() {
            Step::Unary(kernels::Unary::Swish, self.operand(node.input(0)))
        } else if let Some(Arithmetic { op, clamp }) = node.op() {
            let clamp = clamp.map(stored_clamp).unwrap_or_default();
            Step::Binary(op.kernel()?, [0, 1].map(|side| self.operand(node.input(side))), clamp)
        } else {
            let &Reduce { how, keep_axes } = node.op()?;
            let (axes, kernel) = (graph.constant(node.input(1))?.list().ok()?, how.kernel()?);
            // PyTorch's exporter names a batch of one too. Other lists are for images.
            matches!(axes[..], [_] | [0, _]).then_some(())?;
            let x = self.operand(node.input(0));
            shaping = Some(Shaping::Reduce { x: self.member(node.input(0)), axes, keep_axes });
            if how == Reduction::Mean { Step::Mean(x) } else { Step::Reduce(kernel, x) }
        };
        let operands = (0..step.operands().len()).map(|at| self.member(node.input(at)));
        let shaping = shaping.unwrap_or_else(|| Shaping::Broadcast(operands.collect()));
        self.rowwise.steps.push(step);
        self.push(shaping, self.rowwise.steps.len() - 1, result)
    }

    fn push(&mut self, shaping: Shaping, step: usize, result: Wire) -> Option<()> {
        self.rowwise.members.push((step, shaping));
        self.results.push(result);
        Some(())
    }

    /// The input or the node that gives a wire.
    fn member(&mut self, wire: Wire) -> Operand {
        if let Some(member) = self.results.iter().position(|&result| result == wire) {
            return Operand::Step(member);
        }
        Operand::Input(self.inputs.iter().position(|&input| input == wire).unwrap_or_else(|| {
            self.inputs.push(wire);
            self.inputs.len() - 1
        }))
    }

    /// The input or the step that gives its elements.
    fn operand(&mut self, wire: Wire) -> Operand {
        match self.member(wire) {
            Operand::Step(member) => Operand::Step(self.rowwise.members[member].0),
            input => input,
        }
    }

    /// The outputs are the results that anything else reads.
    fn finish(self, members: &[&Node], uses: &[usize]) -> Node {
        let Self { mut rowwise, inputs, results } = self;
        let own_uses =
            |at: usize| members.iter().flat_map(|node| node.reads()).filter(|&wire| wire == results[at]).count();
        rowwise.outputs = (0..results.len()).filter(|&at| uses[results[at].0] > own_uses(at)).collect();
        rowwise.inputs = inputs.len();
        let outputs: Vec<_> = rowwise.outputs.iter().map(|&at| results[at]).collect();
        fuse(members, &inputs, &outputs, rowwise)
    }
}
