//! Operators that cut a box out of a tensor, or write one into it.

use super::cast::cast;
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

    fn is_traceable(&self) -> bool {
        true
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

    fn is_traceable(&self) -> bool {
        true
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
        let (from, to) = (Layout::dense(rows.shape()), Layout::dense(x.shape()).narrow(0, start, end - start, 1));
        let x = inputs.take_tensor(0)?;
        one(from.write(&cx.arena, inputs.get(3)?, &to, x)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }

    fn overwrites_input(&self) -> bool {
        true
    }
}

/// `(x, begin, end, strides, update)`: NumPy's `x[...] = update`, on a copy.
pub(crate) struct StridedUpdate(pub StridedSlice);

impl Op for StridedUpdate {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let y = inputs.take_tensor(0)?;
        let (view, shape) = self.0.select(y.shape(), [inputs.get(1)?, inputs.get(2)?, inputs.get(3)?])?;
        let update = super::generate::broadcast_to(cx, inputs.get(4)?, &shape)?;
        one(Layout::dense(&view.shape).write(&cx.arena, &update, &view, y)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }

    fn overwrites_input(&self) -> bool {
        true
    }
}

/// `(x, update, begin)`; the box is moved back as far as it takes to fit.
pub(crate) struct UpdateSlice;

impl Op for UpdateSlice {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let (y, update) = (inputs.take_tensor(0)?, inputs.get(1)?);
        let begin = cast(cx, inputs.get(2)?, DType::I64)?;
        let fits = update.shape().iter().zip(y.shape()).all(|(part, whole)| part <= whole);
        ensure!(fits && update.rank() == y.rank() && begin.len() == y.rank(), "the update does not fit in {y:?}");
        update.expect_type(y.dtype())?;
        let (whole, size) = (Layout::dense(y.shape()), y.dtype().size());
        let room: Shape = y.shape().iter().zip(update.shape()).map(|(whole, part)| whole - part).collect();
        let walk = Walk::new(&Layout::dense(update.shape()), &Layout { shape: update.shape().into(), ..whole.clone() });
        // The position is data, as a decoder's is, so it moves the box but does not make another schedule.
        one(cx.arena.update(y, &[update, &begin], move |x, y: &mut [u8]| {
            let axes = x.get::<i64>(1).iter().zip(&room).zip(&whole.strides);
            let offset: isize = axes.map(|((&at, &room), stride)| at.clamp(0, room as i64) as isize * stride).sum();
            walk.copy(size, x.bytes(0), y.get_mut(offset as usize * size..).unwrap_or_default());
            Ok(())
        })?)
    }

    fn is_traceable(&self) -> bool {
        true
    }

    fn overwrites_input(&self) -> bool {
        true
    }
}
