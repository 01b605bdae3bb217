//! Images, under crun and its WasmEdge handler.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use xtask::image::Image;
use xtask::process::{read, run};
use xtask::{containers, paths};

use crate::host::{Host, Outcome, blank_webp, hosts, model, models};

const TAG: &str = "localhost/test:1";

fn json_in(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

/// Runs the unpacked image with these limits. It has the host's `photos` and `results`.
fn crun(host: &Host, arguments: &str, resources: Value) -> Outcome {
    let mut config = json_in(&host.folder.join("bundle/config.json"));
    config["root"]["path"] = "/work/bundle/rootfs".into();
    config["process"]["terminal"] = false.into();
    config["process"]["env"].as_array_mut().unwrap().push("WASMEDGE_TRACT_LOG=info".into());
    config["process"]["args"].as_array_mut().unwrap().extend(arguments.split_whitespace().map(Value::from));
    config["linux"]["resources"] = resources;
    for folder in ["photos", "results"] {
        let mount =
            json!({ "destination": format!("/{folder}"), "source": format!("/work/{folder}"), "options": ["bind"] });
        config["mounts"].as_array_mut().unwrap().push(mount);
    }
    host.write("config.json", config.to_string());
    Outcome::of(containers::crun(&host.folder).unwrap().args(["run", "--bundle", "/work", "guest"]))
}

#[test]
fn a_guests_image_runs_under_crun_within_its_limits() {
    if let Some(obstacle) = containers::obstacle() {
        // The test harness would hide what `eprintln!` writes.
        return writeln!(io::stderr(), "SKIPPED: no guest ran under crun, because {obstacle}").unwrap();
    }
    let host = hosts().next().unwrap();
    let mut image = Image::guest(&paths::examples().join("batch.wasm"), &[&models().join("colors.tflite")]).unwrap();
    image.arguments = ["/models/colors.tflite", "/photos", "/results"].map(String::from).into();
    image.write(TAG, &host.folder.join("image.tar")).unwrap();
    ["layout", "photos", "results"].iter().for_each(|folder| fs::create_dir(host.folder.join(folder)).unwrap());
    run(Command::new("tar").current_dir(&host.folder).args(["-xf", "image.tar", "-C", "layout"])).unwrap();
    let mut umoci = containers::umoci().unwrap();
    read(umoci.current_dir(&host.folder).args(["unpack", &format!("--image=layout:{TAG}"), "bundle"])).unwrap();

    let index = json_in(&host.folder.join("layout/index.json"));
    let blob = index["manifests"][0]["digest"].as_str().unwrap().replace(':', "/");
    let manifest = json_in(&host.folder.join("layout/blobs").join(blob));
    assert_eq!(manifest["annotations"]["module.wasm.image/variant"], "compat-smart");

    host.write("photos/flag.png", model("flag.png"));
    host.write("photos/blank.webp", blank_webp(8000));
    let limits = json!({ "memory": { "limit": 256 << 20 }, "cpu": { "quota": 100_000, "period": 100_000 } });
    let limited = crun(&host, "", limits);
    limited.assert_fails("not enough memory to decode the 8000x8000 WebP image");
    assert!(limited.stderr.contains("up to 1 threads"), "{}", limited.stderr);
    let expected = host.example("classify /models/colors.tflite /photos/flag.png --json");
    assert_eq!(String::from_utf8(host.read("results/flag.png.json")).unwrap(), expected.text());

    assert_eq!(crun(&host, "", json!({})).text(), "1 written, 1 done before, 0 failed\n");
    crun(&host, "--shard 1/1", json!({})).assert_fails("1/1");
}

#[test]
fn an_image_is_refused_for_what_would_not_work() {
    let host = hosts().next().unwrap();
    let (guest, colors) = (paths::examples().join("batch.wasm"), models().join("colors.tflite"));
    let pack = |guest, files: &[&Path], tag| Image::guest(guest, files)?.write(tag, &host.folder.join("image.tar"));
    for (outcome, mention) in [
        (pack(&colors, &[], TAG), "is not WebAssembly"),
        (pack(&guest, &[&colors, &colors], TAG), "second /models/colors.tflite"),
        (pack(&guest, &[], "test"), "no full name"),
    ] {
        assert!(outcome.is_err_and(|error| error.to_string().contains(mention)), "{mention}");
    }
    assert!(!host.folder.join("image.tar").exists());
}
