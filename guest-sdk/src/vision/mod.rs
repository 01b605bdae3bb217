//! From a photo to a result, in the photo's own pixels.
//!
//! ```no_run
//! use wasmedge_tract_guest::{imaging::Image, vision::Detector};
//!
//! let mut detector = Detector::open("yolo11n.tflite")?;
//! for object in detector.detect(&Image::encoded(&std::fs::read("photo.jpg")?))? {
//!     println!("{} at {:?}", object.class, object.rect);
//! }
//! # Ok::<(), wasmedge_tract_guest::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Find objects, with their keypoints and masks | [`Detector`] |
//! | Find and track faces, hands and bodies, and read gestures | [`Landmarker`] |
//! | Classify, segment or embed a photo | [`Classifier`], [`Segmenter`], [`Embedder`] |
//! | Decode a model that these do not know | [`Head`], [`Anchors`], [`Suppression`], [`Image::warp`](crate::imaging::Image::warp) |

mod anchors;
mod bundle;
mod classifier;
mod detector;
mod embedder;
mod family;
mod head;
mod input;
mod landmarker;
mod object;
mod segmenter;
mod suppression;

pub use anchors::Anchors;
pub use classifier::Classifier;
pub use detector::{Detector, DetectorOptions};
pub use embedder::Embedder;
pub use head::{BoxOrder, Head};
pub use landmarker::{Landmarker, Subject, SubjectKind};
pub use object::{Object, ObjectMask, Point};
pub use segmenter::{Segmentation, Segmenter};
pub use suppression::Suppression;

pub use crate::results::Embedding;
