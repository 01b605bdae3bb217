//! `cargo xtask`: the project's commands.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use xtask::wasmedge::WasmEdge;
use xtask::{
    aarch64, bench, build, check, demo, dist, diverge, doctor, fuzz, guest, install, paths, python, server, template,
};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  demo [PHOTO]                  Find the faces in a photo, in a guest under WasmEdge
  test [FILTER]                 Run every test, or those whose names contain FILTER
  lint                          Check formatting, and run clippy, rustdoc, ruff and mypy
  build [plugin|examples]       Build the plugin into dist/plugin and the example guests into dist/examples
  install [FOLDER] [--replace]  Install the plugin where WasmEdge looks; --replace sets upstream's plugins aside
  uninstall [FOLDER]            Remove it, and bring those back
  doctor [PROGRAM]              Explain why the installed WasmEdge, or a program that embeds one, does not load it
  dist                          Pack the plugin into an archive with a checksum, in dist/
  new FOLDER                    Start a guest project, in which `cargo run` and `cargo test` use WasmEdge
  serve MODEL ARGS...           Run the example host, which classifies photos over HTTP
  wasmedge ARGS...              Run the WasmEdge CLI with the plugin loaded
  guest SUBCOMMAND ARGS...      Run cargo on the guests' workspace, for wasm32-wasip1
  aarch64 [test|clippy]         Test (under QEMU) or lint the kernels as built for aarch64
  bench [MODEL...]              Race the plugin against LiteRT: warm, cold and in memory (--help has the options)
  diverge MODEL [INPUT.npy...]  Find the first layer of a .tflite model at which the engine and LiteRT disagree
  fuzz TARGET [ARGS...]         Fuzz tflite, graphdef, checkpoint, image or calls, seeded from the fixtures
  python REQUIREMENTS ARGS...   Run Python in a cached environment that holds the packages of a requirements file

WASMEDGE_SUITE=trixie or sid picks that Debian suite's WasmEdge in place of the installed one.
Tools and downloads are cached in $XDG_CACHE_HOME/wasmedge-tract (by default ~/.cache/wasmedge-tract).";

fn main() -> ExitCode {
    match dispatch(&env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[OsString]) -> Result<()> {
    let words: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    match words.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
        ["demo" | "test" | "lint" | "build" | "install" | "uninstall" | "doctor" | "dist" | "new", "--help" | "-h"]
        | ["help" | "--help" | "-h"]
        | [] => {
            println!("{USAGE}");
            Ok(())
        }
        ["demo"] | ["demo", _] => demo::run(args.get(1).map(Path::new)),
        ["test"] => check::test(None),
        ["test", filter] => check::test(Some(filter)),
        ["lint"] => check::lint(),
        ["build"] => build::plugin().and_then(|()| build::examples()),
        ["build", "plugin"] => build::plugin(),
        ["build", "examples"] => build::examples(),
        ["install"] | ["install", "--replace"] => install::install(None, args.len() == 2),
        ["install", _] => install::install(Some(path(&args[1])?), false),
        ["install", _, "--replace"] => install::install(Some(path(&args[1])?), true),
        ["install", "--replace", _] => install::install(Some(path(&args[2])?), true),
        ["uninstall"] => install::uninstall(None),
        ["uninstall", _] => install::uninstall(Some(path(&args[1])?)),
        ["doctor"] | ["doctor", _] => doctor::run(args.get(1).map(Path::new)),
        ["dist"] => dist::archive(&paths::root().join("dist")).map(drop),
        ["new", _] => template::create(path(&args[1])?),
        ["serve", ..] => {
            build::plugin().and_then(|()| server::build())?;
            become_process(server::command("server")?.arg(server::guest()).args(&args[1..]))
        }
        ["wasmedge", ..] => {
            if !paths::plugin().is_dir() {
                build::plugin()?;
            }
            become_process(WasmEdge::preferred()?.command().args(&args[1..]))
        }
        ["guest", subcommand @ ("test" | "run"), ..] => {
            become_process(guest::cargo_under(&WasmEdge::preferred()?, subcommand)?.args(&args[2..]))
        }
        ["guest", subcommand, ..] => become_process(guest::cargo(subcommand)?.args(&args[2..])),
        ["aarch64"] | ["aarch64", "test"] => aarch64::test(),
        ["aarch64", "clippy"] => aarch64::clippy(),
        ["bench", ..] => become_process(bench::command()?.args(&args[1..])),
        ["diverge", ..] => become_process(diverge::command()?.args(&args[1..])),
        ["fuzz", target, ..] => become_process(fuzz::command(target)?.args(&args[2..])),
        ["python", _, ..] => become_process(python::with(Path::new(&args[1]))?.args(&args[2..])),
        _ => bail!("unknown command `{}`\n\n{USAGE}", words.join(" ")),
    }
}

/// A mistyped option must not become the name of a new folder.
fn path(arg: &OsString) -> Result<&Path> {
    ensure!(!arg.is_empty() && !arg.to_string_lossy().starts_with('-'), "`{}` is no option or path", arg.display());
    Ok(Path::new(arg))
}

/// Replaces this process, so that the command's signals and exit status are the caller's to see.
fn become_process(command: &mut Command) -> Result<()> {
    Err(command.exec()).with_context(|| format!("cannot start `{}`", command.get_program().display()))
}
