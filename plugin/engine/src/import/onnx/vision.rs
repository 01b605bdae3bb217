//! Resizing, sampling and box suppression.

use super::operator::signed;
use super::prelude::*;

/// Also `Upsample`, and `Resize` as it was in opset 10.
pub(super) fn resize(op: &Operator) -> Wires {
    let (x, is_old) = (op.input(0)?, op.opset < 11 || op.node.operator == "Upsample");
    let filter = match op.text("mode", "nearest") {
        "nearest" => Interpolation::Nearest(match op.text("nearest_mode", "round_prefer_floor") {
            _ if is_old => Nearest::ByScale,
            "round_prefer_floor" => Nearest::HalfDown,
            "round_prefer_ceil" => Nearest::HalfUp,
            "floor" => Nearest::Down,
            "ceil" => Nearest::Up,
            _ => return Err(op.refusal("nearest_mode")),
        }),
        "linear" | "bilinear" => Interpolation::Linear,
        "cubic" => Interpolation::Cubic(op.real("cubic_coeff_a", -0.75)),
        _ => return Err(op.refusal("mode")),
    };
    let placement = match op.text("coordinate_transformation_mode", if is_old { "asymmetric" } else { "half_pixel" }) {
        "half_pixel" => Placement::Centres,
        "half_pixel_symmetric" => Placement::SymmetricCentres,
        "pytorch_half_pixel" => Placement::CentresUnlessSingle,
        "tf_half_pixel_for_nn" => Placement::CentreToCorner,
        "align_corners" => Placement::Ends,
        "asymmetric" => Placement::Corners,
        "tf_crop_and_resize" => Placement::Region { fill: op.real("extrapolation_value", 0.0) },
        _ => return Err(op.refusal("coordinate_transformation_mode")),
    };
    let common_scale = match op.text("keep_aspect_ratio_policy", "stretch") {
        "stretch" => None,
        "not_larger" => Some(f32::min as fn(f32, f32) -> f32),
        "not_smaller" => Some(f32::max as fn(f32, f32) -> f32),
        _ => return Err(op.refusal("keep_aspect_ratio_policy")),
    };
    let rank = op.rank(x)?;
    let view = if rank == 4 { op.pixels(x, 4) } else { op.view(x) };
    let axes = view.axes(&op.list("axes", 4)?.unwrap_or_else(|| (0..rank as i64).collect()))?;
    let [_, region, scales, sizes] = match op.floats("scales") {
        [] if is_old => [x, Wire::ABSENT, op.input(1)?, Wire::ABSENT],
        [] => op.optionals(),
        scales => {
            [x, Wire::ABSENT, op.constant(op.arena.collect(&[scales.len()], scales.iter().copied())?), Wire::ABSENT]
        }
    };
    let (antialias, excludes_outside) = (op.flag("antialias", false), op.flag("exclude_outside", false));
    let resize = Interpolate { filter, placement, axes, common_scale, antialias, excludes_outside };
    one(view.result(op, op.apply(resize, &[view.wire, scales, sizes, region])))
}

pub(super) fn grid_sample(op: &Operator) -> Wires {
    let filter = match op.text("mode", "linear") {
        "nearest" => Interpolation::Nearest(Nearest::HalfEven),
        "linear" | "bilinear" => Interpolation::Linear,
        "cubic" | "bicubic" => Interpolation::Cubic(-0.75),
        _ => return Err(op.refusal("mode")),
    };
    let outside = match op.text("padding_mode", "zeros") {
        "zeros" => Outside::Zero,
        "border" => Outside::Edge,
        "reflection" => Outside::Mirror,
        _ => return Err(op.refusal("padding_mode")),
    };
    let ([x, grid], sample) =
        (op.first()?, GridSample { filter, outside, align_corners: op.flag("align_corners", false) });
    op.along(x, 1, |x| one(op.apply(sample, &[x, grid])))
}

pub(super) fn affine_grid(op: &Operator) -> Wires {
    let [matrices, wanted] = op.first()?;
    let wanted = signed(&op.value(wanted)?.to_shape()?);
    let [batch, _, sides @ ..] = &wanted[..] else { bail!("{wanted:?} is not the shape of images") };
    let coordinate = |(at, &len): (usize, &i64)| {
        let span = if op.flag("align_corners", false) { (len - 1).max(1) } else { len } as f64;
        let first = if op.flag("align_corners", false) { -1.0 } else { 1.0 / span - 1.0 };
        let shape: Shape = (at..sides.len()).map(|own| if own == at { len as usize } else { 1 }).collect();
        Ok(op.broadcast(
            op.constant(op.arena.collect(&shape, (0..len).map(|step| first + 2.0 * step as f64 / span))?),
            sides,
        ))
    };
    let mut parts = sides.iter().enumerate().rev().map(coordinate).collect::<Result<Vec<_>>>()?;
    parts.push(op.broadcast(op.constant(Tensor::scalar(1f64)), sides));
    let points =
        op.reshape(op.cast(op.apply(Stack { axis: -1 }, &parts), op.dtype(matrices)?), &[1, -1, parts.len() as i64]);
    one(op.reshape(op.matmul(points, matrices, true), &[&[*batch], sides, &[sides.len() as i64]].concat()))
}

pub(super) fn roi_align(op: &Operator) -> Wires {
    let is_centred = match op
        .text("coordinate_transformation_mode", if op.opset < 16 { "output_half_pixel" } else { "half_pixel" })
    {
        "half_pixel" => true,
        "output_half_pixel" => false,
        _ => return Err(op.refusal("coordinate_transformation_mode")),
    };
    let average = match op.text("mode", "avg") {
        "avg" => true,
        "max" => false,
        _ => return Err(op.refusal("mode")),
    };
    let bins = [size(op.int("output_height", 1))?, size(op.int("output_width", 1))?];
    let align = RoiAlign {
        bins,
        samples: size(op.int("sampling_ratio", 0))?,
        scale: op.real("spatial_scale", 1.0),
        is_centred,
        average,
    };
    let [x, boxes, owners] = op.first()?;
    let view = op.pixels(x, 4);
    one(view.result(op, op.apply(align, &[view.wire, boxes, owners])))
}

pub(super) fn suppress(op: &Operator) -> Wires {
    let mut inputs = op.optionals::<5>();
    if op.flag("center_point_box", false) {
        let (centres, halves) =
            (op.cut(inputs[0], -1, [0, 2, 1]), op.mul(op.cut(inputs[0], -1, [2, i64::MAX, 1]), op.float(0.5)));
        inputs[0] = op.concat(&[op.sub(centres, halves), op.add(centres, halves)], -1);
    }
    one(op.apply(SuppressionByClass, &inputs))
}
