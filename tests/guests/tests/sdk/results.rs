use guest_tests::{path, read};
use wasmedge_tract_guest::imaging::{Filter, Image, Rect};
use wasmedge_tract_guest::{Class, ErrorKind, Labels, Session};

use crate::{assert_fails, open};

fn after_seeing_the_flag(model: &str) -> Session {
    let (mut session, flag) = (open(model), read("flag.png"));
    let image = Image::encoded(&flag).filter(Filter::Nearest);
    if model == "segmenter.tflite" { image.range(0.0, 1.0) } else { image }.feed(&mut session, 0).unwrap();
    session.try_run().unwrap();
    session
}

fn ranking(classes: &[Class]) -> Vec<String> {
    classes.iter().map(|class| format!("{} {class} {:.2}", class.index, class.score)).collect()
}

#[test]
fn classes_come_best_first_with_the_packed_labels() {
    let session = after_seeing_the_flag("colors.tflite");
    let labels = session.labels(0).unwrap();
    assert_eq!(ranking(&session.top_k(0, 2, &labels).unwrap()), ["1 green 0.62", "2 blue 0.25"]);
    assert_eq!(ranking(&session.top_k(0, usize::MAX, &Labels::default()).unwrap())[2], "0 class 0 0.13");
    assert_eq!(labels, Labels::from_iter(["red", "green", "blue"]));
    assert!(open("affine.tflite").labels(0).unwrap().is_empty());
}

#[test]
fn labels_that_do_not_fit_are_reported() {
    let session = after_seeing_the_flag("colors.tflite");
    assert_fails(
        session.top_k(0, 1, &Labels::parse("a\nb").unwrap()),
        ErrorKind::WrongSize,
        "2 labels, but `scores` has 3",
    );
    assert_fails(Labels::open(path("flag.png")), ErrorKind::InvalidArgument, "not a text file");
    assert_fails(Labels::open(path("none.txt")), ErrorKind::Io, "none.txt");
}

#[test]
fn each_row_of_a_batch_is_ranked() {
    let (mut session, none) = (open("affine.tflite"), Labels::default());
    session.set_input_with_shape(0, &[1f32, 2.0, 3.0, 5.0, 4.0, 0.0], &[2, 3]).unwrap();
    session.try_run().unwrap();
    assert_eq!(ranking(&session.top_k_batch(0, 1, &none).unwrap().concat()), ["2 class 2 7.00", "0 class 0 11.00"]);
    assert_fails(session.top_k(0, 1, &none), ErrorKind::WrongSize, "2 rows");
}

#[test]
fn detections_are_filtered_sorted_and_clamped_in_any_output_order() {
    for model in ["detector_tf1.tflite", "detector_tf2.tflite", "detector.pb"] {
        let found = after_seeing_the_flag(model).detections(0.5, &Labels::parse("cat\ndog\nowl").unwrap()).unwrap();
        let found: Vec<_> =
            found.iter().map(|found| (found.class.to_string(), found.class.score, found.rect)).collect();
        let cat = ("cat".to_owned(), 0.875, Rect::from_corners(0.125, 0.25, 0.5, 0.75));
        let owl = ("owl".to_owned(), 0.75, Rect::from_corners(0.5, 0.0, 1.0, 0.5));
        assert_eq!(found, [cat, owl], "{model}");
    }
    let classifier = after_seeing_the_flag("colors.tflite");
    assert_fails(classifier.detections(0.5, &Labels::default()), ErrorKind::WrongSize, "scores: uint8[1, 3]");
}

#[test]
fn labels_are_lined_up_with_a_detectors_classes() {
    let names = |model, file: &str| {
        let found = after_seeing_the_flag(model).detections(0.5, &Labels::parse(file).unwrap())?;
        Ok(found.iter().map(|found| format!("{} {}", found.class.index, found.class)).collect::<Vec<_>>())
    };
    let from_one = "item { id: 1 name: 'cat' } item { id: 2 name: 'dog' } item { id: 3 name: 'owl' }";
    for file in ["cat\ndog\nowl", "-\ndog\nowl", "???\ncat\ndog\nowl", "__background__\ncat\ndog\nowl", from_one] {
        for model in ["ssd.tflite", "ssd_labelled.tflite"] {
            assert_eq!(names(model, file).unwrap(), ["1 dog", "2 owl"], "{model}: {file:?}");
        }
    }
    assert_fails(names("ssd_labelled.tflite", "cat\nowl"), ErrorKind::WrongSize, "\"owl\" class 1, and those packed");
    for file in [from_one, "none\ncat\ndog", "-\ncat\ndog"] {
        assert_eq!(names("detector_api.pb", file).unwrap()[1], "2 dog");
    }
    assert_fails(names("detector_api.pb", "cat\ndog\nowl"), ErrorKind::InvalidArgument, "numbers its classes from 1");
}

#[test]
fn labels_numbered_from_one_fit_as_many_classes() {
    let labels = Labels::parse("1 red\n2 green\n3 blue").unwrap();
    assert_eq!(ranking(&after_seeing_the_flag("colors.tflite").top_k(0, 1, &labels).unwrap()), ["1 green 0.62"]);
    assert_eq!(ranking(&after_seeing_the_flag("segmenter.tflite").mask(0, &labels).unwrap().coverage)[2], "0 red 0.12");
}

#[test]
fn a_label_displays_as_text() {
    let labels = Labels::from_iter(["", "grün\t\x1b[2J\n", ""]);
    let best = after_seeing_the_flag("colors.tflite").top_k(0, 1, &labels).unwrap().remove(0);
    assert_eq!((&*best.to_string(), best.label.as_deref()), (r"grün\t\u{1b}[2J\n", labels.get(1)));
}

#[test]
fn a_mask_has_the_best_class_of_each_pixel() {
    let mask = after_seeing_the_flag("segmenter.tflite").mask(0, &Labels::parse("red\ngreen\nblue").unwrap()).unwrap();
    assert_eq!((mask.width, mask.height, mask.classes), (8, 4, [1, 1, 1, 1, 1, 2, 2, 0].repeat(4)));
    assert_eq!(ranking(&mask.coverage), ["1 green 0.62", "2 blue 0.25", "0 red 0.12"]);
}

#[test]
fn a_mask_of_class_numbers_or_probabilities_is_rounded() {
    let mut session = open("graph.pb");
    session.set_input_with_shape("int64_in", &[0i64, 300, 7, 7], &[1, 2, 2]).unwrap();
    session.set_input_with_shape("float32_in", &[0.4f32, 0.6, 1.0], &[1, 1, 3, 1]).unwrap();
    ["int64_out", "float32_out"].iter().for_each(|name| session.request_output(name).unwrap());
    session.try_run().unwrap();
    assert_eq!(session.mask("int64_out", &Labels::default()).unwrap().classes, [0, 300, 7, 7]);
    let selfie = session.mask("float32_out", &Labels::parse("person").unwrap()).unwrap();
    assert_eq!(ranking(&selfie.coverage), ["1 person 0.67", "0 background 0.33"]);
}
