use proptest::prelude::*;

use super::*;

fn identity(options: &StreamOptions) -> Stream {
    Stream::new(&open("identity.pb"), options).unwrap()
}

#[test]
fn samples_of_every_type_are_offset_and_scaled() {
    fn check<T: Element>(samples: [T; 2]) {
        let options = StreamOptions { sample_type: T::DTYPE, offset: 3.0, scale: 0.5, ..windows(2, 2) };
        let expected = samples.map(|sample| ((sample.to_f64() - 3.0) * 0.5) as f32);
        assert_eq!(values(&play(&mut identity(&options), &samples, &[1])), expected);
    }
    check([i8::MIN, i8::MAX]);
    check([0, u8::MAX]);
    check([i16::MIN, i16::MAX]);
    check([0, u16::MAX]);
    check([i32::MIN, i32::MAX]);
    check([0, u32::MAX]);
    check([-0.25f32, 1e30]);
}

#[test]
fn a_window_is_quantised_for_the_model() {
    let options = StreamOptions { channels: 4, ..StreamOptions::new(StreamMode::Window { hop: 96, length: None }) };
    let session = open("causal_int8.tflite");
    let step = session.model().outputs()[0].quantization.as_ref().unwrap().scales[0];
    let found = play(&mut Stream::new(&session, &options).unwrap(), &floats("signal"), &[40]);
    assert_close(&values(&found), &floats("causal_int8.tflite"), 3.5 * step, "the one window");
}

#[test]
fn an_output_feeds_back_from_zeros_or_from_what_the_session_was_fed() {
    let mut session = open("recurrent.pb");
    let options = StreamOptions {
        channels: 4,
        feedback: vec![("y1".into(), "state".into())],
        ..StreamOptions::new(StreamMode::Window { hop: 2, length: None })
    };
    let first_channel =
        |stream: &mut Stream| play(stream, &[8f32; 24], &[4]).iter().map(|(_, y)| y[0]).collect::<Vec<_>>();
    let mut stream = Stream::new(&session, &options).unwrap();
    assert_eq!(first_channel(&mut stream), [8.0, 12.0, 14.0]);
    stream.reset().unwrap();
    assert_eq!(first_channel(&mut stream), [8.0, 12.0, 14.0]);

    session.feed_bytes("state", bytemuck::cast_slice(&[24f32; 4])).unwrap();
    assert_eq!(first_channel(&mut Stream::new(&session, &options).unwrap()), [32.0, 24.0, 20.0]);
    let constant = StreamOptions { feedback: Vec::new(), ..options };
    assert_eq!(first_channel(&mut Stream::new(&session, &constant).unwrap()), [32.0; 3]);
    assert_refused(&open("recurrent.pb"), &constant, "name the input that takes the signal");
}

#[test]
fn pushing_without_reading_is_refused_at_the_bound_and_loses_nothing() {
    let mut stream = identity(&windows(1, 1));
    for sample in 0..MAX_UNREAD_RESULTS {
        stream.push(&(sample as f32).to_le_bytes()).unwrap();
    }
    assert!(stream.push(&[0; 4]).unwrap_err().to_string().contains("4096 results are waiting"));
    assert!(values(&read(&mut stream)).into_iter().eq((0..4096).map(|sample| sample as f32)));
    stream.push(&[0; 4 * 10_000]).unwrap();
    assert_eq!(read(&mut stream)[9999].0, 14_095..14_096);
}

#[test]
fn a_refused_push_changes_nothing() {
    let budget = Budget::new(1 << 20);
    let mut stream =
        Stream::new(&open_within("identity.pb", &budget), &StreamOptions { channels: 2, ..windows(1, 1) }).unwrap();
    assert_eq!(stream.push(&[0; 12]).unwrap_err().kind(), ErrorKind::WrongSize);
    assert_eq!(stream.push(&[0; 1 << 20]).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(play(&mut stream, &[1f32, 2.0], &[2]), [(0..1, vec![1.0, 2.0])]);
    assert!(stream.push(&[0; 8]).unwrap_err().to_string().contains("reset it"));
}

#[test]
fn a_failed_run_stays_failed_until_a_reset() {
    let options = StreamOptions {
        input: Some("x".into()),
        channels: 4,
        ..StreamOptions::new(StreamMode::Window { hop: 1, length: None })
    };
    let mut stream = Stream::new(&open("recurrent.pb"), &options).unwrap();
    stream.push(&[0; 64]).unwrap();
    assert_eq!([(); 2].map(|()| stream.peek().unwrap_err().kind()), [ErrorKind::MissingInput; 2]);
    stream.reset().unwrap();
    assert!(stream.peek().unwrap().is_none());
}

#[test]
fn options_that_make_no_sense_are_named() {
    let plain = windows(4, 2);
    for (options, words) in [
        (windows(4, 0), "hop between windows cannot be 0"),
        (windows(0, 1), "0 frames"),
        (windows(1 << 50, 1), "limit"),
        (
            StreamOptions { mode: StreamMode::Window { hop: 1, length: None }, ..plain.clone() },
            "give the window's length",
        ),
        (StreamOptions { channels: 0, ..plain.clone() }, "at least one channel"),
        (StreamOptions { scale: f32::NAN, ..plain.clone() }, "a scale of NaN"),
        (StreamOptions { sample_type: DType::I64, ..plain.clone() }, "not int64"),
        (StreamOptions { outputs: vec!["z".into()], ..plain.clone() }, "named \"z\""),
    ] {
        assert_refused(&open("identity.pb"), &options, words);
    }
}

#[test]
fn memory_stays_flat_over_ten_million_samples() {
    // In the second, most samples fall between windows.
    for options in [windows(4000, 1000), windows(10, 5_000_000)] {
        let budget = Budget::new(1 << 20);
        let mut stream = Stream::new(&open_within("identity.pb", &budget), &options).unwrap();
        let mut used = (0..1000).map(|_| {
            stream.push(&[0; 40_000]).unwrap();
            read(&mut stream);
            budget.used()
        });
        let settled = used.by_ref().take(600).max();
        assert!(used.max() <= settled);
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_pushes_give_the_same_windows(
        (length, hop, samples, channels) in (1..12usize, 1..15usize, 0..60usize, 1..4usize),
        pieces in prop::collection::vec(1..20usize, 1..5),
    ) {
        let signal: Vec<f32> = (1..=samples * channels).map(|value| value as f32).collect();
        let (mut expected, mut seen) = (Vec::new(), 0);
        for start in (0..samples).step_by(hop) {
            if seen < samples {
                seen = samples.min(start + length);
                let mut window = signal[start * channels..seen * channels].to_vec();
                window.resize(length * channels, 0.0);
                expected.push((start as u64..seen as u64, window));
            }
        }
        let pieces: Vec<usize> = pieces.iter().map(|piece| piece * channels).collect();
        prop_assert_eq!(play(&mut identity(&StreamOptions { channels, ..windows(length, hop) }), &signal, &pieces), expected);
    }
}
