//! Counts the memory that one guest's models and tensors hold.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::{Result, error};

/// A number of bytes that clones of this value draw on together.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: usize,
    /// Held by others when this account was opened; see [`Budget::build`].
    prior: usize,
    used: AtomicUsize,
    /// For such an account: what it has taken from its parent, until the building ends.
    loan: Option<Mutex<Option<Reservation>>>,
}

impl Account {
    fn loan(&self) -> Option<MutexGuard<'_, Option<Reservation>>> {
        self.loan.as_ref().map(|loan| loan.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Bytes taken from a [`Budget`], and given back on drop.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Account { limit: bytes, prior: 0, used: AtomicUsize::new(0), loan: None }))
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        self.take(bytes).map(|()| Reservation { budget: self.clone(), bytes })
    }

    fn take(&self, bytes: usize) -> Result<()> {
        let Account { limit, prior, ref used, .. } = *self.0;
        if let Some(Some(loan)) = self.0.loan().as_deref_mut() {
            loan.grow(bytes)?;
            used.fetch_add(bytes, Relaxed);
            return Ok(());
        }
        let grown = |used: usize| used.checked_add(bytes).filter(|&total| total <= limit.saturating_sub(prior));
        used.fetch_update(Relaxed, Relaxed, grown).map(drop).map_err(|used| {
            let used = used + prior;
            error!(Limit, "{bytes} more bytes would pass the memory limit of {limit} bytes ({used} in use)")
        })
    }

    fn give_back(&self, bytes: usize) {
        self.0.used.fetch_sub(bytes, Relaxed);
        if let Some(Some(loan)) = self.0.loan().as_deref_mut() {
            loan.shrink(bytes);
        }
    }

    /// Builds a model or a plan in an account of its own, because it is shared and may outlive the guest that first
    /// asked for it. That account draws on this one only until `build` returns. Each user then reserves its size.
    pub(crate) fn build<T>(&self, build: impl FnOnce(Budget) -> T) -> T {
        let loan = Some(Mutex::new(Some(Reservation { budget: self.clone(), bytes: 0 })));
        let (limit, prior) = (self.0.limit, self.0.prior + self.used());
        let account = Arc::new(Account { limit, prior, used: AtomicUsize::new(0), loan });
        let built = build(Self(account.clone()));
        account.loan().iter_mut().for_each(|loan| **loan = None);
        built
    }
}

impl Reservation {
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.budget.take(bytes).map(|()| self.bytes += bytes)
    }

    pub(crate) fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes { self.grow(bytes - self.bytes) } else { Ok(()) }
    }

    pub(crate) fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.budget.give_back(bytes);
        self.bytes -= bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.give_back(self.bytes);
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
    fn what_is_built_draws_on_the_budget_only_meanwhile() {
        let budget = Budget::new(100);
        let _held = budget.reserve(60).unwrap();
        let built = budget.build(|account| {
            assert!(account.reserve(41).is_err());
            drop(account.reserve(40).unwrap());
            let built = account.reserve(30).unwrap();
            assert!(budget.build(|other| other.reserve(11).is_err()), "two builds at once must share the limit");
            built
        });
        assert_eq!((budget.used(), built.budget().used()), (60, 30));
        drop(built);
        assert_eq!(budget.used(), 60);
    }
}
