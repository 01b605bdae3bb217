//! The functions of upstream's plugins. This file has what their two generations share.

mod saved_model;
pub mod v02;
pub mod v03;

use wasmedge_tract_engine::{Budget, DType, Format, Reservation, Session};

use super::shape::{Shape, dtype};
use super::{GuestSession, engine};
use crate::error::{Error, Result, error};
use crate::memory::{Array, Memory, Pointer, Span};
use crate::vm::Vm;

/// A 0.2 tensor handle has 16 bits for the fetch.
const MAX_FETCHES: usize = u16::MAX as usize;
/// TensorFlow's number for the type.
const STRING: u32 = 7;
/// How many tensors a message lists.
const MAX_LISTED: u32 = 64;

/// Which of the two modules a function or a session belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    TensorFlow,
    Lite,
}

/// What upstream's functions know of a session beyond what the engine does.
pub struct State {
    family: Family,
    /// The canonical names of a TensorFlow session's fetches. A tensor's number is its place here.
    fetches: Vec<(String, Reservation)>,
    budget: Budget,
    /// Counts the runs and clears that end the life of a 0.2 tensor handle.
    epoch: u16,
    /// Why a 0.2 feed failed, which its function could not say.
    rejected: Option<Error>,
    /// Whether the latest run was one of upstream's and failed, which the engine may not have seen.
    pub(super) has_failed: bool,
}

impl State {
    pub fn new(format: Format, budget: Budget) -> Self {
        let family = if format == Format::TensorFlowLite { Family::Lite } else { Family::TensorFlow };
        Self { family, fetches: Vec::new(), budget, epoch: 0, rejected: None, has_failed: false }
    }
}

impl Family {
    fn create(self, vm: &mut Vm, model: &[u8]) -> Result<u32> {
        let format = if self == Self::Lite { Format::TensorFlowLite } else { Format::GraphDef };
        GuestSession::open(vm, |vm| Ok(engine().load(model, format, &vm.budget)?))
    }

    /// A handle that names nothing here is no error: upstream's guests delete twice.
    fn delete(self, vm: &mut Vm, handle: u32) {
        if self.find(vm, handle).is_ok() {
            drop(vm.sessions.remove(handle));
        }
    }

    fn find(self, vm: &mut Vm, handle: u32) -> Result<&mut GuestSession> {
        match vm.sessions.get_mut(handle)? {
            session if session.upstream.family == self => Ok(session),
            _ => Err(error!(BadHandle, "session {handle} belongs to the other import module")),
        }
    }

    fn session(self, vm: &mut Vm, handle: u32) -> Result<Adapter<'_>> {
        self.find(vm, handle)?.parts().map(|(session, state)| Adapter { session, state })
    }
}

/// A TensorFlow feed, as both generations pass it. Each size in the shape is an `i64`.
#[derive(Clone, Copy)]
struct Feed {
    shape: Array<2>,
    dtype: u32,
    data: Span,
}

/// An output's bytes.
enum Contents<'a> {
    Bytes(&'a [u8]),
    /// Upstream's TensorFlow Lite outputs exist before the first run, and guests size their buffers by them.
    Zeros(usize),
}

impl Contents<'_> {
    fn len(&self) -> usize {
        match *self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Zeros(len) => len,
        }
    }

    fn guest_len(&self) -> Result<u32> {
        Pointer(0).span(self.len()).map(|span| span.len)
    }

    /// Copies as much as fits, and returns how much that was.
    fn copy_to(&self, buffer: &mut [u8]) -> usize {
        let len = self.len().min(buffer.len());
        match self {
            Self::Bytes(bytes) => buffer[..len].copy_from_slice(&bytes[..len]),
            Self::Zeros(_) => buffer[..len].fill(0),
        }
        len
    }
}

/// A session, with the behaviour that upstream gives it.
struct Adapter<'a> {
    session: &'a mut Session,
    state: &'a mut State,
}

