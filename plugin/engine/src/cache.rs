//! A short list of shared things, which forgets those used least lately.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub(crate) struct Cache<T>(Mutex<Vec<Arc<T>>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Cache<T> {
    /// Latest first.
    fn entries(&self) -> MutexGuard<'_, Vec<Arc<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn find(&self, matches: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        let mut entries = self.entries();
        let position = entries.iter().position(|entry| matches(entry))?;
        entries[..=position].rotate_right(1);
        entries.first().cloned()
    }

    pub fn insert(&self, entry: Arc<T>) {
        self.entries().insert(0, entry);
    }

    pub fn total(&self, size: impl Fn(&T) -> usize) -> usize {
        self.entries().iter().map(|entry| size(entry)).sum()
    }

    /// An entry that is in use costs nothing to keep, so only idle ones count towards `max_bytes`. Returns what they
    /// leave of it.
    pub fn trim(&self, max_entries: usize, mut max_bytes: usize, size: impl Fn(&T) -> usize) -> usize {
        let mut entries = self.entries();
        entries.truncate(max_entries);
        entries.retain(|entry| {
            let idle_bytes = if Arc::strong_count(entry) == 1 { size(entry) } else { 0 };
            max_bytes.checked_sub(idle_bytes).map(|left| max_bytes = left).is_some()
        });
        max_bytes
    }
}

/// Caches that share one allowance for their idle entries. Each lasts only as long as its owner.
pub(crate) struct Caches<T>(Mutex<Vec<Weak<Cache<T>>>>);

impl<T> Default for Caches<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Caches<T> {
    /// Oldest first.
    fn members(&self) -> MutexGuard<'_, Vec<Weak<Cache<T>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self) -> Arc<Cache<T>> {
        let (cache, mut members) = (Arc::default(), self.members());
        members.retain(|member| member.strong_count() > 0);
        members.push(Arc::downgrade(&cache));
        cache
    }

    /// `max_entries` is for each cache, and `max_bytes` for all together. The newest caches are served first.
    pub fn trim(&self, max_entries: usize, mut max_bytes: usize, size: impl Fn(&T) -> usize) {
        for cache in self.members().iter().rev().filter_map(Weak::upgrade) {
            max_bytes = cache.trim(max_entries, max_bytes, &size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_lately_used_goes_first() {
        let cache = Cache::default();
        (1..=3).for_each(|value| cache.insert(Arc::new(value)));
        cache.find(|&value| value == 1).unwrap();
        cache.trim(2, usize::MAX, |_| 0);
        assert_eq!([1, 2, 3].map(|wanted| cache.find(|&value| value == wanted).is_some()), [true, false, true]);
    }

    #[test]
    fn only_idle_entries_are_dropped_for_their_size() {
        let (cache, held) = (Cache::default(), Arc::new(100));
        cache.insert(held.clone());
        cache.insert(Arc::new(200));
        cache.trim(8, 50, |&size| size);
        assert_eq!(cache.total(|&size| size), *held);
    }
}
