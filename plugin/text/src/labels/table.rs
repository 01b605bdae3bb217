//! A CSV file whose header names its columns.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::{Builder, INDEX_NAMES, LABEL_NAMES, MAX_PREAMBLE_LINES, find_name, lines, parse_index, unquoted};
use crate::error::{Result, invalid, quote};

const DELIMITERS: [u8; 3] = *b",;\t";
const MAX_COLUMNS: usize = 64;

pub struct Table {
    delimiter: u8,
    /// The lines up to and including the header.
    preamble: usize,
    width: usize,
    label_column: usize,
    /// Without one, the rows are in the classes' order.
    index_column: Option<usize>,
}

impl Table {
    /// The table below a header that names a column of indices and one of labels.
    pub fn with_index(text: &str) -> Option<Self> {
        Self::candidates(text).find(|table| table.index_column.is_some())
    }

    /// The table below a header that names only the labels. A line of a list could pass for that, as `label, tag`
    /// does, so every row must fit.
    pub fn in_order(text: &str) -> Result<Option<Self>> {
        let is_regular = |table: &Self| {
            let is_first = lines(text).take(table.preamble - 1).all(|line| line.starts_with('#'));
            is_first && table.width > 1 && table.rows(text).all(|(.., cells)| cells.len() == table.width)
        };
        let Some(table) = Self::candidates(text).find(is_regular) else { return Ok(None) };
        let has_number = |cells: &[String]| cells.iter().any(|cell| parse_index(cell.trim()).is_some());
        match table.rows(text).next() {
            Some((number, line, cells)) if has_number(&cells) => Err(invalid!(
                "line {number} of the labels' table, {}, has a number that may be its class's: \
                 head that column `index`, or remove it",
                quote(line)
            )),
            first => Ok(first.map(|_| table)),
        }
    }

    fn candidates(text: &str) -> impl Iterator<Item = Self> {
        DELIMITERS.into_iter().flat_map(move |delimiter| {
            let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
            (1..=MAX_PREAMBLE_LINES).zip(lines(text)).filter_map(move |(preamble, line)| {
                let header = cells(&mut reader, line);
                let names = header.iter().map(String::as_str);
                let label_column = find_name(names.clone(), &LABEL_NAMES)?;
                // pandas writes its index first, with no name.
                let index_column = find_name(names.clone(), &INDEX_NAMES).or_else(|| find_name(names.take(1), &[""]));
                Some(Self { delimiter, preamble, width: header.len(), label_column, index_column })
            })
        })
    }

    /// The number, text and cells of each line that has any.
    fn rows<'a>(&self, text: &'a str) -> impl Iterator<Item = (usize, &'a str, Vec<String>)> + use<'a> {
        let mut reader = ReaderBuilder::new().delimiter(self.delimiter).build();
        let rows = (1..).zip(lines(text)).skip(self.preamble);
        rows.map(move |(number, line)| (number, line, cells(&mut reader, line))).filter(|(.., cells)| !cells.is_empty())
    }

    pub fn read(&self, text: &str, builder: &mut Builder) -> Result<()> {
        for (number, line, cells) in self.rows(text) {
            let bad_row = |why| invalid!("line {number} of the labels' table, {}, {why}", quote(line));
            let label = self.label(&cells).ok_or_else(|| {
                bad_row("has more cells than the header: put its label in quotes, with no space before them")
            })?;
            let Some(column) = self.index_column else {
                builder.push(&label)?;
                continue;
            };
            let class = cells.get(column).and_then(|cell| parse_index(cell.trim()));
            let class = class.filter(|_| self.label_column < cells.len() || line.contains(char::from(self.delimiter)));
            let class = class.ok_or_else(|| bad_row("lacks a whole-number index or a label"))?;
            if builder.is_named(class) {
                return Err(bad_row("has a repeated index"));
            }
            builder.set(class, &label)?;
        }
        Ok(())
    }

    /// `None` if cells beyond the header's leave it in doubt.
    fn label(&self, cells: &[String]) -> Option<String> {
        let rest = cells.get(self.label_column..).unwrap_or_default();
        let first = rest.first().map_or("", |cell| cell.trim());
        // A comma in a label has split it, as in `0,tench, Tinca tinca`.
        let is_split = cells.len() > self.width && rest.get(1).is_some_and(|next| next.starts_with(' '));
        let label = match (is_split, self.label_column + 1 == self.width) {
            (false, _) => first.to_owned(),
            (true, true) => rest.join(char::from(self.delimiter).encode_utf8(&mut [0; 4])).trim().to_owned(),
            (true, false) => return None,
        };
        // After a space, the reader takes quotes for text.
        Some(rest.first().filter(|cell| cell.starts_with(' ')).and_then(|_| unquoted(&label)).unwrap_or(label))
    }
}

/// The cells of a line, less the blank ones at its end. A stray quote cannot swallow the lines below.
fn cells(reader: &mut Reader, line: &str) -> Vec<String> {
    let (mut cells, mut rest, mut cell, mut len) = (Vec::new(), line.as_bytes(), vec![0; line.len() + 1], 0);
    reader.reset();
    while cells.len() < MAX_COLUMNS {
        let (outcome, read, written) = reader.read_field(rest, &mut cell[len..]);
        (rest, len) = (&rest[read..], len + written);
        match outcome {
            ReadFieldResult::InputEmpty => {}
            ReadFieldResult::Field { .. } => {
                cells.push(String::from_utf8_lossy(&cell[..std::mem::take(&mut len)]).into_owned());
            }
            ReadFieldResult::End | ReadFieldResult::OutputFull => break,
        }
    }
    while cells.pop_if(|cell| cell.trim().is_empty()).is_some() {}
    cells
}
