//! Strings, as far as a served model needs them to take picture files.
//!
//! A tensor of strings is a `uint8` tensor with one more axis, along which each string is padded with zeros.

use std::sync::OnceLock;

use super::prelude::*;
use crate::budget::{Budget, Reservation};

/// Interleaved 8-bit levels, from the top row down.
pub struct DecodedImage {
    pub levels: Vec<u8>,
    /// Height, width and channels.
    pub shape: [usize; 3],
    /// Whether TensorFlow reads the file's format as a sequence of frames. The levels are those of the first.
    pub has_frames: bool,
    /// What the levels are charged.
    pub memory: Reservation,
}

/// Decodes a file, which may be followed by zeros, to so many channels, or for 0 to as many as it has.
/// It draws on the budget before it allocates.
pub type ImageDecoder = fn(file: &[u8], channels: usize, budget: &Budget) -> Result<DecodedImage>;

static DECODER: OnceLock<ImageDecoder> = OnceLock::new();

/// Supplies what TensorFlow's image decoding operators run on, for the whole process. Only the first call counts.
pub fn set_image_decoder(decoder: ImageDecoder) {
    DECODER.get_or_init(|| decoder);
}

/// A single string to `uint8[height, width, channels]`.
pub(crate) struct DecodeImage {
    pub channels: usize,
    /// Whether the model expects all the frames of an animation.
    pub wants_frames: bool,
}

impl Op for DecodeImage {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let decode = DECODER.get().ok_or_else(|| error!(Unsupported, "this host has no image decoder"))?;
        let file = inputs.get(0)?;
        let is_one_string = file.dtype() == DType::U8 && file.rank() == 1;
        ensure!(is_one_string, WrongType, "expected one string, which is a vector of uint8; {HOW_TO_FEED}");
        let image = decode(file.bytes(), self.channels, cx.arena.budget())?;
        let is_whole = !(self.wants_frames && image.has_frames);
        ensure!(is_whole, Unsupported, "only an animation's first frame is decoded: set expand_animations to false");
        cx.check_deadline()?;
        one(cx.arena.copy(DType::U8, &image.shape, &image.levels)?)
    }
}

const HOW_TO_FEED: &str = "strings are fed as uint8, with one more axis for their bytes";

/// Strings to `(the number of each, in their shape; all of them in a vector)`. An operator that moves elements can
/// then move the numbers, and the strings follow by a gather.
pub(crate) struct NumberStrings;

impl Op for NumberStrings {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let (DType::U8, Some((&width, shape))) = (x.dtype(), x.shape().split_last()) else {
            bail!(WrongType, "{HOW_TO_FEED}");
        };
        Ok(tvec![generate(cx, shape, 0i64..)?.into(), x.clone().reshape(&[volume(shape)?, width])?.into()])
    }
}
