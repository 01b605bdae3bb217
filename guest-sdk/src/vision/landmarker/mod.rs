//! MediaPipe's two stages: a detector finds each subject, and a second model reads the points from an upright crop of it.

mod crops;
mod gestures;
mod model;

use std::path::Path;
use std::{fs, mem};

use self::gestures::Gestures;
use self::model::{Model, Reading};
use super::bundle::Bundle;
use super::family::Family;
use super::input::Preparation;
use super::{Head, Point, Suppression};
use crate::error::{Result, error};
use crate::imaging::{Canvas, Image, Rect, RotatedRect};
use crate::{Class, Labels, Session};

/// What a [`Landmarker`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SubjectKind {
    /// 468 points, or 478 with the irises.
    Face,
    /// 21 points: the wrist, and then four along each finger, from the thumb on.
    Hand,
    /// 33 points, from the nose to the feet.
    Body,
}

/// A face, a hand or a body.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Subject {
    /// Stays the same for as long as [`Landmarker::track`] follows it. In a photo, subjects count from 0.
    pub id: u64,
    /// How sure the model is that it is there, from 0 to 1.
    pub score: f32,
    /// Its landmarks, in the photo's pixels and in MediaPipe's order.
    pub points: Vec<Point>,
    /// The smallest rectangle around them.
    pub rect: Rect,
    /// For a hand or a body, the same points in metres from its centre.
    pub world: Vec<Point>,
    /// For a hand, `Right` (class 0) or `Left` (class 1), as MediaPipe's tasks name them.
    pub handedness: Option<Class>,
    /// For a hand, the gesture that it makes, if the bundle knows gestures and sees one.
    pub gesture: Option<Class>,
}

/// Finds the landmarks of faces, hands or bodies at any angle, with MediaPipe's models.
///
/// ```no_run
/// use wasmedge_tract_guest::{imaging::Image, vision::Landmarker};
///
/// let mut landmarker = Landmarker::open("hand_landmarker.task")?;
/// for hand in landmarker.detect(&Image::encoded(&std::fs::read("photo.jpg")?))? {
///     println!("the index finger points at {:?}", hand.points[8]);
/// }
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
///
/// Of an [`Image`]'s options, only the orientation, the background and the region apply. New subjects are sought in
/// that region.
#[derive(Debug)]
pub struct Landmarker {
    detector: Session,
    preparation: Preparation,
    head: Head,
    model: Model,
    gestures: Option<Gestures>,
    threshold: f32,
    max_subjects: usize,
    search_interval: u32,
    video: Video,
}

/// What carries over from one frame to the next.
#[derive(Debug, Default)]
struct Video {
    /// The id of each subject, and where to look for it.
    tracks: Vec<(u64, RotatedRect)>,
    next_id: u64,
    frames_since_search: u32,
}

/// Loading.
impl Landmarker {
    /// Loads a `.task` bundle for faces, hands, gestures or poses.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let load = || Self::from_bytes(&fs::read(&path)?);
        load().map_err(|error| error.about(path.as_ref()))
    }

    /// Loads such a bundle from memory.
    pub fn from_bytes(bundle: &[u8]) -> Result<Self> {
        let bundle = Bundle::new(bundle)?;
        let Some(hands) = bundle.file("hand_landmarker.task")? else { return Self::from_bundle(&bundle) };
        let gestures = bundle.file("hand_gesture_recognizer.task")?;
        let gestures = gestures.map(|file| Gestures::new(&Bundle::new(&file)?)).transpose()?;
        Ok(Self { gestures, ..Self::from_bundle(&Bundle::new(&hands)?)? })
    }

    /// Takes the two models one by one. Their shapes tell what they find.
    pub fn new(detector: Session, landmarks: Session) -> Result<Self> {
        let model = Model::new(landmarks)?;
        let Family { preparation, decoding } = Family::of(&detector, &Labels::default(), None)?;
        let wanted = crops::keypoints(model.kind);
        match decoding {
            Some((head, _)) if head.keypoints.len() == wanted.saturating_mul(head.values_per_keypoint.max(2)) => {
                Ok(Self {
                    detector,
                    preparation,
                    head,
                    model,
                    gestures: None,
                    threshold: 0.5,
                    max_subjects: 8,
                    search_interval: 30,
                    video: Video::default(),
                })
            }
            _ => Err(error!(BadModel, "the landmarks of a {:?} need a detector with {wanted} keypoints", model.kind)),
        }
    }

    fn from_bundle(bundle: &Bundle) -> Result<Self> {
        for subject in ["face", "hand", "pose"] {
            if let Some(landmarks) = bundle.model(&format!("{subject}_landmarks_detector.tflite"))? {
                let name = format!("{subject}_detector.tflite");
                return Self::new(bundle.model(&name)?.ok_or_else(|| bundle.lacks(&name))?, landmarks);
            }
        }
        Err(bundle.lacks("model for the landmarks of faces, hands or poses"))
    }

    /// The lowest score at which either model takes a subject to be there. The default is 0.5.
    #[must_use]
    pub fn threshold(self, threshold: f32) -> Self {
        Self { threshold, ..self }
    }

    /// The most subjects to find. The default is 8.
    #[must_use]
    pub fn max_subjects(self, max_subjects: usize) -> Self {
        Self { max_subjects, ..self }
    }

    /// While there is room for more subjects, [`track`](Self::track) looks for them once in so many frames. The default
    /// is 30.
    #[must_use]
    pub fn search_interval(self, frames: u32) -> Self {
        Self { search_interval: frames, ..self }
    }

    /// What the models find.
    pub fn kind(&self) -> SubjectKind {
        self.model.kind
    }
}

