//! The recurrent layers. What the input adds to the gates is one product for the whole sequence.

use super::control::{Turn, repeat};
use super::facts::Fact;
use super::math::activate;
use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Plain,
    /// Its gates are update, reset and new.
    Gru,
    /// Its gates are input, output, forget and cell.
    Lstm,
}

/// An activation's name, with its `alpha` and `beta`.
type Function<'a> = (&'a str, [Option<f32>; 2]);

impl Cell {
    fn gates(self) -> i64 {
        [1, 3, 4][self as usize]
    }

    fn usual_functions(self) -> &'static [&'static str] {
        [&["Tanh"][..], &["Sigmoid", "Tanh"], &["Sigmoid", "Tanh", "Tanh"]][self as usize]
    }
}

/// Those of all directions. Each takes as many of the listed parameters as it has.
fn functions<'a>(op: &Operator<'a, '_>, cell: Cell, directions: usize) -> Result<Vec<Function<'a>>> {
    let (usual, named) = (cell.usual_functions(), op.texts("activations"));
    let count = directions * usual.len();
    ensure!(named.is_empty() || named.len() >= count, "it names {} activations, not {count}", named.len());
    let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"].map(|name| op.floats(name).iter().copied());
    let function = |at: usize| {
        let name = named.get(at).map_or(usual[at % usual.len()], String::as_str);
        let is_any = |names: &[&str]| names.iter().any(|other| name.eq_ignore_ascii_case(other));
        let has_beta = is_any(&["Affine", "ScaledTanh", "HardSigmoid"]);
        let has_alpha = has_beta || is_any(&["LeakyRelu", "ThresholdedRelu", "Elu"]);
        (name, [has_alpha.then(|| alphas.next()).flatten(), has_beta.then(|| betas.next()).flatten()])
    };
    Ok((0..count).map(function).collect())
}

/// One direction of a layer. Sequences are `[time, batch, channels]`.
struct Pass<'a> {
    cell: Cell,
    units: i64,
    is_reversed: bool,
    functions: &'a [Function<'a>],
    /// What the input adds.
    gates: Wire,
    weights: Wire,
    /// The part of a GRU's bias that its reset gate may scale.
    late_bias: Wire,
    peepholes: Wire,
    lengths: Wire,
    /// The output, and for an LSTM the cell state.
    states: Vec<Wire>,
}

/// ONNX Runtime's LSTM with 8-bit weights, which it stores transposed.
pub(super) fn dynamic_lstm(op: &Operator) -> Wires {
    let mut inputs = op.optionals::<8>();
    for (at, scale) in [(1, 8), (2, 10)] {
        let [scale, zero] = [op.input(scale)?, op.input(scale + 1)?].map(|x| op.cast(x, DType::F32));
        let directions = if op.text("direction", "") == "bidirectional" { 2 } else { 1 };
        let [scale, zero] = [scale, zero].map(|x| op.reshape(x, &[directions, 1, -1]));
        inputs[at] = op.transpose(op.mul(op.sub(op.cast(op.input(at)?, DType::F32), zero), scale), &[0, 2, 1]);
    }
    layer(&op.with_inputs(&inputs), Cell::Lstm)
}

fn is_quantized(op: &Operator) -> bool {
    op.node.operator.ends_with("DynamicQuantizeLSTM")
}

/// What a product reads: for the 8-bit LSTM, `x` as it is after a dynamic quantisation.
fn operand(op: &Operator, x: Wire) -> Wire {
    if !is_quantized(op) {
        return x;
    }
    let steps = op.apply_many(QuantizeDynamically, &[x], 3);
    op.mul(op.sub(op.cast(steps[0], DType::F32), op.cast(steps[2], DType::F32)), steps[1])
}

