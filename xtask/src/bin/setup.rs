//! `setup`, at the top of the release archive: `cargo xtask install`, `uninstall` and `doctor` for a machine without Rust.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Command;
use xtask::{doctor, install};

fn main() -> ExitCode {
    let about = "Installs the wasmedge-tract plugin from the archive that this program came in";
    let command = Command::new("setup").about(about).subcommands(install::commands());
    let matches = command.subcommand_required(true).arg_required_else_help(true).get_matches();
    let outcome = match matches.subcommand() {
        Some(("doctor", options)) => doctor::run(options.get_one("PROGRAM").map(PathBuf::as_path)),
        Some((command, options)) => match (command, options.get_one("FOLDER").map(PathBuf::as_path)) {
            ("install", folder) => install::install(folder, options.get_flag("replace"), plugin),
            (_, folder) => install::uninstall(folder),
        },
        None => Ok(()),
    };
    outcome.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn plugin() -> Result<PathBuf> {
    let folder = env::current_exe()?.with_file_name("plugin");
    ensure!(folder.is_dir(), "{} is missing: keep this program with the rest of the archive", folder.display());
    Ok(folder)
}
