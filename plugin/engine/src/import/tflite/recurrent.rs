//! The LSTM, RNN and SVDF families. Quantised ones compute in floats, and round where LiteRT stores a value.

use super::operator::{Operator, Wires, bounds, required};
use super::schema::{ActivationFunctionType, LSTMKernelType};
use super::spec::Spec;
use crate::error::{Result, ensure, error};
use crate::graph::Wire;
use crate::ops::{
    Affine, AssignVariable, Binary, Bitcast, Conv, Dequantize, Grids, Numerics, Order, Recurrent, Reduction, RoundRows,
    SetDiagonal, Split, Unary,
};
use crate::tensor::{DType, Tensor, size, tvec};

fn activation(function: ActivationFunctionType) -> Result<Option<Unary>> {
    Ok(if function == ActivationFunctionType::TANH { Some(Unary::Tanh) } else { bounds(function)?.map(Unary::Clamp) })
}

impl Operator<'_, '_, '_> {
    /// Weights or a bias as floats, or nothing if left out.
    fn weights(&mut self, input: usize) -> Result<Wire> {
        if !self.has(input) {
            return Ok(Wire::ABSENT);
        }
        let (mut wire, spec) = (self.input(input)?, self.spec(input)?.clone());
        let Some(mut quantization) = spec.quantization.clone() else { return self.real(input) };
        if spec.dtype == DType::U8 {
            // The first dynamic-range models called their signed weights uint8.
            wire = self.add(Bitcast(DType::I8), &[wire]);
            quantization.zero_points.fill(0);
        }
        Ok(self.add(Dequantize(quantization), &[wire]))
    }

    /// How activations are rounded before they meet these weights.
    fn hybrid(&self, weights: usize, asymmetric: bool) -> Result<Option<RoundRows>> {
        Ok((self.spec(0)?.dtype.is_float() && self.spec(weights)?.dtype.is_integer())
            .then_some(RoundRows { asymmetric }))
    }

    fn project(&mut self, x: Wire, weights: Wire, bias: Wire, hybrid: Option<RoundRows>) -> Wire {
        let x = hybrid.map_or(x, |rounding| self.add(rounding, &[x]));
        self.add(Conv::dense(Order::Ohwi, true), &[x, weights, bias])
    }

    fn write_state(&mut self, input: usize, real: Wire) -> Result<()> {
        let spec = self.spec(input)?.clone();
        let inputs = [self.state(input)?, self.quantize(real, &spec)];
        self.add_many(AssignVariable, &inputs, 0);
        Ok(())
    }

    /// Recurrent weights, of which a file may hold just the diagonal.
    fn matrix(&mut self, input: usize) -> Result<Wire> {
        let (weights, is_diagonal) = (self.weights(input)?, self.spec(input).is_ok_and(|spec| spec.shape.len() == 1));
        Ok(if is_diagonal { self.add(SetDiagonal, &[weights]) } else { weights })
    }

    fn stacked(&mut self, inputs: &[usize]) -> Result<Wire> {
        self.stacked_as(inputs, Self::weights)
    }

    /// These matrices in their stored width, if they and the input `x` that they multiply are all `int8`.
    fn stacked_bytes(&mut self, inputs: &[usize], x: usize) -> Result<Option<(Wire, Numerics)>> {
        let on_a_grid = |spec: &Spec| spec.affine().filter(|_| spec.dtype == DType::I8);
        let (Some(grid), mut scales) = (on_a_grid(self.spec(x)?), Vec::new()) else { return Ok(None) };
        for &input in inputs.iter().filter(|&&input| self.has(input)).collect::<Vec<_>>() {
            let (wire, spec) = (self.input(input)?, self.spec(input)?.clone());
            let stored = self.graph.constant(wire).filter(|matrix| !matrix.is_empty()).map(Tensor::shape);
            let (Some(Affine { scale, zero_point: 0 }), Some(&[rows, _])) = (on_a_grid(&spec), stored) else {
                return Ok(None);
            };
            self.scope.importer.job.charge(rows * 3 * size_of::<f32>())?;
            scales.resize(scales.len() + rows, scale);
        }
        let numerics = Numerics::Dynamic { scales: scales.into(), grid: Some(grid) };
        Ok(Some((self.stacked_as(inputs, Self::optional)?, numerics)))
    }

    /// The given ones among these inputs, one after the other.
    fn stacked_as(&mut self, inputs: &[usize], read: fn(&mut Self, usize) -> Result<Wire>) -> Result<Wire> {
        let mut parts = inputs.iter().map(|&input| read(self, input)).collect::<Result<Vec<_>>>()?;
        parts.retain(|&part| part != Wire::ABSENT);
        Ok(if parts.is_empty() { Wire::ABSENT } else { self.concat(&parts, 0) })
    }
}

