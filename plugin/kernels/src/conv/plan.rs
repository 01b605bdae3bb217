//! The choice of algorithm for a filter, with the weights packed for it.

use super::byte_depthwise::{ByteDepthwise, ByteTaps};
use super::dense::{Dense, Placement};
use super::depthwise::{Depthwise, Taps};
use super::filter::{Filter, Order, View};
use super::linear::StoredRows;
use super::output_stage::OutputStage;
use super::panels::Panels;
use super::source::Source;
use crate::buffer::reserve;
use crate::error::{check_length, volume};
use crate::geometry::Axis;
use crate::isa::MAX_LANES;
use crate::{Context, Cpu, Geometry, Result, Weights};

pub(super) struct Plan {
    pub filter: Filter,
    algorithm: Algorithm,
    /// Those of weights that it reads in place, but has had to copy.
    copied_bytes: usize,
}

enum Algorithm {
    Depthwise(Taps),
    ByteDepthwise(ByteTaps),
    /// The bias is the bits that sums start from, floats or integers.
    Dense {
        parts: Vec<Part>,
        bias: Vec<f32>,
    },
}

/// A plain convolution that makes all of the output, or one phase of a transposed convolution's.
struct Part {
    panels: Panels,
    phase: Option<[usize; 2]>,
}

/// The bias in the units of the sums.
#[derive(Clone, Copy)]
pub(super) enum Bias<'a> {
    Floats(Option<&'a [f32]>),
    Integers(Option<&'a [i32]>),
}

/// One value for each of `outputs` channels, and a vector of spare ones.
pub(super) fn per_channel(outputs: usize, value: impl Fn(usize) -> f32) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    reserve(&mut values, outputs + MAX_LANES)?;
    values.extend((0..outputs).map(value).chain([0.0; MAX_LANES]));
    Ok(values)
}

impl Plan {
    pub fn new(cpu: Cpu, filter: &Filter, weights: &Weights, zero_point: i32, bias: Bias) -> Result<Self> {
        filter.check(weights.count(matches!(bias, Bias::Integers(_)))?)?;
        if let Some(rows) = StoredRows::from_columns(cpu, filter, weights, zero_point)? {
            let plan = Self::new(cpu, &Filter { order: Order::Ohwi, ..*filter }, &rows, zero_point, bias)?;
            return Ok(Self { copied_bytes: rows.bytes().len(), ..plan });
        }
        let bits: Option<&[f32]> = match bias {
            Bias::Floats(bias) => bias,
            Bias::Integers(bias) => bias.map(bytemuck::cast_slice),
        };
        bits.map_or(Ok(()), |bits| check_length("bias", bits.len(), &[filter.outputs]))?;
        let bits = |output: usize| bits.map_or(0.0, |bits| bits[output]);
        let algorithm = if matches!(bias, Bias::Integers(_)) && ByteTaps::suit(filter) {
            Algorithm::ByteDepthwise(ByteTaps::pack(cpu, filter, weights, zero_point, bits)?)
        } else if Taps::suit(filter) {
            Algorithm::Depthwise(Taps::pack(cpu, filter, weights, zero_point, |output| match bias {
                Bias::Floats(_) => bits(output),
                Bias::Integers(_) => bits(output).to_bits() as i32 as f32,
            })?)
        } else {
            Algorithm::Dense {
                parts: parts(cpu, filter, weights, zero_point)?,
                bias: per_channel(filter.outputs, bits)?,
            }
        };
        Ok(Self { filter: *filter, algorithm, copied_bytes: 0 })
    }

    pub fn bytes(&self) -> usize {
        match &self.algorithm {
            Algorithm::Depthwise(taps) => taps.bytes(),
            Algorithm::ByteDepthwise(taps) => taps.bytes(),
            Algorithm::Dense { parts, bias } => {
                parts.iter().map(|part| part.panels.bytes()).sum::<usize>() + bias.len() * 4 + self.copied_bytes
            }
        }
    }

