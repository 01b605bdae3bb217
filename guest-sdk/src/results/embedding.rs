use std::ops::Deref;

use crate::error::{Result, error};
use crate::record::Record;
use crate::session::Session;
use crate::sys;
use crate::tensor::TensorKey;
use crate::tokenizer::Tokenizer;

/// A vector of length 1, or of zeros. It dereferences to a slice of its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Embedding(Vec<f32>);

impl Embedding {
    pub(crate) fn along(mut values: Vec<f32>) -> Self {
        let length = dot(&values, &values).sqrt();
        if length > 0.0 {
            values.iter_mut().for_each(|value| *value /= length);
        }
        Self(values)
    }

    /// The cosine of the angle to another embedding, or to the stored values of one: 1 for the same, and down to -1.
    pub fn similarity(&self, other: &[f32]) -> Result<f32> {
        if self.len() != other.len() {
            return Err(error!(
                WrongSize,
                "embeddings of {} and {} values cannot be compared",
                self.len(),
                other.len()
            ));
        }
        Ok(dot(self, other))
    }
}

impl Deref for Embedding {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.0
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Text embedders.
impl Session {
    /// Feeds a text, runs the model, and gives an output at unit length. Where the output has a vector for each token,
    /// it is their mean, without the padding.
    ///
    /// ```no_run
    /// use wasmedge_tract_guest::{Session, Tokenizer};
    ///
    /// let (mut session, tokenizer) = (Session::open("minilm.tflite")?, Tokenizer::open("tokenizer.json")?);
    /// let question = session.embed(0, &tokenizer, "Where do penguins live?")?;
    /// let answer = session.embed(0, &tokenizer, "They breed in Antarctica.")?;
    /// println!("{:.2}", question.similarity(&answer)?);
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    pub fn embed(&mut self, output: impl TensorKey, tokenizer: &Tokenizer, text: &str) -> Result<Embedding> {
        let used = tokenizer.feed_texts(self, &[text])?;
        self.try_run()?;
        let answer = sys::text::embedding(self.results()?, self.output_name(&output)?, used)?;
        let (values, _) = Record(&answer).items(size_of::<f32>())?.as_chunks();
        Ok(Embedding(values.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()))
    }
}
