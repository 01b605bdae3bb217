//! Profiles `.tflite` models on made-up inputs, without WasmEdge: `profile THREADS LAYERS MODEL...`.
//! `WASMEDGE_TRACT_CPU` names an instruction set, as it does for the plugin.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use wasmedge_tract_engine::{Budget, Config, Cpu, DType, Engine, Format, Heap, LayerTime, Session, SessionOptions};

#[global_allocator]
static HEAP: Heap = Heap::new();

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let mut number = || arguments.next()?.parse().ok();
    let (threads, shown) = number().zip(number()).context("usage: profile THREADS LAYERS MODEL...")?;
    let cpu = std::env::var("WASMEDGE_TRACT_CPU").map_or(Ok(Cpu::detect()), |name| Cpu::named(&name))?;
    for path in arguments {
        let (engine, budget) = (Engine::new(Config { threads, cpu, ..Config::default() }), Budget::new(usize::MAX));
        let (bytes, start) = (std::fs::read(&path)?, Instant::now());
        let model = engine.load(&bytes, Format::TensorFlowLite, &budget)?;
        let loaded = start.elapsed();
        let mut session = engine.session(&model, &budget, SessionOptions::default())?;
        let planned = start.elapsed() - loaded;
        feed(&mut session)?;
        let ([first, _], [fastest, warm]) =
            (time(&mut session, 1, Duration::ZERO)?, time(&mut session, 4, Duration::from_millis(150))?);
        let arena = session.statistics().arena_bytes >> 10;
        println!(
            "{path}: load {loaded:.2?}, plan {planned:.2?}, first {first:.2?}, warm {warm:.3?}, \
             fastest {fastest:.3?}, arena {arena} KiB"
        );

        if shown == 0 {
            continue;
        }
        let mut session = engine.session(&model, &budget, SessionOptions { profile: true, ..Default::default() })?;
        feed(&mut session)?;
        time(&mut session, 6, Duration::from_millis(200))?;
        report(&session, shown);
    }
    Ok(())
}

fn feed(session: &mut Session) -> Result<()> {
    for input in session.model().inputs().to_vec() {
        let (dtype, shape) = input.dtype.zip(input.fixed_shape()).context("an input has no fixed type and shape")?;
        let values = (0..shape.product()).map(|index: usize| (index * 37 % 251) as u8);
        let bytes: Vec<u8> = match dtype {
            DType::F32 => values.flat_map(|value| (f32::from(value) / 251.0).to_ne_bytes()).collect(),
            DType::U8 | DType::I8 => values.collect(),
            // These are usually indices or masks. Equal ones would give equal rows, which are computed only once.
            _ => values.flat_map(|value| u64::from(!value & 1).to_le_bytes().into_iter().take(dtype.size())).collect(),
        };
        session.feed_bytes(&input.name, &bytes)?;
    }
    Ok(())
}

/// The fastest run and the median.
fn time(session: &mut Session, runs: usize, within: Duration) -> Result<[Duration; 2]> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < runs || start.elapsed() < within {
        session.run()?;
        times.push(session.statistics().last_run);
    }
    times.sort_unstable();
    Ok([times[0], times[times.len() / 2]])
}

/// The share of each operator, and the slowest layers.
fn report(session: &Session, shown: usize) {
    let (statistics, mut operators) = (session.statistics(), BTreeMap::<_, Duration>::new());
    let per_run = |layer: &LayerTime| layer.fastest.mul_f64(layer.calls as f64 / statistics.runs as f64);
    statistics.layers.iter().for_each(|layer| *operators.entry(&layer.operator).or_default() += per_run(layer));
    let total: Duration = operators.values().sum();
    let shares = operators.iter().map(|(operator, time)| (operator, 100.0 * time.div_duration_f64(total)));
    let shares: Vec<_> =
        shares.filter(|(_, share)| *share >= 1.0).map(|(name, share)| format!("{name:.40} {share:.0}%")).collect();
    println!("    {total:.3?} with each layer at its fastest: {}", shares.join(", "));
    let mut layers: Vec<_> = statistics.layers.iter().enumerate().collect();
    layers.sort_by_key(|(_, layer)| std::cmp::Reverse(per_run(layer)));
    for (position, layer) in layers.into_iter().take(shown) {
        println!("    {position:3} {:9.1?} {} {:.60}", per_run(layer), layer.operator, layer.name);
    }
}
