//! A parsed model, immutable and shared, and the plans that have been made from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::budget::{Budget, Reservation};
use crate::cache::{Cache, Caches};
use crate::engine::Config;
use crate::entry::{Entry, MAX_NAMES_SHOWN};
use crate::error::{Result, contain, error};
use crate::executor::Context;
use crate::format::Format;
use crate::graph::Graph;
use crate::import::{EntryPoint, Job, Source, TensorId};
use crate::info::{Signature, TensorInfo};
use crate::plan;
use crate::tensor::{Arena, Tensor};

const MOST_PLANS: usize = 8;
/// For all models together: no guest is charged for a plan that is idle.
const MOST_IDLE_PLAN_BYTES: usize = 256 << 20;

pub struct Model {
    format: Format,
    pub(crate) source: Box<dyn Source>,
    /// What the parsed file holds, without the plans.
    pub(crate) source_bytes: usize,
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
    pub variables: Vec<Option<Tensor>>,
    /// The variables that were taken for constants.
    frozen: Vec<usize>,
    graph_memory: Reservation,
}

impl Plan {
    /// Whether it takes none of these variables for a constant.
    pub fn is_current(&self, changed: &BTreeSet<usize>) -> bool {
        changed.is_empty() || !self.frozen.iter().any(|handle| changed.contains(handle))
    }

    /// All that its account holds. A layer that packs its weights only when it runs adds to that.
    pub fn bytes(&self) -> usize {
        self.graph_memory.budget().used()
    }
}

impl Model {
    pub(crate) fn new(
        format: Format,
        source: Box<dyn Source>,
        source_bytes: usize,
        all_plans: Arc<Caches<Plan>>,
    ) -> Self {
        Self { format, source, source_bytes, plans: all_plans.add(), all_plans }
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
        self.file().filter(|_| self.format == Format::TensorFlowLite)
    }

    pub(crate) fn file(&self) -> Option<&[u8]> {
        self.source.file()
    }

    pub(crate) fn memory(&self) -> usize {
        self.source_bytes + self.plans.total(Plan::bytes)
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
            variables: imported.variables,
            graph_memory,
        })
    }

    pub(crate) fn plan(&self, config: &Config, budget: &Budget, request: &Request) -> Result<Arc<Plan>> {
        let wanted = (request.entry.subgraph, request.feeds, request.fetches);
        if let Some(plan) = self
            .plans
            .find(|plan| (plan.subgraph, &*plan.feeds, &*plan.fetches) == wanted && plan.is_current(request.changed))
        {
            return Ok(plan);
        }
        self.trim_plans();
        let plan = budget.build(|account| {
            let mut cx = config.context(Arena::exact(account), None);
            contain(|| {
                let mut plan = self.simplified(config, &mut cx, request)?;
                plan::compile(&mut cx, &mut plan.graph)?;
                Ok(Arc::new(plan))
            })
        })?;
        self.plans.insert(plan.clone());
        self.trim_plans();
        Ok(plan)
    }

    pub(crate) fn trim_plans(&self) {
        self.all_plans.trim(MOST_PLANS, MOST_IDLE_PLAN_BYTES, Plan::bytes);
    }
}
