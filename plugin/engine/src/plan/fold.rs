//! Computes once what does not depend on the inputs, and takes the branches that are already decided.

use crate::error::{ErrorKind, Result};
use crate::executor::Context;
use crate::graph::{Graph, Node, Value, Wire};
use crate::ops::{Case, Forward, Inputs, Merge, While};
use crate::tensor::Tensor;

pub(super) fn fold(cx: &mut Context, graph: &mut Graph) -> Result<()> {
    let mut folder = Folder { aliases: (0..graph.constants.len()).map(Wire).collect(), uses: graph.uses(), graph };
    for node in std::mem::take(&mut folder.graph.nodes) {
        cx.check_deadline()?;
        folder.place(cx, node)?;
    }
    folder.graph.outputs.iter_mut().for_each(|wire| *wire = folder.aliases[wire.0]);
    Ok(())
}

struct Folder<'a> {
    graph: &'a mut Graph,
    /// For each wire, the one that its readers should read.
    aliases: Vec<Wire>,
    /// The readers that each wire has left, so that a long chain of folds holds only its latest values.
    uses: Vec<usize>,
}

impl Folder<'_> {
    fn known(&self, wire: Wire) -> Option<&Value> {
        self.graph.constants[wire.0].as_ref()
    }

    fn is_dead(&self, wire: Wire) -> bool {
        self.known(wire).is_some_and(Value::is_absent)
    }

    fn alias(&mut self, wire: Wire, to: Wire) {
        self.aliases[wire.0] = to;
        self.uses[to.0] += self.uses[wire.0];
    }

    /// Folds a node away, or appends it to the graph.
    fn place(&mut self, cx: &mut Context, mut node: Node) -> Result<()> {
        node.inputs.iter_mut().chain(&mut node.guards).for_each(|wire| *wire = self.aliases[wire.0]);
        if node.guards.iter().any(|&guard| self.is_dead(guard)) {
            node.outputs.iter().for_each(|&wire| self.alias(wire, Wire::ABSENT));
            return Ok(());
        }
        node.guards.retain(|&guard| self.known(guard).is_none());
        if self.bypass(&node) || self.evaluate(cx, &node)? {
            return Ok(());
        }
        if !node.op.bodies().is_empty() {
            self.share_constants_with_bodies(&mut node);
            node.bodies_mut().iter_mut().try_for_each(|body| fold(cx, body))?;
        }
        self.graph.nodes.push(node);
        Ok(())
    }

    /// Wires past a node that only passes a value on.
    fn bypass(&mut self, node: &Node) -> bool {
        let mut live = node.inputs.iter().enumerate().filter(|(_, wire)| !self.is_dead(**wire));
        match (live.next(), live.next(), node.outputs.as_slice()) {
            _ if !node.guards.is_empty() => return false,
            (_, _, &[output]) if node.op::<Forward>().is_some() => self.alias(output, node.input(0)),
            (Some((position, &input)), None, &[output, which]) if node.op::<Merge>().is_some() => {
                self.alias(output, input);
                self.graph.constants[which.0] = Some(Tensor::scalar(position as i32).into());
            }
            _ => return false,
        }
        true
    }

    fn evaluate(&mut self, cx: &mut Context, node: &Node) -> Result<bool> {
        let is_signal = !node.guards.is_empty() && node.op.is_signal();
        if is_signal || !node.op.is_foldable() || node.inputs.iter().any(|&wire| self.known(wire).is_none()) {
            return Ok(false);
        }
        let outputs = match cx.eval(node, &mut Inputs::new(node, &self.graph.constants, &mut [])) {
            Ok(outputs) => outputs,
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
            // The node may lie on a branch that never runs. If it does run, it fails then.
            Err(_) => return Ok(false),
        };
        node.outputs.iter().zip(outputs).for_each(|(wire, value)| self.graph.constants[wire.0] = Some(value));
        for wire in &node.inputs {
            self.uses[wire.0] = self.uses[wire.0].saturating_sub(1);
            if self.uses[wire.0] == 0 {
                self.graph.constants[wire.0] = Some(Value::Absent);
            }
        }
        Ok(true)
    }

    /// Weights reach a loop or a branch as arguments. They must be constants inside it to be packed.
    fn share_constants_with_bodies(&mut self, node: &mut Node) {
        let mut arguments: Vec<Option<Value>> = node.inputs.iter().map(|&wire| self.known(wire).cloned()).collect();
        let selector = self.graph.constant(node.input(0));
        if let Some(case) = node.op_mut::<Case>() {
            if let Some(taken) = selector.and_then(|selector| case.choose(selector).ok()) {
                case.branches = vec![case.branches.swap_remove(taken)];
            }
            arguments = arguments.into_iter().skip(1).collect();
        } else if let Some(While([_, body])) = node.op::<While>() {
            let unchanged = unchanged_inputs(body);
            arguments.iter_mut().zip(&unchanged).filter(|(_, same)| !**same).for_each(|(argument, _)| *argument = None);
            for ((&output, &input), _) in node.outputs.iter().zip(&node.inputs).zip(unchanged).filter(|(_, same)| *same)
            {
                self.alias(output, input);
            }
        }
        for body in node.bodies_mut() {
            for (wire, argument) in body.inputs.iter().zip(&arguments).filter(|(_, argument)| argument.is_some()) {
                body.constants[wire.0].clone_from(argument);
            }
        }
    }
}

/// For each input of a loop's body, whether the next turn gets the same value.
fn unchanged_inputs(body: &Graph) -> Vec<bool> {
    let mut sources: Vec<Wire> = (0..body.constants.len()).map(Wire).collect();
    for node in &body.nodes {
        if let Some(While([_, inner])) = node.op::<While>() {
            let passed = node.outputs.iter().zip(&node.inputs).zip(unchanged_inputs(inner));
            passed.filter(|(_, same)| *same).for_each(|((output, input), _)| sources[output.0] = sources[input.0]);
        } else if let (Some(Forward), [output]) = (node.op(), node.outputs.as_slice()) {
            sources[output.0] = sources[node.input(0).0];
        }
    }
    let returned = |(at, input): (usize, &Wire)| body.outputs.get(at).is_none_or(|output| sources[output.0] == *input);
    body.inputs.iter().enumerate().map(returned).collect()
}
