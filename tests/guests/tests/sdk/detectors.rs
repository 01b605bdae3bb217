//! `tests/vision/models.py` makes the models, and records what NumPy or MediaPipe finds in their outputs.

use std::fs;

use wasmedge_tract_guest::ErrorKind::*;
use wasmedge_tract_guest::imaging::{Affine, Border, Fit, Image, PixelFormat, Rect, RotatedRect};
use wasmedge_tract_guest::vision::*;
use wasmedge_tract_guest::{Labels, Session};

use crate::{assert_fails, open};

const NAMES: [&str; 4] = ["cat", "dog", "owl", "yak"];

fn recorded(name: &str) -> String {
    format!("/project/tests/vision/recorded/{name}")
}

fn pixels() -> Vec<u8> {
    [200, 100, 30].repeat(640 * 320)
}

fn photo(pixels: &[u8]) -> Image<'_> {
    Image::raw(pixels, 640, 320, PixelFormat::Rgb)
}

fn detector(options: DetectorOptions, name: &str) -> wasmedge_tract_guest::Result<Detector> {
    options.open(recorded(&format!("{name}.tflite")))
}

fn values(Object { class, rect, keypoints, mask, .. }: &Object) -> Vec<f32> {
    let mut values = vec![class.index as f32, class.score, rect.x, rect.y, rect.width, rect.height];
    values.extend(keypoints.iter().flat_map(|point| [point.x, point.y, point.visibility]));
    if let Some(ObjectMask { area, width, height, probabilities, .. }) = mask {
        values.extend([area.x, area.y, area.width, area.height, *width as f32, *height as f32]);
        values.extend(probabilities);
    }
    values
}

/// Classes and scores must agree closely, and the rest within `tolerance`.
#[track_caller]
fn assert_finds(objects: &[Object], name: &str, tolerance: f32) {
    let text = fs::read_to_string(recorded(&format!("{name}.txt"))).unwrap();
    assert_eq!(objects.len(), text.lines().count(), "{name}");
    for (object, line) in objects.iter().zip(text.lines()) {
        let (actual, expected) = (values(object), Vec::from_iter(line.split(' ').map(|x| x.parse::<f32>().unwrap())));
        let is_close = |at: usize| (actual[at] - expected[at]).abs() <= if at < 2 { 1e-4 } else { tolerance };
        assert!(actual.len() == expected.len() && (0..actual.len()).all(is_close), "{name}: {actual:?} is not {line}");
    }
}

fn are_named(objects: &[Object]) -> bool {
    objects.iter().all(|object| object.class.label.as_deref() == Some(NAMES[object.class.index]))
}

#[test]
fn every_kind_of_yolo_export_is_told_and_decoded_with_its_names() {
    for name in ["yolo_int8", "yolo5", "yolo_pose", "yolo_suppressed", "yolo_masks", "yolo_masks_planar"] {
        let objects = detector(DetectorOptions::new(), name).unwrap().detect(&photo(&pixels())).unwrap();
        assert_finds(&objects, name, 0.005);
        assert!(are_named(&objects), "{name}");
    }
}

#[test]
fn an_export_without_metadata_must_be_told_its_classes_or_keypoints() {
    let with_labels = |count| DetectorOptions::new().labels(Labels::from_iter(&NAMES[..count]));
    for options in [DetectorOptions::new(), with_labels(2)] {
        assert_fails(
            detector(options, "yolo_bare"),
            InvalidArgument,
            "give 3 labels, or state the number of keypoints",
        );
    }
    assert_fails(detector(DetectorOptions::new().keypoints(1), "yolo_bare"), WrongSize, "do not fit 1 keypoints");
    for options in [with_labels(3), DetectorOptions::new().keypoints(0)] {
        assert_finds(&detector(options, "yolo_bare").unwrap().detect(&photo(&pixels())).unwrap(), "yolo_bare", 0.005);
    }
    assert_fails(detector(with_labels(2), "yolo_int8"), WrongSize, "there are 2 labels");
    assert_fails(detector(DetectorOptions::new(), "yolo_turned"), Unsupported, "\"obb\"");
}

#[test]
fn a_packed_file_that_only_has_the_name_of_ultralytics_is_ignored() {
    let session = Session::open(recorded("foreign_settings.tflite")).unwrap();
    assert!(session.labels(0).unwrap().is_empty());
    assert_fails(DetectorOptions::new().build(session), InvalidArgument, "may be classes or keypoints");
}

