//! The examples as tools: many photos, folders, JSON and pictures.

use std::fs;

use serde_json::{Value, json};

use crate::host::{Host, Outcome, hosts, model};

fn lines(outcome: &Outcome) -> Vec<Value> {
    str::from_utf8(&outcome.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn with_album(host: Host) -> Host {
    fs::create_dir_all(host.folder.join("album/2024")).unwrap();
    for name in ["album/b.PNG", "album/2024/a.webp", "album/.hidden.png"] {
        host.write(name, model("flag.png"));
    }
    host.write("album/notes.txt", "no photo");
    host
}

#[test]
fn a_bad_photo_is_reported_and_the_rest_go_on() {
    for host in hosts().map(with_album) {
        host.write("album/a.jpg", "no photo");
        host.write("labels.txt", "cat\ndog\nowl\n");
        let outcome = host.example("detect /models/detector_tf2.tflite album lost.jpg labels.txt --json --output out");
        outcome.assert_fails("album/a.jpg: this is not a JPEG");
        outcome.assert_fails("2 of 4 photos failed");
        let lines = lines(&outcome);
        let photos: Vec<_> = lines.iter().map(|line| &line["photo"]).collect();
        assert_eq!(photos, ["album/2024/a.webp", "album/a.jpg", "album/b.PNG", "lost.jpg"]);
        assert_eq!(
            lines[2]["objects"][0],
            json!({ "label": "cat", "class": 0, "score": 0.875, "box": [8.0, 8.0, 24.0, 16.0] })
        );
        assert!(lines[1]["error"].is_string() && lines[3]["error"].is_string());
        assert!(
            host.read("out/b.PNG").starts_with(b"\x89PNG") && host.read("out/2024/a.webp.jpg").starts_with(b"\xff\xd8")
        );
    }
}

#[test]
fn lines_name_their_photo_and_a_fault_of_the_model_ends_the_run() {
    let host = with_album(hosts().next().unwrap());
    host.write("no\x1bextension", model("flag.png"));
    let outcome = host.example("classify /models/colors.tflite album/b.PNG no\x1bextension --top 1");
    let starts: Vec<_> = outcome.text().lines().map(|line| line.rsplit_once('\t').unwrap().0).collect();
    assert_eq!(starts, ["album/b.PNG\tgreen", "no\\u{1b}extension\tgreen"]);
    let outcome = host.example("segment /models/segmenter.tflite album --range -1,1 --json");
    assert_eq!(lines(&outcome)[1]["classes"][0], json!({ "label": null, "class": 1, "share": 0.625 }));

    let outcome = host.example("segment /models/segmenter.tflite album");
    outcome.assert_fails("range");
    assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.stderr);
    host.example("classify /models/colors.tflite").assert_fails("name a photo");
    host.example("classify /models/colors.tflite /models/scaler").assert_fails("no photos in /models/scaler");
}

#[test]
fn pictures_overwrite_no_photo_and_are_not_taken_for_photos() {
    let host = with_album(hosts().next().unwrap());
    host.example("classify /models/colors.tflite album --output ./album/").assert_fails("would overwrite");
    host.example("classify /models/colors.tflite album album --output out").assert_fails("would overwrite");
    assert_eq!(host.read("album/b.PNG"), model("flag.png"));
    for _ in 0..2 {
        assert_eq!(lines(&host.example("classify /models/colors.tflite album --json --output album/out")).len(), 2);
    }
}

/// The guests' tests compare the points with MediaPipe's.
#[test]
fn landmarks_prints_and_draws_each_subject() {
    let (assets, host) = (xtask::vision::assets().unwrap(), hosts().next().unwrap());
    for name in ["face.task", "face_detector.tflite", "face_landmarks_detector.tflite", "grace_hopper.jpg"] {
        fs::copy(assets.join(name), host.folder.join(name)).unwrap();
    }
    let found = lines(&host.example("landmarks face.task grace_hopper.jpg /models/flag.png --json --output out"));
    let [face] = &found[0]["subjects"].as_array().unwrap()[..] else { panic!("{found:?}") };
    let points = face["points"].as_array().unwrap();
    assert!(points.len() == 468 && points.iter().all(|point| point.as_array().unwrap().len() == 3));
    assert!(face.get("gesture").is_none() && found[1]["subjects"] == json!([]));
    assert!(host.read("out/grace_hopper.jpg").starts_with(b"\xff\xd8"));

    let text = host.example("landmarks face.task grace_hopper.jpg").text().to_owned();
    assert!(text.starts_with("face 0\t1.000\t"), "{text}");
    let apart = "landmarks face_landmarks_detector.tflite grace_hopper.jpg";
    assert_eq!(host.example(&format!("{apart} --detector face_detector.tflite")).text(), text);
    host.example(apart).assert_fails("give its detector too");

    // As a file manager packs a bundle again: compressed, and in a folder.
    let pack = "mkdir folder; cp *.tflite folder; python3 -m zipfile -c again.task folder";
    Outcome::of(std::process::Command::new("sh").args(["-ec", pack]).current_dir(&host.folder)).text();
    assert_eq!(host.example("landmarks again.task grace_hopper.jpg").text(), text);
}
