//! Element-wise arithmetic, reductions and products.

use super::facts::Fact;
use super::operator::computed;
use super::prelude::*;
use super::tensors;

pub(super) fn unary(op: &Operator, function: Unary) -> Wires {
    op.map(|[x]| Ok(op.unary(function, x)))
}

pub(super) fn binary(op: &Operator, function: Binary) -> Wires {
    op.map(|[a, b]| Ok(op.binary(function, a, b)))
}

/// Of any number of inputs.
pub(super) fn combine(op: &Operator, function: Binary) -> Wires {
    let join = |total: Wire, &next: &Wire| {
        let fact = super::facts::broadcast(&op.with_inputs(&[total, next]));
        Ok(op.note(op.pointwise([total, next], |[a, b]| Ok(op.binary(function, a, b)))?, fact))
    };
    op.inputs.iter().skip(1).try_fold(op.input(0)?, join).and_then(one)
}

pub(super) fn mean(op: &Operator) -> Wires {
    let count = op.scalar(op.inputs.len() as f64, op.input(0)?)?;
    one(op.div(combine(op, Binary::Add)?[0], count))
}

pub(super) fn not(op: &Operator) -> Wires {
    op.map(|[x]| Ok(op.binary(Binary::Equal, x, op.constant(Tensor::flag(false)))))
}

pub(super) fn reciprocal(op: &Operator) -> Wires {
    op.map(|[x]| Ok(op.div(op.scalar(1, x)?, x)))
}

pub(super) fn power(op: &Operator) -> Wires {
    op.map(|[x, exponent]| {
        let is_plain = op.fact(exponent).rank() == Some(0);
        Ok(match (op.dtype(x)?, op.number(exponent).filter(|_| is_plain)) {
            (_, Some(2.0)) => op.unary(Unary::Square, x),
            (_, Some(3.0)) => op.mul(op.unary(Unary::Square, x), x),
            (DType::F32, Some(0.5)) => op.unary(Unary::Sqrt, x),
            (dtype, _) if dtype.is_integer() => {
                op.cast(op.binary(Binary::Pow, op.cast(x, DType::F64), op.cast(exponent, DType::F64)), dtype)
            }
            (dtype, _) => op.binary(Binary::Pow, x, op.cast(exponent, dtype)),
        })
    })
}

/// A shift by more bits than there are leaves only the sign.
pub(super) fn shift(op: &Operator) -> Wires {
    op.map(|[x, bits]| {
        let (zero, most) = (op.scalar(0, x)?, op.scalar(8 * op.dtype(x)?.size() as u32 - 1, x)?);
        let fits = op.binary(
            Binary::And,
            op.binary(Binary::GreaterEqual, bits, zero),
            op.binary(Binary::LessEqual, bits, most),
        );
        let (direction, rest) = match op.text("direction", "") {
            "LEFT" => (Binary::ShiftLeft, zero),
            "RIGHT" => {
                (Binary::ShiftRight, op.binary(Binary::ShiftRight, op.binary(Binary::ShiftRight, x, most), most))
            }
            _ => return Err(op.refusal("direction")),
        };
        Ok(op.select(fits, op.binary(direction, x, bits), rest))
    })
}

pub(super) fn is_infinite(op: &Operator) -> Wires {
    op.map(|[x]| match (op.flag("detect_negative", true), op.flag("detect_positive", true)) {
        (true, true) => Ok(op.unary(Unary::IsInf, x)),
        (true, false) => Ok(op.binary(Binary::Equal, x, op.scalar(f32::NEG_INFINITY, x)?)),
        (false, true) => Ok(op.binary(Binary::Equal, x, op.scalar(f32::INFINITY, x)?)),
        (false, false) => Ok(op.binary(Binary::Less, x, x)),
    })
}

