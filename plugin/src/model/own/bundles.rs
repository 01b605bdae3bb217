//! Zip archives of several models, such as MediaPipe's `.task` files. The host keeps nothing between calls.

use wasmedge_tract_engine::{self as engine, Archive};

use crate::error::{Error, Result, error};
use crate::function::Call;
use crate::memory::{Pointer, Reply, Span};
use crate::record::Record;

pub fn list(Call { memory, vm }: &mut Call, bundle: Span, reply: Reply) -> Result<()> {
    let archive = Archive::new(memory.bytes(bundle)?).map_err(damaged)?;
    let files = archive.files().map_err(damaged)?;
    // A stray byte becomes three, and the record doubles as it grows.
    let _held = vm.budget.reserve(files.iter().map(|(name, _)| 9 * name.len() + 64).sum())?;
    let mut record = Record::default();
    record.list(files, |record, (name, size)| record.text(&String::from_utf8_lossy(name)).u64(size));
    memory.reply(reply, record.bytes())
}

pub fn read(Call { memory, vm }: &mut Call, bundle: Span, position: u32, to: Span) -> Result<()> {
    let (archive, room) = (Archive::new(memory.bytes(bundle)?).map_err(damaged)?, memory.bytes(to)?.len());
    match archive.files().map_err(damaged)?.get(position as usize) {
        Some(&(_, size)) if size == room as u64 => {}
        Some((_, size)) => return Err(error!(WrongSize, "file {position} of the bundle has {size} bytes, not {room}")),
        None => return Err(error!(InvalidArgument, "the bundle has no file {position}")),
    }
    let _held = vm.budget.reserve(room)?;
    let file = archive.read(position as usize).map_err(damaged)?;
    memory.write(Pointer(to.start), &file)
}

fn damaged(error: engine::Error) -> Error {
    let Error { kind, message } = error.into();
    Error::new(kind, format_args!("the bundle's zip archive: {message}"))
}
