//! The `batch` example, which shares a folder of photos among guests.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::host::{Host, hosts, model};

const BATCH: &str = "batch /models/colors.tflite photos results";

/// Two folders of ten photos each.
fn with_photos(host: Host) -> Host {
    for number in 0..20 {
        fs::create_dir_all(host.folder.join(format!("photos/{}", number % 2))).unwrap();
        host.write(&format!("photos/{}/é{number}.png", number % 2), model("flag.png"));
    }
    host
}

/// Every file in the two folders of results, hidden or not, by the path of its photo.
fn results(host: &Host) -> BTreeMap<String, String> {
    let files = ["0", "1"].into_iter().flat_map(|folder| fs::read_dir(host.folder.join("results").join(folder)));
    let named = files.flatten().map(|file| file.unwrap().path()).map(|file| {
        let name = file.strip_prefix(host.folder.join("results")).unwrap().with_extension("");
        (format!("photos/{}", name.display()), fs::read_to_string(file).unwrap())
    });
    named.collect()
}

fn printed(host: &Host, tool: &str) -> BTreeMap<String, String> {
    let photo = |line| serde_json::from_str::<Value>(line).unwrap()["photo"].as_str().unwrap().to_owned();
    let outcome = host.example(&format!("{tool} photos --json"));
    outcome.text().lines().map(|line| (photo(line), format!("{line}\n"))).collect()
}

#[test]
fn shards_give_each_photo_the_tools_result_once() {
    for host in hosts().map(with_photos) {
        for index in 0..3 {
            let before = results(&host).len();
            let outcome = host.example(&format!("{BATCH} --shard {index}/3"));
            let written = results(&host).len() - before;
            assert!(written > 0);
            assert_eq!(outcome.text(), format!("{written} written, 0 done before, 0 failed\n"));
        }
        assert_eq!((results(&host).len(), results(&host)), (20, printed(&host, "classify /models/colors.tflite")));

        fs::remove_file(host.folder.join("results/0/é0.png.json")).unwrap();
        host.write("results/1/é1.png.json", "kept");
        assert_eq!(host.example(BATCH).text(), "1 written, 19 done before, 0 failed\n");
        assert_eq!(host.read("results/1/é1.png.json"), b"kept");
    }
}

#[test]
fn it_detects_too() {
    let host = with_photos(hosts().next().unwrap());
    host.example("batch /models/detector_tf2.tflite photos results --detect --threshold 0.8 --range 0,1").text();
    assert_eq!(results(&host), printed(&host, "detect /models/detector_tf2.tflite --threshold 0.8 --range 0,1"));
}

#[test]
fn every_failure_is_a_trap() {
    for host in hosts().map(with_photos) {
        host.write("photos/0/damaged.jpg", "no photo");
        host.write("file", "");
        for (command, mention) in [
            (BATCH, "photos/0/damaged.jpg"),
            (&format!("{BATCH} --shard 4/4"), "4/4"),
            (&format!("{BATCH} --sharp"), "--sharp"),
            ("batch missing.tflite photos results", "missing.tflite"),
            ("batch /models/colors.tflite results results", "no photos in results"),
            ("batch /models/colors.tflite photos file", "cannot write file/"),
        ] {
            let outcome = host.example(command);
            let log = String::from_utf8_lossy(&outcome.stdout) + &*outcome.stderr;
            assert!(outcome.status != Some(0) && log.contains(mention) && log.contains("unreachable"), "{log}");
        }
        assert_eq!(results(&host).len(), 20);
        assert!(host.example("batch --help").text().starts_with("Usage:"));
    }
}
