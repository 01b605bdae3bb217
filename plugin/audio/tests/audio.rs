//! The files that `fixtures/generate.py` writes with libsndfile, against the chord that they hold, and log-mel frames
//! against those of Hugging Face's Whisper.

use std::f64::consts::TAU;

use wasmedge_tract_audio::{Error, decode, find_pause, from_samples, log_mel};

/// Each with the most that its encoding may differ from the chord, as a root mean square.
const FILES: [(&str, f32); 8] = [
    ("stereo.wav", 1e-4),
    ("bytes.wav", 1e-2),
    ("wide.wav", 1e-4),
    ("float.wav", 1e-6),
    ("telephone.wav", 1e-2),
    ("stereo.flac", 1e-4),
    ("stereo.mp3", 2e-2),
    ("stereo.ogg", 2e-2),
];

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn read(file: &[u8]) -> Result<Vec<f32>, Error> {
    decode(file, 16_000, &mut |_| Ok(()))
}

fn tone(hertz: f64, rate: u32, len: usize) -> impl Iterator<Item = f32> {
    (0..len).map(move |at| (TAU * hertz * at as f64 / f64::from(rate)).sin() as f32)
}

fn resampled(samples: impl Iterator<Item = f32>, from: u32, to: u32) -> Result<Vec<f32>, Error> {
    from_samples(&samples.flat_map(f32::to_le_bytes).collect::<Vec<_>>(), 1, from, to, &mut |_| Ok(()))
}

/// Away from the ends, where a sound that starts at once rings.
fn distance(actual: &[f32], expected: impl Iterator<Item = f32>) -> f32 {
    let (edge, len) = (actual.len() / 4, actual.len() / 2);
    (actual.iter().zip(expected).skip(edge).take(len).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / len as f32).sqrt()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, mention: &str) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(message.contains(mention), "{mention:?} is not in {message:?}");
}

#[test]
fn every_format_gives_the_mean_of_its_channels_at_the_rate_and_on_time() {
    for (name, tolerance) in FILES {
        let samples = read(&fixture(name)).unwrap();
        let chord = tone(440.0, 16_000, 3200).zip(tone(1000.0, 16_000, 3200)).map(|(left, right)| 0.4 * (left + right));
        let distance = distance(&samples, chord);
        assert!(samples.len() == 3200 && distance <= tolerance, "{name}: {} samples, {distance} away", samples.len());
    }
}

#[test]
fn resampling_keeps_what_the_new_rate_holds_and_drops_the_rest() {
    for (from, to) in [(44_100, 16_000), (48_000, 16_000), (22_051, 16_000), (8000, 44_100), (192_000, 8000)] {
        let (len, nyquist) = (8 * from as usize + 1, f64::from(from.min(to)) / 2.0);
        let kept = resampled(tone(0.9 * nyquist, from, len), from, to).unwrap();
        assert_eq!(kept.len(), (len * to as usize).div_ceil(from as usize));
        let error = distance(&kept, tone(0.9 * nyquist, to, kept.len()));
        assert!(error < 1e-4, "{from} to {to}: {error}");
        if from > to {
            let dropped = resampled(tone(1.02 * nyquist, from, len), from, to).unwrap();
            assert!(distance(&dropped, std::iter::repeat(0.0)) < 1e-4, "{from} to {to}");
        }
    }
    assert_eq!([0, 1].map(|len| resampled(tone(1.0, 44_100, len), 44_100, 16_000).unwrap().len()), [0, 1]);
}

#[test]
fn log_mel_frames_are_whispers() {
    let sweep = read(&fixture("sweep.flac")).unwrap();
    for (bands, len) in [(80, 16_000), (128, 8000)] {
        let (actual, expected) =
            (log_mel(&sweep[..len], bands, 100, &mut |_| Ok(())).unwrap(), fixture(&format!("sweep_{bands}.f32")));
        assert_eq!(4 * actual.len(), expected.len());
        for (at, (actual, &expected)) in actual.iter().zip(expected.as_chunks().0).enumerate() {
            assert!((actual - f32::from_le_bytes(expected)).abs() < 2e-4, "value {at} of {bands} bands is {actual}");
        }
    }
}

