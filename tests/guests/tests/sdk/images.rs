//! The image functions as a guest sees them. The imaging crate's own tests cover each format and filter.

use wasmedge_tract_guest::imaging::*;
use wasmedge_tract_guest::{DataType, ErrorKind, TensorType, last_error};

use super::{assert_fails, open};

const PAIR: [u8; 6] = [255, 102, 0, 51, 0, 204];

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("/project/plugin/imaging/tests/fixtures/{name}")).unwrap()
}

fn floats(name: &str) -> Vec<f32> {
    fixture(name).as_chunks().0.iter().map(|value| f32::from_le_bytes(*value)).collect()
}

fn pair() -> Image<'static> {
    Image::raw(&PAIR, 2, 1, PixelFormat::Rgb)
}

#[track_caller]
fn assert_close<T: Copy + Into<f32>>(actual: &[T], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    for (index, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let actual: f32 = actual.into();
        assert!((actual - expected).abs() <= tolerance, "value {index} is {actual}, not {expected}");
    }
}

/// What a model's input holds once it has been fed an image.
fn fed<T: TensorType>(input: &str, image: Image) -> Vec<T> {
    let mut session = open("echo.tflite");
    for index in 0..session.inputs().len() {
        pair().range(0.0, 1.0).feed(&mut session, index).unwrap();
    }
    image.feed(&mut session, input).unwrap();
    session.try_run().unwrap();
    session.output::<T>(input).unwrap().to_vec()
}

#[test]
fn each_published_crate_gets_its_own_pixels_and_ours_gets_the_older() {
    let file = fixture("files/png_rgb.png");
    let truncated: Vec<f32> =
        floats("filters/tf1_corners_7x9.f32").iter().map(|level| (level + 1e-3).floor()).collect();
    let older = published_0_2::load_png_image_to_rgb8(&file, 7, 9);
    assert_close(&older, &truncated, 0.0);
    assert_close(&published_0_3::load_png_image_to_rgb8(&file, 7, 9), &floats("filters/cubic_7x9.f32"), 1.0);

    macro_rules! same_as_published {
        ($($loader:ident)*) => {$(
            assert_eq!(wasmedge_tract_guest::$loader(&file, 7, 9), published_0_2::$loader(&file, 7, 9));
        )*};
    }
    same_as_published!(
        load_jpg_image_to_rgb8 load_jpg_image_to_bgr8 load_jpg_image_to_rgb32f load_jpg_image_to_bgr32f
        load_png_image_to_rgb8 load_png_image_to_bgr8 load_png_image_to_rgb32f load_png_image_to_bgr32f
    );
    assert_eq!(published_0_2::load_jpg_image_to_bgr32f(&file, 7, 9)[2], f32::from(older[0]) / 255.0);
}

#[test]
fn a_failed_loader_gives_zeros_and_keeps_the_cause() {
    assert_eq!(wasmedge_tract_guest::load_jpg_image_to_rgb8(&fixture("large.jpg")[..5000], 2, 1), [0; 6]);
    assert_fails::<()>(Err(last_error().unwrap()), ErrorKind::BadImage, "cut short");
    assert_eq!(wasmedge_tract_guest::load_png_image_to_rgb32f(&fixture("large.jpg"), 1 << 16, 1 << 16), [0.0; 0]);
    assert_fails::<()>(Err(last_error().unwrap()), ErrorKind::Limit, "65536x65536");
}

#[link(wasm_import_module = "wasmedge_image")]
unsafe extern "C" {
    fn load_image(file: *const u8, len: usize, width: u32, height: u32, kind: u32, to: *mut u8, capacity: usize)
    -> u32;
    fn tract_image_info(data: *const u8, len: usize, options: *const u32, words: usize, info: *mut [u32; 3]) -> u32;
}

#[test]
fn a_refused_call_leaves_the_destination_untouched() {
    let (file, mut pixels) = (fixture("files/webp_lossless.webp"), [7; 12]);
    let whole = file.len();
    for (len, width, kind, capacity) in
        [(whole, 2, 0, 11), (whole, 0, 0, 12), (whole, 2, 4, 12), (99, 2, 0, 12), (usize::MAX, 2, 0, 12)]
    {
        // SAFETY: the host writes no more than the capacity, and refuses to read outside the guest's memory.
        assert_eq!(unsafe { load_image(file.as_ptr(), len, width, 2, kind, pixels.as_mut_ptr(), capacity) }, 1);
        assert_eq!(pixels, [7; 12]);
    }
}

