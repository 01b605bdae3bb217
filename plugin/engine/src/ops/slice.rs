//! Operators that cut a box out of a tensor, or write one into it.

use std::sync::OnceLock;

use super::concat::concat;
use super::prelude::*;

/// `(x, begin, sizes)`; a size of -1 reaches the end.
pub(crate) struct Slice;

impl Op for Slice {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, begin, sizes] = inputs.first()?;
        let (begin, sizes) = (begin.list()?, sizes.list()?);
        let misfit = || error!("a slice of {sizes:?} at {begin:?} does not fit");
        if begin.len() != x.rank() || sizes.len() != x.rank() {
            return Err(misfit());
        }
        let mut view = Layout::dense(x.shape());
        for (axis, &len) in x.shape().iter().enumerate() {
            let start = index(begin[axis], len + 1).map_err(|_| misfit())?;
            let count = if sizes[axis] == -1 { Ok(len - start) } else { index(sizes[axis], len - start + 1) };
            view = view.narrow(axis, start, count.map_err(|_| misfit())?, 1);
        }
        one(view.read(&cx.arena, x)?)
    }
}

/// `(x, begin, end, strides)`: NumPy's `x[...]`. Each mask has one bit for each entry of `begin`.
#[derive(Clone, Copy, Default)]
pub(crate) struct StridedSlice {
    pub begin_mask: i64,
    pub end_mask: i64,
    pub ellipsis_mask: i64,
    pub new_axis_mask: i64,
    pub shrink_mask: i64,
    /// Whether `end` counts from `begin`.
    pub end_is_offset: bool,
}

impl StridedSlice {
    /// The selected elements, and the shape that they are given.
    pub(crate) fn select(&self, shape: &[usize], [begin, end, strides]: [&Tensor; 3]) -> Result<(Layout, Shape)> {
        let (begin, end, strides) = (begin.list()?, end.list()?, strides.list()?);
        let entries = begin.len();
        ensure!(
            end.len() == entries && strides.len() == entries,
            "{begin:?}, {end:?} and {strides:?} differ in length"
        );
        let has = |mask: i64, entry: usize| mask >> entry & 1 == 1;
        let cuts_an_axis = |&entry: &usize| !has(self.ellipsis_mask | self.new_axis_mask, entry);
        let Some(mut elided) = shape.len().checked_sub((0..entries).filter(cuts_an_axis).count()) else {
            bail!("{begin:?} indexes more than the {} axes that exist", shape.len());
        };
        let (mut view, mut result, mut axis) = (Layout::dense(shape), Shape::new(), 0);
        for entry in 0..entries {
            if has(self.ellipsis_mask, entry) {
                result.extend_from_slice(&shape[axis..axis + elided]);
                axis += std::mem::take(&mut elided);
                continue;
            }
            if has(self.new_axis_mask, entry) {
                result.push(1);
                continue;
            }
            let (len, step) = (shape[axis] as i64, strides[entry]);
            ensure!(step != 0, "a stride cannot be zero");
            let from_start = |at: i64| if at < 0 { at + len } else { at };
            if has(self.shrink_mask, entry) {
                let at = if has(self.begin_mask, entry) { 0 } else { from_start(begin[entry]) };
                view = view.narrow(axis, index(at, shape[axis])?, 1, 1);
            } else {
                let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
                let bounded = |at: i64| from_start(at).clamp(first.min(last), first.max(last));
                let start = if has(self.begin_mask, entry) { first } else { bounded(begin[entry]) };
                let end = if self.end_is_offset { start.saturating_add(end[entry]) } else { end[entry] };
                let stop = if has(self.end_mask, entry) { last } else { bounded(end) };
                let count = (((stop - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
                view = view.narrow(axis, start.max(0) as usize, count, step as isize);
                result.push(count);
            }
            axis += 1;
        }
        result.extend_from_slice(&shape[axis..]);
        Ok((view, result))
    }
}

impl Op for StridedSlice {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, begin, end, strides] = inputs.first()?;
        let (view, shape) = self.select(x.shape(), [begin, end, strides])?;
        one(view.read(&cx.arena, x)?.reshape(&shape)?)
    }
}

/// A [`StridedSlice`] with constant bounds, which remembers what they select from the first shape that it meets.
pub(crate) struct FixedSlice {
    slice: StridedSlice,
    known: OnceLock<(Shape, Layout, Shape)>,
}

impl FixedSlice {
    pub fn new(slice: StridedSlice) -> Self {
        Self { slice, known: OnceLock::new() }
    }
}

impl Op for FixedSlice {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        match self.known.get() {
            Some((from, view, shape)) if **from == *x.shape() => {
                return one(view.read(&cx.arena, x)?.reshape(shape)?);
            }
            Some(_) => {}
            None => {
                let (view, shape) = self.slice.select(x.shape(), [inputs.get(1)?, inputs.get(2)?, inputs.get(3)?])?;
                self.known.get_or_init(|| (x.shape().into(), view, shape));
            }
        }
        self.slice.eval(cx, inputs)
    }
}

/// `(x, start, end, rows)`: `x[:start]`, the rows, then `x[end:]`. A start of -1 reaches the end.
pub(crate) struct Splice;

impl Op for Splice {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, start, end, rows] = inputs.first()?;
        let Some((&len, item)) = x.shape().split_first() else { bail!("a scalar has no rows") };
        let (start, end) = (start.integer()?, index(end.integer()?, len + 1)?);
        let (start, item_len) = (if start == -1 { len } else { index(start, len + 1)? }, volume(item)?);
        if start > end || rows.dtype() != x.dtype() || rows.shape().split_first() != Some((&(end - start), item)) {
            let part = |from: usize, to: usize| x.part(from * item_len, &resized(x.shape(), 0, to - from));
            return one(concat(cx, &[&part(0, start)?, rows, &part(end, len)?], 0)?);
        }
        let mut y = inputs.take_unshared(cx, 0)?;
        let (rows, at) = (inputs.get(3)?.bytes(), start * item_len * y.dtype().size());
        y.bytes_mut()?[at..][..rows.len()].copy_from_slice(rows);
        one(y)
    }
}

/// `(x, begin, end, strides, update)`: NumPy's `x[...] = update`, on a copy.
pub(crate) struct StridedUpdate(pub StridedSlice);

impl Op for StridedUpdate {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let mut y = inputs.take_unshared(cx, 0)?;
        let (view, shape) = self.0.select(y.shape(), [inputs.get(1)?, inputs.get(2)?, inputs.get(3)?])?;
        let update = super::generate::broadcast_to(cx, inputs.get(4)?, &shape)?;
        Layout::dense(&view.shape).copy(&update, &view, &mut y)?;
        one(y)
    }
}

/// `(x, update, begin)`; the box is moved back as far as it takes to fit.
pub(crate) struct UpdateSlice;

impl Op for UpdateSlice {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let mut y = inputs.take_unshared(cx, 0)?;
        let (update, begin) = (inputs.get(1)?, inputs.get(2)?.list()?);
        let fits = update.shape().iter().zip(y.shape()).all(|(part, whole)| part <= whole);
        ensure!(fits && update.rank() == y.rank() && begin.len() == y.rank(), "the update does not fit in {y:?}");
        let mut view = Layout::dense(y.shape());
        for (axis, &len) in update.shape().iter().enumerate() {
            view = view.narrow(axis, begin[axis].clamp(0, (y.shape()[axis] - len) as i64) as usize, len, 1);
        }
        Layout::dense(update.shape()).copy(update, &view, &mut y)?;
        one(y)
    }
}
