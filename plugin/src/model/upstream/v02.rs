//! The functions that `wasmedge_tensorflow_interface` 0.2 imports. Handles are `i64`, and 0 is none.

use std::cell::Cell;
use std::fmt::Write;

use super::{Adapter, Contents, Family, Feed, no_result};
use crate::error::{Result, error};
use crate::function::Call;
use crate::memory::{Array, Pointer, Span};
use crate::vm::Vm;

/// From the top: the session's number plus 1 in 32 bits, then the epoch and the tensor's number plus 1 in 16 each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Handle {
    session: u32,
    tensor: Option<(u16, u16)>,
}

impl Handle {
    fn pack(self) -> u64 {
        let tensor = self.tensor.map_or(0, |(epoch, tensor)| u64::from(epoch) << 16 | (u64::from(tensor) + 1));
        (u64::from(self.session) + 1) << 32 | tensor
    }

    fn unpack(handle: u64) -> Option<Self> {
        let tensor = match handle as u32 {
            0 => None,
            low => Some(((low >> 16) as u16, (low as u16).checked_sub(1)?)),
        };
        Some(Self { session: ((handle >> 32) as u32).checked_sub(1)?, tensor })
    }
}

fn session(family: Family, vm: &mut Vm, handle: u64) -> Result<Adapter<'_>> {
    match Handle::unpack(handle) {
        Some(Handle { session, tensor: None }) => family.session(vm, session),
        None if handle == 0 => Err(error!(BadHandle, "the session is 0, as after a create_session that failed")),
        _ => Err(error!(BadHandle, "{handle:#x} is not a session")),
    }
}

pub fn create_session(family: Family, Call { memory, vm }: &mut Call, model: Span) -> Result<u64> {
    Ok(Handle { session: family.create(vm, memory.bytes(model)?)?, tensor: None }.pack())
}

pub fn delete_session(family: Family, call: &mut Call, handle: u64) -> Result<()> {
    if let Some(Handle { session, tensor: None }) = Handle::unpack(handle) {
        family.delete(call.vm, session);
    }
    Ok(())
}

pub fn run_session(family: Family, call: &mut Call, handle: u64) -> Result<()> {
    session(family, call.vm, handle)?.run()
}

pub fn append_input(
    Call { memory, vm }: &mut Call,
    handle: u64,
    node: Span,
    index: u32,
    shape: Array<2>,
    dtype: u32,
    data: Span,
) -> Result<()> {
    feed(session(Family::TensorFlow, vm, handle)?, |session| {
        with_index(memory.name(node)?, index, |name| session.feed(memory, name, Feed { shape, dtype, data }))
    })
}

pub fn append_lite_input(Call { memory, vm }: &mut Call, handle: u64, name: Span, data: Span) -> Result<()> {
    feed(session(Family::Lite, vm, handle)?, |adapter| {
        Ok(adapter.session.feed_bytes(memory.name(name)?, memory.bytes(data)?)?)
    })
}

/// The guest cannot see a feed fail, so the next run does.
fn feed(mut session: Adapter, feed: impl FnOnce(&mut Adapter) -> Result<()>) -> Result<()> {
    feed(&mut session).inspect_err(|error| {
        session.state.rejected.get_or_insert_with(|| error.clone());
    })
}

pub fn append_output(Call { memory, vm }: &mut Call, handle: u64, node: Span, index: u32) -> Result<()> {
    let mut session = session(Family::TensorFlow, vm, handle)?;
    with_index(memory.name(node)?, index, |name| session.fetch(name))
}

pub fn clear_input(call: &mut Call, handle: u64) -> Result<()> {
    clear(call.vm, handle, |session| session.clear_feeds())
}

pub fn clear_output(call: &mut Call, handle: u64) -> Result<()> {
    clear(call.vm, handle, |session| session.clear_fetches())
}

/// Version 0.2.1 of upstream's crate clears a session after deleting it, so a stale handle is not worth a line.
fn clear(vm: &mut Vm, handle: u64, clear: impl FnOnce(&mut Adapter)) -> Result<()> {
    if let Ok(mut session) = session(Family::TensorFlow, vm, handle) {
        clear(&mut session);
    }
    Ok(())
}

pub fn get_output_tensor(Call { memory, vm }: &mut Call, handle: u64, node: Span, index: u32) -> Result<u64> {
    let session = session(Family::TensorFlow, vm, handle)?;
    let tensor = with_index(memory.name(node)?, index, |name| session.tensor(name))?;
    session.contents(tensor)?.ok_or_else(no_result)?;
    tensor_handle(handle, &session, tensor)
}

pub fn get_lite_output_tensor(Call { memory, vm }: &mut Call, handle: u64, name: Span) -> Result<u64> {
    let session = session(Family::Lite, vm, handle)?;
    tensor_handle(handle, &session, session.tensor(memory.name(name)?)?)
}

fn tensor_handle(session_handle: u64, session: &Adapter, tensor: u32) -> Result<u64> {
    let tensor = u16::try_from(tensor).ok().filter(|&tensor| tensor < u16::MAX);
    let handle = Handle::unpack(session_handle).zip(tensor);
    let handle = handle.map(|(handle, tensor)| Handle { tensor: Some((session.state.epoch, tensor)), ..handle });
    handle.map(Handle::pack).ok_or_else(|| error!(Limit, "only a model's first {} outputs have handles", u16::MAX))
}

pub fn get_tensor_len(family: Family, call: &mut Call, handle: u64) -> Result<u64> {
    with_contents(family, call.vm, handle, |contents| contents.guest_len().map(u64::from))
}

pub fn get_tensor_data(family: Family, Call { memory, vm }: &mut Call, handle: u64, to: Pointer) -> Result<()> {
    with_contents(family, vm, handle, |contents| {
        contents.copy_to(memory.bytes_mut(to.span(contents.len())?)?);
        Ok(())
    })
}

/// Handle 0 is an empty tensor: upstream's crate passes it on after a failure that has been logged already.
fn with_contents<T: Default>(
    family: Family,
    vm: &mut Vm,
    handle: u64,
    read: impl FnOnce(Contents) -> Result<T>,
) -> Result<T> {
    if handle == 0 {
        return Ok(T::default());
    }
    let Some(Handle { session, tensor: Some((epoch, tensor)) }) = Handle::unpack(handle) else {
        return Err(error!(BadHandle, "{handle:#x} is not a tensor"));
    };
    let session = family.session(vm, session)?;
    if epoch != session.state.epoch {
        return Err(error!(BadHandle, "tensor {handle:#x} is from before the last run_session or clear_output"));
    }
    read(session.contents(tensor.into())?.ok_or_else(no_result)?)
}

/// Calls `work` with the name `node:index`.
fn with_index<T>(node: &str, index: u32, work: impl FnOnce(&str) -> T) -> T {
    thread_local!(static NAME: Cell<String> = const { Cell::new(String::new()) });
    let mut name = NAME.take();
    name.clear();
    let _ = write!(name, "{node}:{index}");
    let result = work(&name);
    NAME.set(name);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_is_never_0_and_survives_packing() {
        for session in [0, 7, u32::MAX - 1] {
            for tensor in [None, Some((0, 0)), Some((u16::MAX, u16::MAX - 1))] {
                let handle = Handle { session, tensor };
                assert_eq!(Handle::unpack(handle.pack()), Some(handle));
            }
        }
        assert_eq!([0, 1, 1 << 32 | 1 << 16].map(Handle::unpack), [None; 3]);
    }
}
