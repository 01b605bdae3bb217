//! Turns an imported graph into one that is ready to run: prune, fold, fuse, pack, group, schedule.

mod attention;
mod blocks;
mod dilate;
mod fold;
mod formulas;
mod fuse;
mod gates;
mod groups;
mod halves;
mod prune;
mod slices;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;

use crate::error::{ErrorKind, Result, error};
use crate::executor::Context;
use crate::graph::{Graph, Node, Value, Wire};
use crate::ops::{Forward, Inputs, Refused};
use crate::tensor::Tensor;

/// Prunes and folds, which leaves plain operators on plain constants. Variables that have a value in `fixed` and that
/// the graph never writes become constants; their handles are returned.
pub(crate) fn simplify(cx: &mut Context, graph: &mut Graph, fixed: &[Option<Tensor>]) -> Result<Vec<usize>> {
    halves::keep_halves(graph);
    prune::prune(graph);
    fold::fold(cx, graph)?;
    let frozen = variables::freeze(graph, fixed);
    if dilate::dilate(graph) || !frozen.is_empty() {
        fold::fold(cx, graph)?;
    }
    prune::prune(graph);
    refuse_what_is_left(graph).map(|()| frozen)
}

/// Fuses, packs, groups and schedules a simplified graph.
pub(crate) fn compile(cx: &mut Context, graph: &mut Graph) -> Result<()> {
    for body in graph.nodes.iter_mut().flat_map(|node| node.op.bodies_mut()) {
        compile(cx, body)?;
    }
    slices::shorten_slices(graph);
    gates::merge_gates(cx, graph)?;
    prune::prune(graph);
    fuse::fuse(cx, graph)?;
    prune::prune(graph);
    pack(cx, graph)?;
    attention::group_attention(graph);
    blocks::group_blocks(graph);
    formulas::group_formulas(graph);
    schedule(graph);
    Ok(())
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

/// Lets each operator prepare its constant inputs, and frees each constant as soon as nothing needs it.
fn pack(cx: &mut Context, graph: &mut Graph) -> Result<()> {
    let mut uses = graph.uses();
    for node in &mut graph.nodes {
        cx.check_deadline()?;
        let mut op = std::mem::replace(&mut node.op, Box::new(Forward));
        let packed = op.pack(cx, &Inputs::new(node, &graph.constants, &mut []));
        node.op = op;
        for &position in packed.map_err(|error| error.blame_model().within(&node.origin))? {
            let Some(input) = node.inputs.get_mut(position) else { continue };
            let wire = std::mem::replace(input, Wire::ABSENT);
            uses[wire.0] -= 1;
            if uses[wire.0] == 0 {
                graph.constants[wire.0] = Some(Value::Absent);
            }
        }
    }
    Ok(())
}

/// Notes after which node each value can be dropped.
fn schedule(graph: &mut Graph) {
    let mut needed: Vec<bool> = graph.constants.iter().map(Option::is_some).collect();
    graph.outputs.iter().for_each(|wire| needed[wire.0] = true);
    for node in graph.nodes.iter_mut().rev() {
        let wires = Node::reads(node).chain(node.outputs.iter().copied());
        node.last_uses = wires.filter(|wire| !std::mem::replace(&mut needed[wire.0], true)).collect();
    }
}
