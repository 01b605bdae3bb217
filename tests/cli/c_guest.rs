//! The guest in C, on the generated header.

use std::path::Path;

use xtask::process::run;
use xtask::{paths, python};

use crate::host::hosts;

#[test]
fn the_c_guest_prints_what_the_rust_one_does() {
    let (folder, guest) =
        (paths::root().join("examples/c"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("classify-c.wasm"));
    let mut zig = python::with(&folder.join("requirements.txt")).unwrap();
    zig.args(["-m", "ziglang", "cc", "--target=wasm32-wasi", "-Os", "-Wall", "-Wextra", "-Werror"]);
    run(zig
        .arg(folder.join("classify.c"))
        .arg("-o")
        .arg(&guest)
        .env("ZIG_GLOBAL_CACHE_DIR", paths::cache().join("zig")))
    .unwrap();
    for host in hosts() {
        let args = "/models/colors.tflite /models/flag.png";
        assert_eq!(host.run(&guest, args).text(), host.example(&format!("classify {args}")).text());
        host.run(&guest, "/models/flag.png /models/flag.png").assert_fails("it is an image");
        host.run(&guest, "/models/colors.tflite missing.jpg").assert_fails("missing.jpg");
    }
}
