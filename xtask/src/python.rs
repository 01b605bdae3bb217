//! Cached Python environments for the project's scripts.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cache;
use crate::process::{progress, run};

/// Python, in an environment that holds the packages pinned in the file `requirements`.
pub fn with(requirements: &Path) -> Result<Command> {
    let pins = fs::read(requirements).with_context(|| format!("cannot read {}", requirements.display()))?;
    let environment = cache::folder(&format!("python-{:.12}", cache::sha256(&pins)), |folder| {
        progress(format_args!("Installing the Python packages of {}", requirements.display()));
        create(folder)?;
        run(interpreter(folder).args(["-m", "pip", "install", "--quiet", "--requirement"]).arg(requirements))
    })?;
    Ok(interpreter(&environment))
}

/// Python with pip and nothing else. The machine's own may have no pip.
pub fn bare() -> Result<Command> {
    Ok(interpreter(&cache::folder("python-bare", create)?))
}

fn create(environment: &Path) -> Result<()> {
    run(Command::new("python3").args(["-m", "venv"]).arg(environment))
        .context("cannot make a Python environment; on Debian and Ubuntu, install python3-venv")
}

fn interpreter(environment: &Path) -> Command {
    let mut python = Command::new(environment.join("bin/python"));
    python.env("PYTHONDONTWRITEBYTECODE", "1").env("PIP_DISABLE_PIP_VERSION_CHECK", "1");
    python
}
