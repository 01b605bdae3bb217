//! Finds the input channels that are zero in every pixel of a block, so that their weights can be passed over.
//!
//! After a ReLU, about half of a fully connected layer's inputs are zero. Weight decay also leaves whole channels of
//! many trained networks silent, most of all in their late layers.

use crate::Result;
use crate::buffer::Buffer;

/// A dense input shows itself within this many pixels, and costs no more.
const PIXELS_PER_LOOK: usize = 4;

/// The offsets in bytes of the channels that are not all zero, unless that is most of them.
#[inline(always)]
pub(super) fn live_channels<'a>(pixels: &[f32], channels: usize, buffer: &'a mut Buffer) -> Result<Option<&'a [u32]>> {
    let seen = buffer.take::<u32>(channels)?;
    seen.fill(0);
    for pixels in bytemuck::cast_slice::<f32, u32>(pixels).chunks(PIXELS_PER_LOOK * channels) {
        for pixel in pixels.chunks_exact(channels) {
            seen.iter_mut().zip(pixel).for_each(|(seen, bits)| *seen |= bits);
        }
        if 4 * seen.iter().map(|&bits| u32::from(bits != 0)).sum::<u32>() as usize > 3 * channels {
            return Ok(None);
        }
    }
    let mut count = 0;
    for channel in 0..channels {
        let is_live = seen[channel] != 0;
        seen[count] = (channel * size_of::<f32>()) as u32;
        count += usize::from(is_live);
    }
    Ok(Some(&seen[..count]))
}
