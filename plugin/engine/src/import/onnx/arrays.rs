//! Operators that move elements without looking at them.

use std::ops::Range as Span;

use super::facts::Fact;
use super::operator::signed;
use super::prelude::*;

pub(super) fn constant(op: &Operator) -> Wires {
    let [(name, value)] = &op.node.attributes[..] else { bail!("it must have one attribute") };
    let tensor = match (name.as_str(), &value.tensor) {
        ("value", Some(tensor)) => tensor.clone()?,
        ("value_int", _) => Tensor::scalar(op.int(name, 0)),
        ("value_float", _) => Tensor::scalar(op.real(name, 0.0)),
        ("value_ints", _) => op.arena.collect(&[value.integers.len()], value.integers.iter().copied())?,
        ("value_floats", _) => op.arena.collect(&[value.floats.len()], value.floats.iter().copied())?,
        _ => bail!(Unsupported, "{name:.40?}"),
    };
    one(op.widened(op.constant(tensor)))
}

pub(super) fn fill(op: &Operator) -> Wires {
    let value =
        op.node.attribute("value").and_then(|value| value.tensor.clone()).unwrap_or(Ok(Tensor::scalar(0f32)))?;
    let value = op.widened(op.constant(value.reshape(&[])?));
    let rank = super::facts::filled(op).shape;
    one(op.note(op.apply(BroadcastTo, &[value, op.input(0)?]), Fact::new(Some(op.dtype(value)?), rank)))
}

pub(super) fn shown_axes(op: &Operator, rank: usize) -> Span<usize> {
    let bounded = |at: i64| if at < 0 { at + rank as i64 } else { at }.clamp(0, rank as i64) as usize;
    bounded(op.int("start", 0))..bounded(op.int("end", i64::MAX))
}

pub(super) fn shape(op: &Operator) -> Wires {
    let x = op.input(0)?;
    let (view, Some(shape)) = (op.view(x), op.fact(x).shape) else {
        return one(op.cut(op.measure(x), 0, [op.int("start", 0), op.int("end", i64::MAX), 1]));
    };
    let shown = shown_axes(op, shape.len());
    if let Some(lengths) = shown.clone().map(|at| shape[at]).collect::<Option<Shape>>() {
        return one(op.integers(&signed(&lengths)));
    }
    let axes = view.axes(&signed(&shown.collect::<Shape>()))?;
    let whole = op.measure(view.wire);
    one(if axes.len() == shape.len() && !view.is_moved() { whole } else { op.gather(whole, op.integers(&axes), 0) })
}

/// A length of zero stands for the input's own.
pub(super) fn reshape(op: &Operator) -> Wires {
    let [x, wanted] = op.first()?;
    if op.flag("allowzero", false) {
        return op.direct(Reshape);
    }
    let length = |(at, len): (i64, i64)| if len == 0 { op.len(x, at) } else { Ok(len) };
    one(op.reshape(x, &(0..).zip(op.value(wanted)?.list()?).map(length).collect::<Result<Vec<_>>>()?))
}

pub(super) fn flatten(op: &Operator) -> Wires {
    let (x, along) = (op.input(0)?, op.int("axis", 1));
    let shape = op.shape(x)?;
    let (rows, columns) =
        shape.split_at(if along == shape.len() as i64 { shape.len() } else { axis(along, shape.len())? });
    one(op.reshape(x, &signed(&[volume(rows)?, volume(columns)?])))
}

pub(super) fn squeeze(op: &Operator) -> Wires {
    one(op.apply(Squeeze(op.list("axes", 1)?.unwrap_or_default().into_vec()), &[op.input(0)?]))
}

