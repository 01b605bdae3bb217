//! Model files in, format-neutral graphs out.

mod compose;
pub(crate) mod tensorflow;
pub(crate) mod tflite;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::budget::Reservation;
use crate::engine::Limits;
use crate::error::{Error, Result, ensure, error};
use crate::graph::Graph;
use crate::info::{OperatorInfo, Signature, TensorInfo};
use crate::tensor::{Arena, DType, Tensor};

/// Names a tensor within one model.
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
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    /// In the order of `inputs` and `outputs`.
    pub input_ids: Vec<TensorId>,
    pub output_ids: Vec<TensorId>,
    pub signatures: Vec<Signature>,
    pub operators: BTreeMap<String, usize>,
    pub unsupported: Vec<String>,
    pub file_bytes: usize,
}

/// A parsed model file.
pub(crate) trait Source: Send + Sync {
    fn interface(&self) -> &Interface;

    /// The bytes that were loaded, for a format that is one file.
    fn file(&self) -> Option<&[u8]>;

    /// Runs on every feed and fetch, so it must not allocate when it succeeds.
    fn find(&self, name: &str, role: Role) -> Result<TensorId>;

    fn describe(&self, id: TensorId) -> TensorInfo;

    fn dtype(&self, id: TensorId) -> Option<DType>;

    /// The graph that computes `fetches` from `feeds`. A node that cannot be imported is left in it as `Refused`.
    fn import(&self, job: &Job, feeds: &[TensorId], fetches: &[TensorId]) -> Result<Imported>;
}

pub(crate) struct Imported {
    pub graph: Graph,
    /// The value of each variable at the start of a session. Handles are the same in every graph of a model.
    pub variables: Vec<Option<Tensor>>,
}

/// The resources of one import, which keep a small file from expanding into a huge or deep graph.
pub(crate) struct Job<'a> {
    pub arena: &'a Arena,
    limits: &'a Limits,
    nodes: Cell<usize>,
    depth: Cell<usize>,
    memory: RefCell<Reservation>,
}

impl<'a> Job<'a> {
    pub fn new(arena: &'a Arena, limits: &'a Limits) -> Result<Self> {
        Ok(Self { arena, limits, nodes: Cell::new(0), depth: Cell::new(0), memory: arena.reserve(0)?.into() })
    }

    /// Counts one node of the file, which has so many inputs and outputs.
    pub fn count_node(&self, wires: usize) -> Result<()> {
        const BYTES_PER_NODE: usize = 512;
        const BYTES_PER_WIRE: usize = 256;
        let limit = self.limits.graph_nodes;
        self.nodes.set(self.nodes.get() + 1);
        ensure!(self.nodes.get() <= limit, Limit, "the graph passes the limit of {limit} nodes");
        self.charge(wires.saturating_mul(BYTES_PER_WIRE).saturating_add(BYTES_PER_NODE))
    }

    /// Accounts for memory that the graph holds outside its tensors.
    pub fn charge(&self, bytes: usize) -> Result<()> {
        self.memory.borrow_mut().grow(bytes)
    }

    pub fn nested<T>(&self, import: impl FnOnce() -> Result<T>) -> Result<T> {
        let limit = self.limits.nesting;
        ensure!(self.depth.get() < limit, Limit, "loops, branches and calls pass the nesting limit of {limit}");
        self.depth.set(self.depth.get() + 1);
        let result = import();
        self.depth.set(self.depth.get() - 1);
        result
    }

    /// What the imported graph itself is charged.
    pub fn finish(self) -> Reservation {
        self.memory.into_inner()
    }
}

/// Every operator that the engine imports.
pub fn operators() -> Vec<OperatorInfo> {
    tflite::operators().chain(tensorflow::operators()).collect()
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