#[test]
fn the_options_record_may_be_short_or_long_but_holds_nothing_unknown() {
    let (file, mut info) = (fixture("files/gif_still.gif"), [0; 3]);
    // SAFETY: the host reads the two slices and writes three words.
    let mut status = |options: &[u32]| unsafe {
        tract_image_info(file.as_ptr(), file.len(), options.as_ptr(), options.len(), &mut info)
    };
    assert_eq!([status(&[]), status(&[0; 30])], [0, 0]);
    assert_eq!(status(&[[0; 10], [0; 10], [1; 10]].concat()), ErrorKind::Unsupported as u32);
    assert_eq!([status(&[0, 0, 0, 64]), status(&[0, 0, 0, 0, 0, 8])], [ErrorKind::InvalidArgument as u32; 2]);
    assert_eq!(info, [27, 19, 5]);
}

#[test]
fn the_header_is_read_upright_or_as_stored() {
    let file = fixture("large.jpg");
    let read = |image: Image| image.info().map(|info| (info.width, info.height, info.format)).unwrap();
    assert_eq!(read(Image::encoded(&file[..1000])), (421, 613, Some(Format::Jpeg)));
    assert_eq!(read(Image::encoded(&file).exif(false)), (613, 421, Some(Format::Jpeg)));
    assert_eq!(read(pair()), (2, 1, None));
}

#[test]
fn filters_and_fits_reach_the_host() {
    let file = fixture("files/png_rgb.png");
    let (photo, region) = (Image::encoded(&file), Rect::from_corners(5.0, 3.0, 25.0, 15.0));
    let bicubic = photo.filter(Filter::PillowBicubic);
    for (library, image) in [
        ("cubic", photo),
        ("pillow_nearest", photo.filter(Filter::Nearest)),
        ("tf1", photo.filter(Filter::Tf1Bilinear)),
        ("tf1_corners", photo.filter(Filter::Tf1AlignCorners)),
        ("tf2_region", photo.filter(Filter::Tf2Bilinear).region(region)),
        ("pillow_bilinear", photo.filter(Filter::PillowBilinear)),
        ("pillow_lanczos", photo.filter(Filter::PillowLanczos)),
        ("pillow_crop", bicubic.fit(Fit::Crop)),
        ("pillow_letterbox", bicubic.fit(Fit::Letterbox).padding(Color::rgb(114, 50, 200))),
    ] {
        assert_close(&image.to_vec::<f32>(7, 9).unwrap().0, &floats(&format!("filters/{library}_7x9.f32")), 1.0);
    }
}

#[test]
fn values_come_in_the_type_and_order_asked_for() {
    let planes = pair().channels(Channels::Bgr).layout(Layout::Chw).range(-1.0, 1.0);
    assert_close(&planes.to_vec::<f32>(2, 1).unwrap().0, &[-1.0, 0.6, -0.2, -1.0, 1.0, -0.6], 1e-6);
    assert_eq!(pair().to_vec::<i8>(2, 1).unwrap().0, [127, -26, -128, -77, -128, 76]);
    assert_eq!(pair().channels(Channels::Gray).to_vec::<u8>(2, 1).unwrap().0, [136, 39]);
    let glass = Image::raw(&[0, 0, 255, 51], 1, 1, PixelFormat::Bgra).background(Color::GREEN);
    assert_eq!(glass.to_vec::<u8>(1, 1).unwrap().0, [51, 204, 0]);
}

#[test]
fn the_mapping_takes_a_box_back_through_a_letterbox() {
    let (_, mapping) = Image::raw(&[0; 800], 40, 20, PixelFormat::Gray).fit(Fit::Letterbox).to_vec::<u8>(8, 8).unwrap();
    assert_eq!((mapping.source_width, mapping.source_height), (40, 20));
    assert_eq!(mapping.rect(Rect::from_corners(0.5, 0.25, 1.0, 0.75)), Rect::from_center(30.0, 10.0, 20.0, 20.0));
}

#[test]
fn each_failure_has_its_kind() {
    assert_fails(Image::raw(&PAIR, 2, 1, PixelFormat::Rgba).info(), ErrorKind::WrongSize, "8 bytes, but 6");
    assert_fails(Image::encoded(b"\0\0\0\x10ftypheic\0\0\0\0").info(), ErrorKind::BadImage, "HEIC");
    assert_fails(pair().to_vec::<bool>(2, 1), ErrorKind::WrongType, "not type 10");
    assert_fails(pair().to_vec::<u8>(0, 1), ErrorKind::InvalidArgument, "0x1");
    assert_fails(pair().to_vec::<u8>(70_000, 1), ErrorKind::Limit, "WASMEDGE_TRACT_MAX_IMAGE_PIXELS");
    assert_fails(pair().range(1.0, 1.0).to_vec::<f32>(2, 1), ErrorKind::InvalidArgument, "cannot normalise");
}

