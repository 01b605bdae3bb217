//! Operators that move elements without looking at them.

use super::attributes::Attributes;
use super::layers::channels_last;
use super::operator::{Operator, Wires};
use crate::error::{Result, bail, ensure};
use crate::ops::*;
use crate::tensor::DType;

pub(super) fn shapes(op: &mut Operator) -> Wires {
    let dtype = op.node.dtype_or("out_type", DType::I32)?;
    Ok(op.all_inputs().into_iter().map(|x| op.add(Measure::Shape(dtype), &[x])).collect())
}

/// `ConcatV2` takes its axis last.
pub(super) fn concat(op: &mut Operator) -> Wires {
    let mut inputs = op.all_inputs();
    ensure!(!inputs.is_empty(), "it has no inputs");
    inputs.rotate_right(1);
    op.single(Concat, &inputs)
}

pub(super) fn split(op: &mut Operator, order: &[usize]) -> Wires {
    let parts = op.output_count("num_split")?;
    op.reordered(Split { parts }, order, parts)
}

pub(super) fn unpack(op: &mut Operator) -> Wires {
    let parts = op.output_count("num")?;
    op.many(Unstack { axis: op.node.int("axis", 0), parts }, parts)
}

pub(super) fn masks(op: &Operator) -> StridedSlice {
    let [begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_mask] =
        ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
            .map(|name| op.node.int(name, 0));
    // A single index is never masked.
    StridedSlice {
        begin_mask: begin_mask & !shrink_mask,
        end_mask,
        ellipsis_mask,
        new_axis_mask,
        shrink_mask,
        end_is_offset: false,
    }
}

pub(super) fn gather(op: &mut Operator) -> Wires {
    let inputs = [op.input(0)?, op.input(1)?, if op.inputs.len() > 2 { op.input(2)? } else { op.integer(0) }];
    op.single(Gather { batch_axes: op.node.int("batch_dims", 0) }, &inputs)
}

pub(super) fn bad_index(op: &Operator) -> Result<BadIndex> {
    match op.node.text("bad_indices_policy", "") {
        "" | "DEFAULT" | "ERROR" => Ok(BadIndex::Fail),
        "IGNORE" => Ok(BadIndex::Ignore),
        other => bail!(Unsupported, "the policy {other:?} for bad indices"),
    }
}

pub(super) fn scatter(op: &mut Operator, how: Combine) -> Wires {
    op.direct(Scatter(how, bad_index(op)?))
}

pub(super) fn mirror_pad(op: &mut Operator) -> Wires {
    match op.node.text("mode", "") {
        "REFLECT" => op.direct(Pad::Reflect),
        "SYMMETRIC" => op.direct(Pad::Symmetric),
        other => bail!(Unsupported, "the mode {other:?}"),
    }
}

pub(super) fn reverse_by_mask(op: &mut Operator) -> Wires {
    let [x, mask] = op.first()?;
    let found = op.add(NonZero, &[mask]);
    let axes = op.reshape(found, &[-1]);
    op.single(Reverse, &[x, axes])
}

pub(super) fn partition(op: &mut Operator) -> Wires {
    let count = op.output_count("num_partitions")?;
    op.many(Partition(count), count)
}

pub(super) fn difference(op: &mut Operator) -> Wires {
    op.many(Difference { index_type: op.node.dtype_or("out_idx", DType::I32)? }, 2)
}

pub(super) fn invert_permutation(op: &mut Operator) -> Wires {
    let (order, dtype) = (op.input(0)?, op.node.dtype_or("T", DType::I32)?);
    let bounds = [op.integer(0), op.add(Measure::Size(DType::I64), &[order]), op.integer(1)];
    let counting = op.add(Range, &bounds);
    let counting = op.add(Cast(dtype), &[counting]);
    op.single(Stitch, &[order, counting])
}

/// The first operators between space and batch have square blocks, given by an attribute.
pub(super) fn with_square_blocks(op: &mut Operator, ours: impl Op) -> Wires {
    let ([x, margins], side) = (op.first()?, op.node.count("block_size")? as i64);
    let block = op.integers(&[side, side]);
    op.single(ours, &[x, block, margins])
}

pub(super) fn with_depth_blocks<T: Op>(op: &mut Operator, ours: fn(usize) -> T) -> Wires {
    let side = op.node.count("block_size")?;
    channels_last(op, 0, |op, x| Ok(op.add(ours(side), &[x])))
}

/// The later versions of the diagonal operators take more inputs. Here they must ask for the main diagonal alone.
fn expect_main_diagonal(op: &Operator, offsets: usize) -> Result<()> {
    let is_main = op.inputs.len() <= offsets || op.fixed(offsets)?.integers()?.all(|offset| offset == 0);
    ensure!(is_main, Unsupported, "other diagonals than the main one");
    Ok(())
}

pub(super) fn diagonal_matrices(op: &mut Operator) -> Wires {
    expect_main_diagonal(op, 1)?;
    let plain = op.inputs.len() == 1
        || (op.fixed(2)?.integer()?, op.fixed(3)?.integer()?) == (-1, -1)
            && op.fixed(4)?.bytes().iter().all(|&byte| byte == 0);
    ensure!(plain, Unsupported, "a given size or padding value");
    op.reordered(SetDiagonal, &[0], 1)
}

pub(super) fn set_diagonals(op: &mut Operator) -> Wires {
    expect_main_diagonal(op, 2)?;
    op.reordered(SetDiagonal, &[1, 0], 1)
}

pub(super) fn get_diagonals(op: &mut Operator) -> Wires {
    expect_main_diagonal(op, 1)?;
    op.reordered(GetDiagonal, &[0], 1)
}

/// A tensor of shape `s` on the diagonal of one of shape `s + s`.
pub(super) fn diagonal_tensor(op: &mut Operator) -> Wires {
    let x = op.input(0)?;
    let (shape, flat) = (op.add(Measure::Shape(DType::I64), &[x]), op.reshape(x, &[-1]));
    let inputs = [op.add(SetDiagonal, &[flat]), op.concat(&[shape, shape], 0)];
    op.single(Reshape, &inputs)
}

pub(super) fn diagonal_of_tensor(op: &mut Operator) -> Wires {
    let (x, first_axis) = (op.input(0)?, op.integer(0));
    let shape = op.add(Measure::Shape(DType::I64), &[x]);
    let half = op.add_many(Split { parts: 2 }, &[shape, first_axis], 2)[0];
    let side = op.reduce(Reduction::Product, half, &[0]);
    let square = op.concat(&[side, side], 0);
    let matrix = op.add(Reshape, &[x, square]);
    let diagonal = op.add(GetDiagonal, &[matrix]);
    op.single(Reshape, &[diagonal, half])
}

pub(super) fn reverse_sequence(op: &mut Operator) -> Wires {
    op.direct(ReverseSequence { time_axis: op.node.int("seq_dim", 0), batch_axis: op.node.int("batch_dim", 0) })
}