pub(super) fn clip(op: &Operator) -> Wires {
    let [x, low, high] = op.optionals();
    let bound = |wire: Wire, name: &str, default: f32| match wire {
        Wire::ABSENT => Some(op.real(name, default)),
        _ => op.known(wire).filter(|x| x.dtype() == DType::F32)?.number().ok().map(|bound| bound as f32),
    };
    match (bound(low, "min", f32::NEG_INFINITY), bound(high, "max", f32::INFINITY)) {
        (Some(low), Some(high)) if low <= high => unary(op, Unary::Clamp([low, high])),
        (_, Some(high)) if !op.has(1) && !op.has(2) => op.map(|[x]| Ok(op.unary(Unary::Clamp([high; 2]), x))),
        _ => one(op.pointwise([x, low, high], |[x, low, high]| {
            let limit = |x, function, bound| if bound == Wire::ABSENT { x } else { op.binary(function, x, bound) };
            Ok(limit(limit(x, Binary::Max, low), Binary::Min, high))
        })?),
    }
}

/// The functions that recurrent layers name too, with their `alpha` and `beta`.
pub(super) fn activate(op: &Operator, name: &str, [alpha, beta]: [Option<f32>; 2], x: Wire) -> Result<Wire> {
    let number = |value: Option<f32>, default: f32| op.scalar(value.unwrap_or(default), x);
    let exponential = |inner: Wire, alpha: Wire| {
        Ok::<_, crate::Error>(op.select(
            op.binary(Binary::Less, x, op.scalar(0, x)?),
            op.mul(op.unary(Unary::Expm1, inner), alpha),
            x,
        ))
    };
    Ok(match name.to_ascii_lowercase().as_str() {
        "relu" => op.unary(Unary::RELU, x),
        "sigmoid" => op.unary(Unary::Logistic, x),
        "tanh" => op.unary(Unary::Tanh, x),
        "softplus" => op.unary(Unary::Softplus, x),
        "softsign" => op.unary(Unary::Softsign, x),
        "leakyrelu" => op.unary(Unary::LeakyRelu(alpha.unwrap_or(0.01)), x),
        "elu" if alpha.is_none_or(|alpha| alpha == 1.0) => op.unary(Unary::Elu, x),
        "elu" => exponential(x, number(alpha, 1.0)?)?,
        "celu" => exponential(op.div(x, number(alpha, 1.0)?), number(alpha, 1.0)?)?,
        "selu" => op.mul(exponential(x, number(alpha, 1.673_263_2)?)?, number(beta, 1.050_701)?),
        "affine" => op.add(op.mul(x, number(alpha, 1.0)?), number(beta, 0.0)?),
        "scaledtanh" => op.mul(op.unary(Unary::Tanh, op.mul(x, number(beta, 1.0)?)), number(alpha, 1.0)?),
        "hardsigmoid" => op.unary(Unary::Clamp([0.0, 1.0]), op.add(op.mul(x, number(alpha, 0.2)?), number(beta, 0.5)?)),
        "thresholdedrelu" => op.select(op.binary(Binary::Greater, x, number(alpha, 1.0)?), x, op.scalar(0, x)?),
        "clip" => op.unary(
            Unary::Clamp([alpha.unwrap_or(f32::MIN), beta.unwrap_or(f32::MAX).max(alpha.unwrap_or(f32::MIN))]),
            x,
        ),
        _ => bail!(Unsupported, "the activation {name:.40?}"),
    })
}

pub(super) fn activation(op: &Operator) -> Wires {
    let [alpha, beta, gamma] = ["alpha", "beta", "gamma"].map(|name| op.floats(name).first().copied());
    op.map(|[x]| activate(op, &op.node.operator, [alpha, beta.or(gamma)], x))
}

/// With a bias, if there is one.
pub(super) fn gelu(op: &Operator, function: Unary) -> Wires {
    one(op.pointwise(op.optionals(), |[x, bias]| Ok(op.unary(function, op.add(x, bias))))?)
}

pub(super) fn gelu_kind(op: &Operator) -> Result<Unary> {
    match op.text("approximate", "none") {
        "none" => Ok(Unary::Gelu),
        "tanh" => Ok(Unary::GeluTanh),
        _ => Err(op.refusal("approximate")),
    }
}

