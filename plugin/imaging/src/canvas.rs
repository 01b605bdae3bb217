//! Drawing a model's results on a photo, and encoding the picture.

use std::io::{self, Write};
use std::ops::Range;

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use crate::decode::blend;
use crate::{Error, Frame, Limits, PixelFormat, Rect, Result, Size};

const PNG_CHUNK_BYTES: usize = 64 << 10;

/// Red, green, blue and opacity.
pub type Color = [u8; 4];

/// A model's output over an area: one value for each cell, row by row.
#[derive(Clone, Copy, Debug)]
pub struct Grid<'a, T> {
    values: &'a [T],
    /// The width and the height.
    sides: [usize; 2],
}

impl<'a, T> Grid<'a, T> {
    pub fn new(values: &'a [T], size: Size) -> Result<Self> {
        if values.len() as u64 != size.check("the mask", u64::MAX)?.pixels() {
            return Err(Error::Drawing(format!("a {size} mask has {} values, not {}", size.pixels(), values.len())));
        }
        Ok(Self { values, sides: [size.width as usize, size.height as usize] })
    }
}

/// Interleaved RGB pixels to draw on. Whatever falls outside them is clipped.
pub struct Canvas<'a> {
    pixels: &'a mut [[u8; 3]],
    size: Size,
}

impl<'a> Canvas<'a> {
    pub fn new(rgb: &'a mut [u8], size: Size) -> Result<Self> {
        Frame::new(rgb, size, PixelFormat::Rgb)?;
        Ok(Self { pixels: rgb.as_chunks_mut().0, size })
    }

    pub fn fill(&mut self, rect: Rect, color: Color) -> Result<()> {
        self.paint(rect, |_, _| (), |(), ()| color)
    }

    /// Draws a rectangle's border, inside it.
    pub fn outline(&mut self, rect: Rect, thickness: f32, color: Color) -> Result<()> {
        let thickness = thickness.min(rect.width / 2.0).min(rect.height / 2.0);
        let (bar, post) = (
            Rect { height: thickness, ..rect },
            Rect { y: rect.y + thickness, width: thickness, height: rect.height - 2.0 * thickness, ..rect },
        );
        let far =
            [Rect { y: rect.y + rect.height - thickness, ..bar }, Rect { x: rect.x + rect.width - thickness, ..post }];
        [bar, post].into_iter().chain(far).try_for_each(|side| self.fill(side, color))
    }

    /// Draws a line with round ends. From a point to itself, that is a dot.
    pub fn line(&mut self, from: [f32; 2], to: [f32; 2], thickness: f32, color: Color) -> Result<()> {
        let ([dx, dy], reach) = ([to[0] - from[0], to[1] - from[1]], thickness / 2.0 + 0.5);
        let bounds = Rect {
            x: from[0].min(to[0]) - reach,
            y: from[1].min(to[1]) - reach,
            width: dx.abs() + 2.0 * reach,
            height: dy.abs() + 2.0 * reach,
        };
        let offset =
            |axis: usize, at: f32| [bounds.x + at * bounds.width, bounds.y + at * bounds.height][axis] - from[axis];
        self.paint(bounds, offset, |x, y| {
            let along = ((x * dx + y * dy) / (dx * dx + dy * dy).max(f32::EPSILON)).clamp(0.0, 1.0);
            faded(color, reach - ((x - along * dx).powi(2) + (y - along * dy).powi(2)).sqrt())
        })
    }

    /// Writes a line of text, `height` pixels tall, on a tag of `color` whose bottom left corner is at `corner`.
    /// The tag moves as far as it must to stay in the picture.
    pub fn label(&mut self, corner: [f32; 2], height: f32, text: &str, color: Color) -> Result<()> {
        const WEIGHT: FontWeight = FontWeight::Bold;
        const RASTER: RasterHeight = RasterHeight::Size32;
        const GLYPH: Size = Size::new(get_raster_width(WEIGHT, RASTER) as u32, RASTER.val() as u32);
        if !(height >= 1.0 && corner.iter().all(|at| at.is_finite())) {
            let [x, y] = corner;
            return Err(Error::Drawing(format!("a label cannot be {height} pixels tall at ({x}, {y})")));
        }
        let advance = height * GLYPH.width as f32 / GLYPH.height as f32;
        let text: Vec<char> = text.chars().take((self.size.width as f32 / advance) as usize + 1).collect();
        let width = advance * (text.len() as f32 + 0.5);
        let x = corner[0].min(self.size.width as f32 - width).max(0.0);
        let y = (corner[1].min(self.size.height as f32) - height).max(0.0);
        self.fill(Rect { x, y, width, height }, color)?;

        let is_light = 3 * u32::from(color[0]) + 6 * u32::from(color[1]) + u32::from(color[2]) > 1280;
        let ink = if is_light { [0, 0, 0, 255] } else { [255; 4] };
        for (index, &letter) in text.iter().enumerate() {
            let Some(glyph) = get_raster(letter, WEIGHT, RASTER).or(get_raster('?', WEIGHT, RASTER)) else { continue };
            let coverage: Vec<f32> = glyph.pixels().iter().map(|&level| f32::from(level) / 255.0).collect();
            let cell = Rect { x: x + advance * (index as f32 + 0.25), y, width: advance, height };
            self.mask(Grid::new(&coverage, GLYPH)?, cell, ink)?;
        }
        Ok(())
    }

