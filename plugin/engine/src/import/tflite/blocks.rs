//! Weights with a scale for each block of a row, which are widened to floats unless `nibbles` takes them.

use half::f16;

use super::flat::Table;
use super::schema::{self, QuantizationDetails, TensorType};
use crate::error::{Result, bail, ensure, error};
use crate::tensor::{Arena, DType, Tensor, size, volume};

#[derive(Clone, Copy)]
pub(super) struct Blocks {
    /// The index of a `float16` tensor.
    pub scales: i32,
    len: usize,
}

impl Blocks {
    pub fn of(tensor: schema::Tensor) -> Result<Option<Self>> {
        const BLOCKWISE: QuantizationDetails = QuantizationDetails(2);
        const DETAILS: usize = 5;
        const SCALES: usize = 0;
        const ZERO_POINTS: usize = 1;
        const BLOCK_SIZE: usize = 2;
        const BLOCK_SHAPE: usize = 3;
        let Some(parameters) = tensor.quantization() else { return Ok(None) };
        let details = match parameters.details_type() {
            QuantizationDetails::NONE => return Ok(None),
            BLOCKWISE => Table::from(parameters._tab).table(DETAILS)?,
            _ => bail!(Unsupported, "custom or multi-axis quantisation"),
        };
        let details = details.ok_or_else(|| error!(BadModel, "a blockwise quantisation has no parameters"))?;
        let is_signed = matches!(tensor.type_(), TensorType::INT4 | TensorType::INT8);
        let is_plain = details.scalar::<i32>(ZERO_POINTS)? < 0 && !details.has(BLOCK_SHAPE)?;
        ensure!(is_signed && is_plain, Unsupported, "blockwise quantisation other than symmetric blocks along rows");
        Ok(Some(Self { scales: details.scalar(SCALES)?, len: size(details.scalar::<i32>(BLOCK_SIZE)?)? }))
    }

    pub fn check(&self, shape: &[usize], scales: &Tensor) -> Result<()> {
        scales.expect_type(DType::F16)?;
        let (len, count) = (self.len, scales.len());
        let fits = len > 0 && shape.last().is_some_and(|row| row.is_multiple_of(len)) && volume(shape)? / len == count;
        ensure!(fits, BadModel, "{count} scales for blocks of {len} do not suit weights of {shape:?}");
        Ok(())
    }

    pub fn dequantize(&self, arena: &Arena, stored: &Tensor, scales: &Tensor) -> Result<Tensor> {
        self.check(stored.shape(), scales)?;
        let (len, scales) =
            (self.len, scales.bytes().as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).to_f32()));
        let blocks = stored.as_slice::<i8>()?.chunks_exact(len).zip(scales);
        let values = blocks.flat_map(|(block, scale)| block.iter().map(move |&step| f32::from(step) * scale));
        arena.collect(stored.shape(), values)
    }
}
