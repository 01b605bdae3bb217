//! What a WasmEdge CLI and its dynamic loader report when it starts.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::wasmedge;

pub struct Probe {
    pub cli: PathBuf,
    pub version: [u32; 3],
    /// Each plugin that it accepted, by name.
    pub plugins: Vec<(String, PathBuf)>,
    /// The shared libraries that it started.
    libraries: Vec<PathBuf>,
}

impl Probe {
    /// Starts the installed CLI as the user would, with their `WASMEDGE_PLUGIN_PATH`.
    pub fn installed() -> Result<Self> {
        let cli = wasmedge::installed_cli().context("there is no `wasmedge` on PATH or in ~/.wasmedge/bin")?;
        // The loader's own trace sees through a wrapper script, which `ldd` would not.
        let output =
            Command::new(&cli).arg("--version").env("LD_DEBUG", "libs").env("DYLD_PRINT_LIBRARIES", "1").output();
        let output = output.with_context(|| format!("cannot start {}", cli.display()))?;
        let (report, trace) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let version = report.lines().find_map(version);
        let version = version.with_context(|| format!("`{} --version` failed ({})", cli.display(), output.status))?;
        let started = trace.lines().filter(|line| line.contains("calling init: ") || line.starts_with("dyld"));
        Ok(Self {
            cli,
            version,
            plugins: report.lines().filter_map(plugin).collect(),
            libraries: started.filter_map(|line| Some(line[line.find('/')?..].into())).collect(),
        })
    }

    /// The shared library whose file name starts with `stem` and a dot.
    pub fn library(&self, stem: &str) -> Option<&Path> {
        self.libraries.iter().map(PathBuf::as_path).rfind(|path| path.file_prefix().is_some_and(|found| found == stem))
    }

    /// The folder that it searches after `WASMEDGE_PLUGIN_PATH`, which follows from where its library lies.
    pub fn own_folder(&self) -> Option<PathBuf> {
        let folder = self.library("libwasmedge")?.parent()?;
        let text = folder.to_string_lossy();
        if text.starts_with("/usr") || text.starts_with("/lib") {
            return Some(folder.join("wasmedge"));
        }
        Some(folder.canonicalize().ok()?.with_file_name("plugin"))
    }
}

/// Reads `wasmedge version 0.14.1`, or `0.15.0-rc.1`.
fn version(line: &str) -> Option<[u32; 3]> {
    let mut parts = line.rsplit_once(" version ")?.1.split(['.', '-']).map(str::parse);
    Some([parts.next()?.ok()?, parts.next()?.ok()?, parts.next()?.ok()?])
}

/// Reads `/path/libx.so (plugin "x") version 0.1.0.0`.
fn plugin(line: &str) -> Option<(String, PathBuf)> {
    let (path, rest) = line.rsplit_once(" (plugin \"")?;
    Some((rest.split_once('"')?.0.to_owned(), path.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_library_has_its_plugins_in_a_subfolder() {
        let libraries =
            ["/lib/x86_64-linux-gnu/libwasmedge.so.0", "/opt/libwasmedge_image.so"].map(PathBuf::from).into();
        let probe = Probe { cli: PathBuf::new(), version: [0; 3], plugins: Vec::new(), libraries };
        assert_eq!(probe.own_folder().unwrap(), Path::new("/lib/x86_64-linux-gnu/wasmedge"));
    }

    #[test]
    fn a_prerelease_counts_as_its_release() {
        assert_eq!(version("/opt/my tools/wasmedge version 0.15.0-rc.1-4-g1ce0878"), Some([0, 15, 0]));
    }
}
