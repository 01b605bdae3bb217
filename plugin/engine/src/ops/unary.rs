//! Functions of one element.

use tract_core::ops::element_wise::ElementWiseOp;
use tract_core::ops::{logic, math};

use super::cast::{cast, map};
use super::prelude::*;
use super::spectral::complex_unary;
use super::tract;

/// The least and the greatest value that pass.
pub(crate) type Bounds = [f32; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unary {
    Abs,
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    Ceil,
    Clamp(Bounds),
    Cos,
    Cosh,
    Elu,
    Erf,
    Erfc,
    Exp,
    Expm1,
    Floor,
    Gelu,
    GeluTanh,
    HardSwish,
    Invert,
    IsFinite,
    IsInf,
    IsNan,
    LeakyRelu(f32),
    Log,
    Log1p,
    LogGamma,
    Logistic,
    Neg,
    Not,
    Reciprocal,
    /// To nearest, ties to even.
    Round,
    Rsqrt,
    Selu,
    Sign,
    Sin,
    Sinh,
    Softplus,
    Softsign,
    Sqrt,
    Square,
    Tan,
    Tanh,
}

impl Unary {
    pub const RELU: Self = Self::Clamp([0.0, f32::INFINITY]);
    pub const RELU6: Self = Self::Clamp([0.0, 6.0]);

    /// Our kernel for `float32`.
    pub(crate) fn kernel(self) -> Option<kernels::Unary> {
        use kernels::Unary as K;
        Some(match self {
            Self::Abs => K::Abs,
            Self::Clamp([min, max]) => K::Clamp(kernels::Clamp { min, max }),
            Self::Exp => K::Exp,
            Self::Gelu => K::Gelu,
            Self::GeluTanh => K::GeluTanh,
            Self::HardSwish => K::HardSwish,
            Self::LeakyRelu(slope) => K::LeakyRelu(slope),
            Self::Log => K::Log,
            Self::Logistic => K::Logistic,
            Self::Neg => K::Neg,
            Self::Rsqrt => K::Rsqrt,
            Self::Sqrt => K::Sqrt,
            Self::Square => K::Square,
            Self::Tanh => K::Tanh,
            _ => return None,
        })
    }

    /// tract's operator, for floats, or for `Not` and `Invert` their own types.
    pub(crate) fn tract(self) -> Option<ElementWiseOp> {
        Some(match self {
            Self::Abs => math::abs(),
            Self::Acos => math::acos(),
            Self::Acosh => math::acosh(),
            Self::Asin => math::asin(),
            Self::Asinh => math::asinh(),
            Self::Atan => math::atan(),
            Self::Atanh => math::atanh(),
            Self::Ceil => math::ceil(),
            Self::Cos => math::cos(),
            Self::Cosh => math::cosh(),
            Self::Exp => math::exp(),
            Self::Floor => math::floor(),
            Self::Invert => logic::bitnot(),
            Self::Log => math::ln(),
            Self::Neg => math::neg(),
            Self::Not => logic::not(),
            Self::Reciprocal => math::recip(),
            Self::Rsqrt => math::rsqrt(),
            Self::Sign => math::sign(),
            Self::Sin => math::sin(),
            Self::Sinh => math::sinh(),
            Self::Sqrt => math::sqrt(),
            Self::Square => math::square(),
            Self::Tan => math::tan(),
            Self::Tanh => math::tanh(),
            _ => return None,
        })
    }

    /// The functions that tract lacks.
    fn of_float(self, x: f64) -> f64 {
        const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
        const SELU_ALPHA: f64 = 1.673_263_242_354_377_3;
        match self {
            Self::Clamp([min, max]) if !x.is_nan() => x.max(min.into()).min(max.into()),
            Self::Elu if x < 0.0 => x.exp_m1(),
            Self::Erf => libm::erf(x),
            Self::Erfc => libm::erfc(x),
            Self::Expm1 => x.exp_m1(),
            Self::Gelu => 0.5 * x * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2),
            Self::GeluTanh => {
                0.5 * x * (1.0 + ((x + 0.044715 * x * x * x) * std::f64::consts::FRAC_2_PI.sqrt()).tanh())
            }
            Self::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Self::IsFinite => u8::from(x.is_finite()).into(),
            Self::IsInf => u8::from(x.is_infinite()).into(),
            Self::IsNan => u8::from(x.is_nan()).into(),
            Self::LeakyRelu(slope) if x < 0.0 => x * f64::from(slope),
            Self::Log1p => x.ln_1p(),
            Self::LogGamma => libm::lgamma(x),
            Self::Logistic => 1.0 / (1.0 + (-x).exp()),
            Self::Round => x.round_ties_even(),
            Self::Selu => SELU_SCALE * if x < 0.0 { SELU_ALPHA * x.exp_m1() } else { x },
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Softsign => x / (1.0 + x.abs()),
            _ => x,
        }
    }

    fn of_integers(self, cx: &Context, x: &Tensor) -> Result<Tensor> {
        let function: &dyn Fn(i64) -> i64 = match self {
            Self::Abs => &i64::wrapping_abs,
            Self::Ceil | Self::Floor | Self::Round => return Ok(x.clone()),
            Self::Clamp([min, max]) => &move |x| x.max(min as i64).min(max as i64),
            Self::Neg => &i64::wrapping_neg,
            Self::Sign => &i64::signum,
            Self::Square => &|x| x.wrapping_mul(x),
            _ => bail!(Unsupported, "{self:?} is not supported on {}", x.dtype()),
        };
        cast(cx, &map(cx, &cast(cx, x, DType::I64)?, function)?, x.dtype())
    }
}

impl Op for Unary {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(unary(cx, *self, inputs.get(0)?)?)
    }
}

/// `x` times its logistic function.
pub(crate) struct Swish;

impl Op for Swish {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        if x.dtype() != DType::F32 {
            let gate = unary(cx, Unary::Logistic, x)?;
            return one(super::binary(cx, super::Binary::Mul, x, &gate)?);
        }
        let mut y = cx.arena.alloc(DType::F32, x.shape())?;
        kernels::unary(&mut cx.kernels, kernels::Unary::Swish, x.as_slice()?, y.as_mut_slice()?)?;
        one(y)
    }
}

pub(crate) fn unary(cx: &mut Context, op: Unary, x: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype();
    if let (DType::F32, Some(kernel)) = (dtype, op.kernel()) {
        let mut y = cx.arena.alloc(dtype, x.shape())?;
        kernels::unary(&mut cx.kernels, kernel, x.as_slice()?, y.as_mut_slice()?)?;
        return Ok(y);
    }
    match op.tract() {
        Some(theirs) if dtype.is_float() || matches!(op, Unary::Not | Unary::Invert) => tract::run(cx, &theirs, &[x]),
        _ if dtype == DType::Complex64 => complex_unary(cx, op, x),
        _ if dtype.is_integer() => op.of_integers(cx, x),
        _ => {
            ensure!(dtype.is_float(), Unsupported, "{op:?} is not supported on {dtype}");
            let y = match dtype {
                DType::F32 => map(cx, x, |x: f32| op.of_float(x.into()) as f32)?,
                _ => map(cx, &cast(cx, x, DType::F64)?, |x| op.of_float(x))?,
            };
            cast(cx, &y, if matches!(op, Unary::IsFinite | Unary::IsInf | Unary::IsNan) { DType::Bool } else { dtype })
        }
    }
}
