use crate::{Data, check, clamped, data, seeded, wide};
use proptest::prelude::*;
use wasmedge_tract_kernels::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    filter: Filter,
    geometry: Geometry,
    stay_in_place: bool,
}

fn pair(values: impl Strategy<Value = usize> + Clone) -> impl Strategy<Value = [usize; 2]> {
    [values.clone(), values]
}

fn cases() -> impl Strategy<Value = Case> {
    let order = prop_oneof![Just(Order::Ohwi), Just(Order::Hwio), Just(Order::Hwoi), Just(Order::Oihw)];
    // Groups, then inputs and outputs for each.
    let channels = prop_oneof![
        4 => (Just(1), 0..36usize, 1..54usize),
        1 => (Just(1), 1..70usize, 60..90usize),
        1 => (Just(1), 8..40usize, 1..5usize),
        1 => (2..4usize, 1..6usize, 1..20usize),
        3 => (2..30usize, Just(1), Just(1)),
        1 => (60..100usize, Just(1), Just(1)),
        1 => (2..10usize, Just(1), 2..4usize),
    ];
    let size = prop_oneof![Just([1, 1]), Just([3, 3]), Just([3, 3]), Just([5, 5]), pair(1..8usize)];
    let step = || prop_oneof![6 => Just([1, 1]), 2 => Just([2, 2]), 2 => pair(1..5usize), 1 => Just([1 << 30; 2])];
    let filter = (order, channels, size, step(), step(), prop::bool::weighted(0.2)).prop_map(
        |(order, (groups, inputs, outputs), size, stride, dilation, transposed)| Filter {
            order,
            outputs: groups * outputs,
            size: if inputs == 0 { [1, 1] } else { size },
            inputs,
            groups,
            stride,
            dilation: if transposed { [1, 1] } else { dilation },
            transposed,
        },
    );
    let image = || prop_oneof![6 => pair(1..15usize), 1 => pair(0..3usize), 1 => (1..3usize, 250..300usize).prop_map(Into::into)];
    let geometry = prop_oneof![
        1 => (0..30usize).prop_map(Geometry::rows),
        2 => (1..3usize, image(), 0..3usize).prop_map(|(batch, input, pad)| {
            Geometry { batch, input, output: input, padding: [pad, pad] }
        }),
        3 => (1..3usize, image(), image(), pair(0..5usize)).prop_map(|(batch, input, output, padding)| {
            Geometry { batch, input, output, padding }
        }),
    ];
    (filter, geometry).prop_map(|(filter, geometry)| Case { filter, geometry, stay_in_place: false })
}

/// Layers with enough channels and pixels for Winograd's algorithm to pay.
fn winograd_cases() -> impl Strategy<Value = Case> {
    let inputs = prop_oneof![3 => (6..14usize).prop_map(|quads| quads * 4), 1 => 16..50usize];
    let image = prop_oneof![9 => pair(6..20usize), 1 => Just([3, 160])];
    (inputs, 16..54usize, 1..3usize, image, 0..2usize).prop_map(|(inputs, outputs, batch, input, pad)| Case {
        filter: Filter { size: [3, 3], ..Filter::fully_connected(Order::Ohwi, outputs, inputs) },
        geometry: Geometry { batch, input, output: input.map(|len| len + 2 * pad - 2), padding: [pad; 2] },
        stay_in_place: false,
    })
}

/// One output pixel under a window that is the whole input, with enough weights for 16-bit panels and long sums.
fn matrix_vector_cases() -> impl Strategy<Value = Case> {
    let size = prop_oneof![Just([1, 1]), pair(1..4usize)];
    (size, 1..300usize, prop_oneof![4 => 1..200usize, 1 => 1..3usize]).prop_map(|(size, inputs, outputs)| Case {
        filter: Filter { size, ..Filter::fully_connected(Order::Ohwi, outputs, inputs) },
        geometry: Geometry { input: size, ..Geometry::rows(1) },
        stay_in_place: false,
    })
}

