//! The host's settings: environment variables named `WASMEDGE_TRACT_*`, read once. `docs/settings.md` lists them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use wasmedge_tract_engine::{Budget, Config, Cpu, Limits};

use crate::cgroup;
use crate::log::{self, Level};

const PREFIX: &str = "WASMEDGE_TRACT_";
const MAX_THREADS: usize = 256;
/// Nesting costs stack, and running out of that cannot be caught.
const MAX_NESTING: usize = 128;
const DEFAULT_MEMORY: RangeInclusive<usize> = 8 << 20..=4 << 30;
/// About what WasmEdge, the plugin's code and a small guest take.
const HOST_MEMORY: usize = 64 << 20;

pub struct Settings {
    pub engine: Config,
    pub log: Level,
    pub profile: bool,
    /// Where a guest may name a SavedModel by its path on the host. Links in these are resolved.
    pub model_dirs: Vec<PathBuf>,
    /// The files that WASI-NN serves by name.
    pub preloads: BTreeMap<String, PathBuf>,
    max_memory_bytes: Option<usize>,
    pub max_image_pixels: u64,
    pub max_sessions: usize,
    pub max_background_runs: usize,
}

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        let (settings, complaints) = Settings::read(env::vars_os());
        complaints.iter().for_each(log::always);
        settings
    });
    &SETTINGS
}

impl Settings {
    /// For one VM.
    pub fn max_memory_bytes(&self) -> usize {
        static DEFAULT: LazyLock<usize> = LazyLock::new(|| default_memory(cgroup::memory_limit()));
        self.max_memory_bytes.unwrap_or_else(|| *DEFAULT)
    }

    /// Reading the container's limit takes a tenth of a small model's whole job, so that waits until it could matter.
    pub fn budget(&self) -> Budget {
        let default = || Budget::lazy(*DEFAULT_MEMORY.start(), || settings().max_memory_bytes());
        self.max_memory_bytes.map_or_else(default, Budget::new)
    }

    /// Also returns a line for each variable that is unknown or malformed.
    fn read(environment: impl Iterator<Item = (OsString, OsString)>) -> (Self, Vec<String>) {
        let mut variables = Variables::new(environment);
        let limits = Limits::default();
        let limits = Limits {
            model_bytes: variables.take("MAX_MODEL_BYTES", size).unwrap_or(limits.model_bytes),
            graph_nodes: variables.take("MAX_GRAPH_NODES", count).unwrap_or(limits.graph_nodes),
            nesting: variables.take("MAX_NESTING", up_to(MAX_NESTING)).unwrap_or(limits.nesting),
            run_time: variables.take("MAX_RUN_SECONDS", seconds).unwrap_or(limits.run_time),
        };
        let threads = variables.take("THREADS", up_to(MAX_THREADS)).unwrap_or_else(Config::default_threads);
        let settings = Self {
            engine: Config { threads, cpu: variables.take("CPU", Cpu::named).unwrap_or_else(Cpu::detect), limits },
            profile: variables.take("PROFILE", switch).unwrap_or(false),
            model_dirs: variables.folders("MODEL_DIRS").unwrap_or_else(working_directory),
            preloads: variables.take("PRELOAD", preloads).unwrap_or_default(),
            max_memory_bytes: variables.take("MAX_MEMORY_BYTES", size),
            log: variables.take("LOG", str::parse).unwrap_or(Level::Error),
            max_image_pixels: variables.take("MAX_IMAGE_PIXELS", count).unwrap_or(128_000_000),
            max_background_runs: variables.take("MAX_BACKGROUND_RUNS", count).unwrap_or(16),
            max_sessions: variables.take("MAX_SESSIONS", count).unwrap_or(1024),
        };
        (settings, variables.complaints())
    }
}

/// The variables with our prefix that have not been read yet.
struct Variables {
    unread: BTreeMap<String, OsString>,
    complaints: Vec<String>,
}

impl Variables {
    fn new(environment: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let ours = environment.filter_map(|(name, value)| Some((name.to_str()?.strip_prefix(PREFIX)?.into(), value)));
        Self { unread: ours.collect(), complaints: Vec::new() }
    }

    fn take<T, E: Display>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Option<T> {
        let value = self.unread.remove(name).filter(|value| !value.is_empty())?;
        let text = value.to_string_lossy();
        let complain = |why| self.complaints.push(format!("{PREFIX}{name}={text} is ignored: {why}"));
        parse(text.trim()).map_err(complain).ok()
    }

    /// A folder that does not exist is left out. The default would open up a folder that the host did not name.
    fn folders(&mut self, name: &str) -> Option<Vec<PathBuf>> {
        let list = self.unread.remove(name)?;
        let folders = env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty()).filter_map(|folder| {
            let complain =
                |why| self.complaints.push(format!("{PREFIX}{name}: {} is ignored: {why}", folder.display()));
            folder.canonicalize().map_err(complain).ok()
        });
        Some(folders.collect())
    }

    fn complaints(mut self) -> Vec<String> {
        self.complaints.extend(self.unread.keys().map(|name| format!("{PREFIX}{name} is ignored: no such setting")));
        self.complaints
    }
}

fn count<T: FromStr + PartialOrd + Default>(text: &str) -> Result<T, &'static str> {
    text.parse().ok().filter(|count| *count > T::default()).ok_or("expected a whole number above 0")
}

