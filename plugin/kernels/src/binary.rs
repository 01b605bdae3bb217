//! Arithmetic on two operands, where the shorter one repeats.

use crate::element::{HALVES_UP, Lanes, Rounding};
use crate::error::require;
use crate::isa::{Isa, MAX_LANES, enter, inlined, with_isa};
use crate::unary::prelu;
use crate::{Byte, Clamp, Context, Element, Quantization, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// NaN if either operand is.
    Min,
    /// NaN if either operand is.
    Max,
    SquaredDifference,
    /// The second operand is the slope below zero.
    Prelu,
}

/// `output[i] = clamp(a[i % a.len()] op b[i % b.len()])`.
///
/// One operand is as long as the output. The other is too, or is a scalar, or is a row that divides the output.
pub fn binary(
    context: &mut Context,
    op: Binary,
    a: &[f32],
    b: &[f32],
    clamp: Clamp<f32>,
    output: &mut [f32],
) -> Result {
    let cpu = context.cpu();
    for_runs(
        context,
        a,
        b,
        output,
        &|a, b, output| with_isa!(cpu, isa => floats(isa, op, [a, b].map(Side::flat), clamp, output.len(), output)),
    )
}

/// A [`Binary`] operation on the numbers that bytes stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuantizedBinary<T> {
    pub op: Binary,
    pub a: Quantization,
    pub b: Quantization,
    pub output: Quantization,
    pub clamp: Clamp<T>,
}

/// As [`binary`], on quantised bytes.
pub fn quantized_binary<T: Byte>(
    context: &mut Context,
    how: &QuantizedBinary<T>,
    a: &[T],
    b: &[T],
    output: &mut [T],
) -> Result {
    [how.a, how.b, how.output].into_iter().try_for_each(Quantization::check::<T>)?;
    let cpu = context.cpu();
    for_runs(context, a, b, output, &|a, b, output| with_isa!(cpu, isa => bytes(isa, how, a, b, output)))
}

/// Works on operands and an output of one length.
type Run<'a, T> = dyn Fn(&[T], &[T], &mut [T]) + Sync + 'a;

/// Reduces every kind of repetition to runs of equal length. A short operand is first repeated into a long one.
fn for_runs<T: Element>(context: &mut Context, a: &[T], b: &[T], output: &mut [T], run: &Run<T>) -> Result {
    const REPEATED: usize = 512;
    const ITEM: usize = 4 * MAX_LANES;
    if output.is_empty() {
        return Ok(());
    }
    let swapped = a.len() < b.len();
    let (long, mut short) = if swapped { (b, a) } else { (a, b) };
    let fits = long.len() == output.len() && long.len().is_multiple_of(short.len());
    require(fits, "lengths of two operands and their result", [a.len(), b.len(), output.len()])?;
    if short.len() == long.len() && long.len() <= REPEATED {
        run(a, b, output);
        return Ok(());
    }
    let (mut small, mut large);
    if short.len() <= REPEATED / 2 && short.len() < long.len() {
        let len = (REPEATED / short.len() * short.len()).min(long.len());
        let repeated = if len <= ITEM {
            small = [short[0]; ITEM];
            &mut small[..len]
        } else {
            large = [short[0]; REPEATED];
            &mut large[..len]
        };
        if short.len() > 1 {
            repeated.chunks_exact_mut(short.len()).for_each(|row| row.copy_from_slice(short));
        }
        short = repeated;
    }
    context.for_chunks(output, ITEM, ITEM / 2, |first, mut output| {
        let (mut long, mut row) = (&long[first * ITEM..], &short[first * ITEM % short.len()..]);
        while !output.is_empty() {
            let len = row.len().min(output.len());
            let (now, later) = output.split_at_mut(len);
            if swapped {
                run(&row[..len], &long[..len], now)
            } else {
                run(&long[..len], &row[..len], now)
            }
            (output, long, row) = (later, &long[len..], short);
        }
    })
}

/// Expands `$run!(value)` for the operation's value on the vectors `$x` and `$y`, so that each has a loop of its own.
macro_rules! for_operation {
    ($op:expr, $isa:ident, $run:ident) => {
        match $op {
            Binary::Add => $run!(|x, y| $isa.add(x, y)),
            Binary::Sub => $run!(|x, y| $isa.sub(x, y)),
            Binary::Mul => $run!(|x, y| $isa.mul(x, y)),
            Binary::Div => $run!(|x, y| $isa.div(x, y)),
            Binary::Min => $run!(|x, y| $isa.select($isa.equal(x, x), $isa.min(x, y), x)),
            Binary::Max => $run!(|x, y| $isa.select($isa.equal(x, x), $isa.max(x, y), x)),
            Binary::SquaredDifference => $run!(|x, y| $isa.mul($isa.sub(x, y), $isa.sub(x, y))),
            Binary::Prelu => $run!(|x, y| prelu($isa, x, y)),
        }
    };
}

