//! Expected pixels come from Pillow, TensorFlow and OpenCV, through `fixtures/generate.py`.

mod decoding;
mod drawing;
mod refusals;
mod resizing;
mod tensors;
mod warping;

use std::fs;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use wasmedge_tract_imaging::{Frame, Limits, Options, PixelFormat, Result, Size, Source, load};

/// The size of every picture in `fixtures/files`, as it is stored.
const SCENE: Size = Size::new(27, 19);

fn limits() -> Limits<'static> {
    Limits::pixels(1 << 22)
}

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
    load(source, options, limits()).unwrap().0
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|value| f32::from_le_bytes(*value)).collect()
}

fn full_size(file: &[u8]) -> Result<Vec<u8>> {
    let source = Source::Encoded(file);
    Ok(load(source, &Options::new(source.info(true, limits())?.size), limits())?.0)
}

/// The mean and the greatest absolute difference.
fn difference<A: Copy + Into<f32>, B: Copy + Into<f32>>(actual: &[A], expected: &[B]) -> (f32, f32) {
    assert_eq!(actual.len(), expected.len());
    let gaps = actual.iter().zip(expected).map(|(&a, &b)| (a.into() - b.into()).abs());
    // Unlike `f32::max`, this order does not pass over a NaN.
    (gaps.clone().sum::<f32>() / actual.len() as f32, gaps.max_by(f32::total_cmp).unwrap())
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
