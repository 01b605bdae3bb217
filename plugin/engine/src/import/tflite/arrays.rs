//! Operators that move elements without looking at them, and so leave quantised ones as they are.

use super::flat::Table;
use super::operator::{Operator, Wires, bounds, required};
use super::schema::{CombinerType, MirrorPadMode};
use crate::error::{Result, bail, ensure};
use crate::graph::Wire;
use crate::ops::*;
use crate::tensor::{DType, Element, MAX_AXES, Tensor, size, tvec, with_type};

pub(super) fn reshape(op: &mut Operator) -> Wires {
    if op.spec(1).is_ok_and(|shape| shape.shape.len() == 1) {
        return op.direct(Reshape);
    }
    let listed = op.raw.builtin_options_as_reshape_options().and_then(|options| options.new_shape());
    let mut shape: Vec<i64> = listed.iter().flatten().take(2 * MAX_AXES).map(i64::from).collect();
    // Old converters wrote a scalar's shape as [0].
    if shape == [0] {
        shape.clear();
    }
    let x = op.input(0)?;
    Ok(tvec![op.reshape(x, &shape)])
}

pub(super) fn squeeze(op: &mut Operator) -> Wires {
    let axes =
        op.raw.builtin_options_as_squeeze_options().and_then(|options| options.squeeze_dims()).unwrap_or_default();
    ensure!(axes.len() <= MAX_AXES, "it squeezes {} axes", axes.len());
    op.direct(Squeeze(axes.iter().map(i64::from).collect()))
}

fn requantized_inputs(op: &mut Operator) -> Result<Vec<Wire>> {
    (0..op.input_count()).map(|input| op.requantized(input)).collect()
}

pub(super) fn concatenate(op: &mut Operator) -> Wires {
    let options = op.raw.builtin_options_as_concatenation_options();
    let (axis, activation) =
        options.map(|options| (options.axis(), options.fused_activation_function())).unwrap_or_default();
    let parts = requantized_inputs(op)?;
    let y = op.concat(&parts, axis.into());
    let clamp = bounds(activation)?.map(|real| op.stored_bounds(Some(real))).transpose()?;
    Ok(tvec![op.clamp(y, clamp)])
}

pub(super) fn pack(op: &mut Operator) -> Wires {
    let axis = op.raw.builtin_options_as_pack_options().map_or(0, |options| options.axis()).into();
    let parts = requantized_inputs(op)?;
    Ok(tvec![op.add(Stack { axis }, &parts)])
}

pub(super) fn unpack(op: &mut Operator) -> Wires {
    let axis = op.raw.builtin_options_as_unpack_options().map_or(0, |options| options.axis()).into();
    op.direct(Unstack { axis, parts: op.output_count() })
}

/// What a real zero is stored as, or nothing where that is plain zero.
fn zero(op: &mut Operator) -> Result<Wire> {
    let result = op.result(0)?;
    let Some(affine) = result.affine() else { return Ok(Wire::ABSENT) };
    let zero = with_type!(result.dtype, T in [u8, i8, i16] => Tensor::scalar(T::from_i64(affine.zero_point.into())));
    Ok(op.constant(zero))
}

pub(super) fn pad(op: &mut Operator) -> Wires {
    let inputs = [op.input(0)?, op.input(1)?, if op.has(2) { op.input(2)? } else { zero(op)? }];
    Ok(tvec![op.add(Pad::Constant, &inputs)])
}

pub(super) fn mirror_pad(op: &mut Operator) -> Wires {
    match required(op.raw.builtin_options_as_mirror_pad_options())?.mode() {
        MirrorPadMode::REFLECT => op.direct(Pad::Reflect),
        MirrorPadMode::SYMMETRIC => op.direct(Pad::Symmetric),
        other => bail!(Unsupported, "the mode numbered {}", other.0),
    }
}

pub(super) fn space_to_batch(op: &mut Operator) -> Wires {
    let inputs = [op.input(0)?, op.input(1)?, op.input(2)?, zero(op)?];
    Ok(tvec![op.add(SpaceToBatch, &inputs)])
}

pub(super) fn space_to_depth(op: &mut Operator) -> Wires {
    op.direct(SpaceToDepth(size(required(op.raw.builtin_options_as_space_to_depth_options())?.block_size())?))
}

pub(super) fn depth_to_space(op: &mut Operator) -> Wires {
    op.direct(DepthToSpace(size(required(op.raw.builtin_options_as_depth_to_space_options())?.block_size())?))
}

pub(super) fn strided_slice(op: &mut Operator) -> Wires {
    const OFFSET: usize = 5;
    let Some(options) = op.raw.builtin_options_as_strided_slice_options() else {
        return op.direct(StridedSlice::default());
    };
    op.direct(StridedSlice {
        begin_mask: options.begin_mask().into(),
        end_mask: options.end_mask().into(),
        ellipsis_mask: options.ellipsis_mask().into(),
        new_axis_mask: options.new_axis_mask().into(),
        shrink_mask: options.shrink_axis_mask().into(),
        end_is_offset: Table::from(options._tab).scalar::<u8>(OFFSET)? != 0,
    })
}

