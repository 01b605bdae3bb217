//! Packs the plugin into an archive for machines that have no Rust.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{cargo, read, run};
use crate::{build, cache, layout, paths};

/// Writes the archive and its checksum into `folder`, and returns the archive's path.
pub fn archive(folder: &Path) -> Result<PathBuf> {
    build::plugin()?;
    let name = format!("wasmedge-tract-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let staging = folder.join(format!("staging-{}", std::process::id()));
    let contents = staging.join(&name);
    build::plugin_into(&contents)?;
    for file in ["LICENSE-APACHE", "LICENSE-MIT"] {
        fs::copy(paths::root().join(file), contents.join(file))?;
    }
    fs::copy(paths::root().join("docs/installing.md"), contents.join("INSTALL.md"))?;
    fs::write(contents.join("THIRD-PARTY-LICENSES"), third_party_licences()?)?;

    let file = format!("{name}.tar.gz");
    let archive = folder.join(&file);
    run(Command::new("tar").args(["--owner=0", "--group=0", "-czf"]).arg(&archive).arg("-C").arg(&staging).arg(&name))?;
    fs::remove_dir_all(staging)?;
    let bytes = fs::read(&archive)?;
    fs::write(folder.join(format!("{file}.sha256")), format!("{}  {file}\n", cache::sha256(&bytes)))?;
    println!("{} has {:.1} MB", archive.display(), bytes.len() as f64 / 1e6);
    Ok(archive)
}

/// The crates in the plugin, and the notices that their licences ask a binary to carry.
fn third_party_licences() -> Result<String> {
    let tree =
        read(cargo().args(["tree", "--package=wasmedge-tract", "--edges=normal,no-proc-macro", "--prefix=none"]))?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let host = read(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let metadata = read(cargo().args(["metadata", "--format-version=1", "--filter-platform", &host]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut list = "The plugin contains these Rust crates.\n\n".to_owned();
    let mut notices = BTreeMap::<String, Vec<String>>::new();
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let title = format!("{} v{}", field("name"), field("version"));
        // The tree gives the project's own crates with their paths, so they do not match.
        if linked.contains(&*title) {
            list += &format!("{title}: {} {}\n", field("license"), field("repository"));
            for file in layout::walk(&Path::new(field("manifest_path")).with_file_name(""))
                .iter()
                .filter(|file| is_notice(file))
            {
                notices.entry(String::from_utf8_lossy(&fs::read(file)?).into()).or_default().push(title.clone());
            }
        }
    }
    Ok(notices.iter().fold(list, |text, (notice, crates)| format!("{text}\n==== {}\n\n{notice}", crates.join(", "))))
}

fn is_notice(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
    ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"].iter().any(|start| name.starts_with(start))
}
