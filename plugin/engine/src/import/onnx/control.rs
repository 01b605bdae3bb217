//! Branches and loops. What a nested graph reads from around it becomes its arguments.

use std::collections::BTreeSet;

use super::facts::Fact;
use super::file::Body;
use super::operator::{Draft, computed};
use super::prelude::*;
use super::scope::Scope;
use crate::graph::Graph;

fn body<'a, 's>(op: &Operator<'a, 's>, name: &str) -> Result<(&'a Scope<'s>, &'a Body)> {
    let body = op.node.attribute(name).and_then(|value| value.body.as_deref());
    op.scope.zip(body).ok_or_else(|| error!("its attribute {name} is missing"))
}

/// The next argument of a nested graph, which is the same as an outer wire throughout.
fn argument(op: &Operator, inner: &Draft, outer: Wire) -> Wire {
    let (wire, Fact { dtype, shape, .. }) = (inner.build(|graph| graph.input()), op.fact(outer));
    match op.known(outer) {
        Some(constant) => inner.constant(constant),
        None if outer == Wire::ABSENT => outer,
        None => inner.note(wire, Fact::new(dtype, shape)),
    }
}

fn finish(inner: Draft, outputs: &[Wire]) -> Graph {
    inner.builder.into_inner().finish(outputs.into())
}

fn captures<'a>(scope: &Scope, bodies: &[&'a Body]) -> Result<(Vec<&'a str>, Vec<Wire>)> {
    let names: BTreeSet<&str> = bodies.iter().flat_map(|body| &body.captures).map(String::as_str).collect();
    Ok((names.iter().copied().collect(), names.into_iter().map(|name| scope.find(name)).collect::<Result<_>>()?))
}

fn named<'a>(names: &[&'a str], wires: &[Wire]) -> Vec<(&'a str, Wire)> {
    names.iter().copied().zip(wires.iter().copied()).collect()
}

pub(super) fn branch(op: &Operator) -> Wires {
    let ((scope, otherwise), (_, then), condition) = (body(op, "else_branch")?, body(op, "then_branch")?, op.input(0)?);
    ensure!(otherwise.outputs.len() == then.outputs.len(), "its branches differ in their numbers of results");
    if let Some(decided) = op.known(condition) {
        let taken = if decided.integer()? != 0 { then } else { otherwise };
        let (names, wires) = captures(scope, &[taken])?;
        return scope.inline(op, taken, &[], &named(&names, &wires));
    }
    let (names, wires) = captures(scope, &[otherwise, then])?;
    let import = |body: &Body| {
        let inner = Draft::at(op.origin());
        let arguments: Vec<_> = wires.iter().map(|&wire| argument(op, &inner, wire)).collect();
        let outputs = scope.inline(&inner, body, &[], &named(&names, &arguments))?;
        let facts: Vec<_> = outputs.iter().map(|&wire| inner.fact(wire)).collect();
        Ok::<_, crate::Error>((finish(inner, &outputs), facts))
    };
    let ((otherwise, first), (then, second)) = (import(otherwise)?, import(then)?);
    let results = op.apply_many(
        Case { branches: vec![otherwise, then], by_truth: true },
        &[&[condition], &wires[..]].concat(),
        first.len(),
    );
    for (&wire, (a, b)) in results.iter().zip(first.iter().zip(&second)) {
        op.note(wire, Fact::ranked(a.dtype.filter(|_| a.dtype == b.dtype), a.rank().filter(|_| a.rank() == b.rank())));
    }
    Ok(results)
}

/// The wires within a loop.
pub(super) struct Turn<'a> {
    pub index: Wire,
    pub goes_on: Wire,
    pub carried: &'a [Wire],
    pub shared: &'a [Wire],
}