/// Layers that can read their weights in place. With padding they pack them for each task.
fn in_place_cases() -> impl Strategy<Value = Case> {
    let channels = prop_oneof![(1..8usize, 16..260usize), (1..50usize, 16..40usize)];
    let rows = prop_oneof![9 => 0..56usize, 1 => 240..270usize];
    let geometry = prop_oneof![
        6 => rows.prop_map(Geometry::rows),
        1 => Just(Geometry { batch: 2, input: [3, 4], output: [3, 4], padding: [0, 0] }),
        1 => Just(Geometry { batch: 1, input: [2, 2], output: [4, 3], padding: [1, 1] }),
    ];
    let order = prop_oneof![3 => Just(Order::Ohwi), 1 => Just(Order::Hwio)];
    (channels, order, geometry).prop_map(|((quads, outputs), order, geometry)| Case {
        filter: Filter::fully_connected(order, outputs, 4 * quads),
        geometry,
        stay_in_place: true,
    })
}

/// A first run reads unpacked weights and a second packs them. `check` compares one thread's bits with several
/// threads', so this makes it compare those two as well.
fn repeated(context: &mut Context, mut run: impl FnMut(&mut Context) -> Result) -> Result {
    (0..context.threads().min(2)).try_for_each(|_| run(context))
}

impl Case {
    fn input_len(&self) -> usize {
        self.geometry.batch * self.geometry.input[0] * self.geometry.input[1] * self.filter.groups * self.filter.inputs
    }

    fn weights_len(&self) -> usize {
        self.filter.outputs * self.filter.size[0] * self.filter.size[1] * self.filter.inputs
    }

    fn weights<T: bytemuck::Pod>(&self, values: &[T], encoding: Encoding) -> Weights {
        Weights { stay_in_place: self.stay_in_place, ..Weights::copied(values, encoding) }
    }

    /// Half of the matrices that stay in place have few large weights, as trained ones do.
    fn byte_weights<T: Byte>(&self, data: &mut Data) -> Vec<T> {
        let (mut values, is_trained) = (data.bytes::<T>(self.weights_len()), self.stay_in_place && data.below(2) == 0);
        for pair in bytemuck::cast_slice_mut::<T, i8>(&mut values).chunks_mut(2) {
            if is_trained && data.below(12) > 0 {
                pair.iter_mut().for_each(|weight| *weight /= 2);
            }
        }
        values
    }

    fn source(&self, axis: usize, output: usize, tap: usize) -> Option<usize> {
        let (stride, padding) = (self.filter.stride[axis], self.geometry.padding[axis]);
        let input = match self.filter.transposed {
            false => (output * stride + tap * self.filter.dilation[axis]).checked_sub(padding),
            true => (output + padding).checked_sub(tap).filter(|at| at % stride == 0).map(|at| at / stride),
        };
        input.filter(|&input| input < self.geometry.input[axis])
    }

    /// The sums of products, straight from the definition.
    fn sums(&self, input: &[f64], weights: &[f64]) -> Vec<f64> {
        let (Filter { order, outputs, size, inputs, groups, .. }, g) = (self.filter, self.geometry);
        let (taps, mut sums) = (size[0] * size[1], vec![0.0; g.batch * g.output[0] * g.output[1] * outputs]);
        for (pixel, sums) in sums.chunks_mut(outputs).enumerate() {
            let (image, y, x) =
                (pixel / g.output[1] / g.output[0], pixel / g.output[1] % g.output[0], pixel % g.output[1]);
            for tap in 0..taps {
                let Some((y, x)) = self.source(0, y, tap / size[1]).zip(self.source(1, x, tap % size[1])) else {
                    continue;
                };
                for (o, sum) in sums.iter_mut().enumerate() {
                    let from = (((image * g.input[0] + y) * g.input[1] + x) * groups + o / (outputs / groups)) * inputs;
                    for i in 0..inputs {
                        *sum += input[from + i]
                            * weights[match order {
                                Order::Ohwi => (o * taps + tap) * inputs + i,
                                Order::Hwio => (tap * inputs + i) * outputs + o,
                                Order::Oihw => (o * inputs + i) * taps + tap,
                                Order::Hwoi => (tap * outputs + o) * inputs + i,
                            }];
                    }
                }
            }
        }
        sums
    }

