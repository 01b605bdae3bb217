//! Every kernel against a naive reference, on every instruction set that this CPU has and on several thread counts.

mod block;
mod conv;
mod elementwise;
mod groups;
mod heap;
mod layers;
mod live;
mod nibbles;
mod threads;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use wasmedge_tract_kernels::{Byte, Clamp, Context, Cpu, Element, Quantization};

/// `PROPTEST_CASES` asks for a longer run.
fn seeded(cases: u32) -> Config {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A run under an emulator names the instruction sets that it is for, so that it cannot pass by leaving one out.
fn instruction_sets() -> Vec<Cpu> {
    match std::env::var("KERNELS_MUST_COVER") {
        Ok(names) => names.split(',').map(|name| Cpu::named(name).unwrap()).collect(),
        Err(_) => Cpu::available().collect(),
    }
}

/// Runs `kernel` on each instruction set and compares each element, within `tolerance(index)`.
///
/// A second run has more threads and other rubbish in its output, and must give the very same bits.
fn check<T: Element>(
    expected: &[f64],
    tolerance: impl Fn(usize) -> f64,
    kernel: impl Fn(&mut Context, &mut [T]) -> wasmedge_tract_kernels::Result,
) {
    for cpu in instruction_sets() {
        let [one, many] = [(1, 0x55), (3, 0xFF)].map(|(threads, rubbish)| {
            let mut output = vec![T::zeroed(); expected.len()];
            bytemuck::cast_slice_mut::<T, u8>(&mut output).fill(rubbish);
            kernel(&mut Context::new(cpu, threads), &mut output).unwrap();
            output
        });
        for (index, (got, &expected)) in one.iter().zip(expected).enumerate() {
            let got = f64::from(got.to_f32());
            let close = expected.is_finite() && (got - expected).abs() <= tolerance(index);
            let same = got == f64::from(expected as f32) || got.is_nan() && expected.is_nan();
            assert!(close || same, "{}: element {index} is {got}, not {expected}", cpu.name());
        }
        assert!(bytemuck::cast_slice::<T, u8>(&one) == bytemuck::cast_slice::<T, u8>(&many), "threads change bits");
    }
}

/// Bulk data from one seed, which leaves proptest only shapes to shrink.
#[derive(Clone, Copy, Debug)]
struct Data(u64);

fn data() -> impl Strategy<Value = Data> {
    any::<u64>().no_shrink().prop_map(Data)
}

impl Data {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    /// From -1 to 1.
    fn floats(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.below(20_001) as f32 / 10_000.0 - 1.0).collect()
    }

    /// Half of them are at the ends of the signed or the unsigned range.
    fn bytes<T: Byte>(&mut self, len: usize) -> Vec<T> {
        let mut byte = || *[0, 127, 128, 255].get(self.below(8)).unwrap_or(&(self.below(256) as u8));
        (0..len).map(|_| bytemuck::cast(byte())).collect()
    }

    fn quantization<T: Byte>(&mut self) -> Quantization {
        Quantization { scale: (1 + self.below(100)) as f32 / 937.0, zero_point: self.bytes::<T>(1)[0].into() }
    }

    fn clamp<T: Byte>(&mut self) -> Clamp<T> {
        let ends = self.bytes::<T>(2);
        if ends[0] < ends[1] { Clamp { min: ends[0], max: ends[1] } } else { Clamp::default() }
    }
}

fn wide<T: Element>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| f64::from(value.to_f32())).collect()
}

fn clamped<T: Element>(value: f64, clamp: Clamp<T>) -> f64 {
    value.clamp(clamp.min.to_f32().into(), clamp.max.to_f32().into())
}
