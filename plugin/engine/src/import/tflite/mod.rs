//! TensorFlow Lite files.

mod arrays;
mod blocks;
mod constants;
mod control;
mod custom;
pub(crate) mod flat;
mod flex;
mod layers;
mod math;
mod names;
mod operator;
mod recurrent;
mod registry;
mod sparse;
mod spec;
mod subgraph;

use std::collections::HashMap;
use std::sync::OnceLock;

pub(super) use registry::operators;
use tract_tflite::tflite as schema;

use super::{Imported, Interface, Job, Role, Source, TensorId, unknown_tensor};
use crate::budget::Reservation;
use crate::error::{Result, ensure, error};
use crate::info::{Signature, TensorInfo};
use crate::tensor::{Arena, DType, Tensor};

self_cell::self_cell!(
    /// A file with its root table. Checking all its offsets takes an eighth of the time of loading it.
    struct Verified {
        owner: Tensor,
        #[covariant]
        dependent: Root,
    }
);

type Root<'a> = schema::Model<'a>;

pub(crate) struct LiteFile {
    file: Verified,
    interface: Interface,
    /// Of the main subgraph, which is the one that runs.
    tensors: Vec<TensorInfo>,
    feeds: HashMap<String, usize>,
    fetches: HashMap<String, usize>,
    /// The positions in `tensors`, sorted by name. Few guests ask for an inner tensor, so this waits until one does.
    by_name: OnceLock<Vec<usize>>,
    _memory: Reservation,
}

/// For an entry in a table of names, beyond its text.
const BYTES_PER_NAME: usize = 256;

fn verify(file: &Tensor) -> Result<Root<'_>> {
    let model = schema::root_as_model(file.bytes()).map_err(|cause| {
        let cause = cause.to_string();
        error!(
            BadModel,
            "the TensorFlow Lite file is truncated or corrupt: {}",
            cause.lines().next().unwrap_or_default()
        )
    })?;
    ensure!(model.version() == 3, BadModel, "the file has schema version {}, and only 3 is in use", model.version());
    Ok(model)
}

/// An element of one of the file's tables, by an index that the file gave.
fn entry<'a, T: flatbuffers::Follow<'a> + 'a>(
    table: Option<flatbuffers::Vector<'a, T>>,
    index: impl Into<i64>,
    what: &str,
) -> Result<T::Inner> {
    let table = table.unwrap_or_default();
    position(index.into(), table.len(), what).map(|at| table.get(at))
}

fn position(index: i64, len: usize, what: &str) -> Result<usize> {
    let found = usize::try_from(index).ok().filter(|&at| at < len);
    found.ok_or_else(|| error!(BadModel, "the file is corrupt: it refers to {what} {index}, but has {len}"))
}

