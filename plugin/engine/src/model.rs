//! A parsed model, immutable and shared, and the plans that have been made from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::budget::{Budget, Charge, Hold, Reservation};
use crate::cache::{Cache, Caches};
use crate::config::Config;
use crate::entry::{Entry, MAX_NAMES_SHOWN};
use crate::error::{Result, contain, error};
use crate::executor::Context;
use crate::fingerprint::Fingerprint;
use crate::format::Format;
use crate::graph::{Graph, Value};
use crate::import::{EntryPoint, Job, Source, TensorId};
use crate::info::{Signature, TensorInfo};
use crate::plan;
use crate::tensor::{Arena, Tensor};
use crate::weights::{Packer, WeightStore};

const MAX_PLANS: usize = 8;
/// For all models together: no guest is charged for a plan that is idle.
const MAX_IDLE_PLAN_BYTES: usize = 256 << 20;

pub struct Model {
    format: Format,
    pub(crate) source: Box<dyn Source>,
    /// What the parsed file holds, without the plans.
    pub(crate) charges: Vec<Charge>,
    account: Budget,
    /// Of a file whose bytes are not kept.
    pub(crate) fingerprint: Option<Fingerprint>,
    weights: WeightStore,
    plans: Arc<Cache<Plan>>,
    /// Those of all the engine's models.
    all_plans: Arc<Caches<Plan>>,
}

/// What a session wants a plan for.
pub(crate) struct Request<'a> {
    pub entry: &'a EntryPoint,
    pub feeds: &'a [TensorId],
    pub fetches: &'a [TensorId],
    /// The variables that the session has written under other plans.
    pub changed: &'a BTreeSet<usize>,
}

/// A model made ready for given feeds and fetches, of any shapes.
pub(crate) struct Plan {
    subgraph: usize,
    pub feeds: Vec<TensorId>,
    pub fetches: Vec<TensorId>,
    pub graph: Graph,
    pub variables: Vec<Value>,
    /// For each feed, whether a node changes it in place if it may.
    pub overwrites: Vec<bool>,
    /// The variables that were taken for constants.
    frozen: Vec<usize>,
    /// For the graph and its constants, and for each packed weight.
    charges: Vec<Charge>,
    _graph_memory: Reservation,
}

impl Plan {
    /// Whether it takes none of these variables for a constant.
    pub fn is_current(&self, changed: &BTreeSet<usize>) -> bool {
        changed.is_empty() || !self.frozen.iter().any(|handle| changed.contains(handle))
    }

    pub fn bytes(&self) -> usize {
        self.charges.iter().map(|charge| charge.bytes).sum()
    }

    /// Charges it to a budget, which pays once for whatever it has in common with other plans.
    pub fn hold(&self, budget: &Budget) -> Result<Vec<Hold>> {
        self.charges.iter().map(|&charge| budget.hold(charge)).collect()
    }
}

impl Model {
    pub(crate) fn new(format: Format, source: Box<dyn Source>, account: Budget, all_plans: Arc<Caches<Plan>>) -> Self {
        let (charges, weights) = (vec![Charge::new(account.used())], WeightStore::default());
        Self { format, source, charges, account, fingerprint: None, weights, plans: all_plans.add(), all_plans }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The entry point of a signature, or the one that runs when none is named: a `.tflite` file's first subgraph, a
    /// SavedModel's default signature, or a GraphDef from its placeholders to the tensors that nothing reads.
    pub fn entry(&self, signature: Option<&str>) -> Result<Entry<'_>> {
        let Some(key) = signature else { return Ok(self.entry_at(0)) };
        let keys = || self.signatures().iter().map(|signature| signature.key.as_str());
        let unknown = || {
            let known: Vec<_> = keys().take(MAX_NAMES_SHOWN).collect();
            error!(InvalidArgument, "the model has no signature named {key:?}; it has {known:?}")
        };
        keys().position(|known| known == key).map(|at| self.entry_at(at + 1)).ok_or_else(unknown)
    }

