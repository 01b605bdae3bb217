//! The names of tensors and files, in what the examples print.

use serde_json::Value;

use crate::host::{Outcome, hosts, model};

/// As long as `scores`, whose place it takes: a new line, an escape, and a C1 control sequence introducer.
const CONTROLS: &str = "y\n\x1b\u{9b}y";
/// A change of direction, and a line separator.
const MARKS: &str = "\u{202e}\u{2028}";

/// `colors.tflite`, with another name for its output.
fn renamed(name: &str) -> Vec<u8> {
    let (mut file, old) = (model("colors.tflite"), b"\x06\0\0\0scores");
    let at = file.windows(old.len()).position(|bytes| bytes == old).unwrap();
    file[at + 4..at + old.len()].copy_from_slice(name.as_bytes());
    file
}

#[test]
fn a_name_from_a_model_stays_text() {
    for host in hosts() {
        host.write("labels.txt", "too\nfew\n");
        for (name, escaped) in [(CONTROLS, r"y\n\u{1b}\u{9b}y"), (MARKS, r"\u{202e}\u{2028}"), ("नि", "नि")] {
            host.write("model", renamed(name));
            host.example("classify model /models/flag.png labels.txt").assert_fails(&format!("`{escaped}` has 3"));
            assert!(host.example("inspect model").text().contains(&format!("\n  {escaped}: uint8[1, 3]")));

            let json = host.example("inspect model --json");
            assert_eq!(serde_json::from_str::<Value>(json.text()).unwrap()["outputs"][0]["name"], name);
            assert_eq!(json.text().is_ascii(), name != escaped, "{}", json.text());
        }
    }
}

#[test]
fn a_file_that_the_guest_cannot_see_is_explained() {
    for host in hosts() {
        host.write("model", model("colors.tflite"));
        let inspect = xtask::paths::examples().join("inspect.wasm");
        let absolute = host.folder.join("model");
        for folders in [&[][..], &["--dir", "/elsewhere:."], &["--dir", ".:."]] {
            for path in ["missing", "../model", "missing/saved_model.pb", absolute.to_str().unwrap()] {
                Outcome::of(host.command().args(folders).arg(&inspect).arg(path)).assert_fails("--dir");
            }
        }
        Outcome::of(host.command().arg(&inspect).arg("a\x1b[2J\nb")).assert_fails(r"a\u{1b}[2J\nb: ");
    }
}
