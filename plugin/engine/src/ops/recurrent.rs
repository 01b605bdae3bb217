//! Recurrent layers over a whole sequence. What the input adds to the gates is one product, made beforehand.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::conv::Bound;
use super::permute::transpose;
use super::prelude::*;
use super::quantize::{RoundRows, nearest};
use super::unary::Unary;
use super::{Affine, Conv, Numerics, Order};
use crate::budget::Hold;
use crate::schedule::Operands;
use crate::weights::{Packed, Packer, Recipe};

/// `(gates, output state, weights, cell state?, peepholes?, norms?, biases?, projection?, projection bias?)` to
/// `(outputs, output state, cell state)`.
///
/// With a cell state it is an LSTM, and otherwise a plain RNN. The gates lie side by side as cell, forget, output and
/// input; without the last, input and forget gates are coupled. Peepholes, norms and biases have a row for each gate.
/// Biases come here only with norms, which they must follow.
#[derive(Clone, Default)]
pub(crate) struct Recurrent {
    pub activation: Option<Unary>,
    pub time_major: bool,
    pub reversed: bool,
    /// Zero for none.
    pub cell_clip: f32,
    pub projection_clip: f32,
    /// For weights that were 8-bit beside float activations.
    pub hybrid: Option<RoundRows>,
    pub grids: Option<Grids>,
    /// Of the recurrent weights.
    pub numerics: Numerics,
}

/// Where a fully quantised LSTM rounds. The arithmetic between those points is done in floats.
#[derive(Clone, Copy)]
pub(crate) struct Grids {
    /// What each gate's sum saturates at, before any normalisation. It does so after each of its terms.
    pub gate_limits: [f32; 4],
    pub cell: Affine,
    /// Before the projection.
    pub hidden: Affine,
    pub output: Affine,
}

const WEIGHTS: usize = 2;
const CELL: usize = 3;
const PEEPHOLES: usize = 4;
const NORMS: usize = 5;
const BIASES: usize = 6;
const PROJECTION: usize = 7;
const PROJECTION_BIAS: usize = 8;

/// The one gate that has to wait for the new cell state, if there are peepholes.
const OUTPUT_GATE: usize = 2;

fn clip(values: &mut [f32], limit: f32) {
    if limit > 0.0 {
        values.iter_mut().for_each(|value| *value = value.clamp(-limit, limit));
    }
}

fn round_to(values: &mut [f32], grid: Option<Affine>, bits: i32) {
    if let Some(Affine { scale, zero_point }) = grid {
        let (zero, half) = (zero_point as f32, (1 << (bits - 1)) as f32);
        values.iter_mut().for_each(|x| *x = (nearest((*x / scale + zero).clamp(-half, half - 1.0)) - zero) * scale);
    }
}

fn normalize(row: &mut [f32], norms: &[f32], biases: &[f32]) {
    let mean = row.iter().sum::<f32>() / row.len() as f32;
    let variance = row.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / row.len() as f32;
    let scale = (variance + 1e-8).sqrt().recip();
    row.iter_mut().zip(norms).zip(biases).for_each(|((x, norm), bias)| *x = (*x - mean) * scale * norm + bias);
}

impl Recurrent {
    fn recipe<'a>(&'a self, inputs: &'a Inputs, at: usize) -> Result<Recipe<'a>> {
        let (weights, is_projection) = (inputs.get(at)?, at == PROJECTION);
        Ok(Recipe {
            filter: Conv::dense(Order::Ohwi, false).filter(weights, 1)?,
            numerics: if is_projection { &Numerics::Float } else { &self.numerics },
            weights,
            bias: inputs.optional(PROJECTION_BIAS).filter(|_| is_projection),
        })
    }

    /// The weights at this position, for `[batch, depth]`.
    fn matrix(&self, cx: &Context, inputs: &Inputs, at: usize, x: [usize; 2]) -> Result<Matrix> {
        let (packed, hold) = Packed::or_pack(cx, inputs.packed(at), || self.recipe(inputs, at))?;
        let (layer, _) = Bound::new(&Conv::dense(Order::Ohwi, true), Arc::clone(&packed), &x, None)?;
        Ok(Matrix { layer, outputs: packed.filter.outputs, depth: x[1], _hold: hold })
    }
}

struct Matrix {
    layer: Bound,
    outputs: usize,
    depth: usize,
    _hold: Option<Hold>,
}

/// A layer with all its sizes known. Its operands are the gates, the output state, and inputs 3 to 6, which are empty
/// where they were left out.
struct Sequence {
    how: Recurrent,
    activation: Option<kernels::Unary>,
    recurrent: Matrix,
    projection: Option<Matrix>,
    steps: usize,
    batch: usize,
    /// Zero for a plain RNN.
    units: usize,
}

/// The parts of the one buffer that the layer writes: its three results, and then working memory.
struct Buffers<'a> {
    outputs: &'a mut [f32],
    state: &'a mut [f32],
    cell: &'a mut [f32],
    sums: &'a mut [f32],
    gates: &'a mut [f32],
    hidden: &'a mut [f32],
    rounded: &'a mut [f32],
}

