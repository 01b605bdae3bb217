//! Functions of two elements, with broadcasting.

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
    FloorDiv,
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
    pub(crate) fn tract(self) -> Option<TypedBinOp> {
        Some(match self {
            Add => math::add(),
            Sub => math::sub(),
            Mul => math::mul(),
            Div => math::div(),
            Min => math::min(),
            Max => math::max(),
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

    /// The functions that tract lacks. Quotients are rounded in the tensors' own precision first.
    fn of_floats(self, single: bool) -> Option<impl Fn(f64, f64) -> f64> {
        let quotient = move |a: f64, b: f64| if single { f64::from((a / b) as f32) } else { a / b };
        let known = !matches!(self, And | Or | Xor | ShiftLeft | ShiftRight);
        known.then_some(move |a: f64, b: f64| match self {
            DivNoNan | MulNoNan if b == 0.0 => 0.0,
            Xdivy | Xlogy | Xlog1py if a == 0.0 => 0.0,
            DivNoNan | Xdivy => a / b,
            Xlogy => a * b.ln(),
            Xlog1py => a * b.ln_1p(),
            SquaredDifference => (a - b) * (a - b),
            Prelu if a >= 0.0 => a,
            Atan2 => a.atan2(b),
            FloorDiv => quotient(a, b).floor(),
            TruncateDiv => quotient(a, b).trunc(),
            FloorMod if a % b != 0.0 && (a < 0.0) != (b < 0.0) => a % b + b,
            FloorMod => a % b,
            _ => a * b,
        })
    }

    /// Wraps on overflow, as TensorFlow does. `None` where the result is not defined.
    fn of_integers(self, a: i128, b: i128, bits: i128) -> Option<i128> {
        let rounded_up = || a % b != 0 && (a < 0) != (b < 0);
        Some(match self {
            Add => a + b,
            Sub => a - b,
            Mul | MulNoNan => a.wrapping_mul(b),
            Min => a.min(b),
            Max => a.max(b),
            SquaredDifference => (a - b).wrapping_mul(a - b),
            Pow => a.wrapping_pow(u32::try_from(b).ok()?),
            DivNoNan if b == 0 => 0,
            Div | TruncateDiv | DivNoNan => a.checked_div(b)?,
            FloorDiv => a.checked_div(b)? - i128::from(rounded_up()),
            TruncateMod => a.checked_rem(b)?,
            FloorMod => a.checked_rem(b)? + if rounded_up() { b } else { 0 },
            ShiftLeft => a << b.clamp(0, bits - 1),
            ShiftRight => a >> b.clamp(0, bits - 1),
            _ => return None,
        })
    }
}

/// `(a, b)`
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
        // A loop's counter and condition take these on every turn, where a call into tract would cost the most.
        (DType::Bool, _) if op == And => zip(cx, a, b, dtype, |a: u8, b| a & b),
        (DType::I32, _) if op == Add => zip(cx, a, b, dtype, i32::wrapping_add),
        _ => match if dtype.is_float() { op.tract() } else { op.tract_bitwise() } {
            Some(theirs) => {
                let rank = broadcast(a.shape(), b.shape())?.len();
                let lift = |x: &Tensor| x.clone().reshape(&joined(&[&Shape::from_elem(1, rank - x.rank()), x.shape()]));
                tract::run(cx, &theirs, &[&lift(a)?, &lift(b)?])
            }
            None if dtype.is_integer() => integers(cx, op, a, b),
            None => {
                let function = op.of_floats(dtype != DType::F64).filter(|_| dtype.is_float());
                let function = function.ok_or_else(|| error!(Unsupported, "{op:?} is not supported on {dtype}"))?;
                if dtype == DType::F32 {
                    return zip(cx, a, b, dtype, |a: f32, b| function(a.into(), b.into()) as f32);
                }
                cast(cx, &zip(cx, &cast(cx, a, DType::F64)?, &cast(cx, b, DType::F64)?, DType::F64, &function)?, dtype)
            }
        },
    }
}

fn floats(cx: &mut Context, op: kernels::Binary, a: &Tensor, b: &Tensor, [min, max]: Bounds) -> Result<Tensor> {
    let clamp = kernels::Clamp { min, max };
    by_rows(cx, a, b, &|cx, a: &[f32], b, y| kernels::binary(cx, op, a, b, clamp, y))
}

/// Below this, a call for each run costs more than writing the broadcast operands out.
const SHORT_RUN: usize = 512;

type RowKernel<'a, T> = dyn Fn(&mut kernels::Context, &[T], &[T], &mut [T]) -> kernels::Result + 'a;

