//! The names of operators, including those newer than tract's schema.

use super::schema::{BuiltinOperator, OperatorCode};

const FIRST_NEWER: usize = 162;
#[rustfmt::skip]
const NEWER: &[&str] = &[
    "STABLEHLO_LOGISTIC", "STABLEHLO_ADD", "STABLEHLO_DIVIDE", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM",
    "STABLEHLO_RESHAPE", "STABLEHLO_CLAMP", "STABLEHLO_CONCATENATE", "STABLEHLO_BROADCAST_IN_DIM",
    "STABLEHLO_CONVOLUTION", "STABLEHLO_SLICE", "STABLEHLO_CUSTOM_CALL", "STABLEHLO_REDUCE", "STABLEHLO_ABS",
    "STABLEHLO_AND", "STABLEHLO_COSINE", "STABLEHLO_EXPONENTIAL", "STABLEHLO_FLOOR", "STABLEHLO_LOG",
    "STABLEHLO_MINIMUM", "STABLEHLO_NEGATE", "STABLEHLO_OR", "STABLEHLO_POWER", "STABLEHLO_REMAINDER",
    "STABLEHLO_RSQRT", "STABLEHLO_SELECT", "STABLEHLO_SUBTRACT", "STABLEHLO_TANH", "STABLEHLO_SCATTER",
    "STABLEHLO_COMPARE", "STABLEHLO_CONVERT", "STABLEHLO_DYNAMIC_SLICE", "STABLEHLO_DYNAMIC_UPDATE_SLICE",
    "STABLEHLO_PAD", "STABLEHLO_IOTA", "STABLEHLO_DOT_GENERAL", "STABLEHLO_REDUCE_WINDOW", "STABLEHLO_SORT",
    "STABLEHLO_WHILE", "STABLEHLO_GATHER", "STABLEHLO_TRANSPOSE", "DILATE", "STABLEHLO_RNG_BIT_GENERATOR",
    "REDUCE_WINDOW", "STABLEHLO_COMPOSITE", "STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE",
];

pub(super) fn of(code: OperatorCode) -> std::borrow::Cow<str> {
    const MAX_LEN: usize = 200;
    // Old files fill only the deprecated field, and new ones put at most 127 in it.
    let builtin = BuiltinOperator(code.builtin_code().0.max(code.deprecated_builtin_code().into()));
    let newer = || NEWER.get(usize::try_from(builtin.0).ok()?.checked_sub(FIRST_NEWER)?).copied();
    match (builtin, code.custom_code()) {
        (BuiltinOperator::CUSTOM, Some(name)) => name[..name.floor_char_boundary(MAX_LEN)].into(),
        _ => builtin
            .variant_name()
            .or_else(newer)
            .map_or_else(|| format!("builtin operator {}", builtin.0).into(), Into::into),
    }
}

/// Says what to do about an operator that will never run here.
pub(super) fn explain_unsupported(name: &str) -> String {
    match name {
        "edgetpu-custom-op" => {
            format!("{name}, which needs an Edge TPU: use the model as it was before edgetpu_compiler")
        }
        _ if name.starts_with("Flex") => {
            format!("{name}, a TensorFlow (Flex) operator that the engine lacks: try to convert without SELECT_TF_OPS")
        }
        _ => name.into(),
    }
}
