//! The functions that `wasmedge_tensorflow_interface` 0.2 imports. Handles are `i64`, and 0 is none.

use std::cell::Cell;
use std::fmt::Write;

use super::{Adapter, Contents, Family, Feed, no_result};
use crate::error::{Result, error};
use crate::function::{Call, Function, Returns, ValueType};
use crate::memory::{Array, Pointer, Span};
use crate::vm::Vm;

const HANDLE: Returns = Returns::Value(ValueType::I64);
const LENGTH: Returns = Returns::Value(ValueType::I32);

pub fn functions(family: Family) -> Vec<Function> {
    let (prefix, mut functions) = match family {
        Family::TensorFlow => ("wasmedge_tensorflow_", tensorflow_functions()),
        Family::Lite => ("wasmedge_tensorflowlite_", lite_functions()),
    };
    functions.extend([
        Function::new("create_session", HANDLE, move |Call { memory, vm }: &mut Call, model: Span| {
            Ok(Handle { session: family.create(vm, memory.bytes(model)?)?, tensor: None }.pack())
        }),
        Function::new("delete_session", Returns::Nothing, move |call: &mut Call, handle: u64| {
            if let Some(Handle { session, tensor: None }) = Handle::unpack(handle) {
                family.delete(call.vm, session);
            }
            Ok(())
        }),
        Function::new("run_session", Returns::FLAG, move |call: &mut Call, handle: u64| {
            session(family, call.vm, handle)?.run()
        }),
        Function::new("get_tensor_len", LENGTH, move |call: &mut Call, handle: u64| {
            with_contents(family, call.vm, handle, |contents| contents.guest_len().map(u64::from))
        }),
        Function::new(
            "get_tensor_data",
            Returns::Nothing,
            move |Call { memory, vm }: &mut Call, handle: u64, to: Pointer| {
                with_contents(family, vm, handle, |contents| {
                    contents.copy_to(memory.bytes_mut(to.span(contents.len())?)?);
                    Ok(())
                })
            },
        ),
    ]);
    functions.iter_mut().for_each(|function| function.name.insert_str(0, prefix));
    functions
}

fn tensorflow_functions() -> Vec<Function> {
    vec![
        Function::new("append_input", Returns::Nothing, append_input),
        Function::new("append_output", Returns::Nothing, append_output),
        Function::new("get_output_tensor", HANDLE, get_output_tensor),
        Function::new("clear_input", Returns::Nothing, |call: &mut Call, handle: u64| {
            clear(call.vm, handle, |session| session.clear_feeds())
        }),
        Function::new("clear_output", Returns::Nothing, |call: &mut Call, handle: u64| {
            clear(call.vm, handle, |session| session.clear_fetches())
        }),
    ]
}

fn lite_functions() -> Vec<Function> {
    vec![
        Function::new("append_input", Returns::Nothing, append_lite_input),
        Function::new("get_output_tensor", HANDLE, get_lite_output_tensor),
    ]
}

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

fn append_input(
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

fn append_lite_input(Call { memory, vm }: &mut Call, handle: u64, name: Span, data: Span) -> Result<()> {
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

fn append_output(Call { memory, vm }: &mut Call, handle: u64, node: Span, index: u32) -> Result<()> {
    let mut session = session(Family::TensorFlow, vm, handle)?;
    with_index(memory.name(node)?, index, |name| session.fetch(name))
}

/// Version 0.2.1 of upstream's crate clears a session after deleting it, so a stale handle is not worth a line.
fn clear(vm: &mut Vm, handle: u64, clear: impl FnOnce(&mut Adapter)) -> Result<()> {
    if let Ok(mut session) = session(Family::TensorFlow, vm, handle) {
        clear(&mut session);
    }
    Ok(())
}

fn get_output_tensor(Call { memory, vm }: &mut Call, handle: u64, node: Span, index: u32) -> Result<u64> {
    let session = session(Family::TensorFlow, vm, handle)?;
    let tensor = with_index(memory.name(node)?, index, |name| session.tensor(name))?;
    session.contents(tensor)?.ok_or_else(no_result)?;
    tensor_handle(handle, &session, tensor)
}

fn get_lite_output_tensor(Call { memory, vm }: &mut Call, handle: u64, name: Span) -> Result<u64> {
    let session = session(Family::Lite, vm, handle)?;
    tensor_handle(handle, &session, session.tensor(memory.name(name)?)?)
}

fn tensor_handle(session_handle: u64, session: &Adapter, tensor: u32) -> Result<u64> {
    let tensor = u16::try_from(tensor).ok().filter(|&tensor| tensor < u16::MAX);
    let handle = Handle::unpack(session_handle).zip(tensor);
    let handle = handle.map(|(handle, tensor)| Handle { tensor: Some((session.state.epoch, tensor)), ..handle });
    handle.map(Handle::pack).ok_or_else(|| error!(Limit, "only a model's first {} outputs have handles", u16::MAX))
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
