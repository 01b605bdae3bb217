//! TensorFlow's random numbers. They come from Philox 4x32-10, so a seeded graph gives the ones that it gives there.

use std::f32::consts::TAU;
use std::hash::{BuildHasher, RandomState};

use super::cast::cast;
use super::prelude::*;

/// 128 random bits, a pure function of a key and a counter (Salmon, Moraes, Dror and Shaw, 2011).
fn philox(key: u64, counter: u128) -> [u32; 4] {
    let mut key = [key as u32, (key >> 32) as u32];
    let mut words = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
    for _ in 0..10 {
        let [first, second] = [0xD251_1F53 * u64::from(words[0]), 0xCD9E_8D57 * u64::from(words[2])];
        words = [
            (second >> 32) as u32 ^ words[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    words
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn key_and_counter(cx: &Context, key: u64, counter: [u64; 2]) -> Result<Outputs> {
    Ok(tvec![cx.arena.collect(&[1], [key])?.into(), cx.arena.collect(&[2], counter)?.into()])
}

/// `(state, shape)` to `(key, counter, next state)`: sets aside a stretch of a node's sequence for one tensor.
pub(crate) struct AdvanceGenerator;

impl AdvanceGenerator {
    /// Two zeros ask for a sequence that differs in every session.
    pub fn start(seeds: [i64; 2]) -> Tensor {
        Tensor::vector(&[seeds[0] as u64, 0, seeds[1] as u64])
    }
}

impl Op for AdvanceGenerator {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        const BLOCKS_PER_ELEMENT: u64 = 256;
        let [state, shape] = inputs.first()?;
        let [key, position, stream] = match *state.as_slice::<u64>()? {
            [0, 0, 0] => [RandomState::new().hash_one(0), 0, RandomState::new().hash_one(1)],
            [key, position, stream] => [key, position, stream],
            _ => bail!("{state:?} is not the state of a generator"),
        };
        let next = position.wrapping_add(volume(&shape.to_shape()?)? as u64 * BLOCKS_PER_ELEMENT);
        let mut outputs = key_and_counter(cx, key, [position, stream])?;
        outputs.push(cx.arena.collect(&[3], [key, next, stream])?.into());
        Ok(outputs)
    }
}

/// The two seeds of a stateless operator, to `(key, counter)`.
pub(crate) struct ScrambleSeeds;

impl Op for ScrambleSeeds {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let seeds = inputs.get(0)?;
        let [first, second] = seeds.list()?[..] else { bail!("expected two seeds, got {seeds:?}") };
        let mixed = philox(0x0246_1E29_3EC8_F720, u128::from(second as u64) << 64 | u128::from(first as u64));
        key_and_counter(cx, join(mixed[0], mixed[1]), [0, join(mixed[2], mixed[3])])
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Distribution {
    /// Floats from zero up to one, or integers from `low` up to `high`.
    Uniform,
    Normal,
}

/// `(shape, key, counter, low?, high?)`
pub(crate) struct Random(pub Distribution, pub DType);

impl Op for Random {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let ([shape, key, counter], &Self(distribution, dtype)) = (inputs.first()?, self);
        let (&[key], &[low, high, ..]) = (key.as_slice::<u64>()?, counter.as_slice::<u64>()?) else {
            bail!("expected a key of one number and a counter of two");
        };
        let (shape, start) = (&shape.to_shape()?, u128::from(high) << 64 | u128::from(low));
        let blocks = (0..).map(|step| philox(key, start.wrapping_add(step)));
        let single = |bits: u32| (bits & 0x7F_FFFF) as f32 / (1 << 23) as f32;
        let double = |high: u32, low: u32| join(low, high & 0xF_FFFF) as f64 / (1u64 << 52) as f64;
        let y = match (distribution, dtype) {
            (Distribution::Uniform, DType::F16) => {
                generate(cx, shape, blocks.flatten().map(|bits| (bits & 0x3FF) as f32 / 1024.0))
            }
            (Distribution::Uniform, DType::F32) => generate(cx, shape, blocks.flatten().map(single)),
            (Distribution::Uniform, DType::F64) => {
                generate(cx, shape, blocks.flat_map(|[a, b, c, d]| [double(a, b), double(c, d)]))
            }
            (Distribution::Uniform, DType::I32 | DType::I64) => {
                let (low, high) = (inputs.get(3)?.integer()?, inputs.get(4)?.integer()?);
                ensure!(low < high || volume(shape)? == 0, "there is no integer from {low} up to {high}");
                let within = |bits: u64| low.wrapping_add_unsigned(bits % high.abs_diff(low).max(1));
                match dtype {
                    DType::I32 => generate(cx, shape, blocks.flatten().map(|bits| within(bits.into()))),
                    _ => generate(cx, shape, blocks.flat_map(|[a, b, c, d]| [join(a, b), join(c, d)]).map(within)),
                }
            }
            // Box and Muller's transform.
            (Distribution::Normal, DType::F16 | DType::F32) => {
                let pair = |a: u32, b: u32| {
                    let (radius, (sin, cos)) = ((-2.0 * single(a).max(1e-7).ln()).sqrt(), (TAU * single(b)).sin_cos());
                    [sin * radius, cos * radius]
                };
                generate(cx, shape, blocks.flat_map(|[a, b, c, d]| [pair(a, b), pair(c, d)]).flatten())
            }
            (Distribution::Normal, DType::F64) => {
                let pair = |[a, b, c, d]: [u32; 4]| {
                    let (sin, cos) = (std::f64::consts::TAU * double(c, d)).sin_cos();
                    [sin, cos].map(|part| part * (-2.0 * double(a, b).max(1e-7).ln()).sqrt())
                };
                generate(cx, shape, blocks.flat_map(pair))
            }
            _ => bail!(Unsupported, "it cannot draw {dtype} numbers"),
        };
        one(cast(cx, &y?, dtype)?)
    }
}
