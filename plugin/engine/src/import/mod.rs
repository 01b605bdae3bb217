//! Model files in, format-neutral graphs out.

mod compose;
mod job;
pub(crate) mod onnx;
pub(crate) mod tensorflow;
pub(crate) mod tflite;

use std::collections::{BTreeMap, HashMap};

pub(crate) use job::Job;

use crate::error::{Error, Result, error};
use crate::graph::Graph;
use crate::info::{OperatorInfo, Signature, TensorInfo};
use crate::tensor::{DType, Tensor};

/// Names a tensor within one model: an output of a TensorFlow node, or a tensor of a TensorFlow Lite or ONNX graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TensorId {
    pub item: usize,
    pub output: usize,
}

/// An input and an output may share a name, so a name is looked up for a purpose.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Feed,
    Fetch,
}

/// What a model offers, read once when it is opened.
#[derive(Default)]
pub(crate) struct Interface {
    /// The one that runs when no signature is named, and then one for each signature.
    pub entry_points: Vec<EntryPoint>,
    pub signatures: Vec<Signature>,
    pub operators: BTreeMap<String, usize>,
    pub unsupported: Vec<String>,
    pub file_bytes: usize,
    /// What an ONNX file notes about itself.
    pub properties: BTreeMap<String, String>,
}

/// A way to run a model.
#[derive(Clone, Default)]
pub(crate) struct EntryPoint {
    /// Zero for TensorFlow and ONNX, which have one graph.
    pub subgraph: usize,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    /// In the order of `inputs` and `outputs`.
    pub input_ids: Vec<TensorId>,
    pub output_ids: Vec<TensorId>,
    /// For each input of a TensorFlow Lite file, its shape without the placeholders.
    pub open_shapes: Vec<Option<Vec<Option<usize>>>>,
    /// The names that it gives to tensors, by role.
    pub names: [HashMap<String, TensorId>; 2],
}

/// A parsed model file.
pub(crate) trait Source: Send + Sync {
    fn interface(&self) -> &Interface;

    /// The bytes of a `.tflite` file, which is read where it lies. Other formats are decoded, and their files let go.
    fn file(&self) -> Option<&[u8]> {
        None
    }

    /// Runs on every feed and fetch, so it must not allocate when it finds a name again.
    fn find(&self, entry: &EntryPoint, name: &str, role: Role) -> Result<TensorId>;

    fn describe(&self, id: TensorId) -> TensorInfo;

    fn dtype(&self, id: TensorId) -> Option<DType>;

    /// The graph that computes `fetches` from `feeds`. A node that cannot be imported is left in it as `Refused`.
    fn import(&self, job: &Job, entry: &EntryPoint, feeds: &[TensorId], fetches: &[TensorId]) -> Result<Imported>;
}

pub(crate) struct Imported {
    pub graph: Graph,
    /// The first value of each variable that the graph uses. Handles are the same in every graph of a model.
    pub variables: Vec<Option<Tensor>>,
}

/// Every operator that the engine imports.
pub fn operators() -> Vec<OperatorInfo> {
    tflite::operators().chain(tensorflow::operators()).chain(onnx::operators()).collect()
}

/// The error for a name that the model lacks, with the names that come closest.
fn unknown_tensor<'a>(name: &str, what: &str, known: impl Iterator<Item = &'a str>) -> Error {
    const SUGGESTIONS: usize = 5;
    // Comparing takes quadratic time, so only the ends of long names count.
    fn ending(name: &str) -> &str {
        name.char_indices().rev().nth(63).map_or(name, |(start, _)| &name[start..])
    }
    let distance = |other: &str| (!other.contains(name), strsim::levenshtein(ending(name), ending(other)));
    let mut ranked: Vec<_> = known.map(|other| (distance(other), other)).collect();
    ranked.sort_unstable();
    ranked.dedup();
    let lead = if ranked.len() > SUGGESTIONS { "the nearest are" } else { "it has" };
    let nearest: Vec<&str> = ranked.iter().take(SUGGESTIONS).map(|(_, other)| *other).collect();
    error!(UnknownTensor, "the model has no {what} named {name:?}; {lead} {nearest:?}")
}
