use std::path::Path;

use crate::imaging::{Image, Mapping};
use crate::{Labels, Mask, Result, Session};

/// Gives each part of a photo a class.
///
/// ```no_run
/// use wasmedge_tract_guest::{imaging::Image, vision::Segmenter};
///
/// let found = Segmenter::open("deeplab.tflite")?.segment(&Image::encoded(&std::fs::read("photo.jpg")?))?;
/// println!("mostly {}, and class {:?} at 100,200", found.mask.coverage[0], found.class_at(100.0, 200.0));
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Debug)]
pub struct Segmenter {
    session: Session,
    labels: Labels,
}

/// A mask, and where it lies in the photo.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segmentation {
    /// The classes, at the model's own resolution.
    pub mask: Mask,
    /// From the mask to the photo.
    pub mapping: Mapping,
}

impl Segmenter {
    /// Loads a model's file, or a SavedModel's folder, with the labels that are packed in it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Session::open(path)?, None)
    }

    /// Takes a model that is loaded already, and perhaps labels in place of its own.
    pub fn new(session: Session, labels: Option<Labels>) -> Result<Self> {
        Ok(Self { labels: labels.map_or_else(|| session.labels(0), Ok)?, session })
    }

    /// Reads the model's first output as [`Session::mask`] does.
    pub fn segment(&mut self, image: &Image) -> Result<Segmentation> {
        let mapping = image.feed(&mut self.session, 0)?;
        self.session.try_run()?;
        Ok(Segmentation { mask: self.session.mask(0, &self.labels)?, mapping })
    }
}

impl Segmentation {
    /// The number of the class at a point of the photo, if the model saw that point.
    pub fn class_at(&self, x: f32, y: f32) -> Option<usize> {
        let (u, v) = self.mapping.transform().inverse()?.point(x, y);
        let cell = |at: f32, cells: u32| (0.0..1.0).contains(&at).then_some((at * cells as f32) as usize);
        let index = cell(v, self.mask.height)? * self.mask.width as usize + cell(u, self.mask.width)?;
        self.mask.classes.get(index).map(|&class| class.into())
    }
}
