//! Classifying recordings.

use wasmedge_tract_guest::sound::{Sound, SoundClassifier, SoundClassifierOptions, Window};
use wasmedge_tract_guest::streaming::AudioFeatures;
use wasmedge_tract_guest::{ErrorKind, Result};

use super::assert_fails;
use super::streaming::{FIXTURES, assert_close, floats};

fn windows(classifier: &mut SoundClassifier, sound: &Sound, k: usize) -> Result<Vec<Window>> {
    classifier.classify(sound, k).collect()
}

#[test]
fn the_metadata_gives_the_rate_and_the_labels_and_the_last_window_is_padded() -> Result<()> {
    let mut classifier = SoundClassifier::open(guest_tests::path("levels.tflite"))?;
    assert_eq!(classifier.rate(), 8000);
    let ramp = Vec::from_iter((0..20_100).map(|at| at as f32 / 32_768.0));
    let sound = Sound::from_samples(&ramp, 1, 8000, 8000)?;
    // One that is left half read does not reach into the next.
    classifier.classify(&sound, 1).next().unwrap()?;
    let found = windows(&mut classifier, &sound, 2)?;
    assert_eq!(found.len(), 51);
    for (window, start) in found.iter().zip((0..).step_by(400)) {
        let samples = start..ramp.len().min(start + 400);
        let expected = [ramp[samples.end - 1], ramp[samples.clone()].iter().sum::<f32>() / 400.0];
        assert_eq!(window.samples, samples);
        assert!(window.classes.iter().map(ToString::to_string).eq(["highest", "mean"]));
        assert_close(&Vec::from_iter(window.classes.iter().map(|class| class.score)), &expected, 1e-5);
    }
    assert_eq!(windows(&mut classifier, &sound, 0)?[0].classes, []);
    assert_eq!(windows(&mut classifier, &Sound::from_samples(&[], 1, 8000, 8000)?, 1)?, []);
    Ok(())
}

#[test]
fn a_keyword_spotter_gets_its_features_and_gives_litert_s_scores_best_first() -> Result<()> {
    let features = AudioFeatures::mfcc(16_000, 10).window(480).hop(320).frequencies(20.0, 4000.0);
    let options = SoundClassifierOptions::new().features(features).hop(2);
    let mut classifier = options.open(format!("{FIXTURES}/keywords.tflite"))?;
    let found = windows(&mut classifier, &Sound::open(format!("{FIXTURES}/chirp.wav"), 16_000)?, usize::MAX)?;
    let expected = floats("keywords.tflite");
    assert_eq!(found.len() * 3, expected.len());
    for (Window { mut classes, .. }, expected) in found.into_iter().zip(expected.chunks(3)) {
        assert!(classes.is_sorted_by(|a, b| a.score >= b.score));
        classes.sort_by_key(|class| class.index);
        assert_close(&Vec::from_iter(classes.iter().map(|class| class.score)), expected, 3.5 / 256.0);
    }
    Ok(())
}

#[test]
fn what_is_missing_or_at_odds_is_named() -> Result<()> {
    let (levels, options) = (guest_tests::path("levels.tflite"), SoundClassifierOptions::new);
    assert_fails(SoundClassifier::open(guest_tests::path("affine.tflite")), ErrorKind::InvalidArgument, "its rate");
    assert_fails(options().rate(8000).open(format!("{FIXTURES}/identity.pb")), ErrorKind::Unsupported, "fixed length");
    let sound = Sound::from_samples(&[0.0; 500], 1, 16_000, 16_000)?;
    let mut outcomes = Vec::from_iter(SoundClassifier::open(&levels)?.classify(&sound, 1));
    assert_eq!(outcomes.len(), 1);
    assert_fails(outcomes.remove(0), ErrorKind::InvalidArgument, "8000 Hz, not 16000");
    let mut mislabelled = options().rate(16_000).labels(["one"].into_iter().collect()).open(&levels)?;
    assert_fails(windows(&mut mislabelled, &sound, 1), ErrorKind::WrongSize, "1 labels");
    Ok(())
}
