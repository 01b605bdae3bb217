//! The layers of a neural network: convolution, pooling, normalisation, resizing and box suppression.

use super::attributes::Attributes;
use super::operator::{Operator, Wires};
use crate::error::{Result, bail, ensure, error};
use crate::graph::Wire;
use crate::ops::*;
use crate::tensor::{DType, size, tvec};

/// The order that takes the node's data format to one with the channels last, if it is not that already.
fn to_channels_last(op: &Operator) -> Result<Option<&'static [i64]>> {
    match op.node.text("data_format", "NHWC") {
        "NHWC" | "NDHWC" => Ok(None),
        "NCHW" => Ok(Some(&[0, 2, 3, 1])),
        "NCDHW" => Ok(Some(&[0, 2, 3, 4, 1])),
        other => bail!(Unsupported, "the data format {other:?}"),
    }
}

/// Applies a layer that wants the channels last to an input in the node's data format.
pub(super) fn channels_last(
    op: &mut Operator,
    input: usize,
    layer: impl FnOnce(&mut Operator, Wire) -> Result<Wire>,
) -> Wires {
    let x = op.input(input)?;
    let Some(order) = to_channels_last(op)? else { return Ok(tvec![layer(op, x)?]) };
    let x = op.transpose(x, order);
    let (y, last) = (layer(op, x)?, order.len() as i64 - 1);
    Ok(tvec![op.transpose(y, &[0, last].into_iter().chain(1..last).collect::<Vec<_>>())])
}

/// The entries for the `N` spatial axes, from a list with one for each axis. The others must be `neutral`.
fn spatial<T: Copy + PartialEq + std::fmt::Debug, const N: usize>(
    op: &Operator,
    what: &str,
    values: &[T],
    neutral: T,
) -> Result<[T; N]> {
    let inner = match (values, to_channels_last(op)?) {
        ([], _) => return Ok([neutral; N]),
        ([batch, inner @ .., channels], None) | ([batch, channels, inner @ ..], Some(_))
            if [*batch, *channels] == [neutral; 2] =>
        {
            inner
        }
        _ => bail!(Unsupported, "{what} of {values:?}, which reach over batch or channels"),
    };
    inner.try_into().map_err(|_| error!("{what} of {values:?} do not suit {N} spatial axes"))
}

fn steps<const N: usize>(op: &Operator, what: &str, values: &[i64]) -> Result<[usize; N]> {
    let steps = spatial::<_, N>(op, what, values, 1)?;
    ensure!(steps.iter().all(|&step| step > 0), "{what} of {values:?} must be positive");
    Ok(steps.map(|step| step as usize))
}

fn listed<const N: usize>(op: &Operator, name: &str) -> Result<[usize; N]> {
    steps(op, name, op.node.ints(name))
}

fn padding(op: &Operator) -> Result<Padding> {
    match op.node.text("padding", "") {
        "SAME" => Ok(Padding::Same),
        "VALID" => Ok(Padding::VALID),
        "EXPLICIT" => {
            let [[top, bottom], [left, right]] =
                spatial(op, "paddings", op.node.ints("explicit_paddings").as_chunks().0, [0; 2])?;
            Ok(Padding::Explicit([[size(top)?, size(bottom)?], [size(left)?, size(right)?]]))
        }
        other => bail!("{other:?} is not a kind of padding"),
    }
}

fn sliding(op: &Operator) -> Result<Sliding> {
    Ok(Sliding {
        stride: listed(op, "strides")?,
        dilation: listed(op, "dilations")?,
        padding: padding(op)?,
        may_overhang: false,
    })
}

fn sliding_3d(op: &Operator) -> Result<(Sliding, Depth)> {
    let ([stride, strides @ ..], [dilation, dilations @ ..]) =
        (listed::<3>(op, "strides")?, listed::<3>(op, "dilations")?);
    let padding = padding(op)?;
    Ok((
        Sliding { stride: strides, dilation: dilations, padding, may_overhang: false },
        Depth { stride, dilation, same: padding == Padding::Same },
    ))
}

pub(super) fn conv(op: &mut Operator, layer: Layer) -> Wires {
    let (conv, weights) = (Conv::new(layer, Order::Hwio, sliding(op)?), op.input(1)?);
    channels_last(op, 0, |op, x| Ok(op.add(conv, &[x, weights])))
}

