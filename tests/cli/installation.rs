//! How the plugin's files are found and loaded.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use xtask::paths;
use xtask::process::run;

use crate::host::{Host, Outcome, capped, hosts, models};

const SHIMS: [&str; 3] = ["libwasmedge_image.so", "libwasmedge_tensorflow.so", "libwasmedge_tensorflowlite.so"];
const CLASSIFY: &str = "classify /models/colors.tflite /models/flag.png";

fn with_own_plugin_folder(host: Host) -> Host {
    let folder = host.folder.clone();
    host.with("WASMEDGE_PLUGIN_PATH", folder)
}

#[test]
fn links_to_the_shims_find_the_core() {
    for host in hosts().map(with_own_plugin_folder) {
        SHIMS.iter().for_each(|shim| symlink(paths::plugin().join(shim), host.folder.join(shim)).unwrap());
        assert!(host.example(CLASSIFY).text().starts_with("green"));
    }
}

#[test]
fn a_shim_without_its_core_says_so_and_wasmedge_carries_on() {
    for host in hosts().map(with_own_plugin_folder) {
        fs::copy(paths::plugin().join(SHIMS[0]), host.folder.join(SHIMS[0])).unwrap();
        let outcome = Outcome::of(host.command().arg("--version"));
        assert!(!outcome.text().contains("wasmedge_image") && outcome.stderr.contains("libwasmedge_tract.so.0"));
    }
}

#[test]
fn a_guest_that_was_compiled_ahead_of_time_works() {
    for host in hosts() {
        host.write("guest.wasm", wat::parse_str(include_str!("../guests/affine.wat")).unwrap());
        Outcome::of(host.command().args(["compile", "guest.wasm", "native.wasm"])).text();
        assert_eq!(host.run("native.wasm".as_ref(), "").status, Some(11));
    }
}

#[test]
fn a_guest_written_from_the_reference_alone_works() {
    for host in hosts() {
        assert_eq!(host.run_text(include_str!("../guests/affine.wat")).status, Some(11));
    }
}

/// `embedding.rs` has the hosts that link it.
#[test]
fn a_host_that_opens_wasmedge_outside_the_global_scope_loads_the_plugin() {
    for host in hosts() {
        let Some(debian) = &host.wasmedge.debian else {
            eprintln!("SKIPPED: the host that opens WasmEdge is tested with Debian's WasmEdge only");
            continue;
        };
        let (library, opener) = (host.folder.join("embedder.so"), host.folder.join("opener"));
        let compile = |source: &str, output| {
            let mut cc = Command::new("cc");
            cc.arg(paths::root().join("tests/cli").join(source)).args(["-Wall", "-Werror", "-o"]).arg(output);
            cc
        };
        run(compile("embedder.c", &library)
            .args(["-shared", "-fPIC", "-pthread", "-idirafter"])
            .args([debian.root.join("usr/include"), debian.libraries.join("libwasmedge.so")]))
        .unwrap();
        run(compile("opener.c", &opener).args(["-D_GNU_SOURCE", "-ldl"])).unwrap();
        let mut command = capped(&host.wasmedge.launch(&opener));
        command.arg(library).args(["1", "1", &format!("/models:{}", models().display())]);
        command.arg(paths::examples().join("classify.wasm")).args(CLASSIFY.split(' ').skip(1));
        assert!(Outcome::of(&mut command).text().starts_with("green"));
    }
}