/// A loop of at most `count` turns, for as long as a condition holds. Either may be absent.
///
/// `turn` gives the next condition if there is one, the next carried values, and any further results. The loop gives
/// the last carried values, and each of those results stacked.
pub(super) fn repeat(
    op: &Operator,
    [count, condition]: [Wire; 2],
    carried: &[Wire],
    shared: &[Wire],
    turn: impl FnOnce(&Operator, Turn) -> Wires,
) -> Wires {
    let scalar = |x: Wire, default: Tensor| if x == Wire::ABSENT { op.constant(default) } else { op.reshape(x, &[]) };
    let (count, start) = (scalar(count, Tensor::scalar(i64::MAX)), scalar(condition, Tensor::flag(true)));
    let inner = Draft::at(op.origin());
    let changing = |fact: Fact| inner.note(inner.build(|graph| graph.input()), fact);
    let [index, goes_on] = [DType::I64, DType::Bool].map(|dtype| changing(Fact::ranked(Some(dtype), Some(0))));
    let state: Vec<_> = carried.iter().map(|&wire| changing(Fact::new(op.fact(wire).dtype, None))).collect();
    let arguments: Vec<_> = [count].iter().chain(shared).map(|&wire| argument(op, &inner, wire)).collect();
    let within = Operator { draft: &inner, ..op.with_inputs(&[]) };
    let results = turn(&within, Turn { index, goes_on, carried: &state, shared: &arguments[1..] })?;
    ensure!(results.len() > carried.len(), "its body gives too few results for {} variables", carried.len());
    let (next, stacked) = results[1..].split_at(carried.len());

    let goes_on = if condition == Wire::ABSENT { goes_on } else { inner.reshape(results[0], &[]) };
    let mut outputs = [&[inner.add(index, inner.integer(1)), goes_on], next].concat();
    let mut inputs = [&[op.integer(0), start], carried].concat();
    let (mut hints, fixed) = (Vec::new(), outputs.len());
    for &item in stacked {
        outputs.push(inner.apply(ListOp::Insert, &[inner.build(|graph| graph.input()), item]));
        // After no turn at all, only this tells the result's type and rank.
        let Fact { dtype, shape, .. } = inner.fact(item);
        let lengths: Vec<_> = shape.iter().flatten().map(|len| len.unwrap_or(0) as i64).collect();
        inputs.push(op.apply(ListOp::New(dtype.unwrap_or(DType::F32)), &[op.integer(0), op.integers(&lengths)]));
        hints.push(dtype);
    }
    // The lists change too, so they come before what does not.
    inner.build(|builder| builder.graph.inputs[fixed..].rotate_right(stacked.len()));
    inputs.extend([count].iter().chain(shared));

    let test = Draft::at(op.origin());
    let values: Vec<_> = inputs.iter().map(|_| test.build(|graph| graph.input())).collect();
    let verdict = test.binary(Binary::And, test.binary(Binary::Less, values[0], values[outputs.len()]), values[1]);
    let last = op.apply_many(While([finish(test, &[verdict]), finish(inner, &outputs)]), &inputs, outputs.len());
    let lists = last[fixed..]
        .iter()
        .zip(hints)
        .map(|(&list, dtype)| op.note(op.apply(ListOp::Gather, &[list]), Fact::new(dtype, None)));
    let finals =
        last[2..fixed].iter().zip(carried).map(|(&wire, &first)| op.note(wire, Fact::new(op.fact(first).dtype, None)));
    Ok(finals.chain(lists).collect())
}

/// Believes what a body declares of its results, where nothing else tells. That shapes those of a loop with no turns.
fn declare(op: &Operator, body: &Body, results: &[Wire]) {
    for (&wire, output) in results.iter().zip(&body.outputs) {
        op.note(wire, Fact::new(output.dtype.map(computed), output.shape.as_deref().map(Into::into)));
    }
}

pub(super) fn while_loop(op: &Operator) -> Wires {
    let (scope, body) = body(op, "body")?;
    let (names, wires) = captures(scope, &[body])?;
    repeat(op, op.optionals(), op.inputs.get(2..).unwrap_or_default(), &wires, |op, turn| {
        let inputs = [&[turn.index, turn.goes_on], turn.carried].concat();
        scope.inline(op, body, &inputs, &named(&names, turn.shared)).inspect(|results| declare(op, body, results))
    })
}

pub(super) fn scan(op: &Operator) -> Wires {
    ensure!(op.opset >= 9, Unsupported, "the axis for a batch that it had in opset 8");
    let ((scope, body), count) = (body(op, "body")?, op.count("num_scan_inputs")? as usize);
    let states = op.inputs.len().checked_sub(count).ok_or_else(|| error!("it has fewer than {count} inputs"))?;
    let ((carried, scanned), (names, wires)) = (op.inputs.split_at(states), captures(scope, &[body])?);
    let setting =
        |name: &str, at: usize| op.node.attribute(name).and_then(|list| list.integers.get(at).copied()).unwrap_or(0);
    let directed = |x: Wire, name: &str, at: usize, along: i64| match setting(name, at) {
        0 => x,
        _ => op.apply(Reverse, &[x, op.integers(&[along])]),
    };
    let axes: Vec<_> = (0..count).map(|at| setting("scan_input_axes", at)).collect();
    let ordered = (0..count).map(|at| directed(scanned[at], "scan_input_directions", at, axes[at]));
    let shared: Vec<_> = ordered
        .zip(scanned)
        .map(|(x, &given)| op.note(x, Fact::new(op.fact(given).dtype, None)))
        .chain(wires)
        .collect();
    let first = axes[0];
    let len = op.compose([scanned[0]], move |op, [x]| Ok(op.integer(op.len(x, first)?)))?;
    let mut results = repeat(op, [len, Wire::ABSENT], carried, &shared, |op, turn| {
        let (scanned, captured) = turn.shared.split_at(count);
        let now = scanned
            .iter()
            .zip(&axes)
            .map(|(&x, &along)| op.note(op.gather(x, turn.index, along), Fact::new(op.fact(x).dtype, None)));
        let inputs: Vec<_> = turn.carried.iter().copied().chain(now).collect();
        let results = scope.inline(op, body, &inputs, &named(&names, captured))?;
        declare(op, body, &results);
        Ok([Wire::ABSENT].into_iter().chain(results).collect())
    })?;
    for (at, y) in results[states..].iter_mut().enumerate() {
        let along = setting("scan_output_axes", at);
        *y = op.compose([directed(*y, "scan_output_directions", at, 0)], move |op, [y]| {
            let rank = if along == 0 { return Ok(y) } else { op.rank(y)? };
            let along = axis(along, rank)? as i64;
            Ok(op.transpose(y, &(1..=along).chain([0]).chain(along + 1..rank as i64).collect::<Vec<_>>()))
        })?;
    }
    Ok(results)
}
