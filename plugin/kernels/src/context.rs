//! What one session lends to the kernels: an instruction set, threads, scratch memory and a deadline.

use crate::buffer::Buffer;
use crate::deadline::Deadline;
use crate::workers::{MAX_THREADS, share};
use crate::{Canceller, Cpu, Result, ScratchBudget};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The cycles in a task of a long kernel: enough to hide what a task costs, and few enough to even out the threads.
pub(crate) const TASK_CYCLES: usize = 200_000;
/// The cycles of work that repay moving a tensor's rows to other cores.
pub(crate) const SPREAD_CYCLES: usize = 15_000;
/// The cycles that repay using other cores when the rows are there already.
const STAY_CYCLES: usize = 2_500;
/// Work below this touches too little to say where the rows are.
const SLIGHT_CYCLES: usize = 1_000;

/// One session's means of running kernels. Worker threads come from one lazily started, process-wide pool.
pub struct Context {
    cpu: Cpu,
    pub(crate) deadline: Deadline,
    meter: Option<Arc<dyn ScratchBudget>>,
    scratch: Vec<Scratch>,
    cursors: Vec<Cursor>,
    is_sharing: bool,
    /// Whether the latest kernel of any size left its output in several cores' caches.
    spread: bool,
    /// Filled before a kernel's tasks start, and read by all of them.
    pub(crate) shared: Buffer,
    /// The same, for what is made from that.
    pub(crate) operands: Buffer,
}

/// One thread's working memory, which holds a tile and never a whole image.
#[repr(align(128))]
pub(crate) struct Scratch {
    pub window: Buffer,
    pub panel: Buffer,
    pub rows: Buffer,
    pub packing: [Buffer; 2],
    pub segments: Buffer,
    pub live: Buffer,
    pub excess: Buffer,
    meter: Option<Arc<dyn ScratchBudget>>,
    /// Made by the first call of `lend`.
    nested: Option<Box<(Context, [Buffer; 2])>>,
}

impl Scratch {
    fn new(meter: &Option<Arc<dyn ScratchBudget>>) -> Self {
        let [window, panel, rows, segments, live, excess, packing @ ..] =
            [(); 8].map(|()| Buffer::metered(meter.clone()));
        Self { window, panel, rows, packing, segments, live, excess, meter: meter.clone(), nested: None }
    }

    /// Lets a task run whole kernels on its own thread, with two buffers that those kernels leave alone.
    pub fn lend(
        &mut self,
        cpu: Cpu,
        deadline: &Deadline,
        work: impl FnOnce(&mut Context, &mut [Buffer; 2]) -> Result,
    ) -> Result {
        let mut nested = self.nested.take().unwrap_or_else(|| {
            let context = Context { deadline: deadline.clone(), ..Context::metered(cpu, 1, self.meter.clone()) };
            Box::new((context, [(); 2].map(|()| Buffer::metered(self.meter.clone()))))
        });
        let (context, buffers) = &mut *nested;
        context.deadline.time = deadline.time;
        std::mem::swap(self, &mut context.scratch[0]);
        let result = work(context, buffers);
        std::mem::swap(self, &mut context.scratch[0]);
        self.nested = Some(nested);
        result
    }
}

/// The next task in one thread's share.
#[derive(Default)]
#[repr(align(128))]
struct Cursor(AtomicUsize);

/// A pointer through which tasks write to parts of one slice that do not overlap.
pub(crate) struct Disjoint<T>(*mut T);

// SAFETY: the pointer comes from a `&mut [T]`, and whoever dereferences it vouches for exclusive access to a part.
unsafe impl<T: Send> Sync for Disjoint<T> {}

impl<T> Disjoint<T> {
    pub fn new(slice: &mut [T]) -> Self {
        Self(slice.as_mut_ptr())
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

impl Context {
    /// `threads` counts the calling thread, and is brought into 1 to 64.
    pub fn new(cpu: Cpu, threads: usize) -> Self {
        Self::metered(cpu, threads, None)
    }

    /// The same, where scratch memory is charged to `meter` as it grows.
    pub fn metered(cpu: Cpu, threads: usize, meter: Option<Arc<dyn ScratchBudget>>) -> Self {
        let threads = 0..threads.clamp(1, MAX_THREADS);
        Self {
            cpu,
            deadline: Deadline::default(),
            scratch: threads.clone().map(|_| Scratch::new(&meter)).collect(),
            cursors: threads.map(|_| Cursor::default()).collect(),
            is_sharing: true,
            spread: false,
            shared: Buffer::metered(meter.clone()),
            operands: Buffer::metered(meter.clone()),
            meter,
        }
    }

    /// Frees the scratch memory, which otherwise stays for the next kernel.
    pub fn release_scratch(&mut self) {
        self.scratch.fill_with(|| Scratch::new(&self.meter));
        [self.shared, self.operands] = [(); 2].map(|()| Buffer::metered(self.meter.clone()));
    }

    pub fn cpu(&self) -> Cpu {
        self.cpu
    }

    pub fn threads(&self) -> usize {
        if self.is_sharing { self.scratch.len() } else { 1 }
    }

    /// Without sharing, the context behaves as one of a single thread.
    pub fn set_sharing(&mut self, is_sharing: bool) {
        self.is_sharing = is_sharing;
    }

    /// After `deadline`, kernels stop between tiles with [`Error::Deadline`](crate::Error::Deadline). A kernel of one tile never looks.
    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline.time = deadline;
    }

    /// Stops kernels as the deadline does, with [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn canceller(&self) -> Canceller {
        self.deadline.canceller.clone()
    }

