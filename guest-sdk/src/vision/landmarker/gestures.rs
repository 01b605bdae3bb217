//! The third stage for hands: one model embeds the points, and others classify that.

use super::{Subject, crops};
use crate::imaging::Rect;
use crate::vision::Point;
use crate::vision::bundle::Bundle;
use crate::{Class, Labels, Result, Session};

const EMBEDDER: &str = "gesture_embedder.tflite";
/// The user's own gestures come before the built-in ones.
const CLASSIFIERS: [&str; 2] = ["custom_gesture_classifier.tflite", "canned_gesture_classifier.tflite"];
/// The label of a hand that makes no gesture.
const NO_GESTURE: &str = "none";

#[derive(Debug)]
pub struct Gestures {
    embedder: Session,
    classifiers: Vec<(Session, Labels)>,
}

impl Gestures {
    pub fn new(bundle: &Bundle) -> Result<Self> {
        let mut classifiers = Vec::new();
        for name in CLASSIFIERS {
            if let Some(classifier) = bundle.model(name)? {
                let labels = classifier.labels(0)?;
                classifiers.push((classifier, labels));
            }
        }
        if classifiers.is_empty() {
            return Err(bundle.lacks(CLASSIFIERS[1]));
        }
        Ok(Self { embedder: bundle.model(EMBEDDER)?.ok_or_else(|| bundle.lacks(EMBEDDER))?, classifiers })
    }

    pub fn recognize(&mut self, hand: &Subject, photo: Rect) -> Result<Option<Class>> {
        // MediaPipe measures depth by the photo's width, but the rest by its longer side.
        let longer = photo.width.max(photo.height);
        let right =
            hand.handedness.as_ref().map_or(0.5, |side| if side.index == 0 { side.score } else { 1.0 - side.score });
        self.embedder.set_input(0, &from_wrist(&hand.points, longer, photo.width))?;
        self.embedder.set_input(1, &[right])?;
        self.embedder.set_input(2, &from_wrist(&hand.world, 1.0, 1.0))?;
        self.embedder.try_run()?;
        let embedding = self.embedder.dequantized(0)?;
        for (classifier, labels) in &mut self.classifiers {
            classifier.set_input(0, &embedding)?;
            classifier.try_run()?;
            let is_gesture =
                |class: &Class| !class.label.as_ref().is_some_and(|label| label.eq_ignore_ascii_case(NO_GESTURE));
            if let Some(gesture) = classifier.top_k(0, 1, labels)?.pop().filter(is_gesture) {
                return Ok(Some(gesture));
            }
        }
        Ok(None)
    }
}

/// The points relative to the first, in units of the hand's longer side.
fn from_wrist(points: &[Point], unit: f32, depth_unit: f32) -> Vec<f32> {
    let (wrist, bounds) = (points.first().copied().unwrap_or_default(), crops::around(points, 0.0));
    let size = bounds.width.max(bounds.height) / unit + 1e-5;
    let offsets =
        |point: &Point| [(point.x - wrist.x) / unit, (point.y - wrist.y) / unit, (point.z - wrist.z) / depth_unit];
    points.iter().flat_map(offsets).map(|offset| offset / size).collect()
}
