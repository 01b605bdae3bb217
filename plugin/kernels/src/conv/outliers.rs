//! Exact 8-bit products from an instruction that saturates, which is the fastest that AVX2 has.
//!
//! It adds two neighbouring products in 16 bits. That is safe for any operands unless the two weights add up to more
//! than 128, and in a trained matrix few do. Those outliers leave every second weight to a step of their own.

use crate::Result;
use crate::buffer::Buffer;
use crate::isa::{Isa, enter, padded};
use bytemuck::{Pod, Zeroable, cast_slice_mut};

/// One weight of each pair in a step.
const EVEN: u32 = 0x00FF_00FF;
/// Outliers are added in so many interleaved runs, so that few wait for the sums of the one before.
const RUNS: usize = 4;

/// Whether a sample of the steps has few enough outliers. Evenly spread weights, with nearly half, do not.
pub(super) fn are_few(weights: &[u8]) -> bool {
    const SAMPLE: usize = 512;
    let steps = weights.as_chunks::<4>().0;
    let is_large = |&[a, b]: &[u8; 2]| (i32::from(a as i8) + i32::from(b as i8)).abs() > 128;
    let sample = steps.iter().step_by((steps.len() / SAMPLE) | 1);
    8 * sample.clone().filter(|step| step.as_chunks().0.iter().any(is_large)).count() <= sample.len()
}

/// What is left of one step of one row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Outlier {
    row: u32,
    step: u32,
    weights: u32,
}

/// Parts rows of `steps` steps into a copy that cannot saturate, and the outliers.
pub(super) fn split<'a, I: Isa>(
    isa: I,
    stored: &[u8],
    steps: usize,
    copy: &'a mut Buffer,
    [flags, list]: &'a mut [Buffer; 2],
) -> Result<(&'a [u8], &'a [Outlier])> {
    assert!(I::LANES == 8);
    let copy = copy.take::<I::Vector>(stored.len().div_ceil(4 * I::LANES))?;
    let flags = flags.take::<u64>(copy.len().div_ceil(8))?;
    flags.fill(0);
    enter!(isa, {
        for ((to, flags), bytes) in copy.iter_mut().zip(cast_slice_mut(flags)).zip(stored.chunks(4 * I::LANES)) {
            *to = padded(bytes);
            *flags = isa.saturating_lanes(*to);
        }
    });
    let (copy, count) = (cast_slice_mut::<_, u32>(copy), flags.iter().map(|flags| flags.count_ones() as usize).sum());
    let (run_len, mut found) = (usize::div_ceil(count, RUNS), 0);
    let list = list.take::<Outlier>(RUNS * run_len)?;
    list[count..].fill(Outlier::zeroed());
    for (word, mut flags) in flags.iter().copied().enumerate() {
        while flags != 0 {
            let at = 64 * word + flags.trailing_zeros() as usize;
            list[found] = Outlier { row: (at / steps) as u32, step: (at % steps) as u32, weights: copy[at] & EVEN };
            (copy[at], found, flags) = (copy[at] & !EVEN, found + 1, flags & (flags - 1));
        }
    }
    Ok((&bytemuck::cast_slice(copy)[..stored.len()], list))
}

/// Adds the outliers' products with `V` panels to `sums[row][panel]`.
#[inline(always)]
pub(super) fn add<I: Isa, const V: usize>(isa: I, list: &[Outlier], panels: &[I::Vector], sums: &mut [[I::Vector; 2]]) {
    let (run_len, steps) = (list.len() / RUNS, panels.len() / V);
    let runs: [_; RUNS] = std::array::from_fn(|run| &list[run * run_len..][..run_len]);
    let panels: [_; V] = std::array::from_fn(|panel| &panels[panel * steps..][..steps]);
    for index in 0..run_len {
        for run in runs {
            let Outlier { row, step, weights } = run[index];
            for (sum, panel) in sums[row as usize].iter_mut().zip(panels) {
                *sum = isa.dot(panel[step as usize], isa.int_splat(weights as i32), *sum);
            }
        }
    }
}
