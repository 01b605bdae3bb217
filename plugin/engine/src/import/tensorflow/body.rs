//! The nodes of a graph or of a function, and how they name each other.

use std::collections::HashMap;

use super::constants;
use super::proto::{FunctionDef, NodeDef};
use crate::error::{Result, ensure, error};
use crate::import::TensorId;
use crate::tensor::{Arena, Tensor};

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
    positions: HashMap<String, usize>,
    pub arguments: usize,
    /// The names of the tensors that a function returns.
    pub results: Vec<String>,
    /// The names that a function gives to those results.
    result_names: Vec<String>,
}

impl Body {
    pub fn new(mut nodes: Vec<NodeDef>, arena: &Arena) -> Result<Self> {
        let (mut positions, mut contents) = (HashMap::with_capacity(nodes.len()), HashMap::new());
        for (position, node) in nodes.iter_mut().enumerate() {
            ensure!(positions.insert(node.name.clone(), position).is_none(), "two nodes are named {:?}", node.name);
            contents.extend(constants::take_content(node, arena)?.map(|tensor| (position, tensor)));
        }
        Ok(Self { nodes, contents, positions, arguments: 0, results: Vec::new(), result_names: Vec::new() })
    }

    /// With its name.
    pub fn of_function(mut function: FunctionDef, arena: &Arena) -> Result<(String, Self)> {
        let signature = function.signature.unwrap_or_default();
        let (arguments, name) = (signature.input_arg.len(), signature.name);
        let nodes =
            signature.input_arg.into_iter().map(|argument| NodeDef { name: argument.name, ..NodeDef::default() });
        let body = Self::new(nodes.chain(function.node_def).collect(), arena)?;
        let result_names: Vec<String> = signature.output_arg.into_iter().map(|result| result.name).collect();
        let results = result_names.iter().map(|result| function.ret.remove(result).unwrap_or_default()).collect();
        Ok((name, Self { arguments, results, result_names, ..body }))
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
            (Some(called), _) => called.result_names.iter().position(|result| result == group),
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
