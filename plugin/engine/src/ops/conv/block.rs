//! Runs neighbouring convolutions in bands, without a whole tensor between them.

use kernels::Link;

use super::super::prelude::*;
use super::{Conv, Placed};
use crate::graph::Node;

pub(crate) struct Block;

impl GroupOp for Block {
    fn eval(&self, cx: &mut Context, nodes: &[Node], inputs: &Inputs) -> Result<Option<Outputs>> {
        let Some((x, layers)) = inputs.optional(0).and_then(|x| Some((x, place(nodes, inputs, x)?))) else {
            return Ok(None);
        };
        if x.dtype() == DType::F32 { run::<f32>(cx, &layers, x) } else { run::<u8>(cx, &layers, x) }
    }
}

fn place<'a>(nodes: &'a [Node], inputs: &'a Inputs, x: &Tensor) -> Option<TVec<Placed<'a>>> {
    let mut layers = TVec::<Placed>::new();
    for node in nodes {
        let conv = node.op::<Conv>()?;
        let packed = conv.packed.as_ref().filter(|packed| packed.kernel.banded_type() == Some(x.dtype()))?;
        let mut layer = conv.place(packed, layers.last().map_or(x.shape(), |last| &last.shape), None).ok()?;
        if let Some(residual) = inputs.tensor_on(node.input(Conv::RESIDUAL)) {
            layer.add(residual).then_some(())?;
        }
        layers.push(layer);
    }
    Some(layers)
}

fn run<T: Element + kernels::Element>(cx: &mut Context, layers: &[Placed], x: &Tensor) -> Result<Option<Outputs>> {
    let runs = layers.iter().map(|layer| {
        |context: &mut kernels::Context, geometry: &kernels::Geometry, input: &[T], start, output: &mut [T]| {
            layer.run(context, geometry, bytemuck::cast_slice(input), start, bytemuck::cast_slice_mut(output))
        }
    });
    let runs: TVec<_> = runs.collect();
    let links: TVec<_> = layers
        .iter()
        .zip(&runs)
        .map(|(layer, run)| Link { filter: &layer.packed.filter, geometry: layer.geometry, run })
        .collect();
    let Some((block, last)) = kernels::Block::plan(&links, cx.kernels.threads()).zip(layers.last()) else {
        return Ok(None);
    };
    let mut y = cx.arena.alloc(x.dtype(), &last.shape)?;
    block.run(&mut cx.kernels, bytemuck::cast_slice(x.bytes()), bytemuck::cast_slice_mut(y.bytes_mut()?))?;
    one(y).map(Some)
}
