use std::time::Duration;

use crate::error::Result;
use crate::record::Record;

/// What a session costs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The size of the model, in bytes.
    pub model_size: u64,
    /// The host memory that holds the session's tensors, in bytes.
    pub arena_size: u64,
    /// How often the model has run.
    pub runs: u64,
    /// How long the latest run took.
    pub last_run: Duration,
    /// The layers, in order. Empty unless the session is [profiled](crate::SessionOptions::profile).
    pub layers: Vec<Layer>,
}

/// One step of a run, which may be several of the model's operators fused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layer {
    /// Its name in the model.
    pub name: String,
    /// What it computes.
    pub operator: String,
    /// How often it has run. A layer in a loop runs once a turn.
    pub calls: u64,
    /// How long all those calls took together.
    pub time: Duration,
}

impl Statistics {
    pub(super) fn read(answer: &[u8]) -> Result<Self> {
        let time = |record: &mut Record| record.u64().map(Duration::from_nanos);
        let record = &mut Record(answer);
        Ok(Self {
            model_size: record.u64()?,
            arena_size: record.u64()?,
            runs: record.u64()?,
            last_run: time(record)?,
            layers: record.list(|record| {
                Ok(Layer { name: record.text()?, operator: record.text()?, calls: record.u64()?, time: time(record)? })
            })?,
        })
    }
}
