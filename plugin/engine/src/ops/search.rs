//! Operators that find the positions of elements.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::cast::cast;
use super::prelude::*;
use super::shape::indices;

/// `(x, axis)`: the position of the first largest or smallest element.
pub(crate) struct ArgExtreme {
    pub largest: bool,
    pub dtype: DType,
}

impl Op for ArgExtreme {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, along] = inputs.first()?;
        let along = axis(along.integer()?, x.rank())?;
        let [_, len, inner] = x.around(along);
        ensure!(len > 0, "axis {along} is empty");
        let x = match x.dtype() {
            DType::Bool | DType::F16 => cast(cx, x, DType::F32)?,
            _ => x.clone(),
        };
        let shape = joined(&[&x.shape()[..along], &x.shape()[along + 1..]]);
        if let (true, 1, DType::F32 | DType::U8 | DType::I8, DType::I32 | DType::I64) =
            (self.largest, inner, x.dtype(), self.dtype)
        {
            let mut y = cx.arena.alloc(self.dtype, &shape)?;
            with_type!(x.dtype(), T in [f32, u8, i8] => with_type!(self.dtype, O in [i32, i64] => {
                kernels::argmax::<T, O>(&mut cx.kernels, len, x.as_slice()?, y.as_mut_slice()?)?
            }));
            return one(y);
        }
        let mut y = cx.arena.alloc(DType::I64, &shape)?;
        let wanted = if self.largest { Ordering::Greater } else { Ordering::Less };
        with_type!(x.dtype(), T => extremes(x.as_slice::<T>()?, [len, inner], wanted, y.as_mut_slice()?));
        one(cast(cx, &y, self.dtype)?)
    }
}

fn extremes<T: Element>(x: &[T], [len, inner]: [usize; 2], wanted: Ordering, positions: &mut [i64]) {
    for (at, position) in positions.iter_mut().enumerate() {
        let line = &x[at / inner * len * inner + at % inner..];
        let mut best = (0, line[0]);
        for (at, &value) in line.iter().step_by(inner).take(len).enumerate() {
            best = if value.partial_cmp(&best.1) == Some(wanted) { (at, value) } else { best };
        }
        *position = best.0 as i64;
    }
}

/// Sorts larger values first and NaN last, which is a total order.
pub(super) fn descending<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    b.partial_cmp(a).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// Leaves the `k` positions with the largest values, largest first, and of equal ones the earliest.
pub(super) fn keep_top<T: PartialOrd>(positions: &mut Vec<usize>, k: usize, value: impl Fn(usize) -> T) {
    let order = |a: &usize, b: &usize| descending(&value(*a), &value(*b)).then(a.cmp(b));
    if k < positions.len() {
        positions.select_nth_unstable_by(k, order);
        positions.truncate(k);
    }
    positions.sort_unstable_by(order);
}

/// `(x, k)` to `(values, indices)`, along the last axis.
pub(crate) struct TopK {
    pub index_type: DType,
}

impl Op for TopK {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, k] = inputs.first()?;
        let (len, k, width) = (x.depth()?, size(k.integer()?)?, x.dtype().size());
        ensure!(k <= len, "k = {k} is more than the {len} elements of the last axis");
        let shape = resized(x.shape(), x.rank() - 1, k);
        let (mut values, mut found) = (cx.arena.alloc(x.dtype(), &shape)?, cx.arena.alloc(DType::I64, &shape)?);
        if !values.is_empty() {
            let _working = cx.arena.reserve(len * size_of::<usize>())?;
            // One sort serves every type: f64 holds them all exactly, but for integers beyond 2^53.
            let (keys, mut top) = (cast(cx, x, DType::F64)?, Vec::new());
            let rows = keys.as_slice::<f64>()?.chunks_exact(len).zip(x.bytes().chunks_exact(len * width));
            let results =
                values.bytes_mut()?.chunks_exact_mut(k * width).zip(found.as_mut_slice()?.chunks_exact_mut(k));
            for ((keys, row), (values, found)) in rows.zip(results) {
                top.clear();
                top.extend(0..len);
                keep_top(&mut top, k, |at| keys[at]);
                for ((&at, value), found) in top.iter().zip(values.chunks_exact_mut(width)).zip(found) {
                    value.copy_from_slice(&row[at * width..][..width]);
                    *found = at as i64;
                }
            }
        }
        Ok(tvec![values.into(), cast(cx, &found, self.index_type)?.into()])
    }
}

/// The coordinates of the elements that are not zero, one to a row.
pub(crate) struct NonZero;

impl Op for NonZero {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = cast(cx, inputs.get(0)?, DType::Bool)?;
        let (strides, shape) = (Layout::dense(x.shape()).strides, x.shape());
        let found = x.bytes().iter().enumerate().filter(|(_, set)| **set != 0).map(|(at, _)| at);
        let coordinates = |at: usize| strides.iter().zip(shape).map(move |(&stride, len)| at / stride as usize % len);
        one(indices(cx, DType::I64, &[found.clone().count(), x.rank()], found.flat_map(coordinates))?)
    }
}

/// A vector to `(distinct values, their index for each element, counts)`, in order of first appearance.
pub(crate) struct Unique {
    pub index_type: DType,
}

impl Op for Unique {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        const BYTES_PER_ENTRY: usize = 96;
        let x = inputs.get(0)?;
        let [len] = x.dims()?;
        let _working = cx.arena.reserve(len * BYTES_PER_ENTRY)?;
        // Adding zero makes -0.0 and 0.0 the same bytes.
        let keys = match x.dtype() {
            DType::F32 => super::cast::map(cx, x, |value: f32| value + 0.0)?,
            DType::F64 => super::cast::map(cx, x, |value: f64| value + 0.0)?,
            _ => x.clone(),
        };
        let (mut seen, mut values, mut counts) = (HashMap::new(), Vec::new(), Vec::new());
        let width = x.dtype().size();
        let places = keys.bytes().chunks_exact(width).zip(x.bytes().chunks_exact(width)).map(|(key, value)| {
            let place = *seen.entry(key).or_insert_with(|| {
                values.extend_from_slice(value);
                counts.push(0);
                counts.len() - 1
            });
            counts[place] += 1;
            place
        });
        let places = indices(cx, self.index_type, &[len], places)?;
        let values = cx.arena.copy(x.dtype(), &[counts.len()], &values)?;
        Ok(tvec![values.into(), places.into(), indices(cx, self.index_type, &[counts.len()], counts)?.into()])
    }
}

/// `(sorted rows, values)`: where each value would go in its row. A single row serves all values.
pub(crate) struct SearchSorted {
    pub after_equals: bool,
    pub dtype: DType,
}

impl Op for SearchSorted {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [sorted, x] = inputs.first()?;
        let len = sorted.depth()?;
        let per_row = if sorted.rank() == 1 { x.len() } else { x.depth()? };
        ensure!(sorted.rank() == 1 || sorted.dims::<2>()?[0] == x.dims::<2>()?[0], "the numbers of rows differ");
        let (sorted, values) = (cast(cx, sorted, DType::F64)?, cast(cx, x, DType::F64)?);
        let sorted = sorted.as_slice::<f64>()?;
        let places = values.as_slice::<f64>()?.iter().enumerate().map(|(at, value)| {
            let row = &sorted[at / per_row * len..][..len];
            row.partition_point(|bound| if self.after_equals { bound <= value } else { bound < value })
        });
        one(indices(cx, self.dtype, x.shape(), places)?)
    }
}
