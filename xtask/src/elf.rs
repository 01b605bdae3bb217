//! What a program or library asks of the dynamic loader, by way of `readelf`, which comes with the C compiler.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::process::read;

fn readelf(option: &str, file: &Path) -> Result<String> {
    read(Command::new("readelf").args(["--wide", option]).arg(file).env("LC_ALL", "C"))
}

/// The shared libraries that it is linked against.
pub fn needed(file: &Path) -> Result<Vec<String>> {
    let name = |line: &str| Some(line.split_once("Shared library: [")?.1.trim_end_matches(']').to_owned());
    Ok(readelf("--dynamic", file)?.lines().filter_map(name).collect())
}

/// Whether the libraries that it loads can see this symbol of its own.
pub fn exports(file: &Path, symbol: &str) -> Result<bool> {
    let defines = |line: &str| !line.contains(" UND ") && line.split([' ', '@']).any(|word| word == symbol);
    Ok(readelf("--dyn-syms", file)?.lines().any(defines))
}

/// The `N` of the newest `GLIBC_2.N` that it names: what a library needs, or what glibc itself offers.
pub fn newest_glibc(file: &Path) -> Result<Option<u32>> {
    let minor = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    Ok(readelf("--version-info", file)?.split("GLIBC_2.").skip(1).filter_map(minor).max())
}
