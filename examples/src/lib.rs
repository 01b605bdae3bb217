//! The little that the examples share: files and options.

pub mod photos;
pub mod reports;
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
pub enum Range {
    Between(f32, f32),
    /// Written as `imagenet`: the mean and deviation that most of PyTorch's classifiers were trained with.
    ImageNet,
}

impl FromStr for Range {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(low, high): (&str, &str)| Some(Self::Between(low.trim().parse().ok()?, high.trim().parse().ok()?));
        let named = (text == "imagenet").then_some(Self::ImageNet);
        named.or_else(|| parse(text.split_once(',')?)).ok_or("expected two numbers, such as 0,1 or -1,1, or imagenet")
    }
}

/// Gives an image the range from the command line, if there is one. Otherwise the model's metadata decides.
pub fn in_range(image: Image, range: Option<Range>) -> Image {
    match range {
        None => image,
        Some(Range::Between(low, high)) => image.range(low, high),
        Some(Range::ImageNet) => image.normalize([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    }
}
