use crate::imaging::{Mapping, Rect};
use crate::record::Record;
use crate::{Class, Result};

/// A keypoint or a landmark.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Point {
    /// The distance from the left edge.
    pub x: f32,
    /// The distance from the top edge.
    pub y: f32,
    /// The depth, on about the scale of `x`. Less is nearer, and it is 0 where the model gives none.
    pub z: f32,
    /// How likely it is to be in sight, from 0 to 1. It is 1 where the model does not say.
    pub visibility: f32,
}

/// Something that a detector has found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Object {
    /// What it is, and how sure the model is.
    pub class: Class,
    /// Where it is.
    pub rect: Rect,
    /// Its joints or features, if the model gives any.
    pub keypoints: Vec<Point>,
    /// Its shape, if the model gives one.
    pub mask: Option<ObjectMask>,
}

/// How likely each cell of a grid is to be part of an object. [`Canvas::mask`](crate::imaging::Canvas::mask) draws it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ObjectMask {
    /// What the grid covers: the object's box, widened to whole cells.
    pub area: Rect,
    /// The number of cells in a row.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
    /// From 0 to 1, from the top down.
    pub probabilities: Vec<f32>,
}

impl Object {
    /// A candidate for [`Suppression::apply`](super::Suppression::apply), without a label, keypoints or a mask.
    pub fn new(class: usize, score: f32, rect: Rect) -> Self {
        Self { class: Class::new(class, score, None), rect, keypoints: Vec::new(), mask: None }
    }

    /// Also gives its place among the candidates.
    pub(super) fn read(record: &mut Record) -> Result<(usize, Self)> {
        let rect = |record: &mut Record| record.floats().map(|[x, y, width, height]| Rect { x, y, width, height });
        let point = |record: &mut Record| record.floats().map(|[x, y, z, visibility]| Point { x, y, z, visibility });
        let mask = |record: &mut Record| {
            let (area, width, height) = (rect(record)?, record.u32()?, record.u32()?);
            let probabilities = record.items(4)?.as_chunks().0.iter().map(|&cell| f32::from_le_bytes(cell)).collect();
            Ok(ObjectMask { area, width, height, probabilities })
        };
        let (candidate, class) = (record.u32()? as usize, Class::new(record.u32()? as usize, record.f32()?, None));
        let (rect, keypoints, mask) = (rect(record)?, record.list(point)?, record.list(mask)?.pop());
        Ok((candidate, Self { class, rect, keypoints, mask }))
    }

    /// From the model's input to the photo.
    pub(super) fn mapped(mut self, mapping: &Mapping) -> Self {
        self.rect = mapping.rect(self.rect);
        for point in &mut self.keypoints {
            (point.x, point.y) = mapping.point(point.x, point.y);
        }
        if let Some(mask) = &mut self.mask {
            mask.area = mapping.rect(mask.area);
        }
        self
    }
}
