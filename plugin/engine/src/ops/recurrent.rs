//! Recurrent layers over a whole sequence. What the input adds to the gates is one product, made beforehand.

use kernels::{Epilogue, Filter, FloatConv, Geometry};

use super::concat::stack;
use super::conv::lend;
use super::permute::transpose;
use super::prelude::*;
use super::quantize::RoundRows;
use super::unary::{Unary, unary};
use super::{Affine, Order};
use crate::budget::Reservation;

/// `(gates, output state, weights, cell state?, peepholes?, norms?, biases?, projection?, projection bias?)` to
/// `(outputs, output state, cell state)`.
///
/// With a cell state it is an LSTM, and otherwise a plain RNN. The gates lie side by side as forget, cell, output and
/// input; without the last, input and forget gates are coupled. Peepholes, norms and biases have a row for each gate.
/// Biases come here only with norms, which they must follow.
#[derive(Default)]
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
    pub packed: Option<Weights>,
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

pub(crate) struct Weights {
    recurrent: Matrix,
    projection: Option<Matrix>,
}

struct Matrix {
    kernel: FloatConv,
    outputs: usize,
    _memory: Reservation,
}

impl Matrix {
    fn new(cx: &Context, weights: &Tensor, bias: Option<&Tensor>) -> Result<Self> {
        let ([outputs, inputs], bias) = (weights.dims()?, bias.map(Tensor::as_slice).transpose()?);
        let filter = Filter::fully_connected(Order::Ohwi, outputs, inputs);
        let kernel = FloatConv::new(cx.kernels.cpu(), &filter, &lend(cx, weights)?, bias)?;
        Ok(Self { _memory: cx.arena.reserve(kernel.packed_bytes())?, kernel, outputs })
    }

    fn times(&self, cx: &mut Context, x: &Tensor, hybrid: Option<RoundRows>, plus: Option<&Tensor>) -> Result<Tensor> {
        let ([batch, len], mut x) = (x.dims()?, x.clone());
        if let Some(rounding) = hybrid {
            x = cx.arena.unshare(x)?;
            x.as_mut_slice()?.chunks_exact_mut(len.max(1)).for_each(|row| rounding.apply(row));
        }
        let epilogue = Epilogue { residual: plus.map(Tensor::as_slice).transpose()?, ..Default::default() };
        let mut y = cx.arena.alloc(DType::F32, &[batch, self.outputs])?;
        self.kernel.run(&mut cx.kernels, &Geometry::rows(batch), x.as_slice()?, &epilogue, y.as_mut_slice()?)?;
        Ok(y)
    }
}

const WEIGHTS: usize = 2;
const CELL: usize = 3;
const PEEPHOLES: usize = 4;
const NORMS: usize = 5;
const BIASES: usize = 6;
const PROJECTION: usize = 7;
const PROJECTION_BIAS: usize = 8;

impl Weights {
    fn new(cx: &Context, inputs: &Inputs) -> Result<Self> {
        let projection =
            inputs.optional(PROJECTION).map(|weights| Matrix::new(cx, weights, inputs.optional(PROJECTION_BIAS)));
        Ok(Self { recurrent: Matrix::new(cx, inputs.get(WEIGHTS)?, None)?, projection: projection.transpose()? })
    }
}

fn clip(values: &mut [f32], limit: f32) {
    if limit > 0.0 {
        values.iter_mut().for_each(|value| *value = value.clamp(-limit, limit));
    }
}

fn round_to(values: &mut [f32], grid: Option<Affine>, bits: i32) {
    if let Some(Affine { scale, zero_point }) = grid {
        let (zero, half) = (zero_point as f32, (1 << (bits - 1)) as f32);
        values.iter_mut().for_each(|x| *x = ((*x / scale + zero).round().clamp(-half, half - 1.0) - zero) * scale);
    }
}

fn normalize(row: &mut [f32], norms: &[f32], biases: &[f32]) {
    let mean = row.iter().sum::<f32>() / row.len() as f32;
    let variance = row.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / row.len() as f32;
    let scale = (variance + 1e-8).sqrt().recip();
    row.iter_mut().zip(norms).zip(biases).for_each(|((x, norm), bias)| *x = (*x - mean) * scale * norm + bias);
}

impl Recurrent {
    fn activate(&self, cx: &mut Context, x: Tensor) -> Result<Tensor> {
        self.activation.map_or(Ok(x.clone()), |function| unary(cx, function, &x))
    }

    /// The input's share of the gates, within their limits.
    fn saturated(&self, cx: &Context, gates: Tensor, cell: Option<&Tensor>) -> Result<Tensor> {
        let Some((grids, cell)) = self.grids.zip(cell) else { return Ok(gates) };
        let (units, width, mut gates) = (cell.depth()?.max(1), gates.depth()?.max(1), cx.arena.unshare(gates)?);
        for row in gates.as_mut_slice()?.chunks_exact_mut(width) {
            row.chunks_exact_mut(units).zip(grids.gate_limits).for_each(|(gate, limit)| clip(gate, limit));
        }
        Ok(gates)
    }

