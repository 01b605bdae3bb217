//! A project outside the checkout, on what a release consists of: the archive, the crate and the README.

use std::fs;
use std::path::PathBuf;

use xtask::assets::PORTRAIT;
use xtask::{dist, elf, guest, paths, template};

use crate::host::{Outcome, models};
use crate::user::{User, users};

const README: &str = include_str!("../../README.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    README.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Runs cargo as in a new account, so that no git dependency is left in the real one.
fn in_project(user: &User, line: &str) -> Outcome {
    let mut shell = user.shell(&user.home.join("my-guest"), line);
    Outcome::of(shell.env("CARGO_HOME", user.home.join("cargo")).env_remove("CARGO_TARGET_DIR"))
}

fn depend_on(user: &User, source: &str) {
    let manifest = user.home.join("my-guest/Cargo.toml");
    let text = fs::read_to_string(&manifest).unwrap();
    let old = text.lines().find(|line| line.starts_with("wasmedge-tract-guest")).unwrap();
    fs::write(manifest, text.replace(old, &format!("wasmedge-tract-guest = {{ {source} }}"))).unwrap();
}

fn unpack_archive(user: &User) -> PathBuf {
    let archive = dist::archive(&user.home).unwrap();
    assert!(fs::metadata(&archive).unwrap().len() < 30_000_000);
    Outcome::of(&mut user.shell(&user.home, "sha256sum --check *.sha256; tar -xzf *.tar.gz")).text();
    let root = archive.with_extension("").with_extension("");
    for file in ["setup", "plugin/libwasmedge_image.so", "wasi-nn/libwasi_nn.so", "wasi-nn/libwasmedge_tract.so.0"] {
        for library in elf::needed(&root.join(file)).unwrap() {
            let runtime = ["ld-linux", "libc.", "libdl.", "libgcc_s.", "libm.", "libpthread."];
            assert!(runtime.iter().any(|name| library.starts_with(name)), "{file} needs {library}");
        }
    }
    let licences = fs::read_to_string(root.join("THIRD-PARTY-LICENSES")).unwrap();
    assert!(["tract-core v", "clap v", "argh v", "MediaPipe"].iter().all(|name| licences.contains(name)));
    root
}

/// Packages the SDK, which also builds the package, and returns the folder that it unpacks to.
fn unpack_crate(user: &User) -> PathBuf {
    let line = "cargo package --allow-dirty --target wasm32-wasip1; tar -xzf \"$CARGO_TARGET_DIR\"/package/*.crate \
                --one-top-level=crate --strip-components=1 -C \"$USER_HOME\"";
    let mut shell = user.shell(&guest::workspace(), line);
    shell.env("CARGO_TARGET_DIR", user.home.join("target"));
    Outcome::of(shell.envs(guest::sysroot_flag().unwrap().map(|flag| ("CARGO_ENCODED_RUSTFLAGS", flag)))).text();
    let folder = user.home.join("crate");
    ["README.md", "LICENSE-MIT", "LICENSE-APACHE"].iter().for_each(|file| assert!(folder.join(file).is_file()));
    folder
}

/// A repository of the checkout as it stands, committed or not.
fn snapshot(user: &User) -> String {
    user.run(
        r#"export GIT_DIR="$USER_HOME/repository"; git init -q --bare; export GIT_WORK_TREE=.
           git add --all; git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test"#,
    )
    .text();
    format!("file://{}/repository", user.home.display()).replace(' ', "%20")
}

#[test]
fn the_archive_works_without_rust_and_with_the_packaged_and_the_git_sdk() {
    let Some(user) = users().pop() else { return };
    let root = unpack_archive(&user);
    // The first block of its instructions, with only WasmEdge and the system's own programs at hand.
    let manual = fs::read_to_string(root.join("INSTALL.md")).unwrap();
    let commands = manual.split("```sh\n").nth(1).and_then(|block| block.split("```").next()).unwrap();
    let without_rust =
        |line: &str| Outcome::of(&mut user.shell(&root, &format!("PATH=$USER_HOME/bin HOME=$USER_HOME; {line}")));
    fs::create_dir(user.home.join("Pictures")).unwrap();
    fs::copy(PORTRAIT.fetch().unwrap(), user.home.join("Pictures/me.jpg")).unwrap();
    let doctor = without_rust("./setup doctor");
    assert!(doctor.status == Some(1) && String::from_utf8_lossy(&doctor.stdout).contains("Run `./setup install`"));
    assert!(without_rust(commands).text().contains("/photos/me.jpg\tclass 0\t0.9"));
    without_rust("./setup doctor").text();

    let test = "cargo test; cargo run -- flag.png";
    let check = |outcome: Outcome| {
        assert!(outcome.text().contains("1 passed") && outcome.text().contains("\ngreen: 0.6"), "{}", outcome.text());
    };
    template::create(&user.home.join("my-guest"), Some(&snapshot(&user))).unwrap();
    let manifest = fs::read_to_string(user.home.join("my-guest/Cargo.toml")).unwrap();
    assert!(manifest.contains("git = \"file://") && !manifest.contains("path"), "{manifest}");
    fs::copy(models().join("flag.png"), user.home.join("my-guest/flag.png")).unwrap();
    check(in_project(&user, test));
    for folder in [unpack_crate(&user), root.join("guest-sdk")] {
        depend_on(&user, &format!("path = {folder:?}"));
        check(in_project(&user, test));
    }
    assert!(root.join("template/.cargo/config.toml").is_file() && root.join("examples/c/wasmedge_tract.h").is_file());

    without_rust("./setup uninstall").text();
    assert_eq!(fs::read_dir(user.plugins()).unwrap().count(), 0);
}

/// The first block's commands are those of `.ci/run`. The second block and the guest are run here.
#[test]
fn the_readme_works_as_written() {
    let [first, second] = Vec::from_iter(blocks("sh"))[..] else { panic!("a block of the README is not tested") };
    let checks = fs::read_to_string(paths::root().join(".ci/run")).unwrap();
    for command in first.lines().map(|line| line.split('#').next().unwrap().trim()) {
        assert!(checks.lines().any(|line| line == command), ".ci/run does not run `{command}`");
    }

    let Some(user) = users().into_iter().next() else { return };
    let (in_checkout, in_guest) = second.split_once("cd ../my-guest").unwrap();
    user.run(&in_checkout.replace("../my-guest", r#""$USER_HOME/my-guest""#)).text();
    assert!(in_project(&user, &format!("cd .{in_guest}")).text().contains("1 passed"));

    let project = user.home.join("my-guest");
    fs::write(project.join("src/main.rs"), blocks("rust,no_run").next().unwrap()).unwrap();
    fs::copy(models().join("flag.png"), project.join("photo.jpg")).unwrap();
    assert!(in_project(&user, "cargo run").text().starts_with("green: 0.6"));
}

#[test]
fn the_readme_links_every_page_and_nothing_that_is_missing() {
    let links: Vec<_> = README.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()).collect();
    for link in links.iter().filter(|link| !link.starts_with("https:")) {
        assert!(paths::root().join(link).exists(), "{link} is missing");
    }
    for entry in fs::read_dir(paths::root().join("docs")).unwrap() {
        let page = format!("docs/{}", entry.unwrap().file_name().display());
        assert!(!page.ends_with(".md") || links.contains(&&*page), "the README does not link {page}");
    }
}

#[test]
fn a_new_project_overwrites_nothing() {
    let user = User::new();
    assert!(template::create(&user.home.join("bin"), None).unwrap_err().to_string().contains("exists already"));
    assert!(template::create(&user.home.join("a guest"), None).unwrap_err().to_string().contains("cannot name"));
    let error = template::create(&user.home.join("guest"), Some("git@example.org:tract.git")).unwrap_err();
    assert!(error.to_string().contains("ssh://") && !user.home.join("guest").exists());
}
