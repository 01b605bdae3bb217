use wasmedge_tract_imaging::{Convention, Decoder, Format, Info, PixelType, load_stretched};

use super::*;

#[test]
fn every_file_gives_pillows_pixels() {
    let fault = |(name, file): (String, Vec<u8>)| {
        // Lossy formats leave the rounding of transforms and of chroma to each decoder.
        let is_lossy = name.starts_with("jpeg") && !name.contains("lossless") || name.starts_with("webp_lossy");
        let (mean_limit, limit) = if is_lossy { (0.6, 4.0) } else { (0.0, 0.0) };
        match full_size(&file).map(|pixels| difference(&pixels, &fixture(&format!("files/{name}.rgb")))) {
            Ok((mean, worst)) if mean <= mean_limit && worst <= limit => None,
            outcome => Some(format!("{name}: {outcome:?}")),
        }
    };
    assert_eq!(files().into_iter().filter_map(fault).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_older_abi_lays_transparency_over_black() {
    let mut checked = 0;
    for (name, file) in files() {
        let Ok(expected) = fs::read(fixtures().join(format!("files/{name}.black"))) else { continue };
        let pixels = load_stretched(&file, SCENE, Convention::V02, PixelType::Rgb8, limits());
        assert_eq!(pixels.unwrap(), expected, "{name}");
        checked += 1;
    }
    assert_eq!(checked, 10);
}

#[test]
fn trailing_data_changes_nothing() {
    for (name, file) in files() {
        let longer = [&file[..], b"trailer", &fixture("large.jpg")].concat();
        assert_eq!(full_size(&longer).unwrap(), full_size(&file).unwrap(), "{name}");
    }
}

#[test]
fn the_header_gives_the_format_and_the_upright_size() {
    let turned = Size::new(SCENE.height, SCENE.width);
    for (name, format, size) in [
        ("jpeg_exif_3.jpg", Format::Jpeg, SCENE),
        ("jpeg_exif_6.jpg", Format::Jpeg, turned),
        ("jpeg_lossless.jpg", Format::Jpeg, SCENE),
        ("png_exif_6.png", Format::Png, turned),
        ("webp_exif_8.webp", Format::WebP, turned),
        ("bmp_rgb.bmp", Format::Bmp, SCENE),
        ("gif_still.gif", Format::Gif, SCENE),
    ] {
        let file = fixture(&format!("files/{name}"));
        assert_eq!(Source::Encoded(&file).info(true, limits()).unwrap(), Info { size, format: Some(format) }, "{name}");
        assert_eq!(Source::Encoded(&file).info(false, limits()).unwrap().size, SCENE, "{name}");
    }
}

#[test]
fn an_orientation_is_found_wherever_pillow_finds_it() {
    let mut turned = 0;
    for entry in fs::read_dir(fixtures().join("orientations")).unwrap() {
        let path = entry.unwrap().path();
        let size = Source::Encoded(&fs::read(&path).unwrap()).info(true, limits()).unwrap().size;
        assert_eq!(path.with_extension("").extension().unwrap(), &*size.to_string(), "{}", path.display());
        turned += usize::from(size.height > size.width);
    }
    assert!(turned > 20);
}

#[test]
fn stored_pixels_are_tensorflows() {
    let mut checked = 0;
    for entry in fs::read_dir(fixtures().join("stored")).unwrap() {
        let path = entry.unwrap().path();
        let (name, channels) = path.file_name().unwrap().to_str().unwrap().rsplit_once('.').unwrap();
        let file = fixture(&format!("files/{name}"));
        let decoder = Decoder::new(&file, channels.parse().unwrap(), usize::MAX).unwrap();
        let expected = fs::read(&path).unwrap();
        assert_eq!((decoder.size(), decoder.channels()), (SCENE, expected.len() / (27 * 19)), "{name}, {channels}");
        let (mean, worst) = difference(&decoder.decode().unwrap(), &expected);
        let (mean_limit, limit) = if name.starts_with("jpeg") { (0.6, 4.0) } else { (0.0, 0.0) };
        assert!(mean <= mean_limit && worst <= limit, "{name}, {channels}: {mean} on average, {worst} at worst");
        checked += 1;
    }
    assert!(checked > 20);
}

#[test]
fn every_file_decodes_to_any_number_of_channels() {
    for (name, file) in files() {
        let decode = |channels| Decoder::new(&file, channels, usize::MAX).and_then(|decoder| decoder.decode());
        let [gray, gray_alpha, rgb, rgba] = [1, 2, 3, 4].map(|channels| decode(channels).unwrap());
        assert_eq!(rgb, bytes(Source::Encoded(&file), &Options { exif: false, ..Options::new(SCENE) }), "{name}");
        for (index, &[r, g, b, alpha]) in rgba.as_chunks().0.iter().enumerate() {
            assert_eq!(
                (&rgb[3 * index..][..3], &gray_alpha[2 * index..][..2]),
                (&[r, g, b][..], &[gray[index], alpha][..])
            );
        }
        assert_eq!(decode(5).unwrap_err().to_string(), "an image has 1 to 4 channels, not 5");
    }
}

#[test]
fn orientation_can_be_ignored() {
    let options = Options { exif: false, ..Options::new(SCENE) };
    assert_eq!(bytes(Source::Encoded(&fixture("files/png_exif_6.png")), &options), fixture("files/png_rgb.rgb"));
}

#[test]
fn raw_frames_of_every_format_become_rgb() {
    let cases: [(_, &[u8], _, _); 6] = [
        (PixelFormat::Rgb, &[10, 20, 30], [10, 20, 30], [10, 20, 30]),
        (PixelFormat::Bgr, &[10, 20, 30], [30, 20, 10], [30, 20, 10]),
        (PixelFormat::Rgba, &[10, 20, 30, 51], [10, 20, 30], [206, 208, 210]),
        (PixelFormat::Bgra, &[10, 20, 30, 51], [30, 20, 10], [210, 208, 206]),
        (PixelFormat::Gray, &[10], [10; 3], [10; 3]),
        (PixelFormat::GrayAlpha, &[10, 51], [10; 3], [206; 3]),
    ];
    for (format, pixel, plain, over_white) in cases {
        let (pixels, options) = (pixel.repeat(6), Options::new(Size::new(1, 1)));
        let frame = Source::Raw(Frame::new(&pixels, Size::new(3, 2), format).unwrap());
        assert_eq!(bytes(frame, &options), plain, "{format}");
        assert_eq!(bytes(frame, &Options { background: Some([255; 3]), ..options }), over_white, "{format}");
    }
}
