//! One user's conversation with a model: feeds, fetches, results and state.

mod feedback;
mod thread_tuner;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use wasmedge_tract_kernels::Canceller;

use crate::budget::{Budget, Hold, Reservation};
use crate::config::Config;
use crate::entry::{Entry, MAX_NAMES_SHOWN};
use crate::error::{Error, Result, bail, contain, ensure, error};
use crate::executor::{Context, Schedules};
use crate::format::Format;
use crate::graph::Value;
use crate::import::{Role, TensorId};
use crate::model::{Model, Plan, Request};
use crate::profile::LayerTime;
use crate::tensor::{Arena, DType, Shape, Tensor, volume};
use feedback::Feedback;
use thread_tuner::ThreadTuner;

/// How many fetches an empty list keeps room for.
const IDLE_FETCHES: usize = 64;
/// A list may have room for twice its length.
const FETCH_BYTES: usize = 2 * size_of::<TensorId>();

#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// The signature to start with; see [`Model::entry`].
    pub signature: Option<String>,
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

/// What a session holds for one entry point.
#[derive(Default)]
pub(crate) struct Call {
    entry: usize,
    /// Sorted, so that the order of feeding does not make another plan.
    pub feeds: Vec<(TensorId, Tensor)>,
    fetches: Vec<TensorId>,
    kept: Vec<TensorId>,
    results: Vec<(TensorId, Tensor)>,
    feedback: Vec<Feedback>,
    plan: Option<(Arc<Plan>, Vec<Hold>)>,
    /// For the plan, while another entry point is selected.
    schedules: Schedules,
    /// Whether the session has the first values of the plan's variables.
    has_variables: bool,
}

impl Call {
    fn set_feed(&mut self, id: TensorId, tensor: Tensor) {
        match self.feeds.binary_search_by_key(&id, |(fed, _)| *fed) {
            Ok(at) => self.feeds[at].1 = tensor,
            Err(at) => self.feeds.insert(at, (id, tensor)),
        }
    }
}

pub struct Session {
    pub(crate) config: Config,
    model: Arc<Model>,
    pub(crate) cx: Context,
    /// For the selected entry point.
    pub(crate) call: Call,
    /// For those that were selected before.
    others: HashMap<usize, Call>,
    /// The variables as they were before this run, which a failure puts back.
    rollback: Vec<Value>,
    /// The states of [`Self::feed_back`] that the selected signature does not use.
    parked: HashMap<String, Tensor>,
    is_state_lost: bool,
    /// Takes the place of a state while a run has it.
    vacancy: Tensor,
    /// The variables that earlier plans have written, which a later one must not take for constants.
    changed: BTreeSet<usize>,
    tuner: ThreadTuner,
    runs: u64,
    last_run: Duration,
    /// For the lists of fetches and states.
    memory: Reservation,
    _model: Vec<Hold>,
}

impl Session {
    pub(crate) fn new(config: Config, model: Arc<Model>, budget: &Budget, options: SessionOptions) -> Result<Self> {
        let mut cx = Context::new(&config, Arena::pooled(budget.clone()), options.threads);
        cx.profile = options.profile.then(Default::default);
        let entry = model.entry(options.signature.as_deref())?;
        let kept = options.keep.iter().map(|name| entry.find(name, Role::Fetch)).collect::<Result<_>>()?;
        let mut session = Self {
            call: Call { entry: entry.index, kept, ..Call::default() },
            memory: budget.reserve(0)?,
            _model: model.charges.iter().map(|&charge| budget.hold(charge)).collect::<Result<_>>()?,
            config,
            model,
            cx,
            others: HashMap::new(),
            rollback: Vec::new(),
            parked: HashMap::new(),
            is_state_lost: false,
            vacancy: Tensor::flag(false),
            changed: BTreeSet::new(),
            tuner: ThreadTuner::default(),
            runs: 0,
            last_run: Duration::ZERO,
        };
        session.prepare_lite().map(|()| session)
    }

    /// A TensorFlow Lite model's feeds are known beforehand, so what it lacks is reported at once.
    fn prepare_lite(&mut self) -> Result<()> {
        if self.is_lite() && self.call.plan.is_none() {
            let mut inputs = self.entry().point.input_ids.clone();
            inputs.sort_unstable();
            inputs.dedup();
            self.prepare(&inputs)?;
        }
        Ok(())
    }

    /// A new session on the same model, signature, threads and feeds.
    pub(crate) fn fork(&self) -> Result<Self> {
        let (signature, threads) = (self.signature().map(Into::into), Some(self.cx.kernels.threads()));
        let options = SessionOptions { signature, threads, ..Default::default() };
        let mut fork = Self::new(self.config, self.model.clone(), self.cx.arena.budget(), options)?;
        fork.call.feeds.clone_from(&self.call.feeds);
        Ok(fork)
    }

