//! Where tensors get their memory: the one place that checks a size against the budget.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use wasmedge_tract_kernels::prefault;

use super::{DType, Element, Tensor, owned, volume};
use crate::budget::{Budget, Reservation};
use crate::error::{Result, error};

const CACHE_LINE: usize = 64;
/// Small tensors share one size, so that whichever was freed last fits the next.
const SMALLEST_POOLED: usize = 512;
/// Bounds the search for a free buffer, after a loop has released a long list of tensors.
const MOST_FREE_BUFFERS: usize = 128;

#[derive(Default)]
struct Pool {
    free: Mutex<Vec<Arc<Buffer>>>,
    /// Of all buffers, free or not.
    bytes: AtomicUsize,
}

/// Bytes aligned to a cache line, which go back to their arena when the last tensor lets go of them.
pub(super) struct Buffer {
    memory: Vec<u8>,
    start: usize,
    capacity: usize,
    home: Weak<Pool>,
    _reservation: Option<Reservation>,
}

impl Buffer {
    fn aligned(memory: Vec<u8>, home: Weak<Pool>, reservation: Option<Reservation>) -> Arc<Self> {
        let start = memory.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Arc::new(Self { capacity: memory.len() - CACHE_LINE, memory, start, home, _reservation: reservation })
    }

    /// For the few bytes of an operator's parameter, which no budget counts.
    pub(super) fn holding(bytes: &[u8]) -> Arc<Self> {
        let mut memory = vec![0; bytes.len() + CACHE_LINE];
        let start = memory.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        memory[start..][..bytes.len()].copy_from_slice(bytes);
        Self::aligned(memory, Weak::new(), None)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.memory[self.start..]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..]
    }

    pub(super) fn release(self: &Arc<Self>) {
        if Arc::strong_count(self) == 1
            && let Some(home) = self.home.upgrade()
        {
            let mut free = lock(&home);
            if free.len() < MOST_FREE_BUFFERS {
                free.push(self.clone());
            }
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade() {
            home.bytes.fetch_sub(self.capacity, Relaxed);
        }
    }
}

fn lock(pool: &Pool) -> MutexGuard<'_, Vec<Arc<Buffer>>> {
    pool.free.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hands out tensors within a budget, and reuses their memory, so that a warm run allocates nothing.
pub(crate) struct Arena {
    budget: Budget,
    /// Absent for constants, which live long and should take no more room than they need.
    pool: Option<Arc<Pool>>,
}

impl Arena {
    pub fn pooled(budget: Budget) -> Self {
        Self { budget, pool: Some(Arc::default()) }
    }

    pub fn exact(budget: Budget) -> Self {
        Self { budget, pool: None }
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The bytes that a pooled arena holds.
    pub fn held(&self) -> usize {
        self.pool.as_ref().map_or(0, |pool| pool.bytes.load(Relaxed))
    }

    /// A tensor that the caller must fill: it may hold earlier values of this arena.
    pub fn alloc(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let bytes = volume(shape)? * dtype.size();
        let room = if self.pool.is_some() { bytes.max(SMALLEST_POOLED) } else { bytes };
        let buffer = match self.reuse(room) {
            Some(buffer) => buffer,
            None => self.fresh(room).map_err(|error| error.within(format_args!("a tensor of {dtype}{shape:?}")))?,
        };
        Ok(Tensor { dtype, shape: owned(shape), buffer, bytes: 0..bytes })
    }

    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = self.alloc(dtype, shape)?;
        tensor.bytes_mut()?.fill(0);
        Ok(tensor)
    }

    pub fn filled<T: Element>(&self, shape: &[usize], value: T) -> Result<Tensor> {
        self.collect(shape, std::iter::repeat(value))
    }

    /// A tensor of the given values, followed by zeros if they run out.
    pub fn collect<T: Element>(&self, shape: &[usize], values: impl IntoIterator<Item = T>) -> Result<Tensor> {
        let mut tensor = self.zeros(T::DTYPE, shape)?;
        tensor.as_mut_slice()?.iter_mut().zip(values).for_each(|(to, value)| *to = value);
        Ok(tensor)
    }

