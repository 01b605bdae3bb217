//! Memory whose size a model decides: allocation may fail, and vectors never straddle a cache line.

use crate::{Error, Result, prefault};
use bytemuck::{Pod, Zeroable};
use std::sync::Arc;

const LINE: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; LINE]);

/// Accounts for scratch memory before it is allocated.
pub trait ScratchBudget: Send + Sync {
    /// Fails with the reason for refusing.
    fn charge(&self, bytes: usize) -> std::result::Result<(), String>;

    fn refund(&self, bytes: usize);
}

/// Aligned, initialised bytes that can be viewed as any plain type.
#[derive(Default)]
pub(crate) struct Buffer {
    lines: Vec<Line>,
    meter: Option<Arc<dyn ScratchBudget>>,
    charged: usize,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.meter.iter().for_each(|meter| meter.refund(self.charged));
    }
}

impl Buffer {
    pub fn metered(meter: Option<Arc<dyn ScratchBudget>>) -> Self {
        Self { lines: Vec::new(), meter, charged: 0 }
    }

    /// The first `len` elements, after growing if need be. New memory is zero, and old memory keeps its contents.
    pub fn take<T: Pod>(&mut self, len: usize) -> Result<&mut [T]> {
        let bytes = len.checked_mul(size_of::<T>()).ok_or(Error::Overflow { what: "buffer" })?;
        if bytes > self.bytes() {
            self.grow(bytes.div_ceil(LINE))?;
        }
        Ok(bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<Line, u8>(&mut self.lines)[..bytes]))
    }

    #[cold]
    fn grow(&mut self, lines: usize) -> Result {
        let held = self.lines.len();
        if lines > self.lines.capacity() {
            // A buffer that grows is scratch, and each move touches fresh memory.
            let capacity = lines.max(2 * held);
            let more = capacity.saturating_mul(LINE).saturating_sub(self.charged);
            self.meter.as_ref().map_or(Ok(()), |meter| meter.charge(more)).map_err(Error::OverBudget)?;
            self.charged += more;
            reserve(&mut self.lines, capacity - held)?;
        }
        prefault(&mut self.lines.spare_capacity_mut()[..lines - held]);
        self.lines.resize(lines, Line::zeroed());
        Ok(())
    }

    pub fn view<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.lines)
    }

    pub fn bytes(&self) -> usize {
        self.lines.len() * LINE
    }
}

pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result {
    items.try_reserve_exact(more).map_err(|_| Error::OutOfMemory { bytes: more.saturating_mul(size_of::<T>()) })
}
