//! Label files, as people save them: a list, a numbered list, or a table whose header names its columns.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::error::{Result, error};

const LARGEST_FILE: usize = 32 << 20;
const MOST_LABELS: usize = 1 << 20;

/// How far down a table's header may be, below titles and comments, and how far across its two columns.
const SURVEYED_LINES: usize = 16;
const MOST_COLUMNS: usize = 64;
/// What headers call the two columns, by their letters alone and the likeliest first. pandas gives its index no name.
const INDEX_COLUMNS: [&str; 8] = ["index", "idx", "classindex", "id", "classid", "labelid", "number", ""];
const LABEL_COLUMNS: [&str; 7] = ["displayname", "name", "classname", "labelname", "label", "class", "category"];

/// Each class's label, which is empty where it has none.
pub fn read(file: &[u8]) -> Result<Vec<String>> {
    if file.len() > LARGEST_FILE {
        return Err(error!(Limit, "a label file has {} bytes, and may have at most {LARGEST_FILE}", file.len()));
    }
    let text = decode(file)?;
    let text = text.trim_start_matches('\u{feff}').trim_end();
    if let Some(format) = structured_format(text) {
        return Err(error!(InvalidArgument, "the labels are in {format}: save them as one label a line, or as CSV"));
    }
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    let lines: Vec<&str> = text.split_terminator(ending).take(MOST_LABELS + 1).collect();
    if lines.len() > MOST_LABELS {
        return Err(error!(Limit, "a label file may have at most {MOST_LABELS} lines"));
    }
    match Table::find(&lines) {
        Some(table) => table.labels(&lines),
        None => Ok(numbered(&lines).unwrap_or_else(|| lines.iter().map(|line| listed(line.trim())).collect())),
    }
}

/// UTF-16 with a byte order mark, or UTF-8, or failing that Latin-1.
fn decode(file: &[u8]) -> Result<Cow<'_, str>> {
    let not_text = |why| error!(InvalidArgument, "the labels are not a text file in UTF-8, UTF-16 or Latin-1: {why}");
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let text: Result<_, _> = char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).collect();
        text.map_err(|cause| not_text(cause.to_string()))
    };
    let text = match file {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => str::from_utf8(file).map_or_else(|_| file.iter().copied().map(char::from).collect(), Cow::Borrowed),
    };
    match text.split_once('\0') {
        Some((before, _)) => Err(not_text(format!("line {} has a NUL character", before.split('\n').count()))),
        None => Ok(text),
    }
}

/// Models also come with these, whose every line would pass for a label.
fn structured_format(text: &str) -> Option<&'static str> {
    let inside = |open, close| text.trim_start().strip_prefix(open)?.strip_suffix(close).map(str::trim_start);
    let is_json = inside('{', '}').or(inside('[', ']')).is_some_and(|body| body.starts_with('"') && body.contains(','));
    let is_label_map = text.lines().take(SURVEYED_LINES).any(|line| line.trim() == "item {");
    is_json.then_some("JSON").or(is_label_map.then_some("a .pbtxt label map"))
}

/// A spreadsheet puts a label in quotes if it has a comma or a quote.
fn listed(line: &str) -> String {
    unquoted(line).filter(|label| label.contains([',', '"'])).unwrap_or_else(|| line.to_owned())
}

fn unquoted(cell: &str) -> Option<String> {
    let inside = cell.strip_prefix('"')?.strip_suffix('"')?;
    inside.split("\"\"").all(|part| !part.contains('"')).then(|| inside.replace("\"\"", "\""))
}