/// Times the second input, if there is one.
pub(super) fn swish(op: &Operator, alpha: f32) -> Wires {
    one(op.pointwise(op.optionals(), |[x, gate]| {
        let y = match op.real("alpha", alpha) {
            1.0 => op.apply(Swish, &[x]),
            alpha => op.mul(x, op.unary(Unary::Logistic, op.mul(x, op.scalar(alpha, x)?))),
        };
        Ok(op.mul(y, gate))
    })?)
}

pub(super) fn mish(op: &Operator) -> Wires {
    op.map(|[x]| Ok(op.mul(x, op.unary(Unary::Tanh, op.unary(Unary::Softplus, x)))))
}

pub(super) fn shrink(op: &Operator) -> Wires {
    op.map(|[given]| {
        let dtype = op.dtype(given)?;
        let x = if dtype.is_float() { given } else { op.cast(given, DType::F64) };
        let (limit, bias) = (op.real("lambd", 0.5), op.scalar(op.real("bias", 0.0), x)?);
        let above = op.select(op.binary(Binary::Greater, x, op.scalar(limit, x)?), op.sub(x, bias), op.scalar(0, x)?);
        Ok(op.cast(op.select(op.binary(Binary::Less, x, op.scalar(-limit, x)?), op.add(x, bias), above), dtype))
    })
}

pub(super) fn binarize(op: &Operator) -> Wires {
    op.map(|[x]| Ok(op.cast(op.binary(Binary::Greater, x, op.scalar(op.real("threshold", 0.0), x)?), op.dtype(x)?)))
}

pub(super) fn cast(op: &Operator) -> Wires {
    let to = tensors::dtype(op.int("to", 0))?;
    match op.fact(op.input(0)?).dtype {
        Some(from) if from == to => one(op.input(0)?),
        _ => op.map(|[x]| Ok(op.cast(op.cast(x, to), computed(to)))),
    }
}

pub(super) fn cast_like(op: &Operator) -> Wires {
    let ([x], to) = (op.first()?, op.dtype(op.input(1)?)?);
    if op.fact(x).dtype == Some(to) { one(x) } else { op.map(|[x]| Ok(op.cast(x, to))) }
}

pub(super) fn bitcast(op: &Operator) -> Wires {
    let (x, to) = (op.input(0)?, tensors::dtype(op.int("to", 0))?);
    // The two types are as wide, so a float that becomes 16 bits was a float16.
    let x = if (op.dtype(x)?, to.size()) == (DType::F32, 2) { op.cast(x, DType::F16) } else { x };
    ensure!(op.dtype(x)?.size() == to.size(), "{} and {to} differ in width", op.dtype(x)?);
    one(op.widened(op.note_type(op.apply(Bitcast(to), &[x]), to)))
}

pub(super) fn reduced_axes(op: &Operator) -> Result<TVec<i64>> {
    match op.list("axes", 1)?.unwrap_or_default() {
        axes if axes.is_empty() && !op.flag("noop_with_empty_axes", false) => {
            Ok((0..op.rank(op.input(0)?)? as i64).collect())
        }
        axes => Ok(axes),
    }
}

/// `formula` gets the tensor, and a function that reduces it.
pub(super) fn reduce_by(
    op: &Operator,
    formula: impl FnOnce(Wire, &dyn Fn(Reduction, Wire) -> Wire) -> Result<Wire>,
) -> Wires {
    let (x, axes) = (op.input(0)?, reduced_axes(op)?);
    let view = op.view(x);
    let (moved, wire) = (view.axes(&axes)?, op.note(view.wire, Fact::new(op.fact(x).dtype, None)));
    let y = view.result(op, formula(wire, &|how, x| op.reduce(how, x, &moved))?);
    one(if op.flag("keepdims", true) || axes.is_empty() { y } else { op.apply(Squeeze(axes.into_vec()), &[y]) })
}

pub(super) fn reduce(op: &Operator, how: Reduction) -> Wires {
    reduce_by(op, |x, reduce| Ok(reduce(how, x)))
}

