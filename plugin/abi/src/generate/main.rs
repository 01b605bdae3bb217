//! Rewrites the files that repeat the table of host functions. They are committed, so that the guest crate builds on
//! its own.

mod c;
mod docs;
mod rust;

use std::path::{Path, PathBuf};
use std::{fs, io};

/// The pages with tables of functions.
const PAGES: [&str; 8] = [
    "docs/generation.md",
    "docs/host-functions.md",
    "docs/images.md",
    "docs/sound.md",
    "docs/streaming.md",
    "docs/text.md",
    "docs/vision.md",
    "docs/wasi-nn.md",
];

fn main() -> io::Result<()> {
    for (file, text) in stale_files()? {
        fs::write(path(file), text)?;
        println!("rewrote {file}");
    }
    Ok(())
}

/// Each file that differs from what the table gives, and what it should hold.
fn stale_files() -> io::Result<Vec<(&'static str, String)>> {
    let mut files = vec![
        ("guest-sdk/src/sys/imports.rs", rust::imports()),
        ("guest-sdk/src/sys/upstream.rs", rust::upstream()),
        ("examples/c/wasmedge_tract.h", c::header()),
    ];
    for page in PAGES {
        files.push((page, docs::with_tables(&fs::read_to_string(path(page))?)?));
    }
    files.retain(|(file, text)| fs::read_to_string(path(file)).ok().as_ref() != Some(text));
    Ok(files)
}

fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file)
}

#[cfg(test)]
mod tests {
    use wasmedge_tract_abi::SECTIONS;

    use super::*;

    #[test]
    fn no_generated_file_is_stale() {
        let stale: Vec<_> = stale_files().unwrap().into_iter().map(|(file, _)| file).collect();
        assert!(
            stale.is_empty(),
            "{stale:?} differ from the table: `cargo run --release --package wasmedge-tract-abi`"
        );
    }

    #[test]
    fn every_section_has_one_table_in_the_docs() {
        let pages = PAGES.map(|page| fs::read_to_string(path(page)).unwrap()).concat();
        for section in SECTIONS {
            let tables = pages.lines().filter(|line| docs::marked_section(line) == Some(section.name)).count();
            assert_eq!(tables, 1, "the tables of section {}", section.name);
        }
    }
}
