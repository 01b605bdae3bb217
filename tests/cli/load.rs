//! Large inputs. `tests/guests/src/bin/growth.rs` is the guest.
//!
//! The test prints its figures. It asserts on memory and on answers, and never on time.

use std::{env, fs};

use crate::embedder::{Embedder, SLACK};
use crate::host::{Host, blank_webp, hosts};
use crate::user::User;

/// The sizes are a tenth of those given, unless `LOAD_IN_FULL` is set.
fn scaled(size: u32) -> u32 {
    if env::var_os("LOAD_IN_FULL").is_some() { size } else { size / 10 }
}

#[test]
fn memory_grows_in_proportion() {
    let Some(embedder) = hosts().last().and_then(Embedder::c) else { return };
    let user = User::new();
    let measure = |work, size| embedder.run([1, 1], &format!("/:{}", user.home.display()), "growth", work, size);
    // The last number is the most bytes for each row, pixel or node, beyond what the guest itself holds. A row of the
    // batch is 12 bytes in and 12 out. One row of the model's 8x8 input draws on five eighths of a PNG's rows.
    for (work, smallest, usual, max_bytes) in
        [("batch", 1, 1_000_000, 40), ("image", 2000, 12_000_000, 2), ("graph", 2, 20_000, 5000)]
    {
        let usual = scaled(usual);
        let [(_, base), (time, peak), (tenfold_time, tenfold_peak)] = [smallest, usual, 10 * usual].map(|size| {
            match work {
                "image" => drop(measure("write-image", size)),
                "graph" => fs::write(user.home.join(format!("chain-{size}.pb")), chain(size)).unwrap(),
                _ => {}
            }
            measure(work, size)
        });
        let (grown, tenfold_grown) = (peak.saturating_sub(base), tenfold_peak.saturating_sub(base));
        println!("{work} of {usual}: {time} ms, {grown} KiB; ten times that: {tenfold_time} ms, {tenfold_grown} KiB");
        let file_bytes = |name: String| fs::metadata(user.home.join(name)).unwrap().len();
        for (size, grown) in [(u64::from(usual), grown), (10 * u64::from(usual), tenfold_grown)] {
            let guests_own = match work {
                "image" => file_bytes(format!("photo-{size}.png")),
                "graph" => file_bytes(format!("chain-{size}.pb")),
                _ => 24 * size,
            };
            // The lower bound shows that the peak was measured at all.
            let expected =
                (guests_own / 2 / 1024).saturating_sub(SLACK)..=(guests_own + max_bytes * size) / 1024 + SLACK;
            assert!(expected.contains(&grown), "the {work} of {size} took {grown} KiB, not {expected:?}");
        }
        // Buffers that double can be up to twice their contents.
        assert!(tenfold_grown <= 20 * grown + SLACK, "memory grew out of proportion to the {work}");
    }
}

#[test]
fn an_image_draws_on_the_memory_limit() {
    let classify = |host: &Host| {
        host.write("blank.webp", blank_webp(4096));
        host.example("classify /models/colors.tflite blank.webp")
    };
    for host in hosts() {
        let host = host.with("WASMEDGE_TRACT_MAX_MEMORY_BYTES", "200M");
        assert!(!classify(&host).text().is_empty());
        classify(&host.with("WASMEDGE_TRACT_MAX_MEMORY_BYTES", "64M"))
            .assert_fails("not enough memory to decode the 4096x4096 WebP image");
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
