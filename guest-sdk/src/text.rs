//! Text from a file, on its way to people.

use std::fmt::{self, Write};

/// Displays a text with escapes, such as `\n` and `\u{1b}`, for whatever could end a line, add a column, drive a
/// terminal or reorder what follows. Everything else, in any script, stays as it is.
///
/// A model's file chooses the names in it. This crate's errors and `Display` forms escape them, and its fields do not.
///
/// ```
/// use wasmedge_tract_guest::Escaped;
///
/// assert_eq!(Escaped("größe\n\x1b[2J").to_string(), r"größe\n\u{1b}[2J");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::with_capacity(self.0.len());
        for c in self.0.chars() {
            // The line and paragraph separators, and the embeddings, overrides and isolates of direction.
            if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                write!(text, "{}", c.escape_default())?;
            } else {
                text.push(c);
            }
        }
        f.pad(&text)
    }
}