/// The output's shape, with the channels last, and the weights.
fn transposed_operands(op: &mut Operator) -> Result<[Wire; 2]> {
    let [shape, weights, x] = op.first()?;
    if op.graph.constant(shape).is_some_and(|sizes| sizes.len() == 2) {
        // Height and width alone.
        let [x, filter] = [x, weights].map(|tensor| op.add(Measure::Shape(DType::I32), &[tensor]));
        let parts = [op.slice(x, &[0], &[1]), shape, op.slice(filter, &[2], &[1])];
        return Ok([op.concat(&parts, 0), weights]);
    }
    let Some(order) = to_channels_last(op)? else { return Ok([shape, weights]) };
    let inputs = [shape, op.integers(order), op.integer(0)];
    Ok([op.add(Gather { batch_axes: 0 }, &inputs), weights])
}

pub(super) fn transposed_conv(op: &mut Operator) -> Wires {
    let ([shape, weights], sliding) = (transposed_operands(op)?, sliding(op)?);
    channels_last(op, 2, |op, x| Ok(op.transposed_conv([x, weights, shape], Wire::ABSENT, sliding)))
}

pub(super) fn transposed_conv_3d(op: &mut Operator) -> Wires {
    let ([shape, weights], (plane, depth)) = (transposed_operands(op)?, sliding_3d(op)?);
    channels_last(op, 2, |op, x| Ok(op.transposed_conv_3d([x, weights, shape], Wire::ABSENT, plane, depth)))
}

pub(super) fn conv_3d(op: &mut Operator) -> Wires {
    let ((plane, depth), weights) = (sliding_3d(op)?, op.input(1)?);
    channels_last(op, 0, |op, x| Ok(op.conv_3d([x, weights], Wire::ABSENT, plane, depth)))
}

/// The window comes from attributes, or from two more inputs.
fn pool_of(op: &Operator, average: bool) -> Result<Pool> {
    if op.inputs.len() < 3 {
        return Ok(Pool::new(average, listed(op, "ksize")?, sliding(op)?));
    }
    let [size, stride] = [(1, "ksize"), (2, "strides")].map(|(input, what)| steps(op, what, &op.fixed(input)?.list()?));
    Ok(Pool::new(average, size?, Sliding { stride: stride?, ..sliding(op)? }))
}

pub(super) fn pool(op: &mut Operator, average: bool) -> Wires {
    let pool = pool_of(op, average)?;
    channels_last(op, 0, |op, x| Ok(op.add(pool, &[x])))
}

pub(super) fn pool_with_argmax(op: &mut Operator) -> Wires {
    let positions = Positions::Flat { with_batch: op.node.flag("include_batch_in_index", false) };
    let results = op.many(PoolWithPositions(pool_of(op, false)?, positions), 2)?;
    let dtype = op.node.dtype_or("Targmax", DType::I64)?;
    Ok(tvec![results[0], op.add(Cast(dtype), &results[1..])])
}

pub(super) fn pool_3d(op: &mut Operator, average: bool) -> Wires {
    let ((sliding, depth), [taps, size @ ..]) = (sliding_3d(op)?, listed::<3>(op, "ksize")?);
    channels_last(op, 0, |op, x| Ok(op.add(Pool3d { plane: Pool::new(average, size, sliding), taps, depth }, &[x])))
}

pub(super) fn patches(op: &mut Operator) -> Wires {
    op.direct(Patches {
        size: listed(op, "ksizes")?,
        sliding: Sliding { dilation: listed(op, "rates")?, ..sliding(op)? },
    })
}

pub(super) fn bias_add(op: &mut Operator) -> Wires {
    let [x, mut bias] = op.first()?;
    if to_channels_last(op)?.is_some() {
        // Whatever the rank, the channels are the second axis: the bias gets a one for each axis after that.
        let (shape, channels) = (op.add(Measure::Shape(DType::I64), &[x]), op.integers(&[-1]));
        let later = op.slice(shape, &[2], &[-1]);
        let ones = op.add(FillLike(1), &[later]);
        let shape = op.concat(&[channels, ones], 0);
        bias = op.add(Reshape, &[bias, shape]);
    }
    Ok(tvec![op.binary(Binary::Add, x, bias)])
}