#[test]
fn a_wav_file_whose_length_was_never_filled_in_is_read_to_its_end() {
    let (whole, expected) = (fixture("stereo.wav"), read(&fixture("stereo.wav")).unwrap());
    let data = whole.windows(4).position(|tag| tag == b"data").unwrap();
    for [riff_len, data_len] in [[u32::MAX; 2], [0x7fff_f024, 0x7fff_f000], [0; 2], [36, 0]] {
        let mut file = whole.clone();
        file[4..8].copy_from_slice(&riff_len.to_le_bytes());
        file[data + 4..data + 8].copy_from_slice(&data_len.to_le_bytes());
        assert!(read(&file).unwrap() == expected, "{riff_len} and {data_len}");
    }
}

#[test]
fn tags_before_the_sound_change_nothing() {
    let tag = [&b"ID3\x03\0\0\0\0\0\x20"[..], b"TIT2\0\0\0\x03\0\0\0Hi", &[0; 19]].concat();
    for name in ["stereo.mp3", "stereo.flac"] {
        assert!(read(&[&tag[..], &fixture(name)].concat()).unwrap() == read(&fixture(name)).unwrap(), "{name}");
    }
}

#[test]
fn files_that_were_joined_are_read_to_the_end() {
    for name in ["stereo.mp3", "stereo.ogg"] {
        let len = read(&fixture(name).repeat(5)).unwrap().len();
        assert!((14_500..20_000).contains(&len), "{name} five times over has {len} samples");
    }
}

#[test]
fn a_file_that_is_cut_short_or_has_a_hole_is_not_taken_for_a_whole_one() {
    let flac = fixture("sweep.flac");
    assert_refused(read(&flac[..flac.len() / 2]), "of the 1.0 s");
    assert_refused(read(&[&flac[..flac.len() / 3], &flac[flac.len() / 2..]].concat()), "of the 1.0 s");
}

#[test]
fn other_files_and_impossible_samples_are_refused_for_what_they_are() {
    assert_refused(read(&fixture("opus.ogg")), "Ogg Opus");
    assert_refused(read(b"\0\0\0\x20ftypM4A "), "M4A");
    assert_refused(read(b""), "empty");
    assert_refused(read(b"\xff\xd8\xff\xe0"), "no known kind");
    assert_refused(read(&fixture("stereo.wav")[..44]), "no samples");
    assert_refused(resampled([f32::NAN].into_iter(), 16_000, 16_000), "NaN");
    assert_refused(resampled([0.0].into_iter(), 16, 16_000), "16 Hz");
    assert_refused(from_samples(&[0; 12], 2, 8000, 8000, &mut |_| Ok(())), "whole frames");
}

#[test]
fn a_permit_that_is_refused_stops_the_work() {
    let (mut asked, mut steps) = (0, 0);
    decode(&fixture("sweep.flac"), 48_000, &mut |bytes| Ok((asked, steps) = (asked + bytes, steps + 1))).unwrap();
    assert!(asked >= 4 * 48_000 && steps > 16);
    let mut permit = |_| {
        if {
            steps -= 1;
            steps
        } > 1
        {
            Ok(())
        } else {
            Err(Error::Limit("enough".into()))
        }
    };
    assert_refused(decode(&fixture("sweep.flac"), 48_000, &mut permit), "enough");
}

#[test]
fn the_pause_is_found_among_the_sounds() {
    let mut samples: Vec<f32> = tone(300.0, 16_000, 48_000).collect();
    samples[8000..8800].fill(0.0);
    samples[30_400..33_600].iter_mut().for_each(|sample| *sample *= 0.1);
    assert_eq!(find_pause(&samples, 16_000), 32_000);
    assert_eq!(find_pause(&samples[..100], 16_000), 100);
}

#[test]
fn a_damaged_file_never_panics() {
    let (mut state, mut readable) = (1u64, 0);
    let mut random = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    for (name, _) in FILES {
        for round in 0..100 {
            let mut file = fixture(name);
            let at = random(if round % 2 == 0 { 64 } else { file.len() });
            file[at] = random(256) as u8;
            readable += usize::from(read(&file).is_ok());
        }
    }
    assert!(readable > 100, "only {readable} files got as far as being decoded");
}
