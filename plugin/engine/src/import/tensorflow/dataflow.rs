//! TF1's control flow. Conditionals become guards on their nodes, and loops become nested graphs.
//!
//! A loop variable goes `Enter → Merge → Switch`, and from there to `Exit`, or through the body to `NextIteration` and
//! back to its `Merge`. All switches of a loop take its `LoopCond`, and all its `Enter` nodes name the same frame.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::attributes::Attributes;
use super::operator::Operator;
use super::scope::{Done, Flow, Scope};
use crate::error::{Result, bail, ensure, error};
use crate::graph::{Builder, Graph, Wire};
use crate::import::TensorId;
use crate::ops::{Branch, Merge, While};
use crate::tensor::TVec;

#[derive(Default)]
struct Frame {
    /// The `Enter` nodes: those of the variables, in their order, then those of the constants.
    entries: Vec<usize>,
    /// The `Merge` and the `NextIteration` of each variable.
    variables: Vec<[usize; 2]>,
}

/// The loops of a body, with only the variables that the wanted tensors depend on.
#[derive(Default)]
pub(super) struct Loops {
    shape: Rc<Shape>,
    /// The results of the frames that have been imported.
    results: HashMap<usize, Done>,
    /// The `LoopCond` of the loop whose body this scope is.
    inside: Option<usize>,
}

#[derive(Default)]
struct Shape {
    frames: Vec<Frame>,
    /// For each `Exit`: its frame, its variable and the `LoopCond`.
    exits: HashMap<usize, [usize; 3]>,
}

impl Loops {
    pub fn find(scope: &Scope, mut pending: Vec<usize>) -> Result<Self> {
        let nodes = &scope.body.nodes;
        let is = |at: usize, op: &str| nodes[at].op.trim_start_matches("Ref") == op;
        if !(0..nodes.len()).any(|at| is(at, "Exit")) {
            return Ok(Self::default());
        }
        let mut needed = HashSet::new();
        while let Some(at) = pending.pop() {
            if needed.insert(at) {
                scope.importer.job.charge(16 * (1 + nodes[at].input.len()))?;
                pending.extend(scope.dependencies(at)?);
            }
        }
        let all =
            |op: &'static str| (0..nodes.len()).filter(|&at| needed.contains(&at) && is(at, op)).collect::<Vec<_>>();
        let sources = |at: usize| Ok::<_, crate::Error>(scope.inputs(at)?.iter().map(|id| id.item).collect::<Vec<_>>());
        let (mut shape, mut names, mut merges, mut entered) =
            (Shape::default(), HashMap::new(), HashMap::new(), HashSet::new());
        let mut frame_of = |enter: usize, frames: &mut Vec<Frame>| {
            *names.entry(nodes[enter].text("frame_name", "")).or_insert_with(|| {
                frames.push(Frame::default());
                frames.len() - 1
            })
        };
        for merge in all("Merge") {
            let inputs = sources(merge)?;
            let input = |op: &str| inputs.iter().copied().find(|&at| is(at, op));
            if let (Some(enter), Some(next)) = (input("Enter"), input("NextIteration")) {
                let frame = frame_of(enter, &mut shape.frames);
                merges.insert(merge, [frame, shape.frames[frame].variables.len()]);
                shape.frames[frame].variables.push([merge, next]);
                shape.frames[frame].entries.push(enter);
                entered.insert(enter);
            }
        }
        for enter in all("Enter").into_iter().filter(|enter| !entered.contains(enter)) {
            let frame = frame_of(enter, &mut shape.frames);
            shape.frames[frame].entries.push(enter);
        }
        for exit in all("Exit") {
            if let [switch] = sources(exit)?[..]
                && let [merge, condition] = sources(switch)?[..]
                && let Some(&[frame, variable]) = merges.get(&merge).filter(|_| is(switch, "Switch"))
            {
                shape.exits.insert(exit, [frame, variable, condition]);
            }
        }
        Ok(Self { shape: Rc::new(shape), ..Self::default() })
    }
}

impl Scope<'_, '_> {
    /// Seen from outside, an `Exit` depends on all that enters its loop. Once the loop is imported, on nothing more.
    pub fn entries_before(&self, at: usize) -> Option<Vec<usize>> {
        let [frame, ..] = *self.loops.shape.exits.get(&at)?;
        Some(if self.loops.results.contains_key(&frame) {
            Vec::new()
        } else {
            self.loops.shape.frames[frame].entries.clone()
        })
    }

