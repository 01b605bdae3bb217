//! Convolutions of one to three dimensions, and the windows that pooling shares with them.

use std::rc::Rc;

use super::arrays::pad_or_crop;
use super::facts::Fact;
use super::operator::signed;
use super::prelude::*;
use crate::info::Quantization;

/// How a filter moves along one axis.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub taps: i64,
    pub stride: i64,
    pub dilation: i64,
    pub margins: [i64; 2],
}

impl Axis {
    const STILL: Self = Self { taps: 1, stride: 1, dilation: 1, margins: [0; 2] };

    pub fn reach(self) -> i64 {
        (self.taps - 1) * self.dilation + 1
    }

    /// Shares out a total. The odd one goes to the end only for `SAME_UPPER`.
    fn with_margins(self, op: &Operator, total: i64) -> Self {
        let before =
            if op.text("auto_pad", "") == "SAME_UPPER" { total.max(0) / 2 } else { total.max(0) - total.max(0) / 2 };
        Self { margins: [before, total - before], ..self }
    }
}

/// A list with `count` entries of at least `least`, or else the default for each.
pub(super) fn listed(op: &Operator, name: &str, count: usize, least: i64) -> Result<Vec<i64>> {
    let given = op.ints(name);
    let is_sound = given.len() == count && given.iter().all(|value| (least..1 << 24).contains(value));
    ensure!(is_sound || given.is_empty(), "{name} of {given:?} are not {count} numbers from {least} up");
    Ok(if given.is_empty() { vec![least; count] } else { given.into() })
}

/// With the margins that the node lists.
pub(super) fn listed_window(op: &Operator, taps: &[i64]) -> Result<Vec<Axis>> {
    let count = taps.len();
    ensure!(count > 0 && taps.iter().all(|taps| (1..1 << 24).contains(taps)), "a filter cannot have the size {taps:?}");
    let (strides, dilations) = (listed(op, "strides", count, 1)?, listed(op, "dilations", count, 1)?);
    let pads = match op.text("auto_pad", "") {
        "" | "NOTSET" => listed(op, "pads", 2 * count, 0)?,
        "VALID" | "SAME_UPPER" | "SAME_LOWER" => vec![0; 2 * count],
        _ => return Err(op.refusal("auto_pad")),
    };
    let along = |at: usize| Axis {
        taps: taps[at],
        stride: strides[at],
        dilation: dilations[at],
        margins: [pads[at], pads[at + count]],
    };
    Ok((0..count).map(along).collect())
}

pub(super) fn pads_itself(op: &Operator) -> bool {
    op.text("auto_pad", "").starts_with("SAME")
}

/// With the margins worked out, which may need the shape of `x`.
pub(super) fn window(op: &Operator, x: Wire, taps: &[i64]) -> Result<Vec<Axis>> {
    let padded = |(at, axis): (i64, Axis)| {
        let rest = if axis.stride == 1 { 1 } else { (op.len(x, at)? - 1).rem_euclid(axis.stride) + 1 };
        Ok(axis.with_margins(op, (axis.reach() - rest).max(0)))
    };
    let axes = listed_window(op, taps)?;
    if pads_itself(op) { (2..).zip(axes).map(padded).collect() } else { Ok(axes) }
}

/// The last two axes.
pub(super) fn plane(axes: &[Axis]) -> [Axis; 2] {
    let mut last = axes.iter().rev().copied().chain([Axis::STILL; 2]);
    let [columns, rows] = std::array::from_fn(|_| last.next().unwrap_or(Axis::STILL));
    [rows, columns]
}

pub(super) fn sliding(axes: &[Axis]) -> Sliding {
    let plane = plane(axes);
    Sliding {
        stride: plane.map(|axis| axis.stride as usize),
        dilation: plane.map(|axis| axis.dilation as usize),
        padding: Padding::Explicit(plane.map(|axis| axis.margins.map(|margin| margin as usize))),
        may_overhang: false,
    }
}

/// `SAME_UPPER` is our own padding, which needs no shape.
pub(super) fn is_same_upper(op: &Operator, taps: &[i64]) -> bool {
    op.text("auto_pad", "") == "SAME_UPPER" && taps.len() <= 2
}

fn filter_size(op: &Operator, weights: Wire) -> Result<Vec<i64>> {
    match op.shape(weights) {
        Ok(shape) => Ok(signed(shape.get(2..).unwrap_or_default())),
        Err(_) if !op.ints("kernel_shape").is_empty() => Ok(op.ints("kernel_shape").into()),
        Err(unknown) => Err(unknown),
    }
}

