//! The image functions. Every pointer that they get comes with its length, or is to an array of the agreed size.

use super::imports::*;
use super::{check, upstream};
use crate::element::zeros;
use crate::imaging::{Color, Rect};
use crate::{Result, TensorType};

/// A file or frame, and its options record.
pub struct Source<'a> {
    pub data: &'a [u8],
    pub options: [u32; 26],
}

pub type Size = [u32; 2];
pub type Point = [f32; 2];

impl Source<'_> {
    pub fn info(&self) -> Result<[u32; 3]> {
        let (Self { data, options }, mut info) = (self, [0; 3]);
        // SAFETY: see the module's comment.
        check(unsafe {
            tract_image_info(data.as_ptr(), data.len(), options.as_ptr(), options.len(), info.as_mut_ptr())
        })?;
        Ok(info)
    }

    pub fn load<T: TensorType>(&self, [width, height]: Size, pixels: &mut [T]) -> Result<[u32; 6]> {
        let (Self { data, options }, mut mapping) = (self, [0; 6]);
        let (to, capacity) = (pixels.as_mut_ptr().cast(), size_of_val(pixels));
        // SAFETY: see the module's comment. The host refuses every type but u8, i8 and f32, for which any bits do.
        check(unsafe {
            let (data, len, options, words) = (data.as_ptr(), data.len(), options.as_ptr(), options.len());
            tract_load_image(data, len, options, words, width, height, T::val(), to, capacity, mapping.as_mut_ptr())
        })?;
        Ok(mapping)
    }

    pub fn feed(&self, [width, height]: Size, session: u32, name: &str) -> Result<[u32; 6]> {
        let (Self { data, options }, mut mapping) = (self, [0; 6]);
        // SAFETY: see the module's comment.
        check(unsafe {
            let (data, len, options, words) = (data.as_ptr(), data.len(), options.as_ptr(), options.len());
            tract_feed_image(
                data,
                len,
                options,
                words,
                width,
                height,
                session,
                name.as_ptr(),
                name.len(),
                mapping.as_mut_ptr(),
            )
        })?;
        Ok(mapping)
    }
}

/// RGB pixels to draw on.
#[derive(Clone)]
pub struct Surface {
    pub pixels: Vec<u8>,
    pub size: Size,
}

/// Calls a drawing function, whose first four parameters describe the surface.
macro_rules! draw {
    ($surface:ident.$function:ident($($argument:expr),*)) => {{
        let (pixels, [width, height]) = (&mut $surface.pixels, $surface.size);
        // SAFETY: see the module's comment.
        check(unsafe { $function(pixels.as_mut_ptr(), pixels.len(), width, height, $($argument),*) })
    }};
}

impl Surface {
    pub fn outline(&mut self, Rect { x, y, width, height }: Rect, thickness: f32, color: Color) -> Result<()> {
        draw!(self.tract_draw_outline(x, y, width, height, thickness, color.word()))
    }

    pub fn line(&mut self, [x0, y0]: Point, [x1, y1]: Point, thickness: f32, color: Color) -> Result<()> {
        draw!(self.tract_draw_line(x0, y0, x1, y1, thickness, color.word()))
    }

    pub fn label(&mut self, [x, y]: Point, height: f32, text: &str, color: Color) -> Result<()> {
        draw!(self.tract_draw_label(x, y, height, text.as_ptr(), text.len(), color.word()))
    }

    pub fn mask(&mut self, cells: &[f32], [columns, rows]: Size, area: Rect, color: Color) -> Result<()> {
        let Rect { x, y, width, height } = area;
        draw!(self.tract_draw_mask(cells.as_ptr(), cells.len(), columns, rows, x, y, width, height, color.word()))
    }

    pub fn classes(&mut self, cells: &[u16], [columns, rows]: Size, area: Rect, palette: &[Color]) -> Result<()> {
        let (Rect { x, y, width, height }, colors, palette) = (area, palette.len(), palette.as_ptr().cast());
        draw!(self.tract_draw_classes(cells.as_ptr(), cells.len(), columns, rows, x, y, width, height, palette, colors))
    }

    /// A file that outgrows `likely_size` is encoded twice.
    pub fn encode(&self, format: u32, quality: u32, likely_size: usize) -> Result<Vec<u8>> {
        let (Self { pixels, size: [width, height] }, mut size) = (self, likely_size);
        loop {
            let mut file = zeros(size)?;
            // SAFETY: see the module's comment.
            check(unsafe {
                let (to, capacity) = (file.as_mut_ptr(), file.len());
                tract_encode_image(
                    pixels.as_ptr(),
                    pixels.len(),
                    *width,
                    *height,
                    format,
                    quality,
                    to,
                    capacity,
                    &mut size,
                )
            })?;
            if size <= file.len() {
                file.truncate(size);
                file.shrink_to_fit();
                return Ok(file);
            }
        }
    }
}

/// Defines a safe form of each of upstream's loaders, which take the destination's length on trust.
macro_rules! loaders {
    ($($import:ident -> $element:ty),*) => {$(
        pub fn $import(file: &[u8], width: u32, height: u32, pixels: &mut [$element]) -> Result<()> {
            assert_eq!(pixels.len() as u128, u128::from(width) * u128::from(height) * 3);
            // SAFETY: the host reads the file, and writes as many values as `pixels` has just been seen to hold.
            check(unsafe { upstream::$import(file.as_ptr(), file.len() as u32, width, height, pixels.as_mut_ptr().cast()) })
        }
    )*};
}
loaders!(
    wasmedge_image_load_jpg_to_rgb8 -> u8,
    wasmedge_image_load_jpg_to_bgr8 -> u8,
    wasmedge_image_load_jpg_to_rgb32f -> f32,
    wasmedge_image_load_jpg_to_bgr32f -> f32,
    wasmedge_image_load_png_to_rgb8 -> u8,
    wasmedge_image_load_png_to_bgr8 -> u8,
    wasmedge_image_load_png_to_rgb32f -> f32,
    wasmedge_image_load_png_to_bgr32f -> f32
);
