//! Puts the plugin where WasmEdge looks for it, and takes it away again.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, Command, arg, value_parser};

use crate::build;
use crate::layout::{self, CORE, MODULES, library};
use crate::probe::Probe;
use crate::process::invocation;

/// WasmEdge searches a plugin folder's subfolders too. In one of our own, no file can be another plugin's.
const SUBFOLDER: &str = "wasmedge-tract";

/// Ends the name of a plugin that `--replace` has moved out of WasmEdge's sight.
const SET_ASIDE: &str = ".replaced-by-wasmedge-tract";

/// The commands that `cargo xtask` shares with the archive's `setup`.
pub fn commands() -> [Command; 3] {
    let plugins = || folder(arg!([FOLDER] "A folder of plugins [default: the installed WasmEdge's]"));
    let program = arg!([PROGRAM] "A program that embeds WasmEdge");
    [
        Command::new("install")
            .about("Install the plugin where WasmEdge looks; --replace sets upstream's plugins aside")
            .args([plugins(), arg!(--replace "Set aside the plugins that serve the same modules")]),
        Command::new("uninstall").about("Remove it, and bring those back").arg(plugins()),
        Command::new("doctor")
            .about("Explain why the installed WasmEdge, or a program that embeds one, does not load it")
            .arg(program.value_parser(value_parser!(PathBuf)).allow_hyphen_values(true)),
    ]
}

/// An argument that names a folder to write to. A mistyped option must not become the name of a new one.
pub fn folder(arg: Arg) -> Arg {
    let is_option = |word: &OsString| word.is_empty() || word.as_encoded_bytes().starts_with(b"-");
    let parse = move |word| if is_option(&word) { Err("it is no option or path") } else { Ok(PathBuf::from(word)) };
    arg.value_parser(OsStringValueParser::new().try_map(parse))
}

/// Installs the plugin below `folder`, or else below the installed WasmEdge's own plugin folder. `source` gives the
/// folder that it comes from, once nothing stands in the way.
pub fn install(folder: Option<&Path>, replace: bool, source: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
    let folder = &chosen(folder)?;
    let own = folder.join(SUBFOLDER);
    let mut rivals = layout::candidates(folder);
    rivals.retain(|file| layout::module_of(file).is_some() && !file.starts_with(&own));
    if !rivals.is_empty() && !replace {
        let list: String = rivals.iter().map(|file| format!("\n  {}", file.display())).collect();
        bail!(
            "these plugins serve the same modules, and WasmEdge would pick at random:{list}\n\
             Nothing was changed. `--replace` sets them aside until `{} uninstall`.",
            invocation()
        );
    }
    for rival in &rivals {
        let earlier = set_aside(rival);
        ensure!(!earlier.exists(), "{} was set aside earlier: delete it or its successor", earlier.display());
    }

    let source = source()?;
    for name in files() {
        build::install(&source.join(&name), &own.join(&name))
            .context("cannot install there; name a folder of your own, and put it on WASMEDGE_PLUGIN_PATH")?;
    }
    for rival in &rivals {
        rename(rival, &set_aside(rival))?;
    }
    println!("Installed in {}. `{} doctor` checks that WasmEdge loads it.", own.display(), invocation());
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
