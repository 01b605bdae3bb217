//! Many VMs in one process, and long lives. `embedder.c` is the host, and `tests/guests/src/bin/tenant.rs` the guest.

use std::process::Command;

use xtask::process::run;
use xtask::{guest, paths};

use crate::host::{Host, Outcome, hosts};

/// What an allocator's own bookkeeping may add to the peak, in KiB.
pub const SLACK: u64 = 3 << 10;

/// The releases whose headers and library are at hand, each with the embedder compiled against it.
fn embedders() -> impl Iterator<Item = Host> {
    run(guest::cargo("build").unwrap().args(["--package", "guest-tests", "--bin", "tenant"])).unwrap();
    hosts().filter(|host| {
        let Some(debian) = &host.wasmedge.debian else {
            eprintln!("SKIPPED: embedding is tested with Debian's WasmEdge only");
            return false;
        };
        run(Command::new("cc")
            .arg(paths::root().join("tests/cli/embedder.c"))
            .args(["-Wall", "-Werror", "-pthread", "-Wl,--allow-shlib-undefined", "-idirafter"])
            .args([debian.root.join("usr/include"), debian.libraries.join("libwasmedge.so")])
            .arg("-o")
            .arg(host.folder.join("embedder")))
        .unwrap();
        true
    })
}

/// Returns the peak resident memory, in KiB.
fn embed(host: &Host, threads: u32, vms: u32, work: &str, count: u32) -> u64 {
    let mut embedder = host.wasmedge.launch(&host.folder.join("embedder"));
    embedder.args([threads, vms].map(|number| number.to_string())).arg(format!("/project:{}", paths::root().display()));
    embedder.arg(guest::artifacts().join("tenant.wasm")).args([work, &count.to_string()]);
    // Two VMs that shared their sessions would pass this limit.
    embedder.env("WASMEDGE_TRACT_MAX_SESSIONS", "2").env("WASMEDGE_TRACT_LOG", "off");
    Outcome::of(&mut embedder).text().trim().parse().unwrap()
}

#[track_caller]
fn assert_flat(what: &str, origin: &str, [short, long]: [u64; 2]) {
    println!("{origin}: {what}: {short} KiB after a tenth, {long} KiB after all");
    assert!(long <= short + SLACK, "memory grew over {what}");
}

#[test]
fn eight_vms_on_eight_threads_get_the_right_answers_and_share_nothing() {
    for host in embedders() {
        embed(&host, 8, 3, "mixed", 50);
    }
}

#[test]
fn memory_stays_flat() {
    for host in embedders() {
        let origin = &host.wasmedge.origin;
        for (work, count) in [("runs", 100_000), ("sessions", 10_000), ("failures", 10_000)] {
            assert_flat(
                &format!("{count} {work}"),
                origin,
                [count / 10, count].map(|count| embed(&host, 1, 1, work, count)),
            );
        }
        assert_flat("1000 VMs", origin, [100, 1000].map(|vms| embed(&host, 1, vms, "mixed", 1)));
    }
}