fn up_to(max: usize) -> impl Fn(&str) -> Result<usize, String> {
    move |text| count(text).ok().filter(|&count| count <= max).ok_or_else(|| format!("expected 1 to {max}"))
}

fn size(text: &str) -> Result<usize, &'static str> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim().to_ascii_lowercase().as_str() {
        "" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    unit.and_then(|unit| count::<usize>(digits).ok()?.checked_mul(unit))
        .ok_or("expected a size such as 65536, 512M or 2G")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    count(text).ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("expected a number above 0")
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" => Ok(true),
        "0" | "false" | "off" => Ok(false),
        _ => Err("expected 1 or 0"),
    }
}

/// Reads `NAME:PATH,...`. Upstream's `--nn-preload` has the back end and the target between the two.
fn preloads(text: &str) -> Result<BTreeMap<String, PathBuf>, String> {
    let mut files = BTreeMap::new();
    for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let is = |word: &str, wanted: &str| word.eq_ignore_ascii_case(wanted);
        let (name, path) = match Vec::from_iter(entry.splitn(4, ':'))[..] {
            [name, backend, target, path]
                if (is(backend, "TensorFlowLite") || is(backend, "ONNX"))
                    && (is(target, "CPU") || is(target, "AUTO")) =>
            {
                (name, path)
            }
            [name, path] => (name, path),
            _ => return Err(format!("expected NAME:PATH or NAME:TensorFlowLite:CPU:PATH, not {entry}")),
        };
        let file = Path::new(path).canonicalize().map_err(|why| format!("{path}: {why}"))?;
        if !file.is_file() {
            return Err(format!("{path} is not a file"));
        }
        if files.insert(name.to_owned(), file).is_some() {
            return Err(format!("there are two models named {name}"));
        }
    }
    Ok(files)
}

/// In a container, a guest is to get an error before the system ends the process. The heap can pass what is counted by
/// a quarter.
fn default_memory(container: Option<usize>) -> usize {
    let share = container.map_or(usize::MAX, |all| (all.saturating_sub(HOST_MEMORY) / 4 * 3).max(all / 4));
    share.clamp(*DEFAULT_MEMORY.start(), *DEFAULT_MEMORY.end())
}

/// Services often start in `/`, which would open up the whole machine.
fn working_directory() -> Vec<PathBuf> {
    let folder = env::current_dir().and_then(|folder| folder.canonicalize());
    folder.into_iter().filter(|folder| folder.parent().is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<String>) {
        Settings::read(variables.iter().map(|(name, value)| (format!("{PREFIX}{name}").into(), value.into())))
    }

    #[test]
    fn values_are_read_with_their_units() {
        let (settings, complaints) = read(&[
            ("THREADS", " 3 "),
            ("LOG", "Off"),
            ("PROFILE", "1"),
            ("MAX_MODEL_BYTES", "5M"),
            ("MAX_MEMORY_BYTES", "2 GiB"),
            ("MAX_RUN_SECONDS", "0.25"),
            ("MAX_SESSIONS", ""),
        ]);
        assert_eq!(complaints, [""; 0]);
        let Config { threads, limits, .. } = settings.engine;
        assert_eq!((threads, settings.log, settings.profile), (3, Level::Off, true));
        assert_eq!((limits.model_bytes, settings.max_memory_bytes()), (5 << 20, 2 << 30));
        assert_eq!(limits.run_time, Duration::from_millis(250));
    }

    #[test]
    fn a_malformed_or_unknown_variable_is_reported_by_name() {
        for (name, value) in [
            ("THREADS", "0"),
            ("THREADS", "100000"),
            ("CPU", "z80"),
            ("LOG", "loud"),
            ("MAX_MEMORY_BYTES", "1.5G"),
            ("MAX_MEMORY_BYTES", "99999999999G"),
            ("MAX_RUN_SECONDS", "inf"),
            ("MAX_RUN_SECONDS", "NaN"),
            ("MAX_SESSIONS", "-1"),
            ("PRELOAD", "Cargo.toml"),
            ("PRELOAD", "a:missing.tflite"),
            ("PRELOAD", "a:src"),
            ("PRELOAD", "a:GGML:AUTO:Cargo.toml"),
            ("PRELOAD", "a:Cargo.toml,a:Cargo.toml"),
            ("THREAD", "2"),
        ] {
            let (settings, complaints) = read(&[(name, value)]);
            assert!(
                matches!(&complaints[..], [line] if line.starts_with(&format!("{PREFIX}{name}"))),
                "{name}={value}"
            );
            assert_eq!(settings.max_memory_bytes, None);
        }
    }

    #[test]
    fn the_default_memory_leaves_room_in_a_container() {
        let mebibytes = [None, Some(1), Some(64), Some(512), Some(1 << 30)]
            .map(|all| default_memory(all.map(|all| all << 20)) >> 20);
        assert_eq!(mebibytes, [4096, 8, 16, 336, 4096]);
    }

    #[test]
    fn a_missing_or_empty_list_of_folders_opens_up_nothing() {
        let (settings, complaints) = read(&[("MODEL_DIRS", "/no/such/folder:")]);
        assert_eq!((settings.model_dirs.len(), complaints.len()), (0, 1));
        assert!(read(&[("MODEL_DIRS", "")]).0.model_dirs.is_empty());
    }
}
