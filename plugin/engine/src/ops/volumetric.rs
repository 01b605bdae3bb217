//! Layers over depth, height and width (NDHWC), in terms of the two-dimensional ones.

use super::pad::pad;
use super::prelude::*;
use super::window::place;
use super::{Padding, Pool, Sliding};

/// How a filter moves along the depth axis.
#[derive(Clone, Copy)]
pub(crate) struct Depth {
    pub stride: usize,
    pub dilation: usize,
    pub same: bool,
}

/// `(x, weights)` to `(images, weights, [batch, depth])`, which a 2-D convolution takes from there: the slices that
/// each output depth sees are laid side by side in the channels. The weights come as DHWIO and leave as HWIO.
pub(crate) struct UnfoldDepth(pub Depth);

impl Op for UnfoldDepth {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([x, weights], Depth { stride, dilation, same }) = (inputs.first()?, self.0);
        let ([batch, depth, height, width, channels], [taps, rows, columns, _, outputs]) = (x.dims()?, weights.dims()?);
        let (count, before) = place(depth, [taps, stride, dilation], (!same).then_some([0; 2]))?;
        let after = (count.saturating_sub(1) * stride + (taps - 1) * dilation + 1).saturating_sub(before + depth);
        let x = pad(cx, x, &[[0; 2], [before, after], [0; 2], [0; 2], [0; 2]], None)?;
        let mut view = Layout::dense(x.shape());
        view.shape.insert(4, taps);
        view.strides.insert(4, view.strides[1] * if taps > 1 { dilation as isize } else { 0 });
        let images = view.narrow(1, 0, count, stride as isize).read(&cx.arena, &x)?;
        let weights = Layout::dense(weights.shape()).permute(&[1, 2, 0, 3, 4]).read(&cx.arena, weights)?;
        Ok(tvec![
            images.reshape(&[batch * count, height, width, taps * channels])?.into(),
            weights.reshape(&[rows, columns, taps * channels, outputs])?.into(),
            cx.arena.collect(&[2], [batch as i64, count as i64])?.into(),
        ])
    }
}

/// [`UnfoldDepth`] for a transposed convolution: `(x, weights, output shape)` to `(images, weights, [batch, depth],
/// the shape of the output's images)`. The weights come as DHWOI and leave as HWOI.
pub(crate) struct SpreadDepth(pub Depth);

impl Op for SpreadDepth {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([x, weights, wanted], Depth { stride, dilation, same }) = (inputs.first()?, self.0);
        let ([batch, depth, height, width, channels], [taps, rows, columns, outputs, _]) = (x.dims()?, weights.dims()?);
        let wanted = wanted.to_shape()?;
        let [_, count, ref plane @ ..] = wanted[..] else { bail!("{wanted:?} is not the shape of a volume") };
        let (_, before) = place(count, [taps, stride, dilation], (!same).then_some([0; 2]))?;
        let mut images = cx.arena.zeros(x.dtype(), &[batch, count, height, width, taps, channels])?;
        for tap in (0..taps).take_while(|_| !x.is_empty()) {
            cx.check_deadline()?;
            // Slice `i` reaches depth `i * stride + tap * dilation - before`, if the output has it.
            let first = before.saturating_sub(tap * dilation).div_ceil(stride);
            let start = first * stride + tap * dilation - before;
            let len = count.saturating_sub(start).div_ceil(stride).min(depth.saturating_sub(first));
            if len > 0 {
                let from = Layout::dense(&[batch, depth, height, width, 1, channels]).narrow(1, first, len, 1);
                let to = Layout::dense(images.shape()).narrow(1, start, len, stride as isize).narrow(4, tap, 1, 1);
                from.copy(x, &to, &mut images)?;
            }
        }
        let weights = Layout::dense(weights.shape()).permute(&[1, 2, 3, 0, 4]).read(&cx.arena, weights)?;
        let numbers = |values: &[usize]| cx.arena.collect(&[values.len()], values.iter().map(|&len| len as i64));
        Ok(tvec![
            images.reshape(&[batch * count, height, width, taps * channels])?.into(),
            weights.reshape(&[rows, columns, outputs, taps * channels])?.into(),
            numbers(&[batch, count])?.into(),
            numbers(&joined(&[&[batch * count], plane]))?.into(),
        ])
    }
}

/// `(images, [batch, depth])`: splits the first axis again.
pub(crate) struct FoldDepth;

impl Op for FoldDepth {
    fn eval(&self, _: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, leading] = inputs.first()?;
        one(x.clone().reshape(&joined(&[&leading.to_shape()?, &x.dims::<4>()?[1..]]))?)
    }
}

/// Pools height and width, then depth: both maximum and mean can be taken axis by axis.
pub(crate) struct Pool3d {
    pub plane: Pool,
    pub taps: usize,
    pub depth: Depth,
}

impl Op for Pool3d {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let [batch, depth, height, width, channels] = x.dims()?;
        let planes = self.plane.apply(cx, &x.clone().reshape(&[batch * depth, height, width, channels])?)?;
        let [_, rows, columns, _] = planes.dims()?;
        let padding = if self.depth.same { Padding::Same } else { Padding::VALID };
        let sliding = Sliding { stride: [self.depth.stride, 1], padding, ..Sliding::POINTWISE };
        let stacks = planes.reshape(&[batch, depth, rows * columns, channels])?;
        let y = Pool { size: [self.taps, 1], sliding, ..self.plane }.apply(cx, &stacks)?;
        let depth = y.shape()[1];
        one(y.reshape(&[batch, depth, rows, columns, channels])?)
    }
}
