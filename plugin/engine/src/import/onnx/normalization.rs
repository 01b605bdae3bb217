//! Normalisations, and the softmax.

use super::facts::{self, Fact};
use super::layout::View;
use super::operator::signed;
use super::prelude::*;

/// `(normalised, mean, 1 / deviation)`. Without centring, the deviation is the root of the mean square.
fn standardize(op: &Operator, x: Wire, axes: &[i64], epsilon: Wire, centres: bool) -> [Wire; 3] {
    let mean = if centres { op.reduce(Reduction::Mean, x, axes) } else { Wire::ABSENT };
    let centred = if centres { op.sub(x, mean) } else { x };
    let variance = op.reduce(Reduction::Mean, op.unary(Unary::Square, centred), axes);
    let factor = op.unary(Unary::Rsqrt, op.add(variance, epsilon));
    [op.mul(centred, factor), mean, factor]
}

fn epsilon(op: &Operator, default: f32, like: Wire) -> Result<Wire> {
    op.scalar(op.real("epsilon", default), like)
}

/// A parameter may be of another type than the data.
fn like(op: &Operator, parameter: Wire, x: Wire) -> Result<Wire> {
    Ok(if parameter == Wire::ABSENT { parameter } else { op.cast(parameter, op.dtype(x)?) })
}

/// `y * scale + bias`, with one of each for each channel of `x`.
fn by_channel(op: &Operator, x: Wire, view: View, y: Wire, [scale, bias]: [Wire; 2]) -> Wires {
    let shape: Vec<_> = (1..op.rank(x)?.max(2)).map(|at| if at == 1 { -1 } else { 1 }).collect();
    let placed = |values: Wire| {
        like(op, values, x).map(|values| if view.is_moved() { values } else { op.reshape(values, &shape) })
    };
    one(view.result(op, op.add(op.mul(y, placed(scale)?), placed(bias)?)))
}

/// A product and a sum, which fold into a convolution before them.
pub(super) fn batch(op: &Operator) -> Wires {
    op.without(&["training_mode"])?;
    ensure!(op.flag("spatial", true), Unsupported, "spatial = 0");
    let [x, scale, offset, mean, variance] = op.first()?;
    let deviation = op.unary(Unary::Sqrt, op.add(like(op, variance, x)?, epsilon(op, 1e-5, x)?));
    let factor = op.div(like(op, scale, x)?, deviation);
    let shift = op.sub(like(op, offset, x)?, op.mul(like(op, mean, x)?, factor));
    by_channel(op, x, op.view(x), op.view(x).wire, [factor, shift])
}

pub(super) fn instance(op: &Operator) -> Wires {
    let [x, scale, bias] = op.first()?;
    let view = op.view(x);
    let axes = view.axes(&(2..op.rank(x)? as i64).collect::<Vec<_>>())?;
    by_channel(op, x, view, standardize(op, view.wire, &axes, epsilon(op, 1e-5, x)?, true)[0], [scale, bias])
}

pub(super) fn group(op: &Operator) -> Wires {
    let ([x, scale, bias], groups) = (op.first()?, op.count("num_groups")?);
    let (shape, channels) = (signed(&op.shape(x)?), op.len(x, 1)?);
    ensure!(channels % groups == 0, "{channels} channels do not make {groups} groups");
    let [y, ..] = standardize(op, op.reshape(x, &[shape[0], groups, -1]), &[2], epsilon(op, 1e-5, x)?, true);
    // Before opset 21 they were one for each group.
    let count = if op.opset < 21 { groups } else { channels };
    let [scale, bias] = [scale, bias].map(|values| op.reshape(values, &[count, 1]));
    one(op.reshape(op.add(op.mul(op.reshape(y, &[shape[0], count, -1]), scale), bias), &shape))
}

pub(super) fn layer(op: &Operator, centres: bool) -> Wires {
    let ([x, scale], first) = (op.first()?, op.int("axis", -1));
    let axes = if first == -1 { vec![-1] } else { (axis(first, op.rank(x)?)? as i64..op.rank(x)? as i64).collect() };
    let [y, mean, factor] = standardize(op, x, &axes, epsilon(op, 1e-5, x)?, centres);
    let y = op.add(op.mul(y, like(op, scale, x)?), like(op, op.optional(2), x)?);
    let stash = |x: Wire| op.cast(x, DType::F32);
    Ok(match centres {
        true if op.wants(1) || op.wants(2) => tvec![y, stash(mean), stash(factor)],
        false if op.wants(1) => tvec![y, stash(factor)],
        _ => tvec![y],
    })
}

