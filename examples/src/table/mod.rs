//! Samples from a CSV file as people save it: with any usual delimiter, and with titles, headers, comments, empty rows
//! and columns of times or text.

mod layout;
mod rows;

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use layout::{Layout, is_missing};
use rows::{Row, Rows};

/// The table's layout is worked out from this many lines.
const SURVEYED_LINES: usize = 40;

#[derive(Default)]
pub struct TableOptions {
    /// Names, or numbers from 1. By default, every column of numbers other than times and indices.
    pub columns: Vec<String>,
    /// Whether 1,5 is one and a half. Between semicolons it always is.
    pub decimal_comma: bool,
    /// Whether the first row of numbers is a header, for a file that leaves it in doubt.
    pub header: Option<bool>,
}

pub struct Table {
    rows: Rows<Box<dyn Read>>,
    layout: Layout,
    /// The decimal mark of the numbers so far. Another would be a thousands separator.
    mark: Option<char>,
}

impl Table {
    pub fn open(input: Box<dyn Read>, options: &TableOptions) -> Result<Self> {
        let (mut text, mut start) = (BufReader::new(DecodeReaderBytes::new(input)), Vec::new());
        (0..SURVEYED_LINES).try_for_each(|_| text.read_until(b'\n', &mut start).map(drop))?;
        let layout = Layout::find(&start, options)?;
        let text: Box<dyn Read> = Box::new(Cursor::new(start).chain(text));
        Ok(Self { rows: Rows::new(text, layout.dialect), layout, mark: options.decimal_comma.then_some(',') })
    }

    pub fn columns(&self) -> usize {
        self.layout.channels.len()
    }

    pub fn next_row(&mut self) -> Result<Option<Vec<f32>>> {
        while let Some(row) = self.rows.next()? {
            // A sample may equal a header of numbers.
            let is_number = |cell: &String| self.rows.dialect.number(cell).is_some();
            let is_repeat = self.layout.preamble.contains(&row.cells) && !row.cells.iter().all(is_number);
            if row.line >= self.layout.first_line && !row.is_comment && !is_repeat {
                return self.sample(&row).map(Some);
            }
        }
        Ok(None)
    }

    fn sample(&mut self, Row { line, cells, .. }: &Row) -> Result<Vec<f32>> {
        let Layout { dialect, width, channels, positions, blanks, .. } = &self.layout;
        ensure!(cells.len() <= *width, "line {line} has {} cells, and the table has {width} columns", cells.len());
        let cell = |column: usize| cells.get(column).map_or("", String::as_str);
        let place = |column: usize| format!("line {line}, column {}: {:?}", column + 1, cell(column));
        // Such as a row of totals.
        let is_text = |cell: &str| !cell.is_empty() && !cell.contains(char::is_numeric) && !is_missing(cell);
        match positions.iter().find(|&&column| is_text(cell(column))) {
            Some(0) => bail!("line {line} starts with {:?}, where the others have a time or an index", cell(0)),
            Some(&column) => bail!("{} is where the others have a time or an index", place(column)),
            None => {}
        }
        if let Some(&column) = blanks.iter().find(|&&column| dialect.number(cell(column)).is_some()) {
            bail!("{} is in a column that is mostly empty: fill it, or pass --columns", place(column));
        }
        let value = |&column: &usize| {
            let cell = cell(column);
            let hint = "; drop thousands separators, or for 1,5 pass --decimal-comma";
            let Some(number) = dialect.number(cell) else {
                bail!("{} is not a plain number{}", place(column), if cell.contains(',') { hint } else { "" });
            };
            let mark = cell.chars().find(|c| ['.', ','].contains(c));
            ensure!(
                mark.is_none_or(|mark| *self.mark.get_or_insert(mark) == mark),
                "{} has another decimal mark than the rest; save the file without thousands separators",
                place(column)
            );
            Ok(number)
        };
        channels.iter().map(value).collect()
    }
}
