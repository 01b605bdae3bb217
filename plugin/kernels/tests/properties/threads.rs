use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};
use wasmedge_tract_kernels::{Context, Cpu, Error};

/// So costly that each item is a task of its own.
const COSTLY: usize = usize::MAX;
const ROUNDS: usize = if cfg!(miri) { 4 } else { 300 };
const SESSIONS: usize = if cfg!(miri) { 4 } else { 6 };
const ITEMS: usize = if cfg!(miri) { 7 } else { 37 };

#[test]
fn many_sessions_share_the_pool() {
    thread::scope(|scope| {
        for session in 0..SESSIONS {
            scope.spawn(move || {
                let (mut context, mut counts) = (Context::new(Cpu::detect(), 1 + session), [0; ITEMS]);
                for _ in 0..ROUNDS {
                    context.for_chunks(&mut counts, 1, COSTLY, |first, chunk| chunk[0] += first).unwrap();
                }
                assert_eq!(counts, std::array::from_fn(|index| ROUNDS * index));
            });
        }
    });
}

/// With one task each and the caller's the quickest, the pool's own orderings are all that publishes the others.
#[test]
fn a_job_and_its_results_pass_between_threads() {
    let mut context = Context::new(Cpu::detect(), 3);
    for round in 0..4 {
        let (mut sums, started) = ([round; 3], AtomicBool::new(false));
        let work = |first: usize, chunk: &mut [usize]| {
            if first == 0 {
                // Other tests may be using the workers, so this wait is bounded.
                (0..200).take_while(|_| !started.load(Ordering::Relaxed)).for_each(|_| thread::yield_now());
            } else {
                started.store(true, Ordering::Relaxed);
                thread::yield_now();
            }
            chunk[0] += first;
        };
        context.for_chunks(&mut sums, 1, COSTLY, work).unwrap();
        assert_eq!(sums, [round, round + 1, round + 2]);
    }
}

/// Offers are withdrawn and made again while a worker is about to take one.
#[test]
fn a_slow_worker_meets_a_later_job() {
    let (mut context, mut counts) = (Context::new(Cpu::detect(), 3), [0; 3]);
    for _ in 0..10 * ROUNDS {
        context.for_chunks(&mut counts, 1, COSTLY, |_, chunk| chunk[0] += 1).unwrap();
    }
    assert_eq!(counts, [10 * ROUNDS; 3]);
}

#[test]
fn a_workers_panic_reaches_the_caller_and_the_pool_goes_on() {
    let (mut context, caller, seen) = (Context::new(Cpu::detect(), 2), thread::current().id(), AtomicBool::new(false));
    let work = |_, _: &mut [u8]| {
        if thread::current().id() != caller {
            seen.store(true, Ordering::Relaxed);
            panic!("from a worker");
        }
        thread::sleep(Duration::from_millis(1));
    };
    for _ in 0..2 {
        // Other tests may be using the workers, and then the caller does everything.
        let attempt = |_| catch_unwind(AssertUnwindSafe(|| context.for_chunks(&mut [0; 8], 1, COSTLY, work))).err();
        let panic = (0..5000).find_map(attempt).expect("no worker ever helped");
        assert_eq!(panic.downcast_ref(), Some(&"from a worker"));
        assert!(seen.swap(false, Ordering::Relaxed));
    }
}

#[test]
fn a_deadline_stops_work_between_tasks() {
    for threads in [1, 2] {
        let (mut context, mut done) =
            (Context::new(Cpu::detect(), threads), [false; if cfg!(miri) { 40 } else { 1000 }]);
        context.set_deadline(Some(Instant::now()));
        assert_eq!(context.for_chunks(&mut done, 1, COSTLY, |_, chunk| chunk[0] = true), Err(Error::Deadline));
        assert!(done.iter().filter(|&&done| done).count() < 20);
    }
}

#[test]
fn only_this_cpus_instruction_sets_can_be_named() {
    assert!(Cpu::available().all(|cpu| Cpu::named(cpu.name()) == Ok(cpu)));
    assert!(Cpu::named("mmx").unwrap_err().to_string().contains("named \"mmx\"; it has portable"));
}
