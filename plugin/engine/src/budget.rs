//! Counts the memory that one guest's models and tensors hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Result, error};

/// A number of bytes that clones of this value draw on together.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: usize,
    /// Held by others when this account was opened; see [`Budget::remainder`].
    prior: usize,
    used: AtomicUsize,
}

/// Bytes taken from a [`Budget`], and given back on drop.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Account { limit: bytes, prior: 0, used: AtomicUsize::new(0) }))
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let Account { limit, prior, ref used } = *self.0;
        let grown = |used: usize| used.checked_add(bytes).filter(|&total| total <= limit.saturating_sub(prior));
        match used.fetch_update(Relaxed, Relaxed, grown) {
            Ok(_) => Ok(Reservation { budget: self.clone(), bytes }),
            Err(used) => {
                let used = used + prior;
                Err(error!(Limit, "{bytes} more bytes would pass the memory limit of {limit} bytes ({used} in use)"))
            }
        }
    }

    /// A separate account as large as what is left of this one. Models and plans are built in one, because they are
    /// shared and may outlive the guest that first asked for them. Each user then reserves their size.
    pub(crate) fn remainder(&self) -> Self {
        Self(Arc::new(Account { limit: self.0.limit, prior: self.0.prior + self.used(), used: AtomicUsize::new(0) }))
    }
}

impl Reservation {
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += std::mem::take(&mut self.budget.reserve(bytes)?.bytes);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_reservation_holds_its_bytes_until_dropped() {
        let budget = Budget::new(100);
        let held = budget.reserve(60).unwrap();
        assert_eq!(budget.reserve(41).unwrap_err().kind(), ErrorKind::Limit);
        assert!(budget.reserve(usize::MAX).is_err());
        drop(held);
        assert!(budget.reserve(100).is_ok());
    }

    #[test]
    fn a_remainder_is_capped_by_its_parent_but_not_charged_to_it() {
        let budget = Budget::new(100);
        let _held = budget.reserve(60).unwrap();
        let remainder = budget.remainder();
        assert!(remainder.reserve(41).is_err());
        let _built = remainder.reserve(40).unwrap();
        assert_eq!((budget.used(), remainder.used()), (60, 40));
    }
}
