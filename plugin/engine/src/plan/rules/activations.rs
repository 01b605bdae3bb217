//! Exporters spell GELU, hard swish and PReLU out, each in an order of its own. This finds them by their algebra.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::prelude::*;

/// The coefficients of 1, `x`, `x²` and `x³`.
type Cubic = [f32; 4];

/// A product of a tensor and a gate that is a function of it.
pub(super) fn gated(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let (mut factors, mut scale) = (TVec::new(), 1.0);
    multiply_out(graph, graph.is()?, 3, &mut factors, &mut scale)?;
    let [a, b] = factors[..] else { return None };
    let (x, function) =
        [(a, b), (b, a)].into_iter().find_map(|(x, gate)| Some((x, activation(graph, x, gate, scale)?)))?;
    graph.patch(graph.root, |patch| patch.unary(function, x))
}

/// A choice by sign between a tensor and its product with the slopes.
pub(super) fn prelu_by_choice(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let choice = graph.is::<Select>()?;
    let test = graph.producer::<Arithmetic>(choice.input(0)).filter(|test| test.op.clamp.is_none())?;
    let [x, scaled] = match test.op.op {
        Binary::Greater | Binary::GreaterEqual => [choice.input(1), choice.input(2)],
        Binary::Less | Binary::LessEqual => [choice.input(2), choice.input(1)],
        _ => return None,
    };
    let (_, slopes) = scaling(graph, scaled).filter(|&(input, _)| input == x && x == test.input(0))?;
    (number(graph, test.input(1))? == 0.0)
        .then(|| graph.patch(&choice, |patch| patch.binary(Binary::Prelu, x, slopes)))?
}

/// Keras's spelling: `relu(x) + c * relu(-x)`.
pub(super) fn prelu_by_halves(cx: &mut Context, graph: &Matcher) -> Option<Patch> {
    let Arithmetic { op: Binary::Add, clamp: None } = graph.is()?.op else { return None };
    let under = |op: Unary, wire| Some(graph.producer::<Unary>(wire).filter(|found| *found.op == op)?.input(0));
    graph.either_order().into_iter().find_map(|(_, above, below)| {
        let (x, (below, factors)) = (under(Unary::RELU, above)?, scaling(graph, below)?);
        (under(Unary::Neg, under(Unary::RELU, below)?)? == x).then_some(())?;
        let slopes = unary(cx, Unary::Neg, graph.constant(factors)?).ok()?;
        graph.patch(graph.root, |patch| {
            let slopes = patch.constant(slopes);
            patch.binary(Binary::Prelu, x, slopes)
        })
    })
}

/// The operands of a product whose second is a constant of finite floats.
fn scaling(graph: &Matcher, wire: Wire) -> Option<(Wire, Wire)> {
    /// Every product in a graph may share one constant.
    const MAX_FACTORS: usize = 1 << 12;
    let product = graph.producer::<Arithmetic>(wire)?;
    let Arithmetic { op: Binary::Mul, clamp: None } = product.op else { return None };
    let side = (0..2).find(|&side| graph.constant(product.input(side)).is_some())?;
    let factors = graph.constant(product.input(side))?.as_slice::<f32>().ok()?;
    (factors.len() <= MAX_FACTORS && factors.iter().all(|factor| factor.is_finite()))
        .then(|| (product.input(1 - side), product.input(side)))
}

/// A square or a cube is far cheaper than a power, and can be part of a polynomial. A root differs at minus infinity.
pub(super) fn power(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let Arithmetic { op: Binary::Pow, clamp: None } = graph.is()?.op else { return None };
    let x = graph.root.input(0);
    match number(graph, graph.root.input(1))? {
        2.0 => graph.patch(graph.root, |patch| patch.unary(Unary::Square, x)),
        3.0 => graph.patch(graph.root, |patch| {
            let square = patch.unary(Unary::Square, x);
            patch.binary(Binary::Mul, square, x)
        }),
        _ => None,
    }
}

fn number(graph: &Matcher, wire: Wire) -> Option<f32> {
    graph.constant(wire).filter(|x| x.rank() == 0)?.as_slice().ok()?.first().copied()
}