/// Running.
impl Landmarker {
    /// The subjects in a photo, the detector's best first. It leaves any tracking as it is.
    pub fn detect(&mut self, image: &Image) -> Result<Vec<Subject>> {
        self.advance(image, &Video::default()).map(|(subjects, _)| subjects)
    }

    /// The subjects in the next frame of a video. Each is sought where its points were in the frame before, so the
    /// detector runs only when one is lost, when there is none, or at the [search interval](Self::search_interval).
    /// A frame that fails changes nothing.
    pub fn track(&mut self, frame: &Image) -> Result<Vec<Subject>> {
        let before = mem::take(&mut self.video);
        let outcome = self.advance(frame, &before);
        self.video = before;
        outcome.map(|(subjects, after)| {
            self.video = after;
            subjects
        })
    }

    /// Forgets the subjects that are being tracked, as at a cut.
    pub fn reset(&mut self) {
        self.video.tracks.clear();
    }

    fn advance(&mut self, image: &Image, before: &Video) -> Result<(Vec<Subject>, Video)> {
        // Each model reads the photo, so it is decoded once for all.
        let decoded = (!image.is_rgb()).then(|| Canvas::new(image)).transpose()?;
        let photo = decoded.as_ref().map_or_else(|| image.plain(), Canvas::as_image);

        let mut found = Vec::new();
        for &(id, crop) in &before.tracks {
            self.look(photo, id, crop, &mut found)?;
        }
        let (mut next_id, mut frames_since_search) = (before.next_id, before.frames_since_search.saturating_add(1));
        let is_lost = found.is_empty() || found.len() < before.tracks.len();
        if found.len() < self.max_subjects && (is_lost || frames_since_search >= self.search_interval) {
            let tracked: Vec<_> = found.iter().map(|reading: &Reading| reading.next_crop).collect();
            for crop in self.search(photo.region(image.extent()?))? {
                if found.len() < self.max_subjects && !tracked.iter().any(|&other| crops::coincide(crop, other)) {
                    next_id += u64::from(self.look(photo, next_id, crop, &mut found)?);
                }
            }
            frames_since_search = 0;
        }
        let tracks = found.iter().map(|reading| (reading.subject.id, reading.next_crop)).collect();
        let subjects = found.into_iter().map(|reading| reading.subject).collect();
        Ok((subjects, Video { tracks, next_id, frames_since_search }))
    }

    /// The crops in which the detector sees a subject.
    fn search(&mut self, photo: Image) -> Result<Vec<RotatedRect>> {
        let mapping = self.preparation.feed(&photo, &mut self.detector)?;
        self.detector.try_run()?;
        let kind = self.model.kind;
        let overlap = if kind == SubjectKind::Hand { 0.3 } else { 0.5 };
        let suppression = Suppression::weighted(overlap).max_objects(self.max_subjects.min(4096));
        let objects = self.head.decode(&self.detector, &mapping, self.threshold, suppression, &Labels::default())?;
        Ok(objects.iter().map(|object| crops::from_detection(kind, object)).collect())
    }

    /// Adds the subject in a crop, unless there is none or it has been found already. Tells whether it did.
    fn look(&mut self, photo: Image, id: u64, crop: RotatedRect, found: &mut Vec<Reading>) -> Result<bool> {
        let Some(mut reading) = self.model.read(photo, id, crop, self.threshold)? else { return Ok(false) };
        if found.iter().any(|other| is_same(&other.subject, &reading.subject)) {
            return Ok(false);
        }
        if let Some(gestures) = &mut self.gestures {
            reading.subject.gesture = gestures.recognize(&reading.subject, photo.extent()?)?;
        }
        found.push(reading);
        Ok(true)
    }
}

/// Whether half of a sample of their points lie close together. Boxes would not do, since two hands can overlap.
fn is_same(a: &Subject, b: &Subject) -> bool {
    const SAMPLE: usize = 21;
    let reach = 0.1 * a.rect.width.max(a.rect.height).max(b.rect.width).max(b.rect.height);
    let pairs = a.points.iter().zip(&b.points).step_by((a.points.len() / SAMPLE).max(1));
    2 * pairs.clone().filter(|(a, b)| (a.x - b.x).hypot(a.y - b.y) < reach).count() >= pairs.len()
}
