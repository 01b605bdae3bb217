use std::ops::Deref;
use std::path::Path;

use crate::error::{Result, error};
use crate::imaging::Image;
use crate::{Session, TensorKey};

/// Turns a photo into a vector, so that photos which look alike can be found.
///
/// ```no_run
/// use wasmedge_tract_guest::{imaging::Image, vision::Embedder};
///
/// let mut embedder = Embedder::open("mobilenet_embedder.tflite")?;
/// let mut embed = |path| embedder.embed(&Image::encoded(&std::fs::read(path)?));
/// println!("{:.2}", embed("cat.jpg")?.similarity(&embed("lion.jpg")?)?);
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Debug)]
pub struct Embedder {
    session: Session,
    output: String,
}

/// A vector of length 1, or of zeros. It dereferences to a slice of its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Embedding(Vec<f32>);

impl Embedder {
    /// Loads a model whose first output is the vector.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Session::open(path)?, 0)
    }

    /// Takes the vector from any tensor, such as the pooled features of a classifier.
    pub fn new(mut session: Session, output: impl TensorKey) -> Result<Self> {
        let output = session.output_name(&output)?.to_owned();
        session.request_output(&output)?;
        Ok(Self { session, output })
    }

    /// The photo's vector.
    pub fn embed(&mut self, image: &Image) -> Result<Embedding> {
        image.feed(&mut self.session, 0)?;
        self.session.try_run()?;
        let mut values = self.session.dequantized(&self.output)?.into_vec();
        let length = dot(&values, &values).sqrt();
        if length > 0.0 {
            values.iter_mut().for_each(|value| *value /= length);
        }
        Ok(Embedding(values))
    }
}

impl Embedding {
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