/// Numbers are an index column only if every line has one, they all differ, and they start from 0 or 1.
fn numbered(lines: &[&str]) -> Option<Vec<String>> {
    const SEPARATORS: [char; 5] = [' ', '\t', ',', ';', ':'];
    let row = |line: &str| {
        let (index, label) = line.split_once(SEPARATORS)?;
        let (index, label) = (index.trim_matches('"').parse().ok()?, label.trim_start_matches(SEPARATORS));
        Some((index, unquoted(label).unwrap_or_else(|| label.to_owned()))).filter(|(_, label)| !label.is_empty())
    };
    let lines = lines.iter().map(|line| line.trim()).filter(|line| !line.trim_matches(SEPARATORS).is_empty());
    let mut lines = lines.skip_while(|line| line.starts_with("# ")).peekable();
    lines
        .next_if(|line| line.contains([',', ';', '\t']) && !line.trim_start_matches('"').starts_with(char::is_numeric));
    let mut labels = Vec::new();
    for line in lines {
        let (index, label) = row(line)?;
        *free_place(&mut labels, index)? = label;
    }
    labels.iter().take(2).any(|label| !label.is_empty()).then_some(labels)
}

/// `None` for a class that has a label already, or is beyond the limit.
fn free_place(labels: &mut Vec<String>, index: usize) -> Option<&mut String> {
    if (labels.len()..MOST_LABELS).contains(&index) {
        labels.resize(index + 1, String::new());
    }
    labels.get_mut(index).filter(|label| label.is_empty())
}

/// Lines below a header that names a column of indices and one of labels.
struct Table {
    reader: Reader,
    first_row: usize,
    index_column: usize,
    label_column: usize,
}

impl Table {
    fn find(lines: &[&str]) -> Option<Self> {
        b",;\t".iter().find_map(|&delimiter| {
            let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
            let (first_row, (index_column, label_column)) = (1..=SURVEYED_LINES)
                .zip(lines)
                .find_map(|(row, line)| Some((row, columns(&cells(&mut reader, line))?)))?;
            Some(Self { reader, first_row, index_column, label_column })
        })
    }

    fn labels(mut self, lines: &[&str]) -> Result<Vec<String>> {
        let mut labels = Vec::new();
        for (number, line) in (1..).zip(lines).skip(self.first_row) {
            let bad_row = |why| error!(InvalidArgument, "line {number} of the labels' table, \"{line:.80}\", {why}");
            let cells = cells(&mut self.reader, line);
            if cells.iter().all(String::is_empty) {
                continue;
            }
            let (index, label) = (cells.get(self.index_column), cells.get(self.label_column));
            let index = index.and_then(|index| index.strip_suffix(".0").unwrap_or(index).parse().ok());
            let (index, label) = index.zip(label).ok_or_else(|| bad_row("lacks a whole-number index or a label"))?;
            let place = free_place(&mut labels, index).ok_or_else(|| bad_row("has a repeated or too large index"))?;
            place.clone_from(label);
        }
        Ok(labels)
    }
}

/// The places of the indices and the labels, if these cells are a header.
fn columns(cells: &[String]) -> Option<(usize, usize)> {
    let letters = |cell: &String| cell.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    let header: Vec<String> = cells.iter().map(letters).collect();
    let column = |names: &[&str]| names.iter().find_map(|name| header.iter().position(|cell| cell == name));
    // Only the first column is an index for having no name.
    column(&INDEX_COLUMNS).filter(|&index| index == 0 || !header[index].is_empty()).zip(column(&LABEL_COLUMNS))
}

