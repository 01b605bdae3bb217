use std::path::Path;

use super::input::{Framing, Preparation};
use crate::imaging::Image;
use crate::metadata::Metadata;
use crate::{Class, Labels, Result, Session};

/// Tells what a photo shows.
///
/// ```no_run
/// use wasmedge_tract_guest::{imaging::Image, vision::Classifier};
///
/// let mut classifier = Classifier::open("birds.tflite")?;
/// for class in classifier.classify(&Image::encoded(&std::fs::read("bird.jpg")?), 3)? {
///     println!("{class}: {:.2}", class.score);
/// }
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Debug)]
pub struct Classifier {
    session: Session,
    preparation: Preparation,
    labels: Labels,
}

impl Classifier {
    /// Loads a model's file, or a SavedModel's folder, with the labels that are packed in it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Session::open(path)?, None)
    }

    /// Takes a model that is loaded already, and perhaps labels in place of its own.
    pub fn new(session: Session, labels: Option<Labels>) -> Result<Self> {
        let metadata = Metadata::of(&session)?;
        let preparation = match metadata.task.as_deref() {
            Some("classify") => {
                Preparation { framing: Framing::CenterCrop, range: (!metadata.has_normalization).then_some([0.0, 1.0]) }
            }
            _ => Preparation { framing: Framing::Stretch, range: None },
        };
        Ok(Self { labels: labels.map_or_else(|| session.labels(0), Ok)?, session, preparation })
    }

    /// The `k` best classes, best first.
    pub fn classify(&mut self, image: &Image, k: usize) -> Result<Vec<Class>> {
        self.preparation.feed(image, &mut self.session)?;
        self.session.try_run()?;
        self.session.top_k(0, k, &self.labels)
    }
}
