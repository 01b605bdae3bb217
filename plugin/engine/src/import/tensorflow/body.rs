//! The nodes of a graph or of a function, and how they name each other.

use std::collections::HashMap;

use super::constants;
use super::proto::{FunctionDef, NodeDef};
use crate::budget::Reservation;
use crate::error::{Result, ensure, error};
use crate::import::TensorId;
use crate::tensor::{Arena, Tensor};

/// An operator's name is looked up for each reader of its outputs. It may be a function's, which has a few hundred bytes.
const MAX_OPERATOR_LEN: usize = 1024;
/// For an entry in the tables that are kept, or made while loading, of a body's nodes and results.
const BYTES_PER_NAME: usize = 384;

/// Inside a function, an output goes by name. These operators have more than one name; the first is left out.
#[rustfmt::skip]
const LATER_OUTPUTS: &[(&str, &[&str])] = &[
    ("CombinedNonMaxSuppression", &["nmsed_scores", "nmsed_classes", "valid_detections"]),
    ("FusedBatchNorm", &["batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"]),
    ("ListDiff", &["idx"]),
    ("MaxPoolWithArgmax", &["argmax"]),
    ("Merge", &["value_index"]),
    ("NonMaxSuppressionV4", &["valid_outputs"]),
    ("NonMaxSuppressionV5", &["selected_scores", "valid_outputs"]),
    ("QuantizeV2", &["output_min", "output_max"]),
    ("StatelessRandomGetKeyCounter", &["counter", "alg"]),
    ("Switch", &["output_true"]),
    ("TensorArrayConcatV3", &["lengths"]),
    ("TensorArrayV3", &["flow"]),
    ("TensorListConcat", &["lengths"]),
    ("TensorListPopBack", &["tensor"]),
    ("TopK", &["indices"]),
    ("Unique", &["idx", "count"]),
];

pub(super) struct Body {
    /// A function's arguments come first, as nodes without an operator.
    pub nodes: Vec<NodeDef>,
    /// The values of the constants that are stored as raw bytes, which all plans share.
    pub contents: HashMap<usize, Tensor>,
    /// For each node that draws random numbers, the handle of its state.
    pub generators: HashMap<usize, usize>,
    positions: HashMap<String, usize>,
    pub arguments: usize,
    /// The names of the tensors that a function returns.
    pub results: Vec<String>,
    /// Their positions, by the names that the function gives them.
    result_positions: HashMap<String, usize>,
}

impl Body {
    pub fn new(mut nodes: Vec<NodeDef>, arena: &Arena, memory: &mut Reservation) -> Result<Self> {
        memory.grow(nodes.iter().map(|node| BYTES_PER_NAME + node.name.len() + 2 * node.op.len()).sum())?;
        let (mut positions, mut contents) = (HashMap::with_capacity(nodes.len()), HashMap::new());
        for (position, node) in nodes.iter_mut().enumerate() {
            ensure!(positions.insert(node.name.clone(), position).is_none(), "two nodes are named {:?}", node.name);
            let len = node.op.len();
            ensure!(len <= MAX_OPERATOR_LEN, "the operator of node {:?} has a name of {len} bytes", node.name);
            if let Some(tensor) = constants::take_content(node, arena)? {
                // Its bytes have moved from the decoded message to a tensor, which has a reservation of its own.
                memory.shrink(tensor.bytes().len());
                contents.insert(position, tensor);
            }
        }
        Ok(Self {
            nodes,
            contents,
            generators: HashMap::new(),
            positions,
            arguments: 0,
            results: Vec::new(),
            result_positions: HashMap::new(),
        })
    }

    /// With its name.
    pub fn of_function(mut function: FunctionDef, arena: &Arena, memory: &mut Reservation) -> Result<(String, Self)> {
        let signature = function.signature.unwrap_or_default();
        let (arguments, name) = (signature.input_arg.len(), signature.name);
        memory.grow(3 * size_of::<(String, Self)>() + (arguments + signature.output_arg.len()) * BYTES_PER_NAME)?;
        let nodes =
            signature.input_arg.into_iter().map(|argument| NodeDef { name: argument.name, ..NodeDef::default() });
        let mut body = Self::new(nodes.chain(function.node_def).collect(), arena, memory)?;
        for (position, result) in signature.output_arg.into_iter().enumerate() {
            body.results.push(function.ret.remove(&result.name).unwrap_or_default());
            body.result_positions.entry(result.name).or_insert(position);
        }
        Ok((name, Self { arguments, ..body }))
    }

    pub fn operators(&self) -> &[NodeDef] {
        &self.nodes[self.arguments..]
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        self.positions.get(name).copied().ok_or_else(|| error!("the graph is corrupt: it has no node {name:?}"))
    }

    /// The tensor `node` or `node:index`.
    pub fn port(&self, name: &str) -> Result<TensorId> {
        let indexed = name.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?)));
        let (node, output) = indexed.unwrap_or((name, 0));
        Ok(TensorId { item: self.position(node)?, output })
    }

    /// As [`Self::port`], and also a function's `node:name:index`.
    pub fn resolve(&self, name: &str, functions: &HashMap<String, Body>) -> Result<TensorId> {
        let mut parts = name.splitn(3, ':');
        let (Some(node), Some(group), Some(Ok(index))) =
            (parts.next(), parts.next(), parts.next().map(str::parse::<u32>))
        else {
            return self.port(name);
        };
        let item = self.position(node)?;
        let op = &self.nodes[item].op;
        let first = match (functions.get(op), LATER_OUTPUTS.iter().find(|(family, _)| op.starts_with(family))) {
            (Some(called), _) => called.result_positions.get(group).copied(),
            (None, Some((_, names))) => names.iter().position(|&later| later == group).map(|at| at + 1),
            (None, None) => None,
        };
        Ok(TensorId { item, output: first.unwrap_or(0) + index as usize })
    }
}

/// The names of the tensors that a node reads.
pub(super) fn data_inputs(node: &NodeDef) -> impl Iterator<Item = &str> {
    node.input.iter().map(String::as_str).filter(|name| !name.starts_with('^'))
}

/// The names of the nodes that must run before it.
pub(super) fn control_inputs(node: &NodeDef) -> impl Iterator<Item = &str> {
    node.input.iter().filter_map(|name| name.strip_prefix('^'))
}
