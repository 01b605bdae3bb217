//! The names of a model's classes, from the files that models come with.

mod document;
mod label_map;
mod list;
mod table;

use std::ops::Range;

pub use self::document::setting;
use crate::Reserve;
use crate::decode::decode;
use crate::error::{Error, Result, invalid, quote};

const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_LABELS: usize = 1 << 20;
/// How far down a header may be, below titles and comments.
const MAX_PREAMBLE_LINES: usize = 16;
/// While a vector doubles, it holds up to three times its contents.
const GROWTH: usize = 3;

/// What columns and fields are called, by their letters alone and the likeliest first.
const INDEX_NAMES: [&str; 7] = ["index", "idx", "classindex", "id", "classid", "labelid", "number"];
const LABEL_NAMES: [&str; 7] = ["displayname", "name", "classname", "labelname", "label", "class", "category"];

#[derive(Debug, Default)]
pub struct Labels {
    /// Where each class's label is in `text`.
    spans: Vec<Range<u32>>,
    text: String,
}

impl Labels {
    /// Reads a list, a numbered list, a table, JSON, YAML, a Python literal or a `.pbtxt` label map.
    pub fn read(file: &[u8], reserve: Reserve) -> Result<Self> {
        if file.len() > MAX_FILE_BYTES {
            let len = file.len();
            return Err(Error::Limit(format!("a label file has {len} bytes, and may have at most {MAX_FILE_BYTES}")));
        }
        let text = decode(file, "the labels", reserve)?;
        let text = text.trim_start_matches('\u{feff}').trim_end();
        // For the copies that are made of a line while it is read.
        reserve(4 * lines(text).map(str::len).max().unwrap_or(0))?;

        let mut builder = Builder { labels: Self::default(), reserve };
        if ["<?xml", "<!DOCTYPE", "<!doctype", "<html", "```"].iter().any(|tag| text.trim_start().starts_with(tag)) {
            let first = quote(lines(text.trim_start()).next().unwrap_or_default());
            return Err(invalid!("the labels start with the markup {first}: save them alone, one to a line"));
        } else if label_map::is_label_map(text) {
            label_map::read(text, &mut builder)?;
        } else if let Some(document) = document::find(text) {
            document::read(document, &mut builder)?;
        } else if let Some(table) = table::Table::with_index(text) {
            table.read(text, &mut builder)?;
        } else if let Some(numbered) = list::numbered(text, &mut builder)? {
            return Ok(numbered);
        } else if let Some(table) = table::Table::in_order(text)? {
            table.read(text, &mut builder)?;
        } else {
            list::read(text, &mut builder)?;
        }
        Ok(builder.labels)
    }

    /// Each class's label, which is empty where it has none.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.spans.iter().map(|span| &self.text[span.start as usize..span.end as usize])
    }
}

struct Builder<'a> {
    labels: Labels,
    reserve: Reserve<'a>,
}

impl Builder<'_> {
    fn is_named(&self, class: usize) -> bool {
        self.labels.spans.get(class).is_some_and(|span| !span.is_empty())
    }

    fn push(&mut self, label: &str) -> Result<()> {
        self.set(self.labels.spans.len(), label)
    }

    fn set(&mut self, class: usize, label: &str) -> Result<()> {
        if class >= MAX_LABELS {
            return Err(Error::Limit(format!("the labels reach class {class}, and there may be at most {MAX_LABELS}")));
        }
        if self.is_named(class) {
            return Err(invalid!("class {class} has a second label, {}", quote(label)));
        }
        let Labels { spans, text } = &mut self.labels;
        let added = (class + 1).saturating_sub(spans.len());
        (self.reserve)(GROWTH * (label.len() + added * size_of::<Range<u32>>()))?;
        spans.resize(spans.len() + added, 0..0);
        let start = text.len() as u32;
        text.push_str(label);
        spans[class] = start..text.len() as u32;
        Ok(())
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split_terminator(if text.contains('\n') { '\n' } else { '\r' })
}

/// The text from its first line that is neither blank nor a comment.
fn after_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        match text.split_once(['\n', '\r']) {
            Some((line, rest)) if line.starts_with('#') || line.starts_with("//") => text = rest,
            _ => return text,
        }
    }
}

/// The place among `names` of the likeliest of `wanted`, whatever its case and punctuation.
fn find_name<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &[&str]) -> Option<usize> {
    let letters = |name: &'a str| name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase());
    wanted.iter().find_map(|wanted| names.clone().position(|name| letters(name).eq(wanted.chars())))
}

/// A class's number. pandas writes `3.0` if its column has a gap.
fn parse_index(text: &str) -> Option<usize> {
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}

/// What is between the quotes of a cell that a spreadsheet has quoted.
fn unquoted(cell: &str) -> Option<String> {
    let inside = cell.strip_prefix('"')?.strip_suffix('"')?;
    inside.split("\"\"").all(|part| !part.contains('"')).then(|| inside.replace("\"\"", "\""))
}
