//! Element-wise arithmetic and reductions.

use super::operator::{Operator, Wires, bounds, required};
use super::schema::ActivationFunctionType;
use crate::error::{Result, ensure};
use crate::ops::{
    ArgExtreme, Binary, Cast, FakeQuantize, MeanOfBytes, Overflow, QuantizedArithmetic, Reduce, Reduction,
    RunningTotal, SearchSorted, Segments, Truncate, Unary,
};
use crate::tensor::{DType, Tensor, tvec};

pub(super) fn unary(op: &mut Operator, function: Unary) -> Wires {
    Ok(tvec![op.map(0, |builder, x| builder.unary(function, x))?])
}

pub(super) fn gelu(op: &mut Operator) -> Wires {
    let approximate = op.raw.builtin_options_as_gelu_options().is_some_and(|options| options.approximate());
    unary(op, if approximate { Unary::GeluTanh } else { Unary::Gelu })
}

pub(super) fn leaky_relu(op: &mut Operator) -> Wires {
    unary(op, Unary::LeakyRelu(op.raw.builtin_options_as_leaky_relu_options().map_or(0.0, |options| options.alpha())))
}

/// QUANTIZE and DEQUANTIZE, which differ only in their tensors' types.
pub(super) fn convert(op: &mut Operator) -> Wires {
    // Here alone, a 32-bit integer can be quantised too.
    let [from, to] =
        [op.spec(0)?, op.result(0)?].map(|spec| spec.quantization.clone().filter(|_| spec.dtype == DType::I32));
    let y = op.map(0, |builder, x| {
        let x = from.map_or(x, |from| builder.add(crate::ops::Dequantize(from), &[x]));
        to.map_or(x, |to| builder.add(crate::ops::Quantize(to, DType::I32), &[x]))
    })?;
    Ok(tvec![y])
}

pub(super) fn cast(op: &mut Operator) -> Wires {
    let (from, to) = (op.spec(0)?.dtype, op.result(0)?.dtype);
    if to.is_integer() && (from.is_float() || from == DType::Complex64) {
        return op.direct(Truncate(to, Overflow::Saturate));
    }
    op.direct(Cast(to))
}

pub(super) fn fake_quantize(op: &mut Operator) -> Wires {
    let options = required(op.raw.builtin_options_as_fake_quant_options())?;
    let inputs = [op.input(0)?, op.float(options.min()), op.float(options.max())];
    Ok(tvec![op.add(FakeQuantize { bits: options.num_bits().into(), narrow: options.narrow_range() }, &inputs)])
}

fn fused_activation(op: &Operator) -> ActivationFunctionType {
    let add = op.raw.builtin_options_as_add_options().map(|options| options.fused_activation_function());
    let sub = op.raw.builtin_options_as_sub_options().map(|options| options.fused_activation_function());
    let mul = op.raw.builtin_options_as_mul_options().map(|options| options.fused_activation_function());
    let div = op.raw.builtin_options_as_div_options().map(|options| options.fused_activation_function());
    add.or(sub).or(mul).or(div).unwrap_or_default()
}

pub(super) fn binary(op: &mut Operator, function: Binary) -> Wires {
    use Binary::*;
    let (clamp, [left, right, result]) = (bounds(fused_activation(op))?, [op.spec(0)?, op.spec(1)?, op.result(0)?]);
    let has_kernel = matches!(function, Add | Sub | Mul | Div | Min | Max | SquaredDifference | Prelu);
    let alike = left.dtype == result.dtype && right.dtype == result.dtype;
    let (true, Some(a), Some(b), Some(output)) =
        (has_kernel && alike, left.byte_affine(), right.byte_affine(), result.byte_affine())
    else {
        let (a, b) = (op.real(0)?, op.real(1)?);
        let y = op.binary(function, a, b);
        let y = op.clamp(y, clamp);
        return op.store(y);
    };
    // With a scalar constant, it is a function of one byte.
    let inputs = [op.input(0)?, op.input(1)?];
    for (varying, fixed) in [(0, 1), (1, 0)] {
        let rank = op.spec(varying)?.shape.len();
        if op.graph.constant(inputs[fixed]).is_some_and(|value| value.len() == 1 && value.rank() <= rank) {
            let scalar = op.real(fixed)?;
            return Ok(tvec![op.map(varying, |builder, x| {
                let [a, b] = if varying == 0 { [x, scalar] } else { [scalar, x] };
                let y = builder.binary(function, a, b);
                clamp.map_or(y, |clamp| builder.unary(Unary::Clamp(clamp), y))
            })?]);
        }
    }
    op.direct(QuantizedArithmetic { op: function, a, b, output, clamp: op.stored_bounds(clamp)? })
}

pub(super) fn floor_div(op: &mut Operator) -> Wires {
    binary(op, if op.spec(0)?.dtype.is_float() { Binary::FloorDivWide } else { Binary::FloorDiv })
}

pub(super) fn add_all(op: &mut Operator) -> Wires {
    let terms = (0..op.input_count().max(1)).map(|input| op.real(input)).collect::<Result<Vec<_>>>()?;
    let sum = op.sum(&terms);
    op.store(sum)
}

pub(super) fn reduce(op: &mut Operator, how: Reduction) -> Wires {
    let keep_axes = op.raw.builtin_options_as_reducer_options().is_some_and(|options| options.keep_dims());
    match (how, op.spec(0)?.byte_affine()) {
        (Reduction::Mean, Some(input)) => {
            let inputs = op.all_inputs()?;
            let mean = op.add(MeanOfBytes { input, keep_axes }, &inputs);
            op.store(mean)
        }
        _ => op.through_reals(Reduce { how, keep_axes }),
    }
}

pub(super) fn segments(op: &mut Operator, how: Reduction) -> Wires {
    op.direct(Segments { how, skip_nan: true })
}

pub(super) fn cumulative_sum(op: &mut Operator) -> Wires {
    let options = op.raw.builtin_options_as_cumsum_options();
    let (exclusive, reverse) = options.map_or((false, false), |options| (options.exclusive(), options.reverse()));
    op.through_reals(RunningTotal { product: false, exclusive, reverse })
}

pub(super) fn arg_extreme(op: &mut Operator, largest: bool) -> Wires {
    op.direct(ArgExtreme { largest, dtype: op.result(0)?.dtype })
}

pub(super) fn bucketize(op: &mut Operator) -> Wires {
    let boundaries = required(op.raw.builtin_options_as_bucketize_options())?.boundaries().unwrap_or_default();
    let boundaries: Tensor = op.scope.importer.job.arena.collect(&[boundaries.len()], boundaries)?;
    ensure!(boundaries.as_slice::<f32>()?.is_sorted(), "its boundaries are not sorted");
    let inputs = [op.constant(boundaries), op.input(0)?];
    Ok(tvec![op.add(SearchSorted { after_equals: true, dtype: DType::I32 }, &inputs)])
}
