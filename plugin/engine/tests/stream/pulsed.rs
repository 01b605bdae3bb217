use proptest::prelude::*;

use super::*;

const CHANNELS: usize = 4;
/// With the frames between one result and the next.
const NETWORKS: [(&str, usize); 4] = [("causal", 1), ("strided", 12), ("spectrogram", 1), ("branches", 1)];

fn pulses(pulse: usize) -> StreamOptions {
    StreamOptions { channels: CHANNELS, ..StreamOptions::new(StreamMode::Pulsed { pulse }) }
}

fn stream(model: &str, pulse: usize) -> Stream {
    Stream::new(&open(model), &pulses(pulse)).unwrap_or_else(|error| panic!("{model}: {error}"))
}

/// The outputs of one ordinary run, frame by frame.
fn whole(model: &str, signal: &[f32]) -> Vec<f32> {
    let mut session = open(model);
    let input = session.model().inputs()[0].clone();
    let shape = [1, signal.len() / CHANNELS, CHANNELS];
    match &input.quantization {
        None => session.feed(&input.name, DType::F32, &shape, bytemuck::cast_slice(signal)),
        Some(Quantization { scales, zero_points, .. }) => {
            let stored = |x: &f32| ((x / scales[0]).round() + zero_points[0] as f32) as i8 as u8;
            session.feed(&input.name, DType::I8, &shape, &signal.iter().map(stored).collect::<Vec<u8>>())
        }
    }
    .unwrap();
    session.run().unwrap();
    let real = |info: &TensorInfo| {
        let output = session.output(&info.name).unwrap();
        let values: Vec<f32> = match &info.quantization {
            None => output.as_slice().unwrap().to_vec(),
            Some(q) => output
                .as_slice::<i8>()
                .unwrap()
                .iter()
                .map(|&y| (i32::from(y) - q.zero_points[0]) as f32 * q.scales[0])
                .collect(),
        };
        (output.shape()[1], values)
    };
    let outputs: Vec<(usize, Vec<f32>)> = session.model().outputs().iter().map(real).collect();
    let frame =
        |at| outputs.iter().flat_map(move |(frames, values)| values.chunks(values.len() / frames).nth(at).unwrap());
    (0..outputs[0].0).flat_map(frame).copied().collect()
}

#[test]
fn floats_match_the_reference_runtimes_answer_for_the_whole_signal() {
    for (network, stride) in NETWORKS {
        for model in [".pb", "_open.tflite", "_fixed.tflite"].map(|form| format!("{network}{form}")) {
            // Shorter than any delay, between the delays, and longer than the signal.
            for pulse in [1, 5, 130].map(|strides| strides * stride) {
                let found = play(&mut stream(&model, pulse), &floats("signal"), &[7 * CHANNELS]);
                assert_close(&values(&found), &floats(&model), 1e-4, &format!("{model} in pulses of {pulse}"));
            }
        }
    }
}

#[test]
fn int8_matches_one_run_exactly_and_litert_closely() {
    for (network, stride) in [NETWORKS[0], NETWORKS[1], NETWORKS[3]] {
        let model = format!("{network}_int8.tflite");
        let step = open(&model)
            .model()
            .outputs()
            .iter()
            .map(|output| output.quantization.as_ref().unwrap().scales[0])
            .fold(0.0, f32::max);
        for pulse in [stride, 9 * stride] {
            let found = values(&play(&mut stream(&model, pulse), &floats("signal"), &[CHANNELS]));
            assert_eq!(found, whole(&model, &floats("signal")), "{model}");
            assert_close(&found, &floats(&model), 3.5 * step, &model);
        }
    }
}

#[test]
fn a_causal_network_answers_each_frame_at_once() {
    for model in ["causal.pb", "causal_open.tflite", "causal_fixed.tflite", "causal_int8.tflite"] {
        let mut stream = stream(model, 1);
        assert_eq!((stream.latency(), stream.hop()), (1, 1), "{model}");
        for (frame, sample) in (0u64..).zip(floats("signal").chunks(CHANNELS)) {
            stream.push(bytemuck::cast_slice(sample)).unwrap();
            let seen: Vec<Range<u64>> = read(&mut stream).into_iter().map(|(samples, _)| samples).collect();
            assert_eq!((seen.len(), &seen[0]), (1, &(frame.saturating_sub(31)..frame + 1)), "{model}");
        }
    }
}

