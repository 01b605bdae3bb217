//! Dynamic-range convolution: floats in and out, bytes in between.

use super::output_stage::{Floats, Rescaled};
use super::plan::{Plan, per_channel};
use super::source::Bytes;
use crate::buffer::Buffer;
use crate::context::Disjoint;
use crate::convert::fill_quantized;
use crate::element::Lanes;
use crate::error::check_length;
use crate::isa::{Four, Isa, MAX_LANES, Vectors, inlined, vectorized};
use crate::{Context, Cpu, Epilogue, Filter, Geometry, Quantization, QuantizedWeights, Result};

/// An 8-bit filter for float images. Any number of threads may run it at once.
///
/// Each image of the batch, and so each row of a fully connected layer, is quantised over its own range.
pub struct DynamicConv {
    plan: Plan,
    scales: Vec<f32>,
    bias: Vec<f32>,
    grid: Option<Quantization>,
}

impl DynamicConv {
    pub fn new(cpu: Cpu, filter: &Filter, weights: QuantizedWeights, bias: Option<&[f32]>) -> Result<Self> {
        let (plan, scales) = weights.pack(cpu, filter, None, |scale| scale)?;
        bias.map_or(Ok(()), |bias| check_length("bias", bias.len(), &[filter.outputs]))?;
        let bias = per_channel(filter.outputs, |output| bias.map_or(0.0, |bias| bias[output]))?;
        Ok(Self { plan, scales, bias, grid: None })
    }

    /// For inputs that are dequantised `i8`: quantising them the same way again is exact.
    pub fn on_grid(self, grid: Quantization) -> Result<Self> {
        grid.check::<i8>().map(|()| Self { grid: Some(grid), ..self })
    }

    pub fn packed_bytes(&self) -> usize {
        self.plan.bytes() + (self.scales.len() + self.bias.len()) * 4
    }

    /// The context keeps a buffer of a quarter of the input's size.
    pub fn run(
        &self,
        context: &mut Context,
        geometry: &Geometry,
        input: &[f32],
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result {
        self.plan.check(geometry, input.len(), output.len())?;
        let then = Floats::new(output, self.plan.filter.outputs, epilogue)?;
        let out = Rescaled { scales: &self.scales, bias: &self.bias, then };
        // SAFETY: the lengths are checked, the source is as long as the input, and the weights are bytes.
        with_quantized(context, input, geometry.batch, self.grid, |context, source| unsafe {
            self.plan.run(context, geometry, source, &out)
        })
    }
}

/// Calls `run` with each image of the batch quantised over its own range, or on the `grid`.
pub(super) fn with_quantized(
    context: &mut Context,
    input: &[f32],
    batch: usize,
    grid: Option<Quantization>,
    run: impl FnOnce(&mut Context, &Bytes) -> Result,
) -> Result {
    let mut shared = std::mem::take(&mut context.shared);
    let result = quantize_images(context, input, batch, grid, &mut shared).and_then(|source| run(context, &source));
    context.shared = shared;
    result
}

fn quantize_images<'a>(
    context: &mut Context,
    input: &[f32],
    batch: usize,
    grid: Option<Quantization>,
    buffer: &'a mut Buffer,
) -> Result<Bytes<'a>> {
    const ITEM: usize = 4 * MAX_LANES;
    const MAX_CACHED_LEN: usize = 1 << 15;
    let (cpu, batch) = (context.cpu(), if input.is_empty() { 1 } else { batch });
    let (image_len, header) = (input.len() / batch, batch * size_of::<Quantization>());
    let (ranges, bytes) = buffer.take::<u8>(header + input.len())?.split_at_mut(header);
    let ranges: &mut [Quantization] = bytemuck::cast_slice_mut(ranges);
    let range_of = |values: &[f32]| grid.unwrap_or_else(|| vectorized!(cpu, isa => choose_quantization(isa, values)));
    if batch > 1 && image_len <= MAX_CACHED_LEN {
        // Each image is read twice while it is in cache.
        let targets = Disjoint::new(ranges);
        context.for_chunks(bytes, image_len, image_len / 2 + 40, |first, bytes| {
            vectorized!(cpu, isa => for (image, bytes) in (first..).zip(bytes.chunks_exact_mut(image_len)) {
                let input = &input[image * image_len..][..image_len];
                let range = grid.unwrap_or_else(inlined!(|| choose_quantization(isa, input)));
                // SAFETY: each image has a range, and belongs to one chunk.
                unsafe { *targets.at(image) = range };
                fill_quantized::<_, i8>(isa, input, range, bytes);
            })
        })?;
    } else {
        context.for_chunks(ranges, 1, image_len / 8 + 20, |first, ranges| {
            (first..)
                .zip(ranges)
                .for_each(|(image, range)| *range = range_of(&input[image * image_len..][..image_len]));
        })?;
        context.for_chunks(bytes, ITEM, 16, |first, mut bytes| {
            let mut start = first * ITEM;
            vectorized!(cpu, isa => while !bytes.is_empty() {
                let len = (image_len - start % image_len).min(bytes.len());
                let (now, later) = std::mem::take(&mut bytes).split_at_mut(len);
                fill_quantized::<_, i8>(isa, &input[start..], ranges[start / image_len], now);
                (start, bytes) = (start + len, later);
            })
        })?;
    }
    Ok(Bytes::new(bytemuck::cast_slice::<u8, i8>(bytes), ranges))
}

/// Spreads the 256 signed bytes over the values' range, widened to hold zero. If any value is not finite the scale
/// is NaN, and so is every result.
#[inline(always)]
fn choose_quantization<I: Isa>(isa: I, values: &[f32]) -> Quantization {
    let four = Four(isa);
    let (mut lows, mut highs, mut faults) = (four.splat(0.0), four.splat(0.0), four.splat(0.0));
    let mut include = inlined!(|values: Vectors<I>| {
        (lows, highs) = (four.min(values, lows), four.max(values, highs));
        faults = four.add(faults, four.sub(values, values));
    });
    let mut blocks = values.chunks_exact(4 * I::LANES);
    for block in blocks.by_ref() {
        include(bytemuck::pod_read_unaligned(bytemuck::cast_slice(block)));
    }
    if let rest @ [_, ..] = blocks.remainder() {
        let part = inlined!(|part: usize| f32::load(isa, rest.get(part * I::LANES..).unwrap_or(&[])));
        include([part(0), part(1), part(2), part(3)]);
    }
    let low = four.combine(lows, inlined!(|a, b| isa.min(a, b)));
    let high = four.combine(highs, inlined!(|a, b| isa.max(a, b)));
    if four.combine(faults, inlined!(|a, b| isa.add(a, b))).is_nan() {
        return Quantization { scale: f32::NAN, zero_point: 0 };
    }
    let steps = Some(255.0 / (high - low)).filter(|steps| steps.is_finite()).unwrap_or(1.0);
    Quantization {
        scale: steps.recip(),
        zero_point: ((-128.0 - low * steps).round_ties_even() as i32).clamp(-128, 127),
    }
}
