//! Classifies photos for the example server, and keeps its session from one call to the next.
//!
//! One buffer carries bytes both ways. The host calls `resize` and writes a photo there. `load` and `classify` return
//! an HTTP status and leave JSON there, which `address` and `length` locate.

use std::cell::RefCell;
use std::env;

use anyhow::{Context, Result, anyhow};
use examples::{Range, in_range};
use serde_json::{Value, json};
use wasmedge_tract_guest::imaging::{Image, PixelFormat};
use wasmedge_tract_guest::{Error, ErrorKind, Labels, Session, SessionOptions};

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::default();
    static CLASSIFIER: RefCell<Option<Classifier>> = RefCell::default();
}

struct Classifier {
    session: Session,
    labels: Labels,
    range: Option<Range>,
}

impl Classifier {
    fn from_env() -> Result<Self> {
        // The workers already fill the cores.
        let session = SessionOptions::new().threads(1).open(env::var("MODEL")?)?;
        let labels = env::var("LABELS").map_or_else(|_| session.labels(0), Labels::open)?;
        let range = env::var("RANGE").ok().map(|range| range.parse().map_err(|cause| anyhow!("the range: {cause}")));
        let mut classifier = Self { session, labels, range: range.transpose()? };
        // A model or labels that do not suit should stop the server, not fail every request.
        classifier.classify(Image::raw(&[0], 1, 1, PixelFormat::Gray))?;
        Ok(classifier)
    }

    fn classify(&mut self, image: Image) -> Result<Value> {
        in_range(image, self.range).feed(&mut self.session, 0)?;
        self.session.try_run()?;
        let classes = self.session.top_k(0, 5, &self.labels)?.into_iter();
        Ok(classes.map(|class| json!({ "index": class.index, "label": class.label, "score": class.score })).collect())
    }
}

fn answer(outcome: Result<Value>) -> u32 {
    let (status, body) = match outcome {
        Ok(body) => (200, body),
        Err(error) => {
            let status = match error.downcast_ref().map(Error::kind) {
                Some(ErrorKind::BadImage) => 400,
                Some(ErrorKind::Limit) => 413,
                _ => 500,
            };
            (status, json!({ "error": error.to_string() }))
        }
    };
    BUFFER.set(body.to_string().into_bytes());
    status
}

#[unsafe(no_mangle)]
extern "C" fn load() -> u32 {
    let loaded = Classifier::from_env().map(|classifier| CLASSIFIER.set(Some(classifier)));
    answer(loaded.map(|()| Value::Null))
}

#[unsafe(no_mangle)]
extern "C" fn classify() -> u32 {
    let photo = BUFFER.take();
    answer(CLASSIFIER.with_borrow_mut(|loaded| loaded.as_mut().context("no model")?.classify(Image::encoded(&photo))))
}

#[unsafe(no_mangle)]
extern "C" fn resize(length: usize) -> *const u8 {
    BUFFER.set(vec![0; length]);
    address()
}

#[unsafe(no_mangle)]
extern "C" fn address() -> *const u8 {
    BUFFER.with_borrow_mut(|buffer| buffer.as_mut_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn length() -> usize {
    BUFFER.with_borrow(Vec::len)
}
