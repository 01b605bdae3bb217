//! Convolution of quantised bytes.

use super::output_stage::Requantized;
use super::plan::{Bias, Plan, per_channel};
use super::source::Bytes;
use crate::context::Disjoint;
use crate::element::{Rounding, check_zero_point};
use crate::error::require;
use crate::{Byte, Clamp, Context, Cpu, Encoding, Filter, Geometry, Quantization, Result, Weights};
use std::marker::PhantomData;

/// 8-bit weights. A byte `q` stands for `scale * (q - zero_point)`.
#[derive(Clone, Copy)]
pub struct QuantizedWeights<'a> {
    pub values: &'a Weights,
    pub zero_point: i32,
    /// One in all, or one for each output channel.
    pub scales: &'a [f32],
}

impl QuantizedWeights<'_> {
    /// The plan, and `scale` of each output channel's scale.
    pub(super) fn pack(
        &self,
        cpu: Cpu,
        filter: &Filter,
        bias: Option<&[i32]>,
        scale: impl Fn(f32) -> f32,
    ) -> Result<(Plan, Vec<f32>)> {
        match self.values.encoding {
            Encoding::U8 => check_zero_point::<u8>(self.zero_point)?,
            _ => check_zero_point::<i8>(self.zero_point)?,
        }
        require([1, filter.outputs].contains(&self.scales.len()), "number of weight scales", self.scales.len())?;
        self.scales.iter().try_for_each(|&scale| require(scale.is_finite(), "weight scale", scale))?;
        let plan = Plan::new(cpu, filter, self.values, self.zero_point, Bias::Integers(bias))?;
        Ok((plan, per_channel(filter.outputs, |output| scale(self.scales[output.min(self.scales.len() - 1)]))?))
    }
}

/// An 8-bit filter from bytes of type `T` to the same. Any number of threads may run it at once.
///
/// Sums are exact in 32 bits. They are scaled as `f32` and rounded to nearest, ties to even.
pub struct QuantizedConv<T> {
    plan: Plan,
    scales: Vec<f32>,
    input: Quantization,
    rounding: Rounding,
    may_overflow: bool,
    element: PhantomData<T>,
}

impl<T: Byte> QuantizedConv<T> {
    /// The bias is in units of the input's scale times the channel's weight scale.
    pub fn new(
        cpu: Cpu,
        filter: &Filter,
        weights: QuantizedWeights,
        bias: Option<&[i32]>,
        input: Quantization,
        output: Quantization,
        clamp: Clamp<T>,
    ) -> Result<Self> {
        input.check::<T>()?;
        output.check::<T>()?;
        let (plan, scales) = weights.pack(cpu, filter, bias, |scale| input.scale * scale / output.scale)?;
        let (rounding, may_overflow) =
            (Rounding::new(output.zero_point, clamp), scales.iter().any(|scale| scale.abs() >= 1.0));
        Ok(Self { plan, scales, input, rounding, may_overflow, element: PhantomData })
    }

    pub fn packed_bytes(&self) -> usize {
        self.plan.bytes() + self.scales.len() * 4
    }

    /// With a `table`, each result is then looked up as [`lookup`](crate::lookup) would.
    pub fn run(
        &self,
        context: &mut Context,
        geometry: &Geometry,
        input: &[T],
        table: Option<&[u8; 256]>,
        output: &mut [T],
    ) -> Result {
        self.plan.check(geometry, input.len(), output.len())?;
        let output = Disjoint::new(bytemuck::cast_slice_mut(output));
        let out = Requantized {
            output,
            scales: &self.scales,
            rounding: self.rounding,
            may_overflow: self.may_overflow,
            table,
        };
        // SAFETY: the lengths are checked.
        unsafe { run(&self.plan, context, geometry, &Bytes::new(input, &[self.input]), &out) }
    }
}

/// Not generic, so that both signs share one copy of the kernels, compiled with this crate.
///
/// # Safety
/// The plan has checked the lengths of the source and the output stage.
#[inline(never)]
unsafe fn run(plan: &Plan, context: &mut Context, geometry: &Geometry, source: &Bytes, out: &Requantized) -> Result {
    // SAFETY: the caller's promise, and the weights are bytes.
    unsafe { plan.run(context, geometry, source, out) }
}