/// A product and a sum, which fold into a convolution before them. Only the normalised tensor is offered.
pub(super) fn batch_norm(op: &mut Operator) -> Wires {
    let ([_, scale, offset, mut mean, mut variance], dtype) = (op.first()?, op.node.dtype_or("T", DType::F32)?);
    channels_last(op, 0, |op, x| {
        let x = if dtype == DType::F32 { x } else { op.add(Cast(DType::F32), &[x]) };
        if op.node.flag("is_training", true) {
            let axes: &[i64] = if op.node.text("data_format", "").len() == 5 { &[0, 1, 2, 3] } else { &[0, 1, 2] };
            mean = op.reduce(Reduction::Mean, x, axes);
            let squares = op.binary(Binary::SquaredDifference, x, mean);
            variance = op.reduce(Reduction::Mean, squares, axes);
        }
        let variance = op.builder.with_float(Binary::Add, variance, op.node.real("epsilon", 1e-4));
        let deviation = op.unary(Unary::Sqrt, variance);
        let factor = op.binary(Binary::Div, scale, deviation);
        let shift = op.binary(Binary::Mul, mean, factor);
        let (shift, scaled) = (op.binary(Binary::Sub, offset, shift), op.binary(Binary::Mul, x, factor));
        let y = op.binary(Binary::Add, scaled, shift);
        Ok(if dtype == DType::F32 { y } else { op.add(Cast(dtype), &[y]) })
    })
}

pub(super) fn log_softmax(op: &mut Operator) -> Wires {
    let x = op.input(0)?;
    Ok(tvec![op.log_softmax(x)])
}

pub(super) fn local_response(op: &mut Operator) -> Wires {
    let [bias, alpha, beta] =
        [("bias", 1.0), ("alpha", 1.0), ("beta", 0.5)].map(|(name, default)| op.node.real(name, default));
    op.direct(LocalResponse { radius: size(op.node.int("depth_radius", 5))?, bias, alpha, beta })
}

fn placement(op: &Operator) -> (bool, bool) {
    (op.node.flag("align_corners", false), op.node.flag("half_pixel_centers", false))
}

pub(super) fn resize(op: &mut Operator, nearest: bool) -> Wires {
    let ([x, wanted], (align_corners, half_pixel_centers)) = (op.first()?, placement(op));
    let x = if nearest { x } else { op.add(Cast(DType::F32), &[x]) };
    op.single(Resize { nearest, align_corners, half_pixel_centers }, &[x, wanted])
}

pub(super) fn resample(op: &mut Operator, filter: ResampleFilter) -> Wires {
    let (align_corners, half_pixel_centers) = placement(op);
    op.direct(Resample { filter, align_corners, half_pixel_centers })
}

pub(super) fn scale_and_shift(op: &mut Operator) -> Wires {
    op.direct(ScaleAndShift::new(op.node.text("kernel_type", "lanczos3"), op.node.flag("antialias", true))?)
}

pub(super) fn crop_and_resize(op: &mut Operator) -> Wires {
    op.direct(CropAndResize {
        nearest: op.node.text("method", "bilinear") == "nearest",
        fill: op.node.real("extrapolation_value", 0.0),
    })
}

/// `outputs` picks among indices, scores and count.
pub(super) fn suppress(op: &mut Operator, outputs: &[usize]) -> Wires {
    let mut inputs = op.all_inputs();
    if inputs.len() == 3 {
        inputs.push(op.builder.float(op.node.real("iou_threshold", 0.5)));
    }
    let dtype = op.node.dtype_or("T", DType::F32)?;
    if dtype != DType::F32 {
        inputs
            .iter_mut()
            .enumerate()
            .filter(|(at, _)| *at != 2)
            .for_each(|(_, wire)| *wire = op.add(Cast(DType::F32), &[*wire]));
    }
    let (padded, from_overlaps) = (op.node.flag("pad_to_max_output_size", false), op.node.op.ends_with("Overlaps"));
    let mut results = op.add_many(NonMaxSuppression { padded, strict: false, from_overlaps }, &inputs, 3);
    results[1] = op.add(Cast(dtype), &[results[1]]);
    Ok(outputs.iter().map(|&output| results[output]).collect())
}

pub(super) fn suppress_combined(op: &mut Operator) -> Wires {
    op.many(
        CombinedSuppression {
            pad_per_class: op.node.flag("pad_per_class", false),
            clip: op.node.flag("clip_boxes", true),
        },
        4,
    )
}

pub(super) fn adjust_contrast(op: &mut Operator) -> Wires {
    let ([x, factor], dtype) = (op.first()?, op.node.dtype_or("T", DType::F32)?);
    let x = op.add(Cast(DType::F32), &[x]);
    let mean = op.reduce(Reduction::Mean, x, &[-3, -2]);
    let deviation = op.binary(Binary::Sub, x, mean);
    let scaled = op.binary(Binary::Mul, deviation, factor);
    let y = op.binary(Binary::Add, scaled, mean);
    op.single(Cast(dtype), &[y])
}
