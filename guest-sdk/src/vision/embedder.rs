use std::path::Path;

use crate::error::Result;
use crate::imaging::Image;
use crate::{Embedding, Session, TensorKey};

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
        Ok(Embedding::along(self.session.dequantized(&self.output)?.into_vec()))
    }
}
