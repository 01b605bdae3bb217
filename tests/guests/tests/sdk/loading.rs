use std::io::{self, Read};

use guest_tests::{path, read};
use wasmedge_tract_guest::{DataType, ErrorKind, Format, ModelInfo, Session, SessionOptions};

use crate::{assert_fails, open};

#[test]
fn a_format_is_told_from_the_bytes() {
    for (file, format) in [
        ("affine.tflite", Some(Format::TensorFlowLite)),
        ("graph.pb", Some(Format::GraphDef)),
        ("scaler/saved_model.pb", Some(Format::SavedModel)),
        ("flag.png", None),
    ] {
        assert_eq!(Format::detect(&read(file)).unwrap(), format);
    }
    assert_eq!(Session::from_bytes(&read("graph.pb")).unwrap().model().format, Format::GraphDef);
}

#[test]
fn a_wrong_file_is_refused_as_what_it_is() {
    assert_fails(Session::open(path("flag.png")), ErrorKind::BadModel, "an image");
    assert_fails(Session::open(path("missing.tflite")), ErrorKind::Io, "missing.tflite");
    assert_fails(Session::open(path("")), ErrorKind::Io, "saved_model.pb");
    assert_fails(Session::from_reader(io::empty()), ErrorKind::BadModel, "empty");
    assert_fails(Session::from_bytes(&read("affine.tflite")[..500]), ErrorKind::BadModel, "");
    let graphs_only = || SessionOptions::new().format(Format::GraphDef);
    assert_fails(graphs_only().open(path("affine.tflite")), ErrorKind::BadModel, "TensorFlow Lite");
    assert_fails(graphs_only().open(path("scaler")), ErrorKind::BadModel, "SavedModel");
}

#[test]
fn a_model_that_cannot_run_can_still_be_described() {
    let model = ModelInfo::from_bytes(&read("unsupported.tflite")).unwrap();
    assert!(!model.is_supported() && model.unsupported[0].contains("MatrixDeterminant"), "{model:?}");
    assert_eq!(model.inputs[0].to_string(), "x: float32[2, 2]");
    assert_fails(Session::open(path("unsupported.tflite")), ErrorKind::Unsupported, "MatrixDeterminant");
}

#[test]
fn a_model_arrives_in_pieces_with_progress() {
    let (model, mut reports) = (read("affine.tflite"), Vec::new());
    let pieces = model[..100].chain(&model[100..]);
    let session = SessionOptions::new().progress(|bytes| reports.push(bytes)).read(pieces).unwrap();
    assert_eq!((reports, session.model().size), (vec![100, model.len() as u64], model.len() as u64));
}

#[test]
fn a_failed_read_is_reported_and_leaves_nothing_behind() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the line dropped"))
        }
    }
    for _ in 0..1100 {
        assert_fails(Session::from_reader(b"half".chain(Broken)), ErrorKind::Io, "the line dropped");
    }
}

#[test]
fn a_saved_model_is_read_through_wasi_and_fed_by_alias() {
    for name in ["scaler", "scaler/saved_model.pb"] {
        let mut session = open(name);
        let signature = session.model().signatures.iter().find(|signature| signature.key == "serving_default").unwrap();
        assert_eq!((&*signature.inputs[0].0, &*signature.outputs[0].0), ("values", "scaled"));
        session.set_input("values", &[2f32; 6]).unwrap();
        session.try_run().unwrap();
        assert_eq!(*session.output::<f32>("scaled").unwrap(), [2.0, 4.0, 6.0, 2.0, 4.0, 6.0]);
    }
    assert_fails(SessionOptions::new().tags(&["train"]).open(path("scaler")), ErrorKind::BadModel, "train");
}

#[test]
fn tensors_are_described_before_a_run() {
    let session = open("colors.tflite");
    let ([input], [output]) = (session.inputs(), session.outputs()) else { panic!("{session:?}") };
    assert_eq!((&*input.name, input.data_type), ("picture", Some(DataType::U8)));
    assert_eq!((input.fixed_shape(), input.element_count()), (Some(vec![1, 8, 8, 3]), Some(192)));
    let quantization = output.quantization.as_ref().unwrap();
    assert_eq!((&*quantization.scales, &*quantization.zero_points), (&[1.0 / 255.0][..], &[0][..]));
    assert!(session.model().operators.contains(&("MEAN".to_owned(), 1)));

    let graph = open("graph.pb");
    assert_eq!(graph.tensor_info("x:0").unwrap().shape, Some(vec![None, Some(3)]));
    assert_eq!(graph.tensor_info("bool_in").unwrap().shape, None);
    assert_eq!(graph.tensor_info("positive").unwrap().data_type, Some(DataType::F32));
    assert_fails(graph.tensor_info("positiv"), ErrorKind::UnknownTensor, "positive");
}

#[test]
fn statistics_count_runs_and_time_layers_on_request() {
    for profile in [false, true] {
        let mut session = SessionOptions::new().threads(1).profile(profile).open(path("affine.tflite")).unwrap();
        session.set_input(0, &[1f32; 3]).unwrap();
        (0..3).for_each(|_| session.try_run().unwrap());
        let statistics = session.statistics().unwrap();
        assert_eq!((statistics.runs, statistics.model_size), (3, read("affine.tflite").len() as u64));
        assert!(statistics.arena_size >= 24 && !statistics.last_run.is_zero(), "{statistics:?}");
        assert_eq!(statistics.layers.iter().map(|layer| layer.calls).max(), profile.then_some(3));
    }
}
