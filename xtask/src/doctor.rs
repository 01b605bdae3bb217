//! Explains why WasmEdge does not load the plugin, which WasmEdge itself keeps quiet about.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::elf;
use crate::layout::{self, MODULES};
use crate::probe::Probe;
use crate::process::invocation;

const LIBRARY: &[u8] = b"libwasmedge.so";
const OLDEST: [u32; 3] = [0, 14, 1];
/// The first release whose plugin API is not known.
const UNKNOWN: [u32; 3] = [0, 18, 0];

/// Checks the installed WasmEdge, or else a program that embeds it. Fails if there is a problem.
pub fn run(host: Option<&Path>) -> Result<()> {
    let mut report = Report::default();
    match host {
        Some(host) => report.linkage(host)?,
        None => report.installation()?,
    }
    ensure!(report.problems == 0, "guests may not get this plugin; docs/installing.md has more on each problem");
    Ok(())
}

#[derive(Default)]
struct Report {
    problems: usize,
}

impl Report {
    fn fine(&self, finding: impl Display) {
        println!("ok       {finding}");
    }

    fn problem(&mut self, finding: impl Display, remedy: impl Display) {
        self.problems += 1;
        println!("PROBLEM  {finding}\n         {remedy}");
    }

    fn installation(&mut self) -> Result<()> {
        let mut folders = Vec::from_iter(env::var_os("WASMEDGE_PLUGIN_PATH").iter().flat_map(env::split_paths));
        if folders.len() > 1 && folders.last().is_some_and(|folder| folder.as_os_str().is_empty()) {
            self.problem("WASMEDGE_PLUGIN_PATH ends in `:`, on which WasmEdge aborts", "Remove the `:`.");
        }
        let probe = Probe::installed()?;
        if !self.version(&probe) {
            return Ok(());
        }
        if probe.library("libwasmedge").is_none() {
            self.linkage(&probe.cli)?;
        }
        folders.extend(probe.own_folder());
        let files: Vec<_> = folders.iter().flat_map(|folder| layout::candidates(folder)).collect();
        let mut cores: Vec<_> = files.iter().filter_map(|file| layout::core_of(file)).collect();
        cores.sort();
        cores.dedup();
        if cores.is_empty() {
            let folders: String = folders.iter().map(|folder| format!("\n           {}", folder.display())).collect();
            self.problem(
                format_args!("The plugin is in none of the folders that WasmEdge searches:{folders}"),
                format_args!(
                    "Run `{} install`, or export WASMEDGE_PLUGIN_PATH with the plugin's folder in it.",
                    invocation()
                ),
            );
            return Ok(());
        }
        for core in &cores {
            self.core(&probe, core)?;
        }
        for module in MODULES {
            self.module(&probe, module, &files);
        }
        Ok(())
    }

    /// Whether it is worth going on.
    fn version(&mut self, probe: &Probe) -> bool {
        let release = format!("WasmEdge {}, at {}", dotted(probe.version), probe.cli.display());
        let loads_us = probe.plugins.iter().any(|(_, file)| layout::core_of(file).is_some());
        if probe.version < OLDEST {
            self.problem(format_args!("{release}, is too old"), format_args!("Install {} or later.", dotted(OLDEST)));
            return false;
        }
        if probe.version >= UNKNOWN && !loads_us {
            self.problem(
                format_args!("{release}, is newer than the plugin, and may have another plugin API"),
                format_args!("Update the plugin, or install a WasmEdge before {}.", dotted(UNKNOWN)),
            );
        } else {
            self.fine(release);
        }
        true
    }

    fn core(&mut self, probe: &Probe, core: &Path) -> Result<()> {
        if !core.is_file() {
            self.problem(format_args!("{} is missing", core.display()), "Copy the plugin's whole folder.");
        } else if let Some(libc) = probe.library("libc")
            && let (Some(needed), Some(offered)) = (elf::newest_glibc(core)?, elf::newest_glibc(libc)?)
        {
            let finding = format!("{} needs glibc 2.{needed}", core.display());
            if needed <= offered {
                self.fine(finding);
            } else {
                let finding = format_args!("{finding}, and {} is too old: it stops at 2.{offered}", libc.display());
                self.problem(finding, "Build the plugin on this machine, or on one that is no newer.");
            }
        }
        Ok(())
    }

    fn module(&mut self, probe: &Probe, module: &str, files: &[PathBuf]) {
        let ours = files.iter().filter(|file| layout::module_of(file) == Some(module));
        let mut ours = ours.filter_map(|file| Some((file, layout::core_of(file)?)));
        let Some((_, winner)) = probe.plugins.iter().find(|(name, _)| name == module) else {
            let remedy = "`wasmedge --version` prints the loader's reason, if there is a file for it.";
            return self.problem(format_args!("WasmEdge loads no plugin for {module}"), remedy);
        };
        let running = layout::core_of(winner).and_then(|core| fs::read(core).ok());
        // A second copy of the same build does no harm.
        match ours.find(|(_, core)| running.is_none() || fs::read(core).ok() != running) {
            Some((loser, _)) => self.problem(
                format_args!("{} shadows {}", winner.display(), loser.display()),
                "The first one found wins. Remove one, or reorder WASMEDGE_PLUGIN_PATH; see also `install --replace`.",
            ),
            None if running.is_none() => self.problem(
                format_args!("{module} comes from {}, and ours is missing", winner.display()),
                "Copy the plugin's whole folder.",
            ),
            None => self.fine(format_args!("{module} comes from {}", winner.display())),
        }
    }

    /// The plugin takes WasmEdge's C API from the process that loads it.
    fn linkage(&mut self, host: &Path) -> Result<()> {
        let name = host.display();
        if elf::needed(host)?.iter().any(|library| library.starts_with("libwasmedge.")) {
            self.fine(format_args!("{name} is linked against WasmEdge's shared library"));
        } else if elf::exports(host, "WasmEdge_ModuleInstanceCreateWithData")? {
            self.fine(format_args!("{name} exports WasmEdge's C API"));
        } else if fs::read(host)?.windows(LIBRARY.len()).any(|text| text == LIBRARY) {
            self.fine(format_args!("{name} names WasmEdge's shared library, and so probably opens it as it runs"));
        } else {
            self.problem(
                format_args!("{name} is linked statically against WasmEdge, or not at all, and hides its C API"),
                "Link it against libwasmedge.so: with wasmedge-sdk, leave out the features `static` and `bundled`.",
            );
        }
        Ok(())
    }
}

fn dotted(version: [u32; 3]) -> String {
    version.map(|part| part.to_string()).join(".")
}