impl Sequence {
    /// In the order of [`Buffers`].
    fn lengths(&self) -> [usize; 7] {
        let Self { steps, batch, units, recurrent: Matrix { outputs: width, depth, .. }, .. } = *self;
        let hidden = if units > 0 { units } else { width };
        [steps * depth, depth, units, width, width, hidden, depth.max(hidden)].map(|len| len.saturating_mul(batch))
    }

    fn run(&self, threads: &mut kernels::Context, x: &dyn Operands, mut y: &mut [f32]) -> Result<()> {
        let [outputs, state, cell, sums, gates, hidden, rounded] =
            self.lengths().map(|len| y.split_off_mut(..len).unwrap_or_default());
        let y = Buffers { outputs, state, cell, sums, gates, hidden, rounded };
        y.state.copy_from_slice(x.get(1));
        y.cell.copy_from_slice(x.get(2));
        let (width, mut work) = (self.recurrent.outputs, 0);
        for step in (0..self.steps).map(|step| if self.how.reversed { self.steps - 1 - step } else { step }) {
            let mut input = &x.get::<f32>(0)[step * y.sums.len()..][..y.sums.len()];
            if self.how.grids.is_some() && self.units > 0 {
                y.gates.copy_from_slice(input);
                for row in y.gates.chunks_exact_mut(width) {
                    row.chunks_exact_mut(self.units).enumerate().for_each(|(gate, sums)| clip(sums, self.limit(gate)));
                }
                input = y.gates;
            }
            self.multiply(threads, &self.recurrent, y.state, y.rounded, Some(input), y.sums)?;
            if self.units == 0 {
                self.activate(threads, y.sums, y.hidden)?;
            } else {
                let rows = y.cell.chunks_exact_mut(self.units).zip(y.hidden.chunks_exact_mut(self.units));
                for (sums, (cell, hidden)) in y.sums.chunks_exact_mut(width).zip(rows) {
                    self.lstm(threads, x, sums, &mut y.gates[..width], cell, hidden)?;
                }
            }
            match &self.projection {
                Some(projection) => {
                    self.multiply(threads, projection, y.hidden, y.rounded, None, y.state)?;
                    clip(y.state, self.how.projection_clip);
                    round_to(y.state, self.how.grids.map(|grids| grids.output), 8);
                }
                None => y.state.copy_from_slice(y.hidden),
            }
            y.outputs[step * y.state.len()..][..y.state.len()].copy_from_slice(y.state);
            work += (y.sums.len() + 64) * self.recurrent.depth;
            if work > 16 * BLOCK {
                work = 0;
                threads.check_deadline()?;
            }
        }
        Ok(())
    }

    fn limit(&self, gate: usize) -> f32 {
        self.how.grids.map_or(0.0, |grids| grids.gate_limits[gate])
    }

    fn multiply(
        &self,
        threads: &mut kernels::Context,
        Matrix { layer, depth, .. }: &Matrix,
        x: &[f32],
        rounded: &mut [f32],
        plus: Option<&[f32]>,
        y: &mut [f32],
    ) -> kernels::Result {
        let rounded = &mut rounded[..x.len()];
        if let Some(rounding) = self.how.hybrid {
            rounded.copy_from_slice(x);
            rounded.chunks_exact_mut(*depth).for_each(|row| rounding.apply(row));
        }
        let x = if self.how.hybrid.is_some() { rounded } else { x };
        layer.run(threads, &layer.geometry, cast_slice(x), plus, cast_slice_mut(y))
    }

    fn activate(&self, threads: &mut kernels::Context, x: &[f32], y: &mut [f32]) -> kernels::Result {
        let Some(function) = self.activation else {
            y.copy_from_slice(x);
            return Ok(());
        };
        kernels::unary(threads, function, x, y)
    }

    /// What comes between a gate's sums and its activation.
    fn adjust(&self, x: &dyn Operands, gate: usize, sums: &mut [f32], cell: &[f32]) {
        let row = |input: usize| x.get::<f32>(input - 1).get(gate * self.units..(gate + 1) * self.units);
        clip(sums, self.limit(gate));
        if let Some(peepholes) = row(PEEPHOLES) {
            sums.iter_mut().zip(cell).zip(peepholes).for_each(|((sum, cell), weight)| *sum += cell * weight);
            clip(sums, self.limit(gate));
        }
        if let Some((norms, biases)) = row(NORMS).and_then(|norms| Some((norms, row(BIASES)?))) {
            normalize(sums, norms, biases);
        }
    }