/// Weights in another order. Dequantised ones are moved first, so that a rule can still find their bytes.
/// The axis that counts output channels goes from `before` to `after`.
fn arranged(op: &Operator, weights: Wire, [before, after]: [usize; 2], arrange: impl Fn(Wire) -> Wire) -> Wire {
    match op.fact(weights).stored {
        Some((bytes, known)) if known.uniform().is_some() || known.axis == before => {
            let moved = op.note(arrange(bytes), Fact::new(op.fact(bytes).dtype, None));
            super::quantize::dequantized(
                op,
                moved,
                Rc::new(Quantization { axis: after, ..Quantization::clone(&known) }),
            )
        }
        _ => arrange(weights),
    }
}

/// Also `FusedConv`, which has a residual and an activation.
pub(super) fn conv(op: &Operator) -> Wires {
    let ([x, weights], bias) = (op.first()?, op.optional(2));
    let (taps, groups) = (filter_size(op, weights)?, listed(op, "group", 1, 1)?[0]);
    let y = match is_same_upper(op, &taps) {
        true => image_layer(
            op,
            [x, weights, bias],
            taps.len(),
            groups,
            Sliding { padding: Padding::Same, ..sliding(&listed_window(op, &taps)?) },
        ),
        false => convolve(op, [x, weights, bias], &window(op, x, &taps)?, groups)?,
    };
    if !op.has(3) && op.text("activation", "").is_empty() {
        return one(y);
    }
    let (parameters, dtype) = ([0, 1].map(|at| op.floats("activation_params").get(at).copied()), op.dtype(x)?);
    one(op.pointwise([y, op.optional(3)], |[y, residual]| match op.text("activation", "") {
        "" => Ok(op.add(y, residual)),
        name => super::math::activate(op, name, parameters, op.note_type(op.add(y, residual), dtype)),
    })?)
}

fn convolve(op: &Operator, operands @ [x, weights, bias]: [Wire; 3], axes: &[Axis], groups: i64) -> Result<Wire> {
    let &[depth, _, _] = axes else {
        ensure!(axes.len() <= 2, Unsupported, "{} spatial axes", axes.len());
        return Ok(image_layer(op, operands, axes.len(), groups, sliding(axes)));
    };
    op.expect_room(groups as usize)?;
    let x = op.pad(op.transpose(x, &[0, 2, 3, 4, 1]), &[[0; 2], depth.margins, [0; 2], [0; 2], [0; 2]], Wire::ABSENT);
    let depth = Depth { stride: depth.stride as usize, dilation: depth.dilation as usize, same: false };
    let [x, weights] = [x, op.transpose(weights, &[2, 3, 4, 1, 0])]
        .map(|whole| op.apply_many(Split { parts: groups as usize }, &[whole, op.integer(4)], groups as usize));
    let group = |(&x, &weights): (&Wire, &Wire)| {
        op.build(|graph| graph.conv_3d([x, weights], Wire::ABSENT, sliding(axes), depth))
    };
    let y = op.concat(&x.iter().zip(&weights).map(group).collect::<Vec<_>>(), 4);
    Ok(op.transpose(op.add(y, bias), &[0, 4, 1, 2, 3]))
}

fn as_image(op: &Operator, weights: Wire, spatial: usize) -> Wire {
    if spatial == 1 { op.unsqueeze(weights, 2) } else { weights }
}

fn image_layer(op: &Operator, [x, weights, bias]: [Wire; 3], spatial: usize, groups: i64, sliding: Sliding) -> Wire {
    let image = |order: Order| Conv::new(Layer::Image { groups: Some(groups as usize) }, order, sliding);
    let (conv, order, outputs) = match op.shape(weights).unwrap_or_default()[..] {
        [outputs, 1, ..] if groups > 1 && outputs == groups as usize => {
            (Conv::new(Layer::Depthwise, Order::Hwio, sliding), [2, 3, 0, 1], 2)
        }
        // The same bytes, in the order that is packed fastest.
        [_, _, 1] | [_, _, 1, 1] => (image(Order::Ohwi), [0, 2, 3, 1], 0),
        _ => (image(Order::Oihw), [0, 1, 2, 3], 0),
    };
    let weights = arranged(op, weights, [0, outputs], |weights| op.transpose(as_image(op, weights, spatial), &order));
    let view = op.pixels(x, spatial + 2);
    view.result(op, op.apply(conv, &[view.wire, weights, bias]))
}

