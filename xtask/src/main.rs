//! `cargo xtask`: the project's commands.

mod cli;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use xtask::wasmedge::WasmEdge;
use xtask::{
    aarch64, bench, bochs, build, check, containers, demo, dist, diverge, doctor, fuzz, guest, image, install, miri,
    paths, python, server, template, vision,
};

fn main() -> ExitCode {
    let matches = match cli::command().try_get_matches() {
        Ok(matches) => matches,
        Err(error) => {
            let is_help = error.print().is_ok() && !error.use_stderr();
            return if is_help { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        }
    };
    match dispatch(&matches) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(matches: &ArgMatches) -> Result<()> {
    let Some((command, options)) = matches.subcommand() else { return Ok(cli::command().print_help()?) };
    let path = |name| options.get_one::<PathBuf>(name).map(PathBuf::as_path);
    let word = |name| options.get_one::<String>(name).map(String::as_str);
    // Another program gets its words as they were typed. The parser would drop a leading `--`.
    let words: Vec<OsString> = env::args_os().skip(2).collect();
    match (command, &words[..]) {
        ("demo", _) => demo::run(path("PHOTO")),
        ("test", _) => check::test(word("FILTER")),
        ("lint", _) => check::lint(),
        ("build", _) => match word("PART") {
            Some("plugin") => build::plugin(),
            Some(_) => build::examples(),
            None => build::plugin().and_then(|()| build::examples()),
        },
        ("install", _) => {
            install::install(path("FOLDER"), options.get_flag("replace"), || build::plugin().map(|()| paths::plugin()))
        }
        ("uninstall", _) => install::uninstall(path("FOLDER")),
        ("doctor", _) => doctor::run(path("PROGRAM")),
        ("dist", _) if options.get_flag("aarch64") => dist::archive_for_aarch64(&paths::root().join("dist")).map(drop),
        ("dist", _) => dist::archive(&paths::root().join("dist")).map(drop),
        ("new", _) => template::create(path("FOLDER").context("name a folder")?, word("git")),
        ("serve", args) => {
            build::plugin().and_then(|()| server::build())?;
            become_process(server::command("server")?.arg(server::guest()).args(args))
        }
        ("image", _) => image::run(options),
        ("cluster", _) => become_process(&mut containers::cluster(path("MODEL"), path("LABELS"))?),
        ("wasmedge", args) => {
            if !paths::plugin().is_dir() {
                build::plugin()?;
            }
            become_process(WasmEdge::preferred()?.command().args(args))
        }
        ("guest", [subcommand, args @ ..]) => match &*subcommand.to_string_lossy() {
            runs @ ("test" | "run") => become_process(guest::cargo_under(&WasmEdge::preferred()?, runs)?.args(args)),
            subcommand => become_process(guest::cargo(subcommand)?.args(args)),
        },
        ("aarch64", _) if word("CHECK") == Some("clippy") => aarch64::clippy(),
        ("aarch64", _) if word("CHECK") == Some("build") => aarch64::build().map(drop),
        ("aarch64", _) => aarch64::test(),
        ("wasmedge-aarch64", args) => become_process(aarch64::wasmedge()?.args(args)),
        ("bochs", _) => bochs::test(),
        ("bench", args) => become_process(&mut bench::command(args)?),
        ("pipelines", args) => become_process(vision::race()?.args(args)),
        ("diverge", args) => become_process(diverge::command()?.args(args)),
        ("fuzz", _) => {
            let mut words = options.get_many::<OsString>("TARGET").into_iter().flatten();
            let target = words.next().context("name a target")?.to_string_lossy();
            become_process(fuzz::command(&target, options.get_flag("asan"))?.args(words))
        }
        ("miri", _) => miri::test(*options.get_one("seeds").context("give a number of seeds")?),
        ("python", [requirements, args @ ..]) => become_process(python::with(Path::new(requirements))?.args(args)),
        _ => bail!("`{command}` is listed, but does nothing"),
    }
}

/// Replaces this process, so that the command's signals and exit status are the caller's to see.
fn become_process(command: &mut Command) -> Result<()> {
    Err(command.exec()).with_context(|| format!("cannot start `{}`", command.get_program().display()))
}