pub(super) fn gather(op: &mut Operator) -> Wires {
    let options = op.raw.builtin_options_as_gather_options();
    let (axis, batch_axes) = options.map_or((0, 0), |options| (options.axis(), options.batch_dims()));
    let inputs = [op.input(0)?, op.input(1)?, op.integer(axis.into())];
    Ok(tvec![op.add(Gather { batch_axes: batch_axes.into() }, &inputs)])
}

/// An 8-bit table may give floats. Only the rows that are picked are dequantised.
pub(super) fn embedding_lookup(op: &mut Operator) -> Wires {
    let (picks, first_axis, table) = (op.input(0)?, op.integer(0), op.spec(1)?.clone());
    if let Some(nibbles) = op.nibbles(1)?.filter(|_| op.result(0).is_ok_and(|result| result.dtype.is_float())) {
        return Ok(tvec![nibbles.rows(op, picks)]);
    }
    let pick = |op: &mut Operator, from: Wire| op.add(Gather { batch_axes: 0 }, &[from, picks, first_axis]);
    let stored = op.input(1)?;
    let rows = pick(op, stored);
    let Some(quantization) = table.real_values().filter(|_| op.result(0).is_ok_and(|result| result.dtype.is_float()))
    else {
        return Ok(tvec![rows]);
    };
    // These tables are symmetric, and signed even where the file calls them uint8.
    let rows = op.add(Bitcast(DType::I8), &[rows]);
    let rows = op.add(Cast(DType::F32), &[rows]);
    let shape: Vec<i64> = (0..table.shape.len()).map(|axis| if axis == 0 { -1 } else { 1 }).collect();
    let scales = op.constant(Tensor::vector(&quantization.scales));
    let scales = if quantization.scales.len() > 1 { pick(op, scales) } else { scales };
    let scales = op.reshape(scales, &shape);
    Ok(tvec![op.binary(Binary::Mul, rows, scales)])
}

/// `(ids, positions, shape, weights, table)`: combines the weighted rows whose positions differ only in the last axis.
pub(super) fn embedding_bags(op: &mut Operator) -> Wires {
    let combiner = required(op.raw.builtin_options_as_embedding_lookup_sparse_options())?.combiner();
    let (axes, row) = (op.spec(1)?.dims::<2>()?[1] as i64 - 1, op.spec(4)?.shape.clone());
    let row: Vec<i64> = row.iter().skip(1).map(|&len| len as i64).collect();
    let (ids, positions, shape, weights, table) =
        (op.input(0)?, op.input(1)?, op.input(2)?, op.input(3)?, op.input(4)?);
    let (bags, shape) = (op.slice(positions, &[0, 0], &[-1, axes]), op.slice(shape, &[0], &[axes]));
    let shape = op.add(Cast(DType::I64), &[shape]);
    let sum_bags = |op: &mut Operator, rows: Wire, row: &[i64]| {
        let parts = [shape, op.integers(row)];
        let shape = op.concat(&parts, 0);
        op.add(ScatterIntoZeros(BadIndex::Fail), &[bags, rows, shape])
    };
    let (ones, first_axis) = (vec![1; row.len()], op.integer(0));
    let weights = op.reshape(weights, &[&[-1], &ones[..]].concat());
    let rows = op.add(Gather { batch_axes: 0 }, &[table, ids, first_axis]);
    let rows = op.binary(Binary::Mul, rows, weights);
    let sums = sum_bags(op, rows, &row);
    let divisors = match combiner {
        CombinerType::SUM => return Ok(tvec![sums]),
        CombinerType::MEAN => sum_bags(op, weights, &ones),
        CombinerType::SQRTN => {
            let squares = op.unary(Unary::Square, weights);
            let totals = sum_bags(op, squares, &ones);
            op.unary(Unary::Sqrt, totals)
        }
        other => bail!(Unsupported, "the combiner numbered {}", other.0),
    };
    Ok(tvec![op.binary(Binary::DivNoNan, sums, divisors)])
}

pub(super) fn one_hot(op: &mut Operator) -> Wires {
    op.direct(OneHot { axis: op.raw.builtin_options_as_one_hot_options().map_or(0, |options| options.axis()).into() })
}

pub(super) fn reverse_sequence(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_reverse_sequence_options())?;
    op.direct(ReverseSequence { time_axis: options.seq_dim().into(), batch_axis: options.batch_dim().into() })
}

/// Version 4 gives no scores.
pub(super) fn suppress(op: &mut Operator, with_scores: bool) -> Wires {
    let inputs = op.all_inputs()?;
    let mut results = op.add_many(NonMaxSuppression { padded: true, strict: true, from_overlaps: false }, &inputs, 3);
    if !with_scores {
        results.remove(1);
    }
    Ok(results)
}
