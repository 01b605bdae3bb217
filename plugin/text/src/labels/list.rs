//! One label to a line, with or without its number.

use std::mem::take;

use super::{Builder, Labels, MAX_LABELS, MAX_PREAMBLE_LINES, lines, parse_index, unquoted};
use crate::error::Result;

const SEPARATORS: [char; 5] = [' ', '\t', ',', ';', ':'];

/// Each line is a class, even an empty one, from the first that is no comment.
pub fn read(text: &str, builder: &mut Builder) -> Result<()> {
    let has_comments = text.starts_with("# ") && lines(text).next().is_some_and(|line| line.trim() != "#");
    let labels = lines(text).map(str::trim);
    let labels = labels.skip_while(|line| has_comments && (line.starts_with("# ") || ["#", ""].contains(line)));
    let all_are_quoted = labels.clone().all(|line| line.is_empty() || unquoted(line).is_some());
    for line in labels {
        // Unless it quotes every cell, a spreadsheet quotes only those with a delimiter or a quote.
        let label = unquoted(line).filter(|label| all_are_quoted || label.contains([',', ';', '"']));
        builder.push(label.as_deref().unwrap_or(line))?;
    }
    Ok(())
}

/// Numbers are the classes' only if every line has one, they all differ, and they start from 0 or 1.
pub fn numbered(text: &str, builder: &mut Builder) -> Result<Option<Labels>> {
    let is_blank = |line: &str| line.trim_matches(SEPARATORS).is_empty();
    let lines = lines(text).map(str::trim);
    let above = || lines.clone().take_while(|line| row(line).is_none());
    // Titles end at a blank line.
    let titles = (1..=MAX_PREAMBLE_LINES).zip(above()).filter(|(_, line)| is_blank(line)).last().map_or(0, |(n, _)| n);
    let mut rows =
        lines.skip(titles).filter(|line| !is_blank(line)).skip_while(|line| line.starts_with('#')).peekable();
    let is_header =
        |line: &&str| line.contains([',', ';', '\t']) && !line.trim_start_matches('"').starts_with(char::is_numeric);
    rows.next_if(is_header);

    let has_empty_column = rows.clone().all(|line| line.ends_with([',', ';']));
    let rows = rows.map(|line| row(if has_empty_column { line.trim_end_matches([',', ';']) } else { line }));
    if !rows.clone().all(|row| row.is_some()) || !rows.clone().flatten().any(|(class, _)| class <= 1) {
        return Ok(None);
    }
    for (class, label) in rows.flatten() {
        if builder.is_named(class) {
            builder.labels = Labels::default();
            return Ok(None);
        }
        builder.set(class, unquoted(label).as_deref().unwrap_or(label))?;
    }
    Ok(Some(take(&mut builder.labels)))
}

fn row(line: &str) -> Option<(usize, &str)> {
    let (index, label) = line.split_once(SEPARATORS)?;
    // `1.0 mm` is a label, and `1.0,cat` a row.
    let is_measure = index.contains('.') && line[index.len()..].starts_with(' ');
    let (index, label) = (parse_index(index.trim_matches('"'))?, label.trim_start_matches(SEPARATORS));
    (index < MAX_LABELS && !label.is_empty() && !is_measure).then_some((index, label))
}
