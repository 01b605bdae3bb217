//! ONNX models.

mod arrays;
mod attention;
mod control;
mod convolution;
mod facts;
mod file;
mod indexing;
mod late;
mod layout;
mod losses;
mod math;
mod normalization;
mod operator;
mod pooling;
mod quantize;
mod recurrent;
mod registry;
mod scope;
mod sequences;
mod signal;
mod tensors;
mod vision;
mod wire;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) use registry::operators;
pub use tensors::external_files;

use super::{EntryPoint, Imported, Interface, Job, Role, Source, TensorId, unknown_tensor};
use crate::budget::Reservation;
use crate::error::Result;
use crate::info::TensorInfo;
use crate::tensor::{Arena, DType};
use file::{Body, File};

mod prelude {
    pub(super) use super::operator::{Operator, Wires, one};
    pub(super) use crate::error::{Result, bail, ensure, error};
    pub(super) use crate::graph::Wire;
    pub(super) use crate::ops::*;
    pub(super) use crate::tensor::{DType, Shape, TVec, Tensor, size, tvec, volume};
}

pub(crate) struct Program {
    file: File,
    /// Those of the main graph. A [`TensorId`] is a position here.
    tensors: Vec<TensorInfo>,
    positions: HashMap<String, usize>,
    interface: Interface,
    _memory: Reservation,
}

/// `external` has the files that the model keeps weights in, by the paths that it gives them.
pub(crate) fn open(bytes: &[u8], external: &BTreeMap<String, Vec<u8>>, arena: &Arena) -> Result<Program> {
    let (mut file, memory) = File::read(bytes, external, arena)?;
    let (graph, mut tensors, mut positions) = (&file.graph, Vec::new(), HashMap::new());
    let named = |name: &String| TensorInfo { name: name.clone(), dtype: None, shape: None, quantization: None };
    let constants = graph.constants.iter().map(|(name, value)| TensorInfo {
        dtype: value.as_ref().ok().map(|value| value.dtype()),
        shape: value.as_ref().ok().map(|value| value.shape().iter().copied().map(Some).collect()),
        ..named(name)
    });
    let declared = graph.inputs.iter().chain(&graph.outputs).chain(&graph.inner).cloned();
    for tensor in declared.chain(constants).chain(graph.nodes.iter().flat_map(|node| &node.outputs).map(named)) {
        if !tensor.name.is_empty() && !positions.contains_key(&tensor.name) {
            positions.insert(tensor.name.clone(), tensors.len());
            tensors.push(tensor);
        }
    }

    // Old files list their weights among the inputs.
    let weights: BTreeSet<_> = graph.constants.iter().map(|(name, _)| name).collect();
    let inputs: Vec<_> = graph.inputs.iter().filter(|input| !weights.contains(&input.name)).cloned().collect();
    let id = |tensor: &TensorInfo| TensorId { item: positions[&tensor.name], output: 0 };
    let (input_ids, output_ids) = (inputs.iter().map(id).collect(), graph.outputs.iter().map(id).collect());
    let entry = EntryPoint { inputs, outputs: graph.outputs.clone(), input_ids, output_ids, ..EntryPoint::default() };

    let mut interface = Interface { entry_points: vec![entry], ..Interface::default() };
    interface.file_bytes = bytes.len() + external.values().map(Vec::len).sum::<usize>();
    interface.properties = std::mem::take(&mut file.properties);
    for body in file.functions.values().map(|function| &function.body).chain([&file.graph]) {
        count_operators(&file, body, &mut interface.operators);
    }
    interface.unsupported = interface.operators.keys().filter(|name| registry::find(name).is_none()).cloned().collect();
    Ok(Program { file, tensors, positions, interface, _memory: memory })
}

fn count_operators(file: &File, body: &Body, counts: &mut BTreeMap<String, usize>) {
    for node in &body.nodes {
        if let Some(count) = counts.get_mut(&node.operator) {
            *count += 1;
        } else if !file.functions.contains_key(&node.operator) {
            counts.insert(node.operator.clone(), 1);
        }
        node.bodies().for_each(|body| count_operators(file, body, counts));
    }
}

impl Source for Program {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn find(&self, _: &EntryPoint, name: &str, _: Role) -> Result<TensorId> {
        let unknown = || unknown_tensor(name, "tensor", self.positions.keys().map(String::as_str));
        self.positions.get(name).map(|&item| TensorId { item, output: 0 }).ok_or_else(unknown)
    }

    fn describe(&self, id: TensorId) -> TensorInfo {
        self.tensors[id.item].clone()
    }

    fn dtype(&self, id: TensorId) -> Option<DType> {
        self.tensors[id.item].dtype
    }

    fn import(&self, job: &Job, _: &EntryPoint, feeds: &[TensorId], fetches: &[TensorId]) -> Result<Imported> {
        let [feeds, fetches] =
            [feeds, fetches].map(|ids| ids.iter().map(|id| &self.tensors[id.item]).collect::<Vec<_>>());
        job.count_variables(self.file.generators.len())?;
        let graph = scope::import(&self.file, job, &feeds, &fetches)?;
        Ok(Imported { graph, variables: self.file.generators.iter().cloned().map(Some).collect() })
    }
}
