use crate::{Data, check, clamped, data, seeded, wide};
use proptest::prelude::*;
use wasmedge_tract_kernels::*;

/// The normal distribution's integral up to `x`, by its Taylor series.
fn normal_cdf(x: f64) -> f64 {
    let x = x.clamp(-7.0, 7.0);
    let terms = (1..200).scan(x, |term, n| Some(std::mem::replace(term, *term * x * x / f64::from(2 * n + 1))));
    0.5 + terms.sum::<f64>() * (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt()
}

#[test]
fn unary_functions_are_accurate_over_all_floats() {
    let mut input: Vec<f32> = (0..u32::MAX).step_by(200_003).map(f32::from_bits).collect();
    input.extend((-11_000..11_000).map(|step| step as f32 / 101.0));
    input.extend([0.0, -0.0, 1.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
    // Each function with its definition and the absolute error allowed beside a relative one of 1e-6.
    type Function = (Unary, fn(f64) -> f64, f64);
    let functions: [Function; 15] = [
        (Unary::Clamp(Clamp { min: 0.0, max: 6.0 }), |x| x.clamp(0.0, 6.0), 0.0),
        (Unary::LeakyRelu(0.25), |x| if x < 0.0 { x / 4.0 } else { x }, 0.0),
        (Unary::HardSwish, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0, 2e-7),
        (Unary::Logistic, |x| 1.0 / (1.0 + (-x).exp()), 2e-38),
        (Unary::Swish, |x| x * (1.0 / (1.0 + (-x).exp())), 2e-36),
        (Unary::Tanh, f64::tanh, 0.0),
        (Unary::Exp, f64::exp, 2e-45),
        (Unary::Log, f64::ln, 0.0),
        (Unary::Gelu, |x| x * if x < -7.0 { 0.0 } else { normal_cdf(x) }, 5e-7),
        (Unary::GeluTanh, |x| x * 0.5 * (1.0 + (0.797_884_560_8 * (x + 0.044_715 * x * x * x)).tanh()), 2e-7),
        (Unary::Sqrt, f64::sqrt, 0.0),
        (Unary::Rsqrt, |x| x.sqrt().recip(), 0.0),
        (Unary::Square, |x| x * x, 0.0),
        (Unary::Neg, |x| -x, 0.0),
        (Unary::Abs, f64::abs, 0.0),
    ];
    for (function, definition, absolute) in functions {
        println!("{function:?}");
        let expected: Vec<f64> = wide(&input).into_iter().map(definition).collect();
        let tolerance = |index: usize| absolute + 1e-6 * expected[index].abs();
        check(&expected, tolerance, |context, output| unary(context, function, &input, output));
    }
}

fn operations() -> impl Strategy<Value = Binary> {
    use Binary::*;
    prop::sample::select(&[Add, Sub, Mul, Div, Min, Max, SquaredDifference, Prelu][..])
}

fn apply(op: Binary, a: &[f64], b: &[f64]) -> Vec<f64> {
    let value = |(&a, &b): (&f64, &f64)| match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Min | Binary::Max if a.is_nan() || b.is_nan() => f64::NAN,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::SquaredDifference => (a - b) * (a - b),
        Binary::Prelu if a < 0.0 => a * b,
        Binary::Prelu => a,
    };
    a.iter().cycle().zip(b.iter().cycle()).take(a.len().max(b.len())).map(value).collect()
}

/// The lengths of two operands, of which either may be a scalar or a row.
fn lengths() -> impl Strategy<Value = [usize; 2]> {
    let row = prop_oneof![0..2usize, 2..40usize, 250..600usize];
    (row, prop_oneof![Just(1), 2..70usize], any::<bool>())
        .prop_map(|(row, rows, swap)| if swap { [row, row * rows] } else { [row * rows, row] })
}

fn real<T: Byte>(bytes: &[T], how: Quantization) -> Vec<f64> {
    wide(bytes).iter().map(|byte| (byte - f64::from(how.zero_point)) * f64::from(how.scale)).collect()
}

fn binary_bytes<T: Byte>(op: Binary, lengths: [usize; 2], mut data: Data) {
    let [a, mut b] = lengths.map(|len| data.bytes::<T>(len));
    let grids = [(); 3].map(|()| data.quantization::<T>());
    let [of_a, of_b, output] = [grids, [grids[0]; 3]][data.below(2)];
    let how = QuantizedBinary { op, a: of_a, b: of_b, output, clamp: data.clamp() };
    if op == Binary::Div {
        // Zero over zero has no byte.
        b.iter_mut().filter(|b| (**b).into() == of_b.zero_point).for_each(|b| bytemuck::bytes_of_mut(b)[0] ^= 1);
    }
    let store = |value: f64| clamped(value / f64::from(output.scale) + f64::from(output.zero_point), how.clamp);
    let expected: Vec<f64> = apply(op, &real(&a, of_a), &real(&b, of_b)).into_iter().map(store).collect();
    check(&expected, |_| 0.505, |context, output| quantized_binary(context, &how, &a, &b, output));
}

fn conversions<T: Byte>(len: usize, mut data: Data) {
    let (how, bytes) = (data.quantization::<T>(), data.bytes::<T>(len));
    check(&real(&bytes, how), |_| 0.0, |context, output| dequantize(context, &bytes, how, output));

    let floats: Vec<f32> = data.floats(len).iter().map(|x| x * [10.0, 1e20][data.below(2)]).collect();
    let store = |x: f64| clamped(x / f64::from(how.scale) + f64::from(how.zero_point), Clamp::<T>::default());
    let expected: Vec<f64> = wide(&floats).into_iter().map(store).collect();
    check::<T>(&expected, |_| 0.5001, |context, output| quantize(context, &floats, how, output));

    let table: [u8; 256] = std::array::from_fn(|_| data.below(256) as u8);
    let expected: Vec<f64> = bytes.iter().map(|&byte| table[usize::from(byte.into() as u8)].into()).collect();
    check::<u8>(&expected, |_| 0.0, |context, output| lookup(context, &table, bytemuck::cast_slice(&bytes), output));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn binary_floats_repeat_the_shorter_operand(op in operations(), lengths in lengths(), mut data in data()) {
        let [a, b] = lengths.map(|len| {
            let mut values = data.floats(len);
            values.iter_mut().skip(data.below(9)).step_by(23).for_each(|value| *value = f32::NAN);
            values
        });
        let clamp = [Clamp::default(), Clamp { min: -0.25, max: 0.5 }][data.below(2)];
        let expected: Vec<f64> = apply(op, &wide(&a), &wide(&b)).into_iter().map(|x| clamped(x, clamp)).collect();
        check(&expected, |at| 2e-7 * expected[at].abs(), |context, output| binary(context, op, &a, &b, clamp, output));
    }

    #[test]
    fn binary_bytes_round_to_nearest(op in operations(), lengths in lengths(), data in data()) {
        binary_bytes::<u8>(op, lengths, data);
        binary_bytes::<i8>(op, lengths, data);
    }

    #[test]
    fn bytes_convert(len in prop_oneof![9 => 0..100usize, 1 => 50_000..50_040usize], data in data()) {
        conversions::<u8>(len, data);
        conversions::<i8>(len, data);
    }
}
