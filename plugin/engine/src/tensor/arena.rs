//! Where tensors get their memory: the one place that checks a size against the budget.

use std::cell::{RefCell, RefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use wasmedge_tract_kernels::prefault;

use super::{DType, Element, Tensor, owned, volume};
use crate::budget::{Budget, Idle, Reservation, lock};
use crate::error::{Result, error};
use crate::schedule::Trace;

const CACHE_LINE: usize = 64;
/// Small tensors share one size, so that whichever was freed last fits the next.
const MIN_POOLED_BYTES: usize = 512;
/// Bounds the search for a free buffer, after a loop has released a long list of tensors.
const MAX_FREE_BUFFERS: usize = 128;

#[derive(Default)]
struct Pool {
    free: Mutex<Vec<Arc<Buffer>>>,
    /// Between the parts of a schedule, which take turns on it.
    slab: Mutex<Option<Tensor>>,
    /// Of all buffers, free or not.
    bytes: AtomicUsize,
}

impl Idle for Pool {
    fn free(&self) {
        drop(lock(&self.slab).take());
        lock(&self.free).clear();
    }
}

/// Bytes aligned to a cache line, which go back to their arena when the last tensor lets go of them.
pub(super) struct Buffer {
    memory: Vec<u8>,
    start: usize,
    capacity: usize,
    home: Weak<Pool>,
    reservation: Option<Reservation>,
    /// For a placeholder, which has no memory: the buffer of a trace that it stands for.
    pub stands_for: Option<usize>,
}

impl Buffer {
    fn aligned(memory: Vec<u8>, home: Weak<Pool>, reservation: Option<Reservation>) -> Arc<Self> {
        let start = memory.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Arc::new(Self { capacity: memory.len() - CACHE_LINE, memory, start, home, reservation, stands_for: None })
    }

    /// Takes over memory that is accounted for elsewhere. It is copied only if no element would be aligned in it.
    pub(super) fn owning(mut memory: Vec<u8>) -> Arc<Self> {
        memory.shrink_to_fit();
        if !memory.as_ptr().addr().is_multiple_of(align_of::<u64>()) {
            return Self::holding(&memory);
        }
        Arc::new(Self {
            capacity: memory.len(),
            memory,
            start: 0,
            home: Weak::new(),
            reservation: None,
            stands_for: None,
        })
    }

    pub(super) fn placeholder(index: usize) -> Arc<Self> {
        let (memory, home) = (Vec::new(), Weak::new());
        Arc::new(Self { memory, start: 0, capacity: 0, home, reservation: None, stands_for: Some(index) })
    }

    pub(super) fn budget(&self) -> Option<&Budget> {
        self.reservation.as_ref().map(Reservation::budget)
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
            let mut free = lock(&home.free);
            if free.len() < MAX_FREE_BUFFERS {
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

/// Hands out tensors within a budget, and reuses their memory, so that a warm run allocates nothing.
pub(crate) struct Arena {
    budget: Budget,
    /// Absent for constants, which live long and should take no more room than they need.
    pool: Option<Arc<Pool>>,
    trace: RefCell<Option<Trace>>,
}

impl Arena {
    pub fn pooled(budget: Budget) -> Self {
        let pool = Arc::<Pool>::default();
        budget.watch(Arc::<Pool>::downgrade(&pool));
        Self { budget, pool: Some(pool), trace: RefCell::default() }
    }

    pub fn exact(budget: Budget) -> Self {
        Self { budget, pool: None, trace: RefCell::default() }
    }

    /// While a part of a schedule is being traced, its steps so far.
    pub fn trace(&self) -> RefMut<'_, Option<Trace>> {
        self.trace.borrow_mut()
    }

    pub fn is_tracing(&self) -> bool {
        self.trace.borrow().is_some()
    }

    /// At least `len` bytes for the values within one part of a schedule.
    pub fn take_slab(&self, len: usize) -> Result<Tensor> {
        let kept = self.pool.as_ref().and_then(|pool| lock(&pool.slab).take());
        kept.filter(|slab| slab.byte_len() >= len).map_or_else(|| self.alloc_bytes(len), Ok)
    }

    pub fn put_slab(&self, slab: Tensor) {
        if let Some(pool) = &self.pool {
            *lock(&pool.slab) = Some(slab);
        }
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
        let buffer = self.buffer(bytes).map_err(|error| error.within(format_args!("a tensor of {dtype}{shape:?}")))?;
        Ok(Tensor { dtype, shape: owned(shape), buffer, bytes: 0..bytes })
    }

    /// The same, as room for any tensors.
    pub fn alloc_bytes(&self, len: usize) -> Result<Tensor> {
        let buffer = self.buffer(len).map_err(|error| error.within("the tensors of a run"))?;
        Ok(Tensor { dtype: DType::U8, shape: owned(&[len]), buffer, bytes: 0..len })
    }

    fn buffer(&self, bytes: usize) -> Result<Arc<Buffer>> {
        let room = if self.pool.is_some() { bytes.max(MIN_POOLED_BYTES) } else { bytes };
        self.reuse(room).map_or_else(|| self.fresh(room), Ok)
    }

    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = self.alloc(dtype, shape)?;
        tensor.bytes_mut()?.fill(0);
        Ok(tensor)
    }

    /// Zeros for a cache that may never fill. If the memory is new, the system finds its pages as they are written.
    pub fn sparse_zeros(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let bytes = volume(shape)? * dtype.size();
        let used = self.reuse(bytes).and_then(|mut buffer| {
            Arc::get_mut(&mut buffer)?.bytes_mut()[..bytes].fill(0);
            Some(buffer)
        });
        let buffer = used.map_or_else(|| self.obtain(bytes, |len| bytemuck::allocation::try_zeroed_vec(len).ok()), Ok);
        let buffer = buffer.map_err(|error| error.within(format_args!("a tensor of {dtype}{shape:?}")))?;
        Ok(Tensor { dtype, shape: owned(shape), buffer, bytes: 0..bytes })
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
    pub fn unshare(&self, mut tensor: Tensor) -> Result<Tensor> {
        self.make_unique(&mut tensor).map(|()| tensor)
    }

    pub fn make_unique(&self, tensor: &mut Tensor) -> Result<()> {
        let bytes = tensor.data()?;
        if Arc::strong_count(&tensor.buffer) > 1 {
            *tensor = self.copy(tensor.dtype, &tensor.shape, bytes)?;
        }
        Ok(())
    }

    /// Accounts for working memory that lives outside any tensor.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        self.budget.reserve(bytes)
    }

    /// The tightest free buffer, and of equals the latest, which is the likeliest to be in cache.
    fn reuse(&self, bytes: usize) -> Option<Arc<Buffer>> {
        let mut free = lock(&self.pool.as_ref()?.free);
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
        let mut free = lock(&self.pool.as_ref()?.free);
        let sizes = free.iter().map(|buffer| buffer.capacity).enumerate();
        let (index, _) = sizes.filter(|(_, size)| (bytes / 4..bytes).contains(size)).max_by_key(|&(_, size)| size)?;
        Some(std::mem::take(&mut Arc::into_inner(free.remove(index))?.memory))
    }

    fn fresh(&self, bytes: usize) -> Result<Arc<Buffer>> {
        let outgrown = self.outgrown(bytes);
        self.obtain(bytes, |len| match outgrown {
            Some(mut memory) => memory.try_reserve_exact(len - memory.len()).ok().map(|()| {
                prefault(memory.spare_capacity_mut());
                memory.resize(len, 0);
                memory
            }),
            None => bytemuck::allocation::try_zeroed_vec(len).ok().map(|mut memory| {
                prefault(&mut memory);
                memory
            }),
        })
    }

    /// Pays for a new buffer, and then has its memory allocated.
    fn obtain(&self, bytes: usize, allocate: impl FnOnce(usize) -> Option<Vec<u8>>) -> Result<Arc<Buffer>> {
        let reservation = self.reserve(bytes + CACHE_LINE + size_of::<Buffer>())?;
        let memory =
            allocate(bytes + CACHE_LINE).ok_or_else(|| error!(Limit, "the host cannot allocate {bytes} bytes"))?;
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
    fn sparse_zeros_are_paid_for_and_hold_nothing_of_earlier_tensors() {
        let arena = Arena::pooled(Budget::new(1 << 20));
        drop(arena.filled(&[600_000], 7u8).unwrap());
        let zeros = arena.sparse_zeros(DType::U8, &[600_000]).unwrap();
        assert!(zeros.bytes() == [0; 600_000]);
        assert_eq!(arena.sparse_zeros(DType::U8, &[600_000]).unwrap_err().kind(), ErrorKind::Limit);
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
    fn an_idle_arena_gives_way_to_another() {
        let budget = Budget::new(10_000);
        let [idle, busy] = [(); 2].map(|()| Arena::pooled(budget.clone()));
        idle.put_slab(idle.take_slab(6000).unwrap());
        assert!(busy.alloc(DType::U8, &[9000]).is_ok());
    }

    #[test]
    fn huge_shapes_are_refused_before_any_allocation() {
        let arena = Arena::pooled(Budget::new(1 << 20));
        for shape in [&[1 << 21][..], &[usize::MAX, 2], &[1 << 40, 1 << 40, 0]] {
            assert_eq!(arena.alloc(DType::U8, shape).unwrap_err().kind(), ErrorKind::Limit);
        }
    }
}
