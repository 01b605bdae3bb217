//! The input is an image file, then eight bytes that say what to make of it.

#![no_main]

use wasmedge_tract_imaging::{Channels, Decoder, Element, Filter, Fit, Limits, Options, Rect, Size, Source, load};

const MAX_PIXELS: u64 = 1 << 18;
const FILTERS: [Filter; 8] = {
    use Filter::*;
    [Smooth, Nearest, Tf1Bilinear, Tf1AlignCorners, Tf2Bilinear, PillowBilinear, PillowBicubic, PillowLanczos]
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((file, &[width, height, style, flags, ref region @ ..])) = input.split_last_chunk::<8>() else { return };
    let (style, flag) = (usize::from(style), |bit: u8| flags >> bit & 1 == 1);
    let [x, y, across, down] = region.map(|byte| f32::from(byte as i8) / 2.0);
    let options = Options {
        filter: FILTERS[style % 8],
        fit: [Fit::Stretch, Fit::Crop, Fit::Letterbox][style / 8 % 3],
        channels: [Channels::Rgb, Channels::Bgr, Channels::Gray][style / 24 % 3],
        element: [Element::U8, Element::I8, Element::F32][style / 72 % 3],
        region: flag(0).then_some(Rect { x, y, width: across, height: down }),
        background: flag(1).then_some([9; 3]),
        exif: !flag(2),
        ..Options::new(Size::new(u32::from(width % 40), u32::from(height % 40)))
    };
    let limits = Limits::pixels(MAX_PIXELS);
    let _ = Source::Encoded(file).info(options.exif, limits);
    if let Ok((pixels, _)) = load(Source::Encoded(file), &options, limits) {
        assert_eq!(pixels.len() as u64, options.byte_len());
    }
    if flag(3)
        && let Ok(decoder) = Decoder::new(file, style % 5, 4 << 20)
        && let Ok(pixels) = decoder.decode()
    {
        assert_eq!(pixels.len() as u64, decoder.size().pixels() * decoder.channels() as u64);
    }
});