/// One operand of arithmetic on rows.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub values: &'a [f32],
    pub row_step: usize,
    pub one_for_a_row: bool,
}

impl<'a> Side<'a> {
    /// For a single row: all of it, or one value.
    pub fn flat(values: &'a [f32]) -> Self {
        Self { values, row_step: 0, one_for_a_row: values.len() == 1 }
    }
}

/// Unless rows have a length of one, at most one side has one value for a row.
pub(crate) fn floats<I: Isa>(
    isa: I,
    op: Binary,
    sides: [Side; 2],
    clamp: Clamp<f32>,
    row_len: usize,
    output: &mut [f32],
) {
    macro_rules! run {
        (|$x:ident, $y:ident| $value:expr) => {
            enter!(isa, {
                let (min, max) = (isa.splat(clamp.min), isa.splat(clamp.max));
                let value = inlined!(|$x, $y| isa.clamp($value, min, max));
                for (row, output) in output.chunks_exact_mut(row_len).enumerate() {
                    let (a, b) =
                        (&sides[0].values[row * sides[0].row_step..], &sides[1].values[row * sides[1].row_step..]);
                    if sides[0].one_for_a_row {
                        let (x, b) = (isa.splat(a[0]), &b[..output.len()]);
                        f32::fill(isa, output, inlined!(|at, len| value(x, f32::load(isa, &b[at..at + len]))));
                    } else if sides[1].one_for_a_row {
                        let (a, y) = (&a[..output.len()], isa.splat(b[0]));
                        f32::fill(isa, output, inlined!(|at, len| value(f32::load(isa, &a[at..at + len]), y)));
                    } else {
                        let (a, b) = (&a[..output.len()], &b[..output.len()]);
                        let both = inlined!(|at, len| {
                            value(f32::load(isa, &a[at..at + len]), f32::load(isa, &b[at..at + len]))
                        });
                        f32::fill(isa, output, both);
                    }
                }
            })
        };
    }
    for_operation!(op, isa, run)
}

fn bytes<I: Isa, T: Byte>(isa: I, how: &QuantizedBinary<T>, a: &[T], b: &[T], output: &mut [T]) {
    let rounding = Rounding::new(how.output.zero_point, how.clamp);
    let (zero_a, zero_b) = (how.a.zero_point as f32, how.b.zero_point as f32);
    let (scale_a, scale_b, scale) = (how.a.scale, how.b.scale, how.output.scale);
    macro_rules! run {
        (|$x:ident, $y:ident| $value:expr) => {
            enter!(isa, {
                let (a, b) = (&a[..output.len()], &b[..output.len()]);
                let value = inlined!(|at: usize, len: usize| {
                    let ($x, $y) = (T::load(isa, &a[at..at + len]), T::load(isa, &b[at..at + len]));
                    $value
                });
                rounding.fill(isa, bytemuck::cast_slice_mut(output), value)
            })
        };
    }
    match how.op {
        Binary::Add | Binary::Sub => {
            let (of_a, of_b) = (scale_a / scale, if how.op == Binary::Add { scale_b } else { -scale_b } / scale);
            let offset = HALVES_UP - zero_a * of_a - zero_b * of_b;
            run!(|x, y| isa.mul_add(x, isa.splat(of_a), isa.mul_add(y, isa.splat(of_b), isa.splat(offset))))
        }
        // On one grid, the result is one of the two bytes.
        Binary::Min if [how.a, how.b] == [how.output; 2] => enter!(isa, pick(a, b, how.clamp, output, T::min)),
        Binary::Max if [how.a, how.b] == [how.output; 2] => enter!(isa, pick(a, b, how.clamp, output, T::max)),
        Binary::Mul => {
            let scale = scale_a * scale_b / scale;
            run!(|x, y| {
                isa.mul(isa.mul(isa.sub(x, isa.splat(zero_a)), isa.sub(y, isa.splat(zero_b))), isa.splat(scale))
            })
        }
        op => run!(|x, y| {
            let x = isa.mul(isa.sub(x, isa.splat(zero_a)), isa.splat(scale_a));
            let y = isa.mul(isa.sub(y, isa.splat(zero_b)), isa.splat(scale_b));
            macro_rules! value {
                (|$x:ident, $y:ident| $value:expr) => {{
                    let ($x, $y) = (x, y);
                    $value
                }};
            }
            isa.mul(for_operation!(op, isa, value), isa.splat(scale.recip()))
        }),
    }
}

#[inline(always)]
fn pick<T: Byte>(a: &[T], b: &[T], Clamp { min, max }: Clamp<T>, output: &mut [T], choose: impl Fn(T, T) -> T) {
    for ((y, &a), &b) in output.iter_mut().zip(a).zip(b) {
        *y = choose(a, b).max(min).min(max);
    }
}
