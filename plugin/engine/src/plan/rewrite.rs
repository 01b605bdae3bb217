//! The one way to change a graph: a rule looks back from a node through a [`Matcher`], and answers with a [`Patch`].

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use crate::error::Result;
use crate::executor::Context;
use crate::graph::{Builder, Graph, Node, Origin, Value, Wire};
use crate::ops::{FastPath, Forward, Fused, Op};
use crate::tensor::{TVec, Tensor};

/// A rule that cannot compute a new constant, for want of memory, just does not apply.
pub(super) type Rule = fn(&mut Context, &Matcher) -> Option<Patch>;

/// Tries the rules on each node in turn, nested graphs included. The nodes of a patch are tried as well, so a rule must
/// not match its own result. Nodes and constants that lose their last reader go.
pub(super) fn rewrite(cx: &mut Context, graph: &mut Graph, rules: &[Rule]) -> Result<()> {
    // The nodes of a fused one are as the rules left them.
    for node in graph.nodes.iter_mut().filter(|node| node.op::<Fused>().is_none()) {
        node.bodies_mut().iter_mut().try_for_each(|body| rewrite(cx, body, rules))?;
    }
    let links = graph.uses().into_iter().map(|uses| Link { producer: None, uses, alias: None }).collect();
    let mut waiting = std::mem::take(&mut graph.nodes);
    let mut sweep = Sweep { placed: Vec::with_capacity(waiting.len()), links, graph };
    waiting.reverse();
    while let Some(mut node) = waiting.pop() {
        cx.count_work(0)?;
        node.inputs.iter_mut().chain(&mut node.guards).for_each(|wire| *wire = sweep.resolve(*wire));
        match rules.iter().find_map(|rule| rule(cx, &Matcher { root: &node, sweep: &sweep })) {
            Some(patch) => {
                waiting.extend(sweep.apply(node, patch).into_iter().rev());
                cx.check_deadline()?;
            }
            None => sweep.place(node),
        }
    }
    sweep.graph.outputs = sweep.graph.outputs.iter().map(|&wire| sweep.resolve(wire)).collect();
    sweep.graph.nodes = sweep.placed.into_iter().flatten().collect();
    Ok(())
}

/// What is known of a wire.
#[derive(Clone, Copy, Default)]
struct Link {
    /// Among the placed nodes.
    producer: Option<usize>,
    uses: usize,
    /// The wire that its readers are to read instead.
    alias: Option<Wire>,
}

struct Sweep<'a> {
    graph: &'a mut Graph,
    placed: Vec<Option<Node>>,
    links: Vec<Link>,
}

impl Sweep<'_> {
    fn resolve(&self, wire: Wire) -> Wire {
        self.links[wire.0].alias.unwrap_or(wire)
    }

    fn place(&mut self, node: Node) {
        node.outputs.iter().for_each(|wire| self.links[wire.0].producer = Some(self.placed.len()));
        self.placed.push(Some(node));
    }

    /// Returns the nodes that take the root's place.
    fn apply(&mut self, root: Node, Patch { builder, output }: Patch) -> Vec<Node> {
        let Graph { mut nodes, constants, .. } = builder.graph;
        self.graph.constants.extend(constants);
        self.links.resize(self.graph.constants.len(), Link::default());
        let old = root.outputs[0];
        match nodes.last_mut() {
            Some(last) if *last.outputs == [output] => last.outputs[0] = old,
            _ => {
                self.links[output.0].uses += std::mem::take(&mut self.links[old.0].uses);
                self.links[old.0].alias = Some(output);
            }
        }
        nodes.iter().flat_map(Node::reads).for_each(|wire| self.links[wire.0].uses += 1);
        self.release(root);
        nodes
    }

    /// Lets go of what a node reads, and so on up for whatever nothing else needs.
    fn release(&mut self, node: Node) {
        let mut dropped = vec![node];
        while let Some(node) = dropped.pop() {
            for wire in node.reads() {
                self.links[wire.0].uses -= 1;
                let Link { producer, uses: 0, .. } = self.links[wire.0] else { continue };
                if let Some(constant) = &mut self.graph.constants[wire.0] {
                    *constant = Value::Absent;
                }
                let is_dead = |node: &mut Node| {
                    node.outputs.iter().all(|wire| self.links[wire.0].uses == 0) && !node.op.has_effects()
                };
                dropped.extend(producer.and_then(|at| self.placed[at].take_if(is_dead)));
            }
        }
    }
}

/// The graph as seen from one node, the root, looking back. It sees only nodes with the root's guards.
pub(super) struct Matcher<'a> {
    pub root: &'a Node,
    sweep: &'a Sweep<'a>,
}

