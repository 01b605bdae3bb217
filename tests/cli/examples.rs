use std::fs;

use serde_json::{Value, json};
use xtask::assets::{FACE_DETECTOR, PORTRAIT, SELFIE_SEGMENTER};

use crate::host::{Host, hosts};

const PNG: &[u8] = b"\x89PNG";
const JPEG: &[u8] = b"\xff\xd8\xff";

fn with_portrait(host: Host, model: &xtask::assets::Asset) -> Host {
    fs::copy(model.fetch().unwrap(), host.folder.join("model")).unwrap();
    fs::copy(PORTRAIT.fetch().unwrap(), host.folder.join("portrait")).unwrap();
    host
}

fn numbers(line: &str) -> Vec<f32> {
    line.split(|c: char| !c.is_ascii_digit() && c != '.').filter_map(|number| number.parse().ok()).collect()
}

#[test]
fn each_explains_itself_and_fails_clearly_on_a_wrong_file() {
    for host in hosts() {
        assert!(host.example("landmarks --help").text().starts_with("Usage:"));
        host.example("landmarks missing.task /models/flag.png").assert_fails("missing.task");
        for name in ["classify", "detect", "faces", "frames", "inspect", "mtcnn", "segment"] {
            assert!(host.example(&format!("{name} --help")).text().starts_with("Usage:"), "{name}");
            host.example(name).assert_fails("model");
            let run = |model: &str, photo: &str| {
                host.example(&format!("{name} /models/{model} {}", if name == "inspect" { "" } else { photo }))
            };
            run("missing.tflite", "/models/flag.png").assert_fails("missing.tflite");
            run("flag.png", "/models/flag.png").assert_fails("it is an image");
            if name != "inspect" {
                run("colors.tflite", "missing.jpg").assert_fails("missing.jpg");
            }
        }
    }
}

