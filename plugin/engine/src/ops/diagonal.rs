//! The diagonals of a batch of matrices.

use super::prelude::*;

/// A view of the main diagonals.
fn diagonals(shape: &[usize]) -> Result<Layout> {
    let [batch @ .., rows, columns] = shape else { bail!("expected matrices, got shape {shape:?}") };
    let mut strides = Layout::dense(shape).strides;
    strides.truncate(batch.len());
    strides.push(*columns as isize + 1);
    Ok(Layout { offset: 0, shape: joined(&[batch, &[*rows.min(columns)]]), strides })
}

/// `(diagonals, matrices?)`: the matrices, or square ones of zeros, with their main diagonals replaced.
pub(crate) struct SetDiagonal;

impl Op for SetDiagonal {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let values = inputs.get(0)?.clone();
        let mut y = match inputs.optional(1) {
            Some(_) => inputs.take_unshared(cx, 1)?,
            None => cx.arena.zeros(values.dtype(), &joined(&[values.shape(), &[values.depth()?]]))?,
        };
        Layout::dense(values.shape()).copy(&values, &diagonals(y.shape())?, &mut y)?;
        one(y)
    }
}

pub(crate) struct GetDiagonal;

impl Op for GetDiagonal {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        one(diagonals(x.shape())?.read(&cx.arena, x)?)
    }
}

/// `(x, below, above)`: keeps that many diagonals on each side of the main one, or all for a negative count.
pub(crate) struct Band;

impl Op for Band {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let mut y = inputs.take_unshared(cx, 0)?;
        let reach = |count: i64| usize::try_from(count).unwrap_or(usize::MAX);
        let (below, above) = (reach(inputs.get(1)?.integer()?), reach(inputs.get(2)?.integer()?));
        let &[.., rows, columns] = y.shape() else { bail!("expected matrices, got {y:?}") };
        let size = y.dtype().size();
        for (at, line) in y.bytes_mut()?.chunks_exact_mut(columns.max(1) * size).enumerate() {
            let row = at % rows;
            line[..row.saturating_sub(below).min(columns) * size].fill(0);
            line[(row + 1).saturating_add(above).min(columns) * size..].fill(0);
        }
        one(y)
    }
}
