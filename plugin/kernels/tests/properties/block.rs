use crate::{data, seeded};
use proptest::prelude::*;
use wasmedge_tract_kernels::*;

proptest! {
    #![proptest_config(seeded(20))]

    /// The layers themselves face a naive reference in `conv.rs`.
    #[test]
    fn bands_give_the_bits_of_whole_layers(
        (batch, height, width, threads) in (1..3usize, 100..110usize, 70..80usize, 1..4usize),
        (taps, stride, dilation, padding) in (2..4usize, 1..3usize, 1..3usize, 0..4usize),
        (first, count) in prop_oneof![Just((0, 3)), Just((0, 2)), Just((1, 2))],
        mut data in data(),
    ) {
        const WIDE: usize = 44;
        let pointwise = |outputs, inputs| Filter::fully_connected(Order::Hwio, outputs, inputs);
        let (size, strides, dilation) = ([taps; 2], [stride; 2], [dilation; 2]);
        let depthwise = Filter { size, stride: strides, dilation, groups: WIDE, ..pointwise(WIDE, 1) };
        let (large, small) = ([height, width], [height / stride, width / stride]);
        let layers = [
            (pointwise(WIDE, 2), Geometry { batch, input: large, output: large, padding: [0; 2] }),
            (depthwise, Geometry { batch, input: large, output: small, padding: [padding; 2] }),
            (pointwise(3, WIDE), Geometry { batch, input: small, output: small, padding: [0; 2] }),
        ];
        let (layers, context) = (&layers[first..][..count], &mut Context::new(Cpu::detect(), threads));
        let input = data.floats(batch * height * width * layers[0].0.inputs * layers[0].0.groups);
        let (mut expected, mut runs) = (input.clone(), Vec::<Box<RunRows<f32>>>::new());
        for (filter, geometry) in layers {
            let weights = data.floats(filter.outputs * filter.inputs * filter.size[0] * filter.size[1]);
            let conv = FloatConv::new(context.cpu(), filter, &Weights::copied(&weights, Encoding::F32), None)?;
            let residual = data.floats(batch * geometry.output[0] * geometry.output[1] * filter.outputs);
            let mut output = vec![0.0; residual.len()];
            runs.push(Box::new(move |_, context, geometry, input, start, output| {
                let epilogue = Epilogue { residual: Some(&residual[start..][..output.len()]), ..Epilogue::default() };
                conv.run(context, geometry, input, &epilogue, output)
            }));
            runs[runs.len() - 1](0, context, geometry, &expected, 0, &mut output)?;
            expected = output;
        }
        let links: Vec<_> =
            layers.iter().map(|&(filter, geometry)| Link { filter, geometry }).collect();
        let mut output = vec![f32::NAN; expected.len()];
        let block = Block::plan(&links, 4, 1).expect("these images are large enough");
        block.run(context, &input, &mut output, &|at, context, band, x, start, y| runs[at](at, context, band, x, start, y))?;
        prop_assert!(output == expected);
    }
}