#[test]
fn classify_prints_the_best_classes_with_packed_or_given_labels() {
    for host in hosts() {
        let classify = |args: &str| host.example(&format!("classify /models/colors.tflite /models/flag.png {args}"));
        let names = |args| {
            classify(args).text().lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(names(""), "green blue red");
        host.write("labels.txt", "\u{feff}0 rot\r\n1 grün\r\n2 blau\r\n");
        assert_eq!(names("labels.txt --top 2"), "grün blau");
        host.write("labels.txt", "green\nblue\n");
        classify("labels.txt").assert_fails("there are 2 labels, but `scores` has 3 classes");
    }
}

#[test]
fn a_label_cannot_add_a_line_or_a_column_or_drive_the_terminal() {
    let host = hosts().next().unwrap();
    host.write("labels.json", r#"["a\tb\nc\u001b[2J", "a\tb\nc\u001b[2J", "a\tb\nc\u001b[2J"]"#);
    for command in [
        "classify /models/colors.tflite",
        "detect /models/detector_tf1.tflite",
        "segment --range 0,1 /models/segmenter.tflite",
    ] {
        let outcome = host.example(&format!("{command} /models/flag.png labels.json"));
        let names: Vec<_> = outcome.text().lines().map(|line| line.split('\t').next().unwrap()).collect();
        assert!(names.len() > 1 && names.iter().all(|&name| name == r"a\tb\nc\u{1b}[2J"), "{command}: {names:?}");
    }
}

#[test]
fn labels_draw_on_the_memory_limit() {
    let host = hosts().next().unwrap().with("WASMEDGE_TRACT_MAX_MEMORY_BYTES", "4M");
    host.write("labels.txt", "1 a\n1000000 b");
    host.example("classify /models/colors.tflite /models/flag.png labels.txt").assert_fails("memory limit");
}

#[test]
fn detect_prints_and_draws_boxes_in_the_photos_pixels() {
    for host in hosts() {
        host.write("labels.txt", "cat\ndog\nowl\n");
        let detect = |args: &str| host.example(&format!("detect /models/detector_tf2.tflite /models/flag.png {args}"));
        assert_eq!(
            detect("labels.txt --output out.png").text(),
            "cat\t0.875\t24x16 at 8,8\nowl\t0.750\t32x16 at 32,0\n"
        );
        assert!(host.read("out.png").starts_with(PNG));
        assert_eq!(detect("--threshold 0.8").text(), "class 0\t0.875\t24x16 at 8,8\n");
        detect("--output out.tiff").assert_fails("must end in .jpg or .png");
        host.example("detect /models/colors.tflite /models/flag.png").assert_fails("not a detector's");
    }
}

#[test]
fn segment_prints_each_class_share_and_will_not_guess_a_range() {
    for host in hosts() {
        let segment = |args: &str| host.example(&format!("segment /models/segmenter.tflite /models/flag.png {args}"));
        assert_eq!(segment("--range -1,1 --output out.png").text(), "class 1\t62.5%\nclass 2\t25.0%\nclass 0\t12.5%\n");
        assert!(host.read("out.png").starts_with(PNG));
        segment("").assert_fails("range");
    }
}

/// The expected figures here and below are LiteRT's, on the photo as Pillow resizes it.
#[test]
fn segment_finds_the_person_in_a_portrait() {
    for host in hosts().map(|host| with_portrait(host, &SELFIE_SEGMENTER)) {
        let outcome = host.example("segment model portrait");
        let selfie = outcome.text().lines().find(|line| line.starts_with("selfie")).unwrap();
        assert!((numbers(selfie)[0] - 57.8).abs() < 0.5, "{selfie}");
    }
}

#[test]
fn faces_finds_the_one_face_in_a_portrait() {
    for host in hosts().map(|host| with_portrait(host, &FACE_DETECTOR)) {
        let outcome = host.example("faces model portrait --output out.jpg");
        let ["1 face in the photo", face] = outcome.text().lines().collect::<Vec<_>>()[..] else {
            panic!("{}", outcome.text())
        };
        let expected = [0.943, 196.4, 196.0, 169.2, 146.1];
        let errors: Vec<_> = numbers(face).iter().zip(expected).map(|(got, expected)| (got - expected).abs()).collect();
        assert!(errors.len() == 5 && errors[0] < 0.02 && errors.iter().all(|&error| error < 3.0), "{face}");
        assert!(host.read("out.jpg").starts_with(JPEG));
        assert_eq!(host.example("faces model /models/flag.png").text(), "0 faces in the photo\n");
    }
}

#[test]
fn mtcnn_feeds_the_whole_photo_as_bgr() {
    for host in hosts() {
        let outcome = host.example("mtcnn /models/mtcnn_interface.pb /models/flag.png --output out.png");
        assert_eq!(outcome.text(), "1 face in the photo\nface\t0.250\t32x16 at 0,0\n");
        assert!(host.read("out.png").starts_with(PNG));
    }
}

#[test]
fn frames_gives_each_frame_its_own_result() {
    for host in hosts().map(|host| with_portrait(host, &FACE_DETECTOR)) {
        let best =
            |frame: &str| host.example(&format!("classify /models/colors.tflite {frame} --top 1")).text().to_owned();
        let frames = ["/models/flag.png", "portrait", "/models/flag.png"];
        let expected: String = frames.iter().map(|frame| format!("{frame}\t{}", best(frame))).collect();
        assert_ne!(best(frames[0]), best(frames[1]));
        assert_eq!(host.example(&format!("frames /models/colors.tflite {}", frames.join(" "))).text(), expected);
    }
}

#[test]
fn inspect_describes_a_model_and_says_whether_it_runs() {
    for host in hosts() {
        let outcome = host.example("inspect /models/colors.tflite");
        for line in ["  picture: uint8[1, 8, 8, 3], scale 0.003921569, zero point 0", "     1 MEAN", "It runs here."] {
            assert!(outcome.text().lines().any(|printed| printed == line), "{line:?} is not in:\n{}", outcome.text());
        }
        let inspect = |name| {
            serde_json::from_str::<Value>(host.example(&format!("inspect /models/{name} --json")).text()).unwrap()
        };
        let (unsupported, scaler) = (inspect("unsupported.tflite"), inspect("scaler"));
        assert_eq!((&unsupported["runs"], &unsupported["inputs"][0]["shape"]), (&json!(false), &json!([2, 2])));
        assert!(unsupported["unsupported"][0].as_str().unwrap().contains("MatrixDeterminant"));
        assert_eq!((&scaler["runs"], &scaler["inputs"][0]["shape"]), (&json!(true), &json!([null, 3])));
        assert!(scaler["signatures"]["serving_default"]["inputs"]["values"].is_string());
    }
}

#[test]
fn inspect_lists_every_signature_and_describes_any() {
    for host in hosts() {
        for name in ["ledger.tflite", "ledger"] {
            let inspect = |args: &str| host.example(&format!("inspect /models/{name} {args}"));
            for line in ["This describes signature serving_default;", "Signature add:", "Signature serving_default:"] {
                assert!(inspect("").text().contains(line), "{line:?} is not in:\n{}", inspect("").text());
            }
            for (args, key, len) in [("--json", "serving_default", 3), ("--json --signature add", "add", 1)] {
                let model: Value = serde_json::from_str(inspect(args).text()).unwrap();
                assert_eq!((&model["signature"], &model["inputs"][0]["shape"]), (&json!(key), &json!([len])));
            }
            inspect("--signature subtract").assert_fails("no signature named \"subtract\"");
        }
    }
}
