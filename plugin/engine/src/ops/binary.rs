//! Functions of two elements, with broadcasting.

use half::f16;
use tract_core::ops::binary::TypedBinOp;
use tract_core::ops::{logic, math};

use super::cast::cast;
use super::prelude::*;
use super::spectral::complex_binary;
use super::tract;
use super::unary::{Bounds, Unary, unary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero.
    Div,
    Min,
    Max,
    SquaredDifference,
    Prelu,
    Pow,
    Atan2,
    /// The quotient of floats is rounded to their own precision first, so that 1 by 0.1 is 10.
    FloorDiv,
    /// The quotient of floats is taken in `float64`, so that 1 by 0.1 is 9.
    FloorDivWide,
    FloorMod,
    TruncateDiv,
    TruncateMod,
    /// Zero where the second operand is zero.
    DivNoNan,
    MulNoNan,
    /// `a / b`, `a * ln(b)` and `a * ln(1 + b)`, but zero where `a` is zero.
    Xdivy,
    Xlogy,
    Xlog1py,
    /// Bit by bit, which for booleans is the logical function.
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

use Binary::*;

/// A function of two integers and their width in bits. It gives `None` where the result is not defined, and the
/// caller keeps the low bits, so that it wraps on overflow as in both runtimes.
type IntegerFunction = fn(i128, i128, i128) -> Option<i128>;

impl Binary {
    /// Our kernel for `float32`.
    pub(crate) fn kernel(self) -> Option<kernels::Binary> {
        use kernels::Binary as K;
        Some(match self {
            Add => K::Add,
            Sub => K::Sub,
            Mul => K::Mul,
            Div => K::Div,
            Min => K::Min,
            Max => K::Max,
            SquaredDifference => K::SquaredDifference,
            Prelu => K::Prelu,
            _ => return None,
        })
    }

    /// tract's operator for floats.
    fn tract(self) -> Option<TypedBinOp> {
        Some(match self {
            Add => math::add(),
            Sub => math::sub(),
            Mul => math::mul(),
            Div => math::div(),
            Pow => math::pow(),
            TruncateMod => math::rem(),
            _ => return None,
        })
    }

    fn tract_bitwise(self) -> Option<TypedBinOp> {
        Some(match self {
            And => logic::bitand(),
            Or => logic::bitor(),
            Xor => logic::bitxor(),
            _ => return None,
        })
    }

    /// For a comparison, whether it holds when the first operand is less, equal, greater, or neither (NaN).
    fn truth_table(self) -> Option<[u8; 4]> {
        Some(match self {
            Equal => [0, 1, 0, 0],
            NotEqual => [1, 0, 1, 1],
            Less => [1, 0, 0, 0],
            LessEqual => [1, 1, 0, 0],
            Greater => [0, 0, 1, 0],
            GreaterEqual => [0, 1, 1, 0],
            _ => return None,
        })
    }

    /// The functions of floats that are not left to tract.
    fn of_floats(self, dtype: DType) -> Option<fn(f64, f64) -> f64> {
        Some(match (self, dtype) {
            (Min, _) => |a, b| if b < a || b.is_nan() { b } else { a },
            (Max, _) => |a, b| if b > a || b.is_nan() { b } else { a },
            (DivNoNan, _) => |a, b| if b == 0.0 { 0.0 } else { a / b },
            (MulNoNan, _) => |a, b| if b == 0.0 { 0.0 } else { a * b },
            (Xdivy, _) => |a, b| if a == 0.0 { 0.0 } else { a / b },
            (Xlogy, _) => |a, b| if a == 0.0 { 0.0 } else { a * b.ln() },
            (Xlog1py, _) => |a, b| if a == 0.0 { 0.0 } else { a * b.ln_1p() },
            (SquaredDifference, _) => |a, b| (a - b) * (a - b),
            (Prelu, _) => |a, b| if a >= 0.0 { a } else { a * b },
            (Atan2, _) => f64::atan2,
            (FloorDiv, DType::F16) => |a, b| f16::from_f64(a / b).to_f64().floor(),
            (FloorDiv, DType::F32) => |a, b| ((a / b) as f32).floor().into(),
            (FloorDiv | FloorDivWide, _) => |a, b| (a / b).floor(),
            (TruncateDiv, DType::F16) => |a, b| f16::from_f64(a / b).to_f64().trunc(),
            (TruncateDiv, DType::F32) => |a, b| ((a / b) as f32).trunc().into(),
            (TruncateDiv, _) => |a, b| (a / b).trunc(),
            (FloorMod, _) => |a, b| if a % b != 0.0 && (a < 0.0) != (b < 0.0) { a % b + b } else { a % b },
            _ => return None,
        })
    }

    fn of_integers(self) -> Option<IntegerFunction> {
        fn is_rounded_up(a: i128, b: i128) -> bool {
            a % b != 0 && (a < 0) != (b < 0)
        }
        Some(match self {
            Add => |a, b, _| Some(a + b),
            Sub => |a, b, _| Some(a - b),
            Mul | MulNoNan => |a, b, _| Some(a.wrapping_mul(b)),
            Min => |a, b, _| Some(a.min(b)),
            Max => |a, b, _| Some(a.max(b)),
            SquaredDifference => |a, b, _| Some((a - b).wrapping_mul(a - b)),
            Pow => |a, b, _| {
                let high = (0..32).fold(a.wrapping_pow(u32::try_from(b >> 32).ok()?), |power, _| power.wrapping_pow(2));
                Some(high.wrapping_mul(a.wrapping_pow(b as u32)))
            },
            DivNoNan => |a, b, _| Some(a.checked_div(b).unwrap_or(0)),
            Div | TruncateDiv => |a, b, _| a.checked_div(b),
            FloorDiv => |a, b, _| Some(a.checked_div(b)? - i128::from(is_rounded_up(a, b))),
            TruncateMod => |a, b, _| a.checked_rem(b),
            FloorMod => |a, b, _| Some(a.checked_rem(b)? + if is_rounded_up(a, b) { b } else { 0 }),
            ShiftLeft => |a, b, bits| Some(a << b.clamp(0, bits - 1)),
            ShiftRight => |a, b, bits| Some(a >> b.clamp(0, bits - 1)),
            _ => return None,
        })
    }
}

pub(super) fn unsupported(dtype: DType) -> Error {
    error!(Unsupported, "it is not supported on {dtype}")
}

/// `(a, b)`
#[derive(Clone, Copy)]
pub(crate) struct Arithmetic {
    pub op: Binary,
    pub clamp: Option<Bounds>,
}

impl Op for Arithmetic {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let [a, b] = inputs.first()?;
        one(match (self.clamp, self.op.kernel()) {
            (None, _) => binary(cx, self.op, a, b)?,
            (Some(bounds), Some(kernel)) if a.dtype() == DType::F32 => floats(cx, kernel, a, b, bounds)?,
            (Some(bounds), _) => {
                let y = binary(cx, self.op, a, b)?;
                unary(cx, Unary::Clamp(bounds), &y)?
            }
        })
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

pub(crate) fn binary(cx: &mut Context, op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let dtype = a.dtype();
    b.expect_type(dtype)?;
    if let Some(table) = op.truth_table() {
        return compare(cx, table, a, b);
    }
    match (dtype, op.kernel()) {
        (DType::F32, Some(kernel)) => floats(cx, kernel, a, b, [f32::NEG_INFINITY, f32::INFINITY]),
        (DType::Complex64, _) => complex_binary(cx, op, a, b),
        (DType::F32, _) if op == Pow => zip(cx, a, b, dtype, f32::powf),
        // A loop's counter and condition take these on every turn, where a call into tract would cost the most.
        (DType::Bool, _) if op == And => zip(cx, a, b, dtype, |a: u8, b| a & b),
        (DType::I32, _) if op == Add => zip(cx, a, b, dtype, i32::wrapping_add),
        _ => match if dtype.is_float() { op.tract() } else { op.tract_bitwise() } {
            Some(theirs) => tract::run_elementwise(cx, &theirs, &[a, b]),
            None if dtype.is_integer() => integers(cx, op, a, b),
            None => {
                let function = op.of_floats(dtype).filter(|_| dtype.is_float()).ok_or_else(|| unsupported(dtype))?;
                if dtype == DType::F32 {
                    return zip(cx, a, b, dtype, move |a: f32, b| function(a.into(), b.into()) as f32);
                }
                cast(cx, &zip(cx, &cast(cx, a, DType::F64)?, &cast(cx, b, DType::F64)?, DType::F64, function)?, dtype)
            }
        },
    }
}

fn floats(cx: &mut Context, op: kernels::Binary, a: &Tensor, b: &Tensor, [min, max]: Bounds) -> Result<Tensor> {
    let clamp = kernels::Clamp { min, max };
    by_rows::<f32>(cx, a, b, move |cx, a, b, y| kernels::binary(cx, op, a, b, clamp, y))
}

/// Below this, a call for each run costs more than writing the broadcast operands out.
const SHORT_RUN: usize = 512;

pub(super) trait RowKernel<T>:
    Fn(&mut kernels::Context, &[T], &[T], &mut [T]) -> kernels::Result + Send + 'static
{
}

impl<T, K: Fn(&mut kernels::Context, &[T], &[T], &mut [T]) -> kernels::Result + Send + 'static> RowKernel<T> for K {}

fn at_once<T: Element>(
    cx: &mut Context,
    x: [&Tensor; 2],
    shape: &[usize],
    kernel: impl RowKernel<T>,
) -> Result<Tensor> {
    cx.launch(&x, T::DTYPE, shape, move |threads, x, y| Ok(kernel(threads, x.get(0), x.get(1), y)?))
}

/// Broadcasts with a kernel that takes one whole operand, and one that is whole too or repeats.
pub(super) fn by_rows<T: Element>(
    cx: &mut Context,
    a: &Tensor,
    b: &Tensor,
    kernel: impl RowKernel<T>,
) -> Result<Tensor> {
    a.expect_type(T::DTYPE).and(b.expect_type(T::DTYPE))?;
    let (long, short) = if (a.len(), a.rank()) >= (b.len(), b.rank()) { (a, b) } else { (b, a) };
    if long.shape().ends_with(short.shape()) {
        return at_once(cx, [a, b], long.shape(), kernel);
    }
    let (shape, walk) = broadcasting(a, b)?;
    let (rows, run) = (walk.rows, walk.run);
    let spans = run.steps.map(|step| if step == 0 { 1 } else { run.len });
    // A whole block is one call if one operand runs through it, and the other stays on one row.
    let whole = [0, 1].map(|side| run.steps[side] == 1 && rows.steps[side] == run.len as isize);
    let (calls, spans) = match (whole, rows.steps) {
        ([true, _], [_, 0]) => (1, [rows.len * run.len, spans[1]]),
        ([_, true], [0, _]) => (1, [spans[0], rows.len * run.len]),
        _ => (rows.len, spans),
    };
    if calls > 1 && run.len < SHORT_RUN {
        let (a, b) = (written_out::<T>(cx, a, &shape)?, written_out::<T>(cx, b, &shape)?);
        return at_once(cx, [&a, &b], &shape, kernel);
    }
    cx.launch(&[a, b], T::DTYPE, &shape, move |threads, x, y: &mut [T]| {
        let (mut targets, mut outcome) = (y.chunks_exact_mut(spans[0].max(spans[1]).max(1)), Ok(()));
        let (left, right) = (x.get(0), x.get(1));
        walk.blocks(&mut |block| {
            for (row, target) in (0..calls).zip(&mut targets) {
                let [from_a, from_b] = rows.at(block, row);
                if outcome.is_ok() {
                    outcome = kernel(threads, &left[from_a..][..spans[0]], &right[from_b..][..spans[1]], target);
                }
            }
        });
        Ok(outcome?)
    })
}

/// `x` broadcast to `shape`. One value for each row is written by the thread that will read it.
fn written_out<T: Element>(cx: &mut Context, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    match (x.shape().split_last(), shape.split_last()) {
        (Some((1, rows)), Some((&len, wanted))) if rows == wanted && len > 1 => {
            cx.launch(&[x], T::DTYPE, shape, move |threads, x, y: &mut [T]| {
                let values = x.get::<T>(0);
                Ok(threads.for_chunks(y, len, len / 2, |first, chunk| {
                    chunk.chunks_exact_mut(len).zip(&values[first..]).for_each(|(row, &value)| row.fill(value));
                })?)
            })
        }
        _ => Layout::broadcast(x.shape(), shape)?.read(&cx.arena, x),
    }
}

fn broadcasting(a: &Tensor, b: &Tensor) -> Result<(Shape, Walk)> {
    let shape = broadcast(a.shape(), b.shape())?;
    let walk = Walk::new(&Layout::broadcast(a.shape(), &shape)?, &Layout::broadcast(b.shape(), &shape)?);
    Ok((shape, walk))
}

/// Applies a function to the stored values, which are as large as `T`, giving values as large as `U`.
fn zip<T: Element, U: Element>(
    cx: &Context,
    a: &Tensor,
    b: &Tensor,
    dtype: DType,
    f: impl Fn(T, T) -> U + Send + 'static,
) -> Result<Tensor> {
    try_zip(cx, [a, b], dtype, move |a, b, _| f(a, b))
}

/// The same, for a function that can leave an error in its last argument.
fn try_zip<T: Element, U: Element>(
    cx: &Context,
    operands @ [a, b]: [&Tensor; 2],
    dtype: DType,
    f: impl Fn(T, T, &mut Result<()>) -> U + Send + 'static,
) -> Result<Tensor> {
    let (shape, walk) = broadcasting(a, b)?;
    cx.compute(&operands, dtype, &shape, move |meter, x, y: &mut [U]| {
        let (a, b, mut runs, mut outcome) =
            (x.get::<T>(0), x.get::<T>(1), y.chunks_exact_mut(walk.run.len.max(1)), Ok(()));
        walk.blocks(&mut |block| {
            for (row, run) in (0..walk.rows.len).zip(&mut runs) {
                for (part, run) in run.chunks_mut(BLOCK).enumerate() {
                    if outcome.is_err() {
                        return;
                    }
                    let start = walk.run.at(walk.rows.at(block, row), part * BLOCK);
                    let (a, b, mut f) = (&a[start[0]..], &b[start[1]..], |a, b| f(a, b, &mut outcome));
                    match walk.run.steps {
                        [1, 1] => run.iter_mut().zip(a).zip(b).for_each(|((y, &a), &b)| *y = f(a, b)),
                        [1, _] => run.iter_mut().zip(a).for_each(|(y, &a)| *y = f(a, b[0])),
                        _ => run.iter_mut().zip(b).for_each(|(y, &b)| *y = f(a[0], b)),
                    }
                    outcome = std::mem::replace(&mut outcome, Ok(())).and(meter.spend(run.len()));
                }
            }
        });
        outcome
    })
}

fn compare(cx: &Context, table: [u8; 4], a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype() == DType::F16 {
        return compare(cx, table, &cast(cx, a, DType::F32)?, &cast(cx, b, DType::F32)?);
    }
    with_type!(if a.dtype() == DType::Bool { DType::U8 } else { a.dtype() }, T => {
        zip(cx, a, b, DType::Bool, move |a: T, b: T| {
            let (less, equal, greater) = (u8::from(a < b), u8::from(a == b), u8::from(a > b));
            less & table[0] | equal & table[1] | greater & table[2] | !(less | equal | greater) & table[3]
        })
    })
}

fn integers(cx: &Context, op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (bits, exact) = (8 * a.dtype().size() as i128, op.of_integers().ok_or_else(|| unsupported(a.dtype()))?);
    let function = move |a: i128, b: i128, outcome: &mut Result<()>| {
        let result = exact(a, b, bits);
        match (result, &outcome, b) {
            (None, Ok(()), 0) => *outcome = Err(error!("the integer {a} cannot be divided by zero")),
            (None, Ok(()), _) => *outcome = Err(error!("it is not defined for the integers {a} and {b}")),
            _ => {}
        }
        result.unwrap_or(0) as i64
    };
    with_type!(a.dtype(), T in [i8, i16, i32, i64, u8, u16, u32, u64] => {
        try_zip(cx, [a, b], T::DTYPE, move |a: T, b: T, outcome| T::from_i64(function(a.into(), b.into(), outcome)))
    })
}
