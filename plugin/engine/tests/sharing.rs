//! What signatures, sessions and runs have in common is held once: a file, its weights, and state that is fed back.

use wasmedge_tract_engine::{
    Budget, Config, DType, Engine, ErrorKind, Format, ModelFile, Result, Session, SessionOptions,
};

const DECODER: &[u8] = include_bytes!("../../../tests/models/decoder.tflite");
const WEIGHT_BYTES: usize = 64 * 64 * 4;

fn open(budget: &Budget) -> Session {
    let engine = Engine::new(Config::default());
    let model = engine.load(DECODER, Format::TensorFlowLite, budget).unwrap();
    engine.session(&model, budget, SessionOptions { signature: Some("prefill".into()), ..Default::default() }).unwrap()
}

fn with_feedback() -> Session {
    let mut session = open(&Budget::new(1 << 20));
    for signature in ["prefill", "decode"] {
        session.select(signature).unwrap();
        session.feed_back("new_cache", "cache").unwrap();
    }
    session
}

/// Writes a row for each value, and returns the first number of the row `pick`, which is 64 times its value.
fn step(session: &mut Session, values: &[f32], position: i32, pick: i32) -> Result<f32> {
    session.select(if values.len() == 2 { "prefill" } else { "decode" })?;
    let rows: Vec<f32> = values.iter().flat_map(|&value| [value; 64]).collect();
    session.feed("x", DType::F32, &[values.len(), 64], bytemuck::cast_slice(&rows))?;
    session.feed_bytes("position", bytemuck::cast_slice(&[position, 0]))?;
    session.feed_bytes("pick", &pick.to_le_bytes())?;
    session.run()?;
    Ok(session.output("row")?.as_slice::<f32>()?[0] / 64.0)
}

#[test]
fn a_cache_is_one_buffer_across_runs_and_signatures() {
    let session = &mut with_feedback();
    let address = |session: &Session| session.output("new_cache").unwrap().bytes().as_ptr();
    assert_eq!(step(session, &[1.0, 2.0], 0, 5).unwrap(), 0.0);
    let first = address(session);
    for (values, position, pick, expected) in [(&[3.0][..], 2, 1, 2.0), (&[4.0], 3, 2, 3.0), (&[5.0, 6.0], 4, 3, 4.0)] {
        assert_eq!((step(session, values, position, pick).unwrap(), address(session)), (expected, first));
    }
    session.reset_state();
    assert_eq!(step(session, &[7.0], 0, 1).unwrap(), 0.0);
}

#[test]
fn a_run_that_fails_after_a_change_in_place_asks_for_a_reset() {
    let session = &mut with_feedback();
    step(session, &[1.0], 0, 0).unwrap();
    let message = step(session, &[2.0], 1, 99).unwrap_err().to_string();
    assert!(message.contains("index 99") && message.contains("must be reset"), "{message}");
    assert_eq!(step(session, &[2.0, 3.0], 1, 0).unwrap_err().kind(), ErrorKind::InvalidArgument);
    session.reset_state();
    assert_eq!(step(session, &[2.0], 1, 1).unwrap(), 2.0);
}

#[test]
fn an_input_that_is_not_fed_back_is_never_changed() {
    let session = &mut open(&Budget::new(1 << 20));
    session.feed_bytes("cache", &[0; 8 * 64 * 4]).unwrap();
    step(session, &[1.0, 2.0], 0, 0).unwrap();
    step(session, &[3.0, 4.0], 2, 99).unwrap_err();
    assert_eq!(step(session, &[5.0, 6.0], 4, 0).unwrap(), 0.0);
}

#[test]
fn feedback_between_types_is_refused() {
    let error = open(&Budget::new(1 << 20)).feed_back("new_cache", "pick").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WrongType);
}

#[test]
fn a_file_and_its_weights_are_counted_once() {
    let (engine, budget) = (Engine::new(Config::default()), Budget::new(1 << 20));
    let mut file = ModelFile::new(&budget).unwrap();
    DECODER.chunks(5000).for_each(|piece| file.append(piece).unwrap());
    let model = engine.load_file(&mut file, Format::TensorFlowLite, &budget).unwrap();
    assert_eq!(model.tflite_bytes().map(<[u8]>::as_ptr), Some(file.bytes().as_ptr()));
    let open = |signature: &str| {
        let options = SessionOptions { signature: Some(signature.into()), ..Default::default() };
        let before = budget.used();
        (engine.session(&model, &budget, options).unwrap(), budget.used() - before)
    };
    let [(_prefill, first), (_decode, second), (_again, third)] = ["prefill", "decode", "decode"].map(open);
    assert!(first > second + WEIGHT_BYTES && third == 0, "{first}, {second} and {third} bytes");

    file.append(b"more").unwrap();
    assert_eq!((model.tflite_bytes(), file.bytes()), (Some(DECODER), &[DECODER, b"more"].concat()[..]));
}
