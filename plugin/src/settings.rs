//! The host's settings: environment variables named `WASMEDGE_TRACT_*`, read once. `docs/settings.md` lists them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::log::{self, Level};

const PREFIX: &str = "WASMEDGE_TRACT_";

pub struct Settings {
    pub log: Level,
    pub max_image_pixels: u64,
    pub max_sessions: usize,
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
    /// Also returns a line for each variable that is unknown or malformed.
    fn read(environment: impl Iterator<Item = (OsString, OsString)>) -> (Self, Vec<String>) {
        let mut variables = Variables::new(environment);
        let settings = Self {
            log: variables.take("LOG", str::parse).unwrap_or(Level::Error),
            max_image_pixels: variables.take("MAX_IMAGE_PIXELS", count).unwrap_or(128_000_000),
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

    fn complaints(mut self) -> Vec<String> {
        self.complaints.extend(self.unread.keys().map(|name| format!("{PREFIX}{name} is ignored: no such setting")));
        self.complaints
    }
}

fn count<T: FromStr + PartialOrd + Default>(text: &str) -> Result<T, &'static str> {
    text.parse().ok().filter(|count| *count > T::default()).ok_or("expected a whole number above 0")
}
