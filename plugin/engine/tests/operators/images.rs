//! Stands in for the host, which supplies the image decoder.

use wasmedge_tract_engine::{Budget, DecodedImage, Error, ErrorKind, Result};
use wasmedge_tract_imaging::{self as imaging, Decoder, Format};

pub fn decode(file: &[u8], channels: usize, budget: &Budget) -> Result<DecodedImage> {
    let failure = |error: imaging::Error| Error::new(ErrorKind::Run, error.to_string());
    // TensorFlow gives a GIF no alpha.
    let channels = if channels == 0 && matches!(Format::of(file), Ok(Format::Gif)) { 3 } else { channels };
    let decoder = Decoder::new(file, channels, 16 << 20).map_err(failure)?;
    Ok(DecodedImage {
        memory: budget.reserve(decoder.memory())?,
        levels: decoder.decode().map_err(failure)?,
        shape: [decoder.size().height as usize, decoder.size().width as usize, decoder.channels()],
        has_frames: matches!(decoder.format(), Some(Format::Gif | Format::WebP)),
    })
}
