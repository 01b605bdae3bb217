//! Feeding and running, here or in the background. No address of the guest's is kept beyond a call.

use wasmedge_tract_engine::{Session, TensorInfo};

use super::{RAW, outputs};
use crate::error::{Result, error};
use crate::function::Call;
use crate::memory::{Array, Memory, Pointer, Span};
use crate::model::shape::{Shape, declared, dtype};

/// In place of a rank: the shape that the input has now.
const SAME_SHAPE: u32 = u32::MAX;

/// Records may all name one large buffer, and a host cannot interrupt a guest while it is in a call.
const MAX_BUFFERS: usize = 4096;
const MAX_BUFFER_BYTES: u64 = 4 << 30;

const CLEAR_INPUTS: u32 = 1;
const CLEAR_OUTPUTS: u32 = 2;
const CLEAR_STATE: u32 = 4;

/// Each record is a tensor's name (address, length), a type, and a buffer (address, length).
type Buffers = Array<5>;

pub fn select(Call { memory, vm }: &mut Call, session: u32, key: Span) -> Result<()> {
    Ok(vm.session(session)?.select(memory.name(key)?)?)
}

pub fn feed(
    Call { memory, vm }: &mut Call,
    session: u32,
    name: Span,
    code: u32,
    shape: Array<1>,
    data: Span,
) -> Result<()> {
    let (session, name, data) = (vm.session(session)?, memory.name(name)?, memory.bytes(data)?);
    if shape.count == SAME_SHAPE {
        return feed_same_shape(session, name, code, data);
    }
    let (shape, dtype) = (Shape::new(memory.records(shape)?.map(|[size]| size))?, dtype(code)?);
    // The engine lets TensorFlow feeds be too long, for upstream's sake.
    let needed = shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size));
    if let Some(needed) = needed.filter(|&needed| needed < data.len()) {
        let (shape, given) = (&*shape, data.len());
        return Err(error!(WrongSize, "input {name:?} of {dtype}{shape:?} takes {needed} bytes, not {given}"));
    }
    Ok(session.feed(name, dtype, &shape, data)?)
}

fn feed_same_shape(session: &mut Session, name: &str, code: u32, data: &[u8]) -> Result<()> {
    let given = (code != RAW).then(|| dtype(code)).transpose()?;
    let last = session.input(name);
    if last.is_some_and(|last| last.bytes().len() == data.len() && given.is_none_or(|given| given == last.dtype())) {
        return Ok(session.feed_bytes(name, data)?);
    }
    let Ok(info) = declared(session.entry(), name) else {
        // That words the error for an input, with the names that exist.
        return Ok(session.feed_bytes(name, data)?);
    };
    let dtype = given.or(info.dtype).ok_or_else(|| error!(WrongType, "the model states no type for {name:?}"))?;
    if let Some(expected) = info.dtype.filter(|&expected| expected != dtype) {
        return Err(error!(WrongType, "input {name:?} takes {expected}, not {dtype}"));
    }
    let shape = complete(&info, data.len() / dtype.size()).or_else(|| Some(last?.shape().to_vec()));
    let shape = shape
        .ok_or_else(|| error!(WrongSize, "the model leaves the shape of {name:?} open, so a feed must give it"))?;
    let needed = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
    if needed != data.len() {
        return Err(error!(WrongSize, "input {name:?} of {dtype}{shape:?} takes {needed} bytes, not {}", data.len()));
    }
    Ok(session.feed(name, dtype, &shape, data)?)
}

/// The stated shape, with at most one open size, which is chosen to make `count` elements.
fn complete(info: &TensorInfo, count: usize) -> Option<Vec<usize>> {
    let shape = info.shape.as_ref().filter(|shape| shape.iter().filter(|size| size.is_none()).count() <= 1)?;
    let known = shape.iter().flatten().try_fold(1usize, |product, &size| product.checked_mul(size))?;
    Some(shape.iter().map(|size| size.unwrap_or(count.checked_div(known).unwrap_or(0).max(count.min(1)))).collect())
}

pub fn feed_back(Call { memory, vm }: &mut Call, session: u32, output: Span, input: Span) -> Result<()> {
    Ok(vm.session(session)?.feed_back(memory.name(output)?, memory.name(input)?)?)
}