pub(super) fn unsqueeze(op: &Operator) -> Wires {
    let (x, mut axes) = (op.input(0)?, op.list("axes", 1)?.ok_or_else(|| error!("its axes are missing"))?);
    if axes.len() > 1 {
        let rank = op.rank(x)? + axes.len();
        axes = axes.iter().map(|&at| Ok(axis(at, rank)? as i64)).collect::<Result<_>>()?;
        axes.sort_unstable();
        ensure!(axes.windows(2).all(|pair| pair[0] != pair[1]), "the axes {axes:?} repeat");
    }
    one(axes.into_iter().fold(x, |x, at| op.unsqueeze(x, at)))
}

pub(super) fn transpose(op: &Operator) -> Wires {
    let x = op.input(0)?;
    one(match op.ints("perm") {
        [] => op.transpose(x, &(0..op.rank(x)? as i64).rev().collect::<Vec<_>>()),
        order => op.build(|graph| graph.transpose(x, order)),
    })
}

pub(super) fn expand(op: &Operator) -> Wires {
    let [x, shape] = op.first()?;
    one(op.apply(BroadcastTo, &[x, op.apply(BroadcastShapes, &[op.measure(x), op.reshape(shape, &[-1])])]))
}

pub(super) fn concat(op: &Operator) -> Wires {
    let along = *op.ints("axis").first().ok_or_else(|| error!("its attribute axis is missing"))?;
    let Some(&moved) = op.inputs.iter().find(|&&part| op.view(part).is_moved()) else {
        return one(op.concat(&op.inputs, along));
    };
    let (view, rank) = (op.view(moved), op.rank(moved)?);
    let parts: Vec<_> = op.inputs.iter().map(|&part| op.pixels(part, rank).wire).collect();
    one(view.result(op, op.concat(&parts, view.axis(along)?)))
}

pub(super) fn split(op: &Operator) -> Wires {
    let (x, parts, listed) = (op.input(0)?, op.node.outputs.len(), op.node.attribute("split"));
    let view = op.view(x);
    let along = view.axis(op.int("axis", 0))?;
    let lengths = match listed.map(|listed| &listed.integers) {
        Some(listed) => op.constant(op.arena.collect(&[listed.len()], listed.iter().copied())?),
        // The last part may be shorter.
        None if !op.has(1) && op.opset >= 18 => op.compose([view.wire], move |op, [x]| {
            let len = op.len(x, along)? as usize;
            let each = len.div_ceil(parts.max(1));
            let lengths = (0..parts).map(|part| each.min(len.saturating_sub(part * each)) as i64);
            Ok(op.constant(op.arena.collect(&[parts], lengths)?))
        })?,
        None => op.optional(1),
    };
    let results = op.apply_many(Split { parts }, &[view.wire, op.integer(along), lengths], parts);
    Ok(results.into_iter().map(|y| op.note(view.result(op, y), super::facts::same_rank(op))).collect())
}

/// The starts, ends and steps for all axes.
pub(super) fn slice_bounds(op: &Operator, rank: usize) -> Result<[Vec<i64>; 3]> {
    let (starts, ends) = (op.list("starts", 1)?.unwrap_or_default(), op.list("ends", 2)?.unwrap_or_default());
    let axes = op.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = op.list("steps", 4)?.unwrap_or_else(|| TVec::from_elem(1, starts.len()));
    ensure!(
        [&ends, &axes, &steps].iter().all(|list| list.len() == starts.len()),
        "its starts, ends, axes and steps differ in length"
    );
    let mut bounds = [0, i64::MAX, 1].map(|whole| vec![whole; rank]);
    for (at, &named) in axes.iter().enumerate() {
        let along = axis(named, rank)?;
        // ONNX Runtime takes the largest end for "as far as it goes" in either direction.
        let is_open = steps[at] < 0 && [i32::MAX.into(), i64::MAX].contains(&ends[at]);
        (bounds[0][along], bounds[1][along], bounds[2][along]) =
            (starts[at], if is_open { i64::MIN } else { ends[at] }, steps[at]);
    }
    Ok(bounds)
}