/// Where one direction of an LSTM finds its inputs.
struct LstmInputs {
    x: usize,
    /// The first of 17: four input weights, four recurrent ones, three peepholes, four biases, and the projection.
    weights: usize,
    /// The output state, then the cell state.
    state: usize,
    norms: Option<usize>,
    /// A second input, and the first of its four weights.
    auxiliary: Option<[usize; 2]>,
}

const ONE_WAY: LstmInputs = LstmInputs { x: 0, weights: 1, state: 18, norms: Some(20), auxiliary: None };

/// From the file's order of gates (input, forget, cell, output) to ours.
fn gates(first: usize) -> [usize; 4] {
    [first + 2, first + 1, first + 3, first]
}

fn lstm(op: &mut Operator, mut cell: Recurrent, at: LstmInputs, asymmetric: bool) -> Result<Wire> {
    let first = at.weights;
    cell.hybrid = op.hybrid(first + 1, asymmetric)?;
    if let Some(output) = op.spec(at.state)?.affine() {
        let intermediates = op.raw.intermediates().unwrap_or_default();
        ensure!(
            intermediates.len() == 5,
            Unsupported,
            "{} intermediate tensors, as an 8-bit cell state has",
            intermediates.len()
        );
        let hidden = op.scope.spec(intermediates.get(4))?.affine().filter(|_| op.has(first + 15)).unwrap_or(output);
        let state = op.spec(at.state + 1)?.affine().ok_or_else(|| error!("its cell state has no scale"))?;
        // The sums are 16-bit, with 12 bits of fraction unless layer normalisation gives them a scale.
        let mut gate_limits = [8.0; 4];
        if at.norms.is_some_and(|norms| op.has(norms + 1)) {
            for (limit, gate) in gate_limits.iter_mut().zip(gates(0)) {
                *limit = op.scope.spec(intermediates.get(gate))?.affine().map_or(0.0, |sum| sum.scale * 32768.0);
            }
        }
        cell.grids = Some(Grids { gate_limits, cell: state, hidden, output });
    }
    let norms = at.norms.map_or(Ok(Wire::ABSENT), |norms| op.stacked(&gates(norms)))?;
    let biases = op.stacked(&gates(first + 11))?;
    let (early, late) = if norms == Wire::ABSENT { (biases, Wire::ABSENT) } else { (Wire::ABSENT, biases) };
    let x = op.real(at.x)?;
    let mut sums = match op.stacked_bytes(&gates(first), at.x)? {
        Some((weights, numerics)) => op.add(Conv { numerics, ..Conv::dense(Order::Ohwi, true) }, &[x, weights, early]),
        None => op.stacked(&gates(first)).map(|weights| op.project(x, weights, early, cell.hybrid))?,
    };
    if let Some([x, weights]) = at.auxiliary {
        let (x, weights) = (op.real(x)?, op.stacked(&gates(weights))?);
        let more = op.project(x, weights, Wire::ABSENT, cell.hybrid);
        sums = op.binary(Binary::Add, sums, more);
    }
    let mut peepholes = Wire::ABSENT;
    if op.has(first + 10) {
        // The cell gate has none.
        let (forget, rest) = (op.weights(first + 9)?, op.stacked(&[first + 10, first + 8])?);
        let none = op.with_float(Binary::Mul, forget, 0.0);
        peepholes = op.concat(&[none, forget, rest], 0);
    }
    let recurrent;
    (recurrent, cell.numerics) = match op.stacked_bytes(&gates(first + 4), at.state)? {
        Some(bytes) => bytes,
        None => (op.stacked_as(&gates(first + 4), Operator::matrix)?, Numerics::Float),
    };
    let projection = [op.weights(first + 15)?, op.weights(first + 16)?];
    let [output, state] = [at.state, at.state + 1].map(|input| op.real(input));
    let lengths = &op.spec(first + 5)?.shape;
    let [units, output_size] = [lengths.first(), lengths.last()].map(|len| len.map_or(0, |&len| len as i64));
    let (output, state) = (op.reshape(output?, &[-1, output_size]), op.reshape(state?, &[-1, units]));
    let results =
        op.add_many(cell, &[sums, output, recurrent, state, peepholes, norms, late, projection[0], projection[1]], 3);
    op.write_state(at.state, results[1])?;
    op.write_state(at.state + 1, results[2])?;
    Ok(results[0])
}

