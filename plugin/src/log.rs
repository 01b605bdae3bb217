//! Lines on the host's standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::str::FromStr;

use crate::settings::settings;

/// Guests choose the names that messages quote, and may make them as long as their memory.
const MAX_LINE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Off,
    Error,
    Info,
}

impl Level {
    /// Whether `WASMEDGE_TRACT_LOG` asks for it.
    pub fn is_enabled(self) -> bool {
        self <= settings().log
    }
}

impl FromStr for Level {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "off" => Ok(Self::Off),
            "error" => Ok(Self::Error),
            "info" => Ok(Self::Info),
            _ => Err("expected off, error or info"),
        }
    }
}

pub fn at(level: Level, message: impl Display) {
    if level.is_enabled() {
        always(message);
    }
}

pub fn always(message: impl Display) {
    let line = format!("wasmedge-tract: {}\n", one_line(&message.to_string()));
    // One write keeps the lines of two VMs apart. A closed stderr is no reason to fail a call.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Escapes whatever could end the line, drive a terminal or reorder the text, and cuts the middle out of a long one.
pub fn one_line(text: &str) -> String {
    let mut line = String::new();
    if text.len() <= MAX_LINE_BYTES {
        escape(text, &mut line);
    } else {
        escape(&text[..text.floor_char_boundary(MAX_LINE_BYTES / 2)], &mut line);
        line.push_str(" [...] ");
        escape(&text[text.ceil_char_boundary(text.len() - MAX_LINE_BYTES / 4)..], &mut line);
    }
    line
}

fn escape(text: &str, line: &mut String) {
    for c in text.chars() {
        match c {
            '\\' | '\'' | '"' => line.push(c),
            _ => line.extend(c.escape_debug()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        let line = one_line("a\nb\r\x1b[2J\u{9b}\u{2028}\u{202e}\0");
        assert_eq!(line, r"a\nb\r\u{1b}[2J\u{9b}\u{2028}\u{202e}\0");
    }

    #[test]
    fn ordinary_text_is_kept() {
        let text = r#"no tensor "größe/入力:0" in C:\models, isn't it"#;
        assert_eq!(one_line(text), text);
    }

    #[test]
    fn a_long_line_keeps_both_ends() {
        let line = one_line(&format!("start {} end", "é".repeat(1 << 20)));
        assert!(line.len() < MAX_LINE_BYTES && line.starts_with("start é") && line.ends_with("é end"), "{line}");
    }
}
