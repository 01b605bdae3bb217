use std::fmt::Display;

use crate::{Error, Result};

/// What one call may take.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    /// For the source and the output alike.
    pub max_pixels: u64,
    /// Asked for memory before it is allocated; an error says why there is none. The requests add up to a bound on the
    /// call's peak, its result included, so the caller holds them all until the call returns.
    pub reserve: &'a dyn Fn(usize) -> std::result::Result<(), String>,
}

impl Limits<'_> {
    /// No limit on memory but the one that follows from the pixels.
    pub fn pixels(max_pixels: u64) -> Self {
        Self { max_pixels, reserve: &|_| Ok(()) }
    }

    /// `job` completes "not enough memory to".
    pub(crate) fn take(self, bytes: u64, job: impl Display) -> Result<()> {
        (self.reserve)(usize::try_from(bytes).unwrap_or(usize::MAX))
            .map_err(|cause| Error::Memory { job: job.to_string(), cause })
    }
}
