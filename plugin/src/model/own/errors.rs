//! The latest failure.

use crate::error::Result;
use crate::function::Call;
use crate::log::Level;
use crate::memory::Reply;
use crate::record::Record;

pub fn last(Call { memory, vm }: &mut Call, reply: Reply) -> Result<()> {
    let error = vm.last_failure.as_ref().map(|failure| &failure.error);
    let (status, message) = error.map_or((0, ""), |error| (error.kind as u32, &error.message));
    memory.reply(reply, Record::default().u32(status).text(message).bytes())
}

pub fn log_last(call: &mut Call) -> Result<()> {
    if let Some(failure) = &mut call.vm.last_failure {
        failure.log(Level::Error);
    }
    Ok(())
}
