//! Operators that reorder or repeat elements.

use super::Sliding;
use super::concat::{concat, split};
use super::pad::pad;
use super::prelude::*;

/// `(x, order)`
pub(crate) struct Transpose;

impl Op for Transpose {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, order] = inputs.first()?;
        let order = order.list()?;
        let complete = order.len() == x.rank() && !axis_mask(&order, x.rank())?.contains(&false);
        ensure!(complete, "{order:?} is not an order of {} axes", x.rank());
        one(transpose(cx, x, &order.iter().map(|&at| axis(at, x.rank())).collect::<Result<Shape>>()?)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(crate) fn transpose(cx: &Context, x: &Tensor, order: &[usize]) -> Result<Tensor> {
    let view = Layout::dense(x.shape()).permute(order);
    let walk = Walk::new(&view, &Layout::dense(&view.shape));
    let (rows, run) = (walk.rows, walk.run);
    if rows.steps[0] != 1 || rows.len.min(run.len) < 8 {
        return view.read(&cx.arena, x);
    }
    match x.dtype().size() {
        1 => transpose_blocks::<u8>(cx, x, &view.shape, walk),
        4 => transpose_blocks::<f32>(cx, x, &view.shape, walk),
        _ => view.read(&cx.arena, x),
    }
}

/// For a walk whose rows are neighbours in `x`, which has elements of the size of `T`.
fn transpose_blocks<T: Element>(cx: &Context, x: &Tensor, shape: &[usize], walk: Walk) -> Result<Tensor> {
    let (cpu, size, from_step) = (cx.kernels.cpu(), [walk.run.len, walk.rows.len], walk.run.steps[0] as usize);
    cx.arena.rearrange(&[x], x.dtype(), shape, move |x, y: &mut [T]| {
        let mut outcome = Ok(());
        walk.blocks(&mut |[from, to]| {
            let block = kernels::transpose(cpu, size, &x.get(0)[from..], from_step, &mut y[to..], size[0]);
            outcome = std::mem::replace(&mut outcome, Ok(())).and(block);
        });
        Ok(outcome?)
    })
}

/// `(x, axes)`
pub(crate) struct Reverse;

impl Op for Reverse {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, axes] = inputs.first()?;
        let mut view = Layout::dense(x.shape());
        for (axis, reversed) in axis_mask(&axes.list()?, x.rank())?.into_iter().enumerate() {
            if reversed {
                view = backwards(view, axis, x.shape()[axis]);
            }
        }
        one(view.read(&cx.arena, x)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// The first `len` positions of an axis, last first.
fn backwards(view: Layout, axis: usize, len: usize) -> Layout {
    view.narrow(axis, len.saturating_sub(1), len, -1)
}

/// `(x, lengths)`: reverses the start of each sequence in a batch.
pub(crate) struct ReverseSequence {
    pub time_axis: i64,
    pub batch_axis: i64,
}

impl Op for ReverseSequence {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, lengths] = inputs.first()?;
        let (time, batch) = (axis(self.time_axis, x.rank())?, axis(self.batch_axis, x.rank())?);
        ensure!(time != batch, "axis {time} cannot be both time and batch");
        lengths.expect_shape(&[x.shape()[batch]])?;
        let mut y = cx.arena.copy(x.dtype(), x.shape(), x.bytes())?;
        for (item, len) in lengths.integers()?.enumerate() {
            let (len, sequence) =
                (index(len, x.shape()[time] + 1)?, Layout::dense(x.shape()).narrow(batch, item, 1, 1));
            backwards(sequence.clone(), time, len).copy(x, &sequence.narrow(time, 0, len, 1), &mut y)?;
        }
        one(y)
    }
}

/// `(x, repeats)`
pub(crate) struct Tile;

