//! The fastest that one core can multiply and add, as a yardstick for the kernels.

use crate::Cpu;
use crate::isa::{Isa, enter, with_dot_isa};
use std::hint::black_box;
use std::time::Instant;

/// Multiply-accumulates per second, with every operand in a register.
#[derive(Clone, Copy, Debug)]
pub struct Peak {
    pub float: f64,
    pub integer: f64,
}

/// Takes a few tens of milliseconds.
pub fn measure_peak(cpu: Cpu) -> Peak {
    with_dot_isa!(cpu, isa => Peak { float: rate::<_, false>(isa), integer: rate::<_, true>(isa) })
}

fn rate<I: Isa, const INTEGER: bool>(isa: I) -> f64 {
    const CHAINS: usize = 12;
    const ROUNDS: usize = 100_000;
    let per_lane = match (INTEGER, I::DOTS_BYTES) {
        (false, _) => 1,
        (true, false) => 2,
        (true, true) => 4,
    };
    let time = |_| {
        let start = Instant::now();
        enter!(isa, {
            let (mut sums, factor) = black_box(([isa.splat(0.0); CHAINS], isa.splat(0.0)));
            for _ in 0..ROUNDS {
                for sum in &mut sums {
                    *sum = if INTEGER { isa.dot(*sum, factor, *sum) } else { isa.mul_add(*sum, factor, *sum) };
                }
            }
            black_box(sums.into_iter().fold(factor, crate::isa::inlined!(|a, b| isa.xor(a, b))));
        });
        start.elapsed().as_secs_f64()
    };
    (ROUNDS * CHAINS * I::LANES * per_lane) as f64 / (0..40).map(time).fold(f64::INFINITY, f64::min)
}