fn cell_with(
    function: ActivationFunctionType,
    [cell_clip, projection_clip]: [f32; 2],
    time_major: bool,
) -> Result<Recurrent> {
    Ok(Recurrent { activation: activation(function)?, time_major, cell_clip, projection_clip, ..Recurrent::default() })
}

pub(super) fn lstm_step(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_lstmoptions())?;
    if options.kernel_type() == LSTMKernelType::BASIC {
        return basic_lstm(op);
    }
    let cell = cell_with(options.fused_activation_function(), [options.cell_clip(), options.proj_clip()], true)?;
    let y = lstm(op, cell, ONE_WAY, options.asymmetric_quantize_inputs())?;
    op.store(y)
}

/// `(x, output state, weights, bias, cell state)` to `(output, cell state, joined inputs, gates)`.
fn basic_lstm(op: &mut Operator) -> Wires {
    let (parts, last) = ([op.real(0)?, op.real(1)?], op.integer(-1));
    let (joined, weights, bias, state) = (op.concat(&parts, -1), op.real(2)?, op.weights(3)?, op.real(4)?);
    let sums = op.project(joined, weights, bias, None);
    let parts = op.add_many(Split { parts: 4 }, &[sums, last], 4);
    let [admit, forget, show] = [0, 2, 3].map(|gate| op.unary(Unary::Logistic, parts[gate]));
    let candidate = op.unary(Unary::Tanh, parts[1]);
    let terms = [op.binary(Binary::Mul, admit, candidate), op.binary(Binary::Mul, forget, state)];
    let state = op.sum(&terms);
    let shown = op.unary(Unary::Tanh, state);
    let results = [op.binary(Binary::Mul, show, shown), state, joined, sums];
    let stored = results.into_iter().take(op.output_count()).enumerate();
    stored.map(|(output, real)| op.result(output).cloned().map(|spec| op.quantize(real, &spec))).collect()
}

pub(super) fn lstm_sequence(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_unidirectional_sequence_lstmoptions())?;
    let cell = cell_with(
        options.fused_activation_function(),
        [options.cell_clip(), options.proj_clip()],
        options.time_major(),
    )?;
    let y = lstm(op, cell, ONE_WAY, options.asymmetric_quantize_inputs())?;
    op.store(y)
}

/// The input of the backward pass, and whether both passes also see the auxiliary one. An auxiliary input without
/// weights of its own is the backward output of the layer below.
fn linking(op: &Operator, auxiliary: usize, its_weights: usize) -> (usize, bool) {
    let weighted = op.has(auxiliary) && op.spec(its_weights).is_ok_and(|weights| !weights.shape.contains(&0));
    (if op.has(auxiliary) && !weighted { auxiliary } else { 0 }, weighted)
}

fn both_ways(op: &mut Operator, outputs: [Wire; 2], merge: bool) -> Wires {
    Ok(if merge { tvec![op.concat(&outputs, -1)] } else { outputs[..].into() })
}

pub(super) fn lstm_both_ways(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_bidirectional_sequence_lstmoptions())?;
    let (backward_x, weighted) = linking(op, 39, 41);
    let mut pass = |reversed: bool, x: usize, [weights, state, auxiliary]: [usize; 3]| {
        let cell = cell_with(
            options.fused_activation_function(),
            [options.cell_clip(), options.proj_clip()],
            options.time_major(),
        )?;
        let inputs = LstmInputs { x, weights, state, norms: None, auxiliary: weighted.then_some([39, auxiliary]) };
        lstm(op, Recurrent { reversed, ..cell }, inputs, options.asymmetric_quantize_inputs())
    };
    let outputs = [pass(false, 0, [1, 35, 40])?, pass(true, backward_x, [18, 37, 44])?];
    both_ways(op, outputs, options.merge_outputs())
}

