//! A CSV file's rows, and the numbers in their cells.

use std::io::{Chain, Read};

use anyhow::Result;
use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub line_end: &'static [u8; 1],
    pub decimal_comma: bool,
}

impl Dialect {
    pub fn number(&self, cell: &str) -> Option<f32> {
        let cell = if self.decimal_comma { &cell.replace(',', ".") } else { cell };
        cell.parse().or_else(|_| cell.replace('−', "-").parse()).ok().filter(|number: &f32| number.is_finite())
    }
}

pub struct Row {
    pub line: u64,
    /// Less the empty ones at the end, and a comment's mark.
    pub cells: Vec<String>,
    pub is_comment: bool,
}

pub struct Rows<R> {
    reader: Reader<Chain<R, &'static [u8]>>,
    pub dialect: Dialect,
    line: u64,
}

impl<R: Read> Rows<R> {
    pub fn new(text: R, dialect: Dialect) -> Self {
        // With one byte as the terminator, the reader's count of lines is exact. A `\r` before `\n` is trimmed.
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.delimiter).terminator(Terminator::Any(dialect.line_end[0]));
        let reader = builder.has_headers(false).flexible(true).from_reader(text.chain(&dialect.line_end[..]));
        Self { reader, dialect, line: 0 }
    }

    /// The next row that has any cells.
    pub fn next(&mut self) -> Result<Option<Row>> {
        let mut record = ByteRecord::new();
        while self.reader.read_byte_record(&mut record)? {
            self.line = (self.line + 1).max(self.reader.position().line() - 1);
            let cells = record.iter().map(|cell| String::from_utf8_lossy(cell).trim().trim_matches('"').to_owned());
            let mut cells: Vec<String> = cells.collect();
            let comment = cells.iter_mut().find(|cell| !cell.is_empty() || self.dialect.delimiter != b' ');
            let comment = comment.filter(|cell| cell.starts_with('#') && !is_spreadsheet_error(cell));
            let is_comment = comment.map(|cell| *cell = cell.trim_start_matches(['#', ' ']).to_owned()).is_some();
            cells.retain(|cell| self.dialect.delimiter != b' ' || !cell.is_empty());
            while cells.pop_if(|cell| cell.is_empty()).is_some() {}
            if !cells.is_empty() {
                return Ok(Some(Row { line: self.line, cells, is_comment }));
            }
        }
        Ok(None)
    }
}

/// Such as `#N/A`, `#DIV/0!` or `#WERT!`.
pub fn is_spreadsheet_error(cell: &str) -> bool {
    cell.strip_prefix('#').is_some_and(|rest| {
        let is_capitals =
            rest.starts_with(char::is_uppercase) && !rest.contains(|c: char| c.is_lowercase() || c == ' ');
        is_capitals && (rest.ends_with(['!', '?']) || rest.contains('/') || rest == "NV")
    })
}
