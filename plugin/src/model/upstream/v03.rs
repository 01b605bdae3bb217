//! The functions that `wasmedge_tensorflow_interface` 0.3 imports. Each returns an errno.

use super::{Family, Feed, no_result, saved_model};
use crate::error::{Kind, Result, error};
use crate::function::{Call, Errno};
use crate::memory::{Array, Pointer, Span};
use crate::model::{GuestSession, engine};
use crate::settings::settings;

// Upstream's crate has undefined behaviour on a code above 5.
const INVALID_ARGUMENT: u32 = 1;
const MISSING_MEMORY: u32 = 3;
const BUSY: u32 = 4;

/// Upstream says "busy" wherever TensorFlow itself fails, so which failures those are depends on the function.
fn errno(kind: Kind, is_busy: bool) -> u32 {
    match kind {
        Kind::BadHandle => INVALID_ARGUMENT,
        Kind::BadPointer => MISSING_MEMORY,
        _ if is_busy => BUSY,
        _ => INVALID_ARGUMENT,
    }
}

pub const ERRNO: Errno = |kind| errno(kind, false);
pub const RUN_ERRNO: Errno = |kind| errno(kind, true);
pub const FEED_ERRNO: Errno = |kind| errno(kind, matches!(kind, Kind::WrongSize | Kind::WrongType | Kind::Limit));
pub const LITE_CREATE_ERRNO: Errno = |kind| errno(kind, kind != Kind::BadModel);

pub fn create_session(family: Family, Call { memory, vm }: &mut Call, model: Span, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    let session = family.create(vm, memory.bytes(model)?)?;
    memory.write_u32(out, session)
}

pub fn create_session_saved_model(
    Call { memory, vm }: &mut Call,
    path: Span,
    tags: Array<2>,
    out: Pointer,
) -> Result<()> {
    memory.check_u32(out)?;
    let (path, tags) = (memory.name(path)?, memory.names(tags)?);
    let session = GuestSession::open(vm, |vm| {
        let upload = saved_model::read(path.as_ref(), &settings().model_dirs, &vm.budget)?;
        Ok(engine().load_saved_model(upload.files(), &tags, &vm.budget)?)
    })?;
    memory.write_u32(out, session)
}

pub fn delete_session(family: Family, call: &mut Call, session: u32) -> Result<()> {
    family.delete(call.vm, session);
    Ok(())
}

pub fn append_input(
    Call { memory, vm }: &mut Call,
    session: u32,
    name: Span,
    shape: Array<2>,
    dtype: u32,
    data: Span,
) -> Result<()> {
    Family::TensorFlow.session(vm, session)?.feed(memory, memory.name(name)?, Feed { shape, dtype, data })
}

pub fn append_lite_input(Call { memory, vm }: &mut Call, session: u32, name: Span, data: Span) -> Result<()> {
    Ok(Family::Lite.session(vm, session)?.session.feed_bytes(memory.name(name)?, memory.bytes(data)?)?)
}

pub fn append_output(Call { memory, vm }: &mut Call, session: u32, name: Span) -> Result<()> {
    Family::TensorFlow.session(vm, session)?.fetch(memory.name(name)?)
}

pub fn clear_input(call: &mut Call, session: u32) -> Result<()> {
    Family::TensorFlow.session(call.vm, session).map(|mut session| session.clear_feeds())
}

pub fn clear_output(call: &mut Call, session: u32) -> Result<()> {
    Family::TensorFlow.session(call.vm, session).map(|mut session| session.clear_fetches())
}

pub fn run_session(family: Family, call: &mut Call, session: u32) -> Result<()> {
    family.session(call.vm, session)?.run()
}

pub fn get_output_tensor(family: Family, call: &mut Call, session: u32, name: Span, out: Pointer) -> Result<()> {
    let session = family.session(call.vm, session)?;
    call.memory.check_u32(out)?;
    let tensor = session.tensor(call.memory.name(name)?)?;
    call.memory.write_u32(out, tensor)
}

pub fn get_tensor_len(family: Family, call: &mut Call, session: u32, tensor: u32, out: Pointer) -> Result<()> {
    let session = family.session(call.vm, session)?;
    call.memory.check_u32(out)?;
    call.memory.write_u32(out, session.contents(tensor)?.map_or(Ok(0), |contents| contents.guest_len())?)
}

pub fn get_tensor_data(
    family: Family,
    Call { memory, vm }: &mut Call,
    session: u32,
    tensor: u32,
    to: Span,
    out: Pointer,
) -> Result<()> {
    let session = family.session(vm, session)?;
    memory.check_u32(out)?;
    let buffer = memory.bytes_mut(to)?;
    let contents = session.contents(tensor)?.ok_or_else(no_result)?;
    // Upstream's TensorFlow module cuts a tensor short and calls that success.
    if family == Family::Lite && buffer.len() < contents.len() {
        return Err(error!(WrongSize, "the tensor has {} bytes, and the buffer room for {}", contents.len(), to.len));
    }
    let written = contents.copy_to(buffer);
    memory.write_u32(out, written as u32)
}
