use crate::{check, data, seeded};
use proptest::prelude::*;
use wasmedge_tract_kernels::*;

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn silent_channels_are_passed_over_unless_a_weight_is_infinite(
        (rows, inputs, outputs) in (1..40usize, 32..70usize, 57..90usize),
        (silent, infinite) in (0..=10usize, any::<bool>()),
        mut data in data(),
    ) {
        let (mut input, mut weights) = (data.floats(rows * inputs), data.floats(outputs * inputs));
        for channel in 0..inputs {
            // Some wake in one pixel only.
            let (is_silent, awake) = (data.below(10) < silent, data.below(8 * rows));
            (0..rows).filter(|&row| is_silent && row != awake).for_each(|row| input[row * inputs + channel] = 0.0);
        }
        if infinite {
            weights[data.below(outputs * inputs)] = f32::INFINITY;
        }
        let sum = |at: usize| {
            let terms = input[at / outputs * inputs..][..inputs].iter().zip(&weights[at % outputs * inputs..]);
            terms.map(|(&x, &weight)| f64::from(x) * f64::from(weight)).sum()
        };
        let (filter, weights) = (Filter::fully_connected(Order::Ohwi, outputs, inputs), Weights::copied(&weights, Encoding::F32));
        check(&(0..rows * outputs).map(sum).collect::<Vec<_>>(), |_| 1e-5, |context, output| {
            let layer = FloatConv::new(context.cpu(), &filter, &weights, None)?;
            // The second run has packed weights.
            (0..2).try_for_each(|_| layer.run(context, &Geometry::rows(rows), &input, &Epilogue::default(), output))
        });
    }
}
