//! What a whole process shares: the settings, and the models that were loaded lately.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::budget::{Budget, Charge};
use crate::cache::{Cache, Caches};
use crate::config::Config;
use crate::error::{Error, Result, bail, contain, ensure};
use crate::executor::Context;
use crate::fingerprint::Fingerprint;
use crate::format::{FileKind, Format};
use crate::import::{Source, onnx, tensorflow, tflite};
use crate::model::{Model, Plan};
use crate::model_file::ModelFile;
use crate::session::{Session, SessionOptions};
use crate::tensor::{Arena, DType, Tensor};

const MAX_CACHED_MODELS: usize = 8;
const MAX_CACHED_BYTES: usize = 256 << 20;

pub struct Engine {
    config: Config,
    models: Cache<Model>,
    plans: Arc<Caches<Plan>>,
}

impl Engine {
    pub fn new(config: Config) -> Self {
        Self { config, models: Cache::default(), plans: Arc::default() }
    }

    /// Parses a `.tflite` or `.onnx` file, or a frozen GraphDef. Bytes that were loaded lately give the same model again, packed
    /// weights and all. Unsupported operators are no error here, so that such a model can be inspected.
    pub fn load(&self, bytes: &[u8], format: Format, budget: &Budget) -> Result<Arc<Model>> {
        self.load_from(bytes, None, format, budget)
    }

    /// The same without a copy.
    pub fn load_file(&self, file: &mut ModelFile, format: Format, budget: &Budget) -> Result<Arc<Model>> {
        if format != Format::TensorFlowLite {
            return self.load(file.bytes(), format, budget);
        }
        self.load_part(file, 0..file.bytes().len(), budget)
    }

    /// The same for a `.tflite` model that lies within a larger file, all of which it then holds.
    pub fn load_part(&self, file: &mut ModelFile, range: Range<usize>, budget: &Budget) -> Result<Arc<Model>> {
        let (file, charge) = file.share();
        let part = file.part(range.start, &[range.len()])?;
        self.load_from(part.bytes(), Some((&part, charge)), Format::TensorFlowLite, budget)
    }

    fn load_from(
        &self,
        bytes: &[u8],
        shared: Option<(&Tensor, Charge)>,
        format: Format,
        budget: &Budget,
    ) -> Result<Arc<Model>> {
        FileKind::of(bytes).expect(format)?;
        self.check_size(bytes.len())?;
        let fingerprint = (format != Format::TensorFlowLite).then(|| Fingerprint::of(bytes));
        let is_same = |model: &Model| match fingerprint {
            Some(_) => model.fingerprint == fingerprint,
            None => model.tflite_bytes() == Some(bytes),
        };
        if let Some(model) = self.models.find(|model| model.format() == format && is_same(model)) {
            return Ok(model);
        }
        let mut model = self.build(format, budget, |cx| {
            let file =
                || shared.map_or_else(|| cx.arena.copy(DType::U8, &[bytes.len()], bytes), |(file, _)| Ok(file.clone()));
            Ok(match format {
                Format::TensorFlowLite => Box::new(tflite::open(file()?, &cx.arena)?),
                Format::GraphDef => Box::new(tensorflow::open_graph_def(bytes, &cx.arena)?),
                Format::Onnx => Box::new(onnx::open(bytes, &BTreeMap::new(), &cx.arena)?),
                Format::SavedModel => bail!(BadModel, "a SavedModel is loaded from its whole folder"),
            })
        })?;
        model.fingerprint = fingerprint;
        model.charges.extend(shared.map(|(_, charge)| charge));
        let model = Arc::new(model);
        self.models.insert(model.clone());
        self.trim_cache();
        Ok(model)
    }

    /// Loads an ONNX model with its [external files](crate::external_files), which are keyed by those names.
    pub fn load_onnx(&self, bytes: &[u8], files: &BTreeMap<String, Vec<u8>>, budget: &Budget) -> Result<Arc<Model>> {
        FileKind::of(bytes).expect(Format::Onnx)?;
        self.check_size(bytes.len() + files.values().map(Vec::len).sum::<usize>())?;
        self.build(Format::Onnx, budget, |cx| Ok(Box::new(onnx::open(bytes, files, &cx.arena)?))).map(Arc::new)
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
        .map(Arc::new)
    }

    /// Opens a session. A TensorFlow Lite model is prepared here, and refused if it needs anything unsupported.
    /// A TensorFlow or ONNX graph is prepared by the first run, when the feeds and fetches are known.
    pub fn session(&self, model: &Arc<Model>, budget: &Budget, options: SessionOptions) -> Result<Session> {
        let session = Session::new(self.config, model.clone(), budget, options);
        self.trim_cache();
        session
    }

    fn trim_cache(&self) {
        self.models.trim(MAX_CACHED_MODELS, MAX_CACHED_BYTES, Model::memory);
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
    ) -> Result<Model> {
        budget.build(|account| {
            let source = contain(|| open(&mut Context::new(&self.config, Arena::exact(account.clone()), None)));
            Ok(Model::new(format, source.map_err(Error::blame_model)?, account, self.plans.clone()))
        })
    }
}
