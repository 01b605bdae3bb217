//! Starts a guest project from `template/`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{build, guest, paths};

pub(crate) const FILES: [&str; 5] = [".cargo/config.toml", ".gitignore", "Cargo.toml", "model.tflite", "src/main.rs"];

/// Copies the template into a new folder, as a package of that name. It takes the SDK from the repository at `git`, or
/// else from this checkout.
pub fn create(folder: &Path, git: Option<&str>) -> Result<()> {
    if let Some(url) = git {
        ensure!(
            url.contains("://"),
            "cargo takes a repository as a URL, such as https://HOST/PATH or ssh://git@HOST/PATH, not `{url}`"
        );
    }
    ensure!(!folder.exists(), "{} exists already", folder.display());
    let name = folder.file_name().and_then(|name| name.to_str()).context("the folder needs a name")?;
    ensure!(
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)),
        "`{name}` cannot name a package: start with a letter, and use letters, digits, `-` and `_`"
    );
    let sysroot_flag = guest::sysroot_flag()?;
    for file in FILES {
        build::install(&paths::root().join("template").join(file), &folder.join(file))?;
    }
    let edit = |file: &str, change: &dyn Fn(String) -> String| {
        fs::write(folder.join(file), change(fs::read_to_string(folder.join(file))?))
    };
    let sdk = match git {
        Some(url) => format!("git = {}", Value::from(url)),
        None => format!("path = {}", Value::from(guest::workspace().to_string_lossy())),
    };
    edit("Cargo.toml", &|text| text.replace("my-guest", name).replace("path = \"../guest-sdk\"", &sdk))?;
    if let Some(flag) = sysroot_flag.map(Value::from) {
        let note = "# This machine's toolchain lacks the target, so its standard library comes from a cache.";
        edit(".cargo/config.toml", &|text| format!("{text}{note}\nrustflags = [{flag}]\n"))?;
    }
    println!(
        "Created {}. With the plugin installed, `cargo test` and `cargo run -- PHOTO` work there.",
        folder.display()
    );
    Ok(())
}
