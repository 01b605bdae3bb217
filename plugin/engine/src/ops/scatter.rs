//! Writing elements by index.

use tract_core::ops::array::{ScatterNd as TractScatter, ScatterReduction};

use super::binary::{Binary, binary};
use super::gather::Slices;
use super::generate::{broadcast_to, filled_with};
use super::prelude::*;
use super::reduce::Reduction;
use super::shape::expand;
use super::{cast::cast, tract};

/// `(x, indices, updates)`: `x` with slices replaced, or with a reduction, combined.
pub(crate) struct Scatter(pub Option<Reduction>);

impl Op for Scatter {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, picks, updates] = inputs.first()?;
        one(scatter(cx, x, picks, updates, self.0)?)
    }
}

fn scatter(cx: &Context, x: &Tensor, picks: &Tensor, updates: &Tensor, how: Option<Reduction>) -> Result<Tensor> {
    let slices = Slices::new(x.shape(), picks)?;
    updates.expect_type(x.dtype())?;
    updates.expect_shape(&slices.shape)?;
    if updates.is_empty() {
        return Ok(x.clone());
    }
    // tract trusts its indices.
    slices.positions()?.try_for_each(|position| position.map(drop))?;
    let reduction = match how {
        None => ScatterReduction::None,
        Some(Reduction::Sum | Reduction::Mean) if x.dtype() != DType::Bool => ScatterReduction::Add,
        Some(Reduction::Product) => ScatterReduction::Mul,
        Some(Reduction::Min) => ScatterReduction::Min,
        Some(Reduction::Max) => ScatterReduction::Max,
        Some(_) => {
            let [x, updates] = [cast(cx, x, DType::U8)?, cast(cx, updates, DType::U8)?];
            return cast(cx, &scatter(cx, &x, picks, &updates, Some(Reduction::Max))?, DType::Bool);
        }
    };
    tract::run(cx, &TractScatter { reduction }, &[x, picks, updates])
}

/// `(indices, updates, shape)`: the sum of the updates at their places, and zero elsewhere.
pub(crate) struct ScatterIntoZeros;

impl Op for ScatterIntoZeros {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [picks, updates, shape] = inputs.first()?;
        let zeros = cx.arena.zeros(updates.dtype(), &shape.to_shape()?)?;
        one(scatter(cx, &zeros, picks, updates, Some(Reduction::Sum))?)
    }
}

/// `(indices, shape, values, default)`
pub(crate) struct SparseToDense;

impl Op for SparseToDense {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [picks, shape, values, default] = inputs.first()?;
        let picks = if picks.rank() < 2 { picks.clone().reshape(&[picks.len(), 1])? } else { picks.clone() };
        let values = broadcast_to(cx, values, &picks.shape()[..1])?;
        one(scatter(cx, &filled_with(cx, default, &shape.to_shape()?)?, &picks, &values, None)?)
    }
}

/// `(x, segment ids, count?)`: reduces the rows that share an id. Rows with a negative id are dropped.
///
/// Without a count the ids are sorted, and the extreme of a segment with no rows is zero.
pub(crate) struct Segments(pub Reduction);

impl Op for Segments {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, ids] = inputs.first()?;
        ensure!(x.shape().starts_with(ids.shape()), "there must be one segment id for each row");
        let row = &x.shape()[ids.rank()..];
        let count = match inputs.optional(2) {
            Some(count) => size(count.integer()?)?,
            None => size(ids.integers()?.max().map_or(0, |last| last.saturating_add(1)))?,
        };
        ids.integers()?.filter(|&id| id >= 0).try_for_each(|id| index(id, count).map(drop))?;
        // The dropped rows go to one more segment at the end.
        let places =
            cx.arena.collect(&[ids.len()], ids.integers()?.map(|id| if id < 0 { count as i64 } else { id }))?;
        let identity = self.0.identity(cx, x.dtype(), true)?;
        let start = filled_with(cx, &identity, &joined(&[&[count + 1], row]))?;
        let rows = x.clone().reshape(&joined(&[&[ids.len()], row]))?;
        let reduced = scatter(cx, &start, &expand(&places, 1)?, &rows, Some(self.0))?;
        let mut y = cx.arena.unshare(reduced.part(0, &joined(&[&[count], row]))?)?;
        if inputs.optional(2).is_some() || self.0 == Reduction::Product {
            return one(y);
        }
        let mut members = cx.arena.zeros(DType::I32, &[count + 1])?;
        let counts = members.as_mut_slice::<i32>()?;
        places.integers()?.for_each(|place| counts[place as usize] += 1);
        let row_bytes = y.bytes().len() / count.max(1);
        for (segment, members) in y.bytes_mut()?.chunks_exact_mut(row_bytes.max(1)).zip(counts) {
            if *members == 0 {
                segment.fill(0);
                *members = 1;
            }
        }
        if self.0 == Reduction::Mean {
            let members = members.part(0, &joined(&[&[count], &Shape::from_elem(1, row.len())]))?;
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
        let mut count = 0;
        for places in places {
            count = count.max(size(places.integers()?.max().map_or(0, |last| last.saturating_add(1)))?);
        }
        let row = first.shape().get(first_places.rank()..).unwrap_or_default();
        let mut y = cx.arena.zeros(first.dtype(), &joined(&[&[count], row]))?;
        for (places, part) in places.iter().zip(parts) {
            cx.check_deadline()?;
            y = scatter(cx, &y, &expand(places, places.rank())?, part, None)?;
        }
        one(y)
    }
}
