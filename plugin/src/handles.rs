//! The things that a guest refers to by number.

use std::collections::BTreeMap;

use crate::error::{Error, Result, error};

/// A table of one VM's things of one sort. A number is never used twice, so a stale one names nothing.
pub struct Handles<T> {
    noun: &'static str,
    next: u32,
    entries: BTreeMap<u32, T>,
}

impl<T> Handles<T> {
    /// `noun` is what messages call an entry.
    pub fn new(noun: &'static str) -> Self {
        Self { noun, next: 0, entries: BTreeMap::new() }
    }

    /// Fails if the table is full, so that a caller can learn that before doing costly work.
    pub fn check_room(&self) -> Result<()> {
        let (noun, max) = (self.noun, crate::settings::settings().max_sessions);
        if self.entries.len() >= max {
            return Err(error!(Limit, "this VM has {max} {noun}s open, the limit of WASMEDGE_TRACT_MAX_SESSIONS"));
        }
        if self.next == u32::MAX {
            return Err(error!(Limit, "this VM has used up its {noun} handles"));
        }
        Ok(())
    }

    /// Returns the new handle, which is never `u32::MAX`.
    pub fn insert(&mut self, entry: T) -> Result<u32> {
        self.check_room()?;
        let handle = self.next;
        self.next += 1;
        self.entries.insert(handle, entry);
        Ok(handle)
    }

    pub fn get_mut(&mut self, handle: u32) -> Result<&mut T> {
        self.entries.get_mut(&handle).ok_or_else(|| unknown(self.noun, handle))
    }

    pub fn remove(&mut self, handle: u32) -> Result<T> {
        self.entries.remove(&handle).ok_or_else(|| unknown(self.noun, handle))
    }
}

fn unknown(noun: &str, handle: u32) -> Error {
    error!(BadHandle, "there is no {noun} {handle}: it was deleted, or never created")
}
