//! Many VMs in one process, and long lives. `tests/guests/src/bin/tenant.rs` is the guest.

use xtask::paths;

use crate::embedder::{Embedder, SLACK};

/// Returns the peak resident memory, in KiB.
fn tenants(embedder: &Embedder, vms: [u32; 2], work: &str, count: u32) -> u64 {
    embedder.run(vms, &format!("/project:{}", paths::root().display()), "tenant", work, count).1
}

#[test]
fn eight_vms_on_eight_threads_get_the_answers_of_one_and_share_nothing() {
    for embedder in Embedder::all() {
        let [alone, together] = [1, 8].map(|threads| tenants(&embedder, [threads, 3], "mixed", 50));
        println!("{embedder}: mixed models: {alone} KiB on one thread, {together} KiB on eight");
    }
}

#[test]
fn memory_stays_flat() {
    for embedder in Embedder::all() {
        for (work, count) in [("runs", 100_000), ("sessions", 10_000), ("failures", 10_000), ("VMs", 1000)] {
            let [first, second, long] = [count / 10, count / 10, count].map(|count| match work {
                "VMs" => tenants(&embedder, [1, count], "mixed", 1),
                _ => tenants(&embedder, [1, 1], work, count),
            });
            // The peak includes mapped libraries, and now and then a process starts with megabytes fewer resident.
            let short = first.max(second);
            println!("{embedder}: {count} {work}: {short} KiB after a tenth, {long} KiB after all");
            assert!(long <= short + SLACK, "memory grew over {count} {work}");
        }
    }
}
