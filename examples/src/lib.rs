//! The little that the examples share: files and options.

pub mod photos;
pub mod signal;
pub mod table;
pub mod terminal;
mod wav;

use std::fs;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use wasmedge_tract_guest::Escaped;
use wasmedge_tract_guest::imaging::{Canvas, Image};

/// Reads a file, with its name in any error.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path)
        .with_context(|| format!("cannot read {} (a guest sees only wasmedge's --dir folders)", path.display()))
}

/// Writes a picture in the format that the path's extension names.
pub fn save(canvas: &Canvas, path: &Path) -> Result<()> {
    let file = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("png") => canvas.to_png()?,
        Some("jpg" | "jpeg") => canvas.to_jpeg(90)?,
        _ => bail!("{} must end in .jpg or .png", path.display()),
    };
    fs::write(path, file).with_context(|| format!("cannot write {}", path.display()))
}

/// JSON escapes only ASCII's first 32 characters. What else would drive a terminal can only be in a string.
pub fn printable(json: String) -> String {
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let is_plain = |c: char| c <= '~' || Escaped(&c.to_string()).to_string().starts_with(c);
    json.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("\\u{:04x}", u32::from(c)) }).collect()
}

/// The values that a model expects for black and for white, written as `-1,1`.
#[derive(Clone, Copy)]
pub struct Range(f32, f32);

impl FromStr for Range {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(low, high): (&str, &str)| Some(Self(low.trim().parse().ok()?, high.trim().parse().ok()?));
        text.split_once(',').and_then(parse).ok_or("expected two numbers, such as 0,1 or -1,1")
    }
}

/// Gives an image the range from the command line, if there is one. Otherwise the model's metadata decides.
pub fn in_range(image: Image, range: Option<Range>) -> Image {
    range.map_or(image, |Range(low, high)| image.range(low, high))
}
