//! Packs the plugin, its installer and the example guests into an archive, for machines that have no Rust.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::assets::FACE_DETECTOR;
use crate::process::{cargo, read, run};
use crate::{aarch64, build, cache, guest, layout, paths, template};

const SETUP: [&str; 4] = ["--package", "xtask", "--bin", "setup"];
const MODEL_NOTICE: &str =
    "models/face_detector.tflite is MediaPipe's short-range face detector, by Google, under Apache-2.0.\n\n";

/// Writes the archive and its checksum into `folder`, and returns the archive's path.
pub fn archive(folder: &Path) -> Result<PathBuf> {
    build::plugin()?;
    run(cargo().args(["build", "--release"]).args(SETUP))?;
    pack(folder, &paths::target().join("release"), ARCH, &read(Command::new("rustc").args(["--print", "host-tuple"]))?)
}

/// The same for aarch64 Linux, from any Debian machine.
pub fn archive_for_aarch64(folder: &Path) -> Result<PathBuf> {
    let built = aarch64::build()?;
    run(aarch64::cargo("build")?.args(SETUP))?;
    pack(folder, &built, "aarch64", aarch64::TARGET)
}

/// `built` is where cargo left the plugin and its installer.
fn pack(folder: &Path, built: &Path, architecture: &str, target: &str) -> Result<PathBuf> {
    let model = FACE_DETECTOR.fetch()?;
    build::examples()?;
    let name = format!("wasmedge-tract-{}-{architecture}-{OS}", env!("CARGO_PKG_VERSION"));
    let staging = folder.join(format!("staging-{}", std::process::id()));
    let contents = staging.join(&name);
    build::lay_out(built, &contents)?;
    build::install(&built.join("setup"), &contents.join("setup"))?;
    build::install(&model, &contents.join("models/face_detector.tflite"))?;
    for guest in cache::files(&paths::examples(), "wasm")? {
        build::install(&guest, &contents.join("examples").join(guest.file_name().unwrap_or_default()))?;
    }
    for file in sources() {
        build::install(&file, &contents.join(file.strip_prefix(paths::root())?))?;
    }
    fs::copy(paths::root().join("docs/installing.md"), contents.join("INSTALL.md"))?;
    fs::write(contents.join("THIRD-PARTY-LICENSES"), MODEL_NOTICE.to_owned() + &third_party_licences(target)?)?;

    let file = format!("{name}.tar.gz");
    let archive = folder.join(&file);
    run(Command::new("tar").args(["--owner=0", "--group=0", "-czf"]).arg(&archive).arg("-C").arg(&staging).arg(&name))?;
    fs::remove_dir_all(staging)?;
    let bytes = fs::read(&archive)?;
    fs::write(folder.join(format!("{file}.sha256")), format!("{}  {file}\n", cache::sha256(&bytes)))?;
    println!("{} has {:.1} MB", archive.display(), bytes.len() as f64 / 1e6);
    Ok(archive)
}

/// The manual, and what a guest of one's own starts from. They keep their places, so the template finds the crate.
fn sources() -> Vec<PathBuf> {
    let template = template::FILES.map(|file| format!("template/{file}"));
    let sdk = ["Cargo.toml", "README.md", "src"].map(|file| format!("guest-sdk/{file}"));
    let others = ["LICENSE-APACHE", "LICENSE-MIT", "docs", "examples/c"].map(String::from);
    template.iter().chain(&sdk).chain(&others).flat_map(|path| layout::walk(&paths::root().join(path))).collect()
}

/// The crates in the archive's programs, and the notices that their licences ask a binary to carry.
fn third_party_licences(target: &str) -> Result<String> {
    let mut packages = BTreeMap::new();
    packages.extend(linked(paths::root(), &["wasmedge-tract", "xtask"], target)?);
    packages.extend(linked(&guest::workspace(), &["examples"], guest::TARGET)?);

    let mut list = "The plugin, the installer and the example guests contain these Rust crates.\n\n".to_owned();
    let mut notices = BTreeMap::<String, Vec<String>>::new();
    for (title, package) in packages {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        list += &format!("{title}: {} {}\n", field("license"), field("repository"));
        for file in
            layout::walk(&Path::new(field("manifest_path")).with_file_name("")).iter().filter(|file| is_notice(file))
        {
            notices.entry(String::from_utf8_lossy(&fs::read(file)?).into()).or_default().push(title.clone());
        }
    }
    Ok(notices.iter().fold(list, |text, (notice, crates)| format!("{text}\n==== {}\n\n{notice}", crates.join(", "))))
}

/// The title and cargo's description of each crate of others that these packages link.
fn linked(workspace: &Path, packages: &[&str], target: &str) -> Result<Vec<(String, Value)>> {
    let mut tree = cargo();
    tree.current_dir(workspace).args(["tree", "--edges=normal,no-proc-macro", "--prefix=none", "--target", target]);
    let tree = read(tree.args(packages.iter().map(|package| format!("--package={package}"))))?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata =
        read(cargo().current_dir(workspace).args(["metadata", "--format-version=1", "--filter-platform", target]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let titled = |package: &Value| {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        (format!("{} v{}", field("name"), field("version")), package.clone())
    };
    let all = metadata["packages"].as_array().context("cargo listed no packages")?;
    // The tree gives the project's own crates with their paths, so they do not match.
    Ok(all.iter().map(titled).filter(|(title, _)| linked.contains(&**title)).collect())
}

fn is_notice(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
    ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"].iter().any(|start| name.starts_with(start))
}