#[test]
fn a_model_gets_the_values_that_its_metadata_describes() {
    assert_close(&fed::<f32>("described", pair()), &[1.0, -0.2, -1.0, -0.6, -1.0, 0.6], 1e-6);
    assert_eq!(fed::<f32>("planar", pair()), [255.0, 51.0, 46.0, -5.0, -5.0, 46.0]);
    // round((level - mean) / std / 0.02) - 14, with ImageNet's statistics.
    assert_eq!(fed::<i8>("described_int8", pair()), [98, -26, -104, -76, -116, 74]);
    assert_close(&fed::<f32>("described", pair().range(0.0, 5.0)), &[5.0, 2.0, 0.0, 1.0, 0.0, 4.0], 1e-6);
}

#[test]
fn without_metadata_only_a_plain_range_is_assumed() {
    assert_eq!(fed::<u8>("gray", pair()), [136, 39]);
    assert_eq!(fed::<i8>("unit_int8", pair()), [127, -26, -128, -77, -128, 76]);
    assert_eq!(fed::<i8>("undescribed_int8", pair().range(0.0, 1.0)), [36, 6, -14, -4, -14, 26]);
    for input in ["undescribed", "undescribed_int8"] {
        assert_fails(pair().feed(&mut open("echo.tflite"), input), ErrorKind::InvalidArgument, "state the range");
    }
}

#[test]
fn an_input_of_any_size_gets_the_photos_own_or_the_one_asked_for() {
    let mut session = open("graph.pb");
    session.request_output("uint8_out").unwrap();
    let region = pair().region(Rect::from_corners(1.0, 0.0, 2.0, 1.0));
    for (image, [width, height], shape) in
        [(pair(), [0, 0], [1, 1, 2, 3]), (region, [0, 0], [1, 1, 1, 3]), (pair(), [5, 4], [1, 4, 5, 3])]
    {
        image.feed_sized(&mut session, "uint8_in", width, height).unwrap();
        session.try_run().unwrap();
        assert_eq!(session.output_shape("uint8_out").unwrap(), shape);
    }
    assert_fails(pair().feed(&mut session, "int32_in"), ErrorKind::WrongType, &DataType::I32.to_string());
    assert_fails(pair().feed(&mut session, "x"), ErrorKind::WrongSize, "[?, 3], which does not hold an image");
    assert_fails(pair().feed(&mut session, "nothing"), ErrorKind::UnknownTensor, "nothing");
}

#[test]
fn a_converters_placeholder_is_not_taken_for_a_size() {
    let mut session = open("any_size.tflite");
    pair().range(0.0, 1.0).feed(&mut session, "picture").unwrap();
    session.try_run().unwrap();
    assert_eq!(session.output_shape("halved").unwrap(), [1, 1, 2, 3]);
}

#[test]
fn a_drawing_survives_encoding() {
    let mut canvas = Canvas::new(&Image::raw(&[0; 40 * 30], 40, 30, PixelFormat::Gray)).unwrap();
    canvas.set_line_width(1.0);
    canvas.outline(Rect::from_corners(1.0, 1.0, 9.0, 9.0), Color::RED).unwrap();
    canvas.line((10.5, 2.5), (14.5, 2.5), Color::GREEN).unwrap();
    canvas.dot(18.5, 2.5, Color::BLUE).unwrap();
    canvas.mask(&[0.5], 1, 1, Rect::from_corners(22.0, 0.0, 24.0, 4.0), Color::WHITE.with_alpha(102)).unwrap();
    canvas
        .classes(&[0, 1], 2, 1, Rect::from_corners(30.0, 0.0, 40.0, 4.0), &[Color::TRANSPARENT, Color::YELLOW])
        .unwrap();
    canvas.label(0.0, 30.0, "ok", Color::BLUE).unwrap();
    assert_fails(canvas.mask(&[0.0; 3], 2, 2, Rect::default(), Color::RED), ErrorKind::WrongSize, "4 values, not 3");

    let (png, jpeg) = (canvas.to_png().unwrap(), canvas.to_jpeg(100).unwrap());
    let decoded = Canvas::new(&Image::encoded(&png)).unwrap();
    let at = |x: usize, y: usize| decoded.pixels().as_chunks::<3>().0[y * 40 + x];
    assert_eq!([1, 2, 12, 18].map(|x| at(x, 2)), [[255, 0, 0], [0; 3], [0, 255, 0], [0, 0, 255]]);
    assert_eq!([at(23, 2), at(32, 2), at(37, 2), at(0, 20)], [[51; 3], [0; 3], [255, 255, 0], [0, 0, 255]]);
    assert_close(
        &Image::encoded(&jpeg).to_vec::<u8>(40, 30).unwrap().0,
        &canvas.as_image().to_vec(40, 30).unwrap().0,
        5.0,
    );
}