fn cells(reader: &mut Reader, line: &str) -> Vec<String> {
    let (mut cells, mut rest, mut cell, mut len) = (Vec::new(), line.as_bytes(), vec![0; line.len() + 1], 0);
    reader.reset();
    while cells.len() < MOST_COLUMNS {
        let (outcome, read, written) = reader.read_field(rest, &mut cell[len..]);
        (rest, len) = (&rest[read..], len + written);
        match outcome {
            ReadFieldResult::InputEmpty => {}
            ReadFieldResult::Field { .. } => {
                cells.push(String::from_utf8_lossy(&cell[..std::mem::take(&mut len)]).trim().to_owned());
            }
            ReadFieldResult::End | ReadFieldResult::OutputFull => break,
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Vec<String> {
        read(text.as_bytes()).unwrap_or_else(|error| panic!("{text:?}: {error}"))
    }

    #[test]
    fn files_read_as_people_save_them() {
        for text in [
            "cat\nguinea pig",
            "\u{feff}cat\r\nguinea pig\r\n\r\n",
            "cat\rguinea pig\r",
            "0 cat\n1 guinea pig\n",
            "# Pets\n0: cat\n\n1: guinea pig",
            "  0\tcat\n  1\tguinea pig",
            "\"0\",\"cat\"\n,\n\"1\",\"guinea pig\"",
            "Nr.;Tier\n0;cat\n1;guinea pig",
            "id,name\n1,\"guinea pig\"\n0,cat\n",
            "sep=;\r\nPets;\r\n;\r\n\"Class ID\";\"Label\";\r\n0.0;cat;\r\n;\r\n1.0; guinea pig;\r\n",
            "index,mid,display_name\n0,/m/01,cat\n1,/m/02,guinea pig",
            "name\tlegs\tid\ncat\t4\t0\nguinea pig\t4\t1",
            ",label\n0,cat\n1,guinea pig",
        ] {
            assert_eq!(labels(text), ["cat", "guinea pig"], "{text:?}");
        }
    }

    #[test]
    fn a_spreadsheets_quotes_come_off() {
        for text in
            ["\"a, b\"\n\"5\"\" disk\"", "0,\"a, b\"\n1,\"5\"\" disk\"", "id,name\n0,\"a, b\"\n1,\"5\"\" disk\""]
        {
            assert_eq!(labels(text), ["a, b", "5\" disk"], "{text:?}");
        }
    }

    #[test]
    fn what_only_resembles_an_index_or_markup_stays_in_the_labels() {
        for lines in [
            ["0", "1"],
            ["20 km/h", "30 km/h"],
            ["1 cent", "1 euro"],
            ["0 none", "many"],
            ["0 a", "9999999 b"],
            ["name", "id"],
            ["label,", "tag,"],
            ["[PAD]", "[UNK]"],
            ["{", "}"],
            ["\"", "\"a\""],
        ] {
            assert_eq!(labels(&lines.join("\n")), lines);
        }
    }

    #[test]
    fn a_blank_line_or_a_missing_index_keeps_its_class() {
        for text in ["\ncat\n\ndog\n", "1 cat\n3 dog", "id,name\n1,cat\n2,\n3,dog"] {
            assert_eq!(labels(text), ["", "cat", "", "dog"]);
        }
        assert!(labels("\r\n").is_empty());
    }

    #[test]
    fn other_encodings_are_decoded() {
        for file in [&b"\xff\xfe\xe9\0\n\0"[..], b"\xfe\xff\0\xe9", b"\xe9"] {
            assert_eq!(read(file).unwrap(), ["é"]);
        }
    }

    #[test]
    fn what_cannot_be_read_for_certain_is_refused() {
        for (file, mention) in [
            (&b"\xff\xd8\xff\xe0\0"[..], "line 1 has a NUL"),
            (b"\xff\xfe\0\0a\0\0\0", "not a text file"),
            (b"[\n\"cat\",\n\"dog\"\n]", "JSON"),
            (b"{\"0\": \"cat\", \"1\": \"dog\"}", "JSON"),
            (b"item {\n  id: 1\n  name: 'cat'\n}", "label map"),
            (b"id,name\n0,cat\nn02,dog", "line 3 of the labels' table, \"n02,dog\", lacks"),
            (b"id,name\n0,cat\n0,dog", "line 3 of the labels' table, \"0,dog\", has a repeated"),
        ] {
            let error = read(file).unwrap_err();
            assert!(error.message.contains(mention), "{error}");
        }
    }

    #[test]
    fn too_many_lines_are_refused() {
        assert!(read(&b"a\n".repeat(MOST_LABELS)).is_ok());
        assert!(read(&b"a\n".repeat(MOST_LABELS + 1)).is_err());
    }
}
