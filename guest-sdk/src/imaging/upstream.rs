//! The loaders of `wasmedge_tensorflow_interface`, with the pixels of its version 0.2.2.

use crate::error::{logged, remember};
use crate::{Result, TensorType, sys};

fn load<T: TensorType>(width: u32, height: u32, fill: impl FnOnce(&mut [T]) -> Result<()>) -> Vec<T> {
    let (pixels, outcome) = match super::blank(width, height, 3) {
        Ok(mut pixels) => {
            let outcome = fill(&mut pixels);
            (pixels, outcome)
        }
        Err(error) => (Vec::new(), Err(logged(error))),
    };
    outcome.unwrap_or_else(remember);
    pixels
}

macro_rules! loaders {
    ($($name:ident = $import:ident -> $element:ty, $values:literal;)*) => {$(
        #[doc = concat!("Decodes an image and stretches it to `w` by `h` interleaved ", $values, ".")]
        ///
        /// The format comes from the bytes, not from this function's name. Resizing is bilinear, with the corners
        /// aligned and no antialiasing; [`Image`](crate::imaging::Image) offers other ways.
        ///
        /// A failure gives zeros, or no values if they would not fit in memory. It is logged, and kept for
        /// [`last_error`](crate::last_error).
        pub fn $name(img_buf: &[u8], w: u32, h: u32) -> Vec<$element> {
            load(w, h, |pixels| sys::image::$import(img_buf, w, h, pixels))
        }
    )*};
}
loaders! {
    load_jpg_image_to_rgb8 = wasmedge_image_load_jpg_to_rgb8 -> u8, "RGB pixels";
    load_jpg_image_to_bgr8 = wasmedge_image_load_jpg_to_bgr8 -> u8, "BGR pixels";
    load_jpg_image_to_rgb32f = wasmedge_image_load_jpg_to_rgb32f -> f32, "RGB pixels, from 0 to 1";
    load_jpg_image_to_bgr32f = wasmedge_image_load_jpg_to_bgr32f -> f32, "BGR pixels, from 0 to 1";
    load_png_image_to_rgb8 = wasmedge_image_load_png_to_rgb8 -> u8, "RGB pixels";
    load_png_image_to_bgr8 = wasmedge_image_load_png_to_bgr8 -> u8, "BGR pixels";
    load_png_image_to_rgb32f = wasmedge_image_load_png_to_rgb32f -> f32, "RGB pixels, from 0 to 1";
    load_png_image_to_bgr32f = wasmedge_image_load_png_to_bgr32f -> f32, "BGR pixels, from 0 to 1";
}