pub(super) fn layer(op: &Operator, cell: Cell) -> Wires {
    op.without(&["input_forget"])?;
    let ([x, weights, recurrent], [.., biases, lengths, first_output, first_cell, peepholes]) =
        (op.first()?, op.optionals::<8>());
    let units = op.count("hidden_size")?;
    let directions: &[bool] = match op.text("direction", "forward") {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        _ => return Err(op.refusal("direction")),
    };
    let (functions, width) = (functions(op, cell, directions.len())?, cell.gates() * units);
    let by_time = |x: Wire| if op.flag("layout", false) { op.transpose(x, &[1, 0, 2]) } else { x };
    // Neither waits for a type or a shape, because a loop cannot be made that late.
    let dtype = op.fact(weights).dtype.or(op.fact(x).dtype).unwrap_or(DType::F32);
    let (x, zero) = (operand(op, by_time(x)), op.cast(op.float(0.0), dtype));
    let zeros =
        op.apply(BroadcastTo, &[zero, op.concat(&[op.cut(op.measure(x), 0, [1, 2, 1]), op.integers(&[units])], 0)]);

    let mut passes = Vec::new();
    for ((at, &is_reversed), functions) in (0..).zip(directions).zip(functions.chunks(cell.usual_functions().len())) {
        let own = |x: Wire| if x == Wire::ABSENT { x } else { op.gather(x, op.integer(at), 0) };
        let bias =
            |start: i64, end: i64| if op.has(3) { op.cut(own(biases), 0, [start, end, 1]) } else { Wire::ABSENT };
        let early = if cell == Cell::Gru && op.has(3) {
            op.pad(bias(width, width + 2 * units), &[[0, units]], Wire::ABSENT)
        } else {
            bias(width, 2 * width)
        };
        let state = |&x: &Wire| op.note_type(if x == Wire::ABSENT { zeros } else { own(by_time(x)) }, dtype);
        let mut pass = Pass {
            cell,
            units,
            is_reversed,
            functions,
            gates: Wire::ABSENT,
            weights: own(recurrent),
            late_bias: if cell == Cell::Gru { bias(2 * width - units, 2 * width) } else { Wire::ABSENT },
            peepholes: own(peepholes),
            lengths,
            states: [first_output, first_cell][..1 + usize::from(cell == Cell::Lstm)].iter().map(state).collect(),
        };
        let is_usual =
            functions.iter().zip(cell.usual_functions()).all(|((name, _), usual)| name.eq_ignore_ascii_case(usual));
        let has_kernel = is_usual
            && cell != Cell::Gru
            && dtype == DType::F32
            && !is_quantized(op)
            && !op.has(4)
            && !op.has(7)
            && op.floats("clip").is_empty();
        let ordered = |rows: Wire| match rows {
            _ if rows == Wire::ABSENT || !has_kernel || cell == Cell::Plain => rows,
            _ => op.concat(&[3, 2, 1, 0].map(|gate| op.cut(rows, 0, [gate * units, (gate + 1) * units, 1])), 0),
        };
        pass.gates = op.add(op.matmul(x, ordered(own(weights)), true), ordered(op.add(bias(0, width), early)));
        passes.push(if has_kernel {
            let layer = Recurrent {
                activation: Some(Unary::Tanh),
                time_major: true,
                reversed: is_reversed,
                ..Recurrent::default()
            };
            let inputs = [
                pass.gates,
                pass.states[0],
                ordered(pass.weights),
                pass.states.get(1).copied().unwrap_or(Wire::ABSENT),
            ];
            op.apply_many(layer, &inputs, 1 + pass.states.len())
        } else {
            pass.in_a_loop(op, dtype)?
        });
    }
    let joined = |at: usize| {
        let (rank, axis) = if at == 0 { (4, 1) } else { (3, 0) };
        let y = op.apply(Stack { axis }, &passes.iter().map(|results| results[at]).collect::<Vec<_>>());
        let y = if at == 0 && op.flag("layout", false) {
            op.transpose(y, &[2, 0, 1, 3])
        } else if at == 0 {
            y
        } else {
            by_time(y)
        };
        op.note(y, Fact::ranked(Some(dtype), Some(rank)))
    };
    Ok((0..passes[0].len()).map(joined).collect())
}