    pub fn check(&self, geometry: &Geometry, input: usize, output: usize) -> Result {
        let channels = volume("input", &[self.filter.groups, self.filter.inputs])?;
        geometry.check((input, channels), (output, self.filter.outputs))
    }

    /// # Safety
    /// `check` has passed for the lengths of the source and the output stage, and the source suits the weights' type.
    pub unsafe fn run<S: Source>(
        &self,
        context: &mut Context,
        geometry: &Geometry,
        source: &S,
        out: &impl OutputStage,
    ) -> Result {
        let (filter, batch, [height, width]) = (&self.filter, geometry.batch, geometry.output);
        if [batch, height, width, filter.outputs].contains(&0) {
            return Ok(());
        }
        let axes = geometry.axes(filter.size, filter.stride, filter.dilation);
        let (parts, bias) = match &self.algorithm {
            // SAFETY: the caller's promise.
            Algorithm::Depthwise(taps) => return unsafe { Depthwise { taps, batch, axes, source, out }.run(context) },
            Algorithm::ByteDepthwise(taps) => {
                if S::INTEGER
                    && let Some(source) = source.bytes()
                {
                    // SAFETY: the caller's promise.
                    return unsafe { ByteDepthwise { taps, batch, axes, source, out }.run(context) };
                }
                unreachable!("8-bit weights come with a source of bytes");
            }
            Algorithm::Dense { parts, bias } => (parts, bias),
        };
        for Part { panels, phase } in parts {
            let steps = [height * width * filter.outputs, width * filter.outputs, filter.outputs];
            let (mut axes, mut placement) = (axes, Placement { origin: 0, steps });
            for (index, axis) in axes.iter_mut().enumerate() {
                axis.taps = panels.view.size[index];
                if let Some(phase) = phase {
                    let (first, stride) = (select_phase(axis, phase[index]), filter.stride[index]);
                    placement.origin += first * steps[index + 1];
                    placement.steps[index + 1] *= stride.min(geometry.output[index]);
                }
            }
            if axes[0].output > 0 && axes[1].output > 0 {
                let channels = filter.groups * filter.inputs;
                let supply = panels.supply(batch * axes[0].output * axes[1].output)?;
                // SAFETY: the caller's promise, and a phase's outputs are some of the whole output's.
                unsafe { Dense { panels, supply, bias, batch, axes, channels, placement, source, out }.run(context)? };
                if phase.is_some() {
                    context.check_deadline()?;
                }
            }
        }
        Ok(())
    }
}

fn parts(cpu: Cpu, filter: &Filter, weights: &Weights, zero_point: i32) -> Result<Vec<Part>> {
    let part = |view: View, phase| Ok(Part { panels: Panels::new(cpu, filter, view, weights, zero_point)?, phase });
    let view = filter.view();
    if !filter.transposed {
        return Ok(vec![part(view, None)?]);
    }
    let phases = [0, 1].map(|axis| filter.stride[axis].min(filter.size[axis]));
    let mut parts = Vec::new();
    reserve(&mut parts, phases[0] * phases[1] + 1)?;
    if phases != filter.stride {
        // Some outputs lie under no tap, so first a filter without weights gives every output its bias.
        parts.push(part(View { size: [1, 1], inputs: 0, ..view }, None)?);
    }
    for phase in (0..phases[0]).flat_map(|y| (0..phases[1]).map(move |x| [y, x])) {
        parts.push(part(view.phase(phase, filter.stride), Some(phase))?);
    }
    Ok(parts)
}

/// Turns an axis of a transposed convolution into that of the plain one which makes every output whose taps are
/// `phase` modulo the stride. Returns the first such output.
fn select_phase(axis: &mut Axis, phase: usize) -> usize {
    let stride = axis.stride as i64;
    let first = (phase as i64 - axis.padding).rem_euclid(stride);
    let output = axis.output.saturating_sub(first as usize).div_ceil(axis.stride);
    *axis = Axis { output, stride: 1, padding: axis.taps as i64 - 1 - (first + axis.padding) / stride, ..*axis };
    if output == 0 { 0 } else { first as usize }
}
