//! One user's conversation with a model: feeds, fetches, results and state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::budget::{Budget, Reservation};
use crate::engine::Config;
use crate::error::{Error, Result, bail, contain, ensure, error};
use crate::executor::{Canceller, Context, LayerTime};
use crate::format::Format;
use crate::graph::Value;
use crate::import::{Role, TensorId};
use crate::model::{Model, Plan, Request};
use crate::pace::Pace;
use crate::tensor::{Arena, DType, Shape, Tensor, volume};

/// How many tensors a message names, and how many fetches an empty list keeps room for.
const MOST_NAMES: usize = 64;
/// A list may have room for twice its length.
const FETCH_BYTES: usize = 2 * size_of::<TensorId>();

#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// At most the engine's.
    pub threads: Option<usize>,
    /// Inner tensors to make readable after each run.
    pub keep: Vec<String>,
    /// Whether to time each layer.
    pub profile: bool,
}

#[derive(Clone, Debug)]
pub struct Statistics {
    /// Successful ones.
    pub runs: u64,
    pub last_run: Duration,
    /// What the session holds for inputs, outputs, state and the values between layers.
    pub arena_bytes: usize,
    /// Empty unless the session is profiled.
    pub layers: Vec<LayerTime>,
}

pub struct Session {
    pub(crate) config: Config,
    model: Arc<Model>,
    pub(crate) cx: Context,
    /// Sorted, so that the order of feeding does not make another plan.
    pub(crate) feeds: Vec<(TensorId, Tensor)>,
    fetches: Vec<TensorId>,
    kept: Vec<TensorId>,
    results: Vec<(TensorId, Tensor)>,
    plan: Option<(Arc<Plan>, Reservation)>,
    /// The variables as they were before this run, which a failure puts back.
    rollback: Vec<Option<Tensor>>,
    /// The variables that earlier plans have written, which a later one must not take for constants.
    changed: BTreeSet<usize>,
    pace: Pace,
    runs: u64,
    last_run: Duration,
    /// For the model and the fetches.
    memory: Reservation,
}

impl Session {
    pub(crate) fn new(config: Config, model: Arc<Model>, budget: &Budget, options: SessionOptions) -> Result<Self> {
        let mut cx = config.context(Arena::pooled(budget.clone()), options.threads);
        cx.profile = options.profile.then(Default::default);
        let mut session = Self {
            kept: options.keep.iter().map(|name| model.source.find(name, Role::Fetch)).collect::<Result<_>>()?,
            memory: budget.reserve(model.source_bytes)?,
            config,
            model,
            cx,
            feeds: Vec::new(),
            fetches: Vec::new(),
            results: Vec::new(),
            plan: None,
            rollback: Vec::new(),
            changed: BTreeSet::new(),
            pace: Pace::default(),
            runs: 0,
            last_run: Duration::ZERO,
        };
        if session.is_lite() {
            let mut inputs = session.model.source.interface().input_ids.clone();
            inputs.sort_unstable();
            inputs.dedup();
            session.prepare(&inputs)?;
        }
        Ok(session)
    }

