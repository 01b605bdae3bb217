//! The reference is bilinear sampling written out in `f64`.

use proptest::prelude::*;
use wasmedge_tract_imaging::{Filter, Frame, Options, PixelFormat, Size, Source, Warp, load};

use crate::{SCENE, bytes, difference, files, full_size, limits, rgb_frame, seeded};

const PADDING: [u8; 3] = [10, 200, 90];

fn scene() -> Vec<u8> {
    (0..SCENE.pixels() * 3).map(|index| (index * index / 7 % 256) as u8).collect()
}

fn warped(size: Size, matrix: [[f32; 3]; 2], repeats_edges: bool, filter: Filter) -> Options {
    Options { warp: Some(Warp { matrix, repeats_edges }), filter, padding: PADDING, ..Options::new(size) }
}

fn reference(pixels: &[u8], size: Size, Warp { matrix, repeats_edges }: Warp) -> Vec<f32> {
    let (width, height) = (f64::from(SCENE.width), f64::from(SCENE.height));
    let level = |x: f64, y: f64, channel: usize| {
        let (column, row) = (x.clamp(0.0, width - 1.0), y.clamp(0.0, height - 1.0));
        let is_inside = repeats_edges || (column, row) == (x, y);
        f64::from(if is_inside { pixels[(row * width + column) as usize * 3 + channel] } else { PADDING[channel] })
    };
    let mut levels = Vec::new();
    for (row, column) in (0..size.height).flat_map(|row| (0..size.width).map(move |column| (row, column))) {
        let [u, v] = [(column, size.width), (row, size.height)].map(|(at, of)| (f64::from(at) + 0.5) / f64::from(of));
        let [x, y] = matrix.map(|row| row.map(f64::from)).map(|[a, b, c]| a * u + b * v + c - 0.5);
        let (left, top) = (x.floor(), y.floor());
        levels.extend((0..3).map(|c| {
            let across = |row| level(left, row, c) * (1.0 - x + left) + level(left + 1.0, row, c) * (x - left);
            (across(top) * (1.0 - y + top) + across(top + 1.0) * (y - top)) as f32
        }));
    }
    levels
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_transform_samples_bilinearly_from_any_source(
        matrix in prop::array::uniform2(prop::array::uniform3(-40f32..40.0)),
        (width, height) in (1u32..20, 1u32..20),
        repeats_edges: bool,
    ) {
        let (pixels, size) = (scene(), Size::new(width, height));
        let options = warped(size, matrix, repeats_edges, Filter::Tf2Bilinear);
        let actual = bytes(rgb_frame(&pixels, SCENE), &options);
        // A 64th of a pixel along each axis, on edges of 255 levels, and the rounding.
        let (_, worst) = difference(&actual, &reference(&pixels, size, options.warp.unwrap()));
        prop_assert!(worst <= 2.0 * 255.0 / 64.0 + 0.5, "{worst}");

        // Any other source is copied first, and only as far as the crop reaches.
        let swapped: Vec<u8> = pixels.chunks(3).flat_map(|pixel| [pixel[2], pixel[1], pixel[0]]).collect();
        prop_assert_eq!(bytes(Source::Raw(Frame::new(&swapped, SCENE, PixelFormat::Bgr).unwrap()), &options), actual);
    }
}

#[test]
fn a_quarter_turn_moves_every_pixel_of_every_upright_file_exactly() {
    for (name, file) in files() {
        let Size { width, height } = Source::Encoded(&file).info(true, limits()).unwrap().size;
        let upright = full_size(&file).unwrap();
        let at = |x: u32, y: u32| upright.as_chunks::<3>().0[(y * width + x) as usize];
        let expected: Vec<u8> = (0..width).flat_map(|x| (0..height).rev().flat_map(move |y| at(x, y))).collect();
        let matrix = [[0.0, width as f32, 0.0], [-(height as f32), 0.0, height as f32]];
        for filter in [Filter::Smooth, Filter::Nearest, Filter::Tf2Bilinear] {
            let options = warped(Size::new(height, width), matrix, false, filter);
            assert_eq!(bytes(Source::Encoded(&file), &options), expected, "{name} with {filter:?}");
        }
    }
}

#[test]
fn only_an_antialiased_filter_turns_fine_stripes_grey() {
    let stripes: Vec<u8> = (0..60 * 60).flat_map(|index| [if index % 3 == 1 { 255 } else { 0 }; 3]).collect();
    let shrunk = |filter| {
        let options = warped(Size::new(20, 20), [[0.0, 60.0, 0.0], [60.0, 0.0, 0.0]], true, filter);
        bytes(rgb_frame(&stripes, Size::new(60, 60)), &options)
    };
    assert_eq!(shrunk(Filter::Smooth), [85; 1200]);
    assert_eq!(shrunk(Filter::Tf2Bilinear), [255; 1200]);
}

#[test]
fn a_transform_must_be_finite_but_may_miss_the_photo() {
    let pixels = scene();
    let at = |x| warped(Size::new(1, 1), [[1.0, 0.0, x], [0.0, 1.0, 0.0]], false, Filter::Smooth);
    assert_eq!(bytes(rgb_frame(&pixels, SCENE), &at(1e7)), PADDING);
    for x in [f32::NAN, f32::INFINITY, -1e30] {
        let error = load(rgb_frame(&pixels, SCENE), &at(x), limits()).unwrap_err().to_string();
        assert!(error.contains(&format!("{x:?}")), "{error}");
    }
}
