use super::{Object, Point};
use crate::error::{Result, error};
use crate::imaging::Rect;
use crate::record::Record;
use crate::sys;

/// Non-maximum suppression: of the candidates that cover one object, one remains.
///
/// Two boxes cover the same object if their intersection over union is more than `overlap`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Suppression {
    /// The host's number for it.
    method: u32,
    overlap: f32,
    max_objects: usize,
}

impl Suppression {
    /// A box suppresses those of any class.
    pub fn plain(overlap: f32) -> Self {
        Self { method: 0, overlap, max_objects: 300 }
    }

    /// A box suppresses only those of its own class.
    pub fn per_class(overlap: f32) -> Self {
        Self { method: 1, ..Self::plain(overlap) }
    }

    /// The best box, and its keypoints, become the mean of all that cover the object, weighted by their scores.
    /// That is steadier from frame to frame.
    pub fn weighted(overlap: f32) -> Self {
        Self { method: 2, ..Self::plain(overlap) }
    }

    /// Keeps only the best so many, up to 4,096. The default is 300.
    pub fn max_objects(self, max_objects: usize) -> Self {
        Self { max_objects, ..self }
    }

    /// The objects that remain of up to 32,768 candidates, best first. All must have the same number of keypoints.
    ///
    /// ```
    /// use wasmedge_tract_guest::imaging::Rect;
    /// use wasmedge_tract_guest::vision::{Object, Suppression};
    ///
    /// let at = |x, score| Object::new(0, score, Rect { x, y: 0.0, width: 10.0, height: 10.0 });
    /// let objects = Suppression::plain(0.5).apply(&[at(0.0, 0.6), at(1.0, 0.9), at(30.0, 0.7)])?;
    /// assert_eq!(objects, [at(1.0, 0.9), at(30.0, 0.7)]);
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    pub fn apply(self, candidates: &[Object]) -> Result<Vec<Object>> {
        let (count, mut words) = (candidates.first().map_or(0, |first| first.keypoints.len()), Vec::new());
        for Object { class, rect: Rect { x, y, width, height }, keypoints, .. } in candidates {
            if keypoints.len() != count {
                return Err(error!(WrongSize, "one candidate has {count} keypoints, and another {}", keypoints.len()));
            }
            words.push(class.index as u32);
            words.extend([class.score, *x, *y, *width, *height].map(f32::to_bits));
            words.extend(
                keypoints.iter().flat_map(|&Point { x, y, z, visibility }| [x, y, z, visibility].map(f32::to_bits)),
            );
        }
        Record(&sys::vision::suppress(&words, count, self.words())?).list(|record| {
            let (index, Object { rect, keypoints, .. }) = Object::read(record)?;
            let best = candidates.get(index).ok_or_else(|| error!(Internal, "there is no candidate {index}"))?;
            Ok(Object { class: best.class.clone(), rect, keypoints, mask: best.mask.clone() })
        })
    }

    pub(super) fn words(self) -> [u32; 3] {
        [self.method, self.overlap.to_bits(), self.max_objects as u32]
    }
}