    /// One gate of every item in the batch, before its activation.
    fn gate(&self, cx: &Context, inputs: &Inputs, sums: &Tensor, cell: &Tensor, which: usize) -> Result<Tensor> {
        let [_, units] = cell.dims()?;
        let gate = Layout::dense(sums.shape()).narrow(1, which * units, units, 1).read(&cx.arena, sums)?;
        let row = |at: usize| inputs.optional(at).map(|rows| rows.part(which * units, &[units])).transpose();
        let (peepholes, norms) = (row(PEEPHOLES)?, row(NORMS)?.zip(row(BIASES)?));
        let limit = self.grids.map_or(0.0, |grids| grids.gate_limits[which]);
        if peepholes.is_none() && norms.is_none() && self.grids.is_none() {
            return Ok(gate);
        }
        let mut gate = cx.arena.unshare(gate)?;
        for (gate, cell) in
            gate.as_mut_slice::<f32>()?.chunks_exact_mut(units).zip(cell.as_slice::<f32>()?.chunks_exact(units))
        {
            clip(gate, limit);
            if let Some(peepholes) = &peepholes {
                gate.iter_mut()
                    .zip(cell)
                    .zip(peepholes.as_slice::<f32>()?)
                    .for_each(|((x, cell), weight)| *x += cell * weight);
                clip(gate, limit);
            }
            if let Some((norms, biases)) = &norms {
                normalize(gate, norms.as_slice()?, biases.as_slice()?);
            }
        }
        Ok(gate)
    }

    /// Updates the cell state, and returns the hidden state.
    fn lstm(&self, cx: &mut Context, inputs: &Inputs, sums: &Tensor, cell: &mut Tensor) -> Result<Tensor> {
        let ([batch, units], width) = (cell.dims()?, sums.depth()?);
        ensure!(
            units > 0 && sums.shape()[0] == batch && [3 * units, 4 * units].contains(&width),
            "the gates do not suit {cell:?}"
        );
        let sigmoid = |cx: &mut Context, cell: &Tensor, which| {
            unary(cx, Unary::Logistic, &self.gate(cx, inputs, sums, cell, which)?)
        };
        let (forget, candidate) = (sigmoid(cx, cell, 0)?, self.activate(cx, self.gate(cx, inputs, sums, cell, 1)?)?);
        let admit = if width == 4 * units { Some(sigmoid(cx, cell, 3)?) } else { None };
        let (forget, admit) = (forget.as_slice::<f32>()?, admit.as_ref().map(Tensor::as_slice::<f32>).transpose()?);
        let state = cell.as_mut_slice::<f32>()?;
        for (at, ((state, forget), candidate)) in
            state.iter_mut().zip(forget).zip(candidate.as_slice::<f32>()?).enumerate()
        {
            *state = forget * *state + admit.map_or(1.0 - forget, |admit| admit[at]) * candidate;
        }
        clip(state, self.cell_clip);
        round_to(state, self.grids.map(|grids| grids.cell), 16);
        let (mut hidden, shown) = (sigmoid(cx, cell, 2)?, self.activate(cx, cell.clone())?);
        let values = hidden.as_mut_slice::<f32>()?;
        values.iter_mut().zip(shown.as_slice::<f32>()?).for_each(|(gate, shown)| *gate *= shown);
        round_to(values, self.grids.map(|grids| grids.hidden), 8);
        Ok(hidden)
    }
}

impl Op for Recurrent {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let weights = match &self.packed {
            Some(packed) => packed,
            None => &Weights::new(cx, inputs)?,
        };
        let (gates, mut state) = (inputs.get(0)?, inputs.get(1)?.clone());
        let mut cell = inputs.optional(CELL).map(|cell| cx.arena.unshare(cell.clone())).transpose()?;
        let sequence = match gates.shape() {
            &[batch, width] => gates.clone().reshape(&[1, batch, width])?,
            _ if self.time_major => gates.clone(),
            _ => gates.dims::<3>().and_then(|_| transpose(cx, gates, &[1, 0, 2]))?,
        };
        let sequence = self.saturated(cx, sequence, cell.as_ref())?;
        let [steps, ..] = sequence.dims::<3>()?;
        let _list = cx.arena.reserve(3 * steps * size_of::<Tensor>())?;
        let mut outputs = Vec::with_capacity(steps);
        for step in 0..steps {
            cx.check_deadline()?;
            let input = sequence.row(if self.reversed { steps - 1 - step } else { step })?;
            let sums = weights.recurrent.times(cx, &state, self.hybrid, Some(&input))?;
            state = match &mut cell {
                Some(cell) => self.lstm(cx, inputs, &sums, cell)?,
                None => self.activate(cx, sums)?,
            };
            if let Some(projection) = &weights.projection {
                state = projection.times(cx, &state, self.hybrid, None)?;
                clip(state.as_mut_slice()?, self.projection_clip);
                round_to(state.as_mut_slice()?, self.grids.map(|grids| grids.output), 8);
            }
            outputs.push(state.clone());
        }
        if self.reversed {
            outputs.reverse();
        }
        let y = match gates.rank() {
            2 => state.clone(),
            _ => stack(cx, &outputs.iter().collect::<Vec<_>>(), i64::from(!self.time_major))?,
        };
        Ok(tvec![y.into(), state.into(), cell.map_or(Value::Absent, Value::from)])
    }

    fn pack(&mut self, cx: &mut Context, constants: &Inputs) -> Result<&'static [usize]> {
        const PACKED: &[usize] = &[WEIGHTS, PROJECTION, PROJECTION_BIAS];
        if !PACKED.iter().all(|&at| constants.is_constant(at)) {
            return Ok(&[]);
        }
        self.packed = Some(Weights::new(cx, constants)?);
        Ok(PACKED)
    }
}
