//! Runs TensorFlow's image decoding operators on our decoders.

use wasmedge_tract_engine::{Budget, DecodedImage, Error, ErrorKind, Result};
use wasmedge_tract_imaging::{self as imaging, Decoder, Format};

use crate::settings::settings;

pub fn decode(file: &[u8], channels: usize, budget: &Budget) -> Result<DecodedImage> {
    // Zeros that pad a string would pass for the rest of a JPEG that is cut short. A whole one never ends in zero.
    let unpadded = &file[..file.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let file = if matches!(Format::of(file), Ok(Format::Jpeg)) { unpadded } else { file };
    // TensorFlow gives a GIF no alpha.
    let channels = if channels == 0 && matches!(Format::of(file), Ok(Format::Gif)) { 3 } else { channels };
    let room = settings().max_memory_bytes().saturating_sub(budget.used());
    let decoder = Decoder::new(file, channels, room).map_err(failure)?;
    let (size, max_pixels) = (decoder.size(), settings().max_image_pixels);
    if u64::from(size.width) * u64::from(size.height) > max_pixels {
        return Err(failure(imaging::Error::TooLarge { what: "the image", size, max_pixels }));
    }
    Ok(DecodedImage {
        memory: budget.reserve(decoder.memory())?,
        levels: decoder.decode().map_err(failure)?,
        shape: [size.height as usize, size.width as usize, decoder.channels()],
        has_frames: matches!(decoder.format(), Some(Format::Gif | Format::WebP)),
    })
}

fn failure(error: imaging::Error) -> Error {
    let is_limit = matches!(error, imaging::Error::Memory { .. } | imaging::Error::TooLarge { .. });
    Error::new(if is_limit { ErrorKind::Limit } else { ErrorKind::Run }, error.to_string())
}