    /// A new session on the same model, threads and feeds.
    pub(crate) fn fork(&self) -> Result<Self> {
        let options = SessionOptions { threads: Some(self.cx.kernels.threads()), ..Default::default() };
        let mut fork = Self::new(self.config, self.model.clone(), self.cx.arena.budget(), options)?;
        fork.feeds.clone_from(&self.feeds);
        Ok(fork)
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    fn is_lite(&self) -> bool {
        self.model.format() == Format::TensorFlowLite
    }

    /// Sets an input until it is set again. A TensorFlow Lite input takes on the new shape. As in TensorFlow's C API,
    /// a TensorFlow feed may bring more bytes than its shape needs.
    pub fn feed(&mut self, name: &str, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<()> {
        let id = self.model.source.find(name, Role::Feed)?;
        if let Some(expected) = self.model.source.dtype(id) {
            ensure!(dtype == expected, WrongType, "input {name:?} takes {expected}, not {dtype}");
        }
        let needed = volume(shape)? * dtype.size();
        let bytes = if self.is_lite() { bytes } else { bytes.get(..needed).unwrap_or(bytes) };
        let given = bytes.len();
        ensure!(given == needed, WrongSize, "input {name:?} of {dtype}{shape:?} takes {needed} bytes, not {given}");
        // The old value goes first, so that the new one gets its memory.
        self.feeds.retain(|(fed, _)| *fed != id);
        let tensor = self.cx.arena.copy(dtype, shape, bytes)?;
        self.feeds.insert(self.feeds.partition_point(|(fed, _)| *fed < id), (id, tensor));
        Ok(())
    }

    /// Like [`Self::feed`], with the type and shape of the last feed, or else of the model.
    pub fn feed_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let id = self.model.source.find(name, Role::Feed)?;
        let (dtype, shape) = match self.fed(id) {
            Some(last) => (last.dtype(), Shape::from(last.shape())),
            None => self.declared(id).ok_or_else(|| error!(WrongSize, "input {name:?} has no fixed type and shape"))?,
        };
        self.feed(name, dtype, &shape, bytes)
    }

    fn declared(&self, id: TensorId) -> Option<(DType, Shape)> {
        let info = self.model.source.describe(id);
        Some((info.dtype?, info.fixed_shape()?.collect()))
    }

    /// What an input was last fed.
    pub fn input(&self, name: &str) -> Option<&Tensor> {
        self.fed(self.model.source.find(name, Role::Feed).ok()?)
    }

    fn fed(&self, id: TensorId) -> Option<&Tensor> {
        self.feeds.binary_search_by_key(&id, |(fed, _)| *fed).ok().map(|at| &self.feeds[at].1)
    }

    pub fn clear_feeds(&mut self) {
        self.feeds.clear();
    }

    /// Asks every later run for this tensor. Without any fetch, a run computes the model's outputs, as a TensorFlow
    /// Lite run always does.
    pub fn fetch(&mut self, name: &str) -> Result<()> {
        let id = self.model.source.find(name, Role::Fetch)?;
        let implied = self.is_lite() && self.model.source.interface().output_ids.contains(&id);
        if !implied && !self.fetches.contains(&id) {
            self.memory.grow(FETCH_BYTES)?;
            self.fetches.push(id);
        }
        Ok(())
    }

    /// Drops the fetches and their results.
    pub fn clear_fetches(&mut self) {
        self.memory.shrink(self.fetches.len() * FETCH_BYTES);
        self.fetches.clear();
        self.fetches.shrink_to(MOST_NAMES);
        self.results.clear();
    }

    /// After a failure the session has no results, and is otherwise as it was.
    pub fn run(&mut self) -> Result<()> {
        let started = Instant::now();
        self.results.clear();
        self.check_inputs()?;
        let plan = match &self.plan {
            Some((plan, _)) if self.suits(plan) => plan.clone(),
            _ => self.prepare(&self.feeds.iter().map(|(id, _)| *id).collect::<Vec<_>>())?,
        };
        if self.cx.variables.is_empty() {
            self.cx.variables.clone_from(&plan.variables);
        }
        self.rollback.clone_from(&self.cx.variables);
        self.cx.start_clock();
        self.cx.kernels.set_sharing(self.pace.is_shared());
        let outcome = contain(|| self.cx.run(&plan.graph, self.feeds.iter().map(|(_, tensor)| tensor.clone().into())));
        let outcome = outcome.and_then(|values| {
            self.plan.iter_mut().try_for_each(|(plan, memory)| memory.grow_to(plan.bytes()))?;
            plan.fetches.iter().zip(values).try_for_each(|(&id, value)| self.keep(id, value))
        });
        if outcome.is_ok() {
            (self.runs, self.last_run) = (self.runs + 1, started.elapsed());
            self.pace.record(self.last_run);
        } else {
            std::mem::swap(&mut self.cx.variables, &mut self.rollback);
            self.results.clear();
        }
        self.rollback.clear();
        self.cx.kernels.set_sharing(true);
        outcome
    }

    fn keep(&mut self, id: TensorId, value: Value) -> Result<()> {
        let Value::Tensor(tensor) = value else {
            bail!(
                "{:?} cannot be fetched: this run gave it {value:?}, not a tensor",
                self.model.source.describe(id).name
            );
        };
        self.results.push((id, tensor));
        Ok(())
    }

    /// A TensorFlow graph needs only the inputs that its fetches depend on, which its importer checks.
    fn check_inputs(&self) -> Result<()> {
        let inputs = &self.model.source.interface().input_ids;
        match inputs.iter().find(|&&id| self.is_lite() && self.fed(id).is_none()) {
            Some(&id) => Err(self.missing_input(id)),
            None => Ok(()),
        }
    }

    fn missing_input(&self, id: TensorId) -> Error {
        let name = self.model.source.describe(id).name;
        let takes = |(dtype, shape): (DType, Shape)| {
            Some(format!("{dtype}{shape:?}, {} bytes", volume(&shape).ok()? * dtype.size()))
        };
        let takes = self.declared(id).and_then(takes).unwrap_or_else(|| "of no fixed size".into());
        let names: Vec<&str> = self.model.inputs().iter().take(MOST_NAMES).map(|input| input.name.as_str()).collect();
        error!(MissingInput, "input {name:?} ({takes}) has not been set; the model's inputs are {names:?}")
    }

    fn wanted(&self) -> impl Iterator<Item = TensorId> {
        let declared = self.is_lite() || self.fetches.is_empty();
        let outputs = self.model.source.interface().output_ids.iter().filter(move |_| declared);
        outputs.chain(&self.fetches).chain(&self.kept).copied()
    }

    fn suits(&self, plan: &Plan) -> bool {
        plan.feeds.iter().eq(self.feeds.iter().map(|(id, _)| id)) && self.wanted().eq(plan.fetches.iter().copied())
    }

    fn prepare(&mut self, feeds: &[TensorId]) -> Result<Arc<Plan>> {
        if let Some((old, _)) = self.plan.take() {
            let address = |value: &Option<Tensor>| value.as_ref().map(|tensor| tensor.bytes().as_ptr());
            let pairs = self.cx.variables.iter().zip(&old.variables).enumerate();
            self.changed
                .extend(pairs.filter(|(_, (now, initial))| address(now) != address(initial)).map(|(handle, _)| handle));
        }
        let request = Request { feeds, fetches: &self.wanted().collect::<Vec<_>>(), changed: &self.changed };
        let plan = self.model.plan(&self.config, self.cx.arena.budget(), &request)?;
        self.plan = Some((plan.clone(), self.cx.arena.reserve(plan.bytes())?));
        Ok(plan)
    }

    /// A result of the last run.
    pub fn output(&self, name: &str) -> Result<&Tensor> {
        let id = self.model.source.find(name, Role::Fetch)?;
        let result = self.results.iter().find(|(fetched, _)| *fetched == id).map(|(_, tensor)| tensor);
        result.ok_or_else(|| match self.wanted().any(|wanted| wanted == id) {
            true => error!("output {name:?} has no value: no run has succeeded since it was asked for"),
            false => {
                let outputs: Vec<String> =
                    self.wanted().take(MOST_NAMES).map(|id| self.model.source.describe(id).name).collect();
                error!(UnknownTensor, "{name:?} is not among the tensors that a run gives, which are {outputs:?}")
            }
        })
    }

    /// Puts recurrent state and variables back to where a new session has them.
    pub fn reset_state(&mut self) {
        self.cx.variables.clear();
    }

    pub fn canceller(&self) -> Canceller {
        self.cx.canceller.clone()
    }

    pub fn statistics(&self) -> Statistics {
        let layers = self.cx.profile.as_ref().map(|profile| profile.layers.clone()).unwrap_or_default();
        Statistics { runs: self.runs, last_run: self.last_run, arena_bytes: self.cx.arena.held(), layers }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.plan = None;
        self.model.trim_plans();
    }
}
