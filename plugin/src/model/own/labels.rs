//! Labels for a guest. An interpreted one would take longer to split a file than the model takes to run.

use wasmedge_tract_engine::{Budget, Metadata};
use wasmedge_tract_text::{self as text, Labels};

use crate::error::{Error, Kind, Result};
use crate::function::Call;
use crate::memory::{Reply, Span};
use crate::record::Record;

pub fn parse(Call { memory, vm }: &mut Call, file: Span, reply: Reply) -> Result<()> {
    let record = record(memory.bytes(file)?, &vm.budget)?;
    memory.reply(reply, record.bytes())
}

pub fn of_output(Call { memory, vm }: &mut Call, session: u32, name: Span, reply: Reply) -> Result<()> {
    let budget = vm.budget.clone();
    let (session, name) = (&*vm.session(session)?, memory.name(name)?);
    let entry = session.entry();
    let file = match entry.output_index(name) {
        Some(output) => {
            let metadata = Metadata::of_entry(session.model(), entry)?;
            metadata.labels(output)?.map_or_else(|| export_settings(&metadata, &budget), |file| Ok(Some(file)))?
        }
        None => entry.tensor(name).map(|_| None)?,
    };
    memory.reply(reply, record(&file.unwrap_or_default(), &vm.budget)?.bytes())
}

/// The settings of an Ultralytics export, which name its classes. Others may pack a file of the same name, but every
/// such export states its `stride`.
pub fn export_settings(metadata: &Metadata, budget: &Budget) -> Result<Option<Vec<u8>>> {
    let Ok(Some(file)) = metadata.export_settings() else { return Ok(None) };
    Ok((!setting(&file, "stride", budget)?.is_empty()).then_some(file))
}

/// There is none in a file that cannot be parsed.
pub fn setting(file: &[u8], key: &str, budget: &Budget) -> Result<Vec<String>> {
    let mut held = budget.reserve(0)?;
    let mut reserve = |bytes| held.grow(bytes).map_err(|error| text::Error::Limit(Error::from(error).message));
    match text::setting(file, key, &mut reserve) {
        Err(error @ text::Error::Limit(_)) => Err(Error::new(Kind::Limit, error)),
        values => Ok(values.unwrap_or_default()),
    }
}

/// Where each label ends, and then all of them joined, so that a guest finds one without reading the others.
fn record(file: &[u8], budget: &Budget) -> Result<Record> {
    let mut held = budget.reserve(0)?;
    let mut reserve = |bytes| held.grow(bytes).map_err(|error| text::Error::Limit(Error::from(error).message));
    let labels = Labels::read(file, &mut reserve)?;
    // The joined text and the record, each of which doubles as it grows.
    held.grow(4 * labels.iter().map(|label| label.len() + size_of::<u32>()).sum::<usize>())?;
    let (mut record, mut end) = (Record::default(), 0);
    record.list(labels.iter(), |record, label| {
        end += label.len() as u32;
        record.u32(end)
    });
    record.text(&labels.iter().collect::<String>());
    Ok(record)
}
