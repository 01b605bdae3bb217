//! Hosts that run a guest in many VMs. They take the same arguments, and end by printing their peak memory.

use std::fmt;
use std::process::Command;
use std::sync::Once;

use xtask::process::run;
use xtask::{guest, paths, server};

use crate::host::{Host, Outcome, capped, hosts};

/// What an allocator's own bookkeeping may add to the peak, in KiB.
pub const SLACK: u64 = 3 << 10;

pub enum Embedder {
    /// `embedder.c`, compiled against one release's C API.
    C(Host),
    /// `examples/server/host/src/bin/load.rs`, on `wasmedge-sdk` and so on the newest release.
    Sdk,
}

impl Embedder {
    pub fn all() -> impl Iterator<Item = Self> {
        hosts().filter_map(Self::c).chain(Self::sdk())
    }

    /// Builds the example's programs, unless the machine has no release that `wasmedge-sdk` can be built against.
    pub fn sdk() -> Option<Self> {
        static BUILD: Once = Once::new();
        if hosts().all(|host| host.wasmedge.debian.is_none()) {
            eprintln!("SKIPPED: the host on wasmedge-sdk is tested with Debian's WasmEdge only");
            return None;
        }
        BUILD.call_once(|| server::build().unwrap());
        Some(Self::Sdk)
    }

    pub fn c(host: Host) -> Option<Self> {
        let Some(debian) = &host.wasmedge.debian else {
            eprintln!("SKIPPED: the host on the C API is tested with Debian's WasmEdge only");
            return None;
        };
        run(Command::new("cc")
            .arg(paths::root().join("tests/cli/embedder.c"))
            .args(["-Wall", "-Werror", "-pthread", "-Wl,--allow-shlib-undefined", "-idirafter"])
            .args([debian.root.join("usr/include"), debian.libraries.join("libwasmedge.so")])
            .arg("-o")
            .arg(host.folder.join("embedder")))
        .unwrap();
        Some(Self::C(host))
    }

    /// Runs a guest of `tests/guests/src/bin`. Returns what it printed, and the peak resident memory in KiB.
    pub fn run(&self, [threads, vms]: [u32; 2], folder: &str, guest: &str, work: &str, count: u32) -> (String, u64) {
        static BUILD: Once = Once::new();
        BUILD.call_once(|| run(guest::cargo("build").unwrap().args(["--package", "guest-tests", "--bins"])).unwrap());
        let mut command = capped(&match self {
            Self::C(host) => host.wasmedge.launch(&host.folder.join("embedder")),
            Self::Sdk => server::command("load").unwrap(),
        });
        command.args([&threads.to_string(), &vms.to_string(), folder]);
        command.arg(guest::artifacts().join(guest).with_extension("wasm")).args([work, &count.to_string()]);
        // Two VMs that shared their sessions would pass this limit.
        command.env("WASMEDGE_TRACT_MAX_SESSIONS", "2").env("WASMEDGE_TRACT_LOG", "off");
        let outcome = Outcome::of(&mut command);
        let text = outcome.text().trim();
        let (printed, peak) = text.rsplit_once('\n').unwrap_or(("", text));
        (printed.to_owned(), peak.parse().unwrap())
    }
}

impl fmt::Display for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::C(host) => write!(f, "the C API ({})", host.wasmedge.origin),
            Self::Sdk => f.write_str("wasmedge-sdk"),
        }
    }
}