fn multiply_out(
    graph: &Matcher,
    product: Match<Arithmetic>,
    depth: usize,
    factors: &mut TVec<Wire>,
    scale: &mut f32,
) -> Option<()> {
    let operands = match *product.op {
        Arithmetic { op: Binary::Mul, clamp: None } => &product.inputs[..],
        Arithmetic { op: Binary::Div, clamp: None } => {
            *scale /= number(graph, product.input(1))?;
            &product.inputs[..1]
        }
        _ => return None,
    };
    for &wire in operands {
        let inner = graph
            .sole::<Arithmetic>(wire)
            .filter(|inner| depth > 0 && matches!(inner.op.op, Binary::Mul | Binary::Div));
        match (number(graph, wire), inner) {
            (Some(value), _) => *scale *= value,
            (None, Some(inner)) => multiply_out(graph, inner, depth - 1, factors, scale)?,
            (None, None) => factors.push(wire),
        }
    }
    Some(())
}

/// What `scale * x * gate` is.
fn activation(graph: &Matcher, x: Wire, gate: Wire, scale: f32) -> Option<Unary> {
    let is_near = |found: Cubic, wanted: Cubic, share: f32| {
        found.iter().zip(wanted).all(|(a, b)| (a - b).abs() <= share * b.abs())
    };
    let outer = graph.producer::<Unary>(gate);
    if let Some(clamp) = &outer
        && let Unary::Clamp([0.0, top]) = *clamp.op
    {
        let line = cubic(graph, clamp.input(0), x, 3)?.map(|term| term * scale);
        return ((top * scale - 1.0).abs() < 1e-6 && is_near(line, [0.5, 1.0 / 6.0, 0.0, 0.0], 1e-5))
            .then_some(Unary::HardSwish);
    }
    let plus_one = || {
        let sum =
            graph.producer::<Arithmetic>(gate).filter(|sum| sum.op.op == Binary::Add && sum.op.clamp.is_none())?;
        let one = (0..2).find(|&side| number(graph, sum.input(side)) == Some(1.0))?;
        graph.producer::<Unary>(sum.input(1 - one))
    };
    let (is_bare, curve) = (outer.is_some(), outer.or_else(plus_one).filter(|_| scale == 0.5)?);
    let (function, wanted) = match (curve.op, is_bare) {
        (Unary::Erfc, true) => (Unary::Gelu, [0.0, -FRAC_1_SQRT_2, 0.0, 0.0]),
        (Unary::Erf, false) => (Unary::Gelu, [0.0, FRAC_1_SQRT_2, 0.0, 0.0]),
        (Unary::Tanh, false) => (Unary::GeluTanh, [0.0, 1.0, 0.0, 0.044715].map(|term| term * FRAC_2_PI.sqrt())),
        _ => return None,
    };
    // Wide enough for constants that were rounded to float16.
    is_near(cubic(graph, curve.input(0), x, 6)?, wanted, 3e-4).then_some(function)
}

/// A wire as a polynomial in `x`.
fn cubic(graph: &Matcher, wire: Wire, x: Wire, depth: usize) -> Option<Cubic> {
    if wire == x {
        return Some([0.0, 1.0, 0.0, 0.0]);
    }
    if let Some(value) = number(graph, wire) {
        return Some([value, 0.0, 0.0, 0.0]);
    }
    let of = |wire: Wire| cubic(graph, wire, x, depth.checked_sub(1)?);
    let times = |a: Cubic, b: Cubic| {
        let term = |power: usize| (0..4).filter_map(|at| Some(a[at] * b.get(power.checked_sub(at)?)?)).sum::<f32>();
        (4..7).all(|power| term(power) == 0.0).then(|| std::array::from_fn(term))
    };
    if let Some(function) = graph.producer::<Unary>(wire) {
        return match function.op {
            Unary::Square => of(function.input(0)).and_then(|base| times(base, base)),
            Unary::Neg => of(function.input(0)).map(|terms| terms.map(|term| -term)),
            _ => None,
        };
    }
    let node = graph.producer::<Arithmetic>(wire).filter(|node| node.op.clamp.is_none())?;
    let a = of(node.input(0))?;
    match node.op.op {
        Binary::Add => of(node.input(1)).map(|b| std::array::from_fn(|at| a[at] + b[at])),
        Binary::Mul => times(a, of(node.input(1))?),
        Binary::Div => number(graph, node.input(1)).map(|divisor| a.map(|term| term / divisor)),
        _ => None,
    }
}
