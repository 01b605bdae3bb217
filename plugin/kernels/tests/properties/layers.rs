use crate::{check, clamped, data, seeded, wide};
use proptest::prelude::*;
use wasmedge_tract_kernels::*;

fn pools<T: Element>(pool: &Pool<T>, geometry: &Geometry, input: &[T]) {
    let (Geometry { batch, input: [height, width], output, padding }, values) = (*geometry, wide(input));
    let inside = |axis: usize, at: usize| {
        let taps =
            (0..pool.size[axis]).filter_map(move |tap| (at * pool.stride[axis] + tap).checked_sub(padding[axis]));
        taps.filter(move |&at| at < geometry.input[axis])
    };
    let (mut largest, mut means) = (Vec::new(), Vec::new());
    for index in 0..batch * output[0] * output[1] * pool.channels {
        let (pixel, channel) = (index / pool.channels, index % pool.channels);
        let (image, y, x) = (pixel / output[1] / output[0], pixel / output[1] % output[0], pixel % output[1]);
        let pixels = inside(0, y).flat_map(|y| inside(1, x).map(move |x| (image * height + y) * width + x));
        let window: Vec<f64> = pixels.map(|pixel| values[pixel * pool.channels + channel]).collect();
        largest.push(clamped(window.iter().copied().fold(f64::NEG_INFINITY, f64::max), pool.clamp));
        let mean = window.iter().sum::<f64>() / window.len().max(1) as f64;
        means.push(clamped(if size_of::<T>() == 1 { mean.round() } else { mean }, pool.clamp));
    }
    check(&largest, |_| 0.0, |context, output| max_pool(context, pool, geometry, input, output));
    check(&means, |_| 1e-6, |context, output| average_pool(context, pool, geometry, input, output));
}

fn resizes<T: Element>(shape: [usize; 4], rows: &[Sample], columns: &[Sample], input: &[T]) {
    let ([batch, height, width, channels], values, mut expected) = (shape, wide(input), Vec::new());
    let mix = |at: &Sample, value: &dyn Fn(usize) -> f64| {
        value(at.low) + (value(at.high) - value(at.low)) * f64::from(at.weight)
    };
    for (image, row) in (0..batch).flat_map(|image| rows.iter().map(move |row| (image, row))) {
        for (column, channel) in columns.iter().flat_map(|column| (0..channels).map(move |channel| (column, channel))) {
            expected
                .push(mix(row, &|y| mix(column, &|x| values[((image * height + y) * width + x) * channels + channel])));
        }
    }
    let tolerance = if size_of::<T>() == 1 { 0.501 } else { 1e-6 };
    check(&expected, |_| tolerance, |context, output| resize_bilinear(context, shape, rows, columns, input, output));
}

fn reduced([outer, n, inner]: [usize; 3], input: &[f64], start: f64, combine: fn(f64, f64) -> f64) -> Vec<f64> {
    let column = |at: usize| (0..n).map(|k| input[(at / inner * n + k) * inner + at % inner]).fold(start, combine);
    (0..outer * inner).map(column).collect()
}

fn byte_sums<T: Byte>(shape: [usize; 3], input: &[T]) {
    check(
        &reduced(shape, &wide(input), 0.0, |a, b| a + b),
        |_| 0.0,
        |context, output: &mut [f32]| {
            sum_bytes(context, shape, input, bytemuck::cast_slice_mut(output))?;
            output.iter_mut().for_each(|sum| *sum = sum.to_bits() as i32 as f32);
            Ok(())
        },
    );
}

fn argmaxes<T: Element>(row_len: usize, input: &[T]) {
    let first_largest = |row: &[T]| row.iter().position(|a| row.iter().all(|b| a >= b)).unwrap() as f64;
    check(
        &input.chunks(row_len).map(first_largest).collect::<Vec<_>>(),
        |_| 0.0,
        |context, output: &mut [f32]| {
            let mut indices = vec![-1i64; output.len()];
            argmax(context, row_len, input, &mut indices)?;
            output.iter_mut().zip(indices).for_each(|(to, index)| *to = index as f32);
            Ok(())
        },
    );
}

