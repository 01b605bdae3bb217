//! `tests/models/echo.py` describes the model.

use wasmedge_tract_engine::{Budget, Config, Engine, ErrorKind, Format, Metadata};

const ECHO: &[u8] = include_bytes!("../../../tests/models/echo.tflite");

fn with_metadata<T>(file: &[u8], ask: impl FnOnce(Metadata) -> T) -> Option<T> {
    let engine = Engine::new(Config { threads: 1, ..Config::default() });
    let model = engine.load(file, Format::TensorFlowLite, &Budget::new(1 << 24)).ok()?;
    Metadata::of(&model).ok().map(ask)
}

#[test]
fn normalisation_is_given_for_each_channel() {
    let found = with_metadata(ECHO, |metadata| [0, 1, 2, 99].map(|input| metadata.normalization(input).unwrap()));
    assert_eq!(
        found.unwrap(),
        [Some(([127.5; 3], [127.5; 3])), None, Some(([0.0, 10.0, 20.0], [1.0, 2.0, 4.0])), None]
    );
}

#[test]
fn english_labels_come_before_the_first_listed() {
    let found = with_metadata(ECHO, |metadata| [0, 1, 3].map(|output| metadata.labels(output).unwrap()));
    assert_eq!(found.unwrap(), [Some("cat\ndog".into()), Some("/m/01\n/m/02".into()), None]);
}

#[test]
fn a_missing_file_is_named() {
    let error = with_metadata(ECHO, |metadata| metadata.labels(2).unwrap_err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::BadModel);
    assert_eq!(error.to_string(), "the model's packed file \"lost.txt\": it is missing");
}

#[test]
fn damage_anywhere_gives_an_error_or_labels_that_were_packed() {
    for (at, byte) in (0..ECHO.len()).flat_map(|at| [0, 0x7F, 0xFF].map(|byte| (at, byte))) {
        let mut file = ECHO.to_vec();
        file[at] = byte;
        if let Some((_, Ok(Some(labels)))) =
            with_metadata(&file, |metadata| (metadata.normalization(2), metadata.labels(0)))
        {
            assert!(
                ["cat\ndog", "Katze\nHund", "/m/01\n/m/02"].iter().any(|packed| packed.as_bytes() == labels),
                "{byte} at {at}: {labels:?}"
            );
        }
    }
}

/// `tests/vision/models.py` makes the model.
#[test]
fn damage_to_a_detectors_anchors_gives_an_error_or_no_more_than_the_file_holds() {
    let intact = include_bytes!("../../../tests/vision/recorded/described.tflite");
    let anchors =
        |file: &[u8]| with_metadata(file, |metadata| Some(metadata.detector().ok()??.anchors.len())).flatten();
    assert_eq!(anchors(intact), Some(30));
    for at in 0..intact.len() {
        let mut file = intact.to_vec();
        file[at] ^= 0xFF;
        assert!(anchors(&file).is_none_or(|count| count < file.len() / 4), "at {at}");
    }
}