impl Adapter<'_> {
    fn feed(&mut self, memory: &Memory, name: &str, feed: Feed) -> Result<()> {
        let (sizes, data) = (memory.records(feed.shape)?, memory.bytes(feed.data)?);
        let shape = Shape::new(sizes.map(|[low, high]| i64::from(high) << 32 | i64::from(low)))?;
        if feed.dtype == STRING && shape.iter().all(|&size| size == 1) {
            // The data is the one string, which the engine takes as bytes along one more axis.
            return Ok(self.session.feed(name, DType::U8, &[&shape, &[data.len()][..]].concat(), data)?);
        }
        Ok(self.session.feed(name, dtype(feed.dtype)?, &shape, data)?)
    }

    fn fetch(&mut self, name: &str) -> Result<()> {
        if self.find_fetch(name)?.is_none() {
            if self.state.fetches.len() == MAX_FETCHES {
                return Err(error!(Limit, "a session may fetch at most {MAX_FETCHES} tensors"));
            }
            let canonical = self.session.entry().tensor(name)?.name;
            let memory = self.state.budget.reserve(size_of::<(String, Reservation)>() + canonical.capacity())?;
            self.state.fetches.push((canonical, memory));
        }
        Ok(self.session.fetch(name)?)
    }

    fn find_fetch(&self, name: &str) -> Result<Option<usize>> {
        let position =
            |name: &str| self.state.fetches.iter().position(|(fetch, _)| without_zero(fetch) == without_zero(name));
        // Describing a tensor allocates, so it is left for aliases.
        position(name).map_or_else(|| Ok(position(&self.session.entry().tensor(name)?.name)), |found| Ok(Some(found)))
    }

    fn clear_feeds(&mut self) {
        self.state.rejected = None;
        self.session.clear_feeds();
    }

    fn clear_fetches(&mut self) {
        self.state.fetches.clear();
        self.state.epoch = self.state.epoch.wrapping_add(1);
        self.session.clear_fetches();
    }

    fn run(&mut self) -> Result<()> {
        if self.state.family == Family::TensorFlow {
            self.state.epoch = self.state.epoch.wrapping_add(1);
        }
        self.state.has_failed = true;
        if let Some(cause) = self.state.rejected.take() {
            return Err(Error::new(cause.kind, format_args!("an input was rejected: {cause}")));
        }
        self.session.run()?;
        self.state.has_failed = false;
        Ok(())
    }

    /// The number of a TensorFlow Lite output, or of a TensorFlow fetch.
    fn tensor(&self, name: &str) -> Result<u32> {
        let (found, what) = match self.state.family {
            Family::Lite => (self.session.entry().output_index(name), "the model's outputs"),
            Family::TensorFlow => (self.find_fetch(name)?, "the tensors given to append_output"),
        };
        found.map(|index| index as u32).ok_or_else(|| {
            let names: Vec<_> = (0..MAX_LISTED).map_while(|index| self.tensor_name(index)).collect();
            let more = if self.tensor_name(MAX_LISTED).is_some() { " and more" } else { "" };
            error!(UnknownTensor, "{name:?} is not among {what}, which are {names:?}{more}")
        })
    }

    fn tensor_name(&self, tensor: u32) -> Option<&str> {
        match self.state.family {
            Family::Lite => self.session.entry().outputs().get(tensor as usize).map(|output| &*output.name),
            Family::TensorFlow => self.state.fetches.get(tensor as usize).map(|(name, _)| &**name),
        }
    }

    /// `None` for a tensor without a result.
    fn contents(&self, tensor: u32) -> Result<Option<Contents<'_>>> {
        let name = self.tensor_name(tensor).ok_or_else(|| error!(BadHandle, "the session has no tensor {tensor}"))?;
        Ok(match (self.state.has_failed, self.session.output(name)) {
            (true, _) => None,
            (_, Ok(result)) => Some(Contents::Bytes(result.bytes())),
            (_, Err(_)) if self.state.family == Family::Lite => self.stated_size(tensor).map(Contents::Zeros),
            (_, Err(_)) => None,
        })
    }

    fn stated_size(&self, tensor: u32) -> Option<usize> {
        let info = self.session.entry().outputs().get(tensor as usize)?;
        info.shape.as_ref()?.iter().try_fold(info.dtype?.size(), |bytes, size| bytes.checked_mul(size.unwrap_or(1)))
    }
}

fn without_zero(name: &str) -> &str {
    name.strip_suffix(":0").unwrap_or(name)
}

fn no_result() -> Error {
    error!(Run, "the tensor has no value, because no run has succeeded since it was asked for")
}
