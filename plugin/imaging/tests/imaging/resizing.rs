use proptest::prelude::*;
use wasmedge_tract_imaging::{Convention, Element, Error, Filter, Fit, PixelType, Rect, load_stretched};

use super::*;

const FILTERS: [Filter; 8] = [
    Filter::Smooth,
    Filter::Nearest,
    Filter::Tf1Bilinear,
    Filter::Tf1AlignCorners,
    Filter::Tf2Bilinear,
    Filter::PillowBilinear,
    Filter::PillowBicubic,
    Filter::PillowLanczos,
];
const SIZES: [Size; 2] = [Size::new(7, 9), Size::new(31, 22)];

fn resized_by(library: &str, size: Size) -> Vec<f32> {
    floats(&fixture(&format!("filters/{library}_{size}.f32")))
}

#[test]
fn each_filter_matches_its_library() {
    let file = fixture("files/png_rgb.png");
    for size in SIZES {
        let with = |filter| Options { filter, element: Element::F32, padding: [114, 50, 200], ..Options::new(size) };
        let region = |x, y, width, height| Some(Rect { x, y, width, height });
        let bicubic = with(Filter::PillowBicubic);
        // OpenCV and Pillow round to whole levels, from weights of another precision.
        for (library, options, limit) in [
            ("tf1", with(Filter::Tf1Bilinear), 1e-3),
            ("tf1_corners", with(Filter::Tf1AlignCorners), 1e-3),
            ("tf2", with(Filter::Tf2Bilinear), 1e-3),
            ("tf2_nearest", with(Filter::Nearest), 0.0),
            ("tf2_region", Options { region: region(5.0, 3.0, 20.0, 12.0), ..with(Filter::Tf2Bilinear) }, 1e-3),
            ("opencv", with(Filter::Tf2Bilinear), 1.0),
            ("pillow_nearest", with(Filter::Nearest), 0.0),
            ("pillow_bilinear", with(Filter::PillowBilinear), 1.0),
            ("pillow_bicubic", bicubic, 1.0),
            ("pillow_lanczos", with(Filter::PillowLanczos), 1.0),
            ("pillow_region", Options { region: region(4.5, 2.25, 16.0, 15.5), ..bicubic }, 1.0),
            ("pillow_crop", Options { fit: Fit::Crop, ..bicubic }, 1.0),
            ("pillow_letterbox", Options { fit: Fit::Letterbox, ..bicubic }, 1.0),
        ] {
            let (_, worst) = difference(&floats(&bytes(Source::Encoded(&file), &options)), &resized_by(library, size));
            assert!(worst <= limit, "{library} at {size} is off by {worst}");
        }
    }
}

#[test]
fn upstreams_two_conventions_hold_for_every_pixel_type() {
    let file = fixture("files/png_rgb.png");
    for size in SIZES {
        let truncated: Vec<f32> = resized_by("tf1_corners", size).iter().map(|level| (level + 1e-3).floor()).collect();
        let rounded: Vec<f32> = resized_by("cubic", size).iter().map(|level| level.round()).collect();
        for (convention, expected, limit) in [(Convention::V02, truncated, 0.001), (Convention::V03, rounded, 0.3)] {
            let load = |kind| load_stretched(&file, size, convention, kind, limits()).unwrap();
            let rgb = load(PixelType::Rgb8);
            let bgr: Vec<u8> = rgb.as_chunks().0.iter().flat_map(|&[r, g, b]| [b, g, r]).collect();
            let unit = |levels: &[u8]| levels.iter().map(|&level| f32::from(level) / 255.0).collect::<Vec<_>>();
            let (mean, _) = difference(&rgb, &expected);
            assert!(mean <= limit, "{convention:?} at {size} is off by {mean}");
            assert_eq!(load(PixelType::Bgr8), bgr);
            assert_eq!(floats(&load(PixelType::Rgb32F)), unit(&rgb));
            assert_eq!(floats(&load(PixelType::Bgr32F)), unit(&bgr));
        }
    }
}

#[test]
fn a_jpeg_decoded_at_any_scale_stays_close_to_the_full_scale_result() {
    // An eighth, a quarter and the full scale.
    for size in [Size::new(32, 46), Size::new(64, 64), Size::new(80, 60)] {
        let pixels = bytes(Source::Encoded(&fixture("large.jpg")), &Options::new(size));
        let (mean, worst) = difference(&pixels, &fixture(&format!("large_{size}.rgb")));
        assert!(mean <= 0.75 && worst <= 12.0, "{size} is off by {mean} on average and {worst} at worst");
    }
}

#[test]
fn every_chroma_subsampling_shrinks_as_accurately_as_the_commonest() {
    for size in [48, 24, 20, 12, 8, 6].map(|side| Size::new(side, side)) {
        let error = |name| {
            let pixels = bytes(Source::Encoded(&fixture(&format!("chroma/{name}.jpg"))), &Options::new(size));
            difference(&pixels, &fixture(&format!("chroma/{name}_{size}.rgb"))).0
        };
        for name in ["411", "422", "440", "444"] {
            assert!(error(name) <= error("420") + 0.2, "{name} at {size}: {}, against {}", error(name), error("420"));
        }
    }
}

