//! A short list of shared things, which forgets those used least lately.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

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

    /// An entry that is in use costs nothing to keep, so only idle ones count towards `most_bytes`.
    pub fn trim(&self, most_entries: usize, most_bytes: usize, size: impl Fn(&T) -> usize) {
        let (mut entries, mut bytes) = (self.entries(), 0);
        entries.truncate(most_entries);
        entries.retain(|entry| {
            let idle = Arc::strong_count(entry) == 1;
            bytes += if idle { size(entry) } else { 0 };
            !idle || bytes <= most_bytes
        });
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
