//! Sequences of tensors, and optional values.

use super::prelude::*;

pub(super) fn empty(op: &Operator) -> Result<Wire> {
    Ok(op.apply(ListOp::New(op.dtype_named("dtype")?.unwrap_or(DType::F32)), &[op.integer(0)]))
}

pub(super) fn construct(op: &Operator) -> Wires {
    one(op.inputs.iter().fold(empty(op)?, |list, &item| op.apply(ListOp::Insert, &[list, item])))
}

pub(super) fn length(op: &Operator) -> Result<Wire> {
    Ok(op.cast(op.apply(ListOp::Length, &[op.input(0)?]), DType::I64))
}

/// A position in the first input, where a negative one counts from the end.
fn position(op: &Operator, given: Wire) -> Result<Wire> {
    let given = op.cast(given, DType::I64);
    Ok(op.select(op.binary(Binary::Less, given, op.integer(0)), op.add(given, length(op)?), given))
}

pub(super) fn at(op: &Operator) -> Wires {
    one(op.apply(ListOp::Get, &[op.input(0)?, position(op, op.input(1)?)?]))
}

pub(super) fn insert(op: &Operator) -> Wires {
    let at = if op.has(2) { position(op, op.input(2)?)? } else { Wire::ABSENT };
    one(op.apply(ListOp::Insert, &[op.input(0)?, op.input(1)?, at]))
}

pub(super) fn erase(op: &Operator) -> Wires {
    one(op.apply(ListOp::Erase, &[op.input(0)?, position(op, if op.has(1) { op.input(1)? } else { op.integer(-1) })?]))
}

pub(super) fn concat(op: &Operator) -> Wires {
    op.direct(ListOp::Join { axis: op.int("axis", 0), stacks: op.flag("new_axis", false) })
}

pub(super) fn split(op: &Operator) -> Wires {
    let (x, along) = (op.input(0)?, op.int("axis", 0));
    let (len, given) = (op.len(x, along)?, if op.has(1) { op.value(op.input(1)?)? } else { Tensor::scalar(1) });
    let lengths = if given.rank() > 0 {
        given
    } else {
        let each = given.integer()?;
        ensure!(each > 0, "parts cannot have the length {each}");
        let parts = (len as usize).div_ceil(each as usize);
        op.arena.collect(&[parts], (0..parts as i64).map(|part| each.min(len - part * each)))?
    };
    let parts = lengths.len();
    op.expect_room(parts)?;
    let items = op.apply_many(Split { parts }, &[x, op.integer(along), op.constant(lengths)], parts);
    let items: Vec<_> = items
        .into_iter()
        .map(|item| if op.has(1) || op.flag("keepdims", true) { item } else { op.squeeze(item, along) })
        .collect();
    construct(&op.with_inputs(&items))
}

pub(super) fn has_element(op: &Operator) -> Wires {
    one(op.apply(IsPresent, &[op.optional(0)]))
}
