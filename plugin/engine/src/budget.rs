//! Counts the memory that one guest's models and tensors hold.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use wasmedge_tract_kernels::ScratchBudget;

use crate::error::{Result, error};

/// A number of bytes that clones of this value draw on together.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Account>);

#[derive(Debug, Default)]
struct Account {
    limit: usize,
    /// The true limit, if that is slow to find. It is no lower.
    find_limit: Option<fn() -> usize>,
    /// Held by others when this account was opened; see [`Budget::build`].
    prior: usize,
    used: AtomicUsize,
    /// For such an account: what it has taken from its parent, until the building ends.
    loan: Option<Mutex<Option<Reservation>>>,
    /// By charge, how many holds there are on it, and the bytes that they stand for.
    holds: Mutex<HashMap<u64, (usize, usize)>>,
    idle: Mutex<Vec<Weak<dyn Idle>>>,
}

impl Account {
    fn true_limit(&self) -> usize {
        self.find_limit.map_or(self.limit, |find| find())
    }

    fn loan(&self) -> Option<MutexGuard<'_, Option<Reservation>>> {
        self.loan.as_ref().map(lock)
    }
}

/// No panic can leave what these locks guard half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Memory that is kept only because it may be of use again.
pub(crate) trait Idle: Send + Sync {
    fn free(&self);
}

/// The size of something that is shared, such as a model or a packed weight. A budget pays for it once, however many
/// [`Hold`]s it has on it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge {
    id: u64,
    pub bytes: usize,
}

impl Charge {
    pub fn new(bytes: usize) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Relaxed), bytes }
    }

    pub fn grown_to(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }
}

#[derive(Debug)]
pub(crate) struct Hold {
    budget: Budget,
    pub charge: Charge,
}

impl Hold {
    pub fn budget(&self) -> &Budget {
        &self.budget
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut holds = lock(&self.budget.0.holds);
        let Some((count, bytes)) = holds.get_mut(&self.charge.id) else { return };
        *count -= 1;
        if *count == 0 {
            self.budget.give_back(*bytes);
            holds.remove(&self.charge.id);
        }
    }
}

/// Charges the kernels' working memory to a budget.
pub(crate) struct Scratch {
    budget: Budget,
    bytes: AtomicUsize,
}

impl Scratch {
    pub fn new(budget: Budget) -> Self {
        Self { budget, bytes: AtomicUsize::new(0) }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

impl ScratchBudget for Scratch {
    fn charge(&self, bytes: usize) -> Result<(), String> {
        self.budget.take(bytes).map_err(|error| error.to_string())?;
        self.bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }

    fn refund(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.budget.give_back(bytes);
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
        Self(Arc::new(Account { limit: bytes, ..Account::default() }))
    }

    /// A budget that asks for its limit only once it would pass `min_limit`.
    pub fn lazy(min_limit: usize, find_limit: fn() -> usize) -> Self {
        Self(Arc::new(Account { limit: min_limit, find_limit: Some(find_limit), ..Account::default() }))
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        self.take(bytes).map(|()| Reservation { budget: self.clone(), bytes })
    }

    /// A charge may have grown since an earlier hold on it.
    pub(crate) fn hold(&self, charge: Charge) -> Result<Hold> {
        let mut holds = lock(&self.0.holds);
        let (count, paid) = holds.get(&charge.id).copied().unwrap_or_default();
        self.take(charge.bytes.saturating_sub(paid))?;
        holds.insert(charge.id, (count + 1, paid.max(charge.bytes)));
        Ok(Hold { budget: self.clone(), charge })
    }

    /// Has `memory` freed before anything is refused.
    pub(crate) fn watch(&self, memory: Weak<dyn Idle>) {
        let mut idle = lock(&self.0.idle);
        idle.retain(|other| other.strong_count() > 0);
        idle.push(memory);
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn take(&self, bytes: usize) -> Result<()> {
        let Account { limit, prior, ref used, .. } = *self.0;
        if let Some(Some(loan)) = self.0.loan().as_deref_mut() {
            loan.grow(bytes)?;
            used.fetch_add(bytes, Relaxed);
            return Ok(());
        }
        let fits =
            |&total: &usize| total <= limit.saturating_sub(prior) || total <= self.0.true_limit().saturating_sub(prior);
        let grown = |used: usize| used.checked_add(bytes).filter(fits);
        let after_freeing = |_| {
            lock(&self.0.idle).iter().filter_map(Weak::upgrade).for_each(|memory| memory.free());
            used.fetch_update(Relaxed, Relaxed, grown)
        };
        used.fetch_update(Relaxed, Relaxed, grown).or_else(after_freeing).map(drop).map_err(|used| {
            let (used, limit) = (used + prior, self.0.true_limit());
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
    /// asked for it. That account draws on this one only until `build` returns. Each user then holds its charge.
    pub(crate) fn build<T>(&self, build: impl FnOnce(Budget) -> T) -> T {
        let loan = Some(Mutex::new(Some(Reservation { budget: self.clone(), bytes: 0 })));
        let (Account { limit, find_limit, .. }, prior) = (&*self.0, self.0.prior + self.used());
        let account = Arc::new(Account { limit: *limit, find_limit: *find_limit, prior, loan, ..Account::default() });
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
    fn a_lazy_budget_finds_its_limit_only_when_it_must() {
        assert!(Budget::lazy(10, || unreachable!()).reserve(10).is_ok());
        let budget = Budget::lazy(10, || 100);
        let _held = budget.reserve(100).unwrap();
        assert!(budget.reserve(1).unwrap_err().to_string().contains("limit of 100 bytes"));
    }

    #[test]
    fn what_is_shared_is_paid_for_once() {
        let (budget, charge) = (Budget::new(100), Charge::new(60));
        let [first, second] = [(); 2].map(|()| budget.hold(charge).unwrap());
        assert!(budget.hold(Charge::new(60)).is_err());
        drop(first);
        assert_eq!(budget.used(), 60);
        drop(second);
        assert_eq!(budget.used(), 0);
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