pub(crate) fn open(file: Tensor, arena: &Arena) -> Result<LiteFile> {
    let file = Verified::try_new(file, verify)?;
    let (model, mut memory) = (*file.borrow_dependent(), arena.reserve(0)?);
    let main = entry(model.subgraphs(), 0, "subgraph")?;
    let declared = main.tensors().unwrap_or_default();
    memory.grow(declared.iter().map(spec::footprint).sum())?;
    let mut tensors: Vec<TensorInfo> = declared.iter().map(spec::describe).collect();
    let check = |index: i64| position(index, declared.len(), "tensor");
    // An input or output is described a second time, and has a name to look up.
    let mut listed = |list: Option<flatbuffers::Vector<i32>>| {
        let admit = |index: i32| {
            let at = check(index.into())?;
            memory.grow(spec::footprint(declared.get(at)) + BYTES_PER_NAME).map(|()| at)
        };
        list.iter().flatten().map(admit).collect::<Result<Vec<_>>>()
    };
    let (inputs, outputs) = (listed(main.inputs())?, listed(main.outputs())?);
    let start_shape = |&at: &usize| std::mem::replace(&mut tensors[at].shape, spec::default_shape(declared.get(at)));
    let open_shapes = inputs.iter().map(start_shape).collect();
    let (mut feeds, mut fetches) = (unique_names(&mut tensors, &inputs), unique_names(&mut tensors, &outputs));
    let mut interface = Interface { file_bytes: file.borrow_owner().len(), open_shapes, ..Interface::default() };

    // Only the main subgraph runs, so only its signatures are offered.
    for signature in model.signature_defs().iter().flatten().filter(|signature| signature.subgraph_index() == 0) {
        let mut aliases = |list: Option<flatbuffers::Vector<_>>, names: &mut HashMap<String, usize>| {
            let pair = |entry: schema::TensorMap| {
                let (alias, at) = (entry.name().unwrap_or_default(), check(entry.tensor_index().into())?);
                memory.grow(2 * alias.len() + tensors[at].name.len() + BYTES_PER_NAME)?;
                names.entry(alias.into()).or_insert(at);
                Ok((alias.to_owned(), tensors[at].name.clone()))
            };
            list.iter()
                .flat_map(flatbuffers::Vector::<flatbuffers::ForwardsUOffset<schema::TensorMap>>::iter)
                .map(pair)
                .collect::<Result<Vec<_>>>()
        };
        let (inputs, outputs) = (aliases(signature.inputs(), &mut feeds)?, aliases(signature.outputs(), &mut fetches)?);
        let key = signature.signature_key().unwrap_or_default();
        memory.grow(key.len() + BYTES_PER_NAME)?;
        interface.signatures.push(Signature { key: key.into(), inputs, outputs });
    }
    let sides = [
        (&inputs, &mut interface.inputs, &mut interface.input_ids),
        (&outputs, &mut interface.outputs, &mut interface.output_ids),
    ];
    for (indices, infos, ids) in sides {
        infos.extend(indices.iter().map(|&at| tensors[at].clone()));
        ids.extend(indices.iter().map(|&item| TensorId { item, output: 0 }));
    }
    for operator in model.subgraphs().iter().flatten().flat_map(|subgraph| subgraph.operators().unwrap_or_default()) {
        let name = names::of(entry(model.operator_codes(), operator.opcode_index(), "operator code")?);
        if let Some(count) = interface.operators.get_mut(&*name) {
            *count += 1;
        } else {
            memory.grow(2 * name.len() + BYTES_PER_NAME)?;
            interface.operators.insert(name.into(), 1);
        }
    }
    interface.unsupported = interface.operators.keys().filter(|name| registry::find(name).is_none()).cloned().collect();
    Ok(LiteFile { file, interface, tensors, feeds, fetches, by_name: OnceLock::new(), _memory: memory })
}

/// Inputs or outputs by name. One whose name is taken gets its index as a suffix, so that it can be reached too.
fn unique_names(tensors: &mut [TensorInfo], listed: &[usize]) -> HashMap<String, usize> {
    let mut names = HashMap::new();
    for &at in listed {
        let name = &mut tensors[at].name;
        if names.get(name).is_some_and(|&other| other != at) {
            name.push_str(&format!("#{at}"));
        }
        names.insert(name.clone(), at);
    }
    names
}

impl LiteFile {
    /// The first tensor with this name.
    fn inner_tensor(&self, name: &str) -> Option<usize> {
        let name_of = |at: usize| self.tensors[at].name.as_str();
        let sorted = self.by_name.get_or_init(|| {
            let mut positions: Vec<usize> = (0..self.tensors.len()).collect();
            positions.sort_by_key(|&at| name_of(at));
            positions
        });
        sorted.get(sorted.partition_point(|&at| name_of(at) < name)).copied().filter(|&at| name_of(at) == name)
    }
}

impl Source for LiteFile {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn file(&self) -> Option<&[u8]> {
        Some(self.file.borrow_owner().bytes())
    }

    fn find(&self, name: &str, role: Role) -> Result<TensorId> {
        let (names, what, offered) = match role {
            Role::Feed => (&self.feeds, "input", &self.interface.inputs),
            Role::Fetch => (&self.fetches, "output", &self.interface.outputs),
        };
        let inner = || (role == Role::Fetch).then(|| self.inner_tensor(name)).flatten();
        let found = names.get(name).copied().or_else(inner).map(|item| TensorId { item, output: 0 });
        found.ok_or_else(|| unknown_tensor(name, what, offered.iter().map(|tensor| tensor.name.as_str())))
    }

    fn describe(&self, id: TensorId) -> TensorInfo {
        self.tensors[id.item].clone()
    }

    fn dtype(&self, id: TensorId) -> Option<DType> {
        self.tensors[id.item].dtype
    }

    fn import(&self, job: &Job, feeds: &[TensorId], fetches: &[TensorId]) -> Result<Imported> {
        let importer = subgraph::Importer::new(job, self.file.borrow_owner(), *self.file.borrow_dependent());
        let indices = |ids: &[TensorId]| ids.iter().map(|id| id.item as i32).collect::<Vec<_>>();
        let graph = importer.import(0, Some([indices(feeds), indices(fetches)]))?;
        Ok(Imported { graph, variables: importer.into_variables() })
    }
}
