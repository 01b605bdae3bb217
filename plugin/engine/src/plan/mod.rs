//! Turns an imported graph into one that is ready to be scheduled: prune, fold, rewrite, pack, fuse.

mod fold;
mod prune;
mod rewrite;
mod rowwise;
mod rules;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;

use crate::budget::Hold;
use crate::error::{ErrorKind, Result, error};
use crate::executor::Context;
use crate::graph::{Graph, Node, Value, Wire};
use crate::ops::{Dequantize, Inputs, Refused};
use crate::tensor::{DType, Tensor};
use crate::weights::{Packer, WeightStore};
use rewrite::rewrite;

/// Prunes and folds, which leaves plain operators on plain constants. Variables that have a value in `fixed` and that
/// the graph never writes become constants; their handles are returned.
pub(crate) fn simplify(cx: &mut Context, graph: &mut Graph, fixed: &[Option<Tensor>]) -> Result<Vec<usize>> {
    prune::prune(graph);
    let has_halves =
        graph.constants.iter().flatten().filter_map(Value::tensor).any(|constant| constant.dtype() == DType::F16);
    if has_halves || graph.nodes.iter().any(|node| node.op::<Dequantize>().is_some()) {
        rewrite(cx, graph, rules::BEFORE_FOLDING)?;
    }
    fold::fold(cx, graph)?;
    let frozen = variables::freeze(graph, fixed);
    if !frozen.is_empty() {
        fold::fold(cx, graph)?;
    }
    prune::prune(graph);
    rewrite(cx, graph, rules::CANONICAL)?;
    refuse_what_is_left(graph).map(|()| frozen)
}

/// Optimises a simplified graph, and packs its weights.
pub(crate) fn compile(cx: &mut Context, packer: &mut Packer, graph: &mut Graph) -> Result<()> {
    rewrite(cx, graph, rules::OPTIMIZATIONS)?;
    pack(cx, packer, graph)?;
    fuse(cx, graph).map(|()| mark_last_uses(graph))
}

/// Readies a small graph that is made for one evaluation. Fusing pays only if that goes into a schedule.
pub(crate) fn compile_briefly(cx: &mut Context, graph: &mut Graph) -> Result<()> {
    const MIN_FUSED_NODES: usize = 5;
    prune::prune(graph);
    if cx.arena.is_tracing() && graph.nodes.len() >= MIN_FUSED_NODES {
        fuse(cx, graph)?;
    }
    mark_last_uses(graph);
    Ok(())
}

fn fuse(cx: &mut Context, graph: &mut Graph) -> Result<()> {
    rules::FUSIONS.into_iter().try_for_each(|rules| rewrite(cx, graph, rules))?;
    rowwise::fuse_runs(graph);
    Ok(())
}

/// The same for a graph that shares its weights with no other. They are charged to the context's budget.
pub(crate) fn compile_alone(cx: &mut Context, graph: &mut Graph) -> Result<Vec<Hold>> {
    let (store, budget) = (WeightStore::default(), cx.arena.budget().clone());
    let mut packer = Packer::new(&store, &|_| false, 0, &budget);
    compile(cx, &mut packer, graph).map(|()| packer.holds)
}

/// One error for all the nodes that could not be imported, so that a user learns everything at once.
fn refuse_what_is_left(graph: &Graph) -> Result<()> {
    let (mut reasons, mut fault) = (BTreeMap::<String, (&str, usize)>::new(), None);
    graph.visit(&mut |_, node| match node.op::<Refused>() {
        Some(Refused { reason, .. }) if reason.kind() == ErrorKind::Unsupported => {
            reasons.entry(reason.to_string()).or_insert((&node.origin.name, 0)).1 += 1;
        }
        Some(Refused { reason, .. }) if fault.is_none() => fault = Some(reason.clone().within(&node.origin)),
        _ => {}
    });
    let describe = |(reason, (node, count)): (String, (&str, usize))| match count {
        1 => format!("{reason} (node {node:?})"),
        _ => format!("{reason} (node {node:?} and {} more)", count - 1),
    };
    match reasons.into_iter().map(describe).collect::<Vec<_>>().as_slice() {
        [] => fault.map_or(Ok(()), Err),
        reasons => Err(error!(Unsupported, "the model uses unsupported operators: {}", reasons.join("; "))),
    }
}

/// Gives each operator its weights from the store, and frees each constant as soon as nothing needs it.
fn pack(cx: &mut Context, packer: &mut Packer, graph: &mut Graph) -> Result<()> {
    let mut uses = graph.uses();
    for node in &mut graph.nodes {
        cx.count_work(0)?;
        node.bodies_mut().iter_mut().try_for_each(|body| pack(cx, packer, body))?;
        let replaced = node.op.pack(cx, packer, &Inputs::new(node, &graph.constants, &mut []));
        for (position, value) in replaced.map_err(|error| error.blame_model().within(&node.origin))? {
            cx.check_deadline()?;
            node.inputs.resize(node.inputs.len().max(position + 1), Wire::ABSENT);
            let old = std::mem::replace(&mut node.inputs[position], Wire::ABSENT);
            if !value.is_absent() {
                node.inputs[position] = Wire(graph.constants.len());
                graph.constants.push(Some(value));
            }
            uses[old.0] = uses[old.0].saturating_sub(1);
            if uses[old.0] == 0 {
                graph.constants[old.0] = Some(Value::Absent);
            }
        }
    }
    Ok(())
}

/// Notes after which node each value can be dropped.
fn mark_last_uses(graph: &mut Graph) {
    let mut needed: Vec<bool> = graph.constants.iter().map(Option::is_some).collect();
    graph.outputs.iter().for_each(|wire| needed[wire.0] = true);
    for node in graph.nodes.iter_mut().rev() {
        node.bodies_mut().iter_mut().for_each(mark_last_uses);
        let wires = Node::reads(node).chain(node.outputs.iter().copied());
        node.last_uses = wires.filter(|wire| !std::mem::replace(&mut needed[wire.0], true)).collect();
    }
}
