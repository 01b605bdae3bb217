//! Finds a WasmEdge CLI: the machine's own, or Debian's unpacked into the cache.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::debian::Unpacked;
use crate::process::{find, progress};
use crate::{cache, debian, paths};

/// The Debian suites with the oldest and the newest WasmEdge that the tests cover.
const SUITES: [&str; 2] = ["trixie", "sid"];

/// One WasmEdge CLI.
#[derive(Debug)]
pub struct WasmEdge {
    /// Where it came from: a Debian suite, or `installed`.
    pub origin: String,
    pub debian: Option<Unpacked>,
    cli: PathBuf,
}

impl WasmEdge {
    /// That of the Debian suite in `WASMEDGE_SUITE` if set, or else the installed one, or else Debian's oldest.
    pub fn preferred() -> Result<Self> {
        match env::var("WASMEDGE_SUITE") {
            Ok(suite) if !suite.is_empty() => Self::from_debian(&suite),
            _ => Self::installed().map_or_else(|| Self::from_debian(SUITES[0]), Ok),
        }
    }

    /// Debian's newest, with its headers.
    pub fn newest() -> Result<Self> {
        Self::from_debian(SUITES[1])
    }

    /// Every release to test against.
    pub fn all() -> Result<Vec<Self>> {
        let mut all = Vec::from_iter(Self::installed());
        if debian::mirror().is_none() && !all.is_empty() && env::var_os("CI").is_none() {
            progress("SKIPPED: Debian's WasmEdge releases need a Debian machine; testing the installed one only");
            return Ok(all);
        }
        for suite in SUITES {
            all.push(Self::from_debian(suite)?);
        }
        Ok(all)
    }

    /// The CLI, with the plugin in `dist/plugin` loaded.
    pub fn command(&self) -> Command {
        self.launch(&self.cli)
    }

    /// A program that uses this release's library, with the plugin in `dist/plugin` on its path.
    pub fn launch(&self, program: &Path) -> Command {
        let mut command = self.debian.as_ref().map_or_else(|| Command::new(program), Unpacked::loader);
        command.args(self.debian.as_ref().map(|_| program)).env("WASMEDGE_PLUGIN_PATH", paths::plugin());
        command
    }

    fn installed() -> Option<Self> {
        Some(Self { origin: "installed".to_owned(), debian: None, cli: installed_cli()? })
    }

    fn from_debian(suite: &str) -> Result<Self> {
        ensure!(suite.chars().all(|c| c.is_ascii_alphanumeric()), "`{suite}` is not the name of a Debian suite");
        let root = cache::folder(&format!("wasmedge-{suite}"), |folder| {
            progress(format_args!("Unpacking WasmEdge from Debian {suite} into {}", folder.display()));
            debian::unpack(suite, &["wasmedge", "libwasmedge-dev"], folder)
        })
        .context("cannot set up WasmEdge: install 0.14.1 or later and put `wasmedge` on PATH")?;

        let cli = root.join("usr/bin/wasmedge");
        Ok(Self { origin: suite.to_owned(), debian: Some(Unpacked::at(root, env::consts::ARCH)?), cli })
    }
}

/// The machine's own CLI: the one on `PATH`, or the one that WasmEdge's installer leaves.
pub fn installed_cli() -> Option<PathBuf> {
    let from_installer = || Some(env::home_dir()?.join(".wasmedge/bin/wasmedge")).filter(|path| path.is_file());
    find("wasmedge").or_else(from_installer)
}
