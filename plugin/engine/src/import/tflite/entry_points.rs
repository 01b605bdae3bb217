//! The subgraphs that a guest can run, the first and those of signatures, with their tensors' names.

use std::collections::HashMap;
use std::sync::OnceLock;

use flatbuffers::{ForwardsUOffset, Vector};

use super::{BYTES_PER_NAME, entry, position, schema, spec};
use crate::budget::Reservation;
use crate::error::Result;
use crate::import::{EntryPoint, Interface, Role, TensorId};
use crate::info::{Signature, TensorInfo};

/// By subgraph. One that is no entry point has none.
pub(super) struct Tensors(Vec<Table>);

#[derive(Default)]
struct Table {
    tensors: Vec<TensorInfo>,
    /// The positions in `tensors`, sorted by name. Few guests ask for an inner tensor, so this waits until one does.
    by_name: OnceLock<Vec<usize>>,
}

impl Tensors {
    pub fn get(&self, id: TensorId) -> &TensorInfo {
        &self.0[id.item].tensors[id.output]
    }

    /// The subgraph's first tensor with this name.
    pub fn find(&self, subgraph: usize, name: &str) -> Option<TensorId> {
        let Table { tensors, by_name } = &self.0[subgraph];
        let name_of = |at: usize| tensors[at].name.as_str();
        let sorted = by_name.get_or_init(|| {
            let mut positions: Vec<usize> = (0..tensors.len()).collect();
            positions.sort_by_key(|&at| name_of(at));
            positions
        });
        let first = *sorted.get(sorted.partition_point(|&at| name_of(at) < name))?;
        (name_of(first) == name).then_some(TensorId { item: subgraph, output: first })
    }
}

/// Fills in the interface's entry points and signatures.
pub(super) fn read(model: schema::Model, interface: &mut Interface, memory: &mut Reservation) -> Result<Tensors> {
    let count = model.subgraphs().unwrap_or_default().len();
    memory.grow(count * size_of::<Table>())?;
    let mut tensors = Tensors((0..count).map(|_| Table::default()).collect());
    let mut main = read_subgraph(model, 0, &mut tensors, memory)?;
    for signature in model.signature_defs().unwrap_or_default() {
        let mut entry = read_subgraph(model, signature.subgraph_index(), &mut tensors, memory)?;
        let mut aliases = |list: Option<Vector<ForwardsUOffset<schema::TensorMap>>>, role: Role| {
            let pair = |alias: schema::TensorMap| {
                let output = position(alias.tensor_index().into(), tensors.0[entry.subgraph].tensors.len(), "tensor")?;
                let (alias, id) = (alias.name().unwrap_or_default(), TensorId { item: entry.subgraph, output });
                memory.grow(3 * alias.len() + tensors.get(id).name.len() + 2 * BYTES_PER_NAME)?;
                entry.names[role as usize].entry(alias.into()).or_insert(id);
                if entry.subgraph == main.subgraph {
                    main.names[role as usize].entry(alias.into()).or_insert(id);
                }
                Ok((alias.to_owned(), tensors.get(id).name.clone()))
            };
            list.iter().flatten().map(pair).collect::<Result<Vec<_>>>()
        };
        let (inputs, outputs) = (aliases(signature.inputs(), Role::Feed)?, aliases(signature.outputs(), Role::Fetch)?);
        let key = signature.signature_key().unwrap_or_default();
        memory.grow(key.len() + BYTES_PER_NAME + 2 * size_of::<EntryPoint>())?;
        interface.signatures.push(Signature { key: key.into(), inputs, outputs });
        interface.entry_points.push(entry);
    }
    interface.entry_points.insert(0, main);
    Ok(tensors)
}

fn read_subgraph(
    model: schema::Model,
    index: u32,
    tensors: &mut Tensors,
    memory: &mut Reservation,
) -> Result<EntryPoint> {
    let subgraph = entry(model.subgraphs(), index, "subgraph")?;
    let (declared, item) = (subgraph.tensors().unwrap_or_default(), index as usize);
    let tensors = &mut tensors.0[item].tensors;
    if tensors.is_empty() {
        memory.grow(declared.iter().map(spec::footprint).sum())?;
        tensors.extend(declared.iter().map(spec::describe));
    }
    // An input or output is described a second time, and has a name to look up.
    let mut listed = |list: Option<Vector<i32>>| {
        let admit = |index: i32| {
            let output = position(index.into(), declared.len(), "tensor")?;
            memory.grow(spec::footprint(declared.get(output)) + BYTES_PER_NAME).map(|()| TensorId { item, output })
        };
        list.iter().flatten().map(admit).collect::<Result<Vec<_>>>()
    };
    let (input_ids, output_ids) = (listed(subgraph.inputs())?, listed(subgraph.outputs())?);
    let open_shapes = input_ids.iter().map(|id| spec::describe(declared.get(id.output)).shape).collect();
    input_ids.iter().for_each(|id| tensors[id.output].shape = spec::default_shape(declared.get(id.output)));
    let names = [&input_ids, &output_ids].map(|ids| unique_names(tensors, ids));
    let [inputs, outputs] =
        [&input_ids, &output_ids].map(|ids| ids.iter().map(|id| tensors[id.output].clone()).collect());
    Ok(EntryPoint { subgraph: item, inputs, outputs, input_ids, output_ids, open_shapes, names })
}

/// Inputs or outputs by name. One whose name is taken gets its index as a suffix, so that it can be reached too.
fn unique_names(tensors: &mut [TensorInfo], listed: &[TensorId]) -> HashMap<String, TensorId> {
    let mut names = HashMap::new();
    for &id in listed {
        let name = &mut tensors[id.output].name;
        if names.get(name).is_some_and(|&other| other != id) {
            name.push_str(&format!("#{}", id.output));
        }
        names.insert(name.clone(), id);
    }
    names
}
