//! The functions for boxes, landmarks and bundles. Every pointer that they get comes with its length, or is to an array
//! of the agreed size.

use super::imports::*;
use super::model::Handle;
use super::{check, reply, reply_of};
use crate::Result;
use crate::vision::Point;

/// Room for the objects of a crowded photo, and with masks, for those too. A longer answer is worked out twice.
const USUAL_OBJECTS: usize = 32 << 10;
const USUAL_MASKS: usize = 512 << 10;

pub fn suppress(candidates: &[u32], keypoints: usize, suppression: [u32; 3]) -> Result<Vec<u8>> {
    let (words, len) = (candidates.as_ptr(), candidates.len());
    // SAFETY: see the module's comment.
    reply_of(USUAL_OBJECTS, |to, cap, size| unsafe {
        tract_suppress(words, len, keypoints as u32, suppression.as_ptr(), suppression.len(), to, cap, size)
    })
}

pub fn list_bundle(bundle: &[u8]) -> Result<Vec<u8>> {
    // SAFETY: see the module's comment.
    reply(|to, cap, size| unsafe { tract_bundle_list(bundle.as_ptr(), bundle.len(), to, cap, size) })
}

pub fn read_bundle(bundle: &[u8], position: usize, file: &mut [u8]) -> Result<()> {
    // SAFETY: see the module's comment.
    check(unsafe { tract_bundle_read(bundle.as_ptr(), bundle.len(), position as u32, file.as_mut_ptr(), file.len()) })
}

impl Handle {
    pub fn metadata(&self) -> Result<Vec<u8>> {
        // SAFETY: see the module's comment.
        reply(|to, cap, size| unsafe { tract_session_metadata(self.0, to, cap, size) })
    }

    #[rustfmt::skip]
    pub fn objects(&self, names: [&str; 3], head: &[u32], anchors: &[u8], suppression: [u32; 3]) -> Result<Vec<u8>> {
        let [boxes, scores, prototypes] = names;
        // SAFETY: see the module's comment.
        reply_of(if prototypes.is_empty() { USUAL_OBJECTS } else { USUAL_MASKS }, |to, cap, size| unsafe {
            tract_output_objects(
                self.0, boxes.as_ptr(), boxes.len(), scores.as_ptr(), scores.len(), prototypes.as_ptr(), prototypes.len(),
                head.as_ptr(), head.len(), anchors.as_ptr(), anchors.len(), suppression.as_ptr(), suppression.len(),
                to, cap, size,
            )
        })
    }

    /// Gives their bounds.
    #[rustfmt::skip]
    pub fn points(&self, name: &str, heat_map: &str, options: [f32; 9], points: &mut [Point]) -> Result<[f32; 4]> {
        let mut bounds = [0f32; 4];
        // SAFETY: see the module's comment. A `Point` is four `f32`, for which any bits do.
        check(unsafe {
            tract_output_points(
                self.0, name.as_ptr(), name.len(), heat_map.as_ptr(), heat_map.len(), options.as_ptr().cast(),
                options.len(), points.as_mut_ptr().cast(), size_of_val(points), bounds.as_mut_ptr().cast(),
            )
        })?;
        Ok(bounds)
    }
}
