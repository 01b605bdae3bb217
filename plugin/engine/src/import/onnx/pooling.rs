//! Pooling, and the operators that undo a window.

use super::convolution::{Axis, is_same_upper, listed_window, plane, sliding, window};
use super::facts::Fact;
use super::indexing::gather_elements;
use super::operator::signed;
use super::prelude::*;

/// The margin at the end, with what `ceil_mode` adds. No window starts in it.
fn overhang(op: &Operator, axis: Axis) -> i64 {
    let rounded = (axis.margins[1] + axis.stride - 1).min(axis.reach() - 1);
    if op.flag("ceil_mode", false) && !super::convolution::pads_itself(op) {
        rounded.max(axis.margins[1])
    } else {
        axis.margins[1]
    }
}

pub(super) fn pool(op: &Operator, average: bool) -> Wires {
    let (x, taps, counts_margins) =
        (op.input(0)?, op.ints("kernel_shape"), average && op.flag("count_include_pad", false));
    let is_same = is_same_upper(op, taps) && !counts_margins;
    let listed = listed_window(op, taps)?;
    if taps.len() > 2 || listed.iter().any(|axis| axis.dilation > 1) || op.wants(1) {
        return if average { one(mean_by_axis(op, x)?) } else { maximum_by_axis(op, x) };
    }
    let (mut axes, view) = (if is_same { listed } else { window(op, x, taps)? }, op.pixels(x, taps.len() + 2));
    let ([rows, columns], mut wire) = (plane(&axes), view.wire);
    for axis in &mut axes {
        let end = overhang(op, *axis);
        axis.margins = if counts_margins { [0, end - axis.margins[1]] } else { [axis.margins[0], end] };
    }
    if counts_margins {
        wire = op.pad(wire, &[[0; 2], rows.margins, columns.margins, [0; 2]], Wire::ABSENT);
    }
    let sliding = if is_same { Sliding { padding: Padding::Same, ..sliding(&axes) } } else { sliding(&axes) };
    one(view.result(op, op.apply(Pool::new(average, [rows.taps as usize, columns.taps as usize], sliding), &[wire])))
}

/// For each window along an axis of `len`, the position of each tap. Some lie outside.
fn taps(op: &Operator, axis: Axis, len: i64) -> Result<Wire> {
    let room = axis.margins[0] + len + overhang(op, axis) - axis.reach();
    ensure!(room >= 0, "a filter that spans {} does not fit a length of {len}", axis.reach());
    let starts =
        op.add(op.mul(op.count_to(room / axis.stride + 1), op.integer(axis.stride)), op.integer(-axis.margins[0]));
    Ok(op.add(op.unsqueeze(starts, 1), op.mul(op.count_to(axis.taps), op.integer(axis.dilation))))
}

fn within(op: &Operator, positions: Wire, start: i64, end: i64) -> Wire {
    op.binary(
        Binary::And,
        op.binary(Binary::GreaterEqual, positions, op.integer(start)),
        op.binary(Binary::Less, positions, op.integer(end)),
    )
}

/// Each spatial axis from the last to the first, with its length and its window.
fn spatial_axes(op: &Operator, x: Wire) -> Result<Vec<(i64, i64, Axis)>> {
    let (shape, axes) = (signed(&op.shape(x)?), window(op, x, op.ints("kernel_shape"))?);
    ensure!(shape.len() == axes.len() + 2, "a window of {} axes does not suit the shape {shape:?}", axes.len());
    Ok(axes.into_iter().enumerate().rev().map(|(at, axis)| (at as i64 + 2, shape[at + 2], axis)).collect())
}

/// The windows along an axis, whose taps make a new axis after it. What lies outside is `fill`.
fn windows(op: &Operator, x: Wire, rank: usize, (along, len, axis): (i64, i64, Axis), fill: Wire) -> Result<Wire> {
    let margins: Vec<_> = (0..rank as i64).map(|at| [0, i64::from(at == along)]).collect();
    let taps = taps(op, axis, len)?;
    Ok(op.gather(op.pad(x, &margins, fill), op.select(within(op, taps, 0, len), taps, op.integer(len)), along))
}

fn sum_by_axis(op: &Operator, x: Wire, like: Wire) -> Result<Wire> {
    spatial_axes(op, like)?.into_iter().try_fold(x, |y, along| {
        let windows = windows(op, y, op.rank(like)?, along, Wire::ABSENT)?;
        Ok(op.squeeze(op.reduce(Reduction::Sum, windows, &[along.0 + 1]), along.0 + 1))
    })
}

fn mean_by_axis(op: &Operator, x: Wire) -> Result<Wire> {
    spatial_axes(op, x)?.into_iter().try_fold(sum_by_axis(op, x, x)?, |y, (along, len, axis)| {
        let [before, after] = if op.flag("count_include_pad", false) { axis.margins } else { [0; 2] };
        let counted = op.cast(within(op, taps(op, axis, len)?, -before, len + after), op.dtype(x)?);
        let shape: Vec<_> = (along..op.rank(x)? as i64).map(|at| if at == along { -1 } else { 1 }).collect();
        Ok(op.div(y, op.reshape(op.reduce(Reduction::Sum, counted, &[1]), &shape)))
    })
}

