//! The ends of a graph, and TF2's control flow: calls, branches and loops over the function library.

use std::collections::HashMap;

use super::attributes::{Attributes, STRING};
use super::body::{Body, data_inputs};
use super::constants;
use super::operator::{Operator, Wires};
use super::proto::{NodeDef, TensorProto};
use super::scope::Done;
use crate::error::{Result, bail, ensure};
use crate::graph::{Builder, Graph, Wire};
use crate::ops::{Assert, Binary, Case, ExpectShape, Unary, While};
use crate::tensor::tvec;

/// The nodes that a function runs even if no result depends on them.
pub(super) fn effects(body: &Body, functions: &HashMap<String, Body>) -> Vec<usize> {
    (0..body.nodes.len()).filter(|&at| may_have_effects(&body.nodes[at], functions)).collect()
}

fn may_have_effects(node: &NodeDef, functions: &HashMap<String, Body>) -> bool {
    const WRITERS: [&str; 6] =
        ["Ass", "ResourceApply", "ResourceScatter", "ResourceSparseApply", "ResourceStridedSlice", "LookupTableIn"];
    const CALLERS: [&str; 4] = ["StatefulPartitionedCall", "If", "While", "Case"];
    let op = node.op.as_str();
    WRITERS.iter().any(|family| op.starts_with(family))
        || CALLERS.contains(&op)
        || reaches_outside(op)
        || functions.contains_key(op)
}

pub(super) fn reaches_outside(op: &str) -> bool {
    op.contains("PyFunc")
        || op.contains("File") && op != "ShardedFilename"
        || ["Save", "MergeV2Checkpoints"].iter().any(|family| op.starts_with(family))
}

pub(super) fn constant(op: &mut Operator) -> Wires {
    let stored = constants::value(op.node)?;
    // Text only serves messages and file names, so it must be able to pass through branches without being an error.
    if stored.dtype == STRING {
        return Ok(tvec![Wire::ABSENT]);
    }
    let shared = op.scope.body.contents.get(&op.at).cloned();
    let tensor = shared.map_or_else(|| constants::decode(stored, op.scope.importer.job.arena), Ok)?;
    Ok(tvec![op.constant(tensor)])
}

/// The strings of an input that is a constant.
pub(super) fn strings<'a>(op: &Operator<'_, '_, 'a>, input: usize) -> Result<&'a [Vec<u8>]> {
    Ok(&constant_input(op, input)?.string_val)
}

pub(super) fn constant_input<'a>(op: &Operator<'_, '_, 'a>, input: usize) -> Result<&'a TensorProto> {
    let (body, name) = (op.scope.body, data_inputs(op.node).nth(input).unwrap_or_default());
    let id = body.resolve(name, &op.scope.importer.program.functions)?;
    constants::value(&body.nodes[id.item])
}

/// A placeholder that is fed is never imported.
pub(super) fn placeholder(op: &mut Operator) -> Wires {
    let dtype = match op.node.type_code("dtype") {
        Some(STRING) => "string".into(),
        _ => op.node.dtype("dtype")?.to_string(),
    };
    let shape = op.node.shape("shape").map(|shape| format!("{shape:?}")).unwrap_or_default();
    bail!(MissingInput, "this input ({dtype}{shape}) is needed for the fetches, but has not been fed")
}

pub(super) fn call(op: &mut Operator, function: &str) -> Result<Done> {
    let arguments = op.all_inputs();
    let results = op.scope.importer.inline(op.builder, function, &arguments)?;
    let mut done = Done::new(&[], &op.guards);
    done.outputs.extend(results);
    Ok(done)
}

fn nested(op: &Operator, function: &str, arguments: usize) -> Result<Graph> {
    let mut builder = Builder { origin: op.origin.clone(), ..Builder::default() };
    let arguments: Vec<Wire> = (0..arguments).map(|_| builder.input()).collect();
    let results = op.scope.importer.inline(&mut builder, function, &arguments)?;
    let outputs = results.iter().map(|flow| flow.signal(&mut builder)).collect();
    Ok(builder.finish(outputs))
}

fn choose<'a>(op: &mut Operator, functions: impl Iterator<Item = &'a str>, by_truth: bool) -> Wires {
    let branches =
        functions.map(|name| nested(op, name, op.inputs.len().saturating_sub(1))).collect::<Result<Vec<_>>>()?;
    let outputs = branches.first().map_or(0, |branch| branch.outputs.len());
    ensure!(
        branches.iter().all(|branch| branch.outputs.len() == outputs),
        "its branches differ in their numbers of results"
    );
    op.many(Case { branches, by_truth }, outputs)
}

pub(super) fn branch(op: &mut Operator) -> Wires {
    choose(op, [op.node.function("else_branch")?, op.node.function("then_branch")?].into_iter(), true)
}

pub(super) fn case(op: &mut Operator) -> Wires {
    choose(
        op,
        op.node.list("branches").into_iter().flat_map(|list| &list.func).map(|function| function.name.as_str()),
        false,
    )
}

pub(super) fn repeat(op: &mut Operator) -> Wires {
    let count = op.inputs.len();
    let parts = [nested(op, op.node.function("cond")?, count)?, nested(op, op.node.function("body")?, count)?];
    ensure!(parts[1].outputs.len() == count, "its body gives {} results for {count} variables", parts[1].outputs.len());
    op.many(While(parts), count)
}

fn check(op: &mut Operator, condition: Wire, message: &str) {
    let message = message.chars().take(200).collect();
    op.add_many(Assert { message }, &[condition], 0);
}

pub(super) fn assert(op: &mut Operator) -> Wires {
    let message = strings(op, 1).ok().and_then(<[_]>::first).and_then(|text| str::from_utf8(text).ok());
    let condition = op.input(0)?;
    check(op, condition, message.unwrap_or("an assertion"));
    Ok(tvec![])
}

pub(super) fn check_numerics(op: &mut Operator) -> Wires {
    let x = op.input(0)?;
    let (size, infinity) = (op.unary(Unary::Abs, x), op.scalar(f32::INFINITY)?);
    let finite = op.binary(Binary::Less, size, infinity);
    check(op, finite, op.node.text("message", "finite values"));
    Ok(tvec![x])
}

pub(super) fn ensure_shape(op: &mut Operator) -> Wires {
    match op.node.shape("shape") {
        Some(shape) => op.direct(ExpectShape(shape)),
        None => Ok(tvec![op.input(0)?]),
    }
}
