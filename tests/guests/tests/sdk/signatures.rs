//! The ledger has `add`, which raises a total of 10, and `serving_default`, which multiplies by it.

use guest_tests::{path, read};
use wasmedge_tract_guest::imaging::Image;
use wasmedge_tract_guest::{ErrorKind, ModelInfo, Session, SessionOptions};

use crate::{assert_fails, open};

const LEDGERS: [&str; 2] = ["ledger.tflite", "ledger"];

fn call(session: &mut Session, x: &[f32]) -> Vec<f32> {
    session.set_input(0, x).unwrap();
    session.try_run().unwrap();
    session.output(0).unwrap().into_vec()
}

#[test]
fn signatures_share_a_variable_as_in_litert() {
    let calls = String::from_utf8(read("ledger.txt")).unwrap();
    assert_eq!(calls.lines().count(), 6);
    let numbers = |text: &str| Vec::from_iter(text.split(',').map(|number| number.parse::<f32>().unwrap()));
    for mut session in LEDGERS.map(open) {
        for line in calls.lines() {
            let [key, x, alias, answer] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
            session.select_signature(key).unwrap();
            assert_eq!(session.model().signature.as_deref(), Some(key));
            assert_eq!(session.inputs()[0].element_count(), Some(numbers(x).len()));
            assert_eq!(session.tensor_info(alias).unwrap(), session.outputs()[0]);
            session.set_input("x", &numbers(x)).unwrap();
            session.try_run().unwrap();
            assert_eq!(*session.output::<f32>(alias).unwrap(), numbers(answer), "{line}");
            assert_eq!(*session.dequantized(0).unwrap(), numbers(answer), "{line}");
            assert!(session.labels(alias).unwrap().is_empty());
        }
        session.reset_state().unwrap();
        assert_eq!(call(&mut session, &[1.0; 3]), [10.0; 3]);
    }
}

#[test]
fn a_session_starts_at_serving_default_or_where_it_is_told() {
    for name in LEDGERS {
        let model = ModelInfo::open(path(name)).unwrap();
        let mut keys = Vec::from_iter(model.signatures.iter().map(|signature| &*signature.key));
        keys.sort_unstable();
        assert_eq!(keys, ["add", "serving_default"]);
        assert_eq!(&model, open(name).model());
        assert_eq!(call(&mut open(name), &[1.0, 2.0, 3.0]), [10.0, 20.0, 30.0]);
        assert_eq!(call(&mut SessionOptions::new().signature("add").open(path(name)).unwrap(), &[1.0]), [11.0]);
    }
    assert_eq!(ModelInfo::from_bytes(&read("ledger.tflite")).unwrap().signature.unwrap(), "serving_default");
    assert_eq!(open("graph.pb").model().signature, None);
}

#[test]
fn each_signature_keeps_its_inputs() {
    for mut session in LEDGERS.map(open) {
        session.set_input("x", &[1f32, 2.0, 3.0]).unwrap();
        session.select_signature("add").unwrap();
        assert_fails(session.try_run(), ErrorKind::MissingInput, "add_x");
        call(&mut session, &[-8.0]);
        session.select_signature("serving_default").unwrap();
        session.start().unwrap().wait().unwrap();
        assert_eq!(*session.output::<f32>(0).unwrap(), [2.0, 4.0, 6.0]);
    }
}

#[test]
fn an_unknown_key_names_the_others_and_changes_nothing() {
    for name in LEDGERS {
        for key in ["Add", ""] {
            let options = || SessionOptions::new().signature(key);
            assert_fails(options().open(path(name)), ErrorKind::InvalidArgument, "serving_default");
            assert_fails(options().describe(path(name)), ErrorKind::InvalidArgument, "serving_default");
            let mut session = open(name);
            assert_fails(session.select_signature(key), ErrorKind::InvalidArgument, "serving_default");
            assert_eq!(call(&mut session, &[1.0; 3]), [10.0; 3]);
        }
    }
}

#[test]
fn a_signature_runs_although_another_cannot() {
    let mut session = open("half_supported.tflite");
    assert!(session.model().is_supported() && ModelInfo::open(path("half_supported.tflite")).unwrap().is_supported());
    assert_fails(session.select_signature("determinant"), ErrorKind::Unsupported, "MatrixDeterminant");
    assert_eq!(call(&mut session, &[1.0, 2.0, 3.0, 4.0]), [-1.0, -2.0, -3.0, -4.0]);
    let other = SessionOptions::new().signature("determinant").describe(path("half_supported.tflite")).unwrap();
    assert!(other.unsupported[0].contains("MatrixDeterminant"), "{other:?}");
}

#[test]
fn an_image_goes_to_the_selected_signatures_input() {
    let (mut session, photo) = (open("ledger.tflite"), read("flag.png"));
    for (key, input) in [("serving_default", "serving_default_x:0"), ("add", "add_x:0")] {
        session.select_signature(key).unwrap();
        assert_fails(Image::encoded(&photo).feed(&mut session, "x"), ErrorKind::WrongSize, input);
    }
}

#[test]
fn signatures_share_a_state_that_is_fed_back() {
    let mut session = open("decoder.tflite");
    for (signature, rows, position) in [("prefill", 2, 0), ("decode", 1, 2)] {
        session.select_signature(signature).unwrap();
        session.feed_back("new_cache", "cache").unwrap();
        session.set_input("x", &vec![rows as f32; rows * 64]).unwrap();
        session.set_input("position", &[position, 0]).unwrap();
        session.set_input("pick", &[0]).unwrap();
        session.try_run().unwrap();
    }
    let cache = session.output::<f32>("new_cache").unwrap();
    assert_eq!(Vec::from_iter(cache.iter().step_by(64).take(4).copied()), [128.0, 128.0, 64.0, 0.0]);
    assert_fails(session.feed_back("row", "cache"), ErrorKind::InvalidArgument, "already");
}
