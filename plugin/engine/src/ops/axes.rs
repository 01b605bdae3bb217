//! Checks on the axes and indices that a model asks for.

use super::prelude::*;
use crate::tensor::owned;

/// An axis of a tensor with `rank` axes; a negative one counts from the end.
pub(crate) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(resolved).ok().filter(|&at| at < rank).ok_or_else(|| error!("there is no axis {axis} among {rank}"))
}

/// For each of `rank` axes, whether the list names it.
pub(crate) fn axis_mask(axes: &[i64], rank: usize) -> Result<TVec<bool>> {
    let mut mask = TVec::from_elem(false, rank);
    for &named in axes {
        mask[axis(named, rank)?] = true;
    }
    Ok(mask)
}

/// A position among `len`.
pub(crate) fn index(index: i64, len: usize) -> Result<usize> {
    usize::try_from(index).ok().filter(|&at| at < len).ok_or_else(|| error!("index {index} is not in [0, {len})"))
}

/// The shape that two shapes broadcast to, by NumPy's rules.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = owned(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*len == other || *len == 1 || other == 1, "shapes {a:?} and {b:?} cannot be broadcast together");
        *len = if *len == 1 { other } else { *len };
    }
    volume(&shape).map(|_| shape)
}

/// The shapes one after the other.
pub(crate) fn joined(parts: &[&[usize]]) -> Shape {
    parts.iter().flat_map(|part| part.iter().copied()).collect()
}

/// The shape with one axis given another length.
pub(crate) fn resized(shape: &[usize], axis: usize, len: usize) -> Shape {
    let mut shape = owned(shape);
    shape[axis] = len;
    shape
}
