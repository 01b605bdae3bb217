//! Reading elements by index. These read constants such as embedding tables in place, and check every index.

use super::cast::cast;
use super::prelude::*;

/// `(x, indices, axis)`. The first `batch_axes` axes of `x` and `indices` go together.
pub(crate) struct Gather {
    pub batch_axes: i64,
}

impl Op for Gather {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, picks, along] = inputs.first()?;
        let along = axis(along.integer()?, x.rank())?;
        if (along, self.batch_axes, picks.rank()) == (0, 0, 0) && !x.is_empty() && picks.is_known() {
            return one(x.row(index(picks.integer()?, x.shape()[0])?)?);
        }
        let batch_axes = if self.batch_axes < 0 { self.batch_axes + picks.rank() as i64 } else { self.batch_axes };
        let (batch, per_item) = picks.shape().split_at(index(batch_axes, along.min(picks.rank()) + 1)?);
        ensure!(x.shape().starts_with(batch), "the first {batch_axes} axes of the tensor and its indices differ");
        let shape = joined(&[&x.shape()[..along], per_item, &x.shape()[along + 1..]]);
        if volume(&shape)? == 0 {
            return one(cx.arena.alloc(x.dtype(), &shape)?);
        }
        ensure!(
            picks.dtype().is_integer() || picks.dtype() == DType::Bool,
            WrongType,
            "expected integers, got {picks:?}"
        );
        let ([outer, len, inner], picks) = (x.around(along), cast(cx, picks, DType::I64)?);
        let (count, blocks_per_item, run) = (volume(per_item)?, outer / volume(batch)?, inner * x.dtype().size());
        one(cx.compute(&[x, &picks], x.dtype(), &shape, move |meter, x, y: &mut [u8]| {
            for (block, target) in y.chunks_exact_mut(count * run).enumerate() {
                let (source, picks) = (&x.bytes(0)[block * len * run..], &x.get(1)[block / blocks_per_item * count..]);
                for (&pick, target) in picks.iter().zip(target.chunks_exact_mut(run)) {
                    target.copy_from_slice(&source[index(pick, len)? * run..][..run]);
                    meter.spend(inner)?;
                }
            }
            Ok(())
        })?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// What becomes of coordinates that lie outside their tensor.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BadIndex {
    Fail,
    /// They read as zeros, and write nothing.
    Ignore,
    /// A negative one counts from the end, and any other fails.
    FromEnd,
}

/// `(x, indices)`. The last axis of `indices` holds coordinates in the first axes of `x`.
pub(crate) struct GatherNd(pub BadIndex);

impl Op for GatherNd {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, picks] = inputs.first()?;
        let slices = Slices::new(x.shape(), picks, self.0)?;
        let mut y = cx.arena.alloc(x.dtype(), &slices.shape)?;
        let (run, mut meter) = (slices.len * x.dtype().size(), Meter::new(cx));
        for (target, position) in y.bytes_mut()?.chunks_exact_mut(run.max(1)).zip(slices.positions()?) {
            match position? {
                Some(position) => target.copy_from_slice(&x.bytes()[position * run..][..run]),
                None => target.fill(0),
            }
            meter.spend(slices.len)?;
        }
        one(y)
    }
}

/// Indices along an axis, as a table of coordinates: along the other axes, those of the index itself.
pub(crate) struct Coordinates(pub i64);

impl Op for Coordinates {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let picks = cast(cx, inputs.get(0)?, DType::I64)?;
        let (along, shape) = (axis(self.0, picks.rank())?, Shape::from(picks.shape()));
        one(cx.compute(&[&picks], DType::I64, &joined(&[&shape, &[shape.len()]]), move |meter, x, y: &mut [i64]| {
            for (mut rest, (row, &pick)) in y.chunks_exact_mut(shape.len()).zip(x.get(0)).enumerate() {
                for (coordinate, len) in row.iter_mut().zip(&shape).rev() {
                    (*coordinate, rest) = ((rest % len) as i64, rest / len);
                }
                row[along] = pick;
                meter.spend(shape.len())?;
            }
            Ok(())
        })?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

/// The slices of a tensor that a table of coordinates picks.
pub(super) struct Slices<'a> {
    indexed: &'a [usize],
    picks: &'a Tensor,
    bad_index: BadIndex,
    /// Of all the slices together.
    pub shape: Shape,
    /// Elements in each.
    pub len: usize,
}

impl<'a> Slices<'a> {
    pub fn new(shape: &'a [usize], picks: &'a Tensor, bad_index: BadIndex) -> Result<Self> {
        let Some((indexed, slice)) = shape.split_at_checked(picks.depth()?) else {
            bail!("{picks:?} holds more coordinates than shape {shape:?} has axes");
        };
        let shape = joined(&[&picks.shape()[..picks.rank() - 1], slice]);
        Ok(Self { indexed, picks, bad_index, shape, len: slice.iter().product() })
    }

