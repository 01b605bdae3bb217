//! The process's one pool of worker threads.
//!
//! A caller offers its job to idle workers, works on it itself, then withdraws the offers that nobody took. So a
//! busy, sleeping or missing worker never holds a session up, and many sessions can share the pool.

use crate::Cpu;
use crate::isa::{Isa, vectorized};
use crate::placement::{current_cpu, leave_cpu};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The most threads that one job can use, its caller among them.
pub(crate) const MAX_THREADS: usize = 64;
/// Long enough to bridge the serial steps between two layers, since waking a thread costs as much as a small layer.
const SPIN: Duration = Duration::from_micros(300);

/// How long a wait keeps its core for itself. After that, the thread that it waits for may be in need of it.
const SPIN_WITHOUT_YIELDING: Duration = Duration::from_micros(60);
/// How much of the caller's stack above a job is likely to describe its work.
const JOB_FRAMES: usize = 1536;

/// With more threads than CPUs, moving about helps nobody, so a worker does it no more often than this.
const BETWEEN_MOVES: Duration = Duration::from_millis(5);

const IDLE: *mut Job<'static> = ptr::null_mut();

static WORKERS: [Worker; MAX_THREADS - 1] = [const {
    Worker { offer: AtomicPtr::new(IDLE), callers_cpu: AtomicUsize::new(usize::MAX), thread: OnceLock::new() }
}; MAX_THREADS - 1];

/// The CPUs that the process may use. Finding out reads several files, so it is done once.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

#[repr(align(128))]
struct Worker {
    /// Idle, or a job with the rank on offer in its low bits, or with none there once the offer is taken.
    /// A cache line can take 300 ns to reach another core, so this one word is the whole conversation.
    offer: AtomicPtr<Job<'static>>,
    callers_cpu: AtomicUsize,
    /// Started at the first offer. `None` if the system refused, and then its offers are all withdrawn.
    thread: OnceLock<Option<Thread>>,
}

#[repr(align(64))]
struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

const _: () = assert!(MAX_THREADS <= align_of::<Job>());

impl Job<'_> {
    fn run(&self, rank: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.work)(rank))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

impl Worker {
    fn wake(&'static self) {
        if let Some(cpu) = current_cpu().filter(|&cpu| cpu != self.callers_cpu.load(Ordering::Relaxed)) {
            self.callers_cpu.store(cpu, Ordering::Relaxed);
        }
        let start = || thread::Builder::new().name("wasmedge-tract".into()).spawn(|| self.serve());
        if let Some(thread) = self.thread.get_or_init(|| start().ok().map(|handle| handle.thread().clone())) {
            thread.unpark();
        }
    }

    /// Gets off the latest caller's CPU. `moved` is when it last did.
    fn make_room(&self, moved: &mut Option<Instant>) {
        if let Some(cpu) = current_cpu().filter(|&cpu| cpu == self.callers_cpu.load(Ordering::Relaxed))
            && moved.is_none_or(|moved| moved.elapsed() > BETWEEN_MOVES)
        {
            leave_cpu(cpu);
            *moved = Some(Instant::now());
        }
    }

    fn serve(&self) {
        let (cpu, mut moved) = (Cpu::detect(), None);
        loop {
            self.make_room(&mut moved);
            let rest = || {
                thread::park();
                self.make_room(&mut moved);
            };
            wait_until(|| self.offer.load(Ordering::Relaxed) != IDLE, rest);
            let offer = self.offer.load(Ordering::Relaxed);
            let rank = offer.addr() % MAX_THREADS;
            let job = offer.wrapping_byte_sub(rank);
            // Following the job's references would fetch these lines one after another.
            vectorized!(cpu, isa => for line in (0..JOB_FRAMES).step_by(64) {
                isa.prefetch(job.wrapping_byte_add(line));
            });
            // Miri's scheduler would seldom hold a thread here for as long as the system's can.
            #[cfg(miri)]
            (0..rank * 15).for_each(|_| thread::yield_now());
            // By now this may be a later job at the same address, for which only the exchanged pointer is valid.
            if rank > 0
                && let Ok(offer) = self.offer.compare_exchange(offer, job, Ordering::Acquire, Ordering::Relaxed)
            {
                // SAFETY: the offer can no longer be withdrawn, so `share` keeps the job alive until the next store.
                unsafe { &*offer.wrapping_byte_sub(rank) }.run(rank);
                self.offer.store(IDLE, Ordering::Release);
            }
        }
    }
}

/// Spins for a bounded time, and calls `rest` between looks after that.
fn wait_until(ready: impl Fn() -> bool, mut rest: impl FnMut()) {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return;
            }
            std::hint::spin_loop();
        }
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > SPIN {
            rest();
            start = None;
        } else if waited > SPIN_WITHOUT_YIELDING {
            thread::yield_now();
        }
    }
}

/// Calls `work` once for each rank below `threads`: on a worker if one takes it in time, and otherwise here.
/// Returns when all those calls have, and passes on a panic from any of them.
pub(crate) fn share(threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let job = Job { work, panic: Mutex::new(None) };
    // One job often has the address of the last, which Miri allows only on the heap.
    #[cfg(miri)]
    let job = Box::new(job);
    let taken = ptr::from_ref::<Job>(&job).cast::<Job<'static>>().cast_mut();
    let workers = &WORKERS[..threads.max(cores()).min(MAX_THREADS) - 1];
    let (mut ranks, mut asked) = (1, 0u64);
    for (index, worker) in workers.iter().enumerate() {
        let offer = taken.wrapping_byte_add(ranks);
        if ranks < threads && worker.offer.compare_exchange(IDLE, offer, Ordering::Release, Ordering::Relaxed).is_ok() {
            worker.wake();
            (ranks, asked) = (ranks + 1, asked | 1 << index);
        }
    }
    [0].into_iter().chain(ranks..threads).for_each(|rank| job.run(rank));
    let asked = || {
        workers.iter().enumerate().filter(move |(index, _)| asked >> index & 1 == 1).map(|(_, worker)| &worker.offer)
    };
    for (rank, slot) in (1..).zip(asked()) {
        let offer = taken.wrapping_byte_add(rank);
        let waiting = slot.load(Ordering::Relaxed) == offer;
        if waiting && slot.compare_exchange(offer, IDLE, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            job.run(rank);
        }
    }
    for slot in asked() {
        wait_until(|| slot.load(Ordering::Acquire) != taken, || thread::sleep(Duration::from_micros(50)));
    }
    if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}
