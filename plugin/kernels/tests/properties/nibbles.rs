use crate::{check, data, seeded};
use half::f16;
use proptest::prelude::*;
use wasmedge_tract_kernels::*;

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn nibbles_match_the_definition(
        (rows, outputs) in (prop_oneof![3 => 0..3usize, 3 => 3..15usize, 1 => 130..140usize], 16..110usize),
        (block, blocks, has_block_scales) in (prop::sample::select(vec![8, 24, 32, 32, 256]), 1..4usize, any::<bool>()),
        mut data in data(),
    ) {
        let inputs = block * blocks;
        // Whole numbers that span a byte's range are quantised without loss.
        let mut input = Vec::new();
        for _ in 0..rows {
            let (low, unit) = (data.below(256) as f32, [0.25, 4.0][data.below(2)]);
            let steps = [0, 255].into_iter().chain(data.bytes::<u8>(inputs - 2));
            input.extend(steps.map(|step| (f32::from(step) - low) * unit));
        }
        let values = data.bytes::<u8>(outputs * inputs / 2);
        let halves: Vec<f16> = data.floats(outputs * blocks).into_iter().map(f16::from_f32).collect();
        let block_scales: Vec<u8> = halves.iter().filter(|_| has_block_scales).flat_map(|half| half.to_le_bytes()).collect();
        let (scales, bias, residual) = (data.floats(outputs), data.floats(outputs), data.floats(rows * outputs));
        let expected: Vec<f64> = (0..rows * outputs).map(|at| {
            let (row, output) = (at / outputs, at % outputs);
            let terms = (0..inputs).map(|index| {
                let weight = (values[(output * inputs + index) / 2] << (4 - index % 2 * 4)) as i8 >> 4;
                let scale = if has_block_scales { halves[output * blocks + index / block].to_f64() } else { 1.0 };
                f64::from(input[row * inputs + index]) * f64::from(weight) * scale
            });
            terms.sum::<f64>() * f64::from(scales[output]) + f64::from(bias[output]) + f64::from(residual[at])
        }).collect();
        let weights = Nibbles { values: &values, outputs, inputs, scales: &scales, block_scales: &block_scales };
        let epilogue = Epilogue { residual: Some(&residual), ..Epilogue::default() };
        // Two roundings of the largest sum that there can be.
        check(&expected, |_| 2.0 * f64::from(f32::EPSILON) * 1020.0 * 8.0 * inputs as f64, |context, output| {
            NibbleConv::new(context.cpu(), weights, Some(&bias))?.run(context, &input, &epilogue, output)
        });
    }
}

#[test]
fn the_largest_block_does_not_overflow() {
    let weights = Nibbles { values: &[0x88; 16 * 128], outputs: 16, inputs: 256, scales: &[1.0], block_scales: &[] };
    check(
        &[-8.0 * 255.0 * 256.0; 16],
        |_| 0.0,
        |context, output| {
            NibbleConv::new(context.cpu(), weights, None)?.run(context, &[255.0; 256], &Epilogue::default(), output)
        },
    );
}

#[test]
fn sizes_that_do_not_suit_are_refused() {
    for (outputs, inputs, scales) in [(15, 32, 0), (16, 12, 0), (16, 0, 0), (16, 32, 17), (16, 512, 16), (16, 32, 128)]
    {
        let (values, block_scales) = (&vec![0; outputs * inputs / 2], &vec![0; 2 * scales]);
        let weights = Nibbles { values, outputs, inputs, scales: &[1.0], block_scales };
        assert!(NibbleConv::new(Cpu::detect(), weights, None).is_err(), "{outputs} {inputs} {scales}");
    }
}
