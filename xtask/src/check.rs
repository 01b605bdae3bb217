//! The tests and the linters.

use std::path::PathBuf;

use anyhow::Result;

use crate::process::{cargo, progress, run};
use crate::wasmedge::WasmEdge;
use crate::{build, fuzz, guest, paths, python, server};

/// Runs the host's tests, then the guests' under each WasmEdge. `filter` picks tests by name.
pub fn test(filter: Option<&str>) -> Result<()> {
    let releases = WasmEdge::all()?;
    build::examples()?;
    build::plugin()?;
    progress("Testing the host");
    run(cargo().args(["test", "--release", "--workspace"]).args(filter))?;
    progress("Testing the plugin and the examples under the WasmEdge CLI");
    run(cargo().current_dir(cli_tests()).arg("test").args(filter))?;
    for wasmedge in &releases {
        progress(format_args!("Testing the guests under WasmEdge ({})", wasmedge.origin));
        let mut tests = guest::cargo_under(wasmedge, "test")?;
        // Many tests provoke failures, and check the same text through the guest.
        tests.env("WASMEDGE_TRACT_LOG", "off");
        run(tests.args(["--workspace", "--exclude", "examples"]).args(filter))?;
    }
    Ok(())
}

/// Checks the format of all code, and runs clippy, rustdoc, ruff and mypy.
pub fn lint() -> Result<()> {
    progress("Checking the Python scripts");
    for tool in [&["ruff", "format", "--check"][..], &["ruff", "check"], &["mypy"]] {
        run(python::with(&paths::root().join("xtask/lint-requirements.txt"))?
            .current_dir(paths::root())
            .arg("-m")
            .args(tool))?;
    }
    progress("Checking the Rust code");
    for workspace in [
        paths::root(),
        &guest::workspace(),
        &cli_tests(),
        &fuzz::workspace(),
        &server::workspace(),
        &paths::root().join("template"),
    ] {
        run(cargo().current_dir(workspace).args(["fmt", "--all", "--check"]))?;
    }
    let everything = ["--workspace", "--all-targets", "--", "-Dwarnings"];
    run(guest::cargo("clippy")?.args(everything))?;
    run(guest::cargo("doc")?.arg("--no-deps").env("RUSTDOCFLAGS", "-Dwarnings"))?;
    run(guest::cargo("clippy")?.current_dir(paths::root().join("template")).args(everything))?;
    run(server::cargo("clippy")?.args(everything))?;
    for workspace in [cli_tests(), fuzz::workspace()] {
        run(cargo().current_dir(workspace).arg("clippy").args(everything))?;
    }
    run(cargo().args(["clippy", "--release"]).args(everything))
}

fn cli_tests() -> PathBuf {
    paths::root().join("tests")
}
