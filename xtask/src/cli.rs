//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, Command, arg, value_parser};
use xtask::{image, install};

const ENVIRONMENT: &str = "\
WASMEDGE_SUITE=trixie or sid picks that Debian suite's WasmEdge in place of the installed one.
Tools and downloads are cached in $XDG_CACHE_HOME/wasmedge-tract (by default ~/.cache/wasmedge-tract).";

const RACES: &str = "\
Races:
  (none)     Single models against LiteRT and OpenVINO: warm, cold and in memory
  pipelines  The vision tasks against MediaPipe, from a JPEG to a result
  language   A language model against LiteRT-LM and llama.cpp, or its replies against LiteRT's
  server     The HTTP server against a Python server on LiteRT";

pub fn command() -> Command {
    let own = |name, about| Command::new(name).about(about);
    let file = |arg: Arg| arg.value_parser(value_parser!(PathBuf)).allow_hyphen_values(true);
    let [install, uninstall, doctor] = install::commands();
    Command::new("xtask").bin_name("cargo xtask").after_help(ENVIRONMENT).subcommands([
        own("demo", "Find the faces in a photo, in a guest under WasmEdge")
            .arg(file(arg!([PHOTO] "A photo of your own"))),
        own("test", "Run every test, or those whose names contain a filter")
            .arg(arg!([FILTER] "Part of the tests' names").allow_hyphen_values(true)),
        own("lint", "Check formatting, and run clippy, rustdoc, ruff and mypy"),
        own("build", "Build the plugin into dist/plugin and the example guests into dist/examples")
            .arg(arg!([PART] "Only this part").value_parser(["plugin", "examples"])),
        install,
        uninstall,
        doctor,
        own("dist", "Pack the plugin, its installer and the example guests into an archive, in dist/")
            .arg(arg!(--aarch64 "Cross-build it for aarch64 Linux")),
        own("new", "Start a guest project, in which `cargo run` and `cargo test` use WasmEdge")
            .arg(install::folder(arg!(<FOLDER> "Where to create it")))
            .arg(arg!(--git <URL> "Take the guest crate from this repository, in place of this checkout")),
        wrapper("serve", "Serve a model over HTTP", arg!([ARGS] "A model, and the server's options")),
        image::command(),
        own("cluster", "Start Kubernetes in namespaces of its own, and check a batch Job and a rolling restart on it")
            .arg(file(arg!([MODEL] "A classifier (default: a tiny one of the tests)")))
            .arg(file(arg!([LABELS] "Its labels"))),
        wrapper("wasmedge", "Run the WasmEdge CLI with the plugin loaded", arg!([ARGS] "For wasmedge")),
        wrapper(
            "guest",
            "Run cargo on the guests' workspace, for wasm32-wasip1",
            arg!(<SUBCOMMAND> "A subcommand of cargo, and its arguments"),
        ),
        own("aarch64", "Test (under QEMU) or lint the kernels for aarch64, or build the plugin into dist/aarch64")
            .arg(arg!([CHECK]).value_parser(["test", "clippy", "build"]).default_value("test")),
        wrapper(
            "wasmedge-aarch64",
            "Run arm64 WasmEdge under QEMU, with that plugin loaded",
            arg!([ARGS] "The CLI's arguments"),
        ),
        own("bochs", "Test the AVX-512 and AVX-VNNI kernels on an emulated CPU"),
        wrapper(
            "bench",
            "Race models against LiteRT and OpenVINO, or name another race, as `help bench` lists them",
            arg!([ARGS] "The race, if any, and then its models and options"),
        )
        .after_help(RACES),
        wrapper("pipelines", "The same as `bench pipelines`", arg!([ARGS] "As for that race")).hide(true),
        wrapper(
            "diverge",
            "Find the first layer of a .tflite model at which the engine and LiteRT disagree",
            arg!([ARGS] "A model, and its inputs as .npy files"),
        ),
        wrapper(
            "fuzz",
            "Run a target of fuzz/targets, such as tflite or image, seeded from the fixtures",
            arg!(<TARGET> "The target, and then arguments for libFuzzer"),
        )
        .arg(arg!(--asan "Build with AddressSanitizer; comes before the target")),
        own("miri", "Run the thread pool, the allocator and the glue to WasmEdge under Miri").arg(
            arg!(--seeds <COUNT> "How many schedules of the threads to try")
                .value_parser(value_parser!(u32).range(1..))
                .default_value("8"),
        ),
        wrapper(
            "python",
            "Run Python in a cached environment that holds the packages of a requirements file",
            arg!(<REQUIREMENTS> "The file, and then arguments for Python"),
        ),
    ])
}

/// A command whose words belong to another program. So does `--help`, unless a word of ours must come first.
fn wrapper(name: &'static str, about: &'static str, words: Arg) -> Command {
    let words = words.num_args(1..).trailing_var_arg(true).allow_hyphen_values(true);
    let command = Command::new(name).about(about).disable_help_flag(!words.is_required_set());
    command.arg(words.value_parser(value_parser!(OsString)))
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    fn parse(line: &str) -> Result<(), ErrorKind> {
        let words = ["xtask"].into_iter().chain(line.split_whitespace());
        command().try_get_matches_from(words).map(drop).map_err(|error| error.kind())
    }

    #[test]
    fn options_for_other_programs_are_let_through() {
        command().debug_assert();
        for line in [
            "test --no-fail-fast",
            "install --replace here",
            "install here --replace",
            "serve model.tflite --port 80",
            "wasmedge --help",
            "wasmedge --dir .:. guest.wasm -h",
            "guest test --help",
            "guest clippy -- -D warnings",
            "bench -h",
            "bench pipelines --help",
            "pipelines face.task me.jpg",
            "diverge",
            "fuzz image -runs=1",
            "fuzz --asan image -runs=1",
            "python pins.txt -m ruff --help",
        ] {
            assert_eq!(parse(line), Ok(()), "{line}");
        }
    }

    #[test]
    fn the_sanitizer_is_chosen_before_the_target() {
        let matches = command().get_matches_from(["xtask", "fuzz", "--asan", "image", "-runs=1"]);
        let fuzz = matches.subcommand_matches("fuzz").unwrap();
        assert!(fuzz.get_flag("asan"));
        assert!(fuzz.get_many::<OsString>("TARGET").unwrap().eq(["image", "-runs=1"]));
    }

    #[test]
    fn help_and_mistakes_run_nothing() {
        for line in ["help", "-h", "demo --help", "test -h", "doctor --help", "new -h", "guest --help", "help bench"] {
            assert_eq!(parse(line), Err(ErrorKind::DisplayHelp), "{line}");
        }
        for line in ["instal", "install --replce", "install -", "new", "build all", "lint now", "guest", "test a b"] {
            assert!(parse(line).is_err_and(|kind| kind != ErrorKind::DisplayHelp), "{line}");
        }
    }
}
