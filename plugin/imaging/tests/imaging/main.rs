//! Expected pixels come from Pillow, TensorFlow and OpenCV, through `fixtures/generate.py`.

mod decoding;
mod drawing;
mod refusals;
mod resizing;
mod tensors;

use std::fs;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use wasmedge_tract_imaging::{Frame, Options, PixelFormat, Result, Size, Source, load};

const MAX_PIXELS: u64 = 1 << 22;
/// The size of every picture in `fixtures/files`, as it is stored.
const SCENE: Size = Size::new(27, 19);

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(fixtures().join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// Every encoded file, with its name less the extension.
fn files() -> Vec<(String, Vec<u8>)> {
    let mut files: Vec<_> = fs::read_dir(fixtures().join("files"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension != "rgb" && extension != "black"))
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), fs::read(path).unwrap()))
        .collect();
    assert!(files.len() > 50);
    files.sort();
    files
}

fn rgb_frame(pixels: &[u8], size: Size) -> Source<'_> {
    Source::Raw(Frame::new(pixels, size, PixelFormat::Rgb).unwrap())
}

fn bytes(source: Source, options: &Options) -> Vec<u8> {
    load(source, options, MAX_PIXELS).unwrap().0
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|value| f32::from_le_bytes(*value)).collect()
}

fn full_size(file: &[u8]) -> Result<Vec<u8>> {
    let source = Source::Encoded(file);
    Ok(load(source, &Options::new(source.info(true)?.size), MAX_PIXELS)?.0)
}

/// The mean and the greatest absolute difference.
fn difference<A: Copy + Into<f32>, B: Copy + Into<f32>>(actual: &[A], expected: &[B]) -> (f32, f32) {
    assert_eq!(actual.len(), expected.len());
    let gaps = actual.iter().zip(expected).map(|(&a, &b)| (a.into() - b.into()).abs());
    (gaps.clone().sum::<f32>() / actual.len() as f32, gaps.fold(0.0, f32::max))
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
