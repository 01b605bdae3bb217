//! Matrices of 4-bit weights, which layers and look-ups read as the file holds them.

use std::sync::Arc;

use wasmedge_tract_kernels as kernels;

use super::spec::Spec;
use crate::error::Result;
use crate::graph::{Builder, Wire};
use crate::ops::{Binary, BlockScales, Cast, Conv, Gather, Numerics, UnpackNibbles};
use crate::tensor::{DType, Tensor};

pub(super) struct Nibbles {
    /// `uint8`, with two weights in each.
    values: Tensor,
    shape: [usize; 2],
    /// One in all, or one for each row.
    scales: Arc<[f32]>,
    /// `float16`, one for each equal part of each row.
    block_scales: Option<Tensor>,
}

impl Nibbles {
    /// `None` unless they are symmetric, with scales that go by rows or by blocks.
    pub fn new(spec: &Spec, values: Tensor, block_scales: Option<Tensor>) -> Result<Option<Self>> {
        let shape = spec.dims()?;
        if let Some((blocks, scales)) = spec.blocks.zip(block_scales) {
            blocks.check(&shape, &scales)?;
            let blocks = scales.len() / shape[0];
            let block_scales = Some(scales.reshape(&[shape[0], blocks, 1])?);
            return Ok(Some(Self { values, shape, scales: [1.0].into(), block_scales }));
        }
        let known = spec.real_values().filter(|known| {
            let goes_by_rows = known.scales.len() == 1 || known.axis == 0 && known.scales.len() == shape[0];
            goes_by_rows && known.zero_points.iter().all(|&zero| zero == 0)
        });
        Ok(known.map(|known| Self { values, shape, scales: known.scales[..].into(), block_scales: None }))
    }

    pub fn suit_a_layer(&self) -> bool {
        kernels::Nibbles::block_len(self.shape[0], self.shape[1], self.block_scales.as_ref().map_or(0, Tensor::len))
            .is_some()
    }

    /// A fully connected layer on floats.
    pub fn multiply(self, graph: &mut Builder, conv: Conv, x: Wire, bias: Wire) -> Wire {
        let numerics = Numerics::Nibbles { scales: self.scales, block_scales: BlockScales(self.block_scales) };
        let weights = graph.constant(self.values);
        graph.add(Conv { numerics, ..conv }, &[x, weights, bias])
    }

    /// The rows that a list picks, as floats.
    pub fn rows(self, graph: &mut Builder, picks: Wire) -> Wire {
        let (first_axis, width) = (graph.integer(0), self.shape[1] as i64);
        let mut pick = |table: Tensor| {
            let table = graph.constant(table);
            graph.add(Gather { batch_axes: 0 }, &[table, picks, first_axis])
        };
        let (rows, blocks) =
            (pick(self.values), self.block_scales.as_ref().map_or(1, |scales| scales.shape()[1] as i64));
        let scales = match self.block_scales {
            Some(scales) => pick(scales),
            None if self.scales.len() > 1 => pick(Tensor::vector(&self.scales)),
            None => graph.constant(Tensor::vector(&self.scales)),
        };
        let rows = graph.add(UnpackNibbles, &[rows]);
        let [rows, scales] = [(rows, width / blocks), (scales, 1)].map(|(x, len)| {
            let x = graph.add(Cast(DType::F32), &[x]);
            graph.reshape(x, &[-1, blocks, len])
        });
        let rows = graph.binary(Binary::Mul, rows, scales);
        graph.reshape(rows, &[-1, width])
    }
}
