//! Runs a scaled dot-product attention as one step, reading its operands where they lie.

use super::prelude::*;
use crate::graph::{Node, Wire};

/// `softmax(scale * queries x keys + mask) x values`
pub(crate) struct Attention {
    pub queries: Heads,
    pub keys: Heads,
    pub values: Heads,
    pub scale: f32,
    pub mask: Option<Wire>,
    /// Whether the result's second and third of four axes are then swapped.
    pub joins_heads: bool,
}

/// An operand of a product: a tensor with its axes in another order, and then perhaps its last two swapped.
pub(crate) struct Heads {
    pub wire: Wire,
    pub order: Option<[usize; 4]>,
    pub transposed: bool,
}

impl Heads {
    /// The operand with four axes, and how many it had.
    fn view<'a>(&self, inputs: &'a Inputs) -> Option<(kernels::Heads<'a>, [usize; 4], usize)> {
        let x = inputs.tensor_on(self.wire).filter(|x| x.rank() == 4 || self.order.is_none() && x.rank() >= 2)?;
        let mut order = self.order.unwrap_or([0, 1, 2, 3]);
        if self.transposed {
            order.swap(2, 3);
        }
        let shape = joined(&[[1; 4].get(x.rank()..)?, x.shape()]);
        let view = Layout::dense(&shape).permute(&order);
        Some((strided(x, &view)?, order.map(|axis| shape[axis]), x.rank()))
    }
}

fn strided<'a>(x: &'a Tensor, view: &Layout) -> Option<kernels::Heads<'a>> {
    Some(kernels::Heads { values: x.as_slice().ok()?, steps: std::array::from_fn(|axis| view.strides[axis] as usize) })
}

impl Attention {
    /// The kernel's work, and the shape of its result.
    fn bind<'a>(&self, inputs: &'a Inputs) -> Option<(kernels::Attention<'a>, Shape)> {
        let (queries, [images, heads, rows, depth], rank) = self.queries.view(inputs)?;
        let (keys, keys_shape @ [.., len], keys_rank) = self.keys.view(inputs)?;
        let (values, values_shape @ [.., channels], values_rank) = self.values.view(inputs)?;
        let fits = keys_shape == [images, heads, depth, len] && values_shape == [images, heads, len, channels];
        (fits && [keys_rank, values_rank] == [rank; 2] && (rank == 4 || !self.joins_heads)).then_some(())?;
        let mut mask = None;
        if let Some(wire) = self.mask {
            let x = inputs.tensor_on(wire).filter(|x| x.rank() <= rank)?;
            mask = Some(strided(x, &Layout::broadcast(x.shape(), &[images, heads, rows, len]).ok()?)?);
        }
        let (shape, &Self { scale, joins_heads, .. }) = ([images, heads, rows, channels], self);
        let attention = kernels::Attention { shape, depth, len, queries, keys, values, scale, mask, joins_heads };
        let result = if joins_heads { tvec![images, rows, heads, channels] } else { shape[4 - rank..].into() };
        attention.is_supported().then_some((attention, result))
    }
}

impl GroupOp for Attention {
    fn eval(&self, cx: &mut Context, _: &[Node], inputs: &Inputs) -> Result<Option<Outputs>> {
        let Some((attention, shape)) = self.bind(inputs) else { return Ok(None) };
        let mut y = cx.arena.alloc(DType::F32, &shape)?;
        attention.run(&mut cx.kernels, y.as_mut_slice()?)?;
        one(y).map(Some)
    }
}