    pub(crate) fn entry_at(&self, index: usize) -> Entry<'_> {
        Entry { source: &*self.source, point: &self.source.interface().entry_points[index], index }
    }

    /// Those of the entry point without a name, as are the next five.
    pub fn inputs(&self) -> &[TensorInfo] {
        self.entry_at(0).inputs()
    }

    pub fn outputs(&self) -> &[TensorInfo] {
        self.entry_at(0).outputs()
    }

    pub fn open_shape(&self, input: usize) -> Option<&[Option<usize>]> {
        self.entry_at(0).open_shape(input)
    }

    pub fn tensor(&self, name: &str) -> Result<TensorInfo> {
        self.entry_at(0).tensor(name)
    }

    pub fn input_index(&self, name: &str) -> Option<usize> {
        self.entry_at(0).input_index(name)
    }

    pub fn output_index(&self, name: &str) -> Option<usize> {
        self.entry_at(0).output_index(name)
    }

    pub fn signatures(&self) -> &[Signature] {
        &self.source.interface().signatures
    }

    /// How often each operator occurs.
    pub fn operators(&self) -> &BTreeMap<String, usize> {
        &self.source.interface().operators
    }

    /// The operators that the engine lacks. For TensorFlow, only those that the outputs and signatures depend on.
    pub fn unsupported(&self) -> &[String] {
        &self.source.interface().unsupported
    }

    /// The bytes of the model's files.
    pub fn size(&self) -> usize {
        self.source.interface().file_bytes
    }

    pub fn tflite_bytes(&self) -> Option<&[u8]> {
        self.source.file()
    }

    /// Whether a tensor is the model's own, and not one that a plan has computed.
    fn owns(&self, tensor: &Tensor) -> bool {
        let is_in = |file: &[u8]| file.as_ptr_range().contains(&tensor.bytes().as_ptr());
        tensor.is_charged_to(&self.account) || self.source.file().is_some_and(is_in)
    }

    pub(crate) fn memory(&self) -> usize {
        self.charges.iter().map(|charge| charge.bytes).sum::<usize>() + self.plans.total(Plan::bytes)
    }

    /// The graph from `feeds` to `fetches`, pruned and folded but not yet fused or packed.
    pub(crate) fn simplified(&self, config: &Config, cx: &mut Context, request: &Request) -> Result<Plan> {
        let Request { entry, feeds, fetches, .. } = *request;
        let job = Job::new(cx, &config.limits)?;
        let mut imported = self.source.import(&job, entry, feeds, fetches).map_err(crate::Error::blame_model)?;
        let graph_memory = job.finish();
        let unchanged =
            |(handle, value): (usize, &Option<Tensor>)| value.clone().filter(|_| !request.changed.contains(&handle));
        let fixed: Vec<_> = imported.variables.iter().enumerate().map(unchanged).collect();
        Ok(Plan {
            frozen: plan::simplify(cx, &mut imported.graph, &fixed)?,
            subgraph: entry.subgraph,
            feeds: feeds.into(),
            fetches: fetches.into(),
            graph: imported.graph,
            variables: imported.variables.into_iter().map(Value::from).collect(),
            overwrites: Vec::new(),
            charges: vec![Charge::new(cx.arena.budget().used())],
            _graph_memory: graph_memory,
        })
    }

    /// A new plan draws on the budget of `session`, and is cancelled with it.
    pub(crate) fn plan(&self, config: &Config, session: &Context, request: &Request) -> Result<Arc<Plan>> {
        let budget = session.arena.budget();
        let wanted = (request.entry.subgraph, request.feeds, request.fetches);
        if let Some(plan) = self
            .plans
            .find(|plan| (plan.subgraph, &*plan.feeds, &*plan.fetches) == wanted && plan.is_current(request.changed))
        {
            return Ok(plan);
        }
        self.trim_plans();
        self.weights.sweep();
        let plan = budget.build(|account| {
            let (mut cx, is_stored) = (Context::new(config, Arena::exact(account), None), |x: &Tensor| self.owns(x));
            cx.kernels.set_canceller(session.kernels.canceller());
            contain(|| {
                let (mut plan, mut packer) = (
                    self.simplified(config, &mut cx, request)?,
                    Packer::new(&self.weights, &is_stored, self.size(), budget),
                );
                plan::compile(&mut cx, &mut packer, &mut plan.graph)?;
                cx.kernels.release_scratch();
                let weights = packer.holds.iter().map(|hold| hold.charge);
                plan.charges = [Charge::new(cx.arena.budget().used())].into_iter().chain(weights).collect();
                plan.overwrites = plan.graph.overwritten_inputs();
                Ok(Arc::new(plan))
            })
        })?;
        self.plans.insert(plan.clone());
        self.trim_plans();
        Ok(plan)
    }

    pub(crate) fn trim_plans(&self) {
        self.all_plans.trim(MAX_PLANS, MAX_IDLE_PLAN_BYTES, Plan::bytes);
    }
}
