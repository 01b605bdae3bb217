//! Streams. `fixtures/generate.py` describes the models, and records TensorFlow's and LiteRT's answers.

mod audio;
mod pulsed;
mod window;

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;

use proptest::test_runner::{Config as Cases, RngSeed};
use wasmedge_tract_engine::*;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(Config { threads: 1, ..Config::default() }));

/// The samples that a result saw, and all its outputs' values.
type Found = (Range<u64>, Vec<f32>);

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/stream/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn floats(name: &str) -> Vec<f32> {
    bytemuck::pod_collect_to_vec(&fixture(&format!("{name}.f32")))
}

fn open_within(name: &str, budget: &Budget) -> Session {
    let file = fixture(name);
    let model = ENGINE.load(&file, FileKind::of(&file).format().unwrap(), budget).unwrap();
    ENGINE.session(&model, budget, SessionOptions::default()).unwrap()
}

fn open(name: &str) -> Session {
    open_within(name, &Budget::new(1 << 28))
}

fn read(stream: &mut Stream) -> Vec<Found> {
    let next = || {
        let result = stream.peek().unwrap()?;
        stream.advance();
        Some((result.samples.clone(), result.outputs().flatten().copied().collect()))
    };
    std::iter::from_fn(next).collect()
}

/// Pushes a signal in pieces of these many values, round and round, and flushes.
fn play<T: bytemuck::Pod>(stream: &mut Stream, mut signal: &[T], pieces: &[usize]) -> Vec<Found> {
    let mut found = Vec::new();
    for &len in pieces.iter().cycle() {
        if signal.is_empty() {
            break;
        }
        stream.push(bytemuck::cast_slice(signal.split_off(..len.min(signal.len())).unwrap())).unwrap();
        found.extend(read(stream));
    }
    stream.flush();
    [found, read(stream)].concat()
}

fn values(found: &[Found]) -> Vec<f32> {
    found.iter().flat_map(|(_, values)| values.clone()).collect()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "{what}: value {index} is {actual}, not {expected}");
    }
}

#[track_caller]
fn assert_refused(session: &Session, options: &StreamOptions, words: &str) {
    let message = Stream::new(session, options).err().expect(words).to_string();
    assert!(message.contains(words), "{message}");
}

fn seeded(cases: u32) -> Cases {
    Cases { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() }
}

/// A window of `length` samples of one channel, for `identity.pb`.
fn windows(length: usize, hop: usize) -> StreamOptions {
    StreamOptions { time_axis: Some(0), ..StreamOptions::new(StreamMode::Window { hop, length: Some(length) }) }
}