pub(super) fn transposed_conv(op: &Operator) -> Wires {
    let ([x, weights], bias) = (op.first()?, op.optional(2));
    let (mut axes, groups) = (listed_window(op, &filter_size(op, weights)?)?, listed(op, "group", 1, 1)?[0]);
    let (extra, wanted) = (listed(op, "output_padding", axes.len(), 0)?, op.ints("output_shape"));
    ensure!(wanted.is_empty() || wanted.len() >= axes.len(), "an output_shape of {wanted:?} is too short");
    let wanted = &wanted[wanted.len().saturating_sub(axes.len())..];
    // From here on a margin is what is cut from the full result, and may be negative at the end.
    for (at, axis) in axes.iter_mut().enumerate() {
        if let Some(&len) = wanted.get(at) {
            let full =
                (op.len(x, at as i64 + 2)? - 1).saturating_mul(axis.stride).saturating_add(axis.reach() + extra[at]);
            *axis = axis.with_margins(op, size(full)? as i64 - size(len)? as i64);
        } else if pads_itself(op) {
            *axis = axis.with_margins(op, (axis.reach() + extra[at] - axis.stride).max(0));
        }
        axis.margins[1] -= extra[at];
    }
    let has_kernel = |axis: &Axis| axis.dilation == 1 && axis.margins[1] > -axis.stride;
    if groups > 1 || axes.len() > 2 || !axes.iter().all(has_kernel) {
        return one(spread_and_convolve(op, [x, weights, bias], &axes, groups)?);
    }
    let weights = op.transpose(as_image(op, weights, axes.len()), &[1, 2, 3, 0]);
    let (view, [rows, columns]) = (op.pixels(x, axes.len() + 2), plane(&axes));
    let gain = |axis: Axis| axis.reach() - axis.stride - axis.margins[0] - axis.margins[1];
    let scaled = op.mul(op.measure(view.wire), op.integers(&[1, rows.stride, columns.stride, 0]));
    let channels =
        op.concat(&[op.integers(&[0, gain(rows), gain(columns)]), op.cut(op.measure(weights), 0, [0, 1, 1])], 0);
    axes.iter_mut().for_each(|axis| axis.margins[1] = axis.margins[1].max(0));
    let conv = Conv::new(Layer::Transposed, Order::Ohwi, sliding(&axes));
    one(view.result(op, op.apply(conv, &[view.wire, weights, bias, Wire::ABSENT, op.add(scaled, channels)])))
}

/// Any transposed convolution is a plain one, with the filter mirrored, over its input spread out among zeros.
fn spread_and_convolve(op: &Operator, [x, weights, bias]: [Wire; 3], axes: &[Axis], groups: i64) -> Result<Wire> {
    let shape = signed(&op.shape(weights)?);
    let [inputs, outputs, taps @ ..] = &shape[..] else { bail!("{shape:?} is not the shape of a filter") };
    ensure!(inputs % groups == 0, "{inputs} channels do not make {groups} groups");
    let swapped = op.transpose(op.reshape(weights, &[groups, inputs / groups, *outputs, -1]), &[0, 2, 1, 3]);
    let mirrored = op.apply(Reverse, &[swapped, op.integers(&[3])]);
    let weights = op.reshape(mirrored, &[&[groups * outputs, inputs / groups], taps].concat());
    let factors: Vec<_> = [1, 1].into_iter().chain(axes.iter().map(|axis| axis.stride)).collect();
    let spread = op.apply(Dilate, &[x, op.integers(&factors), op.scalar(0, x)?]);
    let margins = axes.iter().map(|axis| axis.margins.map(|margin| axis.reach() - 1 - margin));
    let x = pad_or_crop(
        op,
        spread,
        &[[0; 2]; 2].into_iter().chain(margins).collect::<Vec<_>>(),
        Pad::Constant,
        Wire::ABSENT,
    );
    let axes: Vec<_> = axes.iter().map(|&axis| Axis { stride: 1, margins: [0; 2], ..axis }).collect();
    convolve(op, [x, weights, bias], &axes, groups)
}

pub(super) fn causal_conv(op: &Operator) -> Wires {
    let ([x, weights], [_, _, bias, past]) = (op.first()?, op.optionals());
    let [channels, _, taps] = op.dims(weights)?;
    ensure!((1..1 << 24).contains(&taps), "a filter cannot have the size {taps}");
    let axis = Axis { taps, dilation: listed(op, "dilation", 1, 1)?[0], ..Axis::STILL };
    let history = axis.reach() - 1;
    let whole =
        if op.has(3) { op.concat(&[past, x], 2) } else { op.pad(x, &[[0; 2], [0; 2], [history, 0]], Wire::ABSENT) };
    let y = convolve(op, [whole, weights, bias], &[axis], channels)?;
    let y = match op.text("activation", "none") {
        "none" => y,
        "silu" | "swish" => op.pointwise([y], |[y]| Ok(op.apply(Swish, &[y])))?,
        _ => return Err(op.refusal("activation")),
    };
    Ok(tvec![y, op.cut(whole, 2, if history > 0 { [-history, i64::MAX, 1] } else { [0, 0, 1] })])
}
