//! Streams as a guest sees them. The engine's own tests cover each kind of layer.

use wasmedge_tract_guest::sound::Sound;
use wasmedge_tract_guest::streaming::*;
use wasmedge_tract_guest::{ErrorKind, Session};

use super::{assert_fails, open};

pub const FIXTURES: &str = "/project/plugin/engine/tests/stream/fixtures";

fn model(name: &str) -> Session {
    Session::open(format!("{FIXTURES}/{name}")).unwrap()
}

pub fn floats(name: &str) -> Vec<f32> {
    std::fs::read(format!("{FIXTURES}/{name}.f32"))
        .unwrap()
        .as_chunks()
        .0
        .iter()
        .map(|v| f32::from_le_bytes(*v))
        .collect()
}

fn play<T: wasmedge_tract_guest::TensorType>(stream: &mut Stream<T>, signal: &[T], piece: usize) -> Vec<f32> {
    let mut values = Vec::new();
    let mut keep = |result: Prediction| values.extend(result.outputs().flatten());
    signal.chunks(piece).for_each(|piece| stream.push_with(piece, &mut keep).unwrap());
    stream.flush_with(keep).unwrap();
    values
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance), "{actual:?} is not {expected:?}");
}

#[test]
fn windows_come_with_their_positions_and_outlive_their_session() {
    let options = StreamOptions::window(2).length(3).time_axis(0).offset(128.0).scale(0.5);
    let mut stream = options.open::<u8>(&model("identity.pb")).unwrap();
    assert_eq!((stream.latency(), stream.hop()), (3, 2));
    stream.push(&[128, 130, 132, 134, 136, 138]).unwrap();
    stream.flush().unwrap();
    let results: Vec<_> =
        stream.results().map(|result| result.map(|r| (r.samples(), r.values().to_vec())).unwrap()).collect();
    assert_eq!(results, [(0..3, vec![0.0, 1.0, 2.0]), (2..5, vec![2.0, 3.0, 4.0]), (4..6, vec![4.0, 5.0, 0.0])]);
}

#[test]
fn a_pulsed_model_gives_tensorflows_answer_on_every_output() {
    for name in ["branches.pb", "branches_fixed.tflite"] {
        let mut stream = StreamOptions::pulsed(5).channels(4).open(&model(name)).unwrap();
        assert_close(&play(&mut stream, &floats("signal"), 28), &floats(name), 1e-4);
    }
}

#[test]
fn audio_features_match_tf_signal() {
    let wav = std::fs::read(format!("{FIXTURES}/chirp.wav")).unwrap();
    let sound: Vec<i16> = wav[44..].as_chunks().0.iter().map(|sample| i16::from_le_bytes(*sample)).collect();
    let log_mel = AudioFeatures::log_mel(16_000, 16);
    for (name, features) in [
        ("log_mel", log_mel.frequencies(125.0, 7500.0).log_offset(1e-3)),
        ("log_mel_power", log_mel.window(255).hop(300).fft_length(300).frequencies(0.0, 8000.0).power(true)),
        ("mfcc", AudioFeatures::mfcc(16_000, 10).window(480).hop(320).frequencies(20.0, 4000.0)),
    ] {
        let options = StreamOptions::pulsed(1).time_axis(0).scale(1.0 / 32768.0).features(features);
        assert_close(&play(&mut options.open(&model("identity.pb")).unwrap(), &sound, 999), &floats(name), 1e-3);
    }
}

#[test]
fn state_carries_across_pushes_within_each_stream_until_a_reset() {
    let session = open("running_total.tflite");
    let [mut first, mut second] = [(); 2].map(|()| StreamOptions::window(1).open::<i32>(&session).unwrap());
    assert_eq!(play(&mut first, &[1, 2, 3], 2), [1.0, 3.0, 6.0]);
    assert_eq!(play(&mut second, &[10], 1), [10.0]);
    first.reset().unwrap();
    assert_eq!(play(&mut first, &[5, 5], 1), [5.0, 10.0]);
}

#[test]
fn the_micro_speech_defaults_are_those_of_tensorflows_example() {
    let samples = Sound::open(format!("{FIXTURES}/bursts.wav"), 16_000).unwrap().samples(0..16_000).unwrap();
    let options = StreamOptions::window(49).length(49).time_axis(0).features(AudioFeatures::micro_speech(16_000));
    let found = play(&mut options.open(&model("identity.pb")).unwrap(), &samples, 5000);
    let expected = Vec::from_iter(floats("micro_speech").iter().map(|value| value / 25.6));
    assert_close(&found[..49 * 40], &expected, 1e-5);
}

#[test]
fn an_output_is_fed_back() {
    let options = StreamOptions::window(2).channels(4).input("x").output("y1").feed_back("y1", "state");
    let values = play(&mut options.open(&model("recurrent.pb")).unwrap(), &[8f32; 16], 4);
    assert_eq!(values, [[4.0; 4], [6.0; 4]].concat());
}

#[test]
fn each_failure_has_its_kind() {
    let (session, options) = (model("identity.pb"), StreamOptions::window(1).length(1).time_axis(0));
    assert_fails(options.open::<f64>(&session), ErrorKind::WrongType, "not float64");
    assert_fails(options.clone().scale(0.0).open::<f32>(&session), ErrorKind::InvalidArgument, "cannot be 0");
    let centered = StreamOptions::pulsed(4).channels(4).output("centered");
    assert_fails(
        centered.open::<f32>(&model("refused.pb")),
        ErrorKind::Unsupported,
        "\"mean\" (Mean) cannot be pulsed",
    );

    let mut stream = options.open::<i8>(&session).unwrap();
    stream.push(&[0; 4096]).unwrap();
    assert_fails(stream.push(&[1]), ErrorKind::InvalidArgument, "4096 results are waiting");
    assert_eq!(stream.results().count(), 4096);

    let mut stream = StreamOptions::window(1).channels(4).input("x").open::<i8>(&model("recurrent.pb")).unwrap();
    stream.push(&[0; 16]).unwrap();
    assert_eq!(
        stream.results().map(|result| result.unwrap_err().kind()).collect::<Vec<_>>(),
        [ErrorKind::MissingInput]
    );
}
