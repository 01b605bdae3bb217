use std::fmt;

use super::Labels;
use crate::error::{Result, error};
use crate::record::Record;
use crate::session::Session;
use crate::tensor::TensorKey;
use crate::text::Escaped;

/// One of a model's classes, and its score. It displays as its label, [`Escaped`], or as `class 7` if it has none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Class {
    /// The class's number.
    pub index: usize,
    /// Its name.
    pub label: Option<String>,
    /// The model's output for it, dequantised. Most models give a probability, and some a logit.
    pub score: f32,
}

impl Class {
    pub(crate) fn new(index: usize, score: f32, label: Option<&str>) -> Self {
        Self { index, label: label.map(str::to_owned), score }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.label {
            Some(label) => Escaped(label).fmt(f),
            None => f.pad(&format!("class {}", self.index)),
        }
    }
}

/// Classifiers.
impl Session {
    /// The `k` best classes of an output, best first. Unless `labels` is empty, it must have one label for each class.
    ///
    /// ```no_run
    /// # let session = wasmedge_tract_guest::Session::open("model.tflite")?;
    /// for class in session.top_k(0, 3, &session.labels(0)?)? {
    ///     println!("{class}: {:.2}", class.score);
    /// }
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    pub fn top_k(&self, output: impl TensorKey, k: usize, labels: &Labels) -> Result<Vec<Class>> {
        let name = self.output_name(&output)?;
        let [classes] = self.top_k_batch(name, k, labels)?.try_into().map_err(|rows: Vec<_>| {
            error!(
                WrongSize,
                "`{name}` holds {} rows of scores, where a classifier gives one for one input",
                rows.len()
            )
        })?;
        Ok(classes)
    }

    /// [`top_k`](Self::top_k) for each row of a batch.
    pub fn top_k_batch(&self, output: impl TensorKey, k: usize, labels: &Labels) -> Result<Vec<Vec<Class>>> {
        let name = self.output_name(&output)?;
        let answer = self.results()?.top_k(name, k)?;
        let record = &mut Record(&answer);
        let first = labels.first_for(name, record.u32()? as usize)?;
        let class = |index: usize, score| Class::new(index, score, labels.get(first + index));
        record.list(|row| row.list(|entry| Ok(class(entry.u32()? as usize, entry.f32()?))))
    }
}
