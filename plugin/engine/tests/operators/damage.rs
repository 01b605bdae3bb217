//! Damages the fixtures' models and inputs at random. Any answer or error will do, but not a panic, a leak or a hang.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use wasmedge_tract_engine::{self as engine, Budget, Config, Engine, Limits};

use crate::archive::{self, Archive, Case};
use crate::replay;

const MEMORY: usize = 16 << 20;
/// For the whole process, with its code, the fixtures and the other tests.
const MAX_RESIDENT: usize = 256 << 20;
const RUN_TIME: Duration = Duration::from_millis(20);
/// Far above the limit on a run, so that a busy machine does not pass for a hang.
const PATIENCE: Duration = Duration::from_secs(10);
const AWKWARD: [i32; 14] = [0, 1, 2, 3, 4, 7, 64, 1000, 65536, 1 << 30, i32::MAX, -1, -2, i32::MIN];

struct Vandal(TestRng);

impl Vandal {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound.max(1)
    }

    /// Small numbers are the likeliest to be sizes, indices and options, so they are hit the most.
    fn scratch(&mut self, bytes: &mut [u8]) {
        let awkward = AWKWARD[self.below(AWKWARD.len())];
        let words = bytes.as_chunks_mut::<4>().0;
        let small: Vec<_> = (0..words.len()).filter(|&at| (-1..32).contains(&i32::from_le_bytes(words[at]))).collect();
        if !small.is_empty() && self.below(3) > 0 {
            words[small[self.below(small.len())]] = awkward.to_le_bytes();
        } else if let Some(byte) = bytes.get_mut(self.below(bytes.len())) {
            *byte = if self.below(2) == 0 { awkward as u8 } else { *byte ^ 1 << self.below(8) };
        }
    }

    fn reshape(&mut self, shape: &mut Vec<usize>) {
        let (axis, len) = (self.below(shape.len()), self.below(4));
        match self.below(4) {
            0 => shape.insert(axis, len),
            _ if shape.is_empty() => {}
            1 => drop(shape.remove(axis)),
            _ => shape[axis] = len,
        }
    }

    fn attack(&mut self, engine: &Engine, archive: &Archive, case: &Case, budget: &Budget) -> engine::Result<()> {
        let mut files = replay::files(archive, case);
        for _ in 0..self.below(4) {
            let which = self.below(files.len());
            files.values_mut().nth(which).into_iter().for_each(|file| self.scratch(file));
        }
        let mut session = replay::open(engine, case, &files, budget)?;
        for run in &case.runs {
            for (name, value) in &run.feeds {
                let (mut shape, mut bytes) = (value.shape.clone(), archive.bytes(value.data).to_vec());
                match self.below(6) {
                    0 => self.reshape(&mut shape),
                    1 => self.scratch(&mut bytes),
                    _ => {}
                }
                bytes.resize(shape.iter().product::<usize>() * value.dtype.size(), 0);
                session.feed(name, value.dtype, &shape, &bytes)?;
            }
            run.fetches.iter().try_for_each(|name| session.fetch(name))?;
            session.run()?;
        }
        Ok(())
    }
}

fn peak_resident_bytes() -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(kilobytes.context("the kernel reports no VmHWM")?.trim().parse::<usize>()? << 10)
}

/// `$ROUNDS` sets how often each case is damaged.
#[test]
fn damaged_models_and_inputs_fail_cleanly() -> Result<()> {
    let rounds: u32 = std::env::var("ROUNDS").map_or(Ok(20), |rounds| rounds.parse())?;
    let engine =
        Engine::new(Config { limits: Limits { run_time: RUN_TIME, ..Limits::default() }, ..Config::default() });
    let mut faults = 0;
    for runtime in ["tflite", "tensorflow", "onnx"] {
        for archive in archive::read_all(runtime)? {
            for (case, seed) in archive.cases.iter().zip(0u32..).filter(|(case, _)| archive.selects(case)) {
                let fault = |round: u32| {
                    let seed = [seed, round, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes);
                    let mut vandal = Vandal(TestRng::from_seed(RngAlgorithm::ChaCha, seed.as_flattened()));
                    let (budget, started) = (Budget::new(MEMORY), Instant::now());
                    match vandal.attack(&engine, &archive, case, &budget) {
                        Err(error) if replay::is_panic(&error) => Some((round, error.to_string())),
                        _ if budget.used() > 0 => Some((round, format!("{} bytes leak", budget.used()))),
                        _ => (started.elapsed() > PATIENCE).then(|| (round, format!("took {:?}", started.elapsed()))),
                    }
                };
                if let Some((round, fault)) = (0..rounds).find_map(fault) {
                    println!("{}\n    in round {round}: {fault}", archive.name(case));
                    faults += 1;
                }
            }
        }
    }
    ensure!(faults == 0, "{faults} cases can be made to fail badly");
    let peak = peak_resident_bytes()?;
    ensure!(peak < MAX_RESIDENT, "the process grew to {peak} bytes, so some memory escapes the budget");
    Ok(())
}
