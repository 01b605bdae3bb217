//! Unpacks Debian packages of any suite into a folder, without root and without touching the machine's own apt state.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cache;
use crate::process::{find, progress, read, run};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The Debian mirror that this machine is set up to use, if it is a Debian machine.
pub fn mirror() -> Option<String> {
    let mut apt = Command::new(find("apt-get")?);
    let sources = read(apt.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"])).ok()?;
    sources.lines().find(|source| source.ends_with("/debian/")).map(str::to_owned)
}

/// The suite that this machine runs.
pub fn own_suite() -> Result<String> {
    let release = fs::read_to_string("/etc/os-release").context("cannot read /etc/os-release")?;
    let suite = release.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    Ok(suite.context("/etc/os-release names no suite")?.to_owned())
}

/// A program that is named as its package is: the installed one, or else that of this machine's suite, in the cache.
pub fn program(name: &str) -> Result<PathBuf> {
    let unpacked = || {
        let suite = own_suite()?;
        cache::folder(&format!("{name}-{suite}"), |folder| {
            progress(format_args!("Unpacking {name} from Debian {suite}"));
            unpack(&suite, &[name], folder)?;
            let start = format!(r#"LD_LIBRARY_PATH="$usr/lib/{ARCH}-linux-gnu" exec "$usr/bin/{name}" "$@""#);
            let script = format!("#!/bin/sh\nusr=${{0%/*}}/usr\n{start}\n");
            fs::write(folder.join(name), script)?;
            Ok(fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755))?)
        })
    };
    find(name).map_or_else(|| Ok(unpacked().with_context(|| format!("please install {name}"))?.join(name)), Ok)
}

/// Packages of one suite, with all that they need.
#[derive(Debug)]
pub struct Unpacked {
    pub root: PathBuf,
    pub libraries: PathBuf,
    pub loader: PathBuf,
}

impl Unpacked {
    /// `architecture` is as Rust names it.
    pub fn at(root: PathBuf, architecture: &str) -> Result<Self> {
        let libraries = root.join(format!("usr/lib/{architecture}-linux-gnu"));
        let is_loader = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with("ld-linux");
        let loader = fs::read_dir(&libraries)?.flatten().find(is_loader);
        let loader = loader.with_context(|| format!("no dynamic loader in {}", libraries.display()))?.path();
        Ok(Self { root, libraries, loader })
    }

    /// The suite's C library may be newer than the machine's, so its own loader starts its programs. The next argument
    /// is the program.
    pub fn loader(&self) -> Command {
        let mut loader = Command::new(&self.loader);
        loader.arg("--library-path").arg(format!("{0}:{0}/pulseaudio", self.libraries.display()));
        loader
    }
}

/// Unpacks `packages` and all that they depend on, the C library included, below `folder`.
pub fn unpack(suite: &str, packages: &[&str], folder: &Path) -> Result<()> {
    let own = read(Command::new("dpkg").arg("--print-architecture")).context("this is not a Debian machine")?;
    unpack_for(&own, suite, packages, folder)
}

/// The same for any architecture.
pub fn unpack_for(architecture: &str, suite: &str, packages: &[&str], folder: &Path) -> Result<()> {
    let mirror = mirror().context("this machine's apt has no Debian mirror")?;
    let state = folder.join("apt");
    for needed in ["lists/partial", "archives/partial"] {
        fs::create_dir_all(state.join(needed))?;
    }
    fs::write(state.join("sources.list"), format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"))?;
    fs::write(state.join("nothing-installed"), "")?;

    let (at, user) = (state.display(), read(Command::new("id").arg("-un"))?);
    let options = [
        format!("Dir::Etc::SourceList={at}/sources.list"),
        format!("Dir::State::Lists={at}/lists"),
        format!("Dir::State::Status={at}/nothing-installed"),
        format!("Dir::Cache={at}"),
        format!("APT::Sandbox::User={user}"),
        format!("APT::Architecture={architecture}"),
        format!("APT::Architectures={architecture}"),
        "Dir::Etc::SourceParts=-".to_owned(),
        "Debug::NoLocking=true".to_owned(),
        "Acquire::Retries=3".to_owned(),
    ];
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.arg("-qq").args(options.iter().flat_map(|option| ["-o", option]));
        apt
    };
    run(apt().arg("update"))?;
    run(apt().args(["install", "--download-only", "--no-install-recommends"]).args(packages))?;
    for package in cache::files(&state.join("archives"), "deb")? {
        run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(folder))?;
    }
    Ok(fs::remove_dir_all(state)?)
}
