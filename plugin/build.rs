//! Has the linker lay the library's code out by `layout.ld`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=layout.ld");
    // The toolchain's own linkers read such a script. One that the user has chosen may not: mold and gold would fail.
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS")?;
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && !flags.contains("fuse-ld") && !flags.contains("ld-path") {
        // A copy, because the build folder may outlive this checkout.
        let script = Path::new(&env::var("OUT_DIR")?).join("layout.ld");
        fs::copy("layout.ld", &script)?;
        println!("cargo::rustc-cdylib-link-arg=-T{}", script.display());
    }
    Ok(())
}
