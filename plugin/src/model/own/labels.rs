//! Labels for a guest. An interpreted one would take longer to split a file than the model takes to run.

use wasmedge_tract_engine::Metadata;

use super::label_file;
use crate::error::Result;
use crate::function::Call;
use crate::memory::{Reply, Span};
use crate::record::Record;

pub fn parse(Call { memory, .. }: &mut Call, file: Span, reply: Reply) -> Result<()> {
    let record = record(memory.bytes(file)?)?;
    memory.reply(reply, record.bytes())
}

pub fn of_output(Call { memory, vm }: &mut Call, session: u32, name: Span, reply: Reply) -> Result<()> {
    let (session, name) = (&*vm.session(session)?, memory.name(name)?);
    let entry = session.entry();
    let file = match entry.output_index(name) {
        Some(output) => Metadata::of_entry(session.model(), entry)?.labels(output)?,
        None => entry.tensor(name).map(|_| None)?,
    };
    memory.reply(reply, record(file.unwrap_or_default().as_bytes())?.bytes())
}

/// Where each label ends, and then all of them joined, so that a guest finds one without reading the others.
fn record(file: &[u8]) -> Result<Record> {
    let (labels, mut record, mut end) = (label_file::read(file)?, Record::default(), 0);
    record.list(&labels, |record, label| {
        end += label.len() as u32;
        record.u32(end)
    });
    record.text(&labels.concat());
    Ok(record)
}