#[test]
fn an_ssd_without_its_post_processing_gets_the_usual_anchors_and_skips_the_background() {
    for labels in ["cat\ndog\nowl\nyak", "background\ncat\ndog\nowl\nyak", "1 cat\n2 dog\n3 owl\n4 yak"] {
        let mut ssd = detector(DetectorOptions::new().labels(Labels::parse(labels).unwrap()), "ssd_raw").unwrap();
        assert_fails(ssd.detect(&photo(&pixels())), InvalidArgument, "state the range");
        let objects = ssd.detect(&photo(&pixels()).range(-1.0, 1.0)).unwrap();
        assert_finds(&objects, "ssd_raw", 0.005);
        assert!(are_named(&objects), "{labels}");
    }
    assert_fails(detector(DetectorOptions::new(), "ssd_ambiguous"), Unsupported, "either output may be the boxes");
}

#[test]
fn anchors_come_from_mediapipes_metadata() {
    let objects = detector(DetectorOptions::new(), "described").unwrap().detect(&photo(&pixels())).unwrap();
    // MediaPipe cuts its boxes down to whole pixels.
    assert_finds(&objects, "described", 1.0);
    assert!(are_named(&objects));
}

#[test]
fn the_options_and_the_image_overrule_the_defaults() {
    let pixels = pixels();
    let detect = |options, image: Image| detector(options, "yolo5").unwrap().detect(&image).unwrap();
    let all = detect(DetectorOptions::new(), photo(&pixels));
    assert_eq!(detect(DetectorOptions::new().threshold(all[1].class.score), photo(&pixels)), all[..2]);
    assert_eq!(detect(DetectorOptions::new().suppression(Suppression::plain(0.0)), photo(&pixels)), all[..1]);
    let stretched = detect(DetectorOptions::new(), photo(&pixels).fit(Fit::Stretch));
    // The letterbox has 160 pixels of padding above the photo, and twice its height.
    let bottom = |object: &Object| object.rect.y + object.rect.height;
    assert!((bottom(&stretched[0]) - (bottom(&all[0]) + 160.0) / 2.0).abs() < 1.0);

    let turned =
        photo(&pixels).warp(RotatedRect { x: 99.0, y: 99.0, width: 50.0, height: 50.0, angle: 1.0 }, Border::Repeat);
    assert_fails(detector(DetectorOptions::new(), "yolo_masks").unwrap().detect(&turned), Unsupported, "turned crop");
}

#[test]
fn a_head_of_ones_own_is_decoded_or_refused_with_the_cause() {
    let mut session = Session::open(recorded("ssd_raw.tflite")).unwrap();
    let mapping = photo(&pixels()).range(-1.0, 1.0).feed(&mut session, 0).unwrap();
    let mut head = Head::new(&session.outputs()[1].name, &session.outputs()[0].name, 1..5);
    (head.order, head.scale, head.log_sizes) = (BoxOrder::Yxhw, [10.0, 10.0, 5.0, 5.0], true);
    let anchors = Anchors::ssd(32, 32, &[16, 32, 64, 128, 256, 512], [0.2, 0.95], &[1.0, 2.0, 0.5, 3.0, 0.3333]);
    head.anchors = (0..anchors.len()).filter_map(|index| anchors.get(index)).collect();
    let decode = |session: &Session, change: fn(&mut Head)| {
        let mut head = head.clone();
        change(&mut head);
        head.decode(session, &mapping, 0.5, Suppression::plain(0.6), &Labels::default())
    };
    assert_fails(decode(&session, |_| ()), Run, "");
    session.try_run().unwrap();

    let expected = detector(DetectorOptions::new(), "ssd_raw").unwrap().detect(&photo(&pixels()).range(-1.0, 1.0));
    let classes = |objects: Vec<Object>| Vec::from_iter(objects.into_iter().map(|object| object.class));
    assert_eq!(classes(decode(&session, |_| ()).unwrap()), classes(expected.unwrap()));
    assert_fails(decode(&session, |head| head.classes = 1..6), WrongSize, "cannot take 5 values from position 1");
    assert_fails(decode(&session, |head| head.keypoints = 4..6), WrongSize, "the keypoints");
    assert_fails(decode(&session, |head| head.anchors = Anchors::grids(8, 8, &[(8, 1)])), WrongSize, "1 anchors");
    assert_fails(decode(&session, |head| head.scale[0] = 0.0), InvalidArgument, "scales [0.0,");
    assert_fails(decode(&session, |head| head.boxes = "nothing".into()), UnknownTensor, "nothing");
}

