//! A user's home folder outside the checkout, with a WasmEdge in it as WasmEdge's installer lays one out.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, process};

use xtask::wasmedge::WasmEdge;

use crate::host::{Outcome, hosts};

pub struct User {
    pub home: PathBuf,
}

/// A user of each of Debian's releases. The machine's own is left out: installing into it would change the machine.
pub fn users() -> Vec<User> {
    let users: Vec<_> = hosts().filter_map(|host| User::of(host.wasmedge)).collect();
    if users.is_empty() {
        eprintln!("SKIPPED: installing is tested with Debian's WasmEdge only");
    }
    users
}

impl User {
    /// Without a WasmEdge.
    pub fn new() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("wasmedge-tract user {}-{}", process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let home = env::temp_dir().canonicalize().unwrap().join(name);
        fs::create_dir(&home).unwrap();
        fs::create_dir(home.join("bin")).unwrap();
        Self { home }
    }

    fn of(wasmedge: &WasmEdge) -> Option<Self> {
        let (debian, user) = (wasmedge.debian.as_ref()?, Self::new());
        let lib = user.home.join("lib");
        fs::create_dir(&lib).unwrap();
        symlink(debian.libraries.join("libwasmedge.so.0"), lib.join("libwasmedge.so.0")).unwrap();
        let (loader, cli) = (wasmedge.command().get_program().to_owned(), debian.root.join("usr/bin/wasmedge"));
        let libraries = env::join_paths([&lib, &debian.libraries]).unwrap();
        user.set_wasmedge(&format!("exec {loader:?} --library-path {libraries:?} {cli:?} \"$@\""));
        // The library's place decides where `install` writes, so it must be this one.
        let trace = user.run("LD_DEBUG=libs wasmedge --version").stderr;
        assert!(trace.contains(&format!("calling init: {}/libwasmedge.", lib.display())), "{trace}");
        Some(user)
    }

    /// Makes a shell script the `wasmedge` on this user's `PATH`.
    pub fn set_wasmedge(&self, script: &str) {
        // Written by another process, or one that a second test forks meanwhile would keep the file busy.
        let (text, file) = (self.home.join("wasmedge.sh"), self.home.join("bin/wasmedge"));
        fs::write(&text, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&text, PermissionsExt::from_mode(0o755)).unwrap();
        Outcome::of(Command::new("cp").args([text, file])).text();
    }

    /// Where this user's WasmEdge looks of its own accord.
    pub fn plugins(&self) -> PathBuf {
        self.home.join("plugin")
    }

    /// A shell command in `folder`, which finds this user's WasmEdge.
    pub fn shell(&self, folder: &Path, line: &str) -> Command {
        let path = env::var_os("PATH").unwrap();
        let path = env::join_paths([self.home.join("bin")].into_iter().chain(env::split_paths(&path))).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(folder).env("PATH", path).env_remove("WASMEDGE_PLUGIN_PATH");
        shell.env("USER_HOME", &self.home);
        shell
    }

    /// Runs a command in the checkout. `$USER_HOME` is this user's folder.
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.shell(xtask::paths::root(), line))
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.home);
    }
}
