//! Seeds a fuzz target from the project's fixtures, and runs it with `cargo fuzz`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::process::{cargo, find};
use crate::{cache, paths};

type Files = BTreeMap<String, Vec<u8>>;

/// For the `image` target: 24 by 17 pixels, with the default options.
const IMAGE_OPTIONS: [u8; 8] = [24, 17, 0, 0, 2, 2, 20, 20];

pub fn workspace() -> PathBuf {
    paths::root().join("fuzz")
}

/// Further arguments go to libFuzzer.
pub fn command(target: &str, with_asan: bool) -> Result<Command> {
    ensure!(find("cargo-fuzz").is_some(), "cargo-fuzz is missing: run `cargo install --locked cargo-fuzz`");
    let corpus = workspace().join("corpus");
    for seed in seeds(target, &corpus)? {
        write(&corpus.join(target).join(cache::sha256(&seed)), &seed)?;
    }
    let mut fuzz = cargo();
    let (folder, sanitizer, max_memory) = if with_asan {
        // The stable toolchain ships the sanitizer's runtime, and only the flag is unstable.
        let flags = env::var("RUSTFLAGS").unwrap_or_default();
        fuzz.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", format!("{flags} --cfg address_sanitizer"));
        // Red zones, shadow memory and freed blocks in quarantine all count as resident.
        ("fuzz-asan", "--sanitizer=address", "-rss_limit_mb=3072")
    } else {
        ("fuzz", "--sanitizer=none", "-rss_limit_mb=1024")
    };
    fuzz.env("CARGO_TARGET_DIR", paths::target().join(folder)).env("RUSTC_WRAPPER", workspace().join("rustc-wrapper"));
    fuzz.args(["fuzz", "run", "--release", sanitizer, "--codegen-units=16", target, "--"]);
    fuzz.args(["-max_total_time=1200", "-timeout=60", max_memory, "-malloc_limit_mb=1024", "-print_final_stats=1"]);
    Ok(fuzz)
}

fn seeds(target: &str, corpus: &Path) -> Result<Vec<Vec<u8>>> {
    let mut seeds = Vec::new();
    match target {
        "tflite" => seeds.extend(models("tflite", "tflite")?.into_iter().flat_map(Files::into_values)),
        "graphdef" => seeds.extend(models("tensorflow", "graphdef")?.into_iter().flat_map(Files::into_values)),
        "onnx" => seeds.extend(models("onnx", "onnx")?.into_iter().filter_map(|mut files| files.remove("model"))),
        "checkpoint" => {
            for (model, files) in (0u8..).zip(models("tensorflow", "savedmodel")?) {
                for (file, (name, bytes)) in (0u8..).zip(files) {
                    write(&corpus.join(format!("saved-models/{model:03}/{name}")), &bytes)?;
                    seeds.push([vec![model, file], bytes].concat());
                }
            }
        }
        "image" => {
            for extension in ["bmp", "gif", "jpg", "png", "webp"] {
                for path in cache::files(&paths::root().join("plugin/imaging/tests/fixtures/files"), extension)? {
                    seeds.push([fs::read(path)?, IMAGE_OPTIONS.into()].concat());
                }
            }
        }
        "tokenizer" => seeds = fixtures("plugin/text/tests/fixtures", &["json", "model", "txt"])?,
        "template" => seeds = fixtures("plugin/text/tests/fixtures", &["jinja"])?,
        "bundle" => seeds = fixtures("tests/language", &["litertlm"])?,
        "sound" => seeds = fixtures("plugin/audio/tests/fixtures", &["flac", "mp3", "ogg", "wav"])?,
        "calls" => {}
        _ => bail!("there is no fuzz target `{target}`: see fuzz/targets"),
    }
    Ok(seeds)
}

fn fixtures(folder: &str, extensions: &[&str]) -> Result<Vec<Vec<u8>>> {
    let mut files = Vec::new();
    for extension in extensions {
        for path in cache::files(&paths::root().join(folder), extension)? {
            files.push(fs::read(path)?);
        }
    }
    Ok(files)
}

/// The files of each operator fixture of this format that loads and has weights to read.
fn models(runtime: &str, format: &str) -> Result<Vec<Files>> {
    let mut models = Vec::new();
    for path in cache::files(&paths::root().join("tests/fixtures/recorded").join(runtime), "gz")? {
        let archive = Command::new("gzip").arg("-dc").arg(&path).output().context("cannot start `gzip`")?.stdout;
        let (index, blob) = archive.split_at(archive.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        for case in serde_json::from_slice::<Vec<Value>>(index).with_context(|| path.display().to_string())? {
            let spans: BTreeMap<String, [usize; 2]> = serde_json::from_value(case["files"].clone())?;
            if case["format"] == format && case["refusal"].is_null() && (format != "savedmodel" || spans.len() > 1) {
                models
                    .push(spans.into_iter().map(|(name, [start, len])| (name, blob[start..][..len].into())).collect());
            }
        }
    }
    Ok(models)
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, bytes));
    write().with_context(|| format!("cannot write {}", path.display()))
}
