//! Reading an image's header, and loading its pixels into guest memory.

use wasmedge_tract_imaging::{self as imaging, Element, Format, Mapping, Normalization, Options, Size};

use super::limited;
use super::request::Image;
use crate::error::{Result, error};
use crate::function::Call;
use crate::memory::{Memory, Pointer, Span};
use crate::record::Record;
use crate::settings::settings;

pub const MAPPING_BYTES: usize = 24;

pub fn info(Call { memory, vm }: &mut Call, image: Image, to: Pointer) -> Result<()> {
    let request = image.read(memory)?;
    let info = limited(&vm.budget, |limits| Ok(request.source.info(request.options.exif, limits)?))?;
    let format = match info.format {
        None => 0,
        Some(Format::Jpeg) => 1,
        Some(Format::Png) => 2,
        Some(Format::WebP) => 3,
        Some(Format::Bmp) => 4,
        Some(Format::Gif) => 5,
    };
    memory.write(to, Record::default().u32(info.size.width).u32(info.size.height).u32(format).bytes())
}

pub fn load(
    Call { memory, vm }: &mut Call,
    image: Image,
    size: Size,
    data_type: u32,
    to: Span,
    mapping_to: Pointer,
) -> Result<()> {
    let element = match data_type {
        1 => Element::F32,
        4 => Element::U8,
        6 => Element::I8,
        _ => return Err(error!(WrongType, "pixels are float32 (1), uint8 (4) or int8 (6), not type {data_type}")),
    };
    let request = image.read(memory)?;
    let options = Options {
        size: size.check("the output", settings().max_image_pixels)?,
        element,
        channels: request.channels.unwrap_or_default(),
        layout: request.layout.unwrap_or_default(),
        normalization: request.normalization.unwrap_or(levels(element)),
        ..request.options
    };
    check_destination(memory, to, options.byte_len())?;
    memory.bytes(mapping_to.span(MAPPING_BYTES)?)?;
    let (pixels, mapping) = limited(&vm.budget, |limits| Ok(imaging::load(request.source, &options, limits)?))?;
    memory.write(Pointer(to.start), &pixels)?;
    write_mapping(memory, mapping_to, mapping)
}

/// The levels as they are, or moved down to fit a signed byte.
pub fn levels(element: Element) -> Normalization {
    if element == Element::I8 { Normalization::uniform(128.0, 1.0) } else { Normalization::NONE }
}

/// Called before decoding, so that a call which is bound to fail costs nothing.
pub fn check_destination(memory: &Memory, to: Span, needed: u64) -> Result<()> {
    match memory.bytes(to)?.len() as u64 {
        room if room < needed => Err(error!(WrongSize, "the pixels need {needed} bytes, but there is room for {room}")),
        _ => Ok(()),
    }
}

pub fn write_mapping(memory: &mut Memory, to: Pointer, Mapping { source, area }: Mapping) -> Result<()> {
    let mut record = Record::default();
    record.u32(source.width).u32(source.height).f32(area.x).f32(area.y).f32(area.width).f32(area.height);
    memory.write(to, record.bytes())
}
