//! Joining tensors along an axis, and taking them apart again.

use super::prelude::*;
use super::shape::expand;
use crate::tensor::copy_rows;

/// `(axis, parts...)`
pub(crate) struct Concat;

impl Op for Concat {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(concat(cx, &inputs.rest(1)?, inputs.get(0)?.integer()?)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(super) fn concat(cx: &mut Context, parts: &[&Tensor], along: i64) -> Result<Tensor> {
    let [first, ..] = parts else { bail!("there is nothing to join") };
    let along = axis(along, first.rank())?;
    let (section, mut len) = (resized(first.shape(), along, 0), 0usize);
    for part in parts {
        let fits = part.rank() == first.rank() && resized(part.shape(), along, 0) == section;
        ensure!(fits && part.dtype() == first.dtype(), "{first:?} and {part:?} cannot be joined along axis {along}");
        len = len.saturating_add(part.shape()[along]);
    }
    let shape = resized(&section, along, len);
    volume(&shape)?;
    let item = shape[along + 1..].iter().product::<usize>() * first.dtype().size();
    let (line, widths): (_, Shape) = (len * item, parts.iter().map(|part| part.shape()[along] * item).collect());
    cx.launch(parts, first.dtype(), &shape, move |threads, parts, y: &mut [u8]| {
        // A chunk takes all its parts while it is in cache.
        let join = |first: usize, chunk: &mut [u8]| {
            let (rows, mut start) = (if chunk.len() == line { 1 } else { chunk.len() / line }, 0);
            for (at, &width) in widths.iter().enumerate() {
                copy_rows([rows, width], &parts.bytes(at)[first * width..], width, &mut chunk[start..], line);
                start += width;
            }
        };
        if y.len() == line {
            join(0, y);
            return Ok(());
        }
        Ok(threads.for_chunks(y, line, line / 8 + 2 * widths.len(), join)?)
    })
}

/// Joins its inputs along a new axis.
pub(crate) struct Stack {
    pub axis: i64,
}

impl Op for Stack {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(stack(cx, &inputs.rest(0)?, self.axis)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(super) fn stack(cx: &mut Context, parts: &[&Tensor], along: i64) -> Result<Tensor> {
    let parts = parts.iter().map(|part| expand(part, axis(along, part.rank() + 1)?)).collect::<Result<TVec<_>>>()?;
    concat(cx, &parts.iter().collect::<TVec<_>>(), along)
}

/// `(x, axis, lengths?)`. Without lengths the parts are equal; one length may be -1.
pub(crate) struct Split {
    pub parts: usize,
}

impl Op for Split {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [x, along] = inputs.first()?;
        let along = axis(along.integer()?, x.rank())?;
        let len = x.shape()[along];
        let lengths = match inputs.optional(2) {
            Some(lengths) => {
                ensure!(lengths.len() == self.parts, "{} parts need as many lengths", self.parts);
                let named = lengths.integers()?.filter(|&len| len > 0).fold(0, i64::saturating_add);
                let length = |part: i64| size(if part == -1 { len as i64 - named } else { part });
                lengths.integers()?.map(length).collect::<Result<Shape>>()?
            }
            None => Shape::from_elem(len / self.parts.max(1), self.parts),
        };
        split(cx, x, along, &lengths)?.map(|part| Ok(part?.into())).collect()
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(super) fn split(
    cx: &Context,
    x: &Tensor,
    along: usize,
    lengths: &[usize],
) -> Result<impl Iterator<Item = Result<Tensor>>> {
    let ([outer, len, inner], mut start) = (x.around(along), 0);
    let total = lengths.iter().fold(0usize, |total, &part| total.saturating_add(part));
    ensure!(total == len, "a length of {len} cannot be split into {} parts that add up to {total}", lengths.len());
    Ok(lengths.iter().map(move |&len| {
        start += len;
        if outer == 1 {
            return x.part((start - len) * inner, &resized(x.shape(), along, len));
        }
        Layout::dense(x.shape()).narrow(along, start - len, len, 1).read(&cx.arena, x)
    }))
}

/// Takes a tensor apart along an axis, which disappears.
pub(crate) struct Unstack {
    pub axis: i64,
    pub parts: usize,
}

impl Op for Unstack {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let along = axis(self.axis, x.rank())?;
        let shape = joined(&[&x.shape()[..along], &x.shape()[along + 1..]]);
        split(cx, x, along, &Shape::from_elem(1, self.parts))?.map(|part| Ok(part?.reshape(&shape)?.into())).collect()
    }

    fn is_traceable(&self) -> bool {
        true
    }
}
