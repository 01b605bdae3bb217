//! Holds an operator's own loops to the run's deadline.

use super::prelude::*;

/// The elements that a loop may handle between two looks at the clock.
pub(super) const BLOCK: usize = 1 << 16;

/// Counts a loop's work, and checks the deadline after each [`BLOCK`] of it.
pub(super) struct Meter<'a> {
    cx: &'a Context,
    unchecked: usize,
}

impl<'a> Meter<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, unchecked: 0 }
    }

    #[inline]
    pub fn spend(&mut self, elements: usize) -> Result<()> {
        self.unchecked += elements.max(1);
        if self.unchecked < BLOCK {
            return Ok(());
        }
        self.unchecked = 0;
        self.cx.check_deadline()
    }
}

/// A tensor of the given values, followed by zeros if they run out.
pub(super) fn generate<T: Element>(
    cx: &Context,
    shape: &[usize],
    values: impl IntoIterator<Item = T>,
) -> Result<Tensor> {
    let (mut y, mut values, mut meter) = (cx.arena.zeros(T::DTYPE, shape)?, values.into_iter(), Meter::new(cx));
    for block in y.as_mut_slice()?.chunks_mut(BLOCK) {
        block.iter_mut().zip(&mut values).for_each(|(y, value)| *y = value);
        meter.spend(block.len())?;
    }
    Ok(y)
}