fn transposes<T: bytemuck::Pod + PartialEq>([rows, columns]: [usize; 2], gap: usize, element: fn(usize) -> T) {
    let (input_stride, output_stride) = (columns + gap, rows + gap);
    let input: Vec<T> = (1..=(rows * input_stride).saturating_sub(gap)).map(element).collect();
    for cpu in crate::instruction_sets() {
        let mut output = vec![element(0); (columns * output_stride).saturating_sub(gap)];
        transpose(cpu, [rows, columns], &input, input_stride, &mut output, output_stride).unwrap();
        for (index, got) in output.into_iter().enumerate() {
            let (column, row) = (index / output_stride, index % output_stride);
            assert!(got == if row < rows { input[row * input_stride + column] } else { element(0) });
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn pooling_ignores_padding(
        [size, stride] in [[1..5usize, 1..5usize], [1..4usize, 1..4usize]],
        [input, output, padding] in [[0..12usize, 0..12usize], [0..12usize, 0..12usize], [0..3usize, 0..3usize]],
        (batch, channels) in (1..3usize, 0..75usize),
        mut data in data(),
    ) {
        let (geometry, len) = (Geometry { batch, input, output, padding }, batch * input[0] * input[1] * channels);
        let clamp = [Clamp::default(), Clamp { min: 0.0, max: 0.5 }][data.below(2)];
        pools(&Pool { size, stride, channels, clamp }, &geometry, &data.floats(len));
        pools(&Pool { size, stride, channels, clamp: data.clamp::<u8>() }, &geometry, &data.bytes(len));
        pools(&Pool { size, stride, channels, clamp: data.clamp::<i8>() }, &geometry, &data.bytes(len));
    }

    #[test]
    fn resizing_follows_its_samples(
        shape in (1..3usize, 1..6usize, 1..9usize, prop_oneof![0..24usize, 100..120usize]).prop_map(<[usize; 4]>::from),
        size in [0..20usize, 0..30usize],
        mut data in data(),
    ) {
        let [rows, columns] = [0, 1].map(|axis| {
            let mut sample = || {
                let [low, high] = [(); 2].map(|()| data.below(shape[axis + 1]));
                Sample { low, high, weight: data.floats(1)[0].abs() }
            };
            (0..size[axis]).map(|_| sample()).collect::<Vec<_>>()
        });
        let len = shape.iter().product();
        resizes(shape, &rows, &columns, &data.floats(len));
        resizes(shape, &rows, &columns, &data.bytes::<u8>(len));
        resizes(shape, &rows, &columns, &data.bytes::<i8>(len));
    }

    #[test]
    fn reductions_cover_the_middle_axis(
        shape in (0..9usize, 0..100usize, prop_oneof![Just(1), 0..150usize]).prop_map(<[usize; 3]>::from),
        mut data in data(),
    ) {
        let len = shape.iter().product();
        let mut input = data.floats(len);
        input.iter_mut().skip(data.below(300)).step_by(997).for_each(|value| *value = f32::NAN);
        type Case = (Reduce, f64, fn(f64, f64) -> f64);
        let cases: [Case; 3] = [
            (Reduce::Sum, 0.0, |a, b| a + b),
            (Reduce::Max, f64::NEG_INFINITY, |a, b| if a.is_nan() || a > b { a } else { b }),
            (Reduce::Min, f64::INFINITY, |a, b| if a.is_nan() || a < b { a } else { b }),
        ];
        for (op, start, combine) in cases {
            let expected = reduced(shape, &wide(&input), start, combine);
            check(&expected, |_| 1e-5, |context, output| reduce(context, op, shape, &input, output));
        }
        byte_sums(shape, &data.bytes::<u8>(len));
        byte_sums(shape, &data.bytes::<i8>(len));
    }

    #[test]
    fn softmax_survives_large_inputs(rows in 0..60usize, len in 1..90usize, beta in -2.0..2f32, mut data in data()) {
        let input: Vec<f32> = data.floats(rows * len).iter().map(|x| x * 60.0).collect();
        let mut expected: Vec<f64> = wide(&input).iter().map(|x| (x * f64::from(beta)).exp()).collect();
        for row in expected.chunks_mut(len) {
            let sum: f64 = row.iter().sum();
            row.iter_mut().for_each(|value| *value /= sum);
        }
        check(&expected, |_| 1e-6, |context, output| softmax(context, len, beta, &input, output));
    }

    #[test]
    fn argmax_finds_the_first_largest(rows in 0..30usize, len in 1..60usize, mut data in data()) {
        argmaxes(len, &data.floats(rows * len));
        argmaxes(len, &data.bytes::<u8>(rows * len));
        argmaxes(len, &data.bytes::<i8>(rows * len));
    }

    #[test]
    fn transposing_leaves_the_gaps_alone(shape in prop_oneof![3 => [0..40usize, 0..40usize], 1 => [30..140usize, 30..140usize]], gap in 0..3usize) {
        transposes(shape, gap, |index| index as u8);
        transposes(shape, gap, |index| index as u16);
        transposes(shape, gap, |index| index as u32);
        transposes(shape, gap, |index| index as u64);
    }
}