    /// Adds a bias and a random epilogue to the expected `sums`, and checks `run` with them.
    fn check_floats(
        &self,
        mut data: Data,
        sums: Vec<f64>,
        run: impl Fn(&mut Context, &[f32], &Epilogue, &mut [f32]) -> Result,
    ) {
        let outputs = self.filter.outputs;
        let own = [outputs, 1 + data.below(outputs)][data.below(2)];
        let (bias, slopes, residual) =
            (data.floats(outputs), data.floats(outputs), data.floats(sums.len() / outputs * own));
        let clamp = Activation::Clamp(Clamp { min: -0.5, max: 2.0 });
        let activation = [Activation::None, clamp, Activation::Prelu(&slopes), Activation::HardSwish][data.below(4)];
        let epilogue = Epilogue { residual: (data.below(2) == 0).then_some(&residual), activation };
        let finish = |(index, sum): (usize, f64)| {
            let (pixel, channel) = (index / outputs, index % outputs);
            let residual = epilogue.residual.filter(|_| channel < own).map_or(0.0, |all| all[pixel * own + channel]);
            let x = sum + f64::from(bias[channel]) + f64::from(residual);
            match activation {
                Activation::Clamp(clamp) => clamped(x, clamp),
                Activation::Prelu(slopes) if x < 0.0 => x * f64::from(slopes[index % outputs]),
                Activation::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
                _ => x,
            }
        };
        let expected: Vec<f64> = sums.into_iter().enumerate().map(finish).collect();
        // Each product is below one and adds a rounding error of its own.
        let tolerance = 2e-7 * (self.weights_len() / outputs + 20) as f64;
        check(&expected, |_| tolerance, |context, output| run(context, &bias, &epilogue, output));
    }

    fn floats(&self, mut data: Data) {
        let (input, mut values) = (data.floats(self.input_len()), data.floats(self.weights_len()));
        let weights = if data.below(2) == 0 {
            self.weights(&values, Encoding::F32)
        } else {
            // Halves from 1/2 up to 1, of either sign.
            let halves: Vec<u16> =
                values.iter().map(|_| (data.below(2) << 15 | 14 << 10 | data.below(1024)) as u16).collect();
            let value =
                |&half: &u16| (0.5 + f32::from(half & 1023) / 2048.0) * if half >> 15 == 1 { -1.0 } else { 1.0 };
            values = halves.iter().map(value).collect();
            Weights::copied(&halves, Encoding::F16)
        };
        self.check_floats(data, self.sums(&wide(&input), &wide(&values)), |context, bias, epilogue, output| {
            let conv = FloatConv::new(context.cpu(), &self.filter, &weights, Some(bias))?;
            repeated(context, |context| conv.run(context, &self.geometry, &input, epilogue, output))
        });
    }

