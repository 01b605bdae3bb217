//! Functions of one element.

use tract_core::ops::element_wise::ElementWiseOp;
use tract_core::ops::{logic, math};

use super::binary::unsupported;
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
    fn tract(self) -> Option<ElementWiseOp> {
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

    /// The functions of floats that tract lacks.
    fn of_floats(self, cx: &Context, x: &Tensor) -> Result<Tensor> {
        const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
        const SELU_ALPHA: f64 = 1.673_263_242_354_377_3;
        let function: fn(f64) -> f64 = match self {
            Self::Clamp([min, max]) => {
                return self.in_doubles(cx, x, move |x| if x.is_nan() { x } else { x.max(min.into()).min(max.into()) });
            }
            Self::Elu => |x| if x < 0.0 { x.exp_m1() } else { x },
            Self::Erf => libm::erf,
            Self::Erfc => libm::erfc,
            Self::Expm1 => f64::exp_m1,
            Self::Gelu => |x| 0.5 * x * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2),
            Self::GeluTanh => {
                |x| 0.5 * x * (1.0 + ((x + 0.044715 * x * x * x) * std::f64::consts::FRAC_2_PI.sqrt()).tanh())
            }
            Self::HardSwish => |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Self::IsFinite => |x| u8::from(x.is_finite()).into(),
            Self::IsInf => |x| u8::from(x.is_infinite()).into(),
            Self::IsNan => |x| u8::from(x.is_nan()).into(),
            Self::LeakyRelu(slope) => {
                return self.in_doubles(cx, x, move |x| if x < 0.0 { x * f64::from(slope) } else { x });
            }
            Self::Log1p => f64::ln_1p,
            Self::LogGamma => libm::lgamma,
            Self::Logistic => |x| 1.0 / (1.0 + (-x).exp()),
            Self::Round => f64::round_ties_even,
            Self::Selu => |x| SELU_SCALE * if x < 0.0 { SELU_ALPHA * x.exp_m1() } else { x },
            Self::Softplus => |x| x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Softsign => |x| x / (1.0 + x.abs()),
            _ => return Err(unsupported(x.dtype())),
        };
        self.in_doubles(cx, x, function)
    }

    fn in_doubles(self, cx: &Context, x: &Tensor, function: impl Fn(f64) -> f64 + Send + 'static) -> Result<Tensor> {
        let y = match x.dtype() {
            DType::F32 => map(cx, x, move |x: f32| function(x.into()) as f32)?,
            _ => map(cx, &cast(cx, x, DType::F64)?, function)?,
        };
        cast(cx, &y, if matches!(self, Self::IsFinite | Self::IsInf | Self::IsNan) { DType::Bool } else { x.dtype() })
    }

    /// Wraps on overflow.
    fn of_integers(self, cx: &Context, x: &Tensor) -> Result<Tensor> {
        let mut bounds = [i128::MIN, i128::MAX];
        let function: fn(i128) -> i128 = match self {
            Self::Abs => i128::abs,
            Self::Ceil | Self::Floor | Self::Round => return Ok(x.clone()),
            Self::Clamp(given) => {
                bounds = given.map(|bound| bound as i128);
                |x| x
            }
            Self::Neg => |x| -x,
            Self::Sign => i128::signum,
            Self::Square => |x| x.wrapping_mul(x),
            _ => return Err(unsupported(x.dtype())),
        };
        with_type!(x.dtype(), T in [i8, i16, i32, i64, u8, u16, u32, u64] => {
            map(cx, x, move |x: T| function(x.into()).max(bounds[0]).min(bounds[1]) as T)
        })
    }
}

impl Op for Unary {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        one(unary(cx, *self, inputs.get(0)?)?)
    }

    fn is_traceable(&self) -> bool {
        true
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
        one(floats(cx, kernels::Unary::Swish, x)?)
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

fn floats(cx: &mut Context, function: kernels::Unary, x: &Tensor) -> Result<Tensor> {
    cx.launch(&[x], DType::F32, x.shape(), move |threads, x, y| Ok(kernels::unary(threads, function, x.get(0), y)?))
}

pub(crate) fn unary(cx: &mut Context, op: Unary, x: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype();
    if let (DType::F32, Some(kernel)) = (dtype, op.kernel()) {
        return floats(cx, kernel, x);
    }
    match op.tract() {
        Some(theirs) if dtype.is_float() || matches!(op, Unary::Not | Unary::Invert) => {
            tract::run_elementwise(cx, &theirs, &[x])
        }
        _ if dtype == DType::Complex64 => complex_unary(cx, op, x),
        _ if dtype.is_integer() => op.of_integers(cx, x),
        _ if dtype.is_float() => op.of_floats(cx, x),
        _ => Err(unsupported(dtype)),
    }
}
