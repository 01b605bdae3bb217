//! Runs neighbouring convolutions in bands, without a whole tensor between them.

use bytemuck::{cast_slice, cast_slice_mut};
use kernels::{Geometry, Link};

use super::super::FastPath;
use super::super::prelude::*;
use super::{Bound, Conv};
use crate::schedule::Operands;
use crate::weights::PackedKernel;

/// `(x, packed, residual?, packed, residual?...)`: each layer feeds only the next.
pub(crate) struct Block(pub Vec<Conv>);

/// A layer, and which operand its residual is.
type Layer = (Bound, Option<usize>);

impl Block {
    /// The layers, their operands, and the shape of the result.
    fn bind<'a>(&self, inputs: &'a Inputs) -> Option<(Vec<Layer>, TVec<&'a Tensor>, Shape)> {
        let x = inputs.optional(0)?;
        let (mut layers, mut operands, mut shape) = (Vec::new(), tvec![x], Shape::from(x.shape()));
        for (at, conv) in self.0.iter().enumerate() {
            // A dynamic-range layer must see a whole image to quantise it.
            let packed =
                inputs.packed(1 + 2 * at).filter(|packed| !matches!(packed.kernel, PackedKernel::Dynamic(_)))?;
            let (bound, result) = Bound::new(conv, packed.clone(), &shape, None).ok()?;
            let residual = inputs.optional(2 + 2 * at);
            (packed.kernel.dtype() == x.dtype() && residual.is_none_or(|y| bound.takes(y, &result))).then_some(())?;
            layers.push((bound, residual.map(|_| operands.len())));
            operands.extend(residual);
            shape = super::bound::with_rank_of(residual, &result);
        }
        Some((layers, operands, shape))
    }
}

impl FastPath for Block {
    fn eval(&self, cx: &mut Context, inputs: &Inputs) -> Result<Option<Outputs>> {
        let Some((layers, operands, shape)) = self.bind(inputs) else { return Ok(None) };
        let links: TVec<_> =
            layers.iter().map(|(layer, _)| Link { filter: layer.packed.filter, geometry: layer.geometry }).collect();
        let dtype = operands[0].dtype();
        let Some(block) = kernels::Block::plan(&links, dtype.size(), cx.kernels.threads()) else { return Ok(None) };
        let y = cx.launch(&operands, dtype, &shape, move |threads, x, y| {
            let run = if dtype == DType::F32 { run::<f32> } else { run::<u8> };
            Ok(run(threads, &block, &layers, x, y)?)
        })?;
        one(y).map(Some)
    }
}

fn run<T: kernels::Element>(
    threads: &mut kernels::Context,
    block: &kernels::Block,
    layers: &[Layer],
    operands: &dyn Operands,
    y: &mut [u8],
) -> kernels::Result {
    let rows = |at: usize, threads: &mut kernels::Context, band: &Geometry, x: &[T], start: usize, y: &mut [T]| {
        let (layer, residual) = &layers[at];
        let [start, len] = [start, y.len()].map(|count| count / layer.packed.filter.outputs * layer.residual_depth);
        let residual = residual.map(|at| &operands.get(at)[start..][..len]);
        layer.run(threads, band, cast_slice(x), residual, cast_slice_mut(y))
    };
    block.run(threads, operands.get(0), cast_slice_mut(y), &rows)
}