    /// One item of the batch: updates its cell state, and fills in its hidden state.
    fn lstm(
        &self,
        threads: &mut kernels::Context,
        x: &dyn Operands,
        sums: &mut [f32],
        gates: &mut [f32],
        cell: &mut [f32],
        hidden: &mut [f32],
    ) -> kernels::Result {
        let (units, peeps) = (self.units, !x.bytes(PEEPHOLES - 1).is_empty());
        for (gate, sums) in
            sums.chunks_exact_mut(units).enumerate().filter(|&(gate, _)| !(peeps && gate == OUTPUT_GATE))
        {
            self.adjust(x, gate, sums, cell);
        }
        let (candidate, gates) = gates.split_at_mut(units);
        self.activate(threads, &sums[..units], candidate)?;
        kernels::unary(threads, kernels::Unary::Logistic, &sums[units..], gates)?;
        let (forget, gates) = gates.split_at_mut(units);
        let (show, admit) = gates.split_at_mut(units);
        let terms = cell.iter_mut().zip(&*forget).zip(&*candidate);
        if admit.is_empty() {
            terms.for_each(|((cell, forget), new)| *cell = forget * *cell + (1.0 - forget) * new);
        } else {
            terms.zip(admit).for_each(|(((cell, forget), new), admit)| *cell = forget * *cell + *admit * new);
        }
        clip(cell, self.how.cell_clip);
        round_to(cell, self.how.grids.map(|grids| grids.cell), 16);
        if peeps {
            let sums = &mut sums[OUTPUT_GATE * units..][..units];
            self.adjust(x, OUTPUT_GATE, sums, cell);
            kernels::unary(threads, kernels::Unary::Logistic, sums, show)?;
        }
        self.activate(threads, cell, hidden)?;
        hidden.iter_mut().zip(&*show).for_each(|(hidden, show)| *hidden *= show);
        round_to(hidden, self.how.grids.map(|grids| grids.hidden), 8);
        Ok(())
    }
}

impl Op for Recurrent {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([gates, state], cell) = (inputs.first()?, inputs.optional(CELL));
        let sequence = match gates.shape() {
            &[batch, width] => gates.clone().reshape(&[1, batch, width])?,
            _ if self.time_major => gates.clone(),
            _ => gates.dims::<3>().and_then(|_| transpose(cx, gates, &[1, 0, 2]))?,
        };
        let ([steps, batch, width], depth) = (sequence.dims()?, state.depth()?);
        let units = cell.map_or(Ok(0), Tensor::depth)?;
        state.expect_shape(&[batch, depth])?;
        if let Some(cell) = cell {
            let fits = cell.shape() == [batch, units] && units > 0 && [3 * units, 4 * units].contains(&width);
            ensure!(fits, "the gates do not suit {cell:?}");
        }
        let hidden = if units > 0 { units } else { width };
        let recurrent = self.matrix(cx, inputs, WEIGHTS, [batch, depth])?;
        let projects = !inputs.value(PROJECTION).is_absent();
        let projection = projects.then(|| self.matrix(cx, inputs, PROJECTION, [batch, hidden])).transpose()?;
        let made = projection.as_ref().map_or(hidden, |projection| projection.outputs);
        ensure!(recurrent.outputs == width && made == depth, "the weights do not suit {gates:?} and {state:?}");
        ensure!(volume(&[steps, batch, depth])? > 0 && width > 0, "a sequence cannot be empty");

        let none = Tensor::vector::<f32>(&[]);
        let mut operands = vec![&sequence, state, cell.unwrap_or(&none)];
        for rows in [PEEPHOLES, NORMS, BIASES].map(|at| inputs.optional(at)) {
            ensure!(rows.is_none_or(|rows| rows.len() >= width), "a list of values for each gate is too short");
            operands.push(rows.unwrap_or(&none));
        }
        operands.iter().try_for_each(|operand| operand.expect_type(DType::F32))?;
        let activation =
            self.activation.map(|function| function.kernel().ok_or_else(|| super::binary::unsupported(DType::F32)));
        let layer = Sequence {
            how: self.clone(),
            activation: activation.transpose()?,
            recurrent,
            projection,
            steps,
            batch,
            units,
        };
        let lengths = layer.lengths();
        let total = lengths.into_iter().fold(0, usize::saturating_add);
        let y = cx.launch(&operands, DType::F32, &[total], move |threads, x, y| layer.run(threads, x, y))?;

        let (outputs, state) = (y.part(0, &[steps, batch, depth])?, y.part(lengths[0], &[batch, depth])?);
        let outputs = match gates.rank() {
            2 => state.clone(),
            _ if self.time_major => outputs,
            _ => transpose(cx, &outputs, &[1, 0, 2])?,
        };
        let cell = cell.map(|_| y.part(lengths[0] + lengths[1], &[batch, units])).transpose()?;
        Ok(tvec![outputs.into(), state.into(), cell.into()])
    }

    fn is_traceable(&self) -> bool {
        true
    }

    fn pack(&self, cx: &Context, packer: &mut Packer, constants: &Inputs) -> Result<Vec<(usize, Value)>> {
        if ![WEIGHTS, PROJECTION, PROJECTION_BIAS].into_iter().all(|at| constants.is_constant(at)) {
            return Ok(Vec::new());
        }
        let given = [WEIGHTS, PROJECTION].into_iter().filter(|&at| constants.optional(at).is_some());
        given.map(|at| Ok((at, Value::Packed(packer.pack(cx, &self.recipe(constants, at)?)?)))).collect()
    }
}
