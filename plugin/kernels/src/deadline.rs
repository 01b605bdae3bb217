//! When long work must stop: at a time, or as soon as another thread says so.

use crate::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// Stops the work of a [`Context`](crate::Context), now and for good, from any thread.
#[derive(Clone, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }
}

#[derive(Clone, Default)]
pub(crate) struct Deadline {
    pub time: Option<Instant>,
    pub canceller: Canceller,
}

impl Deadline {
    pub fn check(&self) -> Result {
        if self.canceller.0.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        if self.time.is_some_and(|time| Instant::now() >= time) { Err(Error::Deadline) } else { Ok(()) }
    }
}