impl Pass<'_> {
    /// The outputs, and the last states.
    fn in_a_loop(&self, op: &Operator, dtype: DType) -> Wires {
        let (count, units) = (op.gather(op.measure(self.gates), op.integer(0), 0), self.units);
        let weights = match self.cell {
            Cell::Gru => {
                [op.cut(self.weights, 0, [0, 2 * units, 1]), op.cut(self.weights, 0, [2 * units, i64::MAX, 1])]
            }
            _ => [self.weights, Wire::ABSENT],
        };
        let lengths = if self.lengths == Wire::ABSENT {
            self.lengths
        } else {
            op.unsqueeze(op.cast(self.lengths, DType::I64), 1)
        };
        let shared = [self.gates, count, lengths, weights[0], weights[1], self.late_bias, self.peepholes];
        let mut results =
            repeat(op, [count, Wire::ABSENT], &self.states, &shared, |op, Turn { index, carried, shared, .. }| {
                let time = if self.is_reversed { op.sub(op.sub(shared[1], op.integer(1)), index) } else { index };
                let mut next = self.step(op, dtype, op.gather(shared[0], time, 0), carried, &shared[3..])?;
                let mut output = next[0];
                if lengths != Wire::ABSENT {
                    // Past its end, a sequence keeps its state and gives zeros.
                    let is_live = op.binary(Binary::Less, time, shared[2]);
                    output = op.select(is_live, output, op.cast(op.float(0.0), dtype));
                    next.iter_mut().zip(carried).for_each(|(next, &old)| *next = op.select(is_live, *next, old));
                }
                Ok([Wire::ABSENT].into_iter().chain(next).chain([op.note_type(output, dtype)]).collect())
            })?;
        results.rotate_right(1);
        if self.is_reversed {
            results[0] = op.apply(Reverse, &[results[0], op.integers(&[0])]);
        }
        Ok(results)
    }

    fn step(&self, op: &Operator, dtype: DType, gates: Wire, states: &[Wire], shared: &[Wire]) -> Wires {
        let (&[weights, new_weights, late_bias, peepholes], output) = (shared, states[0]) else {
            bail!("a weight is missing")
        };
        let gate = |x: Wire, at: i64| {
            if x == Wire::ABSENT { x } else { op.cut(x, -1, [at * self.units, (at + 1) * self.units, 1]) }
        };
        let plain =
            |at: usize, x: Wire| activate(op, self.functions[at].0, self.functions[at].1, op.note_type(x, dtype));
        let clipped = |at: usize, x: Wire| match *op.floats("clip") {
            [limit, ..] if limit > 0.0 => plain(at, op.unary(Unary::Clamp([-limit, limit]), x)),
            _ => plain(at, x),
        };
        let recurrent = op.matmul(operand(op, output), weights, true);
        Ok(match self.cell {
            Cell::Plain => tvec![clipped(0, op.add(gates, recurrent))?],
            Cell::Gru => {
                let both = clipped(0, op.add(op.cut(gates, -1, [0, 2 * self.units, 1]), recurrent))?;
                let (update, reset) = (gate(both, 0), gate(both, 1));
                let remembered = match op.flag("linear_before_reset", false) {
                    true => op.mul(reset, op.add(op.matmul(output, new_weights, true), late_bias)),
                    false => op.add(op.matmul(op.mul(reset, output), new_weights, true), late_bias),
                };
                let new = clipped(1, op.add(gate(gates, 2), remembered))?;
                tvec![op.add(new, op.mul(update, op.sub(output, new)))]
            }
            Cell::Lstm => {
                let sums = op.add(gates, recurrent);
                let peeping = |at: i64, cell: Wire| match peepholes {
                    Wire::ABSENT => clipped(0, gate(sums, at)),
                    _ => clipped(0, op.add(gate(sums, at), op.mul(gate(peepholes, at), cell))),
                };
                let (admit, keep) = (peeping(0, states[1])?, peeping(2, states[1])?);
                let cell = op.add(op.mul(keep, states[1]), op.mul(admit, clipped(1, gate(sums, 3))?));
                tvec![op.mul(peeping(1, cell)?, plain(2, cell)?), cell]
            }
        })
    }
}