    /// The condition or the body of a loop: from its variables and constants to the outputs of these nodes.
    fn loop_part(&self, frame: &Frame, inside: Option<usize>, results: &[usize]) -> Result<Graph> {
        let (mut builder, mut scope) = (Builder::default(), Scope::new(self.importer, self.body));
        scope.loops = Loops { shape: self.loops.shape.clone(), results: HashMap::new(), inside };
        let merges = frame.variables.iter().map(|[merge, _]| merge);
        for &node in merges.chain(&frame.entries[frame.variables.len()..]) {
            scope.done.insert(node, Done::new(&[builder.input()], &[]));
        }
        let output = |&item: &usize| Ok(scope.tensor(&mut builder, TensorId { item, output: 0 })?.signal(&mut builder));
        let outputs = self.importer.job.nested(|| results.iter().map(output).collect::<Result<Vec<_>>>())?;
        Ok(builder.finish(outputs))
    }
}

pub(super) fn exit(op: &mut Operator) -> Result<Done> {
    let shape = op.scope.loops.shape.clone();
    let &[index, variable, condition] =
        shape.exits.get(&op.at).ok_or_else(|| error!("it does not leave a well-formed loop"))?;
    if !op.scope.loops.results.contains_key(&index) {
        let frame = &shape.frames[index];
        let next: Vec<usize> = frame.variables.iter().map(|[_, next]| *next).collect();
        let parts =
            [op.scope.loop_part(frame, None, &[condition])?, op.scope.loop_part(frame, Some(condition), &next)?];
        let results = Done::new(&op.many(While(parts), next.len())?, &op.guards);
        op.scope.loops.results.insert(index, results);
    }
    let results = &op.scope.loops.results[&index];
    Ok(Done::new(&[results.outputs[variable].wire], &results.guards))
}

pub(super) fn switch(op: &mut Operator) -> Result<Done> {
    let (data, condition, mut done) = (op.flow(0)?.clone(), op.flow(1)?.clone(), Done::new(&[], &op.guards));
    let with = |guards: Vec<Wire>| Flow { guards, ..data.clone() };
    // A loop's body runs only while its condition holds.
    if op.scope.inputs(op.at)?.get(1).map(|id| id.item) == op.scope.loops.inside {
        done.outputs = vec![with(vec![Wire::ABSENT]), with(done.guards.clone())];
        return Ok(done);
    }
    let sides = *op.scope.branches.entry((condition.wire, condition.guards.clone())).or_insert_with(|| {
        op.builder.guards.clone_from(&condition.guards);
        let condition = condition.value(op.builder);
        let sides = op.builder.add_many(Branch, &[condition], 2);
        [sides[0], sides[1]]
    });
    op.scope.opposites.insert(sides);
    for side in sides {
        let mut guards = done.guards.clone();
        if let Err(at) = guards.binary_search(&side) {
            guards.insert(at, side);
        }
        done.outputs.push(with(guards));
    }
    Ok(done)
}

pub(super) fn merge(op: &mut Operator) -> Result<Done> {
    ensure!(!op.inputs.is_empty(), "it has no inputs");
    let signals: TVec<Wire> = op.inputs.iter().map(|flow| flow.signal(op.builder)).collect();
    op.guards.clear();
    let results = op.add_many(Merge, &signals, 2);
    // The two sides of one condition join under the guards that were there before it.
    if let [a, b] = &op.inputs[..] {
        let (shared, apart): (Vec<Wire>, Vec<Wire>) = a.guards.iter().partition(|guard| b.guards.contains(guard));
        let other: Vec<Wire> = b.guards.iter().copied().filter(|guard| !shared.contains(guard)).collect();
        if let (&[one], &[other]) = (&apart[..], &other[..])
            && op.scope.opposites.contains(&[one.min(other), one.max(other)])
        {
            return Ok(Done::new(&results, &shared));
        }
    }
    Ok(Done::new(&results, &results[..1]))
}

/// `Identity` and its like. An input that is a reference is read here.
pub(super) fn pass_on(op: &mut Operator) -> Result<Done> {
    if op.inputs.is_empty() {
        bail!("it has no inputs");
    }
    Ok(Done::new(&op.all_inputs(), &op.guards))
}

/// For nodes that exist for their control edges, or only print.
pub(super) fn nothing(op: &mut Operator) -> Result<Done> {
    Ok(Done::new(&[], &op.guards))
}
