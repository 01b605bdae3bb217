//! `cargo xtask install`, `uninstall` and `doctor`.

use std::fs;
use std::path::Path;

use xtask::paths;

use crate::host::Outcome;
use crate::user::{User, users};

const CLASSIFY: &str = "wasmedge --dir .:tests/models dist/examples/classify.wasm colors.tflite flag.png";
const CORE: &str = "libwasmedge_tract.so.0";
const UPSTREAM: &str = "libwasmedgePluginWasmEdgeImage.so";

/// Stands in for upstream's image plugin: WasmEdge accepts it under that name.
const RIVAL: &str = r#"
    unsigned WasmEdge_VersionGetMinor(void);
    struct { const char *name, *about; unsigned api, version[4], modules, options; void *lists[2]; } plugin = {"wasmedge_image", ""};
    void *WasmEdge_Plugin_GetDescriptor(void) { plugin.api = WasmEdge_VersionGetMinor() < 17 ? 4 : 5; return &plugin; }"#;

fn compile(user: &User, source: &str, flags: &str, output: &Path) {
    fs::create_dir_all(output.parent().unwrap()).unwrap();
    fs::write(user.home.join("source.c"), source).unwrap();
    user.run(&format!(r#"cc "$USER_HOME/source.c" {flags} -o {output:?}"#)).text();
}

fn copy_plugin(user: &User, to: &Path) {
    user.run(&format!("mkdir -p {to:?}; cp dist/plugin/*.so dist/plugin/{CORE} {to:?}")).text();
}

fn doctor(user: &User, plugin_path: &Path) -> Outcome {
    user.run(&format!("WASMEDGE_PLUGIN_PATH={plugin_path:?} cargo xtask doctor"))
}

#[track_caller]
fn assert_problem(outcome: &Outcome, mention: &str) {
    let report = String::from_utf8_lossy(&outcome.stdout);
    let found = report.lines().any(|line| line.starts_with("PROBLEM") && line.contains(mention));
    assert!(outcome.status == Some(1) && found, "{mention:?} is not in:\n{report}{}", outcome.stderr);
}

#[test]
fn wasmedge_finds_what_is_installed_and_uninstalling_leaves_nothing() {
    for user in users() {
        assert_problem(&user.run("cargo xtask doctor"), "none of the folders");
        user.run("cargo xtask install; cargo xtask install; cargo xtask doctor").text();
        assert!(user.run(CLASSIFY).text().starts_with("green"));
        assert!(!user.run("wasmedge --version").text().contains("wasi_nn"));
        user.run("cargo xtask uninstall; cargo xtask uninstall").text();
        assert_eq!(fs::read_dir(user.plugins()).unwrap().count(), 0);
    }
}

#[test]
fn upstreams_plugin_is_set_aside_only_on_request_and_comes_back() {
    for user in users() {
        let rival = user.plugins().join(UPSTREAM);
        compile(&user, RIVAL, "-shared -fPIC", &rival);
        let original = fs::read(&rival).unwrap();
        user.run("cargo xtask install").assert_fails(UPSTREAM);
        assert_eq!(fs::read_dir(user.plugins()).unwrap().count(), 1);

        user.run("cargo xtask install --replace; cargo xtask doctor").text();
        assert!(user.run(CLASSIFY).text().starts_with("green"));
        user.run("cargo xtask uninstall").text();
        assert_eq!((fs::read(&rival).unwrap(), fs::read_dir(user.plugins()).unwrap().count()), (original, 1));
    }
}

#[test]
fn a_named_folder_needs_no_wasmedge_and_keeps_the_users_files() {
    let user = User::new();
    user.set_wasmedge("exit 1");
    user.run("cargo xtask install").assert_fails("name one");
    user.run("cargo xtask install --force").assert_fails("--force");
    user.run(r#"cargo xtask install "$USER_HOME/mine""#).text();
    let own = user.home.join("mine/wasmedge-tract");
    assert!(own.join(CORE).is_file());
    fs::write(own.join("notes.txt"), "").unwrap();
    user.run(r#"cargo xtask uninstall "$USER_HOME/mine""#).text();
    assert_eq!(Vec::from_iter(fs::read_dir(own).unwrap().map(|entry| entry.unwrap().file_name())), ["notes.txt"]);
}

#[test]
fn the_doctor_finds_what_shadows_the_plugin() {
    for user in users() {
        let early = user.home.join("early");
        copy_plugin(&user, &user.plugins());
        doctor(&user, &paths::plugin()).text();

        compile(&user, RIVAL, "-shared -fPIC", &early.join("librenamed.so"));
        assert_problem(&doctor(&user, &early), "librenamed.so shadows");

        fs::remove_dir_all(&early).unwrap();
        copy_plugin(&user, &early);
        user.run(&format!("echo another build >> {:?}", early.join(CORE))).text();
        assert_problem(&doctor(&user, &early), "early/libwasmedge_image.so shadows");

        fs::remove_file(early.join(CORE)).unwrap();
        assert_problem(&doctor(&user, &early), "is missing");
    }
}

#[test]
fn the_doctor_finds_a_glibc_that_is_too_old() {
    for user in users() {
        copy_plugin(&user, &user.plugins());
        let mut core = fs::read(user.plugins().join(CORE)).unwrap();
        let at = core.windows(10).position(|text| text == b"GLIBC_2.17").unwrap();
        core[at..][..10].copy_from_slice(b"GLIBC_2.99");
        fs::write(user.plugins().join(CORE), core).unwrap();
        assert_problem(&user.run("cargo xtask doctor"), "needs glibc 2.99");
    }
}

#[test]
fn the_doctor_finds_an_unsupported_release_or_path() {
    let user = User::new();
    for (version, mention) in [("0.13.5", "too old"), ("0.14.0", "too old"), ("0.18.0-alpha.1", "newer than")] {
        user.set_wasmedge(&format!("exec echo wasmedge version {version}"));
        assert_problem(&doctor(&user, &paths::plugin()), mention);
    }
    assert_problem(&doctor(&user, "dist/plugin:".as_ref()), "ends in `:`");
}

#[test]
fn the_doctor_finds_a_host_that_hides_the_api() {
    let user = User::new();
    let source = "void WasmEdge_ModuleInstanceCreateWithData(void) {} int main(void) {}";
    compile(&user, source, "", &user.home.join("static"));
    assert_problem(&user.run(r#"cargo xtask doctor "$USER_HOME/static""#), "linked statically");
    compile(&user, source, "-rdynamic", &user.home.join("open"));
    assert!(user.run(r#"cargo xtask doctor "$USER_HOME/open""#).text().contains("exports"));
}

#[test]
fn the_doctor_accepts_a_host_that_opens_the_library_as_it_runs() {
    let user = User::new();
    let source = "#include <dlfcn.h>\nint main(void) { return !dlopen(\"libwasmedge.so.0\", RTLD_NOW); }";
    compile(&user, source, "-ldl", &user.home.join("opener"));
    assert!(user.run(r#"cargo xtask doctor "$USER_HOME/opener""#).text().contains("opens it"));
}
