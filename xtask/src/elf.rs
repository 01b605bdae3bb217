//! What a program or library asks of the dynamic loader.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use object::read::elf::{Dyn, ElfFile64};
use object::{Object, ObjectSymbol, elf};

/// WasmEdge runs on 64-bit machines only.
fn inspect<T>(file: &Path, look: impl FnOnce(ElfFile64) -> object::Result<T>) -> Result<T> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let found = ElfFile64::parse(&*bytes).and_then(look);
    found.with_context(|| format!("{} is not a 64-bit ELF program or library", file.display()))
}

/// The shared libraries that it is linked against.
pub fn needed(file: &Path) -> Result<Vec<String>> {
    inspect(file, |file| {
        let (sections, endian, data) = (file.elf_section_table(), file.endian(), file.data());
        let Some((entries, strings)) = sections.dynamic(endian, data)? else { return Ok(Vec::new()) };
        let strings = sections.strings(endian, data, strings)?;
        let needed = entries.iter().filter(|entry| entry.d_tag(endian) == elf::DT_NEEDED);
        needed.map(|entry| Ok(String::from_utf8_lossy(entry.string(endian, strings)?).into())).collect()
    })
}

/// Whether the libraries that it loads can see this symbol of its own.
pub fn exports(file: &Path, name: &str) -> Result<bool> {
    inspect(file, |file| Ok(file.dynamic_symbols().any(|symbol| !symbol.is_undefined() && symbol.name() == Ok(name))))
}

/// The `N` of the newest `GLIBC_2.N` that it names: what a library needs, or what glibc itself offers.
pub fn newest_glibc(file: &Path) -> Result<Option<u32>> {
    inspect(file, |file| {
        let (symbols, endian) = (file.elf_dynamic_symbol_table(), file.endian());
        let Some(versions) = file.elf_section_table().versions(endian, file.data())? else { return Ok(None) };
        let minor = |(index, _)| {
            let version = versions.version(versions.version_index(endian, index).into()).ok()??;
            str::from_utf8(version.name()).ok()?.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok()
        };
        Ok(symbols.enumerate().filter_map(minor).max())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_program_needs_no_more_than_its_c_library_offers() {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let libc = Path::new(maps.split_whitespace().find(|word| word.ends_with("/libc.so.6")).unwrap());
        let program = &std::env::current_exe().unwrap();
        assert!(needed(program).unwrap().contains(&"libc.so.6".into()));
        assert!(exports(libc, "write").unwrap() && !exports(program, "write").unwrap());
        assert!((17..=newest_glibc(libc).unwrap().unwrap()).contains(&newest_glibc(program).unwrap().unwrap()));
        assert!(needed(Path::new("Cargo.toml")).unwrap_err().to_string().contains("not a 64-bit ELF"));
    }
}
