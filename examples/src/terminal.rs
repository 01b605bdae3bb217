//! Progress, and output that a model's file cannot use to drive a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use wasmedge_tract_guest::Escaped;

/// Reports on standard error, once the work has taken long enough to call for it. A terminal gets one line that is
/// written over, and a log a line now and then.
pub struct Progress {
    due: Instant,
    is_on_screen: bool,
}

impl Default for Progress {
    fn default() -> Self {
        Self { due: Instant::now() + Self::interval(), is_on_screen: false }
    }
}

impl Progress {
    fn interval() -> Duration {
        Duration::from_millis(if io::stderr().is_terminal() { 250 } else { 3000 })
    }

    pub fn show(&mut self, report: impl Display) {
        if Instant::now() >= self.due {
            (self.due, self.is_on_screen) = (Instant::now() + Self::interval(), io::stderr().is_terminal());
            if self.is_on_screen { eprint!("\r{report}\x1b[K") } else { eprintln!("{report}") }
        }
    }

    /// Makes way for other output.
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_on_screen) {
            eprint!("\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Prints a model's text at once. It keeps its lines and tabs, and can do nothing else to a terminal.
pub fn print_text(text: &str) -> io::Result<()> {
    let mut output = io::stdout().lock();
    for piece in text.split_inclusive(['\n', '\t']) {
        let line = piece.trim_end_matches(['\n', '\t']);
        write!(output, "{}{}", Escaped(line), &piece[line.len()..])?;
    }
    output.flush()
}