    /// Tints `area` in proportion to each cell's value, from 0 to 1.
    pub fn mask(&mut self, grid: Grid<f32>, area: Rect, color: Color) -> Result<()> {
        let neighbours = |axis: usize, at: f32| {
            let last = grid.sides[axis] - 1;
            let at = (at * grid.sides[axis] as f32 - 0.5).clamp(0.0, last as f32);
            (at as usize, (at as usize + 1).min(last), at.fract())
        };
        let mix = |first: f32, second: f32, share: f32| first + (second - first) * share;
        self.paint(area, neighbours, |(left, right, across), (top, bottom, down)| {
            let along = |row: &[f32]| mix(row[left], row[right], across);
            let [top, bottom] = [top, bottom].map(|row| along(&grid.values[row * grid.sides[0]..]));
            faded(color, mix(top, bottom, down))
        })
    }

    /// Colours `area` by each cell's class. Classes beyond the palette are left as they are.
    pub fn classes(&mut self, grid: Grid<u16>, area: Rect, palette: &[Color]) -> Result<()> {
        let cell = |axis: usize, at: f32| ((at * grid.sides[axis] as f32) as usize).min(grid.sides[axis] - 1);
        self.paint(area, cell, |column, row| {
            palette.get(usize::from(grid.values[row * grid.sides[0] + column])).copied().unwrap_or_default()
        })
    }

    /// `quality` runs from 1 to 100.
    pub fn to_jpeg(&self, quality: u32, limits: Limits) -> Result<Vec<u8>> {
        let Ok(quality @ 1..=100) = u8::try_from(quality) else {
            return Err(Error::Encoding(format!("JPEG quality runs from 1 to 100, not {quality}")));
        };
        let Size { width, height } = self.size;
        self.encode(limits, |file| {
            let (pixels, color) = (self.pixels.as_flattened(), jpeg_encoder::ColorType::Rgb);
            jpeg_encoder::Encoder::new(file, quality).encode(pixels, width as u16, height as u16, color)
        })
    }

    pub fn to_png(&self, limits: Limits) -> Result<Vec<u8>> {
        self.encode(limits, |file| {
            let mut encoder = png::Encoder::new(file, self.size.width, self.size.height);
            encoder.set_color(png::ColorType::Rgb);
            encoder.set_compression(png::Compression::Fast);
            let mut writer = encoder.write_header()?;
            // Given the whole image at once, the encoder would hold a second copy of the file.
            let mut stream = writer.stream_writer_with_size(PNG_CHUNK_BYTES)?;
            stream.write_all(self.pixels.as_flattened())?;
            stream.finish()?;
            writer.finish()
        })
    }

    fn encode<E: ToString>(
        &self,
        limits: Limits,
        write: impl FnOnce(&mut File) -> std::result::Result<(), E>,
    ) -> Result<Vec<u8>> {
        let reserve = |bytes| limits.take(bytes, format_args!("encode the {} image", self.size));
        // The JPEG encoder holds 16 rows of each component.
        reserve(2 * PNG_CHUNK_BYTES as u64 + 64 * u64::from(self.size.width))?;
        let mut file = File { bytes: Vec::new(), reserve: &reserve, refusal: None };
        let written = write(&mut file).map_err(|error| Error::Encoding(error.to_string()));
        file.refusal.map_or(written, Err).map(|()| file.bytes)
    }

    /// Blends a colour into each pixel whose centre is in `area`. `locate` is called once for each column (axis 0) and
    /// each row (axis 1), with its position from 0 to 1 in the area, and `color_at` gets a pixel's two answers.
    fn paint<T: Copy>(
        &mut self,
        area: Rect,
        locate: impl Fn(usize, f32) -> T,
        color_at: impl Fn(T, T) -> Color,
    ) -> Result<()> {
        if !area.is_finite() {
            return Err(Error::Drawing(format!("the rectangle {area} is not finite")));
        }
        let covered = |start: f32, length: f32, side: u32| -> Range<usize> {
            let edge = |at: f32| ((at - 0.5).ceil() as usize).min(side as usize);
            edge(start)..edge(start + length.max(0.0))
        };
        let columns = covered(area.x, area.width, self.size.width);
        let across: Vec<T> = columns.clone().map(|x| locate(0, (x as f32 + 0.5 - area.x) / area.width)).collect();
        for y in covered(area.y, area.height, self.size.height) {
            let row = &mut self.pixels[y * self.size.width as usize..][columns.clone()];
            let down = locate(1, (y as f32 + 0.5 - area.y) / area.height);
            for (pixel, &across) in row.iter_mut().zip(&across) {
                let [r, g, b, alpha] = color_at(across, down);
                if alpha > 0 {
                    *pixel = blend(*pixel, [r, g, b], alpha);
                }
            }
        }
        Ok(())
    }
}

/// An encoder's output, which reserves its memory as it grows.
struct File<'a> {
    bytes: Vec<u8>,
    reserve: &'a dyn Fn(u64) -> Result<()>,
    /// Once set, the rest is discarded: the PNG encoder panics if a write fails.
    refusal: Option<Error>,
}

impl Write for File<'_> {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        let (length, capacity) = (self.bytes.len(), self.bytes.capacity());
        if self.refusal.is_none() && length + more.len() > capacity {
            let grown = (length + more.len()).max(2 * capacity);
            // Half as much again, for the old buffer while it is copied.
            match (self.reserve)((grown - capacity) as u64 * 3 / 2) {
                Ok(()) => self.bytes.reserve_exact(grown - length),
                Err(refusal) => self.refusal = Some(refusal),
            }
        }
        if self.refusal.is_none() {
            self.bytes.extend_from_slice(more);
        }
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn faded([r, g, b, alpha]: Color, coverage: f32) -> Color {
    [r, g, b, (f32::from(alpha) * coverage.clamp(0.0, 1.0) + 0.5) as u8]
}
