//! A session as a guest holds it: the engine's, which may be away on a background run.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use wasmedge_tract_engine::{Canceller, FileKind, Model, Session, SessionOptions};

use super::{engine, upstream};
use crate::error::{self, Result, error};
use crate::log::{self, Level};
use crate::settings::settings;
use crate::vm::Vm;

/// As much as a main thread has, so that a model which runs in the foreground also runs here.
const BACKGROUND_STACK: usize = 8 << 20;

pub struct GuestSession {
    /// Shared only with the thread of a background run.
    session: Arc<Mutex<Session>>,
    canceller: Canceller,
    background: Background,
    pub(super) upstream: upstream::State,
}

enum Background {
    None,
    Running(JoinHandle<Result<()>>),
    /// Ended, and not yet waited for.
    Ended(Result<()>),
}

impl GuestSession {
    /// Opens a session on the model that `load` gives, and returns its handle.
    pub fn open(vm: &mut Vm, load: impl FnOnce(&mut Vm) -> Result<Arc<Model>>) -> Result<u32> {
        Self::open_with(vm, load, |_| SessionOptions::default())
    }

    pub fn open_with(
        vm: &mut Vm,
        load: impl FnOnce(&mut Vm) -> Result<Arc<Model>>,
        options: impl FnOnce(&Model) -> SessionOptions,
    ) -> Result<u32> {
        vm.sessions.check_room()?;
        let model = load(vm)?;
        let mut options = options(&model);
        options.profile |= settings().profile;
        let session = engine().session(&model, &vm.budget, options)?;
        let handle = vm.sessions.insert(Self {
            canceller: session.canceller(),
            session: Arc::new(Mutex::new(session)),
            background: Background::None,
            upstream: upstream::State::new(model.format(), vm.budget.clone()),
        })?;
        let (kind, size, config) = (FileKind::Model(model.format()), model.size(), &settings().engine);
        let on = format_args!("{} with up to {} threads", config.cpu.name(), config.threads);
        log::at(Level::Info, format_args!("session {handle}: {kind} of {size} bytes, on {on}"));
        Ok(handle)
    }

    /// The engine's session, after waiting for any background run.
    pub fn idle(&mut self) -> Result<&mut Session> {
        self.parts().map(|(session, _)| session)
    }

    pub(super) fn parts(&mut self) -> Result<(&mut Session, &mut upstream::State)> {
        self.settle();
        let session = Arc::get_mut(&mut self.session).ok_or_else(|| error!(Internal, "the session is still in use"))?;
        Ok((session.get_mut().unwrap_or_else(PoisonError::into_inner), &mut self.upstream))
    }

    /// Runs here and now. The outcome of a background run that was never waited for is dropped.
    pub fn run(&mut self) -> Result<()> {
        self.forget_last_run();
        Ok(self.idle()?.run()?)
    }

    /// Each run holds a clone of `runs` for as long as it lasts, which is how they are counted.
    pub fn start(&mut self, runs: &Arc<()>) -> Result<()> {
        self.forget_last_run();
        let max = settings().max_background_runs;
        if Arc::strong_count(runs) > max {
            return Err(error!(Limit, "this VM has {max} runs going, the limit of WASMEDGE_TRACT_MAX_BACKGROUND_RUNS"));
        }
        let (session, counted) = (self.session.clone(), runs.clone());
        let run = move || {
            let _counted = counted;
            error::contain(|| Ok(session.lock().unwrap_or_else(PoisonError::into_inner).run()?))
        };
        let thread = thread::Builder::new().name("tract-run".to_owned()).stack_size(BACKGROUND_STACK).spawn(run);
        self.background = Background::Running(thread.map_err(|cause| error!(Limit, "cannot start a thread: {cause}"))?);
        Ok(())
    }

    pub fn is_finished(&self) -> Result<bool> {
        match &self.background {
            Background::None => Err(not_started()),
            Background::Running(thread) => Ok(thread.is_finished()),
            Background::Ended(_) => Ok(true),
        }
    }

    /// The outcome of the background run.
    pub fn wait(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.background, Background::None) {
            Background::None => Err(not_started()),
            Background::Running(thread) => {
                thread.join().unwrap_or_else(|_| Err(error!(Internal, "the run's thread failed")))
            }
            Background::Ended(outcome) => outcome,
        }
    }

    fn forget_last_run(&mut self) {
        self.settle();
        self.background = Background::None;
        self.upstream.has_failed = false;
    }

    fn settle(&mut self) {
        if let Background::Running(_) = self.background {
            self.background = Background::Ended(self.wait());
        }
    }
}

impl Drop for GuestSession {
    fn drop(&mut self) {
        self.canceller.cancel();
        if let Ok(session) = self.idle()
            && settings().profile
        {
            log_profile(session);
        }
    }
}

fn not_started() -> error::Error {
    error!(InvalidArgument, "no background run has been started since the last wait")
}

pub(super) fn log_profile(session: &Session) {
    let statistics = session.statistics();
    let total: Duration = statistics.layers.iter().map(|layer| layer.time).sum();
    let per_run = |time: Duration| time.as_secs_f64() * 1e3 / statistics.runs.max(1) as f64;
    log::always(format_args!(
        "profile: {:.3} ms a run in layers, the mean of {} runs",
        per_run(total),
        statistics.runs
    ));
    for layer in &statistics.layers {
        let (milliseconds, percent) = (per_run(layer.time), 100.0 * layer.time.div_duration_f64(total));
        log::always(format_args!("{milliseconds:9.3} ms {percent:5.1}%  {:<24} {}", layer.operator, layer.name));
    }
}