    fn bytes<T: Byte>(&self, mut data: Data) {
        let outputs = self.filter.outputs;
        let (input, values) = (data.bytes::<T>(self.input_len()), self.byte_weights::<T>(&mut data));
        let (from, to, clamp) = (data.quantization::<T>(), data.quantization::<T>(), data.clamp::<T>());
        let zero_point = if data.below(2) == 0 { 0 } else { data.quantization::<T>().zero_point };
        // Some scales are large enough to show an error of one in a sum.
        let count = [1, outputs][data.below(2)];
        let scales: Vec<f32> =
            (0..count).map(|_| to.scale / from.scale / [1.0, 700.0, 4e3, 2e4][data.below(4)]).collect();
        let centred =
            |bytes: &[T], zero: i32| wide(bytes).iter().map(|byte| byte - f64::from(zero)).collect::<Vec<_>>();
        let sums = self.sums(&centred(&input, from.zero_point), &centred(&values, zero_point));
        let bias: Vec<i32> =
            (0..outputs).map(|o| data.below(100) as i32 - *sums.get(o).unwrap_or(&0.0) as i32).collect();
        let table: Option<[u8; 256]> = (data.below(3) == 0).then(|| data.bytes(256).try_into().unwrap());
        let finish = |(index, sum): (usize, f64)| {
            let scaled =
                (sum + f64::from(bias[index % outputs])) as f32 * (from.scale * scales[index % count] / to.scale);
            let value = clamped(f64::from(scaled.round_ties_even()) + f64::from(to.zero_point), clamp);
            table.map_or(value, |table| bytemuck::cast::<u8, T>(table[usize::from(value as i32 as u8)]).to_f32().into())
        };
        let expected: Vec<f64> = sums.into_iter().enumerate().map(finish).collect();
        let values = self.weights(&values, if T::ALL.min.into() < 0 { Encoding::I8 } else { Encoding::U8 });
        let weights = QuantizedWeights { values: &values, zero_point, scales: &scales };
        check(
            &expected,
            |_| 0.0,
            |context, output| {
                let conv = QuantizedConv::new(context.cpu(), &self.filter, weights, Some(&bias), from, to, clamp)?;
                repeated(context, |context| conv.run(context, &self.geometry, &input, table.as_ref(), output))
            },
        );
    }

