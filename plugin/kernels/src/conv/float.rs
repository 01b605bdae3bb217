//! Convolution of floats.

use super::output_stage::Floats;
use super::plan::{Bias, Plan};
use crate::{Context, Cpu, Epilogue, Filter, Geometry, Result, Weights};

/// An `f32` filter. Any number of threads may run it at once.
pub struct FloatConv {
    plan: Plan,
}

impl FloatConv {
    /// Takes `f32` or `f16` weights, and one bias for each output channel.
    pub fn new(cpu: Cpu, filter: &Filter, weights: &Weights, bias: Option<&[f32]>) -> Result<Self> {
        Ok(Self { plan: Plan::new(cpu, filter, weights, 0, Bias::Floats(bias))? })
    }

    pub fn packed_bytes(&self) -> usize {
        self.plan.bytes()
    }

    pub fn run(
        &self,
        context: &mut Context,
        geometry: &Geometry,
        input: &[f32],
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result {
        self.plan.check(geometry, input.len(), output.len())?;
        let out = Floats::new(output, self.plan.filter.outputs, epilogue)?;
        // SAFETY: the lengths are checked, and the weights are floats.
        unsafe { self.plan.run(context, geometry, &input, &out) }
    }
}