/// Broadcasts with a kernel that takes one whole operand, and one that is whole too or repeats.
pub(super) fn by_rows<T: Element>(cx: &mut Context, a: &Tensor, b: &Tensor, kernel: &RowKernel<T>) -> Result<Tensor> {
    let (left, right) = (a.as_slice::<T>()?, b.as_slice::<T>()?);
    let (long, short) = if (a.len(), a.rank()) >= (b.len(), b.rank()) { (a, b) } else { (b, a) };
    if long.shape().ends_with(short.shape()) {
        let mut y = cx.arena.alloc(T::DTYPE, long.shape())?;
        kernel(&mut cx.kernels, left, right, y.as_mut_slice()?)?;
        return Ok(y);
    }
    let (mut y, walk) = broadcasting(cx, a, b, T::DTYPE)?;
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
        let (a, b) = (written_out::<T>(cx, a, y.shape())?, written_out::<T>(cx, b, y.shape())?);
        kernel(&mut cx.kernels, a.as_slice()?, b.as_slice()?, y.as_mut_slice()?)?;
        return Ok(y);
    }
    let (mut targets, mut outcome) = (y.as_mut_slice()?.chunks_exact_mut(spans[0].max(spans[1]).max(1)), Ok(()));
    walk.blocks(&mut |block| {
        for (row, target) in (0..calls).zip(&mut targets) {
            let [from_a, from_b] = rows.at(block, row);
            if outcome.is_ok() {
                outcome = kernel(&mut cx.kernels, &left[from_a..][..spans[0]], &right[from_b..][..spans[1]], target);
            }
        }
    });
    outcome?;
    Ok(y)
}

/// `x` broadcast to `shape`. One value for each row, as in a layer normalisation, is written by the thread that
/// will read it.
fn written_out<T: Element>(cx: &mut Context, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    match (x.shape().split_last(), shape.split_last()) {
        (Some((1, rows)), Some((&len, wanted))) if rows == wanted && len > 1 => {
            let (values, mut y) = (x.as_slice::<T>()?, cx.arena.alloc(T::DTYPE, shape)?);
            cx.kernels.for_chunks(y.as_mut_slice::<T>()?, len, len / 2, |first, chunk| {
                chunk.chunks_exact_mut(len).zip(&values[first..]).for_each(|(row, &value)| row.fill(value));
            })?;
            Ok(y)
        }
        _ => Layout::broadcast(x.shape(), shape)?.read(&cx.arena, x),
    }
}

fn broadcasting(cx: &Context, a: &Tensor, b: &Tensor, dtype: DType) -> Result<(Tensor, Walk)> {
    let shape = broadcast(a.shape(), b.shape())?;
    let walk = Walk::new(&Layout::broadcast(a.shape(), &shape)?, &Layout::broadcast(b.shape(), &shape)?);
    Ok((cx.arena.alloc(dtype, &shape)?, walk))
}

/// Applies a function to the stored values, which are as large as `T`, giving values as large as `U`.
fn zip<T: Element, U: Element>(
    cx: &Context,
    a: &Tensor,
    b: &Tensor,
    dtype: DType,
    mut f: impl FnMut(T, T) -> U,
) -> Result<Tensor> {
    if a.len() == 1 && a.shape() == b.shape() {
        let mut y = cx.arena.alloc(dtype, a.shape())?;
        let value = f(*bytemuck::from_bytes(a.bytes()), *bytemuck::from_bytes(b.bytes()));
        y.bytes_mut()?.copy_from_slice(bytemuck::bytes_of(&value));
        return Ok(y);
    }
    let (mut y, walk) = broadcasting(cx, a, b, dtype)?;
    let (a, b): (&[T], &[T]) = (bytemuck::cast_slice(a.bytes()), bytemuck::cast_slice(b.bytes()));
    let mut runs = bytemuck::cast_slice_mut::<u8, U>(y.bytes_mut()?).chunks_exact_mut(walk.run.len.max(1));
    walk.blocks(&mut |block| {
        for (row, run) in (0..walk.rows.len).zip(&mut runs) {
            let start = walk.rows.at(block, row);
            let (a, b) = (&a[start[0]..], &b[start[1]..]);
            match walk.run.steps {
                [1, 1] => run.iter_mut().zip(a).zip(b).for_each(|((y, &a), &b)| *y = f(a, b)),
                [1, _] => run.iter_mut().zip(a).for_each(|(y, &a)| *y = f(a, b[0])),
                _ => run.iter_mut().zip(b).for_each(|(y, &b)| *y = f(a[0], b)),
            }
        }
    });
    Ok(y)
}

fn compare(cx: &Context, table: [u8; 4], a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype() == DType::F16 {
        return compare(cx, table, &cast(cx, a, DType::F32)?, &cast(cx, b, DType::F32)?);
    }
    with_type!(if a.dtype() == DType::Bool { DType::U8 } else { a.dtype() }, T => {
        zip(cx, a, b, DType::Bool, |a: T, b: T| {
            let (less, equal, greater) = (u8::from(a < b), u8::from(a == b), u8::from(a > b));
            less & table[0] | equal & table[1] | greater & table[2] | !(less | equal | greater) & table[3]
        })
    })
}

fn integers(cx: &Context, op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (bits, mut undefined) = (8 * a.dtype().size() as i128, None);
    let mut function = |a: i128, b: i128| {
        let result = op.of_integers(a, b, bits);
        undefined = undefined.or(result.is_none().then_some((a, b)));
        result.unwrap_or(0) as i64
    };
    let y = with_type!(a.dtype(), T in [i8, i16, i32, i64, u8, u16, u32, u64] => {
        zip(cx, a, b, T::DTYPE, |a: T, b: T| T::from_i64(function(a.into(), b.into())))?
    });
    match undefined {
        Some((a, 0)) => bail!("{op:?} cannot divide the integer {a} by zero"),
        Some((a, b)) => bail!("{op:?} is not defined for the integers {a} and {b}"),
        None => Ok(y),
    }
}
