//! SavedModels: picks a graph by its tags, restores its variables, and reads its signatures.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::checkpoint::{Checkpoint, INDEX};
use super::meta_graph::{Endpoint, MetaGraph, SAVED_MODEL, SavedModel, SignatureDef};
use super::scope::Importer;
use super::{Program, describe, protobuf};
use crate::config::Limits;
use crate::error::{Result, bail, ensure};
use crate::executor::Context;
use crate::import::{EntryPoint, Job, Role, Source, TensorId};
use crate::info::Signature;
use crate::plan;

const GRAPH: &str = "saved_model.pb";
const DEFAULT_SIGNATURE: &str = "serving_default";

pub(crate) fn open_saved_model(
    cx: &mut Context,
    files: &BTreeMap<String, Vec<u8>>,
    tags: &[&str],
    limits: &Limits,
) -> Result<Program> {
    let Some(bytes) = files.get(GRAPH) else {
        bail!("the folder has no {GRAPH}, so it is not a SavedModel in binary form");
    };
    let (saved, memory) = protobuf::decode::<SavedModel>(bytes, &SAVED_MODEL, GRAPH, &cx.arena)?;
    let meta = choose(saved.graphs, tags)?;
    let mut program = Program::new(meta.graph.unwrap_or_default(), memory, &cx.arena)?;
    program.interface.file_bytes = files.values().map(Vec::len).sum();
    program.read_signatures(&meta.signatures)?;

    let checkpoint = Checkpoint::open(files, &cx.arena)?;
    cx.variables = program.variables.iter().cloned().map(Into::into).collect();
    if let Some(saver) = meta.saver.filter(|_| !program.handles.is_empty()) {
        ensure!(files.contains_key(INDEX), "the model has variables, but the file {INDEX} is missing");
        program.run_target(cx, &checkpoint, &saver.restore_op_name, limits)?;
    }
    for key in ["saved_model_main_op", "legacy_init_op"] {
        if let Some(target) = meta.collections.get(key).and_then(|collection| collection.nodes.as_ref()?.value.first())
        {
            // Most set up tables. A variable that one fails to set is reported if a run ever reads it.
            let _ = program.run_target(cx, &checkpoint, target, limits);
        }
    }
    program.variables = cx.variables.drain(..).map(|value| value.tensor().cloned()).collect();
    Ok(program)
}

fn choose(mut graphs: Vec<MetaGraph>, tags: &[&str]) -> Result<MetaGraph> {
    fn tags_of(graph: &MetaGraph) -> BTreeSet<&str> {
        graph.info.iter().flat_map(|info| &info.tags).map(String::as_str).collect()
    }
    let wanted: BTreeSet<&str> = tags.iter().copied().collect();
    let Some(found) = graphs.iter().position(|graph| tags_of(graph) == wanted) else {
        let offered: Vec<_> = graphs.iter().take(8).map(tags_of).collect();
        bail!("the SavedModel has no graph tagged {wanted:?}; it has {offered:?}");
    };
    Ok(graphs.swap_remove(found))
}

impl Program {
    /// Runs one node for its effects on the variables. TensorFlow's own restore operator says which goes where.
    fn run_target(&self, cx: &mut Context, checkpoint: &Checkpoint, name: &str, limits: &Limits) -> Result<()> {
        let job = Job::new(cx, limits)?;
        let importer = Importer { program: self, job: &job, checkpoint: Some(checkpoint) };
        let mut graph = importer.main(&[], &[], &[self.main.port(name)?.item])?;
        let _memory = job.finish();
        plan::simplify(cx, &mut graph, &[])?;
        let _weights = plan::compile_alone(cx, &mut graph)?;
        let outcome = cx.run(&graph, []).map(drop);
        cx.schedules = Default::default();
        outcome
    }

    /// The default signature comes first, so that its keys win, and gives the model's inputs and outputs.
    fn read_signatures(&mut self, signatures: &HashMap<String, SignatureDef>) -> Result<()> {
        let mut keys: Vec<&String> = signatures.keys().filter(|key| !key.starts_with("__")).collect();
        keys.sort_unstable_by_key(|&key| (key != DEFAULT_SIGNATURE, key));
        for key in keys {
            let (inputs, input_ids) = self.read_aliases(key, &signatures[key].inputs, Role::Feed)?;
            let (outputs, output_ids) = self.read_aliases(key, &signatures[key].outputs, Role::Fetch)?;
            let names = [(&inputs, &input_ids), (&outputs, &output_ids)].map(|(aliases, ids)| {
                aliases.iter().map(|(alias, _)| alias.clone()).zip(ids.iter().copied()).collect()
            });
            let entry = EntryPoint { names, ..self.entry_point(input_ids, output_ids)? };
            self.interface.signatures.push(Signature { key: key.clone(), inputs, outputs });
            self.interface.entry_points.push(entry);
        }
        self.finish_interface()
    }

    /// A key works alone, and as `signature/key` where signatures share it. Sparse and ragged tensors are left out.
    fn read_aliases(
        &mut self,
        signature: &str,
        tensors: &HashMap<String, Endpoint>,
        role: Role,
    ) -> Result<(Aliases, Vec<TensorId>)> {
        let (mut pairs, mut ids) = (Vec::new(), Vec::new());
        for (alias, declared) in tensors.iter().collect::<BTreeMap<_, _>>() {
            let Some(name) = &declared.name else { continue };
            let id = self.main.port(name)?;
            self.memory.grow(signature.len() + 4 * (alias.len() + name.len()) + 1024)?;
            let shape = declared.shape.as_ref().and_then(describe::known_lengths);
            let info = describe::stored_as(self.describe(id).name, Some(declared.dtype), shape);
            pairs.push((alias.clone(), info.name.clone()));
            ids.push(id);
            self.declared.insert(id, info);
            for alias in [alias.clone(), format!("{signature}/{alias}")] {
                self.aliases[role as usize].entry(alias).or_insert(id);
            }
        }
        Ok((pairs, ids))
    }
}

type Aliases = Vec<(String, String)>;
