//! Element-wise arithmetic, reductions, products and searches.

use super::attributes::Attributes;
use super::operator::{Operator, Wires};
use crate::error::{Result, ensure};
use crate::graph::Wire;
use crate::ops::*;
use crate::tensor::{DType, tvec};

pub(super) fn binary(op: &mut Operator, function: Binary) -> Wires {
    op.direct(Arithmetic { op: function, clamp: None })
}

pub(super) fn add_all(op: &mut Operator) -> Wires {
    let terms = op.all_inputs();
    Ok(tvec![op.sum(&terms)])
}

pub(super) fn clip(op: &mut Operator) -> Wires {
    let [x, least, most] = op.first()?;
    let x = op.binary(Binary::Min, x, most);
    Ok(tvec![op.binary(Binary::Max, x, least)])
}

pub(super) fn reduce(op: &mut Operator, how: Reduction) -> Wires {
    op.direct(Reduce { how, keep_axes: op.node.flag("keep_dims", false) })
}

pub(super) fn euclidean_norm(op: &mut Operator) -> Wires {
    let ([x, axes], keep_axes) = (op.first()?, op.node.flag("keep_dims", false));
    let dtype = op.node.dtype_or("T", DType::F32)?;
    let x = match dtype {
        DType::Complex64 => op.add(ComplexPart::Magnitude, &[x]),
        _ => x,
    };
    let squares = op.unary(Unary::Square, x);
    let total = op.add(Reduce { how: Reduction::Sum, keep_axes }, &[squares, axes]);
    let total = if dtype.is_integer() { op.add(Cast(DType::F64), &[total]) } else { total };
    let norm = op.unary(Unary::Sqrt, total);
    op.single(Cast(dtype), &[norm])
}

pub(super) fn cast(op: &mut Operator) -> Wires {
    let (from, to) = (op.node.dtype("SrcT").ok(), op.node.dtype("DstT")?);
    let narrows = from.is_some_and(|from| from.is_float() && to.is_float() && to.size() < from.size());
    ensure!(!(narrows && op.node.flag("Truncate", false)), Unsupported, "truncation in place of rounding");
    if to.is_integer() && from.is_some_and(|from| from.is_float() || from == DType::Complex64) {
        return op.direct(Truncate(to, Overflow::TopBit));
    }
    op.direct(Cast(to))
}

pub(super) fn l2_loss(op: &mut Operator) -> Wires {
    let (x, half) = (op.input(0)?, op.scalar(0.5)?);
    let x = op.reshape(x, &[-1]);
    let squares = op.unary(Unary::Square, x);
    let total = op.reduce(Reduction::Sum, squares, &[0]);
    let total = op.reshape(total, &[]);
    Ok(tvec![op.binary(Binary::Mul, total, half)])
}

pub(super) fn running_total(op: &mut Operator, product: bool) -> Wires {
    op.direct(RunningTotal {
        product,
        exclusive: op.node.flag("exclusive", false),
        reverse: op.node.flag("reverse", false),
    })
}

pub(super) fn matmul(op: &mut Operator, [left, right]: [&str; 2]) -> Wires {
    let mut operands = op.first::<2>()?;
    if let Some(code) = op.node.type_code("Tout") {
        let dtype = super::attributes::dtype(code)?;
        let convert = |(wire, own): (Wire, &str)| {
            if op.node.type_code(own) == Some(code) { wire } else { op.add(Cast(dtype), &[wire]) }
        };
        operands = [(operands[0], "Ta"), (operands[1], "Tb")].map(convert);
    }
    op.single(MatMul { transpose_a: op.node.flag(left, false), transpose_b: op.node.flag(right, false) }, &operands)
}

pub(super) fn arg_extreme(op: &mut Operator, largest: bool) -> Wires {
    op.direct(ArgExtreme { largest, dtype: op.node.dtype_or("output_type", DType::I64)? })
}

pub(super) fn top_k(op: &mut Operator) -> Wires {
    let inputs =
        [op.input(0)?, if op.inputs.len() > 1 { op.input(1)? } else { op.builder.integer(op.node.int("k", 0)) }];
    let index_type = op.node.dtype_or("index_type", DType::I32)?;
    Ok(op.add_many(TopK { index_type }, &inputs, 2))
}

/// `k` is an attribute, or one more input.
pub(super) fn in_top_k(op: &mut Operator) -> Wires {
    let mut inputs = op.all_inputs();
    if inputs.len() == 2 {
        inputs.push(op.builder.integer(op.node.int("k", 0)));
    }
    op.single(InTopK, &inputs)
}

pub(super) fn segments(op: &mut Operator, how: Reduction) -> Wires {
    op.direct(Segments { how, skip_nan: false })
}

pub(super) fn unique(op: &mut Operator) -> Wires {
    op.many(Unique { index_type: op.node.dtype_or("out_idx", DType::I32)? }, 3)
}

pub(super) fn search_sorted(op: &mut Operator, after_equals: bool) -> Wires {
    op.direct(SearchSorted { after_equals, dtype: op.node.dtype_or("out_type", DType::I32)? })
}

pub(super) fn bucketize(op: &mut Operator) -> Wires {
    let boundaries = op.node.list("boundaries").map_or(&[][..], |list| &list.f);
    ensure!(boundaries.is_sorted(), "its boundaries are not sorted");
    let boundaries = op.scope.importer.job.arena.collect(&[boundaries.len()], boundaries.iter().copied())?;
    let inputs = [op.constant(boundaries), op.input(0)?];
    op.single(SearchSorted { after_equals: true, dtype: DType::I32 }, &inputs)
}

/// The range comes from attributes, or from two more inputs.
pub(super) fn fake_quantize(op: &mut Operator) -> Wires {
    let mut inputs = op.all_inputs();
    if inputs.len() == 1 {
        inputs.extend([op.node.real("min", -6.0), op.node.real("max", 6.0)].map(|bound| op.float(bound)));
    }
    op.single(FakeQuantize { bits: op.node.int("num_bits", 8), narrow: op.node.flag("narrow_range", false) }, &inputs)
}

pub(super) fn conjugate(op: &mut Operator) -> Wires {
    let x = op.input(0)?;
    let [real, imaginary] = [ComplexPart::Real, ComplexPart::Imaginary].map(|part| op.add(part, &[x]));
    let negated = op.unary(Unary::Neg, imaginary);
    op.single(MakeComplex, &[real, negated])
}

pub(super) fn fourier(op: &mut Operator, axes: usize, inverse: bool) -> Wires {
    op.node.dtype_or("Tcomplex", DType::Complex64)?;
    op.direct(Fourier { axes, inverse })
}

pub(super) fn spectrogram(op: &mut Operator) -> Wires {
    let squared = op.node.flag("magnitude_squared", false);
    op.direct(Spectrogram { window: op.node.count("window_size")?, hop: op.node.count("stride")?, squared })
}

pub(super) fn mfcc(op: &mut Operator) -> Wires {
    let count = |name: &str, default: i64| -> Result<usize> { crate::tensor::size(op.node.int(name, default)) };
    op.direct(Cepstrum {
        frequencies: [op.node.real("lower_frequency_limit", 20.0), op.node.real("upper_frequency_limit", 4000.0)],
        bands: count("filterbank_channel_count", 40)?,
        coefficients: count("dct_coefficient_count", 13)?,
    })
}
