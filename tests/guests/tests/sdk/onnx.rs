//! ONNX through the guest crate. `tests/models/onnx_models.py` makes the models.

use guest_tests::{path, read};
use wasmedge_tract_guest::imaging::{Image, PixelFormat, Rect};
use wasmedge_tract_guest::streaming::StreamOptions;
use wasmedge_tract_guest::vision::{Classifier, Detector};
use wasmedge_tract_guest::{ErrorKind, Format, ModelInfo, Session};

use crate::{assert_fails, open};

#[test]
fn a_model_runs_at_any_batch_size_with_its_weights_inside_or_apart() {
    for name in ["onnx/affine.onnx", "onnx/apart.onnx"] {
        let mut session = open(name);
        assert_eq!(
            (session.model().format, session.inputs()[0].to_string()),
            (Format::Onnx, "x: float32[?, 3]".into())
        );
        for rows in [2, 1] {
            session.set_input("x", &[0f32, 1.0, 2.0].repeat(rows)).unwrap();
            session.try_run().unwrap();
            assert_eq!(*session.output::<f32>("y").unwrap(), [1.0, 3.0, 5.0].repeat(rows));
        }
    }
}

#[test]
fn external_data_comes_only_from_the_models_folder() {
    assert_fails(Session::open(path("onnx/outside.onnx")), ErrorKind::BadModel, "must lie in its folder");
    assert_fails(Session::open(path("onnx/incomplete.onnx")), ErrorKind::Io, "weights/lost.data");
    assert_fails(Session::from_bytes(&read("onnx/apart.onnx")), ErrorKind::BadModel, "weights/affine.data");
}

#[test]
fn inner_tensors_can_be_fed_and_read() {
    let mut session = open("onnx/affine.onnx");
    session.request_output("twice").unwrap();
    session.set_input("x", &[1f32, 2.0, 3.0]).unwrap();
    session.try_run().unwrap();
    assert_eq!(*session.output::<f32>("twice").unwrap(), [2.0, 4.0, 6.0]);

    let mut session = open("onnx/affine.onnx");
    session.set_input_with_shape("twice", &[5f32; 3], &[1, 3]).unwrap();
    session.try_run().unwrap();
    assert_eq!(*session.output::<f32>("y").unwrap(), [6.0; 3]);
}

#[test]
fn an_unsupported_operator_is_named_and_spares_the_other_outputs() {
    assert_eq!(ModelInfo::open(path("onnx/unsupported.onnx")).unwrap().unsupported, ["Det"]);
    let mut session = open("onnx/unsupported.onnx");
    session.set_input(0, &[1f32; 4]).unwrap();
    assert_fails(session.try_run(), ErrorKind::Unsupported, "Det");
    session.request_output("z").unwrap();
    session.try_run().unwrap();
    assert_eq!(*session.output::<f32>("z").unwrap(), [-1.0; 4]);
}

#[test]
fn a_picture_is_fed_in_planes_where_the_shape_does_not_tell() {
    let pixels = [51, 204, 0].repeat(5 * 4);
    let mut classifier = Classifier::open(path("onnx/colors.onnx")).unwrap();
    let classes = classifier.classify(&Image::raw(&pixels, 5, 4, PixelFormat::Rgb).range(0.0, 1.0), 9).unwrap();
    assert_eq!(classes.iter().map(|class| class.index).collect::<Vec<_>>(), [1, 0, 2]);
}

#[test]
fn a_yolo_export_is_decoded_with_the_names_in_its_properties() {
    let pixels = [0, 0, 204].repeat(64 * 64);
    let mut detector = Detector::open(path("onnx/yolo.onnx")).unwrap();
    let [object] = &detector.detect(&Image::raw(&pixels, 64, 64, PixelFormat::Rgb)).unwrap()[..] else { panic!() };
    let Rect { x, y, width, height } = object.rect;
    assert_eq!((object.class.label.as_deref(), [x, y, width, height]), (Some("robin's egg"), [24.0, 24.0, 16.0, 16.0]));
    assert!((object.class.score - 0.8).abs() < 1e-4, "{object:?}");
}

#[test]
fn state_is_fed_back_from_run_to_run() {
    let mut session = open("onnx/running_total.onnx");
    session.feed_back("after", "before").unwrap();
    for (values, total) in [([1f32, 2.0], 3.0), ([3.0, 4.0], 10.0)] {
        session.set_input("x", &values).unwrap();
        session.try_run().unwrap();
        assert_eq!(*session.output::<f32>("y").unwrap(), [total]);
    }
}

#[test]
fn a_signal_streams_through_it() {
    let mut stream = StreamOptions::window(3).time_axis(1).open::<f32>(&open("onnx/affine.onnx")).unwrap();
    stream.push(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
    let results: Vec<_> = stream.results().map(|result| result.unwrap().values().to_vec()).collect();
    assert_eq!(results, [[1.0, 3.0, 5.0], [7.0, 9.0, 11.0]]);
}