pub fn fetch(Call { memory, vm }: &mut Call, session: u32, name: Span) -> Result<()> {
    Ok(vm.session(session)?.fetch(memory.name(name)?)?)
}

pub fn clear(call: &mut Call, session: u32, what: u32) -> Result<()> {
    let session = call.vm.session(session)?;
    if what & !(CLEAR_INPUTS | CLEAR_OUTPUTS | CLEAR_STATE) != 0 {
        return Err(error!(InvalidArgument, "{what:#x} names something that a session does not have"));
    }
    if what & CLEAR_INPUTS != 0 {
        session.clear_feeds();
    }
    if what & CLEAR_OUTPUTS != 0 {
        session.clear_fetches();
    }
    if what & CLEAR_STATE != 0 {
        session.reset_state();
    }
    Ok(())
}

pub fn run(Call { memory, vm }: &mut Call, session: u32, inputs: Buffers, outputs: Buffers) -> Result<()> {
    let session = vm.sessions.get_mut(session)?;
    check_buffers(memory, outputs)?;
    copy_in(memory, session.idle()?, inputs)?;
    session.run()?;
    copy_out(memory, session.idle()?, outputs)
}

pub fn start(Call { memory, vm }: &mut Call, session: u32, inputs: Buffers) -> Result<()> {
    let session = vm.sessions.get_mut(session)?;
    copy_in(memory, session.idle()?, inputs)?;
    session.start(&vm.background_runs)
}

pub fn poll(Call { memory, vm }: &mut Call, session: u32, out: Pointer) -> Result<()> {
    memory.write_u32(out, vm.sessions.get_mut(session)?.is_finished()?.into())
}

pub fn wait(Call { memory, vm }: &mut Call, session: u32, outputs: Buffers) -> Result<()> {
    let session = vm.sessions.get_mut(session)?;
    check_buffers(memory, outputs)?;
    session.wait()?;
    copy_out(memory, session.idle()?, outputs)
}

struct Buffer {
    name: Span,
    code: u32,
    data: Span,
}

impl Buffer {
    /// Adds its size to the `total` of its list.
    fn check(&self, memory: &Memory, total: &mut u64) -> Result<()> {
        memory.name(self.name)?;
        *total += memory.bytes(self.data)?.len() as u64;
        if *total > MAX_BUFFER_BYTES {
            return Err(error!(InvalidArgument, "a list of buffers may hold at most {MAX_BUFFER_BYTES} bytes in all"));
        }
        Ok(())
    }
}

fn buffers(memory: &Memory, buffers: Buffers) -> Result<impl Iterator<Item = Buffer>> {
    let buffer = |[name, name_len, code, start, len]: [u32; 5]| Buffer {
        name: Span { start: name, len: name_len },
        code,
        data: Span { start, len },
    };
    let records = memory.records(buffers)?;
    if records.len() > MAX_BUFFERS {
        return Err(error!(
            InvalidArgument,
            "a call has {} buffers, and may have at most {MAX_BUFFERS}",
            records.len()
        ));
    }
    Ok(records.map(buffer))
}

/// Finds a bad address before a run has changed the session's state.
fn check_buffers(memory: &Memory, records: Buffers) -> Result<()> {
    let mut total = 0;
    buffers(memory, records)?.try_for_each(|buffer| buffer.check(memory, &mut total))
}

fn copy_in(memory: &Memory, session: &mut Session, inputs: Buffers) -> Result<()> {
    check_buffers(memory, inputs)?;
    buffers(memory, inputs)?
        .try_for_each(|input| feed_same_shape(session, memory.name(input.name)?, input.code, memory.bytes(input.data)?))
}

fn copy_out(memory: &mut Memory, session: &Session, outputs: Buffers) -> Result<()> {
    let mut total = 0;
    // Each record is read afresh, because the guest may have laid an earlier buffer over it.
    for index in 0..outputs.count as usize {
        let Some(buffer) = buffers(memory, outputs)?.nth(index) else { break };
        buffer.check(memory, &mut total)?;
        outputs::copy(memory, session, buffer.name, buffer.code, buffer.data)?;
    }
    Ok(())
}
