//! TensorFlow's frozen graphs and SavedModels.

mod arrays;
mod attributes;
mod body;
mod checkpoint;
mod constants;
mod control;
mod dataflow;
mod describe;
mod embedded;
mod layers;
mod math;
mod meta_graph;
mod operator;
mod protobuf;
mod quantize;
mod random;
mod registry;
mod saved_model;
mod scope;
mod sorted_table;
mod state;
mod strings;

use std::collections::HashMap;

pub(super) use embedded::{can_embed, embed};
pub(super) use registry::operators;
pub(crate) use saved_model::open_saved_model;
use tract_tensorflow::tfpb::tensorflow as proto;

use super::{EntryPoint, Imported, Interface, Job, Role, Source, TensorId, unknown_tensor};
use crate::budget::Reservation;
use crate::error::{Result, ensure};
use crate::info::TensorInfo;
use crate::tensor::{Arena, DType, MAX_AXES, Tensor};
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
    memory: Reservation,
}

pub(crate) fn open_graph_def(file: &[u8], arena: &Arena) -> Result<Program> {
    let (graph, memory) = protobuf::decode::<proto::GraphDef>(file, &protobuf::GRAPH, "the GraphDef", arena)?;
    ensure!(!graph.node.is_empty(), "the file is invalid as a GraphDef: it has no nodes");
    let mut program = Program::new(graph, memory, arena)?;
    program.finish_interface()?;
    program.interface.file_bytes = file.len();
    Ok(program)
}

impl Program {
    fn new(graph: proto::GraphDef, mut memory: Reservation, arena: &Arena) -> Result<Self> {
        let library = graph.library.unwrap_or_default().function.into_iter();
        let mut functions = library
            .map(|function| Body::of_function(function, arena, &mut memory))
            .collect::<Result<HashMap<_, _>>>()?;
        let (mut main, mut interface, mut handles) =
            (Body::new(graph.node, arena, &mut memory)?, Interface::default(), HashMap::new());
        for node in functions.values().chain([&main]).flat_map(Body::operators) {
            *interface.operators.entry(node.op.clone()).or_default() += 1;
            if let Some(key) = state::variable_key(node) {
                memory.grow(key.0.len() + key.1.len())?;
                let next = handles.len();
                handles.entry(key).or_insert(next);
            }
        }
        let (mut variables, aliases, declared) = (vec![None; handles.len()], Default::default(), HashMap::new());
        for body in functions.values_mut().chain([&mut main]) {
            for (at, state) in
                body.nodes.iter().enumerate().filter_map(|(at, node)| Some((at, random::initial_state(node)?)))
            {
                memory.grow(random::BYTES_PER_STATE)?;
                body.generators.insert(at, variables.len());
                variables.push(Some(state));
            }
        }
        Ok(Self { main, functions, handles, variables, aliases, declared, interface, memory })
    }

    fn entry_point(&mut self, input_ids: Vec<TensorId>, output_ids: Vec<TensorId>) -> Result<EntryPoint> {
        const BYTES_PER_TENSOR: usize = size_of::<TensorInfo>() + MAX_AXES * size_of::<Option<usize>>();
        let bytes = |id: &TensorId| self.main.nodes[id.item].name.len() + BYTES_PER_TENSOR;
        self.memory
            .grow(input_ids.iter().chain(&output_ids).map(bytes).sum::<usize>() + 2 * size_of::<EntryPoint>())?;
        let [inputs, outputs] = [&input_ids, &output_ids].map(|ids| ids.iter().map(|&id| self.describe(id)).collect());
        Ok(EntryPoint { inputs, outputs, input_ids, output_ids, ..EntryPoint::default() })
    }

    /// Adds the entry point for when no signature is named: the first signature's, or else the whole graph's.
    fn finish_interface(&mut self) -> Result<()> {
        let (inputs, outputs) = match self.interface.entry_points.first() {
            Some(first) => (first.input_ids.clone(), first.output_ids.clone()),
            None => (describe::placeholders(&self.main), describe::unread(&self.main)),
        };
        let offered = outputs.iter().chain(self.aliases[Role::Fetch as usize].values());
        self.interface.unsupported = describe::unsupported(self, offered.map(|id| id.item));
        let default = self.entry_point(inputs, outputs)?;
        self.interface.entry_points.insert(0, default);
        Ok(())
    }
}

impl Source for Program {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn find(&self, entry: &EntryPoint, name: &str, role: Role) -> Result<TensorId> {
        // How many outputs other nodes have is known only once they are imported.
        let exists = |id: &TensorId| id.output == 0 || !self.main.nodes[id.item].op.starts_with("Placeholder");
        // A node's name comes before an alias, unless the node is a variable, which a signature often shares one with.
        let (node, aliases) = (self.main.port(name).ok().filter(exists), &self.aliases[role as usize]);
        let tables = [&entry.names[role as usize], aliases].into_iter().chain(&self.aliases);
        let alias = || tables.into_iter().find_map(|aliases| aliases.get(name)).copied();
        let found = node.filter(|id| self.main.nodes[id.item].op != "VarHandleOp").or_else(alias).or(node);
        let known = || self.main.nodes.iter().map(|node| &node.name).chain(aliases.keys()).map(String::as_str);
        found.ok_or_else(|| unknown_tensor(name, "tensor", known()))
    }

    fn describe(&self, id: TensorId) -> TensorInfo {
        self.declared.get(&id).cloned().unwrap_or_else(|| describe::tensor(&self.main.nodes[id.item], id.output))
    }

    fn dtype(&self, id: TensorId) -> Option<DType> {
        describe::dtype(&self.main.nodes[id.item], id.output)
    }

    fn import(&self, job: &Job, _: &EntryPoint, feeds: &[TensorId], fetches: &[TensorId]) -> Result<Imported> {
        job.count_variables(self.variables.len())?;
        let graph = scope::Importer { program: self, job, checkpoint: None }.main(feeds, fetches, &[])?;
        Ok(Imported { graph, variables: self.variables.clone() })
    }
}
