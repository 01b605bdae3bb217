//! Runs guests under WasmEdge.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use xtask::wasmedge::WasmEdge;
use xtask::{build, paths};

static RELEASES: LazyLock<Vec<WasmEdge>> = LazyLock::new(|| {
    build::plugin().unwrap();
    build::examples().unwrap();
    WasmEdge::all().unwrap()
});

/// What a host may map for writing. Its address space is no measure: WasmEdge reserves 8 GiB or more for each guest.
const MAX_KIB: u32 = 2 << 20;
const MAX_SECONDS: u32 = 300;

/// One WasmEdge release, and a scratch folder that is the working directory of both host and guest.
/// The guest also sees `tests/models` as `/models`.
pub struct Host {
    pub wasmedge: &'static WasmEdge,
    pub folder: PathBuf,
    environment: Vec<(String, String)>,
}

/// A host for each release, in turn.
pub fn hosts() -> impl Iterator<Item = Host> {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    RELEASES.iter().map(|wasmedge| {
        println!("under WasmEdge ({})", wasmedge.origin);
        let name = format!("host-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&folder).unwrap();
        Host { wasmedge, folder, environment: Vec::new() }
    })
}

pub fn models() -> PathBuf {
    paths::root().join("tests/models")
}

pub fn model(name: &str) -> Vec<u8> {
    fs::read(models().join(name)).unwrap()
}

/// A lossless WebP of a black square. It has 30 bytes, and takes 7 for each pixel to decode.
pub fn blank_webp(side: u32) -> Vec<u8> {
    let size = ((side - 1) << 14 | (side - 1)).to_le_bytes();
    [b"RIFF\x16\0\0\0WEBPVP8L\x0A\0\0\0\x2F", &size[..], b"\x88\x88\x08\0\0"].concat()
}

/// The same host under a cap on memory and time, and without any setting that the tests were started with, other than
/// the instruction set. It exits with 124 when its time is up.
pub fn capped(host: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-ec").arg(format!(r#"ulimit -d {MAX_KIB}; exec timeout --foreground {MAX_SECONDS} "$0" "$@""#));
    shell.arg(host.get_program()).args(host.get_args());
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("WASMEDGE_TRACT_") && !name.ends_with("_CPU")) {
        shell.env_remove(name);
    }
    shell.envs(host.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}

impl Host {
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.to_owned(), value.as_ref().to_str().unwrap().to_owned()));
        self
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.join(name)).unwrap()
    }

    /// The CLI, [`capped`].
    pub fn command(&self) -> Command {
        let mut command = capped(&self.wasmedge.command());
        command.current_dir(&self.folder).envs(self.environment.iter().cloned());
        command
    }

    pub fn run(&self, guest: &Path, args: &str) -> Outcome {
        let folders = ["--dir", ".:.", "--dir", &format!("/models:{}", models().display())];
        Outcome::of(self.command().args(folders).arg(guest).args(args.split_whitespace()))
    }

    /// `command` is an example's name and its arguments.
    pub fn example(&self, command: &str) -> Outcome {
        let (name, args) = command.split_once(' ').unwrap_or((command, ""));
        self.run(&paths::examples().join(name).with_extension("wasm"), args)
    }

    pub fn run_text(&self, wat: &str) -> Outcome {
        self.write("guest.wasm", wat::parse_str(wat).unwrap());
        self.run("guest.wasm".as_ref(), "")
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

pub struct Outcome {
    /// `None` if a signal ended the host.
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self { status: output.status.code(), stdout: output.stdout, stderr: String::from_utf8(output.stderr).unwrap() }
    }

    /// What a successful guest printed.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert_eq!(self.status, Some(0), "{}{}", String::from_utf8_lossy(&self.stdout), self.stderr);
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&self, mention: &str) {
        assert_eq!(self.status, Some(1), "{}", self.stderr);
        assert!(self.stderr.contains(mention), "{mention:?} is not in:\n{}", self.stderr);
    }
}
