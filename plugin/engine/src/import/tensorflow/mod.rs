//! TensorFlow's frozen graphs and SavedModels.

mod arrays;
mod attributes;
mod body;
mod checkpoint;
mod constants;
mod control;
mod dataflow;
mod describe;
mod layers;
mod math;
mod meta_graph;
mod operator;
mod protobuf;
mod registry;
mod saved_model;
mod scope;
mod sorted_table;
mod state;

use std::collections::HashMap;

pub(super) use registry::operators;
pub(crate) use saved_model::open_saved_model;
use tract_tensorflow::tfpb::tensorflow as proto;

use super::{Imported, Interface, Job, Role, Source, TensorId, unknown_tensor};
use crate::budget::Reservation;
use crate::error::{Result, ensure};
use crate::info::TensorInfo;
use crate::tensor::{Arena, DType, MOST_AXES, Tensor};
use attributes::Attributes;
use body::Body;

pub(crate) struct Program {
    main: Body,
    functions: HashMap<String, Body>,
    /// Positions in `variables`, by container and name.
    handles: HashMap<(String, String), usize>,
    variables: Vec<Option<Tensor>>,
    /// The names that signatures give to feeds, and to fetches.
    aliases: [HashMap<String, TensorId>; 2],
    /// What signatures say of their tensors.
    declared: HashMap<TensorId, TensorInfo>,
    interface: Interface,
    file: Option<Tensor>,
    memory: Reservation,
}

pub(crate) fn open_graph_def(file: Tensor, arena: &Arena) -> Result<Program> {
    let (graph, memory) = protobuf::decode::<proto::GraphDef>(file.bytes(), &protobuf::GRAPH, "the GraphDef", arena)?;
    ensure!(!graph.node.is_empty(), "the file is invalid as a GraphDef: it has no nodes");
    let mut program = Program::new(graph, memory, arena)?;
    program.set_interface(describe::placeholders(&program.main), describe::unread(&program.main))?;
    (program.interface.file_bytes, program.file) = (file.len(), Some(file));
    Ok(program)
}

impl Program {
    fn new(graph: proto::GraphDef, mut memory: Reservation, arena: &Arena) -> Result<Self> {
        let library = graph.library.unwrap_or_default().function.into_iter();
        let functions = library
            .map(|function| Body::of_function(function, arena, &mut memory))
            .collect::<Result<HashMap<_, _>>>()?;
        let (main, mut interface, mut handles) =
            (Body::new(graph.node, arena, &mut memory)?, Interface::default(), HashMap::new());
        for node in functions.values().chain([&main]).flat_map(Body::operators) {
            *interface.operators.entry(node.op.clone()).or_default() += 1;
            if let Some(key) = state::variable_key(node) {
                memory.grow(key.0.len() + key.1.len())?;
                let next = handles.len();
                handles.entry(key).or_insert(next);
            }
        }
        let (variables, aliases, declared) = (vec![None; handles.len()], Default::default(), HashMap::new());
        Ok(Self { main, functions, handles, variables, aliases, declared, interface, file: None, memory })
    }

    fn set_interface(&mut self, inputs: Vec<TensorId>, outputs: Vec<TensorId>) -> Result<()> {
        const BYTES_PER_TENSOR: usize = size_of::<TensorInfo>() + MOST_AXES * size_of::<Option<usize>>();
        let names: usize = inputs.iter().chain(&outputs).map(|id| self.main.nodes[id.item].name.len()).sum();
        self.memory.grow(names + (inputs.len() + outputs.len()) * BYTES_PER_TENSOR)?;
        let infos = |ids: &[TensorId]| ids.iter().map(|&id| self.describe(id)).collect();
        (self.interface.inputs, self.interface.outputs) = (infos(&inputs), infos(&outputs));
        let offered = outputs.iter().chain(self.aliases[Role::Fetch as usize].values());
        self.interface.unsupported = describe::unsupported(self, offered.map(|id| id.item));
        (self.interface.input_ids, self.interface.output_ids) = (inputs, outputs);
        Ok(())
    }
}

impl Source for Program {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn file(&self) -> Option<&[u8]> {
        self.file.as_ref().map(Tensor::bytes)
    }

    fn find(&self, name: &str, role: Role) -> Result<TensorId> {
        // How many outputs other nodes have is known only once they are imported.
        let exists = |id: &TensorId| id.output == 0 || !self.main.nodes[id.item].op.starts_with("Placeholder");
        // A node's name comes before an alias, unless the node is a variable, which a signature often shares one with.
        let (node, aliases) = (self.main.port(name).ok().filter(exists), &self.aliases[role as usize]);
        let alias = || aliases.get(name).or_else(|| self.aliases.iter().find_map(|aliases| aliases.get(name))).copied();
        let found = node.filter(|id| self.main.nodes[id.item].op != "VarHandleOp").or_else(alias).or(node);
        let known = || self.main.nodes.iter().map(|node| &node.name).chain(aliases.keys()).map(String::as_str);
        found.ok_or_else(|| unknown_tensor(name, "tensor", known()))
    }

    fn describe(&self, id: TensorId) -> TensorInfo {
        self.declared.get(&id).cloned().unwrap_or_else(|| describe::tensor(&self.main.nodes[id.item], id.output))
    }

    fn dtype(&self, id: TensorId) -> Option<DType> {
        let node = &self.main.nodes[id.item];
        describe::dtype(node, id.output).or_else(|| node.dtype("dtype").ok().filter(|_| node.op == "Placeholder"))
    }

    fn import(&self, job: &Job, feeds: &[TensorId], fetches: &[TensorId]) -> Result<Imported> {
        // The plan holds the list of variables, and so does a session: twice, to undo a run that fails.
        job.charge(3 * size_of_val(&self.variables[..]))?;
        let graph = scope::Importer { program: self, job, checkpoint: None }.main(feeds, fetches, &[])?;
        Ok(Imported { graph, variables: self.variables.clone() })
    }
}
