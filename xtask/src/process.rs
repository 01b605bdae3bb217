//! Running other programs, with errors that say which one failed.

use std::env;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::paths;

/// Announces a step that may take a while.
pub fn progress(step: impl Display) {
    eprintln!("==> {step}");
}

/// How the user calls this program, for advice on what to run next.
pub fn invocation() -> String {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    if program.ends_with("xtask") { "cargo xtask".to_owned() } else { program.display().to_string() }
}

/// Runs a command to its end, and fails unless it succeeds.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_start(command))?;
    ensure!(status.success(), "`{}` failed ({status})", describe(command));
    Ok(())
}

/// Runs a command and returns what it printed, trimmed.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| cannot_start(command))?;
    ensure!(output.status.success(), "`{}` failed ({})", describe(command), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Finds a program on `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Cargo, in the host's workspace.
pub fn cargo() -> Command {
    in_workspace(Command::new(env::var_os("CARGO").unwrap_or("cargo".into())))
}

/// The same, from another of rustup's toolchains.
pub fn cargo_of(toolchain: &str) -> Command {
    let mut rustup = Command::new("rustup");
    rustup.args(["run", toolchain, "cargo"]).env_remove("CARGO");
    in_workspace(rustup)
}

fn in_workspace(mut cargo: Command) -> Command {
    cargo.current_dir(paths::root()).env("CARGO_TARGET_DIR", paths::target());
    // The outer cargo describes xtask's package in these. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start `{}`", command.get_program().display())
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