    /// Comes before any kernel has run.
    pub fn set_canceller(&mut self, canceller: Canceller) {
        self.deadline.canceller = canceller;
    }

    pub fn check_deadline(&self) -> Result {
        self.deadline.check()
    }

    /// For work that stays on the calling thread.
    pub(crate) fn own_scratch(&mut self) -> &mut Scratch {
        &mut self.scratch[0]
    }

    /// How many threads should share this much work.
    pub(crate) fn threads_for(&mut self, cycles: usize) -> usize {
        let spread = cycles >= if self.spread { STAY_CYCLES } else { SPREAD_CYCLES };
        if cycles >= SLIGHT_CYCLES {
            self.spread = spread;
        }
        if spread { self.threads().min(2 + cycles / SPREAD_CYCLES) } else { 1 }
    }

    /// Calls `work(first, chunk)` on chunks that cover `output`, in parallel if there is enough to do.
    ///
    /// A chunk holds whole items of `item_len` elements, and `first` is the index of its first item. `item_cycles` is
    /// a rough cost of one item, from which the chunks' size follows.
    pub fn for_chunks<T: Send>(
        &mut self,
        output: &mut [T],
        item_len: usize,
        item_cycles: usize,
        work: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result {
        self.for_chunks_with_scratch(output, item_len, item_cycles, |first, chunk, _| {
            work(first, chunk);
            Ok(())
        })
    }

    pub(crate) fn for_chunks_with_scratch<T: Send>(
        &mut self,
        output: &mut [T],
        item_len: usize,
        item_cycles: usize,
        work: impl Fn(usize, &mut [T], &mut Scratch) -> Result + Sync,
    ) -> Result {
        let (len, count) = (output.len(), output.len().div_ceil(item_len.max(1)));
        let cycles = count.saturating_mul(item_cycles);
        let threads = self.threads_for(cycles);
        let tasks = cycles.div_ceil(TASK_CYCLES).max(1).next_multiple_of(threads);
        if tasks == 1 || count <= 1 {
            return if output.is_empty() { Ok(()) } else { work(0, output, &mut self.scratch[0]) };
        }
        let items = count.div_ceil(tasks);
        let chunk_len = items * item_len.max(1);
        let output = Disjoint::new(output);
        self.for_tasks(threads, len.div_ceil(chunk_len), &|task, scratch| {
            let start = task * chunk_len;
            // SAFETY: each task runs once, and its chunk lies within the output and overlaps no other.
            let chunk = unsafe { std::slice::from_raw_parts_mut(output.at(start), chunk_len.min(len - start)) };
            work(task * items, chunk, scratch)
        })
    }

    /// Calls `work` once for each task, unless one fails or the deadline passes.
    ///
    /// Each thread starts on its own contiguous share, so from layer to layer it tends to meet the rows that are in
    /// its cache. It then helps with the other shares.
    pub(crate) fn for_tasks(
        &mut self,
        threads: usize,
        tasks: usize,
        work: &(dyn Fn(usize, &mut Scratch) -> Result + Sync),
    ) -> Result {
        let deadline = &self.deadline;
        let run = |task: usize, scratch: &mut Scratch| {
            if task % 4 == 3 {
                deadline.check()?;
            }
            work(task, scratch)
        };
        let threads = threads.min(self.threads()).min(tasks);
        if threads <= 1 {
            return (0..tasks).try_for_each(|task| run(task, &mut self.scratch[0]));
        }
        let start = |share: usize| tasks / threads * share + (tasks % threads).min(share);
        // Each rank's first task is its own, so with no more than that the cursors need not travel between cores.
        let cursors = &self.cursors[..if tasks > threads { threads } else { 0 }];
        for (share, cursor) in cursors.iter().enumerate() {
            cursor.0.store(start(share) + 1, Ordering::Relaxed);
        }
        let (scratch, failure) = (Disjoint::new(&mut self.scratch), OnceLock::new());
        share(threads, &|rank| {
            // SAFETY: ranks are distinct and below `threads`.
            let scratch = unsafe { &mut *scratch.at(rank) };
            let shares = (rank..threads).chain(0..rank).take(cursors.len());
            let claims = shares.flat_map(|share| {
                let claim = move || cursors[share].0.fetch_add(1, Ordering::Relaxed);
                std::iter::repeat_with(claim).take_while(move |&task| task < start(share + 1))
            });
            let mut tasks = [start(rank)].into_iter().chain(claims).take_while(|_| failure.get().is_none());
            if let Err(error) = tasks.try_for_each(|task| run(task, scratch)) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}
