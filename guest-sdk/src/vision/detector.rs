use std::path::Path;

use super::family::Family;
use super::{Object, Suppression};
use crate::imaging::{Image, Mapping, Rect};
use crate::{DataType, Detection, Labels, Result, Session};

/// Finds objects with an SSD, one of MediaPipe's detectors, or a YOLO export. The model's metadata and shapes tell which.
///
/// A photo is fitted to the model as the model's own tools do it, unless the [`Image`] states a fit, a filter or a range.
#[derive(Debug)]
pub struct Detector {
    session: Session,
    family: Family,
    labels: Labels,
    threshold: f32,
    /// The caller's suppression, for a model that has applied its own.
    after: Option<Suppression>,
}

/// Makes a [`Detector`] with options.
///
/// ```no_run
/// use wasmedge_tract_guest::{Labels, vision::DetectorOptions};
///
/// let detector = DetectorOptions::new().threshold(0.25).labels(Labels::open("coco.txt")?).open("model.tflite")?;
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DetectorOptions {
    labels: Option<Labels>,
    threshold: Option<f32>,
    suppression: Option<Suppression>,
    keypoints: Option<usize>,
}

impl DetectorOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The names of the classes. The default is those that are packed in the model.
    pub fn labels(self, labels: Labels) -> Self {
        Self { labels: Some(labels), ..self }
    }

    /// The lowest score to report. The default is 0.5.
    pub fn threshold(self, threshold: f32) -> Self {
        Self { threshold: Some(threshold), ..self }
    }

    /// How to thin out boxes that overlap. The default suits the kind of model.
    pub fn suppression(self, suppression: Suppression) -> Self {
        Self { suppression: Some(suppression), ..self }
    }

    /// The number of keypoints, of three values each, for a YOLO export that has lost its metadata.
    pub fn keypoints(self, count: usize) -> Self {
        Self { keypoints: Some(count), ..self }
    }

    /// Loads a model's file, or a SavedModel's folder.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Detector> {
        self.build(Session::open(&path)?).map_err(|error| error.about(path.as_ref()))
    }

    /// Takes a model that is loaded already. The photo goes to its first input, and any others are set to zero.
    pub fn build(self, mut session: Session) -> Result<Detector> {
        let labels = self.labels.map_or_else(|| packed_labels(&session), Ok)?;
        let mut family = Family::of(&session, &labels, self.keypoints)?;
        if let Some((head, suppression)) = &mut family.decoding {
            head.first_label(&labels)?;
            *suppression = self.suppression.unwrap_or(*suppression);
        }
        zero_other_inputs(&mut session)?;
        Ok(Detector { session, family, labels, threshold: self.threshold.unwrap_or(0.5), after: self.suppression })
    }
}

impl Detector {
    /// Loads a model with the default [options](DetectorOptions).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        DetectorOptions::new().open(path)
    }

    /// The objects in a photo, best first. Their boxes are clipped to it.
    pub fn detect(&mut self, image: &Image) -> Result<Vec<Object>> {
        let mapping = self.family.preparation.feed(image, &mut self.session)?;
        self.session.try_run()?;
        let mut objects = match &self.family.decoding {
            Some((head, suppression)) => {
                head.decode(&self.session, &mapping, self.threshold, *suppression, &self.labels)?
            }
            None => self.finished_objects(&mapping)?,
        };
        let (right, bottom) = (mapping.source_width as f32, mapping.source_height as f32);
        for Object { rect, .. } in &mut objects {
            let [left, right] = [rect.x, rect.x + rect.width].map(|x| x.clamp(0.0, right));
            let [top, bottom] = [rect.y, rect.y + rect.height].map(|y| y.clamp(0.0, bottom));
            *rect = Rect::from_corners(left, top, right, bottom);
        }
        Ok(objects)
    }

    /// The model, for its statistics or its other inputs and outputs.
    pub fn session(&mut self) -> &mut Session {
        &mut self.session
    }

    fn finished_objects(&self, mapping: &Mapping) -> Result<Vec<Object>> {
        let object =
            |Detection { class, rect }| Object { class, rect: mapping.rect(rect), keypoints: Vec::new(), mask: None };
        let objects: Vec<_> = self.session.detections(self.threshold, &self.labels)?.into_iter().map(object).collect();
        match self.after {
            Some(suppression) => suppression.apply(&objects),
            None => Ok(objects),
        }
    }
}

/// Exporters differ in which output they attach the labels to.
fn packed_labels(session: &Session) -> Result<Labels> {
    let mut all = (0..session.outputs().len()).map(|output| session.labels(output));
    all.find(|labels| !labels.as_ref().is_ok_and(Labels::is_empty)).unwrap_or(Ok(Labels::default()))
}

/// A detector for video also takes its state from the frame before, and a single photo has none.
fn zero_other_inputs(session: &mut Session) -> Result<()> {
    for input in session.inputs().to_vec().iter().skip(1) {
        let zero = input.quantization.as_ref().and_then(|q| q.zero_points.first().copied()).unwrap_or(0);
        match (input.data_type, input.element_count()) {
            (Some(DataType::U8), Some(len)) => session.set_input(&input.name, &vec![zero as u8; len])?,
            (Some(DataType::I8), Some(len)) => session.set_input(&input.name, &vec![zero as i8; len])?,
            (Some(DataType::F32), Some(len)) => session.set_input(&input.name, &vec![0f32; len])?,
            _ => {}
        }
    }
    Ok(())
}
