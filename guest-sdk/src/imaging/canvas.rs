use std::fmt;

use super::{Format, Image, PixelFormat, Rect};
use crate::Result;
use crate::sys::image::Surface;

/// A colour with an opacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Color([u8; 4]);

#[allow(missing_docs)]
impl Color {
    pub const BLACK: Self = Self::rgb(0, 0, 0);
    pub const WHITE: Self = Self::rgb(255, 255, 255);
    pub const RED: Self = Self::rgb(255, 0, 0);
    pub const GREEN: Self = Self::rgb(0, 255, 0);
    pub const BLUE: Self = Self::rgb(0, 0, 255);
    pub const YELLOW: Self = Self::rgb(255, 255, 0);
    pub const TRANSPARENT: Self = Self::BLACK.with_alpha(0);
}

impl Color {
    /// An opaque colour.
    pub const fn rgb(red: u8, green: u8, blue: u8) -> Self {
        Self([red, green, blue, 255])
    }

    /// The same colour with an opacity from 0 (transparent) to 255 (opaque).
    pub const fn with_alpha(self, alpha: u8) -> Self {
        Self([self.0[0], self.0[1], self.0[2], alpha])
    }

    pub(crate) const fn word(self) -> u32 {
        u32::from_le_bytes(self.0)
    }
}

/// A photo decoded at full size, to draw on and encode. The host does the work on each pixel.
///
/// Positions are in the photo's pixels, and whatever falls outside it is clipped.
///
/// ```no_run
/// use wasmedge_tract_guest::imaging::{Canvas, Color, Image, Rect};
///
/// let file = std::fs::read("photo.jpg")?;
/// let mut canvas = Canvas::new(&Image::encoded(&file))?;
/// let face = Rect::from_corners(120.0, 80.0, 360.0, 320.0);
/// canvas.outline(face, Color::GREEN)?;
/// canvas.label(face.x, face.y, "face 0.93", Color::GREEN)?;
/// std::fs::write("result.jpg", canvas.to_jpeg(90)?)?;
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Clone)]
pub struct Canvas {
    surface: Surface,
    line_width: f32,
    text_height: f32,
}

impl Canvas {
    /// Decodes the whole image. Of its options, only [`exif`](Image::exif) and [`background`](Image::background) apply.
    pub fn new(image: &Image) -> Result<Self> {
        let whole = Image { exif: image.exif, background: image.background, ..Image::new(image.data, image.frame) };
        let info = whole.info()?;
        let (pixels, _) = whole.to_vec(info.width, info.height)?;
        let longest = info.width.max(info.height) as f32;
        Ok(Self {
            surface: Surface { pixels, size: [info.width, info.height] },
            line_width: (longest / 320.0).round().max(2.0),
            text_height: (longest / 36.0).round().max(16.0),
        })
    }

    /// The width in pixels.
    pub fn width(&self) -> u32 {
        self.surface.size[0]
    }

    /// The height in pixels.
    pub fn height(&self) -> u32 {
        self.surface.size[1]
    }

    /// Interleaved RGB, from the top down.
    pub fn pixels(&self) -> &[u8] {
        &self.surface.pixels
    }

    /// These pixels as a source, so that many regions can be taken from a photo that is decoded once.
    pub fn as_image(&self) -> Image<'_> {
        Image::raw(self.pixels(), self.width(), self.height(), PixelFormat::Rgb)
    }

    /// Sets the width of lines and outlines, and with it the size of dots. The default suits the photo's size.
    pub fn set_line_width(&mut self, pixels: f32) {
        self.line_width = pixels;
    }

    /// Sets the height of labels. The default suits the photo's size.
    pub fn set_text_height(&mut self, pixels: f32) {
        self.text_height = pixels;
    }

    /// Draws a rectangle's border, inside it.
    pub fn outline(&mut self, rect: Rect, color: Color) -> Result<()> {
        self.surface.outline(rect, self.line_width, color)
    }

    /// Draws a line with round ends.
    pub fn line(&mut self, from: (f32, f32), to: (f32, f32), color: Color) -> Result<()> {
        self.surface.line(from.into(), to.into(), self.line_width, color)
    }

    /// Marks a point with a dot three lines wide.
    pub fn dot(&mut self, x: f32, y: f32, color: Color) -> Result<()> {
        self.surface.line([x, y], [x, y], 3.0 * self.line_width, color)
    }

    /// Writes a line of text on a tag whose bottom left corner is at (`x`, `y`), so that a box's corner puts it on
    /// top of that box. The tag moves as far as it must to stay in the picture. Letters that are not Latin show as `?`.
    pub fn label(&mut self, x: f32, y: f32, text: &str, color: Color) -> Result<()> {
        self.surface.label([x, y], self.text_height, text, color)
    }

    /// Stretches `width` by `height` values from 0 to 1 over `area`, and tints it in proportion to them.
    pub fn mask(&mut self, values: &[f32], width: u32, height: u32, area: Rect, color: Color) -> Result<()> {
        self.surface.mask(values, [width, height], area, color)
    }

    /// Stretches `width` by `height` class numbers over `area`, and gives each its colour in `palette`.
    /// Classes beyond the palette are left as they are.
    pub fn classes(&mut self, classes: &[u16], width: u32, height: u32, area: Rect, palette: &[Color]) -> Result<()> {
        self.surface.classes(classes, [width, height], area, palette)
    }

    /// Encodes the picture as JPEG, with a quality from 1 to 100.
    pub fn to_jpeg(&self, quality: u8) -> Result<Vec<u8>> {
        self.surface.encode(Format::Jpeg as u32, quality.into(), self.pixels().len() / 3 + 1024)
    }

    /// Encodes the picture as PNG, favouring speed over size.
    pub fn to_png(&self) -> Result<Vec<u8>> {
        self.surface.encode(Format::Png as u32, 0, self.pixels().len() + 1024)
    }
}

impl fmt::Debug for Canvas {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Canvas").field("width", &self.width()).field("height", &self.height()).finish_non_exhaustive()
    }
}