/// With the position of each in the flattened input.
fn maximum_by_axis(op: &Operator, x: Wire) -> Wires {
    let (shape, axes, lowest) = (op.shape(x)?, spatial_axes(op, x)?, op.scalar(f32::NEG_INFINITY, x)?);
    let mut order: Vec<_> = (0..shape.len() as i64).collect();
    if op.flag("storage_order", false) {
        order[2..].reverse();
    }
    let counted = op.reshape(
        op.count_to(volume(&shape)? as i64),
        &order.iter().map(|&at| shape[at as usize] as i64).collect::<Vec<_>>(),
    );
    let (mut y, mut places) = (x, op.transpose(counted, &order));
    for along in axes {
        let (values, taps) = (windows(op, y, shape.len(), along, lowest)?, along.0 + 1);
        y = op.squeeze(op.reduce(Reduction::Max, values, &[taps]), taps);
        if op.wants(1) {
            let best = op.unsqueeze(
                op.apply(ArgExtreme { largest: true, dtype: DType::I64 }, &[values, op.integer(taps)]),
                taps,
            );
            let candidates = windows(op, places, shape.len(), along, op.integer(-1))?;
            places = op.squeeze(gather_elements(op, candidates, best, taps), taps);
        }
    }
    Ok(if op.wants(1) { tvec![y, places] } else { tvec![y] })
}

/// The `p`-norm, given a function that sums.
pub(super) fn norm(op: &Operator, x: Wire, sum: impl FnOnce(Wire) -> Result<Wire>) -> Result<Wire> {
    Ok(match op.int("p", 2) {
        1 => sum(op.unary(Unary::Abs, x))?,
        2 => op.unary(Unary::Sqrt, sum(op.unary(Unary::Square, x))?),
        p => {
            let total = sum(op.binary(Binary::Pow, op.unary(Unary::Abs, x), op.scalar(p as f64, x)?))?;
            op.binary(Binary::Pow, total, op.scalar(1.0 / p as f64, x)?)
        }
    })
}

pub(super) fn norm_pool(op: &Operator) -> Wires {
    let x = op.input(0)?;
    one(norm(op, x, |powers| sum_by_axis(op, powers, x))?)
}

/// Without a reduction, the `p`-norm.
pub(super) fn global(op: &Operator, how: Option<Reduction>) -> Wires {
    let x = op.input(0)?;
    let view = op.view(x);
    let axes = view.axes(&(2..op.rank(x)? as i64).collect::<Vec<_>>())?;
    let wire = op.note(view.wire, Fact::new(op.fact(x).dtype, None));
    let y = match how {
        Some(how) => op.reduce(how, wire, &axes),
        None => norm(op, wire, |powers| Ok(op.reduce(Reduction::Sum, powers, &axes)))?,
    };
    one(view.result(op, y))
}

pub(super) fn unpool(op: &Operator) -> Wires {
    let [x, places] = op.first()?;
    let mut shape = op.shape(x)?;
    for (along, len, axis) in spatial_axes(op, x)? {
        let full = (len - 1).saturating_mul(axis.stride).saturating_add(axis.taps - axis.margins[0] - axis.margins[1]);
        shape[along as usize] = size(full)?;
    }
    let shape = if op.has(2) { op.value(op.input(2)?)?.to_shape()? } else { shape };
    let zeros = op.broadcast(op.scalar(0, x)?, &[volume(&shape)? as i64]);
    let y = op
        .apply(Scatter(Combine::Replace, BadIndex::Fail), &[zeros, op.reshape(places, &[-1, 1]), op.reshape(x, &[-1])]);
    one(op.reshape(y, &signed(&shape)))
}

/// Adds each window, which the input has as a column, to its place in an image.
pub(super) fn fold_columns(op: &Operator) -> Wires {
    let [x, image, block] = op.first()?;
    let (image, block) = (op.value(image)?.to_shape()?, op.value(block)?.list()?);
    ensure!(image.len() == block.len(), "a block of {block:?} does not suit an image of {image:?}");
    let (area, count, [images, _, _]) = (volume(&image)? as i64, block.len(), op.dims(x)?);
    // Where each tap of each window lies in the image. One that lies outside goes to a spare place.
    let (mut places, mut is_inside) = (op.integer(0), op.constant(Tensor::flag(true)));
    for (at, (axis, len)) in listed_window(op, &block)?.into_iter().zip(signed(&image)).enumerate() {
        let shape: Vec<_> = (0..2 * count)
            .map(|own| {
                if own == at {
                    axis.taps
                } else if own == count + at {
                    -1
                } else {
                    1
                }
            })
            .collect();
        let taps = op.reshape(op.transpose(taps(op, axis, len)?, &[1, 0]), &shape);
        places = op.add(op.mul(places, op.integer(len)), taps);
        is_inside = op.binary(Binary::And, is_inside, within(op, taps, 0, len));
    }
    let places = op.reshape(op.select(is_inside, places, op.integer(area)), &[-1, 1]);
    let taps = volume(&block.iter().map(|&taps| taps as usize).collect::<Shape>())? as i64;
    let planes = images * (op.len(x, 1)? / taps);
    let (columns, zeros) =
        (op.transpose(op.reshape(x, &[planes, -1]), &[1, 0]), op.broadcast(op.scalar(0, x)?, &[area + 1, planes]));
    let sums = op.cut(op.apply(Scatter(Combine::Add, BadIndex::Fail), &[zeros, places, columns]), 0, [0, area, 1]);
    one(op.reshape(op.transpose(sums, &[1, 0]), &[&[images, -1], &signed(&image)[..]].concat()))
}