/// `first` is the first of four inputs: weights, recurrent weights, bias and state.
fn rnn(
    op: &mut Operator,
    mut cell: Recurrent,
    [x, first]: [usize; 2],
    auxiliary: Option<[usize; 2]>,
    asymmetric: bool,
) -> Result<Wire> {
    cell.hybrid = op.hybrid(first, asymmetric)?;
    let (x, weights, bias) = (op.real(x)?, op.weights(first)?, op.weights(first + 2)?);
    let mut sums = op.project(x, weights, bias, cell.hybrid);
    if let Some([x, weights]) = auxiliary {
        let (x, weights) = (op.real(x)?, op.weights(weights)?);
        let more = op.project(x, weights, Wire::ABSENT, cell.hybrid);
        sums = op.binary(Binary::Add, sums, more);
    }
    let inputs = [sums, op.real(first + 3)?, op.weights(first + 1)?];
    let results = op.add_many(cell, &inputs, 2);
    op.write_state(first + 3, results[1]).map(|()| results[0])
}

pub(super) fn rnn_step(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_rnnoptions())?;
    let cell = cell_with(options.fused_activation_function(), [0.0; 2], true)?;
    Ok(tvec![rnn(op, cell, [0, 1], None, options.asymmetric_quantize_inputs())?])
}

pub(super) fn rnn_sequence(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_sequence_rnnoptions())?;
    let cell = cell_with(options.fused_activation_function(), [0.0; 2], options.time_major())?;
    Ok(tvec![rnn(op, cell, [0, 1], None, options.asymmetric_quantize_inputs())?])
}

pub(super) fn rnn_both_ways(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_bidirectional_sequence_rnnoptions())?;
    let (backward_x, weighted) = linking(op, 9, 10);
    let mut pass = |reversed: bool, inputs: [usize; 2], auxiliary: usize| {
        let cell =
            Recurrent { reversed, ..cell_with(options.fused_activation_function(), [0.0; 2], options.time_major())? };
        rnn(op, cell, inputs, weighted.then_some([9, auxiliary]), options.asymmetric_quantize_inputs())
    };
    let outputs = [pass(false, [0, 1], 10)?, pass(true, [backward_x, 5], 11)?];
    both_ways(op, outputs, options.merge_outputs())
}

/// `(x, feature weights, time weights, bias?, state)`: each filter remembers its last few features, and weighs them.
pub(super) fn svdf(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_svdfoptions())?;
    let ([filters, memory], rank) = (op.spec(2)?.dims()?.map(|len| len as i64), size(options.rank())? as i64);
    ensure!(rank > 0 && filters % rank == 0, "rank {rank} does not divide {filters} filters");
    let (x, weights, state) = (op.real(0)?, op.weights(1)?, op.spec(4)?.clone());
    let features = op.project(x, weights, Wire::ABSENT, op.hybrid(1, options.asymmetric_quantize_inputs())?);
    let features = op.quantize(features, &state);
    let (features, history) = (op.reshape(features, &[-1, filters, 1]), op.input(4)?);
    let history = op.reshape(history, &[-1, filters, memory]);
    let history = op.slice(history, &[0, 0, 1], &[-1; 3]);
    let history = op.concat(&[history, features], 2);
    let assignment = [op.state(4)?, history];
    op.add_many(AssignVariable, &assignment, 0);

    let (history, time_weights) = (op.dequantize(history, &state), op.weights(2)?);
    let weighted = op.binary(Binary::Mul, history, time_weights);
    let weighted = op.reshape(weighted, &[-1, rank.saturating_mul(memory)]);
    let sums = op.reduce(Reduction::Sum, weighted, &[1]);
    let mut terms = vec![op.reshape(sums, &[-1, filters / rank]), op.weights(3)?];
    terms.retain(|&term| term != Wire::ABSENT);
    let y = op.sum(&terms);
    // LiteRT's integer kernel only saturates.
    let function = activation(options.fused_activation_function())?.filter(|_| state.dtype.is_float());
    let y = function.map_or(y, |function| op.unary(function, y));
    op.store(y)
}
