//! Padding.

use super::generate::filled_with;
use super::prelude::*;

/// `(x, paddings, value?)`
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pad {
    Constant,
    /// Mirrors the inside, leaving the edge out.
    Reflect,
    /// Mirrors the inside, edge included.
    Symmetric,
}

impl Op for Pad {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, paddings] = inputs.first()?;
        let margins = margins(paddings)?;
        ensure!(margins.len() == x.rank(), "paddings {margins:?} do not suit {} axes", x.rank());
        one(match self {
            Self::Constant => pad(cx, x, &margins, inputs.optional(2))?,
            Self::Reflect => mirror(cx, x, &margins, 1)?,
            Self::Symmetric => mirror(cx, x, &margins, 0)?,
        })
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// The elements before and after each axis.
pub(crate) fn margins(paddings: &Tensor) -> Result<TVec<[usize; 2]>> {
    paddings.list()?.chunks_exact(2).map(|pair| Ok([size(pair[0])?, size(pair[1])?])).collect()
}

pub(super) fn pad(cx: &Context, x: &Tensor, margins: &[[usize; 2]], value: Option<&Tensor>) -> Result<Tensor> {
    let shape: Shape = x.shape().iter().zip(margins).map(|(len, [before, after])| before + len + after).collect();
    if shape.as_slice() == x.shape() {
        return Ok(x.clone());
    }
    volume(&shape)?;
    let value = value.map_or_else(|| Ok(Tensor::zero(x.dtype())), |value| value.clone().reshape(&[]))?;
    x.expect_type(value.dtype())?;
    let (axes, whole, size) = (x.shape().iter().zip(margins).enumerate(), Layout::dense(&shape), x.dtype().size());
    let inside = axes.fold(whole.clone(), |view, (axis, (&len, margin))| view.narrow(axis, margin[0], len, 1));
    let [fill, copy] = [(Layout::broadcast(&[], &shape)?, whole), (Layout::dense(x.shape()), inside)]
        .map(|(from, to)| Walk::new(&from, &to));
    cx.arena.rearrange(&[x, &value], x.dtype(), &shape, move |x, y: &mut [u8]| {
        match x.bytes(1) {
            zero if zero.iter().all(|&byte| byte == 0) => y.fill(0),
            value => fill.copy(size, value, y),
        }
        copy.copy(size, x.bytes(0), y);
        Ok(())
    })
}

fn mirror(cx: &Context, x: &Tensor, margins: &[[usize; 2]], skipped: usize) -> Result<Tensor> {
    let mut x = x.clone();
    for (axis, &[before, after]) in margins.iter().enumerate().filter(|(_, margin)| **margin != [0, 0]) {
        let len = x.shape()[axis];
        ensure!(before.max(after) + skipped <= len, "margins of {before} and {after} cannot mirror a length of {len}");
        let (shape, size) = (resized(x.shape(), axis, before + len + after), x.dtype().size());
        volume(&shape)?;
        let pieces = [
            ((before + skipped).max(1) - 1, before, -1, 0),
            (0, len, 1, before),
            (len - 1 - skipped, after, -1, before + len),
        ];
        let walks = pieces.map(|(start, count, step, at)| {
            let to = Layout::dense(&shape).narrow(axis, at, count, 1);
            Walk::new(&Layout::dense(x.shape()).narrow(axis, start, count, step), &to)
        });
        x = cx.arena.rearrange(&[&x], x.dtype(), &shape, move |x, y| {
            walks.iter().for_each(|walk| walk.copy(size, x.bytes(0), y));
            Ok(())
        })?;
    }
    Ok(x)
}

/// `(x, paddings?, crops?)`: pads the axes after the first with zeros, then crops them.
pub(crate) struct PadSpatial;

impl Op for PadSpatial {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let (mut kept, mut added) = (Layout::dense(x.shape()), TVec::from_elem([0; 2], x.rank()));
        let [paddings, crops] = [1, 2].map(|at| inputs.optional(at).map_or(Ok(TVec::new()), margins));
        let (paddings, crops) = (paddings?, crops?);
        for (axis, &len) in x.shape().iter().enumerate().skip(1) {
            let [padding, crop] = [&paddings, &crops].map(|margins| margins.get(axis - 1).copied().unwrap_or_default());
            let [before, after] = [0, 1].map(|side| crop[side].saturating_sub(padding[side]));
            ensure!(before + after <= len, "crops of {crop:?} are more than the length {len}");
            kept = kept.narrow(axis, before, len - before - after, 1);
            added[axis] = [0, 1].map(|side| padding[side].saturating_sub(crop[side]));
        }
        one(pad(cx, &kept.read(&cx.arena, x)?, &added, None)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// `(x, factors, value)`: spreads the elements `factors` apart, with the value between them.
pub(crate) struct Dilate;

impl Op for Dilate {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, factors, value] = inputs.first()?;
        let factors = factors.to_shape()?;
        ensure!(factors.len() == x.rank() && !factors.contains(&0), "{factors:?} is no positive factor for each axis");
        let spread = |(&len, &factor): (&usize, &usize)| len.saturating_mul(factor).saturating_sub(factor - 1);
        let mut y = filled_with(cx, value, &x.shape().iter().zip(&factors).map(spread).collect::<Shape>())?;
        let places = (0..x.rank())
            .fold(Layout::dense(y.shape()), |view, axis| view.narrow(axis, 0, x.shape()[axis], factors[axis] as isize));
        Layout::dense(x.shape()).copy(x, &places, &mut y)?;
        one(y)
    }
}