#[test]
fn the_first_result_is_ready_after_exactly_the_latency() {
    for (network, stride) in NETWORKS {
        for pulse in [stride, 4 * stride] {
            let mut stream = stream(&format!("{network}.pb"), pulse);
            assert_eq!(stream.hop(), stride as u64);
            for _ in 0..stream.latency() {
                assert_eq!(stream.unread(), 0);
                stream.push(&[0; 4 * CHANNELS]).unwrap();
            }
            assert!(read(&mut stream)[0].0.end <= stream.latency());
        }
    }
}

#[test]
fn a_result_depends_only_on_the_samples_that_it_names() {
    for (network, stride) in NETWORKS {
        let mut stream = stream(&format!("{network}.pb"), stride);
        let (plain, mut signal) = (play(&mut stream, &floats("signal"), &[40]), floats("signal"));
        signal[50 * CHANNELS..][..CHANNELS].fill(9.0);
        stream.reset().unwrap();
        let changed = plain.iter().zip(play(&mut stream, &signal, &[40])).filter(|(before, after)| before.1 != after.1);
        let seen: Vec<Range<u64>> = changed.map(|(_, (samples, _))| samples).collect();
        assert!(!seen.is_empty() && seen.iter().all(|samples| samples.contains(&50)), "{network}: {seen:?}");
    }
}

#[test]
fn a_signal_too_short_for_the_filters_gives_nothing() {
    for frames in [0, 1, 14, 17] {
        assert_eq!(play(&mut stream("branches.pb", 3), &vec![0f32; frames * CHANNELS], &[CHANNELS]), []);
    }
    assert_eq!(play(&mut stream("branches.pb", 3), &[0f32; 18 * CHANNELS], &[CHANNELS]).len(), 1);
}

#[test]
fn a_layer_that_cannot_be_pulsed_is_named() {
    for (output, words) in [
        ("centered", "node \"mean\" (Mean) cannot be pulsed: it works across the whole of time"),
        ("backwards", "node \"backwards\" (ReverseV2) cannot be pulsed"),
        ("scaled", "node \"scaled\" (RealDiv) cannot be pulsed: what it does depends on the signal's length"),
        ("head", "node \"first_ten\" (Slice) cannot be pulsed"),
    ] {
        assert_refused(&open("refused.pb"), &StreamOptions { outputs: vec![output.into()], ..pulses(4) }, words);
    }
    assert_refused(
        &open("spectrogram_int8.tflite"),
        &pulses(4),
        "cannot be pulsed: it averages int8 values over padding",
    );
    assert_refused(&open("strided.pb"), &pulses(8), "a step every 12 frames, and the pulse of 8 is no multiple");
    assert_refused(&open("causal.pb"), &pulses(0), "0 frames");
    assert_refused(&open("causal.pb"), &pulses(1 << 30), "limit");
}

#[test]
fn memory_stays_flat_over_ten_million_samples() {
    let (budget, second) = (Budget::new(1 << 26), vec![0; 12_000 * 4 * CHANNELS]);
    let mut stream = Stream::new(&open_within("strided_fixed.tflite", &budget), &pulses(1200)).unwrap();
    let mut used = (0..840).map(|_| {
        stream.push(&second).unwrap();
        assert!(read(&mut stream).len() > 990);
        budget.used()
    });
    let settled = used.by_ref().take(5).max();
    assert!(used.max() <= settled);
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_pulse_and_any_pushes_give_the_results_of_one_run(
        (network, stride) in prop::sample::select(&NETWORKS),
        form in prop::sample::select(&[".pb", "_open.tflite"]),
        (strides_in_pulse, strides_in_signal) in (1..40usize, 18..90usize),
        pieces in prop::collection::vec((1..50usize).prop_map(|frames| frames * CHANNELS), 1..5),
    ) {
        let model = format!("{network}{form}");
        let signal: Vec<f32> = floats("signal").into_iter().cycle().take(strides_in_signal * stride * CHANNELS).collect();
        let mut stream = stream(&model, strides_in_pulse * stride);
        let found = play(&mut stream, &signal, &pieces);
        assert_close(&values(&found), &whole(&model, &signal), 1e-4, &model);
        stream.reset().unwrap();
        prop_assert_eq!(play(&mut stream, &signal, &[usize::MAX]), found);
    }
}
