//! A parsed model, immutable and shared, and the plans that have been made from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::budget::{Budget, Reservation};
use crate::cache::{Cache, Caches};
use crate::engine::Config;
use crate::error::{Result, contain};
use crate::executor::Context;
use crate::format::Format;
use crate::graph::Graph;
use crate::import::{Job, Role, Source, TensorId};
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
    pub feeds: &'a [TensorId],
    pub fetches: &'a [TensorId],
    /// The variables that the session has written under other plans.
    pub changed: &'a BTreeSet<usize>,
}

/// A model made ready for given feeds and fetches, of any shapes.
pub(crate) struct Plan {
    pub feeds: Vec<TensorId>,
    pub fetches: Vec<TensorId>,
    pub graph: Graph,
    pub variables: Vec<Option<Tensor>>,
    /// The variables that were taken for constants.
    frozen: Vec<usize>,
    graph_memory: Reservation,
}

impl Plan {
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

    /// For a GraphDef, its placeholders. For a SavedModel, the inputs of its default signature.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.source.interface().inputs
    }

    /// For a GraphDef, the tensors that nothing reads. For a SavedModel, the outputs of its default signature.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.source.interface().outputs
    }

    /// The shape of a TensorFlow Lite input, with the axes after the first left open where [`Self::inputs`] has only a
    /// converter's placeholder.
    pub fn open_shape(&self, input: usize) -> Option<&[Option<usize>]> {
        self.source.interface().open_shapes.get(input)?.as_deref()
    }

    /// Any tensor, under its own name, given that name or an alias.
    pub fn tensor(&self, name: &str) -> Result<TensorInfo> {
        Ok(self.source.describe(self.source.find(name, Role::Fetch)?))
    }

    /// The position in [`Self::inputs`] of the tensor with this name or alias.
    pub fn input_index(&self, name: &str) -> Option<usize> {
        let id = self.source.find(name, Role::Feed).ok()?;
        self.source.interface().input_ids.iter().position(|&input| input == id)
    }

    /// The position in [`Self::outputs`] of the tensor with this name or alias.
    pub fn output_index(&self, name: &str) -> Option<usize> {
        let id = self.source.find(name, Role::Fetch).ok()?;
        self.source.interface().output_ids.iter().position(|&output| output == id)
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
        let Request { feeds, fetches, .. } = *request;
        let job = Job::new(cx, &config.limits)?;
        let mut imported = self.source.import(&job, feeds, fetches).map_err(crate::Error::blame_model)?;
        let graph_memory = job.finish();
        let unchanged =
            |(handle, value): (usize, &Option<Tensor>)| value.clone().filter(|_| !request.changed.contains(&handle));
        let fixed: Vec<_> = imported.variables.iter().enumerate().map(unchanged).collect();
        Ok(Plan {
            frozen: plan::simplify(cx, &mut imported.graph, &fixed)?,
            feeds: feeds.into(),
            fetches: fetches.into(),
            graph: imported.graph,
            variables: imported.variables,
            graph_memory,
        })
    }

    pub(crate) fn plan(&self, config: &Config, budget: &Budget, request: &Request) -> Result<Arc<Plan>> {
        let current = |plan: &Plan| !plan.frozen.iter().any(|handle| request.changed.contains(handle));
        if let Some(plan) =
            self.plans.find(|plan| plan.feeds == request.feeds && plan.fetches == request.fetches && current(plan))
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