    /// Turns to another signature, on the same variables. Each signature keeps its own feeds, fetches and results.
    /// After a failure the selection is as it was.
    pub fn select(&mut self, signature: &str) -> Result<()> {
        let (before, entry) = (self.call.entry, self.model.entry(Some(signature))?.index);
        self.turn_to(entry);
        self.prepare_lite().inspect_err(|_| self.turn_to(before))
    }

    fn turn_to(&mut self, entry: usize) {
        self.note_changed_variables();
        self.park_states();
        self.call.schedules = std::mem::take(&mut self.cx.schedules);
        self.others.insert(self.call.entry, std::mem::take(&mut self.call));
        self.call = self.others.remove(&entry).unwrap_or(Call { entry, ..Call::default() });
        self.cx.schedules = std::mem::take(&mut self.call.schedules);
        self.unpark_states();
    }

    /// The key of the selected signature, if one has been named.
    pub fn signature(&self) -> Option<&str> {
        Some(&self.model.signatures().get(self.call.entry.checked_sub(1)?)?.key)
    }

    /// The selected entry point.
    pub fn entry(&self) -> Entry<'_> {
        self.model.entry_at(self.call.entry)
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
        let id = self.entry().find(name, Role::Feed)?;
        if let Some(expected) = self.model.source.dtype(id) {
            ensure!(dtype == expected, WrongType, "input {name:?} takes {expected}, not {dtype}");
        }
        let needed = volume(shape)? * dtype.size();
        let is_exact = matches!(self.model.format(), Format::TensorFlowLite | Format::Onnx);
        let bytes = if is_exact { bytes } else { bytes.get(..needed).unwrap_or(bytes) };
        let given = bytes.len();
        ensure!(given == needed, WrongSize, "input {name:?} of {dtype}{shape:?} takes {needed} bytes, not {given}");
        // The old value goes first, so that the new one gets its memory.
        self.call.feeds.retain(|(fed, _)| *fed != id);
        let tensor = self.cx.arena.copy(dtype, shape, bytes)?;
        self.call.set_feed(id, tensor);
        Ok(())
    }

    /// Like [`Self::feed`], without a copy.
    pub(crate) fn feed_tensor(&mut self, name: &str, tensor: Tensor) -> Result<()> {
        let id = self.entry().find(name, Role::Feed)?;
        self.model.source.dtype(id).map_or(Ok(()), |expected| tensor.expect_type(expected))?;
        self.call.set_feed(id, tensor);
        Ok(())
    }

    /// Like [`Self::feed`], with the type and shape of the last feed, or else of the model.
    pub fn feed_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let id = self.entry().find(name, Role::Feed)?;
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
        self.fed(self.entry().find(name, Role::Feed).ok()?)
    }

    fn fed(&self, id: TensorId) -> Option<&Tensor> {
        self.call.feeds.binary_search_by_key(&id, |(fed, _)| *fed).ok().map(|at| &self.call.feeds[at].1)
    }

    /// The states of [`Self::feed_back`] stay.
    pub fn clear_feeds(&mut self) {
        let Call { feeds, feedback, .. } = &mut self.call;
        feeds.retain(|(id, _)| feedback.iter().any(|feedback| feedback.input == *id));
    }

    /// Asks every later run for this tensor. Without any fetch, a run computes the model's outputs, as a TensorFlow
    /// Lite run always does.
    pub fn fetch(&mut self, name: &str) -> Result<()> {
        let id = self.entry().find(name, Role::Fetch)?;
        let implied = self.is_lite() && self.entry().point.output_ids.contains(&id);
        if !implied && !self.call.fetches.contains(&id) {
            self.memory.grow(FETCH_BYTES)?;
            self.call.fetches.push(id);
        }
        Ok(())
    }

    /// Drops the fetches and their results.
    pub fn clear_fetches(&mut self) {
        self.memory.shrink(self.call.fetches.len() * FETCH_BYTES);
        self.call.fetches.clear();
        self.call.fetches.shrink_to(IDLE_FETCHES);
        self.call.results.clear();
    }

    /// After a failure the session has no results, and is otherwise as it was, unless the error says that its state must
    /// be reset.
    pub fn run(&mut self) -> Result<()> {
        self.call.results.clear();
        self.start_states()?;
        self.check_inputs()?;
        let plan = match &self.call.plan {
            Some((plan, _)) if self.suits(plan) => plan.clone(),
            _ => self.prepare(&self.call.feeds.iter().map(|(id, _)| *id).collect::<Vec<_>>())?,
        };
        if !std::mem::replace(&mut self.call.has_variables, true) {
            self.cx.variables.resize(plan.variables.len(), Value::Absent);
            let unset = self.cx.variables.iter_mut().zip(&plan.variables).filter(|(value, _)| value.is_absent());
            unset.for_each(|(value, first)| value.clone_from(first));
        }
        self.rollback.clone_from(&self.cx.variables);
        let (started, mut is_in_place) = (self.cx.start_clock(), false);
        self.cx.kernels.set_sharing(self.tuner.is_shared());
        // A state that the model changes in place is handed over, because a second owner would force a copy.
        let Call { feeds, feedback, .. } = &mut self.call;
        let inputs = feeds.iter_mut().zip(&plan.overwrites).map(|((id, tensor), &is_overwritten)| {
            let is_given = is_overwritten && feedback.iter().any(|feedback| feedback.input == *id);
            is_in_place |= is_given;
            if is_given { std::mem::replace(tensor, self.vacancy.clone()) } else { tensor.clone() }.into()
        });
        let mut outcome = contain(|| self.cx.run(&plan.graph, inputs)).and_then(|values| {
            self.cx.check_deadline()?;
            plan.fetches.iter().zip(values).try_for_each(|(&id, value)| self.keep(id, value))?;
            self.advance_states()
        });
        if let Err(error) = &mut outcome {
            std::mem::swap(&mut self.cx.variables, &mut self.rollback);
            self.call.results.clear();
            if is_in_place {
                *error = self.lose_states(error);
            }
        } else {
            (self.runs, self.last_run) = (self.runs + 1, started.elapsed());
            self.tuner.record(self.last_run);
        }
        self.rollback.clear();
        self.cx.rest();
        outcome
    }

    fn keep(&mut self, id: TensorId, value: Value) -> Result<()> {
        let Value::Tensor(tensor) = value else {
            bail!(
                "{:?} cannot be fetched: this run gave it {value:?}, not a tensor",
                self.model.source.describe(id).name
            );
        };
        self.call.results.push((id, tensor));
        Ok(())
    }

    /// A TensorFlow graph needs only the inputs that its fetches depend on, which its importer checks.
    fn check_inputs(&self) -> Result<()> {
        let inputs = &self.entry().point.input_ids;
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
        let names: Vec<&str> =
            self.entry().inputs().iter().take(MAX_NAMES_SHOWN).map(|input| input.name.as_str()).collect();
        error!(MissingInput, "input {name:?} ({takes}) has not been set; the model's inputs are {names:?}")
    }

    fn wanted(&self) -> impl Iterator<Item = TensorId> {
        let declared = self.is_lite() || self.call.fetches.is_empty();
        let outputs = self.entry().point.output_ids.iter().filter(move |_| declared);
        outputs.chain(&self.call.fetches).chain(&self.call.kept).copied().chain(self.fed_back_outputs())
    }

    fn suits(&self, plan: &Plan) -> bool {
        plan.feeds.iter().eq(self.call.feeds.iter().map(|(id, _)| id))
            && self.wanted().eq(plan.fetches.iter().copied())
            && plan.is_current(&self.changed)
    }

    fn note_changed_variables(&mut self) {
        if let Some((plan, _)) = &self.call.plan {
            let address = |value: &Value| value.tensor().map(|tensor| tensor.bytes().as_ptr());
            let pairs = self.cx.variables.iter().zip(&plan.variables).enumerate();
            let changed = pairs.filter(|(_, (now, first))| !now.is_absent() && address(now) != address(first));
            self.changed.extend(changed.map(|(handle, _)| handle));
        }
    }

    fn prepare(&mut self, feeds: &[TensorId]) -> Result<Arc<Plan>> {
        self.note_changed_variables();
        (self.call.plan, self.call.has_variables, self.cx.schedules) = Default::default();
        let fetches: Vec<_> = self.wanted().collect();
        let request = Request { entry: self.entry().point, feeds, fetches: &fetches, changed: &self.changed };
        let plan = self.model.plan(&self.config, &self.cx, &request)?;
        self.call.plan = Some((plan.clone(), plan.hold(self.cx.arena.budget())?));
        Ok(plan)
    }

    /// A result of the last run.
    pub fn output(&self, name: &str) -> Result<&Tensor> {
        let id = self.entry().find(name, Role::Fetch)?;
        let result = self.call.results.iter().find(|(fetched, _)| *fetched == id).map(|(_, tensor)| tensor);
        result.ok_or_else(|| match self.wanted().any(|wanted| wanted == id) {
            true => error!("output {name:?} has no value: no run has succeeded since it was asked for"),
            false => {
                let outputs: Vec<String> =
                    self.wanted().take(MAX_NAMES_SHOWN).map(|id| self.model.source.describe(id).name).collect();
                error!(UnknownTensor, "{name:?} is not among the tensors that a run gives, which are {outputs:?}")
            }
        })
    }

    /// Puts recurrent state and variables back to where a new session has them.
    pub fn reset_state(&mut self) {
        self.cx.variables.clear();
        self.clear_states();
        self.others.values_mut().chain([&mut self.call]).for_each(|call| call.has_variables = false);
    }

    pub fn canceller(&self) -> Canceller {
        self.cx.kernels.canceller()
    }

    pub fn statistics(&self) -> Statistics {
        let layers = self.cx.profile.as_ref().map(|profile| profile.layers.clone()).unwrap_or_default();
        Statistics { runs: self.runs, last_run: self.last_run, arena_bytes: self.cx.arena.held(), layers }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        (self.call.plan, self.cx.schedules) = Default::default();
        self.others.clear();
        self.model.trim_plans();
    }
}
