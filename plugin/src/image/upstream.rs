//! Upstream's loaders. Whatever format a name promises, the file's bytes decide.

use wasmedge_tract_imaging::{Convention, PixelType, Size, load_stretched};

use super::limited;
use super::load::check_destination;
use crate::error::{Result, error};
use crate::function::Call;
use crate::memory::{Pointer, Span};
use crate::settings::settings;

const PIXEL_TYPES: [PixelType; 4] = [PixelType::Rgb8, PixelType::Bgr8, PixelType::Rgb32F, PixelType::Bgr32F];

pub fn load_v02(pixel_type: PixelType, call: &mut Call, file: Span, size: Size, pixels: Pointer) -> Result<()> {
    let pixels = pixels.span(byte_len(size, pixel_type)?)?;
    load(call, file, size, Convention::V02, pixel_type, pixels)
}

pub fn load_v03(call: &mut Call, file: Span, size: Size, code: u32, pixels: Span) -> Result<()> {
    let Some(&pixel_type) = PIXEL_TYPES.get(code as usize) else {
        return Err(error!(
            InvalidArgument,
            "pixel type {code} is none of 0 (RGB8), 1 (BGR8), 2 (RGB32F) and 3 (BGR32F)"
        ));
    };
    load(call, file, size, Convention::V03, pixel_type, pixels)
}

fn load(
    Call { memory, vm }: &mut Call,
    file: Span,
    size: Size,
    convention: Convention,
    pixel_type: PixelType,
    to: Span,
) -> Result<()> {
    check_destination(memory, to, byte_len(size, pixel_type)? as u64)?;
    let file = memory.bytes(file)?;
    let pixels = limited(&vm.budget, |limits| Ok(load_stretched(file, size, convention, pixel_type, limits)?))?;
    memory.write(Pointer(to.start), &pixels)
}

fn byte_len(size: Size, pixel_type: PixelType) -> Result<usize> {
    Ok(size.check("the output", settings().max_image_pixels)?.pixels() as usize * pixel_type.bytes())
}
