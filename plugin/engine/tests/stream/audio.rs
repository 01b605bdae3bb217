use proptest::prelude::*;

use super::*;

const LOG_MEL: AudioFeatures = AudioFeatures {
    sample_rate: 16_000.0,
    window: 400,
    hop: 160,
    fft_length: None,
    bands: 16,
    frequencies: [125.0, 7500.0],
    power: false,
    log_offset: 1e-3,
    coefficients: None,
    micro_speech: false,
};
const POWER: AudioFeatures = AudioFeatures {
    window: 255,
    hop: 300,
    fft_length: Some(300),
    frequencies: [0.0, 8000.0],
    power: true,
    log_offset: 1e-6,
    ..LOG_MEL
};
const MFCC: AudioFeatures = AudioFeatures {
    window: 480,
    hop: 320,
    bands: 40,
    frequencies: [20.0, 4000.0],
    log_offset: 1e-6,
    coefficients: Some(10),
    ..LOG_MEL
};

const MICRO_SPEECH: AudioFeatures = AudioFeatures { window: 480, hop: 320, bands: 40, micro_speech: true, ..LOG_MEL };

fn samples(name: &str) -> Vec<i16> {
    const WAV_HEADER: usize = 44;
    bytemuck::pod_collect_to_vec(&fixture(name)[WAV_HEADER..])
}

fn chirp() -> Vec<i16> {
    samples("chirp.wav")
}

/// The front end's own integers.
fn micro_speech(stream: &mut Stream, pieces: &[usize]) -> Vec<f32> {
    values(&play(stream, &samples("bursts.wav"), pieces)).iter().map(|value| (value * 25.6).round()).collect()
}

fn sound(features: AudioFeatures, options: StreamOptions) -> StreamOptions {
    StreamOptions { features: Some(features), sample_type: DType::I16, scale: 1.0 / 32768.0, ..options }
}

#[test]
fn features_match_tf_signal() {
    for (name, features) in [("log_mel", LOG_MEL), ("log_mel_power", POWER), ("mfcc", MFCC)] {
        let options = sound(features, StreamOptions { mode: StreamMode::Pulsed { pulse: 5 }, ..windows(1, 1) });
        let found = play(&mut Stream::new(&open("identity.pb"), &options).unwrap(), &chirp(), &[333]);
        assert_close(&values(&found), &floats(name), 1e-3, name);
        assert_eq!(found[2].0, 2 * features.hop as u64..(2 * features.hop + features.window) as u64);
    }
}

#[test]
fn the_micro_speech_front_end_matches_tensorflows_bit_for_bit() {
    let narrow =
        AudioFeatures { sample_rate: 8000.0, window: 200, hop: 200, frequencies: [0.0, 3800.0], ..MICRO_SPEECH };
    let long = AudioFeatures { sample_rate: 48_000.0, window: 1920, hop: 480, bands: 13, ..MICRO_SPEECH };
    for (name, features) in [("micro_speech", MICRO_SPEECH), ("micro_speech_8k", narrow), ("micro_speech_48k", long)] {
        let mut stream = Stream::new(&open("identity.pb"), &sound(features, windows(1, 1))).unwrap();
        let expected = floats(name);
        assert_eq!(micro_speech(&mut stream, &[777])[..expected.len()], expected, "{name}");
    }
}

#[test]
fn the_micro_speech_front_end_hears_the_frames_between_windows_and_forgets_on_a_reset() {
    let mut stream = Stream::new(&open("identity.pb"), &sound(MICRO_SPEECH, windows(2, 7))).unwrap();
    let expected = floats("micro_speech").windows(2 * 40).step_by(7 * 40).collect::<Vec<_>>().concat();
    for piece in [100, usize::MAX] {
        assert_eq!(micro_speech(&mut stream, &[piece])[..expected.len()], expected);
        stream.reset().unwrap();
    }
}

#[test]
fn channels_are_mixed_down() {
    let stereo: Vec<i16> = chirp().into_iter().flat_map(|sample| [sample - 500, sample + 500]).collect();
    let options = StreamOptions { channels: 2, ..sound(MFCC, windows(12, 12)) };
    let found = play(&mut Stream::new(&open("identity.pb"), &options).unwrap(), &stereo, &[1000]);
    assert_close(&found[0].1, &floats("mfcc"), 1e-3, "stereo");
}

#[test]
fn a_keyword_spotter_matches_litert_on_tensorflows_features() {
    let options = sound(MFCC, StreamOptions::new(StreamMode::Window { hop: 2, length: None }));
    let mut stream = Stream::new(&open("keywords.tflite"), &options).unwrap();
    assert_eq!((stream.latency(), stream.hop()), (2080, 640));
    assert_close(&values(&play(&mut stream, &chirp(), &[512])), &floats("keywords.tflite"), 3.5 / 256.0, "scores");
}

#[test]
fn features_that_make_no_sense_are_named() {
    for (features, words) in [
        (AudioFeatures { hop: 0, ..MFCC }, "cannot be 0"),
        (AudioFeatures { fft_length: Some(256), ..MFCC }, "window of 480 samples"),
        (AudioFeatures { window: usize::MAX, ..MFCC }, "at most 65536"),
        (AudioFeatures { bands: 8, ..MFCC }, "8 mel bands cannot give 10 coefficients"),
        (AudioFeatures { sample_rate: 8000.0, ..LOG_MEL }, "125 to 7500 Hz"),
        (AudioFeatures { log_offset: 0.0, ..MFCC }, "log offset"),
        (AudioFeatures { window: 8192, ..MICRO_SPEECH }, "64 to 4096 samples, not 8192"),
        (AudioFeatures { power: true, ..MICRO_SPEECH }, "no choice"),
    ] {
        assert_refused(&open("identity.pb"), &sound(features, windows(1, 1)), words);
    }
    let crowded = StreamOptions { channels: 257, ..sound(MFCC, windows(1, 1)) };
    assert_refused(&open("identity.pb"), &crowded, "at most 256 channels");
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_pushes_give_windows_of_the_same_frames(
        (name, features) in prop::sample::select(&[("log_mel", LOG_MEL), ("log_mel_power", POWER)]),
        (length, hop) in (1..6usize, 1..8usize),
        pieces in prop::collection::vec(1..900usize, 1..5),
    ) {
        let mut stream = Stream::new(&open("identity.pb"), &sound(features, windows(length, hop))).unwrap();
        let found = play(&mut stream, &chirp(), &pieces);
        let expected = floats(name).windows(length * 16).step_by(hop * 16).collect::<Vec<_>>().concat();
        assert_close(&values(&found)[..expected.len()], &expected, 1e-3, name);
        stream.reset().unwrap();
        prop_assert_eq!(play(&mut stream, &chirp(), &[usize::MAX]), found);
    }
}