#[test]
fn dithering_is_not_clipped_between_the_passes() {
    for size in [Size::new(18, 160), Size::new(33, 300), Size::new(50, 440)] {
        let pixels =
            load_stretched(&fixture("dithered.png"), size, Convention::V03, PixelType::Rgb8, limits()).unwrap();
        let expected: Vec<u8> =
            fixture(&format!("dithered_{size}.gray")).iter().flat_map(|&level| [level; 3]).collect();
        let (mean, worst) = difference(&pixels, &expected);
        assert!(mean <= 0.05 && worst <= 6.0, "{size} is off by {mean} on average and {worst} at worst");
    }
}

#[test]
fn resizing_as_stored_equals_resizing_the_upright_photo() {
    for orientation in 2..=8 {
        let file = fixture(&format!("files/jpeg_exif_{orientation}.jpg"));
        let (upright, size) = (full_size(&file).unwrap(), Source::Encoded(&file).info(true, limits()).unwrap().size);
        for filter in FILTERS {
            let region = Some(Rect { x: -3.0, y: 2.5, width: 17.0, height: 11.0 });
            let options = Options { filter, region, fit: Fit::Letterbox, ..Options::new(Size::new(12, 15)) };
            let (_, worst) =
                difference(&bytes(Source::Encoded(&file), &options), &bytes(rgb_frame(&upright, size), &options));
            // On its side, a photo goes through the smooth filter's two passes in the other order.
            assert!(worst <= if filter == Filter::Smooth { 2.0 } else { 0.0 }, "{orientation}, {filter:?}: {worst}");
        }
    }
}

fn sizes(longest: u32) -> impl Strategy<Value = Size> {
    (1..=longest, 1..=longest).prop_map(|(width, height)| Size::new(width, height))
}

proptest! {
    #![proptest_config(seeded(600))]

    /// In a photo whose red and green are its x and y, each output pixel shows where it came from.
    #[test]
    fn the_mapping_says_where_each_pixel_came_from(
        source in sizes(255),
        size in sizes(150),
        region in prop::option::of((-40.0..200f32, -40.0..200f32, 0.5..300f32, 0.5..300f32)),
        fit in prop::sample::select(&[Fit::Stretch, Fit::Crop, Fit::Letterbox]),
        filter in prop::sample::select(&FILTERS),
    ) {
        let photo: Vec<u8> = (0..source.height).flat_map(|y| (0..source.width).flat_map(move |x| [x as u8, y as u8, 77])).collect();
        let region = region.map(|(x, y, width, height)| Rect { x, y, width, height });
        let options = Options { region, fit, filter, ..Options::new(size) };
        let (pixels, mapping) = match load(rgb_frame(&photo, source), &options, limits()) {
            Err(Error::Region { .. }) if region.is_some() => return Ok(()),
            outcome => outcome.unwrap(),
        };
        let area = mapping.area;
        let step = [area.width / size.width as f32, area.height / size.height as f32];
        let bounds = region.unwrap_or(Rect { x: 0.0, y: 0.0, width: 255.0, height: 255.0 });
        for (index, &[red, green, blue]) in pixels.as_chunks().0.iter().enumerate() {
            let x = area.x + ((index as u32 % size.width) as f32 + 0.5) * step[0];
            let y = area.y + ((index as u32 / size.width) as f32 + 0.5) * step[1];
            if blue == 0 {
                let inside = |at: f32, start: f32, length: f32, side: u32| at > start.max(0.0) + 0.01 && at < (start + length).min(side as f32) - 0.01;
                prop_assert!(!inside(x, bounds.x, bounds.width, source.width) || !inside(y, bounds.y, bounds.height, source.height));
            } else {
                // TF1's grids are off centre by up to half a step, and edges pull the wide filters inwards.
                prop_assert_eq!(blue, 77);
                prop_assert!((f32::from(red) + 0.5 - x).abs() <= 1.5 + step[0] * 0.75, "x: {red} at {x}");
                prop_assert!((f32::from(green) + 0.5 - y).abs() <= 1.5 + step[1] * 0.75, "y: {green} at {y}");
            }
        }
    }

    /// A column is resized in bands, and a row in one piece.
    #[test]
    fn bands_leave_no_seams(levels in prop::collection::vec(any::<[u8; 3]>(), 1..900), count in 1..700u32) {
        let (levels, length) = (levels.as_flattened(), levels.len() as u32);
        let column = bytes(rgb_frame(levels, Size::new(1, length)), &Options::new(Size::new(1, count)));
        let row = bytes(rgb_frame(levels, Size::new(length, 1)), &Options::new(Size::new(count, 1)));
        prop_assert!(difference(&column, &row).1 <= 1.0);
    }
}