/// A node whose operator is a `T`.
pub(super) struct Match<'a, T> {
    pub node: &'a Node,
    pub op: &'a T,
}

impl<T> Deref for Match<'_, T> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}

impl<'a> Matcher<'a> {
    pub fn is<T: Op>(&self) -> Option<Match<'a, T>> {
        Some(Match { node: self.root, op: self.root.op()? })
    }

    pub fn producer<T: Op>(&self, wire: Wire) -> Option<Match<'a, T>> {
        let node = self.sweep.placed[self.sweep.links[wire.0].producer?].as_ref()?;
        Some(Match { node, op: node.op().filter(|_| node.guards == self.root.guards)? })
    }

    /// The producer of a wire that has one reader, if it writes no other.
    pub fn sole<T: Op>(&self, wire: Wire) -> Option<Match<'a, T>> {
        self.producer(wire).filter(|found| self.sweep.links[wire.0].uses == 1 && found.outputs.len() == 1)
    }

    /// The root's first two inputs in both orders, each with the position of its first. The later result leads.
    pub fn either_order(&self) -> [(usize, Wire, Wire); 2] {
        let [a, b] = [0, 1].map(|side| self.root.input(side));
        let is_later = self.sweep.links[a.0].producer > self.sweep.links[b.0].producer;
        if is_later { [(0, a, b), (1, b, a)] } else { [(1, b, a), (0, a, b)] }
    }

    pub fn constant(&self, wire: Wire) -> Option<&'a Tensor> {
        self.sweep.graph.constant(wire)
    }

    pub fn list(&self, wire: Wire) -> Option<TVec<i64>> {
        self.constant(wire)?.list().ok()
    }

    pub fn integer(&self, wire: Wire) -> Option<i64> {
        self.constant(wire)?.integer().ok()
    }

    /// Replaces the root, which has one output, with the last node that `build` adds, or with an existing wire.
    /// The new nodes are reported as `like`.
    pub fn patch(&self, like: &Node, build: impl FnOnce(&mut Builder) -> Wire) -> Option<Patch> {
        let (origin, guards) = (like.origin.clone(), self.root.guards.clone());
        let mut builder = Builder { origin, guards, foreign_wires: self.sweep.links.len(), ..Builder::default() };
        let mut output = build(&mut builder);
        // A wire that is only passed on must still be absent where the guards do not hold.
        if builder.graph.nodes.is_empty() && !builder.guards.is_empty() {
            output = builder.add(Forward, &[output]);
        }
        (self.root.outputs.len() == 1).then_some(Patch { builder, output })
    }

    /// Replaces the root and its sole producers, all of which `members` lists in order, with one [`Fused`] node.
    pub fn fuse(&self, members: &[&Node], operands: &[Wire], fast: impl FastPath) -> Option<Patch> {
        let node = fuse(members, operands, &self.root.outputs, fast);
        self.patch(&node, |patch| patch.add_shared(node.op.clone(), &node.inputs, 1)[0])
    }
}

/// New nodes and constants, built aside, and the wire that takes the place of the root's output.
pub(super) struct Patch {
    builder: Builder,
    output: Wire,
}

/// One node for several with the same guards. Its inputs are `operands`, and then whatever else the members read.
pub(super) fn fuse(members: &[&Node], operands: &[Wire], outputs: &[Wire], fast: impl FastPath) -> Node {
    let (mut body, mut inputs) = (Builder::default(), TVec::from(operands));
    let mut inner: BTreeMap<Wire, Wire> = operands.iter().map(|&wire| (wire, body.input())).collect();
    inner.insert(Wire::ABSENT, Wire::ABSENT);
    for member in members {
        let mut read = |&wire: &Wire| {
            *inner.entry(wire).or_insert_with(|| {
                inputs.push(wire);
                body.input()
            })
        };
        let reads: TVec<_> = member.inputs.iter().map(&mut read).collect();
        body.origin = member.origin.clone();
        inner.extend(member.outputs.iter().copied().zip(body.add_shared(
            member.op.clone(),
            &reads,
            member.outputs.len(),
        )));
    }
    // A profile shows it under the name of its last node, with the operators of all.
    let operator = members.iter().map(|member| member.origin.operator.as_str()).collect::<Vec<_>>().join("+");
    let origin = Arc::new(Origin { name: body.origin.name.clone(), operator });
    let body = [body.finish(outputs.iter().map(|wire| inner[wire]).collect())];
    let (op, guards) = (Arc::new(Fused { fast: Box::new(fast), body }), members[0].guards.clone());
    Node { origin, op, inputs, outputs: outputs.into(), guards, last_uses: TVec::new() }
}