/// Of a sum with a residual, which is an output too.
pub(super) fn skip_layer(op: &Operator, centres: bool) -> Wires {
    let [x, skip, scale] = op.first()?;
    let (offset, bias) = if centres { (op.optional(3), op.optional(4)) } else { (Wire::ABSENT, op.optional(3)) };
    let sum = op.note(op.add(op.add(x, bias), skip), facts::same(op));
    let [y, mean, factor] = standardize(op, sum, &[-1], epsilon(op, 1e-12, x)?, centres);
    Ok(tvec![op.add(op.mul(y, scale), offset), mean, factor, sum])
}

/// BERT's embeddings, their normalised sum, and the length of each text.
pub(super) fn embed_layer(op: &Operator) -> Wires {
    let [words, segments, by_word, by_position, by_segment, scale, offset, mask, positions] = op.optionals();
    let counting = [op.integer(0), op.gather(op.measure(words), op.integer(1), 0), op.integer(1)];
    let positions = if op.has(8) { positions } else { op.apply(Range, &counting) };
    let sum = op.add(op.gather(by_word, words, 0), op.gather(by_position, positions, 0));
    let sum = op.add(sum, if op.has(1) { op.gather(by_segment, segments, 0) } else { Wire::ABSENT });
    let [y, ..] = standardize(op, sum, &[-1], epsilon(op, 1e-12, by_word)?, true);
    let mask = if op.has(7) { mask } else { op.apply(FillLike(0), &[words]) };
    let lengths =
        op.note(op.squeeze(op.reduce(Reduction::Sum, mask, &[1]), 1), Fact::ranked(Some(DType::I32), Some(1)));
    let [y, sum] =
        [op.add(op.mul(y, scale), offset), sum].map(|y| op.note(y, Fact::ranked(op.fact(by_word).dtype, Some(3))));
    Ok(tvec![y, lengths, sum])
}

pub(super) fn mean_variance(op: &Operator) -> Wires {
    let (x, axes) = (op.input(0)?, if op.ints("axes").is_empty() { &[0, 2, 3] } else { op.ints("axes") });
    let centred = op.sub(x, op.reduce(Reduction::Mean, x, axes));
    let deviation = op.unary(Unary::Sqrt, op.reduce(Reduction::Mean, op.unary(Unary::Square, centred), axes));
    one(op.div(centred, op.add(deviation, epsilon(op, 1e-9, x)?)))
}

pub(super) fn unit_norm(op: &Operator) -> Wires {
    let x = op.input(0)?;
    let norm = super::pooling::norm(op, x, |powers| Ok(op.reduce(Reduction::Sum, powers, &[op.int("axis", -1)])))?;
    one(op.binary(Binary::DivNoNan, x, norm))
}

pub(super) fn local_response(op: &Operator) -> Wires {
    let (x, len) = (op.input(0)?, op.count("size")?);
    let (bias, alpha, beta) = (op.real("bias", 1.0), op.real("alpha", 1e-4) / len as f32, op.real("beta", 0.75));
    ensure!(len % 2 == 1, Unsupported, "the even size {len}");
    op.along(x, 1, |x| one(op.apply(LocalResponse { radius: len as usize / 2, bias, alpha, beta }, &[x])))
}

/// Before opset 13, these three took all the axes from the named one on as one.
fn along_rows(op: &Operator, function: impl FnOnce(Wire) -> Result<Wire>) -> Wires {
    let (x, along) = (op.input(0)?, op.int("axis", if op.opset < 13 { 1 } else { -1 }));
    if op.opset >= 13 || along == -1 || axis(along, op.rank(x)?)? + 1 == op.rank(x)? {
        return op.along(x, along, |x| one(function(x)?));
    }
    let shape = op.shape(x)?;
    let rows = op.reshape(x, &[-1, volume(&shape[axis(along, shape.len())?..])? as i64]);
    one(op.reshape(function(rows)?, &signed(&shape)))
}

pub(super) fn softmax(op: &Operator) -> Wires {
    along_rows(op, |x| Ok(op.apply(Softmax { beta: 1.0 }, &[x])))
}

pub(super) fn log_softmax(op: &Operator) -> Wires {
    along_rows(op, |x| Ok(op.build(|graph| graph.log_softmax(x))))
}

pub(super) fn hardmax(op: &Operator) -> Wires {
    let [on, off] = [1, 0].map(|value| op.scalar(value, op.input(0)?));
    along_rows(op, |x| {
        let best = op.apply(ArgExtreme { largest: true, dtype: DType::I64 }, &[x, op.integer(-1)]);
        Ok(op.apply(OneHot { axis: -1 }, &[best, op.cut(op.measure(x), 0, [-1, i64::MAX, 1]), on?, off?]))
    })
}