    /// Where each slice lies, counted in slices. One that is ignored lies nowhere.
    pub fn positions(&self) -> Result<impl Iterator<Item = Result<Option<usize>>>> {
        let mut coordinates = self.picks.integers()?;
        let count: usize = self.picks.shape()[..self.picks.rank() - 1].iter().product();
        Ok((0..count).map(move |_| {
            let mut position = Some(0);
            for (&len, at) in self.indexed.iter().zip(&mut coordinates) {
                let at = if self.bad_index == BadIndex::FromEnd && at < 0 { at + len as i64 } else { at };
                let is_ignored = self.bad_index == BadIndex::Ignore && !(0..len as i64).contains(&at);
                let at = if is_ignored { None } else { Some(index(at, len)?) };
                position = position.zip(at).map(|(position, at)| position * len + at);
            }
            Ok(position)
        }))
    }
}

/// `(condition, a, b)`
#[derive(Clone, Copy)]
pub(crate) enum Select {
    /// All three broadcast together.
    Broadcast,
    /// As above, but a vector of conditions goes with the first axis.
    ByRow,
}

impl Op for Select {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [condition, a, b] = inputs.first()?;
        condition.expect_type(DType::Bool)?;
        let is_one_flag = condition.is_known() && condition.len() == 1 && condition.rank() <= a.rank();
        if is_one_flag && (a.dtype(), a.shape()) == (b.dtype(), b.shape()) {
            return one(if condition.bytes()[0] != 0 { a } else { b }.clone());
        }
        let mut conditions = Shape::from(condition.shape());
        if let (Self::ByRow, 1, 2..) = (self, condition.rank(), a.rank()) {
            conditions.resize(a.rank(), 1);
        }
        let shape = broadcast(&conditions, &broadcast(a.shape(), b.shape())?)?;
        let others = super::generate::broadcast_to(cx, b, &shape)?;
        a.expect_type(b.dtype())?;
        let walk = Walk::new(&Layout::broadcast(&conditions, &shape)?, &Layout::broadcast(a.shape(), &shape)?);
        let overwrite = match a.dtype().size() {
            1 => overwrite::<u8>,
            2 => overwrite::<u16>,
            4 => overwrite::<u32>,
            _ => overwrite::<u64>,
        };
        one(cx.arena.update(others, &[condition, a], move |x, y| {
            overwrite(&walk, x.bytes(0), x.bytes(1), y);
            Ok(())
        })?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

fn overwrite<T: Element>(walk: &Walk, condition: &[u8], source: &[u8], target: &mut [u8]) {
    let source: &[T] = bytemuck::cast_slice(source);
    let mut runs = bytemuck::cast_slice_mut::<u8, T>(target).chunks_exact_mut(walk.run.len.max(1));
    walk.blocks(&mut |block| {
        for (row, run) in (0..walk.rows.len).zip(&mut runs) {
            let start = walk.rows.at(block, row);
            if walk.run.steps == [1, 1] {
                let choices = condition[start[0]..].iter().zip(&source[start[1]..]);
                run.iter_mut()
                    .zip(choices)
                    .for_each(|(y, (&flag, &x))| *y = std::hint::select_unpredictable(flag != 0, x, *y));
                continue;
            }
            for (turn, y) in run.iter_mut().enumerate() {
                let [flag, from] = walk.run.at(start, turn);
                *y = if condition[flag] != 0 { source[from] } else { *y };
            }
        }
    });
}
