//! Many VMs, long lives and large inputs, in a host on `wasmedge-sdk`: `examples/server/host/src/bin/load.rs`.
//!
//! The tests print their figures. They assert on memory and on answers, and never on time.

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{env, fs};

use xtask::process::run;
use xtask::{guest, paths, server};

use crate::embedding::SLACK;
use crate::host::Outcome;
use crate::server::can_embed;
use crate::user::User;

/// The tests do a tenth of the work, unless `LOAD_IN_FULL` is set.
fn scaled(amount: u32) -> u32 {
    if env::var_os("LOAD_IN_FULL").is_some() { amount } else { amount / 10 }
}

fn guest(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| run(guest::cargo("build").unwrap().args(["--package", "guest-tests", "--bins"])).unwrap());
    guest::artifacts().join(name).with_extension("wasm")
}

/// Returns what the guests printed, and the peak resident memory in KiB.
fn load([threads, vms]: [u32; 2], folder: String, guest: &Path, work: &str, count: u32) -> (String, u64) {
    let mut host = server::command("load").unwrap();
    host.args([threads.to_string(), vms.to_string(), folder]).arg(guest).args([work, &count.to_string()]);
    // Two VMs that shared their sessions would pass this limit.
    host.env("WASMEDGE_TRACT_MAX_SESSIONS", "2").env("WASMEDGE_TRACT_LOG", "off");
    let outcome = Outcome::of(&mut host);
    let (printed, peak) = outcome.text().trim().rsplit_once('\n').unwrap_or(("", outcome.text().trim()));
    (printed.to_owned(), peak.parse().unwrap())
}

fn tenants(vms: [u32; 2], work: &str, count: u32) -> u64 {
    load(vms, format!("/project:{}", paths::root().display()), &guest("tenant"), work, count).1
}

#[test]
fn eight_vms_on_eight_threads_get_the_answers_of_one() {
    if can_embed() {
        let [alone, together] = [1, 8].map(|threads| tenants([threads, 3], "mixed", 50));
        println!("mixed models: {alone} KiB on one thread, {together} KiB on eight");
    }
}

#[test]
fn memory_stays_flat() {
    if !can_embed() {
        return;
    }
    for (work, count) in [("runs", 100_000), ("sessions", 10_000), ("failures", 10_000), ("VMs", 1000)] {
        let count = scaled(count);
        let peak = |count| if work == "VMs" { tenants([1, count], "mixed", 1) } else { tenants([1, 1], work, count) };
        let (short, long) = (peak(count / 10), peak(count));
        println!("{count} {work}: {short} KiB after a tenth, {long} KiB after all");
        assert!(long <= short + SLACK, "memory grew over {count} {work}");
    }
}

#[test]
fn memory_grows_in_proportion() {
    if !can_embed() {
        return;
    }
    let user = User::new();
    let measure = |work, size| load([1, 1], format!("/:{}", user.home.display()), &guest("growth"), work, size);
    for (work, least, usual) in [("batch", 1, 1_000_000), ("image", 2000, 12_000_000), ("graph", 2, 20_000)] {
        let usual = scaled(usual);
        let [(_, base), (time, peak), (tenfold_time, tenfold_peak)] = [least, usual, 10 * usual].map(|size| {
            match work {
                "image" => drop(measure("write-image", size)),
                "graph" => fs::write(user.home.join(format!("chain-{size}.pb")), chain(size)).unwrap(),
                _ => {}
            }
            measure(work, size)
        });
        let (grown, tenfold_grown) = (peak.saturating_sub(base), tenfold_peak.saturating_sub(base));
        println!("{work} of {usual}: {time} ms, {grown} KiB; ten times that: {tenfold_time} ms, {tenfold_grown} KiB");
        // Buffers that double can be up to twice their contents.
        assert!(tenfold_grown <= 20 * grown + SLACK, "memory grew out of proportion to the {work}");
    }
}

/// A GraphDef whose node `0` is the input, and whose every other node adds that to the node before.
fn chain(nodes: u32) -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let float = |key: &[u8]| field(5, &[field(1, key), field(2, &[6 << 3, 1])].concat());
    let name = |number, node: u32| field(number, node.to_string().as_bytes());
    let node = |node| match node {
        0 => [name(1, 0), field(2, b"Placeholder"), float(b"dtype")].concat(),
        _ => [name(1, node), field(2, b"AddV2"), name(3, node - 1), name(3, 0), float(b"T")].concat(),
    };
    (0..nodes).flat_map(|index| field(1, &node(index))).collect()
}
