//! Functions of one float, applied to a slice.

use crate::element::Lanes;
use crate::error::check_length;
use crate::isa::{Four, Isa, enter, inlined, with_isa};
use crate::transcendental::{exp, gelu, gelu_tanh, log, logistic, swish, tanh};
use crate::{Clamp, Context, Result};

/// The transcendental functions are accurate to about 1e-6, and all of them pass NaN on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Clamp(Clamp<f32>),
    /// With this slope below zero.
    LeakyRelu(f32),
    HardSwish,
    Logistic,
    /// `x` times its logistic function.
    Swish,
    Tanh,
    Exp,
    Log,
    Gelu,
    /// GELU's approximation by `tanh`.
    GeluTanh,
    Sqrt,
    Rsqrt,
    Square,
    Neg,
    Abs,
}

/// Applies `function` to each element.
pub fn unary(context: &mut Context, function: Unary, input: &[f32], output: &mut [f32]) -> Result {
    check_length("output", output.len(), &[input.len()])?;
    let cpu = context.cpu();
    let cycles = match function {
        Unary::Logistic | Unary::Swish | Unary::Tanh | Unary::Exp | Unary::Log | Unary::Gelu | Unary::GeluTanh => 40,
        _ => 12,
    };
    context.for_chunks(output, 64, 2 * cycles, |first, output| {
        with_isa!(cpu, isa => apply(isa, function, &input[first * 64..][..output.len()], output));
    })
}

pub(crate) fn apply<I: Isa>(isa: I, function: Unary, input: &[f32], output: &mut [f32]) {
    macro_rules! map {
        ($x:ident => $value:expr) => {
            enter!(isa, {
                let value = inlined!(|at: usize, len: usize| {
                    let $x = f32::load(isa, &input[at..at + len]);
                    $value
                });
                f32::fill(isa, output, value)
            })
        };
    }
    macro_rules! map_by_fours {
        ($function:ident) => {
            enter!(isa, {
                let (from, function) = (input[..output.len()].as_ptr(), inlined!(|x| $function(Four(isa), x)));
                // SAFETY: both slices are this long.
                unsafe { Four(isa).map(from, output.as_mut_ptr(), output.len(), function) }
            })
        };
    }
    match function {
        Unary::Clamp(Clamp { min, max }) => map!(x => isa.clamp(x, isa.splat(min), isa.splat(max))),
        Unary::LeakyRelu(slope) => map!(x => prelu(isa, x, isa.splat(slope))),
        Unary::HardSwish => map!(x => hard_swish(isa, x)),
        Unary::Logistic => map_by_fours!(logistic),
        Unary::Swish => map_by_fours!(swish),
        Unary::Tanh => map_by_fours!(tanh),
        Unary::Exp => map_by_fours!(exp),
        Unary::Log => map_by_fours!(log),
        Unary::Gelu => map_by_fours!(gelu),
        Unary::GeluTanh => map_by_fours!(gelu_tanh),
        Unary::Sqrt => map!(x => isa.sqrt(x)),
        Unary::Rsqrt => map!(x => isa.div(isa.splat(1.0), isa.sqrt(x))),
        Unary::Square => map!(x => isa.mul(x, x)),
        Unary::Neg => map!(x => isa.xor(x, isa.splat(-0.0))),
        Unary::Abs => map!(x => isa.and(x, isa.int_splat(i32::MAX))),
    }
}

#[inline(always)]
pub(crate) fn prelu<I: Isa>(isa: I, x: I::Vector, slope: I::Vector) -> I::Vector {
    isa.select(x, isa.mul(x, slope), x)
}

#[inline(always)]
pub(crate) fn hard_swish<I: Isa>(isa: I, x: I::Vector) -> I::Vector {
    let gate = isa.mul_add(x, isa.splat(1.0 / 6.0), isa.splat(0.5));
    isa.mul(x, isa.clamp(gate, isa.splat(0.0), isa.splat(1.0)))
}
