//! The process's one pool of worker threads.
//!
//! A caller offers its job to idle workers, works on it itself, then withdraws the offers that nobody took. So a
//! busy, sleeping or missing worker never holds a session up, and many sessions can share the pool.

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

const IDLE: *mut Job<'static> = ptr::null_mut();
const BUSY: *mut Job<'static> = ptr::dangling_mut();

static WORKERS: [Worker; MAX_THREADS - 1] =
    [const { Worker { offer: AtomicPtr::new(IDLE), thread: OnceLock::new() } }; MAX_THREADS - 1];
static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

#[repr(align(128))]
struct Worker {
    offer: AtomicPtr<Job<'static>>,
    /// Started at the first offer. `None` if the system refused, and then its offers are all withdrawn.
    thread: OnceLock<Option<Thread>>,
}

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    next_seat: AtomicUsize,
    finished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn sit(&self, seat: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.work)(seat))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

impl Worker {
    fn wake(&'static self) {
        let start = || thread::Builder::new().name("wasmedge-tract".into()).spawn(|| self.serve());
        if let Some(thread) = self.thread.get_or_init(|| start().ok().map(|handle| handle.thread().clone())) {
            thread.unpark();
        }
    }

    fn serve(&self) {
        loop {
            wait_until(|| self.offer.load(Ordering::Relaxed) != IDLE, thread::park);
            let offer = self.offer.load(Ordering::Relaxed);
            if offer == IDLE || self.offer.compare_exchange(offer, BUSY, Ordering::Acquire, Ordering::Relaxed).is_err()
            {
                continue;
            }
            // SAFETY: the offer can no longer be withdrawn, so `share` keeps the job alive until `finished` counts it.
            let job = unsafe { &*offer };
            job.sit(job.next_seat.fetch_add(1, Ordering::Relaxed));
            self.offer.store(IDLE, Ordering::Release);
            job.finished.fetch_add(1, Ordering::Release);
        }
    }
}

/// Spins for a bounded time, and calls `rest` between looks after that.
fn wait_until(ready: impl Fn() -> bool, rest: fn()) {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
            rest();
            start = None;
        } else {
            // On an oversubscribed machine, the thread that we wait for may need this core.
            thread::yield_now();
        }
    }
}

/// Calls `work(0)` here and `work(seat)` on any workers that are free, with distinct seats below `threads`.
/// Returns when all those calls have, and passes on a panic from any of them.
pub(crate) fn share(threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let job = Job { work, next_seat: AtomicUsize::new(1), finished: AtomicUsize::new(0), panic: Mutex::new(None) };
    let offer = ptr::from_ref(&job).cast::<Job<'static>>().cast_mut();
    let workers = &WORKERS[..threads.max(*CORES).min(MAX_THREADS) - 1];
    let (mut offered, mut asked) = (0, 0);
    while offered + 1 < threads && asked < workers.len() {
        if workers[asked].offer.compare_exchange(IDLE, offer, Ordering::Release, Ordering::Relaxed).is_ok() {
            workers[asked].wake();
            offered += 1;
        }
        asked += 1;
    }
    job.sit(0);
    let withdraw =
        |worker: &&Worker| worker.offer.compare_exchange(offer, IDLE, Ordering::Relaxed, Ordering::Relaxed).is_ok();
    let taken = offered - workers[..asked].iter().filter(withdraw).count();
    wait_until(|| job.finished.load(Ordering::Acquire) == taken, || thread::sleep(Duration::from_micros(50)));
    if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}
