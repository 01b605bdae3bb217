//! TensorFlow Lite files.

mod align;
mod arrays;
mod blocks;
mod constants;
mod control;
mod custom;
mod entry_points;
pub(crate) mod flat;
mod flex;
mod layers;
mod math;
mod names;
mod nibbles;
mod operator;
mod recurrent;
mod registry;
mod sparse;
mod spec;
mod subgraph;
mod variables;

pub(super) use registry::operators;
use tract_tflite::tflite as schema;

use super::{EntryPoint, Imported, Interface, Job, Role, Source, TensorId, unknown_tensor};
use crate::budget::Reservation;
use crate::error::{Result, ensure, error};
use crate::info::TensorInfo;
use crate::tensor::{Arena, DType, Tensor};
use entry_points::Tensors;
use variables::Variables;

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
    tensors: Tensors,
    variables: Variables,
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
    let file = Verified::try_new(align::realign(file, arena)?, verify)?;
    let (model, mut memory) = (*file.borrow_dependent(), arena.reserve(0)?);
    let mut interface = Interface { file_bytes: file.borrow_owner().len(), ..Interface::default() };
    let tensors = entry_points::read(model, &mut interface, &mut memory)?;
    let variables = Variables::of(model, &mut memory)?;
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
    Ok(LiteFile { file, interface, tensors, variables, _memory: memory })
}

impl Source for LiteFile {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn file(&self) -> Option<&[u8]> {
        Some(self.file.borrow_owner().bytes())
    }

    fn find(&self, entry: &EntryPoint, name: &str, role: Role) -> Result<TensorId> {
        let (what, offered) = if role == Role::Feed { ("input", &entry.inputs) } else { ("output", &entry.outputs) };
        let inner = || (role == Role::Fetch).then(|| self.tensors.find(entry.subgraph, name)).flatten();
        let found = entry.names[role as usize].get(name).copied().or_else(inner);
        found.ok_or_else(|| unknown_tensor(name, what, offered.iter().map(|tensor| tensor.name.as_str())))
    }

    fn describe(&self, id: TensorId) -> TensorInfo {
        self.tensors.get(id).clone()
    }

    fn dtype(&self, id: TensorId) -> Option<DType> {
        self.tensors.get(id).dtype
    }

    fn import(&self, job: &Job, entry: &EntryPoint, feeds: &[TensorId], fetches: &[TensorId]) -> Result<Imported> {
        let importer = subgraph::Importer::new(job, self)?;
        let indices = |ids: &[TensorId]| ids.iter().map(|id| id.output as i32).collect::<Vec<_>>();
        let graph = importer.import(entry.subgraph as i32, Some([indices(feeds), indices(fetches)]))?;
        Ok(Imported { graph, variables: importer.into_variables() })
    }
}
