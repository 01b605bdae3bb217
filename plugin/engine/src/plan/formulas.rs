//! Groups each run of nodes that do arithmetic on one another's results, row by row.

use wasmedge_tract_kernels::{self as kernels, MAX_STEPS, Operand, Step};

use crate::graph::{Graph, Group, Node, Wire};
use crate::ops::{Arithmetic, Formula, MOST_FORMULA_INPUTS, Reduce, Reduction, Swish, Unary, stored_clamp};

pub(super) fn group_formulas(graph: &mut Graph) {
    let (uses, mut at) = (graph.uses(), 0);
    while let Some(first) = graph.nodes.get(at) {
        if let Some(group) = &first.group {
            at += group.len;
            continue;
        }
        let mut run = Run::default();
        let mut nodes = graph.nodes[at..].iter().take(MAX_STEPS);
        while nodes.next().is_some_and(|node| run.extend(graph, node).is_some()) {}
        let len = run.results.len();
        if len > 1 {
            graph.nodes[at].group = Some(Box::new(run.finish(&uses)));
        }
        at += len.max(1);
    }
}

#[derive(Default)]
struct Run {
    formula: Formula,
    /// Each step's wire.
    results: Vec<Wire>,
}

impl Run {
    fn extend(&mut self, graph: &Graph, node: &Node) -> Option<()> {
        let is_connected = self.results.is_empty() || node.inputs.iter().any(|wire| self.results.contains(wire));
        let fits = self.formula.inputs.len() + 2 <= MOST_FORMULA_INPUTS;
        let (true, [], None, &[result]) = (is_connected && fits, &node.guards[..], &node.group, &node.outputs[..])
        else {
            return None;
        };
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
            self.formula.reduced_axes.push(axis);
            let x = self.operand(node.input(0));
            if how == Reduction::Mean { Step::Mean(x) } else { Step::Reduce(kernel, x) }
        };
        self.formula.steps.push(step);
        self.results.push(result);
        Some(())
    }

    fn operand(&mut self, wire: Wire) -> Operand {
        if let Some(step) = self.results.iter().position(|&result| result == wire) {
            return Operand::Step(step);
        }
        let inputs = &mut self.formula.inputs;
        Operand::Input(inputs.iter().position(|&input| input == wire).unwrap_or_else(|| {
            inputs.push(wire);
            inputs.len() - 1
        }))
    }

    /// The outputs are the results that anything else reads.
    fn finish(self, uses: &[usize]) -> Group {
        let Self { mut formula, results } = self;
        let own_uses = |at| formula.steps.iter().flat_map(Step::operands).filter(|&&x| x == Operand::Step(at)).count();
        formula.outputs = (0..results.len()).filter(|&at| uses[results[at].0] > own_uses(at)).collect();
        let outputs = formula.outputs.iter().map(|&at| results[at]).collect();
        Group { len: results.len(), outputs, op: Box::new(formula) }
    }
}
