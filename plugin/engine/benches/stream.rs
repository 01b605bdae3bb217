//! Prints the table in docs/streaming.md: what one result costs, pulsed and from a window of the receptive field.
//!
//! The network has 8 causal residual layers of 32 channels, with dilations from 1 to 128, and sees 256 frames.

use std::hint::black_box;
use std::time::Instant;

use wasmedge_tract_engine::*;

const MODEL: &[u8] = include_bytes!("../tests/stream/fixtures/benchmark.tflite");
const CHANNELS: usize = 4;
const FRAMES: usize = 1024;
const ROUNDS: usize = 9;

fn microseconds_per_result(stream: &mut Stream, signal: &[f32]) -> Result<f64> {
    let (started, mut results) = (Instant::now(), 0);
    stream.push(bytemuck::cast_slice(signal))?;
    while black_box(stream.peek()?).is_some() {
        stream.advance();
        results += 1;
    }
    Ok(started.elapsed().as_secs_f64() * 1e6 / f64::from(results))
}

fn main() -> Result<()> {
    let (engine, budget) = (Engine::new(Config { threads: 1, ..Config::default() }), Budget::new(1 << 28));
    let session = engine.session(&engine.load(MODEL, Format::TensorFlowLite, &budget)?, &budget, Default::default())?;
    let signal: Vec<f32> = (0..FRAMES * CHANNELS).map(|at| (at as f32).sin()).collect();

    let mut modes = vec![("A window of 256, every frame".to_owned(), StreamMode::Window { hop: 1, length: None })];
    modes.extend([1, 4, 16, 64].map(|pulse| (format!("Pulses of {pulse}"), StreamMode::Pulsed { pulse })));
    let open =
        |(_, mode): &(_, _)| Stream::new(&session, &StreamOptions { channels: CHANNELS, ..StreamOptions::new(*mode) });
    let mut streams = modes.iter().map(open).collect::<Result<Vec<_>>>()?;

    let mut best = vec![f64::INFINITY; modes.len()];
    for _ in 0..ROUNDS {
        for (stream, best) in streams.iter_mut().zip(&mut best) {
            *best = best.min(microseconds_per_result(stream, &signal)?);
        }
    }
    println!("| Mode | µs per result | Times cheaper |\n|---|--:|--:|");
    modes.iter().zip(&best).for_each(|((name, _), cost)| println!("| {name} | {cost:.1} | {:.1} |", best[0] / cost));
    Ok(())
}