    pub fn copy(&self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Tensor> {
        let (given, needed) = (bytes.len(), volume(shape)? * dtype.size());
        if given != needed {
            return Err(error!(WrongSize, "{dtype}{shape:?} takes {needed} bytes, not {given}"));
        }
        let mut tensor = self.alloc(dtype, shape)?;
        let target = tensor.bytes_mut()?;
        match dtype {
            DType::Bool => target.iter_mut().zip(bytes).for_each(|(to, &byte)| *to = u8::from(byte != 0)),
            _ => target.copy_from_slice(bytes),
        }
        Ok(tensor)
    }

    /// The tensor itself if nothing else sees its memory, and otherwise a copy: either way it can be written.
    pub fn unshare(&self, tensor: Tensor) -> Result<Tensor> {
        if Arc::strong_count(&tensor.buffer) == 1 {
            return Ok(tensor);
        }
        self.copy(tensor.dtype, &tensor.shape, tensor.bytes())
    }

    /// Accounts for working memory that lives outside any tensor.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        self.budget.reserve(bytes).or_else(|_| {
            self.pool.iter().for_each(|pool| lock(pool).clear());
            self.budget.reserve(bytes)
        })
    }

    /// The tightest free buffer, and of equals the latest, which is the likeliest to be in cache.
    fn reuse(&self, bytes: usize) -> Option<Arc<Buffer>> {
        let mut free = lock(self.pool.as_ref()?);
        let sizes = || free.iter().map(|buffer| buffer.capacity).enumerate().rev();
        // A small tensor that lives long must not pin a large buffer.
        let fitting = bytes..=bytes.saturating_mul(16);
        let tightest = || sizes().filter(|(_, size)| fitting.contains(size)).min_by_key(|&(_, size)| size);
        let (index, _) = sizes().find(|&(_, size)| size == bytes).or_else(tightest)?;
        // A tensor that another thread is dropping right now still holds its buffer.
        Some(free.remove(index)).filter(|buffer| Arc::strong_count(buffer) == 1)
    }

    /// The memory of a somewhat smaller free buffer. Growing that keeps changing shapes from piling buffers up, and
    /// saves touching as many fresh pages.
    fn outgrown(&self, bytes: usize) -> Option<Vec<u8>> {
        let mut free = lock(self.pool.as_ref()?);
        let sizes = free.iter().map(|buffer| buffer.capacity).enumerate();
        let (index, _) = sizes.filter(|(_, size)| (bytes / 4..bytes).contains(size)).max_by_key(|&(_, size)| size)?;
        Some(std::mem::take(&mut Arc::into_inner(free.remove(index))?.memory))
    }

    fn fresh(&self, bytes: usize) -> Result<Arc<Buffer>> {
        let (outgrown, len) = (self.outgrown(bytes), bytes + CACHE_LINE);
        let reservation = self.reserve(len + size_of::<Buffer>())?;
        let memory = match outgrown {
            Some(mut memory) => memory.try_reserve_exact(len - memory.len()).ok().map(|()| {
                prefault(memory.spare_capacity_mut());
                memory.resize(len, 0);
                memory
            }),
            None => bytemuck::allocation::try_zeroed_vec(len).ok().map(|mut memory| {
                prefault(&mut memory);
                memory
            }),
        };
        let memory = memory.ok_or_else(|| error!(Limit, "the host cannot allocate {bytes} bytes"))?;
        self.pool.iter().for_each(|pool| _ = pool.bytes.fetch_add(bytes, Relaxed));
        Ok(Buffer::aligned(memory, self.pool.as_ref().map(Arc::downgrade).unwrap_or_default(), Some(reservation)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_dropped_tensor_lends_its_memory_to_the_next() {
        let arena = Arena::pooled(Budget::new(1 << 20));
        let address = arena.alloc(DType::F32, &[1000]).unwrap().bytes().as_ptr();
        assert_eq!(arena.alloc(DType::U8, &[3000]).unwrap().bytes().as_ptr(), address);
    }

    #[test]
    fn a_view_keeps_its_memory_from_being_reused() {
        let arena = Arena::pooled(Budget::new(1 << 20));
        let view = arena.filled(&[2, 50], 7u8).unwrap().row(1).unwrap();
        let _other = arena.zeros(DType::U8, &[100]).unwrap();
        assert_eq!(view.bytes(), [7; 50]);
    }

    #[test]
    fn free_buffers_give_way_when_the_budget_is_short() {
        let arena = Arena::pooled(Budget::new(10_000));
        drop(arena.alloc(DType::U8, &[2000]).unwrap());
        assert!(arena.alloc(DType::U8, &[9000]).is_ok());
    }

    #[test]
    fn huge_shapes_are_refused_before_any_allocation() {
        let arena = Arena::pooled(Budget::new(1 << 20));
        for shape in [&[1 << 21][..], &[usize::MAX, 2], &[1 << 40, 1 << 40, 0]] {
            assert_eq!(arena.alloc(DType::U8, shape).unwrap_err().kind(), ErrorKind::Limit);
        }
    }
}