#[test]
fn suppression_is_plain_per_class_or_weighted() {
    let at = |class, score, x| {
        let mut object = Object::new(class, score, Rect { x, y: 0.0, width: 10.0, height: 10.0 });
        object.keypoints.push(Point { x: 2.0 * x, ..Point::default() });
        object
    };
    let candidates = [at(0, 0.25, 0.0), at(1, 0.75, 2.0), at(0, 0.5, 40.0)];
    let apply = |suppression: Suppression| suppression.apply(&candidates);
    assert_eq!(apply(Suppression::plain(0.5)).unwrap(), [at(1, 0.75, 2.0), at(0, 0.5, 40.0)]);
    assert_eq!(apply(Suppression::per_class(0.5)).unwrap().len(), 3);
    assert_eq!(apply(Suppression::weighted(0.5).max_objects(1)).unwrap(), [at(1, 0.75, 1.5)]);
    assert_eq!(Suppression::plain(0.5).apply(&[]).unwrap(), []);
    assert_fails(apply(Suppression::plain(f32::NAN)), InvalidArgument, "NaN");
    assert_fails(apply(Suppression::plain(0.5).max_objects(5000)), Limit, "5000");
    let mixed = [at(0, 0.5, 0.0), Object::new(0, 0.5, Rect::default())];
    assert_fails(Suppression::plain(0.5).apply(&mixed), WrongSize, "keypoints");
}

#[test]
fn a_warp_turns_the_pixels_and_maps_the_way_back() {
    let frame = Image::raw(&[1, 2, 3, 4, 5, 6], 3, 2, PixelFormat::Gray);
    let crop = RotatedRect { x: 2.0, y: 1.0, width: 2.0, height: 4.0, angle: 90f32.to_radians() };
    for (border, beyond) in [(Border::Padding, [0, 0]), (Border::Repeat, [3, 6])] {
        let (levels, mapping) = frame.warp(crop, border).to_vec::<u8>(2, 4).unwrap();
        assert_eq!(Vec::from_iter(levels.into_iter().step_by(3)), [beyond, [3, 6], [2, 5], [1, 4]].concat());
        let ((x, y), area) = (mapping.point(0.0, 0.0), mapping.area());
        let (u, v) = mapping.transform().inverse().unwrap().point(0.0, 2.0);
        let gaps = [x - 4.0, y, area.x, area.width - 4.0, area.height - 2.0, u - 1.0, v - 1.0];
        assert!(gaps.iter().all(|gap| gap.abs() < 1e-5), "{gaps:?}");
    }
    assert_fails(frame.warp(Affine([[f32::NAN; 3]; 2]), Border::Padding).to_vec::<u8>(1, 1), InvalidArgument, "NaN");
}

#[test]
fn a_photo_is_classified_segmented_and_embedded() {
    let (file, path) = (guest_tests::read("flag.png"), guest_tests::path("colors.tflite"));
    let color = |pixel| Image::raw(pixel, 1, 1, PixelFormat::Rgb);
    assert_eq!(Classifier::open(&path).unwrap().classify(&Image::encoded(&file), 1).unwrap()[0].to_string(), "green");

    let stripes = Image::raw(&[255, 0, 0, 0, 0, 255], 2, 1, PixelFormat::Rgb).range(0.0, 1.0).fit(Fit::Letterbox);
    let found = Segmenter::new(open("segmenter.tflite"), None).unwrap().segment(&stripes).unwrap();
    assert_eq!([0.2, 1.8, 2.5].map(|x| found.class_at(x, 0.5)), [Some(0), Some(2), None]);

    let mut embedder = Embedder::open(&path).unwrap();
    let [red, darker, blue] =
        [&[255, 0, 0], &[200, 0, 0], &[0, 0, 255]].map(|rgb| embedder.embed(&color(rgb)).unwrap());
    let [same, near, far] = [&red, &darker, &blue].map(|other| red.similarity(other).unwrap());
    assert!((same - 1.0).abs() < 1e-6 && near > 0.95 && far < near - 0.1, "{same} {near} {far}");
    assert_fails(red.similarity(&[1.0]), WrongSize, "3 and 1 values");
}

#[test]
fn a_classifier_embeds_by_an_inner_tensor() {
    let path = "/project/dist/vision/face_detector.tflite";
    let mut embedder = Embedder::new(Session::open(path).unwrap(), "activation_16").unwrap();
    assert_eq!(embedder.embed(&photo(&pixels())).unwrap().len(), 8 * 8 * 96);
    assert_fails(Embedder::new(Session::open(path).unwrap(), "nothing"), UnknownTensor, "nothing");
}
