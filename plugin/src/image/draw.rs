//! Drawing on RGB pixels in guest memory, and encoding them. The host keeps nothing between calls.

use wasmedge_tract_engine::Reservation;
use wasmedge_tract_imaging::{Canvas, Color, Grid, Rect, Size};

use super::limited;
use crate::error::{Result, error};
use crate::function::{Arguments, Call, Parameter};
use crate::memory::{Array, Memory, Pointer, Reply, Span};
use crate::settings::settings;

/// Four parameters: the address and count of some values, and the width and height that they fill.
#[derive(Clone, Copy)]
pub struct Raster {
    values: Span,
    size: Size,
}

impl Raster {
    fn canvas<'a>(self, memory: &'a mut Memory) -> Result<Canvas<'a>> {
        Ok(Canvas::new(memory.bytes_mut(self.values)?, self.size.check("the canvas", settings().max_image_pixels)?)?)
    }

    /// Copies the values, because they may overlap the canvas.
    fn cells<T, const N: usize>(self, call: &Call, decode: fn([u8; N]) -> T) -> Result<(Vec<T>, Reservation)> {
        let cells = self.size.check("the mask", settings().max_image_pixels)?.pixels();
        if u64::from(self.values.len) != cells {
            return Err(error!(WrongSize, "a {} mask has {cells} values, not {}", self.size, self.values.len));
        }
        let bytes = call.memory.bytes(Pointer(self.values.start).span(cells as usize * N)?)?;
        let held = call.vm.budget.reserve(bytes.len())?;
        Ok((bytes.as_chunks().0.iter().copied().map(decode).collect(), held))
    }
}

impl Parameter for Raster {
    fn read(arguments: &mut Arguments) -> Self {
        Self { values: Span::read(arguments), size: Size::read(arguments) }
    }
}

impl Parameter for Color {
    fn read(arguments: &mut Arguments) -> Self {
        u32::read(arguments).to_le_bytes()
    }
}

pub type Point = [f32; 2];

impl Parameter for Point {
    fn read(arguments: &mut Arguments) -> Self {
        [f32::read(arguments), f32::read(arguments)]
    }
}

pub fn outline(call: &mut Call, on: Raster, rect: Rect, thickness: f32, color: Color) -> Result<()> {
    Ok(on.canvas(&mut call.memory)?.outline(rect, thickness, color)?)
}

pub fn line(call: &mut Call, on: Raster, from: Point, to: Point, thickness: f32, color: Color) -> Result<()> {
    Ok(on.canvas(&mut call.memory)?.line(from, to, thickness, color)?)
}

pub fn label(call: &mut Call, on: Raster, corner: Point, height: f32, text: Span, color: Color) -> Result<()> {
    let text: String = call.memory.text(text)?.chars().take(Size::MAX_SIDE as usize).collect();
    Ok(on.canvas(&mut call.memory)?.label(corner, height, &text, color)?)
}

pub fn mask(call: &mut Call, on: Raster, mask: Raster, area: Rect, color: Color) -> Result<()> {
    let (cells, _held) = mask.cells(call, f32::from_le_bytes)?;
    Ok(on.canvas(&mut call.memory)?.mask(Grid::new(&cells, mask.size)?, area, color)?)
}

pub fn classes(call: &mut Call, on: Raster, classes: Raster, area: Rect, palette: Array<1>) -> Result<()> {
    let (cells, _held) = classes.cells(call, u16::from_le_bytes)?;
    let palette: Vec<Color> = call.memory.records(palette)?.take(1 << 16).map(|[color]| color.to_le_bytes()).collect();
    Ok(on.canvas(&mut call.memory)?.classes(Grid::new(&cells, classes.size)?, area, &palette)?)
}

pub fn encode(call: &mut Call, pixels: Raster, format: u32, quality: u32, reply: Reply) -> Result<()> {
    let canvas = pixels.canvas(&mut call.memory)?;
    let file = limited(&call.vm.budget, |limits| match format {
        1 => Ok(canvas.to_jpeg(quality, limits)?),
        2 => Ok(canvas.to_png(limits)?),
        _ => Err(error!(InvalidArgument, "format {format} is neither JPEG (1) nor PNG (2)")),
    })?;
    call.memory.reply(reply, &file)
}
