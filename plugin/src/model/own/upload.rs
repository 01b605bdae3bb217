//! A model's files, arriving in pieces.

use std::collections::BTreeMap;

use wasmedge_tract_engine::{Budget, ModelFile, Reservation};

use crate::error::{Result, error};
use crate::settings::settings;

/// What a file costs beyond its name and contents, so that empty ones are not free.
const FILE_OVERHEAD: usize = 256;

pub struct Upload {
    /// The file without a name, which is a whole model.
    pub model: Option<ModelFile>,
    /// Those of a SavedModel, or those that go with a language model.
    files: BTreeMap<String, Vec<u8>>,
    size: usize,
    budget: Budget,
    memory: Reservation,
}

impl Upload {
    pub fn new(budget: &Budget) -> Result<Self> {
        Ok(Self { model: None, files: BTreeMap::new(), size: 0, budget: budget.clone(), memory: budget.reserve(0)? })
    }

    pub fn files(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.files
    }

    pub fn model_and_files(&mut self) -> Result<(&mut ModelFile, &BTreeMap<String, Vec<u8>>)> {
        let model = self.model.as_mut().ok_or_else(|| error!(BadModel, "the upload has no file without a name"))?;
        Ok((model, &self.files))
    }

    pub fn append(&mut self, name: &str, piece: &[u8]) -> Result<()> {
        let (size, max) = (self.size.saturating_add(piece.len()), settings().engine.limits.model_bytes);
        if size > max {
            return Err(error!(Limit, "the model has over {max} bytes, the limit of WASMEDGE_TRACT_MAX_MODEL_BYTES"));
        }
        if name.is_empty() {
            let model = match &mut self.model {
                Some(model) => model,
                none => none.insert(ModelFile::new(&self.budget)?),
            };
            return Ok(model.append(piece).map(|()| self.size = size)?);
        }
        let overhead = if self.files.contains_key(name) { 0 } else { name.len() + FILE_OVERHEAD };
        self.memory.grow(piece.len() + overhead)?;
        let file = self.files.entry(name.to_owned()).or_default();
        file.try_reserve(piece.len())
            .map_err(|_| error!(Limit, "the host has no memory for a model of {size} bytes"))?;
        file.extend_from_slice(piece);
        self.size = size;
        Ok(())
    }
}