pub(super) fn slice(op: &Operator) -> Wires {
    let x = op.input(0)?;
    let (view, rank) = (op.view(x), op.rank(x)?);
    let [starts, ends, steps] = slice_bounds(op, rank)?;
    if (0..rank).all(|at| (starts[at], ends[at], steps[at]) == (0, i64::MAX, 1)) {
        return one(x);
    }
    let [starts, ends, steps] =
        [(starts, 0), (ends, i64::MAX), (steps, 1)].map(|(bound, whole)| op.integers(&view.arrange(&bound, whole)));
    one(view.result(op, op.apply(StridedSlice::default(), &[view.wire, starts, ends, steps])))
}

/// A negative margin crops. It can take away from a constant padding, but a mirror shows only what is left.
pub(super) fn pad_or_crop(op: &Operator, x: Wire, margins: &[[i64; 2]], how: Pad, value: Wire) -> Wire {
    let crop = |x: Wire| {
        (0..).zip(margins).filter(|(_, margin)| margin[0].min(margin[1]) < 0).fold(x, |x, (at, margin)| {
            op.cut(x, at, [margin[0].min(0).saturating_neg(), if margin[1] < 0 { margin[1] } else { i64::MAX }, 1])
        })
    };
    let added = op.integers(&margins.as_flattened().iter().map(|&margin| margin.max(0)).collect::<Vec<_>>());
    if how == Pad::Constant { crop(op.apply(how, &[x, added, value])) } else { op.apply(how, &[crop(x), added]) }
}

pub(super) fn pad(op: &Operator) -> Wires {
    let (x, listed) = (op.input(0)?, op.list("pads", 1)?.ok_or_else(|| error!("its pads are missing"))?);
    let named = op.list("axes", 3)?;
    let rank = if named.is_some() { op.rank(x)? } else { op.fact(x).rank().unwrap_or(listed.len() / 2) };
    let (axes, mut margins) = (named.unwrap_or_else(|| (0..rank as i64).collect()), vec![[0; 2]; rank]);
    ensure!(listed.len() == 2 * axes.len(), "pads of {listed:?} do not suit {} axes", axes.len());
    for (at, &named) in axes.iter().enumerate() {
        margins[axis(named, rank)?] = [listed[at], listed[at + axes.len()]];
    }
    let (how, value) = match op.text("mode", "constant") {
        "constant" if op.real("value", 0.0) != 0.0 => (Pad::Constant, op.scalar(op.real("value", 0.0), x)?),
        "constant" => (Pad::Constant, op.optional(2)),
        "reflect" => (Pad::Reflect, Wire::ABSENT),
        mode @ ("edge" | "wrap") => return one(pad_by_repeating(op, x, &margins, mode == "wrap")?),
        _ => return Err(op.refusal("mode")),
    };
    let view =
        if op.view(x).is_moved() || rank == 4 && margins[..2] == [[0; 2]; 2] { op.pixels(x, rank) } else { op.view(x) };
    one(view.result(op, pad_or_crop(op, view.wire, &view.arrange(&margins, [0; 2]), how, value)))
}

fn pad_by_repeating(op: &Operator, x: Wire, margins: &[[i64; 2]], wraps: bool) -> Result<Wire> {
    (0..).zip(margins).filter(|(_, margin)| **margin != [0; 2]).try_fold(x, |y, (at, &[before, after])| {
        let (len, [skipped, dropped]) = (op.len(x, at)?, [before, after].map(|margin| margin.min(0).saturating_neg()));
        let kept = len.saturating_sub(skipped).saturating_sub(dropped);
        ensure!(kept > 0, "axis {at} has nothing to repeat");
        let (before, after) = (size(before.max(0))? as i64, size(after.max(0))? as i64);
        let source = |at: i64| skipped + if wraps { at.rem_euclid(kept) } else { at.clamp(0, kept - 1) };
        let picks = op.arena.collect(&[size(before + kept + after)?], (-before..).map(source))?;
        Ok(op.gather(y, op.constant(picks), at))
    })
}

