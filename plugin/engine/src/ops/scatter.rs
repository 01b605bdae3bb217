//! Writing elements by index.

use super::binary::{Binary, binary};
use super::cast::cast;
use super::combine::Combine;
use super::gather::{BadIndex, Slices};
use super::generate::{broadcast_to, filled_with};
use super::prelude::*;
use super::reduce::Reduction;
use super::shape::expand;

/// `(x, indices, updates)`: `x` with the updates folded into some of its slices, in order. A scalar updates them all.
pub(crate) struct Scatter(pub Combine, pub BadIndex);

impl Op for Scatter {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let y = inputs.take_unshared(cx, 0)?;
        one(self.apply(cx, y, inputs.get(1)?, inputs.get(2)?)?)
    }
}

impl Scatter {
    const REPLACE: Self = Self(Combine::Replace, BadIndex::Fail);

    fn apply(&self, cx: &Context, mut y: Tensor, picks: &Tensor, updates: &Tensor) -> Result<Tensor> {
        let shape = Shape::from(y.shape());
        let slices = Slices::new(&shape, picks, self.1)?;
        let updates = if updates.rank() == 0 { &broadcast_to(cx, updates, &slices.shape)? } else { updates };
        updates.expect_shape(&slices.shape)?;
        fold_at(cx, self.0, &mut y, slices.len, slices.positions()?, updates)?;
        Ok(y)
    }
}

/// Folds each row of `len` updates into the row of `y` that it has a place for. The places are checked already.
fn fold_at(
    cx: &Context,
    how: Combine,
    y: &mut Tensor,
    len: usize,
    places: impl Iterator<Item = Result<Option<usize>>>,
    updates: &Tensor,
) -> Result<()> {
    updates.expect_type(y.dtype())?;
    let (fold, row, mut meter) = (how.fold(y.dtype())?, len * y.dtype().size(), Meter::new(cx));
    let target = y.bytes_mut()?;
    for (update, place) in updates.bytes().chunks_exact(row.max(1)).zip(places) {
        if let Some(place) = place? {
            fold(&mut target[place * row..][..row], update);
        }
        meter.spend(len)?;
    }
    Ok(())
}

/// `(indices, updates, shape)`: the sum of the updates at their places, and zero elsewhere.
pub(crate) struct ScatterIntoZeros(pub BadIndex);

impl Op for ScatterIntoZeros {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [picks, updates, shape] = inputs.first()?;
        let zeros = cx.arena.zeros(updates.dtype(), &shape.to_shape()?)?;
        one(Scatter(Combine::Add, self.0).apply(cx, zeros, picks, updates)?)
    }
}

/// `(indices, shape, values, default)`
pub(crate) struct SparseToDense;

impl Op for SparseToDense {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [picks, shape, values, default] = inputs.first()?;
        let picks = if picks.rank() < 2 { picks.clone().reshape(&[picks.len(), 1])? } else { picks.clone() };
        let values = broadcast_to(cx, values, &picks.shape()[..1])?;
        one(Scatter::REPLACE.apply(cx, filled_with(cx, default, &shape.to_shape()?)?, &picks, &values)?)
    }
}

/// One more than the largest index.
fn extent(cx: &Context, indices: &Tensor) -> Result<usize> {
    let mut meter = Meter::new(cx);
    size(indices.integers()?.try_fold(0, |extent, at| meter.spend(1).map(|()| at.saturating_add(1).max(extent)))?)
}

/// `(x, segment ids, count?)`: reduces the rows that share an id. Rows with a negative id are dropped.
///
/// Without a count the ids are sorted, and the extreme of a segment with no rows is zero.
pub(crate) struct Segments {
    pub how: Reduction,
    /// Whether an extreme leaves NaN out, instead of becoming it.
    pub skip_nan: bool,
}