/// `after(sum(before(x)))`
pub(super) fn reduce_sum(op: &Operator, before: Option<Unary>, after: Option<Unary>) -> Wires {
    reduce_by(op, |x, reduce| {
        let total = reduce(Reduction::Sum, before.map_or(x, |function| op.unary(function, x)));
        after.map_or(Ok(total), |function| Ok(in_floats(op, total, op.dtype(x)?, |total| op.unary(function, total))))
    })
}

fn in_floats(op: &Operator, x: Wire, dtype: DType, function: impl FnOnce(Wire) -> Wire) -> Wire {
    if dtype.is_float() { function(x) } else { op.cast(function(op.cast(x, DType::F64)), dtype) }
}

pub(super) fn log_sum_exp(op: &Operator) -> Wires {
    reduce_by(op, |x, reduce| {
        Ok(in_floats(op, x, op.dtype(x)?, |x| {
            let largest = reduce(Reduction::Max, x);
            let shift = op.select(op.unary(Unary::IsFinite, largest), largest, op.apply(FillLike(0), &[largest]));
            op.add(op.unary(Unary::Log, reduce(Reduction::Sum, op.unary(Unary::Exp, op.sub(x, shift)))), shift)
        }))
    })
}

pub(super) fn arg_extreme(op: &Operator, largest: bool) -> Wires {
    let (x, along) = (op.input(0)?, op.int("axis", 0));
    let find = |x: Wire, along: i64| op.apply(ArgExtreme { largest, dtype: DType::I64 }, &[x, op.integer(along)]);
    let y = match op.view(x) {
        _ if op.flag("select_last_index", false) => {
            op.sub(op.integer(op.len(x, along)? - 1), find(op.apply(Reverse, &[x, op.integers(&[along])]), along))
        }
        view if view.is_moved() && view.axis(along)? == 3 && op.rank(x)? == 4 => find(view.wire, 3),
        _ => find(x, along),
    };
    one(if op.flag("keepdims", true) { op.unsqueeze(y, along) } else { y })
}

pub(super) fn running_total(op: &Operator, product: bool) -> Wires {
    op.direct(RunningTotal { product, exclusive: op.flag("exclusive", false), reverse: op.flag("reverse", false) })
}

/// Dequantised weights make a layer at once, which a rule can then run in 8 bits.
pub(super) fn multiply(op: &Operator, a: Wire, b: Wire, transpose_b: bool, bias: Wire) -> Wire {
    if op.fact(b).stored.is_none() || op.fact(b).rank() != Some(2) {
        return op.add(op.matmul(a, b, transpose_b), bias);
    }
    let (order, outputs) = if transpose_b { (Order::Ohwi, 0) } else { (Order::Hwio, 1) };
    let is_own = op
        .fact(bias)
        .shape
        .is_some_and(|shape| shape[..] == [op.len(b, outputs).ok().map(|len| len as usize)] && shape[0].is_some());
    let [own, other] = if is_own { [bias, Wire::ABSENT] } else { [Wire::ABSENT, bias] };
    op.add(op.apply(Conv::dense(order, true), &[a, b, own]), other)
}

pub(super) fn matmul(op: &Operator) -> Wires {
    let [a, b] = op.first()?;
    one(multiply(op, a, b, false, Wire::ABSENT))
}

/// Also `FusedMatMul` and `FusedGemm`.
pub(super) fn gemm(op: &Operator) -> Wires {
    op.without(&["transBatchA", "transBatchB"])?;
    let ([a, b], transpose_a, transpose_b) = (op.first()?, op.flag("transA", false), op.flag("transB", false));
    let scaled = |x: Wire, name: &str| match op.real(name, 1.0) {
        factor if factor == 1.0 || x == Wire::ABSENT => Ok(x),
        factor => op.scalar(factor, a).map(|factor| op.mul(x, factor)),
    };
    let bias = if op.real("beta", 1.0) == 0.0 { Wire::ABSENT } else { scaled(op.optional(2), "beta")? };
    let y = match transpose_a || op.real("alpha", 1.0) != 1.0 {
        true => op.add(scaled(op.apply(MatMul { transpose_a, transpose_b }, &[a, b]), "alpha")?, bias),
        false => multiply(op, a, b, transpose_b, bias),
    };
    let parameters = ["activation_alpha", "activation_beta"].map(|name| op.floats(name).first().copied());
    match op.text("activation", "") {
        "" => one(y),
        name => one(activate(op, name, parameters, op.note_type(y, op.dtype(a)?))?),
    }
}

