use proptest::prelude::*;
use proptest::sample::Index;
use wasmedge_tract_imaging::{Error, Filter, Normalization, Rect};

use super::*;

fn refusal(file: &[u8], options: &Options) -> String {
    load(Source::Encoded(file), options, limits()).unwrap_err().to_string()
}

#[test]
fn what_is_no_image_is_named() {
    let cases: [(&[u8], _); 6] = [
        (b"", "empty"),
        (b"<!doctype html><title>404</title>", "starts with \"<!doctype html><\""),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif", "AVIF"),
        (b"\0\0\0\x14ftypisom\0\0\0\0mp42", "not a JPEG"),
        (b"II*\0\x08\0\0\0", "TIFF"),
    ];
    for (file, words) in cases {
        let message = refusal(file, &Options::new(SCENE));
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_file_cut_anywhere_fails_or_has_lost_no_pixel() {
    let fault = |(name, file): (String, Vec<u8>)| {
        let whole = full_size(&file).unwrap();
        let wrong = (0..file.len()).find(|&length| full_size(&file[..length]).is_ok_and(|pixels| pixels != whole));
        wrong.map(|length| format!("{name}: {length} of {} bytes", file.len()))
    };
    assert_eq!(files().into_iter().filter_map(fault).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_cut_is_found_on_every_path_and_below_the_region() {
    let top = Some(Rect { x: 0.0, y: 0.0, width: 16.0, height: 2.0 });
    for name in ["large.jpg", "files/png_rgb.png", "files/webp_lossy.webp", "files/bmp_rgb.bmp", "files/gif_still.gif"]
    {
        let file = fixture(name);
        for (filter, region) in
            [Filter::Smooth, Filter::Tf2Bilinear, Filter::PillowBicubic].map(|f| [(f, None), (f, top)]).concat()
        {
            let options = Options { filter, region, exif: false, ..Options::new(Size::new(8, 8)) };
            let message = refusal(&file[..file.len() * 3 / 4], &options);
            assert!(message.contains("cut short"), "{name}, {filter:?}: {message}");
        }
    }
}

#[test]
fn an_end_marker_does_not_hide_a_cut() {
    let file = fixture("large.jpg");
    let patched = [&file[..file.len() / 2], b"\xFF\xD9"].concat();
    for size in [Size::new(8, 8), Size::new(300, 300)] {
        assert!(load(Source::Encoded(&patched), &Options::new(size), limits()).is_err());
    }
}

#[test]
fn the_pixel_limit_is_applied_to_the_header() {
    let mut jpeg = fixture("files/jpeg_progressive.jpg");
    let frame = jpeg.windows(2).position(|marker| marker == b"\xFF\xC2").unwrap();
    jpeg[frame + 5..frame + 9].copy_from_slice(&[0xEA, 0x60, 0xEA, 0x60]);
    assert!(
        refusal(&jpeg, &Options::new(SCENE)).contains("the image is 60000x60000 pixels, over the limit of 4194304")
    );

    for (name, file) in files() {
        let within = |limit| load(Source::Encoded(&file), &Options::new(Size::new(1, 1)), Limits::pixels(limit));
        assert!(matches!(within(SCENE.pixels() - 1), Err(Error::TooLarge { .. })), "{name}");
        assert!(within(SCENE.pixels()).is_ok(), "{name}");
    }
}

#[test]
fn a_small_header_does_not_hide_a_large_frame() {
    let mut webp = fixture("files/webp_exif_8.webp");
    let frame = webp.windows(4).position(|name| name == b"VP8 ").unwrap();
    webp[frame + 14..frame + 18].copy_from_slice(&[0xFF, 0x3F, 0xFF, 0x3F]);
    assert!(refusal(&webp, &Options::new(SCENE)).contains("a frame of the image is 16383x16383"));
}

#[test]
fn a_bad_checksum_names_its_chunk() {
    let mut file = fixture("files/png_rgb.png");
    file[32] ^= 1;
    let message = refusal(&file, &Options::new(SCENE));
    assert!(message.contains("CRC error") && message.ends_with("while decoding IHDR chunk."), "{message}");
}

#[test]
fn no_message_shows_a_decoders_types() {
    let mut messages = std::collections::BTreeSet::new();
    for (_, mut file) in files() {
        for (at, change) in (2..file.len().min(250)).flat_map(|at| [(at, 1), (at, 0xEB)]) {
            file[at] ^= change;
            let outcome = load(Source::Encoded(&file), &Options::new(SCENE), Limits::pixels(1 << 12));
            if let Err(error @ Error::Undecodable { .. }) = outcome {
                messages.insert(error.to_string());
            }
            file[at] ^= change;
        }
    }
    assert!(messages.len() > 50);
    let is_type = |word: &str| {
        let has_hump = word
            .as_bytes()
            .windows(3)
            .any(|w| w[0].is_ascii_lowercase() && w[1].is_ascii_uppercase() && w[2].is_ascii_lowercase());
        word.len() > 4 && has_hump
            || word.contains(['{', '[', '"'])
            || word.contains("::")
            || word.contains(char::is_control)
    };
    messages.retain(|message| message.split(' ').any(is_type));
    assert!(messages.is_empty(), "{messages:#?}");
}

#[test]
fn bad_options_are_named() {
    let plain = Options::new(SCENE);
    let region = |x, width| Options { region: Some(Rect { x, y: 0.0, width, height: 5.0 }), ..plain };
    for (options, words) in [
        (Options::new(Size::new(0, 5)), "the output is 0x5"),
        (Options::new(Size::new(u32::MAX, u32::MAX)), "over the limit"),
        (Options::new(Size::new(65_536, 1)), "65535 a side"),
        (region(27.0, 4.0), "4x5 at (27, 0) covers no part of the 27x19 image"),
        (region(-9.0, 9.0), "covers no part"),
        (region(5.0, -2.0), "covers no part"),
        (region(f32::NAN, 2.0), "covers no part"),
        (Options { normalization: Normalization::uniform(1.0, 0.0), ..plain }, "deviation (0, 0, 0)"),
    ] {
        let message = refusal(&fixture("files/png_rgb.png"), &options);
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_frame_of_the_wrong_length_is_refused() {
    for length in [23, 25] {
        let error = Frame::new(&vec![0; length], Size::new(3, 2), PixelFormat::Rgba).unwrap_err();
        assert_eq!(error.to_string(), format!("a 3x2 RGBA frame has 24 bytes, but {length} were given"));
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_damaged_file_gives_a_whole_output_or_one_line(damage in prop::collection::vec(any::<(Index, u8)>(), 1..4), side in 1..40u32) {
        static FILES: std::sync::LazyLock<Vec<(String, Vec<u8>)>> = std::sync::LazyLock::new(files);
        for (_, file) in FILES.iter() {
            let (mut file, options) = (file.clone(), Options::new(Size::new(side, side.div_ceil(3))));
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut file) = *byte);
            match load(Source::Encoded(&file), &options, Limits::pixels(1 << 16)) {
                Ok((pixels, _)) => prop_assert_eq!(pixels.len() as u64, options.byte_len()),
                Err(error) => prop_assert_eq!(error.to_string().lines().count(), 1),
            }
        }
    }
}
