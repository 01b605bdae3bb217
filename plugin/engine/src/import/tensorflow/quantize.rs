//! The operators that go between floats and TensorFlow's quantised types.

use super::attributes::Attributes;
use super::operator::{Operator, Wires};
use crate::error::{Result, bail, ensure};
use crate::ops::{DequantizeRange, QuantizeRange, RangeMode, Ranges, RoundToRange, Rounding};
use crate::tensor::DType;

fn mode(op: &Operator) -> Result<RangeMode> {
    match op.node.text("mode", "MIN_COMBINED") {
        "MIN_COMBINED" => Ok(RangeMode::MinCombined),
        "MIN_FIRST" => Ok(RangeMode::MinFirst),
        "SCALED" => Ok(RangeMode::Scaled),
        other => bail!(Unsupported, "the mode {other:?}"),
    }
}

fn ranges(op: &Operator, usual_rounding: &str) -> Result<Ranges> {
    let rounding = match op.node.text("round_mode", usual_rounding) {
        "HALF_AWAY_FROM_ZERO" => Rounding::AwayFromZero,
        "HALF_TO_EVEN" => Rounding::ToEven,
        "HALF_UP" => Rounding::Up,
        other => bail!(Unsupported, "the rounding {other:?}"),
    };
    Ok(Ranges { axis: op.node.int("axis", -1), narrow: op.node.flag("narrow_range", false), rounding })
}

pub(super) fn dequantize(op: &mut Operator) -> Wires {
    let dtype = op.node.dtype_or("dtype", DType::F32)?;
    ensure!(dtype == DType::F32, Unsupported, "a result of {dtype}");
    op.direct(DequantizeRange(mode(op)?, ranges(op, "HALF_TO_EVEN")?))
}

pub(super) fn quantize(op: &mut Operator) -> Wires {
    let (mode, ranges, dtype) = (mode(op)?, ranges(op, "HALF_AWAY_FROM_ZERO")?, op.node.dtype("T")?);
    op.many(QuantizeRange { mode, ranges, dtype, min_width: op.node.real("ensure_minimum_range", 0.01) }, 3)
}

/// Version 3 takes the number of bits as an input, and expects a range unless it is told otherwise.
pub(super) fn quantize_and_dequantize(op: &mut Operator) -> Wires {
    let ([x, min, max], is_third) = (op.first()?, op.inputs.len() > 3);
    let bits = if is_third { op.input(3)? } else { op.builder.integer(op.node.int("num_bits", 8)) };
    let inputs = if op.node.flag("range_given", is_third) { &[x, bits, min, max][..] } else { &[x, bits] };
    op.single(RoundToRange { ranges: ranges(op, "HALF_TO_EVEN")?, signed: op.node.flag("signed_input", true) }, inputs)
}
