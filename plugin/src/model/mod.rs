//! The import modules `wasmedge_tensorflow` and `wasmedge_tensorflowlite`.

use crate::error::Result;
use crate::function::{Call, Function, Returns};
use crate::memory::Reply;
use crate::record::Record;

pub fn functions() -> Vec<Function> {
    vec![Function::new("tract_last_error", Returns::STATUS, last_error)]
}

fn last_error(Call { memory, vm }: &mut Call, reply: Reply) -> Result<()> {
    let (status, message) = vm.last_error.as_ref().map_or((0, ""), |error| (error.kind as u32, &error.message));
    memory.reply(reply, Record::default().u32(status).text(message).bytes())
}