/// Operands are taken two at a time, and the result may be left unsaid.
pub(super) fn einsum(op: &Operator) -> Wires {
    let equation = op.text("equation", "");
    ensure!(equation.len() < 256, "an equation of {} bytes is too long", equation.len());
    let equation = equation.replace(' ', "").replace("...", ".");
    let (operands, result) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let labels = || ['.'].into_iter().chain('A'..='Z').chain('a'..='z');
    let is_free = |label: &char| matches!((label, operands.matches(*label).count()), ('.', 1..) | (_, 1));
    let result = result.map_or_else(|| labels().filter(is_free).collect(), String::from);
    let terms: Vec<&str> = operands.split(',').collect();
    ensure!(terms.len() == op.inputs.len(), "{equation:?} does not have {} operands", op.inputs.len());
    let sum =
        |equation: String, inputs: &[Wire]| Einsum::new(&equation.replace('.', "...")).map(|sum| op.apply(sum, inputs));
    let (mut term, mut y) = (terms[0].to_owned(), op.input(0)?);
    for (at, next) in terms.iter().enumerate().skip(1) {
        let is_needed =
            |label: char| result.contains(label) || terms[at + 1..].iter().any(|later| later.contains(label));
        let kept = labels().filter(|&label| (term.contains(label) || next.contains(label)) && is_needed(label));
        let kept = if at + 1 == terms.len() { result.clone() } else { kept.collect() };
        (y, term) = (sum(format!("{term},{next}->{kept}"), &[y, op.inputs[at]])?, kept);
    }
    let y = if terms.len() == 1 { sum(format!("{term}->{result}"), &[y])? } else { y };
    one(op.note(y, Fact::ranked(None, (!result.contains('.')).then_some(result.len()))))
}

pub(super) fn random(op: &Operator, distribution: Distribution) -> Result<Wire> {
    let handle = op.integer(op.node.generator.ok_or_else(|| error!("it has no state"))? as i64);
    let shape = if op.has(0) { op.measure(op.input(0)?) } else { op.integers(op.ints("shape")) };
    let source = op.apply_many(AdvanceGenerator, &[op.apply(ReadVariable, &[handle]), shape], 3);
    op.apply_many(AssignVariable, &[handle, source[2]], 0);
    let (scale, offset) = match distribution {
        Distribution::Normal => (op.real("scale", 1.0), op.real("mean", 0.0)),
        Distribution::Uniform => (op.real("high", 1.0) - op.real("low", 0.0), op.real("low", 0.0)),
    };
    let y = op.apply(Random(distribution, DType::F32), &[shape, source[0], source[1]]);
    Ok(op.add(op.mul(y, op.float(scale)), op.float(offset)))
}

/// Gives random numbers the type that the node names, or else that of its input.
pub(super) fn drawn(op: &Operator, y: Wire) -> Wires {
    match op.dtype_named("dtype")? {
        None if op.has(0) => op.on(&[y, op.input(0)?], 1, cast_like),
        dtype => one(op.cast(y, dtype.unwrap_or(DType::F32))),
    }
}

pub(super) fn bernoulli(op: &Operator) -> Wires {
    drawn(op, op.binary(Binary::Less, random(op, Distribution::Uniform)?, op.cast(op.input(0)?, DType::F32)))
}

pub(super) fn dropout(op: &Operator) -> Wires {
    let [x, ratio, is_training] = op.optionals();
    let drops =
        op.has(2) && op.value(is_training)?.integer()? != 0 && (!op.has(1) || op.value(ratio)?.number()? != 0.0);
    ensure!(!drops, Unsupported, "training_mode");
    let kept = op.apply(BroadcastTo, &[op.constant(Tensor::flag(true)), op.measure(x)]);
    Ok(tvec![op.input(0)?, if op.opset < 10 && op.wants(1) { op.cast(kept, op.dtype(x)?) } else { kept }])
}
