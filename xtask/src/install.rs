//! Puts the plugin where WasmEdge looks for it, and takes it away again.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::layout::{self, CORE, MODULES, library};
use crate::probe::Probe;
use crate::{build, paths};

/// WasmEdge searches a plugin folder's subfolders too. In one of our own, no file can be another plugin's.
const SUBFOLDER: &str = "wasmedge-tract";

/// Ends the name of a plugin that `--replace` has moved out of WasmEdge's sight.
const SET_ASIDE: &str = ".replaced-by-wasmedge-tract";

/// Builds the plugin and installs it below `folder`, or else below the installed WasmEdge's own plugin folder.
pub fn install(folder: Option<&Path>, replace: bool) -> Result<()> {
    let folder = &chosen(folder)?;
    let own = folder.join(SUBFOLDER);
    let mut rivals = layout::candidates(folder);
    rivals.retain(|file| layout::module_of(file).is_some() && !file.starts_with(&own));
    if !rivals.is_empty() && !replace {
        let list: String = rivals.iter().map(|file| format!("\n  {}", file.display())).collect();
        bail!(
            "these plugins serve the same modules, and WasmEdge would pick at random:{list}\n\
             Nothing was changed. `--replace` sets them aside until `cargo xtask uninstall`."
        );
    }
    for rival in &rivals {
        let earlier = set_aside(rival);
        ensure!(!earlier.exists(), "{} was set aside earlier: delete it or its successor", earlier.display());
    }

    build::plugin()?;
    for name in files() {
        build::install(&paths::plugin().join(&name), &own.join(&name))
            .context("cannot install there; name a folder of your own, and put it on WASMEDGE_PLUGIN_PATH")?;
    }
    for rival in &rivals {
        rename(rival, &set_aside(rival))?;
    }
    println!("Installed in {}. `cargo xtask doctor` checks that WasmEdge loads it.", own.display());
    Ok(())
}

/// Removes what [`install`] wrote, and nothing else, and restores what it set aside.
pub fn uninstall(folder: Option<&Path>) -> Result<()> {
    let folder = &chosen(folder)?;
    let own = folder.join(SUBFOLDER);
    if own.is_dir() {
        for file in files().map(|name| own.join(name)).filter(|file| file.exists()) {
            fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
        }
        match fs::remove_dir(&own) {
            Ok(()) => println!("Removed {}", own.display()),
            Err(cause) => println!("Removed the plugin, and left {}: {cause}", own.display()),
        }
    } else {
        println!("The plugin is not installed in {}", folder.display());
    }
    for file in layout::walk(folder) {
        match file.to_str().and_then(|name| name.strip_suffix(SET_ASIDE)).map(Path::new) {
            Some(original) if original.exists() => println!("Left {}, which has a successor", file.display()),
            Some(original) => rename(&file, original)?,
            None => {}
        }
    }
    Ok(())
}

fn chosen(folder: Option<&Path>) -> Result<PathBuf> {
    let own = || Probe::installed()?.own_folder().context("this WasmEdge has no shared library, so it cannot load us");
    folder.map_or_else(|| own().context("cannot tell WasmEdge's plugin folder: name one"), |folder| Ok(folder.into()))
}

/// The core comes first, so that no shim is ever without it.
fn files() -> impl Iterator<Item = String> {
    [CORE.clone()].into_iter().chain(MODULES.map(library))
}

fn set_aside(file: &Path) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(SET_ASIDE);
    name.into()
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).with_context(|| format!("cannot rename {}", from.display()))?;
    println!("Renamed {} to {}", from.display(), to.file_name().unwrap_or_default().display());
    Ok(())
}