    fn dynamic(&self, mut data: Data) {
        let (mut input, values) = (data.floats(self.input_len()), self.byte_weights::<i8>(&mut data));
        let mut rounded = Vec::new();
        for image in input.chunks_mut((self.input_len() / self.geometry.batch.max(1)).max(1)) {
            // Each image gets its own range of 255 steps, and values well clear of halfway between two.
            let (step, low) = (1.0 / (256 + data.below(256)) as f32, -(data.below(256) as f32));
            for (index, value) in image.iter_mut().enumerate() {
                let steps = low + *[255.0, 0.0].get(index).unwrap_or(&(1.0 + data.below(254) as f32));
                rounded.push(f64::from(steps * step));
                *value = (steps + if index < 2 { 0.0 } else { *value * 0.4 }) * step;
            }
        }
        let scales: Vec<f32> = data.floats(self.filter.outputs).iter().map(|scale| scale.abs() / 128.0).collect();
        let mut sums = self.sums(&rounded, &wide(&values));
        sums.iter_mut().zip(scales.iter().cycle()).for_each(|(sum, &scale)| *sum *= f64::from(scale));
        self.check_floats(data, sums, |context, bias, epilogue, output| {
            let weights =
                QuantizedWeights { values: &self.weights(&values, Encoding::I8), zero_point: 0, scales: &scales };
            let conv = DynamicConv::new(context.cpu(), &self.filter, weights, Some(bias))?;
            repeated(context, |context| conv.run(context, &self.geometry, &input, epilogue, output))
        });
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn floats_match_the_definition(case in cases(), data in data()) {
        case.floats(data);
    }

    #[test]
    fn unsigned_bytes_are_exact(case in cases(), data in data()) {
        case.bytes::<u8>(data);
    }

    #[test]
    fn signed_bytes_are_exact(case in cases(), data in data()) {
        case.bytes::<i8>(data);
    }

    #[test]
    fn dynamic_range_quantises_each_image(case in cases(), data in data()) {
        case.dynamic(data);
    }

    #[test]
    fn large_3x3_layers_match_too(case in winograd_cases(), data in data()) {
        match data.0 % 4 {
            0 => case.bytes::<u8>(data),
            1 => case.dynamic(data),
            _ => case.floats(data),
        }
    }

    #[test]
    fn one_window_matches_too(case in matrix_vector_cases(), data in data()) {
        match data.0 % 4 {
            0 => case.bytes::<u8>(data),
            1 => case.bytes::<i8>(data),
            2 => case.dynamic(data),
            _ => case.floats(data),
        }
    }

    #[test]
    fn matmul_matches_the_definition(
        (batch, rows, depth, columns) in (0..3usize, prop_oneof![0..20usize, 190..200usize], 0..70usize, 0..140usize),
        (transpose_a, transpose_b) in any::<(bool, bool)>(),
        mut data in data(),
    ) {
        let (a, b) = (data.floats(batch * rows * depth), data.floats(batch * depth * columns));
        let product = |index: usize| {
            let (item, row, column) = (index / columns / rows, index / columns % rows, index % columns);
            let a = |k| a[item * rows * depth + if transpose_a { k * rows + row } else { row * depth + k }];
            let b = |k| b[item * depth * columns + if transpose_b { column * depth + k } else { k * columns + column }];
            (0..depth).map(|k| f64::from(a(k)) * f64::from(b(k))).sum()
        };
        let expected: Vec<f64> = (0..batch * rows * columns).map(product).collect();
        let shape = MatMul { batch, rows, depth, columns, transpose_a, transpose_b };
        check(&expected, |_| 1e-5, |context, output| matmul(context, &shape, &a, &b, output));
    }

    #[test]
    fn weights_that_stay_in_place_match_too(case in in_place_cases(), data in data()) {
        match data.0 % 3 {
            0 => case.bytes::<i8>(data),
            1 => case.dynamic(data),
            _ => case.floats(data),
        }
    }
}

#[test]
fn weights_that_stay_in_place_are_not_counted_again() {
    let (filter, values) = (Filter::fully_connected(Order::Ohwi, 512, 256), vec![0f32; 1 << 17]);
    let bytes = |stay_in_place| {
        let weights = Weights { stay_in_place, ..Weights::copied(&values, Encoding::F32) };
        FloatConv::new(Cpu::detect(), &filter, &weights, None).unwrap().packed_bytes() >> 17
    };
    assert_eq!([true, false].map(bytes), [0, 4]);
}

#[test]
fn deep_3x3_layers_take_their_channels_in_passes() {
    let case = |side, inputs| Case {
        filter: Filter { size: [3, 3], ..Filter::fully_connected(Order::Ohwi, 24, inputs) },
        geometry: Geometry { batch: 1, input: [side; 2], output: [side; 2], padding: [1; 2] },
        stay_in_place: false,
    };
    case(12, 67).floats(Data(1));
    case(12, 200).floats(Data(2));
    case(6, 147).floats(Data(3));
    case(6, 300).bytes::<u8>(Data(4));
}

#[test]
fn bytes_that_are_copied_into_rows_are_counted() {
    let values = &Weights { stay_in_place: true, ..Weights::copied(&[0i8; 1 << 17], Encoding::I8) };
    let bytes = |order| {
        let weights = QuantizedWeights { values, zero_point: 0, scales: &[1.0] };
        DynamicConv::new(Cpu::detect(), &Filter::fully_connected(order, 512, 256), weights, None)
            .unwrap()
            .packed_bytes()
            >> 17
    };
    assert_eq!([Order::Ohwi, Order::Hwio].map(bytes), [0, 1]);
}

#[test]
fn the_largest_products_neither_saturate_nor_overflow() {
    for inputs in [4, 768, 1000] {
        let filter = Filter { size: [3, 3], ..Filter::fully_connected(Order::Ohwi, 32, inputs) };
        let geometry = Geometry { batch: 1, input: [14, 14], output: [12, 12], padding: [0, 0] };
        let weights = QuantizedWeights {
            values: &Weights::copied(&vec![0u8; 32 * 9 * inputs], Encoding::U8),
            zero_point: 255,
            scales: &[1.0],
        };
        let (how, bias) = (Quantization { scale: 1.0, zero_point: 0 }, [9 * inputs as i32 * 255 * 255 + 7; 32]);
        check(
            &[7.0; 12 * 12 * 32],
            |_| 0.0,
            |context, output| {
                let conv =
                    QuantizedConv::new(context.cpu(), &filter, weights, Some(&bias), how, how, Clamp::default())?;
                conv.run(context, &geometry, &vec![255u8; 14 * 14 * inputs], None, output)
            },
        );
    }
}

#[test]
fn the_largest_products_of_one_row_stay_exact() {
    const INPUTS: usize = 1000;
    let (filter, values) =
        (Filter::fully_connected(Order::Ohwi, 64, INPUTS), Weights::copied(&[-128i8; 64 * INPUTS], Encoding::I8));
    let (weights, to) = (
        QuantizedWeights { values: &values, zero_point: 0, scales: &[1.0] },
        Quantization { scale: 1.0, zero_point: 0 },
    );
    let (from, bias) = (Quantization { scale: 1.0, zero_point: 127 }, [7 - INPUTS as i32 * 255 * 128; 64]);
    check(
        &[7.0; 64],
        |_| 0.0,
        |context, output| {
            let conv = QuantizedConv::new(context.cpu(), &filter, weights, Some(&bias), from, to, Clamp::default())?;
            repeated(context, |context| conv.run(context, &Geometry::rows(1), &[-128i8; INPUTS], None, output))
        },
    );
}

#[test]
fn large_float16_weights_stay_narrow() {
    let bytes = |encoding, size: usize| {
        let (filter, weights) = (Filter::fully_connected(Order::Ohwi, 256, 256), vec![0u8; size << 16]);
        FloatConv::new(Cpu::detect(), &filter, &Weights::copied(&weights, encoding), None).unwrap().packed_bytes() >> 16
    };
    assert_eq!([bytes(Encoding::F16, 2), bytes(Encoding::F32, 4)], [2, 4]);
}

#[test]
fn bad_filters_and_lengths_are_refused() {
    let (cpu, good) = (Cpu::detect(), Filter::fully_connected(Order::Ohwi, 2, 3));
    let weights = Weights::copied(&[0f32; 6], Encoding::F32);
    let refusal = |filter: Filter| FloatConv::new(cpu, &filter, &weights, None).err().unwrap().to_string();
    assert_eq!(refusal(Filter { stride: [0, 1], ..good }), "the stride cannot be [0, 1]");
    let (hollow, none) = (Filter { outputs: 1 << 30, inputs: 0, ..good }, Weights::copied::<f32>(&[], Encoding::F32));
    assert!(FloatConv::new(cpu, &hollow, &none, None).is_err_and(|error| error.to_string().contains("empty filter")));
    assert_eq!(refusal(Filter { groups: 0, ..good }), "the number of groups cannot be 0");
    assert_eq!(refusal(Filter { inputs: 4, ..good }), "the filter has 6 elements, but its shape needs 8");
    assert_eq!(refusal(Filter { size: [1 << 30; 2], inputs: 1 << 30, ..good }), "the size of the filter overflows");

    let conv = FloatConv::new(cpu, &good, &weights, None).unwrap();
    let run = |input: &[f32], epilogue: Epilogue, output: &mut [f32]| {
        conv.run(&mut Context::new(cpu, 1), &Geometry::rows(1), input, &epilogue, output).unwrap_err().to_string()
    };
    assert!(run(&[0.0; 2], Epilogue::default(), &mut [0.0; 2]).contains("input has 2"));
    assert!(run(&[0.0; 3], Epilogue::default(), &mut [0.0; 1]).contains("output has 1"));
    let short = Epilogue { residual: Some(&[0.0; 3]), ..Epilogue::default() };
    assert!(run(&[0.0; 3], short, &mut [0.0; 2]).contains("residual has 3"));
    let short = Epilogue { activation: Activation::Prelu(&[0.0]), ..Epilogue::default() };
    assert!(run(&[0.0; 3], short, &mut [0.0; 2]).contains("slopes has 1"));
}
