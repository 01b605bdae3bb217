//! A layer with its packed weights and its geometry for one shape of input.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use kernels::{Epilogue, Geometry};

use super::super::prelude::*;
use super::super::quantize::stored_clamp;
use super::{Activation, Conv};
use crate::weights::{Packed, PackedKernel};

pub(crate) struct Bound {
    pub packed: Arc<Packed>,
    pub geometry: Geometry,
    pub activation: Activation,
    /// The channels of a residual.
    pub residual_depth: usize,
}

impl Bound {
    /// With the shape of the result.
    pub fn new(conv: &Conv, packed: Arc<Packed>, x: &[usize], output_shape: Option<&Tensor>) -> Result<(Self, Shape)> {
        let (geometry, shape) = conv.slide(&packed.filter, x, output_shape)?;
        let residual_depth = packed.filter.outputs.saturating_sub(conv.residual_margin);
        Ok((Self { packed, geometry, activation: conv.activation.clone(), residual_depth }, shape))
    }

    /// Whether the kernel can add this residual to a result of `shape`, which it cannot if that needs broadcasting.
    /// Either may have more leading axes of length one.
    pub fn takes(&self, residual: &Tensor, shape: &[usize]) -> bool {
        let wanted = resized(shape, shape.len() - 1, self.residual_depth);
        // Padding channels needs an image.
        let is_ranked = self.residual_depth == self.packed.filter.outputs || residual.rank() == shape.len();
        is_ranked
            && residual.dtype() == DType::F32
            && self.residual_depth > 0
            && significant(residual.shape()) == significant(&wanted)
    }

    /// `geometry` is the layer's own, or that of a band of its rows.
    #[inline]
    pub fn run(
        &self,
        threads: &mut kernels::Context,
        geometry: &Geometry,
        x: &[u8],
        residual: Option<&[f32]>,
        y: &mut [u8],
    ) -> kernels::Result {
        let (activation, table) = match &self.activation {
            Activation::None => (kernels::Activation::None, None),
            Activation::Clamp(bounds) => (kernels::Activation::Clamp(stored_clamp(*bounds)), None),
            Activation::Prelu(slopes) => (kernels::Activation::Prelu(cast_slice(slopes.bytes())), None),
            Activation::HardSwish => (kernels::Activation::HardSwish, None),
            Activation::Table(table) => (kernels::Activation::None, Some(&**table)),
        };
        let epilogue = &Epilogue { residual, activation };
        match &self.packed.kernel {
            PackedKernel::Float(kernel) => kernel.run(threads, geometry, cast_slice(x), epilogue, cast_slice_mut(y)),
            PackedKernel::Dynamic(kernel) => kernel.run(threads, geometry, cast_slice(x), epilogue, cast_slice_mut(y)),
            PackedKernel::Nibbles(kernel) => kernel.run(threads, cast_slice(x), epilogue, cast_slice_mut(y)),
            PackedKernel::Unsigned(kernel) => kernel.run(threads, geometry, x, table, y),
            PackedKernel::Signed(kernel) => kernel.run(threads, geometry, cast_slice(x), table, cast_slice_mut(y)),
        }
    }
}

fn significant(shape: &[usize]) -> &[usize] {
    &shape[shape.iter().take_while(|&&len| len == 1).count()..]
}

/// The shape of a sum with a residual that the kernel takes.
pub(super) fn with_rank_of(residual: Option<&Tensor>, shape: &[usize]) -> Shape {
    std::iter::repeat_n(1, residual.map_or(0, Tensor::rank).saturating_sub(shape.len()))
        .chain(shape.iter().copied())
        .collect()
}
