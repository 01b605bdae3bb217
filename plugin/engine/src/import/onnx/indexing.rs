//! Operators that read, write or find elements by their positions.

use super::facts::Fact;
use super::operator::signed;
use super::prelude::*;

/// Indices along an axis of `x`, where a negative one counts from the end.
pub(super) fn from_start(op: &Operator, indices: Wire, x: Wire, along: i64) -> Result<Wire> {
    let known = op.known(indices).filter(|known| known.integers().is_ok_and(|mut all| all.all(|at| at >= 0)));
    if known.is_some() {
        return Ok(indices);
    }
    op.compose([indices, x], move |op, [indices, x]| {
        let (indices, len) = (op.cast(indices, DType::I64), op.integer(op.len(x, along)?));
        Ok(op.select(op.binary(Binary::Less, indices, op.integer(0)), op.add(indices, len), indices))
    })
}

pub(super) fn gather(op: &Operator) -> Wires {
    let ([x, indices], along) = (op.first()?, op.int("axis", 0));
    one(op.gather(x, from_start(op, indices, x, along)?, along))
}

pub(super) fn extract_features(op: &Operator) -> Wires {
    let [x, indices] = op.first()?;
    let x = if op.rank(x)? == 1 { op.unsqueeze(x, 0) } else { x };
    one(op.gather(x, op.reshape(indices, &[-1]), -1))
}

pub(super) fn gather_elements(op: &Operator, x: Wire, indices: Wire, along: i64) -> Wire {
    op.apply(GatherNd(BadIndex::FromEnd), &[x, op.apply(Coordinates(along), &[indices])])
}

pub(super) fn gather_nd(op: &Operator) -> Wires {
    let ([x, indices], batch_axes) = (op.first()?, size(op.int("batch_dims", 0))?);
    if batch_axes == 0 {
        return op.direct(GatherNd(BadIndex::FromEnd));
    }
    // The coordinates along the batch's axes are each slice's own.
    let shape = op.shape(indices)?;
    ensure!(
        batch_axes < shape.len() && op.shape(x)?.starts_with(&shape[..batch_axes]),
        "the first {batch_axes} axes of the tensor and its indices differ"
    );
    let own = op.apply(Coordinates(-1), &[op.cut(indices, -1, [0, 1, 1])]);
    let own = op.cut(op.squeeze(own, -2), -1, [0, batch_axes as i64, 1]);
    one(op.apply(GatherNd(BadIndex::FromEnd), &[x, op.concat(&[own, op.cast(indices, DType::I64)], -1)]))
}

pub(super) fn scatter(op: &Operator, by_element: bool) -> Wires {
    let how = match op.text("reduction", "none") {
        "none" => Combine::Replace,
        "add" => Combine::Add,
        "mul" => Combine::Mul,
        "min" => Combine::Min,
        "max" => Combine::Max,
        _ => return Err(op.refusal("reduction")),
    };
    let [x, indices, updates] = op.first()?;
    let indices = if by_element { op.apply(Coordinates(op.int("axis", 0)), &[indices]) } else { indices };
    one(op.apply(Scatter(how, BadIndex::FromEnd), &[x, indices, updates]))
}

/// A cache with `update` written along an axis, from a position for each item of the batch.
pub(super) fn write_rows(
    op: &Operator,
    cache: Wire,
    update: Wire,
    starts: Wire,
    along: usize,
    period: Option<i64>,
) -> Result<Wire> {
    let shape = signed(&op.shape(update)?);
    ensure!((1..shape.len()).contains(&along), "a cache cannot be written along axis {along}");
    let starts = op.reshape(starts, &[&[-1][..], &vec![1; along]].concat());
    let places = op.add(starts, op.count_to(shape[along]));
    let places = period.map_or(places, |period| op.binary(Binary::FloorMod, places, op.integer(period)));
    let places = op.apply(Coordinates(-1), &[op.broadcast(places, &shape[..=along])]);
    Ok(op.apply(Scatter(Combine::Replace, BadIndex::Fail), &[cache, places, update]))
}

pub(super) fn update_cache(op: &Operator) -> Wires {
    let ([cache, update], along) = (op.first()?, op.int("axis", -2));
    let period = match op.text("mode", "linear") {
        "linear" => None,
        "circular" => Some(op.len(cache, along)?),
        _ => return Err(op.refusal("mode")),
    };
    let starts = if op.has(2) { op.input(2)? } else { op.integer(0) };
    one(write_rows(op, cache, update, starts, axis(along, op.rank(cache)?)?, period)?)
}

pub(super) fn non_zero(op: &Operator) -> Wires {
    let x = op.input(0)?;
    let x = if op.rank(x)? == 0 { op.unsqueeze(x, 0) } else { x };
    one(op.transpose(op.apply(NonZero, &[x]), &[1, 0]))
}

pub(super) fn compress(op: &Operator) -> Wires {
    let [x, condition] = op.first()?;
    let picks = op.squeeze(op.apply(NonZero, &[condition]), 1);
    one(match op.ints("axis") {
        [] => op.gather(op.reshape(x, &[-1]), picks, 0),
        [along, ..] => op.gather(x, picks, *along),
    })
}

pub(super) fn one_hot(op: &Operator) -> Wires {
    let [indices, depth, values] = op.first()?;
    let [indices, depth] = [indices, op.reshape(depth, &[])].map(|x| op.cast(x, DType::I64));
    let wrapped = op.select(op.binary(Binary::Less, indices, op.integer(0)), op.add(indices, depth), indices);
    let [off, on] = [0, 1].map(|at| op.gather(values, op.integer(at), 0));
    one(op.apply(OneHot { axis: op.int("axis", -1) }, &[if op.opset < 11 { indices } else { wrapped }, depth, on, off]))
}

pub(super) fn top_k(op: &Operator) -> Wires {
    let (x, count) = (op.input(0)?, if op.has(1) { op.input(1)? } else { op.integer(op.int("k", 0)) });
    // Both turn the order round, and undo themselves.
    let turn = match op.flag("largest", true) {
        true => None,
        false => Some(if op.dtype(x)?.is_float() { Unary::Neg } else { Unary::Invert }),
    };
    let turned = |x: Wire| turn.map_or(x, |turn| op.unary(turn, x));
    let found = op.along(x, op.int("axis", -1), |x| {
        let found = op.apply_many(TopK { index_type: DType::I64 }, &[turned(x), count], 2);
        Ok(tvec![turned(found[0]), found[1]])
    })?;
    op.note(found[1], Fact::ranked(Some(DType::I64), op.fact(x).rank()));
    Ok(found)
}

pub(super) fn unique(op: &Operator) -> Wires {
    let (x, along) = match op.ints("axis") {
        [] => (op.reshape(op.input(0)?, &[-1]), 0),
        [along, ..] => (op.input(0)?, *along),
    };
    let mut found = op.apply_many(UniqueSlices { axis: along, sorted: op.flag("sorted", true) }, &[x], 3);
    found.insert(0, op.gather(x, found[0], along));
    Ok(found)
}
