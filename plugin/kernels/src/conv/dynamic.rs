//! Dynamic-range convolution: floats in and out, bytes in between.

use super::output_stage::{Floats, Rescaled};
use super::plan::{Plan, per_channel};
use super::source::Bytes;
use crate::buffer::Buffer;
use crate::element::{Lanes, Rounding};
use crate::error::check_length;
use crate::isa::{Isa, MAX_LANES, inlined, vectorized};
use crate::{Clamp, Context, Cpu, Epilogue, Filter, Geometry, Quantization, QuantizedWeights, Result};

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
        let mut shared = std::mem::take(&mut context.shared);
        let result = quantize_images(context, input, geometry.batch, self.grid, &mut shared).and_then(|source| {
            // SAFETY: the lengths are checked, the source is as long as the input, and the weights are bytes.
            unsafe { self.plan.run(context, geometry, &source, &out) }
        });
        context.shared = shared;
        result
    }
}

fn quantize_images<'a>(
    context: &mut Context,
    input: &[f32],
    batch: usize,
    grid: Option<Quantization>,
    buffer: &'a mut Buffer,
) -> Result<Bytes<'a>> {
    const ITEM: usize = 4 * MAX_LANES;
    let (cpu, batch) = (context.cpu(), if input.is_empty() { 1 } else { batch });
    let (image_len, header) = (input.len() / batch, batch * size_of::<Quantization>());
    let (ranges, bytes) = buffer.take::<u8>(header + input.len())?.split_at_mut(header);
    let ranges: &mut [Quantization] = bytemuck::cast_slice_mut(ranges);
    context.for_chunks(ranges, 1, image_len / 8 + 20, |first, ranges| {
        vectorized!(cpu, isa => for (image, range) in (first..).zip(ranges) {
            *range = match grid {
                Some(grid) => grid,
                None => choose_quantization(isa, &input[image * image_len..][..image_len]),
            };
        })
    })?;
    context.for_chunks(bytes, ITEM, 16, |first, mut bytes| {
        let mut start = first * ITEM;
        vectorized!(cpu, isa => while !bytes.is_empty() {
            let (range, len) = (ranges[start / image_len], (image_len - start % image_len).min(bytes.len()));
            let ((now, later), input) = (std::mem::take(&mut bytes).split_at_mut(len), &input[start..][..len]);
            let scale = isa.splat(range.scale.recip());
            let value = inlined!(|at: usize, len: usize| isa.mul(f32::load(isa, &input[at..at + len]), scale));
            Rounding::new(range.zero_point, Clamp::<i8>::default()).fill(isa, now, value);
            (start, bytes) = (start + len, later);
        })
    })?;
    Ok(Bytes::new(bytemuck::cast_slice::<u8, i8>(bytes), ranges))
}

/// Spreads the 256 signed bytes over the values' range, widened to hold zero. If any value is not finite the scale
/// is NaN, and so is every result.
#[inline(always)]
fn choose_quantization<I: Isa>(isa: I, values: &[f32]) -> Quantization {
    let (mut lows, mut highs) = ([isa.zero(); 2], [isa.zero(); 2]);
    let mut faults = [isa.zero(); 2];
    let blocks = values.chunks_exact(2 * I::LANES);
    let rest = blocks.remainder();
    let mut include = inlined!(|values: &[f32]| for (half, values) in values.chunks(I::LANES).enumerate() {
        let values = f32::load(isa, values);
        (lows[half], highs[half]) = (isa.min(values, lows[half]), isa.max(values, highs[half]));
        faults[half] = isa.add(faults[half], isa.sub(values, values));
    });
    for block in blocks {
        include(block);
    }
    include(rest);
    let low = isa.lane(isa.across_lanes(isa.min(lows[0], lows[1]), inlined!(|a, b| isa.min(a, b))), 0);
    let high = isa.lane(isa.across_lanes(isa.max(highs[0], highs[1]), inlined!(|a, b| isa.max(a, b))), 0);
    if isa.lane(isa.across_lanes(isa.add(faults[0], faults[1]), inlined!(|a, b| isa.add(a, b))), 0).is_nan() {
        return Quantization { scale: f32::NAN, zero_point: 0 };
    }
    let steps = Some(255.0 / (high - low)).filter(|steps| steps.is_finite()).unwrap_or(1.0);
    Quantization {
        scale: steps.recip(),
        zero_point: ((-128.0 - low * steps).round_ties_even() as i32).clamp(-128, 127),
    }
}
