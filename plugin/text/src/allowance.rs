//! The memory and time that one piece of work on untrusted text may take.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Memory is asked for before it is taken. The owner of `reserve` gives it all back when this is dropped.
pub struct Allowance<'a> {
    account: Mutex<Account<'a>>,
    started: Instant,
    time: Duration,
}

struct Account<'a> {
    reserve: Box<dyn FnMut(usize) -> Result<()> + Send + 'a>,
    scratch: usize,
    kept: usize,
}

impl<'a> Allowance<'a> {
    /// `reserve` grants so many more bytes, or refuses them.
    pub fn new(time: Duration, reserve: impl FnMut(usize) -> Result<()> + Send + 'a) -> Self {
        let account = Mutex::new(Account { reserve: Box::new(reserve), scratch: 0, kept: 0 });
        Self { account, started: Instant::now(), time }
    }

    fn account(&self) -> MutexGuard<'_, Account<'a>> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For memory that lasts until the work ends.
    pub fn take(&self, bytes: usize) -> Result<()> {
        (self.account().reserve)(bytes)
    }

    /// For memory that the work's result holds on to.
    pub fn keep(&self, bytes: usize) -> Result<()> {
        self.take(bytes).map(|()| self.account().kept += bytes)
    }

    /// All that has been asked for with [`Self::keep`], which the caller must go on accounting for.
    pub fn kept(&self) -> usize {
        self.account().kept
    }

    /// Comes before each step of the work. Steps take turns on their memory, so only the largest counts.
    pub(crate) fn step(&self, bytes: usize) -> Result<()> {
        let more = bytes.saturating_sub(self.account().scratch);
        if more > 0 {
            self.take(more)?;
            self.account().scratch = bytes;
        }
        self.check_deadline()
    }

    pub(crate) fn check_deadline(&self) -> Result<()> {
        match self.started.elapsed() <= self.time {
            true => Ok(()),
            false => Err(Error::Limit(format!("the work on the text passed the time limit of {:?}", self.time))),
        }
    }
}
