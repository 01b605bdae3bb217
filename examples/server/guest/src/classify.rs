//! A photo in, its best classes out.

use std::env;

use anyhow::{Result, anyhow};
use examples::{Range, in_range};
use serde_json::{Value, json};
use wasmedge_tract_guest::imaging::{Image, PixelFormat};
use wasmedge_tract_guest::{Labels, Session};

pub struct Classifier {
    session: Session,
    labels: Labels,
    range: Option<Range>,
}

impl Classifier {
    /// Fails unless the model can classify a picture.
    pub fn new(session: Session) -> Result<Self> {
        let labels = env::var("LABELS").map_or_else(|_| session.labels(0), Labels::open)?;
        let mut classifier = Self { session, labels, range: range()? };
        classifier.best(Image::raw(&[0], 1, 1, PixelFormat::Gray))?;
        Ok(classifier)
    }

    pub fn classify(&mut self, photo: &[u8]) -> Result<Value> {
        self.best(Image::encoded(photo))
    }

    fn best(&mut self, image: Image) -> Result<Value> {
        in_range(image, self.range).feed(&mut self.session, 0)?;
        self.session.try_run()?;
        let classes = self.session.top_k(0, 5, &self.labels)?.into_iter();
        Ok(classes.map(|class| json!({ "index": class.index, "label": class.label, "score": class.score })).collect())
    }
}

/// The model's values for black and white, if the server was told them.
pub fn range() -> Result<Option<Range>> {
    env::var("RANGE").ok().map(|range| range.parse().map_err(|cause| anyhow!("the range: {cause}"))).transpose()
}
