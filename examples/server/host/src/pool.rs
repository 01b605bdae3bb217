//! The workers, each a thread with a guest of its own, and the queue before them.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use server_messages::Description;
use tokio::sync::{Semaphore, oneshot};

use crate::guest::{Guest, Recipe};
use crate::metrics::Metrics;
use crate::reply::{Failure, fail};

/// As much as a main thread has.
const STACK: usize = 8 << 20;

type Job = Box<dyn FnOnce(&mut Guest) + Send>;

/// Dropping it ends the workers.
pub struct Pool {
    jobs: Sender<Job>,
    /// One for each request that waits or runs. A job holds its own, so clients that leave cannot make the queue grow.
    places: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

/// What all the workers share.
struct Shared {
    recipe: Recipe,
    jobs: Mutex<Receiver<Job>>,
    metrics: Arc<Metrics>,
}

impl Pool {
    /// Returns once every worker has loaded the model.
    pub fn start(
        recipe: Recipe,
        workers: NonZero<usize>,
        queue: usize,
        metrics: Arc<Metrics>,
    ) -> Result<(Self, Description, Vec<JoinHandle<()>>)> {
        let (jobs, receiver) = mpsc::channel();
        let shared = Arc::new(Shared { recipe, jobs: receiver.into(), metrics: metrics.clone() });
        let (mut description, mut threads) = (Description::default(), Vec::new());
        for _ in 0..workers.get() {
            let (shared, (loaded, has_loaded)) = (shared.clone(), mpsc::channel());
            threads.push(thread::Builder::new().stack_size(STACK).spawn(move || {
                // A server that has lost a worker should be restarted, not limp on.
                match catch_unwind(AssertUnwindSafe(|| shared.work(&loaded))) {
                    Ok(Ok(())) => return,
                    Ok(Err(error)) => eprintln!("error: {error:#}"),
                    Err(_) => {}
                }
                process::exit(1);
            })?);
            // The next one then finds the model loaded, and shares its weights.
            description = has_loaded.recv().unwrap_or_default();
            metrics.workers.inc();
        }
        let places = Arc::new(Semaphore::new(workers.get() + queue));
        Ok((Self { jobs, places, metrics }, description, threads))
    }

    /// Has the next free worker run `job`. A job whose client has left by its turn is skipped.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Guest) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let ((reply, answer), waiting) = (oneshot::channel(), Arc::new(()));
        let client = Arc::downgrade(&waiting);
        self.submit(move |guest| client.upgrade().map(|_| job(guest)), |outcome| _ = reply.send(outcome))?;
        answer.await.ok().flatten().ok_or_else(|| fail!(INTERNAL_SERVER_ERROR, "the worker failed"))?
    }

    /// Queues `job`. Its result is delivered once its place is free, so that the client's next request can have that.
    pub fn submit<T>(
        &self,
        job: impl FnOnce(&mut Guest) -> T + Send + 'static,
        deliver: impl FnOnce(T) + Send + 'static,
    ) -> Result<(), Failure> {
        let place = self.places.clone().try_acquire_owned();
        let place = place.map_err(|_| fail!(SERVICE_UNAVAILABLE, "the queue is full"))?;
        let metrics = self.metrics.clone();
        metrics.queued.inc();
        let job = move |guest: &mut Guest| {
            metrics.queued.dec();
            metrics.busy.inc();
            let outcome = job(guest);
            metrics.busy.dec();
            drop(place);
            deliver(outcome);
        };
        self.jobs.send(Box::new(job)).map_err(|_| fail!(INTERNAL_SERVER_ERROR, "there is no worker"))
    }
}

impl Shared {
    /// Fails only if the model does not load. A guest that traps costs one request, and is replaced.
    fn work(&self, loaded: &Sender<Description>) -> Result<()> {
        let serve = |guest: &mut Guest, description| {
            let _ = loaded.send(description);
            while guest.trap.is_none() {
                let job = self.jobs.lock().ok()?.recv().ok()?;
                job(guest);
            }
            guest.trap.take()
        };
        while let Some(trap) = self.recipe.with_guest(serve)? {
            eprintln!("replacing a guest: {trap:#}");
            self.metrics.traps.inc();
        }
        Ok(())
    }
}
