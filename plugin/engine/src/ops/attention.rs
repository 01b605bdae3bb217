//! Runs a scaled dot-product attention as one step, reading its operands where they lie.

use super::FastPath;
use super::prelude::*;

/// `(queries, keys, values, mask?)`: `softmax(scale * queries x keys + mask) x values`
pub(crate) struct Attention {
    pub operands: [Heads; 3],
    pub scale: f32,
    pub is_masked: bool,
    /// Whether the result's second and third of four axes are then swapped.
    pub joins_heads: bool,
}

/// How a product reads a tensor: with its axes in another order, and then perhaps its last two swapped.
pub(crate) struct Heads {
    pub order: Option<[usize; 4]>,
    pub transposed: bool,
}

impl Heads {
    /// The operand with four axes, if it has `rank`.
    fn view(&self, x: &Tensor, rank: usize) -> Option<Layout> {
        (x.dtype() == DType::F32 && x.rank() == rank && (rank == 4 || self.order.is_none() && rank >= 2))
            .then_some(())?;
        let mut order = self.order.unwrap_or([0, 1, 2, 3]);
        if self.transposed {
            order.swap(2, 3);
        }
        Some(Layout::dense(&joined(&[[1; 4].get(rank..)?, x.shape()])).permute(&order))
    }
}

fn strided(view: &Layout) -> kernels::Heads<'static> {
    kernels::Heads { values: &[], steps: std::array::from_fn(|axis| view.strides[axis] as usize) }
}

impl Attention {
    /// The kernel's work without its data, and the shape of its result.
    fn bind(&self, inputs: &Inputs) -> Option<(kernels::Attention<'static>, Shape)> {
        let rank = inputs.optional(0)?.rank();
        let [queries, keys, values] = [0, 1, 2].map(|at| self.operands[at].view(inputs.optional(at)?, rank));
        let (queries, keys, values) = (queries?, keys?, values?);
        let [images, heads, rows, depth] = queries.shape[..].try_into().ok()?;
        let (len, channels) = (keys.shape[3], values.shape[3]);
        let fits = *keys.shape == [images, heads, depth, len] && *values.shape == [images, heads, len, channels];
        (fits && (rank == 4 || !self.joins_heads)).then_some(())?;
        let mut mask = None;
        if self.is_masked {
            let x = inputs.optional(3).filter(|x| x.rank() <= rank && x.dtype() == DType::F32)?;
            mask = Some(strided(&Layout::broadcast(x.shape(), &[images, heads, rows, len]).ok()?));
        }
        let (shape, &Self { scale, joins_heads, .. }) = ([images, heads, rows, channels], self);
        let [queries, keys, values] = [&queries, &keys, &values].map(strided);
        let attention = kernels::Attention { shape, depth, len, queries, keys, values, scale, mask, joins_heads };
        let result = if joins_heads { tvec![images, rows, heads, channels] } else { shape[4 - rank..].into() };
        attention.is_supported().then_some((attention, result))
    }
}

impl FastPath for Attention {
    fn eval(&self, cx: &mut Context, inputs: &Inputs) -> Result<Option<Outputs>> {
        let Some((bound, shape)) = self.bind(inputs) else { return Ok(None) };
        let operands = (0..3 + usize::from(self.is_masked)).map(|at| inputs.get(at)).collect::<Result<TVec<_>>>()?;
        let y = cx.launch(&operands, DType::F32, &shape, move |threads, x, y| {
            let fill = |at: usize, heads: kernels::Heads| kernels::Heads { values: x.get(at), steps: heads.steps };
            let (queries, keys, values) = (fill(0, bound.queries), fill(1, bound.keys), fill(2, bound.values));
            let mask = bound.mask.map(|mask| fill(3, mask));
            Ok(kernels::Attention { queries, keys, values, mask, ..bound }.run(threads, y)?)
        })?;
        one(y).map(Some)
    }
}