pub(super) fn center_crop(op: &Operator) -> Wires {
    let [x, wanted] = op.first()?;
    let (shape, wanted) = (op.shape(x)?, op.value(wanted)?.to_shape()?);
    let axes = op.list("axes", 2)?.unwrap_or_else(|| (0..shape.len() as i64).collect());
    ensure!(axes.len() == wanted.len(), "{wanted:?} is not one length for each of the axes {axes:?}");
    let mut margins = vec![[0; 2]; shape.len()];
    for (&named, &len) in axes.iter().zip(&wanted) {
        let along = axis(named, shape.len())?;
        let gain = len as i64 - shape[along] as i64;
        margins[along] = [gain / 2, gain - gain / 2];
    }
    one(pad_or_crop(op, x, &margins, Pad::Constant, Wire::ABSENT))
}

/// Between depth and space. `DCR` has the channels vary fastest, as our own operators do.
pub(super) fn blocks(op: &Operator, to_space: bool) -> Wires {
    let (side, view) = (op.count("blocksize")?, op.pixels(op.input(0)?, 4));
    let swap = move |x: Wire, first: i64, second: i64| {
        op.compose([x], move |op, [x]| {
            let [images, height, width, channels] = op.dims(x)?;
            let parted = op.reshape(x, &[images * height * width, first, second]);
            Ok(op.reshape(op.transpose(parted, &[0, 2, 1]), &[images, height, width, channels]))
        })
    };
    let y = match (op.text("mode", "DCR"), to_space) {
        ("DCR", true) => op.apply(DepthToSpace(side as usize), &[view.wire]),
        ("DCR", false) => op.apply(SpaceToDepth(side as usize), &[view.wire]),
        ("CRD", true) => op.apply(DepthToSpace(side as usize), &[swap(view.wire, -1, side * side)?]),
        ("CRD", false) => swap(op.apply(SpaceToDepth(side as usize), &[view.wire]), side * side, -1)?,
        _ => return Err(op.refusal("mode")),
    };
    one(view.result(op, y))
}

/// A range that leads away from its limit is empty.
pub(super) fn range(op: &Operator) -> Wires {
    let [start, limit, step] = op.first()?;
    let rises = op.binary(Binary::Greater, step, op.apply(FillLike(0), &[step]));
    let limit = op.select(rises, op.binary(Binary::Max, start, limit), op.binary(Binary::Min, start, limit));
    one(op.apply(Range, &[start, limit, step]))
}

/// For each element of a matrix, the diagonal that it lies on.
fn diagonals(op: &Operator, x: Wire) -> Result<Wire> {
    Ok(op.sub(op.count_to(op.len(x, -1)?), op.unsqueeze(op.count_to(op.len(x, -2)?), 1)))
}

pub(super) fn triangle(op: &Operator) -> Wires {
    let (x, side) = (op.input(0)?, if op.flag("upper", true) { Binary::GreaterEqual } else { Binary::LessEqual });
    let first = if op.has(1) { op.reshape(op.input(1)?, &[]) } else { op.integer(0) };
    one(op.select(op.binary(side, diagonals(op, x)?, first), x, op.scalar(0, x)?))
}

pub(super) fn eye(op: &Operator) -> Wires {
    let (x, dtype) = (op.input(0)?, op.dtype_named("dtype")?);
    op.dims::<2>(x)?;
    one(op.cast(
        op.binary(Binary::Equal, diagonals(op, x)?, op.integer(op.int("k", 0))),
        dtype.map_or_else(|| op.dtype(x), Ok)?,
    ))
}

pub(super) fn reverse_sequence(op: &Operator) -> Wires {
    op.direct(ReverseSequence { time_axis: op.int("time_axis", 0), batch_axis: op.int("batch_axis", 1) })
}
