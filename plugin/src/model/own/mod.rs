//! Our own functions, `tract_*`. Each returns a status, and takes a session of any format.

mod describe;
mod label_file;
mod labels;
mod load;
mod outputs;
mod run;
mod stream;
mod upload;
mod values;

pub use upload::Upload;

use crate::error::Result;
use crate::function::{Call, Function, Handler, Returns};
use crate::memory::Reply;
use crate::record::Record;

/// In place of a type: a tensor's bytes, whatever its type.
const RAW: u32 = 0;

pub fn functions() -> Vec<Function> {
    fn function<P>(name: &str, handler: impl Handler<P>) -> Function {
        Function::new(name, Returns::STATUS, handler)
    }
    vec![
        function("tract_last_error", last_error),
        function("tract_detect_format", load::detect_format),
        function("tract_upload_create", load::upload_create),
        function("tract_upload_append", load::upload_append),
        function("tract_upload_describe", load::upload_describe),
        function("tract_upload_delete", load::upload_delete),
        function("tract_session_create", load::session_create),
        function("tract_session_delete", load::session_delete),
        function("tract_session_describe", describe::session),
        function("tract_session_statistics", describe::statistics),
        function("tract_session_clear", run::clear),
        function("tract_tensor_describe", describe::tensor),
        function("tract_feed", run::feed),
        function("tract_fetch", run::fetch),
        function("tract_run", run::run),
        function("tract_start", run::start),
        function("tract_poll", run::poll),
        function("tract_wait", run::wait),
        function("tract_output_shape", outputs::shape),
        function("tract_output_read", outputs::read),
        function("tract_output_labels", labels::of_output),
        function("tract_parse_labels", labels::parse),
        function("tract_output_top_k", outputs::top_k),
        function("tract_output_arg_max", outputs::arg_max),
        function("tract_stream_create", stream::create),
        function("tract_stream_delete", stream::delete),
        function("tract_stream_describe", stream::describe),
        function("tract_stream_push", stream::push),
        function("tract_stream_next", stream::next),
        function("tract_stream_flush", stream::flush),
        function("tract_stream_reset", stream::reset),
    ]
}

fn last_error(Call { memory, vm }: &mut Call, reply: Reply) -> Result<()> {
    let (status, message) = vm.last_error.as_ref().map_or((0, ""), |error| (error.kind as u32, &error.message));
    memory.reply(reply, Record::default().u32(status).text(message).bytes())
}