impl Op for Segments {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, ids] = inputs.first()?;
        ensure!(x.shape().starts_with(ids.shape()), "there must be one segment id for each row");
        let row = &x.shape()[ids.rank()..];
        let count = inputs.optional(2).map_or_else(|| extent(cx, ids), |count| size(count.integer()?))?;
        let places = ids.integers()?.map(|id| (id >= 0).then(|| index(id, count)).transpose());
        let is_sorted = inputs.optional(2).is_none();
        let mut y = filled_with(cx, &self.how.identity(cx, x.dtype(), !is_sorted)?, &joined(&[&[count], row]))?;
        let combine = match self.how.combine() {
            Combine::Min if self.skip_nan => Combine::MinSkippingNan,
            Combine::Max if self.skip_nan => Combine::MaxSkippingNan,
            other => other,
        };
        fold_at(cx, combine, &mut y, volume(row)?, places.clone(), x)?;
        if !is_sorted || matches!(self.how, Reduction::Sum | Reduction::Product) {
            return one(y);
        }
        let mut members = cx.arena.zeros(DType::I64, &joined(&[&[count], &Shape::from_elem(1, row.len())]))?;
        let (counts, mut meter) = (members.as_mut_slice::<i64>()?, Meter::new(cx));
        for place in places {
            place?.into_iter().for_each(|place| counts[place] += 1);
            meter.spend(1)?;
        }
        let row_bytes = y.bytes().len() / count.max(1);
        for (segment, members) in y.bytes_mut()?.chunks_exact_mut(row_bytes.max(1)).zip(counts) {
            if *members == 0 {
                segment.fill(0);
                *members = 1;
            }
        }
        if self.how == Reduction::Mean {
            y = binary(cx, Binary::Div, &y, &cast(cx, &members, y.dtype())?)?;
        }
        one(y)
    }
}

/// `(indices..., rows...)`: interleaves several tensors' rows into one.
pub(crate) struct Stitch;

impl Op for Stitch {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let tensors = inputs.rest(0)?;
        let (places @ [first_places, ..], parts @ [first, ..]) = tensors.split_at(tensors.len() / 2) else {
            bail!("there is nothing to stitch");
        };
        let count = places.iter().try_fold(0, |count, places| extent(cx, places).map(|own| own.max(count)))?;
        let row = first.shape().get(first_places.rank()..).unwrap_or_default();
        let mut y = cx.arena.zeros(first.dtype(), &joined(&[&[count], row]))?;
        for (places, part) in places.iter().zip(parts) {
            cx.check_deadline()?;
            y = Scatter::REPLACE.apply(cx, y, &expand(places, places.rank())?, part)?;
        }
        one(y)
    }
}

/// `(x, owners)`: deals the rows out among so many outputs.
pub(crate) struct Partition(pub usize);

impl Op for Partition {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, owners] = inputs.first()?;
        ensure!(x.shape().starts_with(owners.shape()), "there must be one partition number for each row");
        let (row, mut counts, mut meter) = (&x.shape()[owners.rank()..], vec![0; self.0], Meter::new(cx));
        for owner in owners.integers()? {
            counts[index(owner, self.0)?] += 1;
            meter.spend(1)?;
        }
        let parts = counts.iter().map(|&count| cx.arena.alloc(x.dtype(), &joined(&[&[count], row])));
        let (mut parts, row_bytes) = (parts.collect::<Result<Vec<_>>>()?, volume(row)? * x.dtype().size());
        // From the back, so that the counts serve as places.
        let owners = cast(cx, owners, DType::I64)?;
        for (source, &owner) in x.bytes().chunks_exact(row_bytes.max(1)).zip(owners.as_slice::<i64>()?).rev() {
            let owner = index(owner, self.0)?;
            counts[owner] -= 1;
            parts[owner].bytes_mut()?[counts[owner] * row_bytes..][..row_bytes].copy_from_slice(source);
            meter.spend(row_bytes)?;
        }
        Ok(parts.into_iter().map(Value::from).collect())
    }
}

/// `(values, size, weights)`: how often each number below the size occurs, or the sum of its weights if there are any.
pub(crate) struct Bincount {
    /// Whether each row of a matrix is counted apart.
    pub by_row: bool,
    /// One for each number that occurs at all.
    pub binary: bool,
}

impl Op for Bincount {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [values, bins, weights] = inputs.first()?;
        let bins = size(bins.integer()?)?;
        let (shape, row): (Shape, usize) = match (self.by_row, values.shape()) {
            (true, &[rows, len]) => (tvec![rows, bins], len),
            (true, [_, _, _, ..]) => bail!("only a vector or a matrix can be counted"),
            _ => (tvec![bins], values.len()),
        };
        let mut y = cx.arena.zeros(weights.dtype(), &shape)?;
        let weights = if weights.is_empty() || self.binary {
            &broadcast_to(cx, &cast(cx, &Tensor::scalar(1), y.dtype())?, values.shape())?
        } else {
            weights
        };
        ensure!(weights.len() == values.len(), "there must be one weight for each value, or none");
        let places = values.integers()?.enumerate().map(|(at, value)| {
            ensure!(value >= 0, "a negative value such as {value} cannot be counted");
            Ok((value < bins as i64).then(|| at / row * bins + value as usize))
        });
        fold_at(cx, if self.binary { Combine::Replace } else { Combine::Add }, &mut y, 1, places, weights)?;
        one(y)
    }
}
