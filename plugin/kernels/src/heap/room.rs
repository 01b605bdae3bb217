//! Which offsets of a range of pages are free.

use std::ops::Range;

/// The longest range.
pub(super) const MAX_LEN: usize = 32 << 20;
/// The shortest stretch that is taken.
pub(super) const MIN_STRETCH: usize = 4096;
/// Between two holes lies a stretch that is taken.
const MAX_HOLES: usize = MAX_LEN / MIN_STRETCH;

pub(super) struct Room {
    /// The pages that have been or soon will be touched.
    pub opened: Range<usize>,
    /// Nothing from here on has ever been taken.
    pub untouched: usize,
    /// Pages are opened so many bytes at a time, up to `end`.
    step: usize,
    end: usize,
    /// The start and end of each free stretch in the opened pages, in order. No two touch. An allocator cannot allocate.
    holes: [[u32; 2]; MAX_HOLES],
    count: usize,
}

impl Room {
    pub const fn new(Range { start, end }: Range<usize>, step: usize) -> Self {
        assert!(end - start <= MAX_LEN && end.is_multiple_of(step));
        Self { opened: start..start, untouched: start, step, end, holes: [[0; 2]; MAX_HOLES], count: 0 }
    }

    /// Where the tightest hole for so many bytes starts.
    pub fn find_hole(&self, len: usize) -> Option<usize> {
        let fitting = (0..self.count).map(|at| self.hole(at)).filter(|hole| hole.len() >= len);
        fitting.min_by_key(|hole| hole.len()).map(|hole| hole.start)
    }

    /// Where the free end of the range starts, if it has so many bytes.
    pub fn find_top(&self, len: usize) -> Option<usize> {
        let last = self.count.checked_sub(1).map(|at| self.hole(at)).filter(|hole| hole.end == self.opened.end);
        Some(last.map_or(self.opened.end, |hole| hole.start)).filter(|start| start + len <= self.end)
    }

    /// Takes the bytes from the start of a hole on, or from the end of the opened pages, if they are free.
    pub fn take(&mut self, start: usize, len: usize) -> bool {
        let (at, mut end) = self.hole_at(start);
        if end < start + len {
            if end < self.opened.end || start + len > self.end {
                return false;
            }
            end = (start + len).next_multiple_of(self.step);
            self.opened.end = end;
        }
        self.replace(at, start + len..end);
        self.untouched = self.untouched.max(start + len);
        true
    }

    /// Moves the end of a stretch, if there is room for that.
    pub fn resize(&mut self, start: usize, old: usize, new: usize) -> bool {
        if new < old {
            self.give_back(start + new, old - new);
        }
        new <= old || self.take(start + old, new - old)
    }

    pub fn give_back(&mut self, start: usize, len: usize) {
        let (after, end) = self.hole_at(start + len);
        match after.start.checked_sub(1).filter(|&before| self.hole(before).end == start) {
            Some(before) => self.replace(before..after.end, self.hole(before).start..end),
            None => self.replace(after, start..end),
        }
    }

    fn hole(&self, at: usize) -> Range<usize> {
        self.holes[at][0] as usize..self.holes[at][1] as usize
    }

    /// The place in the list and the end of the hole that starts here. Where none does, both are empty.
    fn hole_at(&self, start: usize) -> (Range<usize>, usize) {
        match self.holes[..self.count].binary_search_by_key(&start, |hole| hole[0] as usize) {
            Ok(at) => (at..at + 1, self.hole(at).end),
            Err(at) => (at..at, start),
        }
    }

    /// Puts one hole in some places of the list, or none if it is empty.
    fn replace(&mut self, places: Range<usize>, hole: Range<usize>) {
        let end = places.start + usize::from(!hole.is_empty());
        self.holes.copy_within(places.end..self.count, end);
        self.holes[places.start..end].fill([hole.start as u32, hole.end as u32]);
        self.count = self.count + end - places.end;
    }
}
