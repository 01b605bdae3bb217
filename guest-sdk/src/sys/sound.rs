//! The sound functions. `docs/sound.md` describes each.

use std::ops::Range;

use super::imports::*;
use super::model::{self, number};
use super::{check, reply};
use crate::{Result, TensorType};

/// A sound on the host, which frees it on drop.
#[derive(Debug)]
pub struct Handle(u32);

impl Handle {
    pub fn new<T: TensorType>(data: &[T], options: &[u32]) -> Result<Self> {
        let (data, len) = (data.as_ptr().cast(), size_of_val(data));
        // SAFETY: the host reads the two slices and writes one number.
        number(|sound| unsafe { tract_sound_create(data, len, options.as_ptr(), options.len(), sound) }).map(Self)
    }

    pub fn describe(&self) -> Result<Vec<u8>> {
        // SAFETY: the host writes within the reply's capacity.
        reply(|to, cap, size| unsafe { tract_sound_describe(self.0, to, cap, size) })
    }

    pub fn read(&self, first: usize, into: &mut [f32]) -> Result<()> {
        // SAFETY: the host writes only the slice, and any bits are a float.
        check(unsafe { tract_sound_read(self.0, first as u32, into.as_mut_ptr().cast(), size_of_val(into)) })
    }

    pub fn find_pause(&self, part: Range<usize>) -> Result<u32> {
        // SAFETY: the host writes one number.
        number(|sample| unsafe { tract_sound_find_pause(self.0, part.start as u32, part.len() as u32, sample) })
    }

    pub fn feed_log_mel(&self, session: &model::Handle, name: &str, part: Range<usize>) -> Result<()> {
        let (first, count) = (part.start as u32, part.len() as u32);
        // SAFETY: the host only reads the name.
        check(unsafe { tract_feed_log_mel(session.0, name.as_ptr(), name.len(), self.0, first, count) })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        tract_sound_delete(self.0);
    }
}
