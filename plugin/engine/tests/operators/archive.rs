//! Reads the archives that `tests/fixtures/generate/archive.py` writes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use serde::Deserialize;
use wasmedge_tract_engine::DType;

pub struct Archive {
    /// Such as `tflite/convolution`.
    family: String,
    pub cases: Vec<Case>,
    blob: Vec<u8>,
}

/// The start and length of some of an archive's bytes.
#[derive(Clone, Copy, Deserialize)]
pub struct Span(usize, usize);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Tflite,
    GraphDef,
    SavedModel,
    Onnx,
}

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    pub format: Format,
    pub files: BTreeMap<String, Span>,
    pub tags: Vec<String>,
    pub operators: Vec<String>,
    pub runs: Vec<Run>,
    pub refusal: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Run {
    pub feeds: Vec<(String, Recorded)>,
    pub fetches: Vec<String>,
    pub outputs: Vec<Output>,
    pub error: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Output {
    pub name: String,
    pub tolerance: f64,
    pub answers: Vec<Recorded>,
}

#[derive(Deserialize)]
pub struct Recorded {
    #[serde(with = "NumpyType")]
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub data: Span,
}

#[derive(Deserialize)]
#[serde(remote = "DType", rename_all = "lowercase")]
#[rustfmt::skip]
enum NumpyType {
    #[serde(rename = "float16")] F16,
    #[serde(rename = "float32")] F32,
    #[serde(rename = "float64")] F64,
    #[serde(rename = "int8")] I8,
    #[serde(rename = "int16")] I16,
    #[serde(rename = "int32")] I32,
    #[serde(rename = "int64")] I64,
    #[serde(rename = "uint8")] U8,
    #[serde(rename = "uint16")] U16,
    #[serde(rename = "uint32")] U32,
    #[serde(rename = "uint64")] U64,
    Bool,
    Complex64,
}

impl Archive {
    fn read(runtime: &str, path: &Path) -> Result<Self> {
        let mut reader = BufReader::new(GzDecoder::new(File::open(path)?));
        let (mut index, mut blob) = (String::new(), Vec::new());
        reader.read_line(&mut index)?;
        reader.read_to_end(&mut blob)?;
        let family = format!("{runtime}/{}", path.file_stem().unwrap_or_default().display());
        Ok(Self { family, cases: serde_json::from_str(&index)?, blob })
    }

    pub fn name(&self, case: &Case) -> String {
        format!("{}: {}", self.family, case.name)
    }

    /// Whether the case's name holds every word of `$CASE`.
    pub fn selects(&self, case: &Case) -> bool {
        let name = self.name(case);
        std::env::var("CASE").unwrap_or_default().split_whitespace().all(|word| name.contains(word))
    }

    pub fn bytes(&self, Span(start, len): Span) -> &[u8] {
        &self.blob[start..start + len]
    }
}

/// Every family that was recorded from `runtime`, which is `tflite`, `tensorflow` or `onnx`.
pub fn read_all(runtime: &str) -> Result<Vec<Archive>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/recorded").join(runtime);
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    paths
        .iter()
        .map(|path| Archive::read(runtime, path).with_context(|| format!("reading {}", path.display())))
        .collect()
}