impl Op for Tile {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, repeats] = inputs.first()?;
        let (repeats, dense) = (repeats.to_shape()?, Layout::dense(x.shape()));
        ensure!(repeats.len() == x.rank(), "{repeats:?} does not give one count for each of {} axes", x.rank());
        let view = Layout {
            offset: 0,
            shape: repeats.iter().zip(x.shape()).flat_map(|(&times, &len)| [times, len]).collect(),
            strides: dense.strides.iter().flat_map(|&stride| [0, stride]).collect(),
        };
        let tiled = view.read(&cx.arena, x)?;
        one(tiled.reshape(&repeats.iter().zip(x.shape()).map(|(times, len)| times * len).collect::<Shape>())?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// Moves square blocks of this side from height and width into the channels.
pub(crate) struct SpaceToDepth(pub usize);

impl Op for SpaceToDepth {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, side) = (inputs.get(0)?, self.0);
        let [batch, height, width, channels] = x.dims()?;
        ensure!(side > 0 && height % side == 0 && width % side == 0, "block size {side} does not divide the image");
        let blocks = x.clone().reshape(&[batch, height / side, side, width / side, side, channels])?;
        let moved = transpose(cx, &blocks, &[0, 1, 3, 2, 4, 5])?;
        one(moved.reshape(&[batch, height / side, width / side, side * side * channels])?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(crate) struct DepthToSpace(pub usize);

impl Op for DepthToSpace {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, side) = (inputs.get(0)?, self.0);
        let ([batch, height, width, channels], area) = (x.dims()?, volume(&[side, side])?);
        ensure!(area > 0 && channels % area == 0, "blocks of {side} by {side} do not divide the channels");
        let blocks = x.clone().reshape(&[batch, height, width, side, side, channels / area])?;
        let moved = transpose(cx, &blocks, &[0, 1, 3, 2, 4, 5])?;
        one(moved.reshape(&[batch, height * side, width * side, channels / area])?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// The block sides of the spatial axes, and the margins of all axes.
fn blocks_and_margins(x: &Tensor, block: &Tensor, margins: &Tensor) -> Result<(Shape, TVec<[usize; 2]>)> {
    let (block, listed) = (block.to_shape()?, margins.list()?);
    ensure!(block.len() < x.rank() && !block.contains(&0), "block shape {block:?} does not suit {x:?}");
    ensure!(listed.len() == 2 * block.len(), "block shape {block:?} needs two margins an axis, got {listed:?}");
    let mut margins = TVec::from_elem([0; 2], x.rank());
    for (margin, pair) in margins[1..].iter_mut().zip(listed.chunks_exact(2)) {
        *margin = [size(pair[0])?, size(pair[1])?];
    }
    Ok((block, margins))
}

/// `(x, block shape, paddings, value?)`
pub(crate) struct SpaceToBatch;

impl Op for SpaceToBatch {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, block, paddings] = inputs.first()?;
        let (block, margins) = blocks_and_margins(x, block, paddings)?;
        let x = pad(cx, x, &margins, inputs.optional(3))?;
        let (spatial, mut shape) = (block.len(), Shape::from(x.shape()));
        let mut split = tvec![shape[0]];
        for (len, &side) in shape[1..].iter_mut().zip(&block) {
            ensure!(*len % side == 0, "block shape {block:?} does not divide the padded {x:?}");
            *len /= side;
            split.extend([*len, side]);
        }
        split.push(shape[spatial + 1..].iter().product());
        let (within, across) = ((1..=spatial).map(|at| 2 * at), (1..=spatial).map(|at| 2 * at - 1));
        let order: Shape = within.chain([0]).chain(across).chain([2 * spatial + 1]).collect();
        let moved = transpose(cx, &x.reshape(&split)?, &order)?;
        shape[0] *= volume(&block)?;
        one(moved.reshape(&shape)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// `(x, block shape, crops)`
pub(crate) struct BatchToSpace;

impl Op for BatchToSpace {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, block, crops] = inputs.first()?;
        let (block, crops) = blocks_and_margins(x, block, crops)?;
        let (spatial, area, mut shape) = (block.len(), volume(&block)?, Shape::from(x.shape()));
        ensure!(shape[0] % area == 0, "block shape {block:?} does not divide the batch");
        shape[0] /= area;
        let split = joined(&[&block, &shape[..=spatial], &[shape[spatial + 1..].iter().product()]]);
        let pairs = (0..spatial).flat_map(|at| [spatial + 1 + at, at]);
        let order: Shape = [spatial].into_iter().chain(pairs).chain([2 * spatial + 1]).collect();
        let moved = transpose(cx, &x.clone().reshape(&split)?, &order)?;
        shape[1..].iter_mut().zip(&block).for_each(|(len, side)| *len *= side);
        let mut view = Layout::dense(&shape);
        for (axis, (&len, [before, after])) in shape.iter().zip(crops).enumerate() {
            ensure!(before + after <= len, "crops of {before} and {after} are more than the length {len}");
            view = view.narrow(axis, before, len - before - after, 1);
        }
        one(view.read(&cx.arena, &moved)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// `(x, shifts, axes)`: what is pushed off the end of an axis comes back at its start.
pub(crate) struct Roll;

impl Op for Roll {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, shifts, axes] = inputs.first()?;
        shifts.expect_shape(axes.shape())?;
        let mut x = x.clone();
        for (shift, along) in shifts.list()?.into_iter().zip(axes.list()?) {
            let along = axis(along, x.rank())?;
            let len = x.shape()[along];
            let shift = shift.rem_euclid(len.max(1) as i64) as usize;
            let parts = split(cx, &x, along, &[len - shift, shift])?.collect::<Result<TVec<_>>>()?;
            x = concat(cx, &[&parts[1], &parts[0]], along as i64)?;
        }
        one(x)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// Lays each window of an image out in the channels.
pub(crate) struct Patches {
    pub size: [usize; 2],
    pub sliding: Sliding,
}

impl Op for Patches {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (x, Self { size, sliding }) = (inputs.get(0)?, self);
        let [batch, height, width, channels] = x.dims()?;
        let (counts, before) = sliding.place([height, width], *size)?;
        let [rows, columns] = [(0, height), (1, width)].map(|(axis, len)| {
            let reach =
                counts[axis].saturating_sub(1) * sliding.stride[axis] + (size[axis] - 1) * sliding.dilation[axis] + 1;
            [before[axis], reach.saturating_sub(before[axis] + len)]
        });
        let x = pad(cx, x, &[[0; 2], rows, columns, [0; 2]], None)?;
        let mut view = Layout::dense(x.shape());
        for axis in [1, 0] {
            view.shape.insert(3, size[axis]);
            view.strides.insert(3, view.strides[1 + axis]);
            view = view.narrow(3, 0, size[axis], sliding.dilation[axis] as isize);
            view = view.narrow(1 + axis, 0, counts[axis], sliding.stride[axis] as isize);
        }
        one(view.read(&cx.arena, &x)?.reshape(&[batch, counts[0], counts[1], size[0] * size[1] * channels])?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}
