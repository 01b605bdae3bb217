//! The losses that a model may report beside its predictions.

use super::indexing::gather_elements;
use super::prelude::*;

pub(super) fn likelihood(op: &Operator) -> Wires {
    one(loss(op, op.input(0)?)?)
}

pub(super) fn cross_entropy(op: &Operator) -> Wires {
    let logs = op.along(op.input(0)?, 1, |x| one(op.build(|graph| graph.log_softmax(x))))?[0];
    Ok(tvec![loss(op, logs)?, logs])
}

fn loss(op: &Operator, logs: Wire) -> Result<Wire> {
    let (x, targets) = (op.input(0)?, op.cast(op.input(1)?, DType::I64));
    let counts = op.binary(Binary::NotEqual, targets, op.integer(op.int("ignore_index", i64::MIN)));
    let (classes, zero) = (op.select(counts, targets, op.integer(0)), op.scalar(0, x)?);
    let weights =
        op.select(counts, if op.has(2) { op.gather(op.input(2)?, classes, 0) } else { op.scalar(1, x)? }, zero);
    let picked = op.squeeze(gather_elements(op, logs, op.unsqueeze(classes, 1), 1), 1);
    let losses = op.select(counts, op.mul(op.unary(Unary::Neg, picked), weights), zero);
    let total = |x: Wire| op.reshape(op.reduce(Reduction::Sum, op.reshape(x, &[-1]), &[0]), &[]);
    match op.text("reduction", "mean") {
        "none" => Ok(losses),
        "sum" => Ok(total(losses)),
        "mean" => Ok(op.div(total(losses), total(weights))),
        _ => Err(op.refusal("reduction")),
    }
}
