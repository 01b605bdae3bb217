//! What a whole process shares: the settings, and the models that were loaded lately.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use wasmedge_tract_kernels::{self as kernels, Cpu};

use crate::budget::Budget;
use crate::cache::{Cache, Caches};
use crate::error::{Error, Result, bail, contain, ensure};
use crate::executor::Context;
use crate::format::{FileKind, Format};
use crate::import::{Source, tensorflow, tflite};
use crate::model::{Model, Plan};
use crate::session::{Session, SessionOptions};
use crate::tensor::{Arena, DType};

const MOST_CACHED_MODELS: usize = 8;
const MOST_CACHED_BYTES: usize = 256 << 20;

/// Bounds on what one model may ask for. Memory is bounded by a [`Budget`].
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub model_bytes: usize,
    /// Counted with functions and subgraphs expanded.
    pub graph_nodes: usize,
    /// How deep loops, branches and calls may nest.
    pub nesting: usize,
    /// For one run, and for preparing one.
    pub run_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { model_bytes: 2 << 30, graph_nodes: 500_000, nesting: 32, run_time: Duration::from_secs(60) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub threads: usize,
    pub cpu: Cpu,
    pub limits: Limits,
}

impl Default for Config {
    fn default() -> Self {
        Self { threads: Self::default_threads(), cpu: Cpu::detect(), limits: Limits::default() }
    }
}

impl Config {
    pub fn default_threads() -> usize {
        kernels::cores().min(4)
    }

    pub(crate) fn context(&self, arena: Arena, threads: Option<usize>) -> Context {
        let Config { threads: most, cpu, limits } = *self;
        let threads = threads.unwrap_or(most).min(most).max(1);
        Context::new(arena, kernels::Context::new(cpu, threads), limits.run_time)
    }
}

pub struct Engine {
    config: Config,
    models: Cache<Model>,
    plans: Arc<Caches<Plan>>,
}

impl Engine {
    pub fn new(config: Config) -> Self {
        Self { config, models: Cache::default(), plans: Arc::default() }
    }

    /// Parses a copy of a `.tflite` file or a frozen GraphDef. Bytes that were loaded lately give the same model again,
    /// packed weights and all. Unsupported operators are no error here, so that such a model can be inspected.
    pub fn load(&self, bytes: &[u8], format: Format, budget: &Budget) -> Result<Arc<Model>> {
        FileKind::of(bytes).expect(format)?;
        self.check_size(bytes.len())?;
        if let Some(model) = self.models.find(|model| model.format() == format && model.file() == Some(bytes)) {
            return Ok(model);
        }
        let model = self.build(format, budget, |cx| {
            let file = cx.arena.copy(DType::U8, &[bytes.len()], bytes)?;
            Ok(match format {
                Format::TensorFlowLite => Box::new(tflite::open(file, &cx.arena)?),
                Format::GraphDef => Box::new(tensorflow::open_graph_def(file, &cx.arena)?),
                Format::SavedModel => bail!(BadModel, "a SavedModel is loaded from its whole folder"),
            })
        })?;
        self.models.insert(model.clone());
        self.trim_cache();
        Ok(model)
    }

    /// Loads the graph with these tags from a SavedModel's files, which are keyed by their paths within its folder.
    pub fn load_saved_model(
        &self,
        files: &BTreeMap<String, Vec<u8>>,
        tags: &[&str],
        budget: &Budget,
    ) -> Result<Arc<Model>> {
        self.check_size(files.values().map(Vec::len).sum())?;
        let limits = &self.config.limits;
        self.build(Format::SavedModel, budget, |cx| {
            Ok(Box::new(tensorflow::open_saved_model(cx, files, tags, limits)?))
        })
    }

    /// Opens a session. A TensorFlow Lite model is prepared here, and refused if it needs anything unsupported.
    /// A TensorFlow graph is prepared by the first run, when the feeds and fetches are known.
    pub fn session(&self, model: &Arc<Model>, budget: &Budget, options: SessionOptions) -> Result<Session> {
        let session = Session::new(self.config, model.clone(), budget, options);
        self.trim_cache();
        session
    }

    fn trim_cache(&self) {
        self.models.trim(MOST_CACHED_MODELS, MOST_CACHED_BYTES, Model::memory);
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        let limit = self.config.limits.model_bytes;
        ensure!(bytes <= limit, Limit, "the model has {bytes} bytes, and the limit on model bytes is {limit}");
        Ok(())
    }

    fn build(
        &self,
        format: Format,
        budget: &Budget,
        open: impl FnOnce(&mut Context) -> Result<Box<dyn Source>>,
    ) -> Result<Arc<Model>> {
        budget.build(|account| {
            let source = contain(|| open(&mut self.config.context(Arena::exact(account.clone()), None)));
            Ok(Arc::new(Model::new(format, source.map_err(Error::blame_model)?, account.used(), self.plans.clone())))
        })
    }
}
