//! Runs a scaled dot-product attention as one step, reading its operands where they lie.

use super::FastPath;
use super::prelude::*;
use super::shape::reshaped;

/// Shorter sequences do not repay the rounding to 16 bits.
const MIN_COARSE_LEN: usize = 64;

/// `(queries, keys, values, mask?)`: `softmax(scale * queries x keys + mask) x values`
pub(crate) struct Attention {
    pub operands: [Heads; 3],
    pub scale: f32,
    /// What happens to the scores between the two products, in order.
    pub between: Vec<Between>,
    /// Whether the result's second and third of four axes are then swapped, perhaps after a reshape.
    pub joins_heads: Option<Regrouping>,
    /// Whether its operands come from layers that round their inputs to 8 bits.
    pub is_coarse: bool,
}

pub(crate) enum Between {
    Mask,
    Reshape(Regrouping),
}

/// A reshape, or none. PyTorch's exporter multiplies with three axes and masks with four.
pub(crate) struct Regrouping(pub Option<TVec<i64>>);

impl Regrouping {
    /// The new shape, if it leaves the matrices as they are.
    fn apply(&self, from: &[usize]) -> Option<Shape> {
        let to = self.0.as_ref().map_or(Ok(from.into()), |wanted| reshaped(from, wanted)).ok()?;
        let is_same = to.last_chunk::<2>()? == from.last_chunk()? && volume(&to).ok()? == volume(from).ok()?;
        (is_same && to.len() <= 4).then_some(to)
    }
}

/// How a product reads a tensor: with its axes in another order, reshaped, and then perhaps with its last two swapped.
pub(crate) struct Heads {
    pub order: Option<[usize; 4]>,
    pub regrouping: Regrouping,
    pub transposed: bool,
}

impl Heads {
    /// The operand with four axes, and the axes that the product sees before its matrices.
    fn view(&self, x: &Tensor) -> Option<(Layout, Shape)> {
        (x.dtype() == DType::F32 && (x.rank() == 4 || self.order.is_none())).then_some(())?;
        let view = Layout::dense(&with_four_axes(x.shape())?).permute(&self.order.unwrap_or([0, 1, 2, 3]));
        let seen = self.regrouping.apply(&view.shape[4 - x.rank()..])?;
        Some((if self.transposed { view.permute(&[0, 1, 3, 2]) } else { view }, seen[..seen.len() - 2].into()))
    }
}

fn with_four_axes(shape: &[usize]) -> Option<Shape> {
    Some(joined(&[[1; 4].get(shape.len()..)?, shape]))
}

/// A view's steps, if it has these images and heads, or all of them along one axis.
fn strided(view: &Layout, [images, heads]: [usize; 2]) -> Option<kernels::Heads<'static>> {
    let mut steps: [usize; 4] = std::array::from_fn(|axis| view.strides[axis] as usize);
    if view.shape[..2] != [images, heads] {
        (view.shape[..2] == [1, images * heads]).then_some(())?;
        steps[0] = heads * steps[1];
    }
    Some(kernels::Heads { values: &[], steps })
}

impl Attention {
    /// The kernel's work without its data, and the shape of its result.
    fn bind(&self, inputs: &Inputs) -> Option<(kernels::Attention<'static>, Shape)> {
        let [queries, keys, values] = [0, 1, 2].map(|at| self.operands[at].view(inputs.optional(at)?));
        let ((queries, batch), (keys, key_batch), (values, value_batch)) = (queries?, keys?, values?);
        let ([rows, depth], len, channels) = ([queries.shape[2], queries.shape[3]], keys.shape[3], values.shape[3]);
        let (mut scores, mut mask) = (joined(&[&batch, &[rows, len]]), None);
        for step in &self.between {
            match step {
                Between::Reshape(regrouping) => scores = regrouping.apply(&scores)?,
                Between::Mask => {
                    let x = inputs.optional(3).filter(|x| x.dtype() == DType::F32)?;
                    mask = Some(Layout::broadcast(x.shape(), &with_four_axes(&scores)?).ok()?);
                    scores = joined(&[&[1; 4][..x.rank().saturating_sub(scores.len())], &scores]);
                }
            }
        }
        let fits = key_batch == batch && keys.shape[2] == depth && values.shape[2] == len;
        (fits && scores[..scores.len() - 2] == *value_batch).then_some(())?;
        let mut result = joined(&[&value_batch, &[rows, channels]]);
        let [images, heads] = if let Some(regrouping) = &self.joins_heads {
            let [images, heads, ..] = <[usize; 4]>::try_from(&regrouping.apply(&result)?[..]).ok()?;
            result = tvec![images, rows, heads, channels];
            [images, heads]
        } else {
            [&queries, &keys, &values].into_iter().chain(&mask).map(|view| [view.shape[0], view.shape[1]]).max()?
        };
        let strided = |view: &Layout| strided(view, [images, heads]);
        let attention = kernels::Attention {
            shape: [images, heads, rows, channels],
            depth,
            len,
            queries: strided(&queries)?,
            keys: strided(&keys)?,
            values: strided(&values)?,
            scale: self.scale,
            mask: if let Some(mask) = &mask { Some(strided(mask)?) } else { None },
            joins_heads: self.joins_heads.is_some(),
            is_coarse: self.is_coarse && rows.min(len) >= MIN_COARSE_LEN,
        };
        attention.is_supported().then_some((attention, result))
    }
}

impl FastPath for Attention {
    fn eval(&self, cx: &mut Context, inputs: &Inputs) -> Result<Option<Outputs>> {
        let Some((bound, shape)) = self.bind(inputs) else { return Ok(None) };
        let operands =
            (0..3 + usize::from(bound.mask.is_some())).map(|at| inputs.get(at)).collect::<Result<TVec<_>>>()?;
        let y = cx.launch(&operands, DType::F32, &shape, move |threads, x, y| {
            let fill = |at: usize, heads: kernels::Heads| kernels::Heads { values: x.get(at), steps: heads.steps };
            let (queries, keys, values) = (fill(0, bound.queries), fill(1, bound.keys), fill(2, bound.values));
            let mask = bound.mask.map(|mask| fill(3, mask));
            Ok(kernels::Attention { queries, keys, values, mask, ..bound }.run(threads, y)?)
        })?;
        one(y).map(Some)
    }
}
