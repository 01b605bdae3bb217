//! The part of an endless signal that is still needed.

use std::collections::VecDeque;
use std::ops::Range;

use crate::budget::{Budget, Reservation};
use crate::error::Result;

/// Frames of `width` values each, numbered from the signal's start. An `f64` holds every type of sample exactly.
pub(super) struct Queue {
    width: usize,
    /// The number of the first frame in `values`.
    start: u64,
    values: VecDeque<f64>,
    budget: Budget,
    memory: Option<Reservation>,
}

/// A queue that a large push has grown past this many values gives the memory back once it has drained.
const IDLE_CAPACITY: usize = 1 << 16;

impl Queue {
    pub fn new(width: usize, budget: &Budget) -> Self {
        Self { width, start: 0, values: VecDeque::new(), budget: budget.clone(), memory: None }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// How many frames there have been.
    pub fn end(&self) -> u64 {
        self.start + (self.values.len() / self.width) as u64
    }

    /// Appends whole frames: all of them, or none if there is no memory for them.
    pub fn extend(&mut self, values: impl ExactSizeIterator<Item = f64>) -> Result<()> {
        let needed = self.values.len() + values.len();
        if needed > self.values.capacity() {
            self.reallocate(needed.max(self.values.len() * 2))?;
        }
        self.values.extend(values);
        Ok(())
    }

    /// The values of these frames, with zeros for those that lie past the end.
    pub fn read(&self, frames: Range<u64>) -> impl Iterator<Item = f64> {
        let len = (frames.end - frames.start) as usize * self.width;
        self.values.range(self.offset(frames.start)..).copied().chain(std::iter::repeat(0.0)).take(len)
    }

    /// Forgets the frames before `frame`, as far as they have arrived.
    pub fn discard_before(&mut self, frame: u64) {
        let offset = self.offset(frame);
        self.values.drain(..offset);
        self.start += (offset / self.width) as u64;
        if self.values.capacity() > IDLE_CAPACITY.max(self.values.len() * 8) {
            // Without the memory for a smaller copy, the large one does as well.
            let _ = self.reallocate(self.values.len() * 2);
        }
    }

    /// Forgets everything. The next frame to arrive is number `frame`.
    pub fn restart_at(&mut self, frame: u64) {
        self.discard_before(u64::MAX);
        self.start = frame;
    }

    fn offset(&self, frame: u64) -> usize {
        (frame.clamp(self.start, self.end()) - self.start) as usize * self.width
    }

    fn reallocate(&mut self, capacity: usize) -> Result<()> {
        let memory = self.budget.reserve(capacity.saturating_mul(size_of::<f64>()))?;
        let mut values = VecDeque::with_capacity(capacity);
        values.append(&mut self.values);
        (self.values, self.memory) = (values, Some(memory));
        Ok(())
    }
}
