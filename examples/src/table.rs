//! Rows of numbers from a CSV file as people save it: with any usual delimiter, and with titles, headers, comments,
//! empty rows and columns of times or text.

use std::io::{BufRead, BufReader, Chain, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};
use encoding_rs_io::DecodeReaderBytes;

/// The table's shape is worked out from this many lines.
const SURVEYED_LINES: usize = 40;
/// Where two fit a file equally, the earlier wins.
const DELIMITERS: [u8; 5] = *b"\t;|, ";
/// Columns that say where a row is, not what was measured, by the first word of their header.
const POSITIONS: [&str; 12] =
    ["date", "datetime", "elapsed", "epoch", "id", "index", "ms", "sample", "seconds", "t", "time", "timestamp"];

/// What programs write where a number is missing.
const MISSING: [&str; 7] = ["#N/A", "inf", "infinity", "n/a", "na", "nan", "null"];

#[derive(Default)]
pub struct TableOptions {
    /// Names, or numbers from 1. By default, every column of numbers other than times and indices.
    pub columns: Vec<String>,
    /// Whether 1,5 is one and a half. Between semicolons it always is.
    pub decimal_comma: bool,
}

pub struct Table {
    rows: Rows<Box<dyn Read>>,
    /// The rows before the data. A log that was restarted repeats them.
    preamble: Vec<Vec<String>>,
    width: usize,
    is_stamped: bool,
    columns: Vec<usize>,
    /// The decimal mark of the numbers so far. Another would be a thousands separator.
    mark: Option<char>,
}

struct Rows<R> {
    reader: Reader<Chain<R, &'static [u8]>>,
    delimiter: u8,
    decimal_comma: bool,
    line: u64,
}

impl<R: Read> Rows<R> {
    /// `start` is the text's first lines, which show how lines end.
    fn new(text: R, start: &[u8], delimiter: u8, options: &TableOptions) -> Self {
        // With one byte as the terminator, the reader's count of lines is exact. A `\r` before `\n` is trimmed.
        let end = if start.contains(&b'\n') { b"\n" } else { b"\r" };
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).terminator(Terminator::Any(end[0])).has_headers(false).flexible(true);
        let (reader, decimal_comma) =
            (builder.from_reader(text.chain(&end[..])), options.decimal_comma || delimiter == b';');
        Self { reader, delimiter, decimal_comma, line: 0 }
    }

    /// The cells of the next row that has any, less the empty ones at its end.
    fn next(&mut self) -> Result<Option<Vec<String>>> {
        let mut record = ByteRecord::new();
        while self.reader.read_byte_record(&mut record)? {
            self.line = (self.line + 1).max(self.reader.position().line() - 1);
            let cells = record.iter().map(|cell| String::from_utf8_lossy(cell).trim().trim_matches('"').to_owned());
            let mut cells: Vec<String> = cells.filter(|cell| self.delimiter != b' ' || !cell.is_empty()).collect();
            while cells.pop_if(|cell| cell.is_empty()).is_some() {}
            // A spreadsheet's errors, such as #N/A, start as comments do.
            let is_comment =
                |cell: &String| cell.strip_prefix('#').is_some_and(|rest| !rest.starts_with(char::is_uppercase));
            if cells.first().is_some_and(|first| !is_comment(first)) {
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }

    fn number(&self, cell: &str) -> Option<f32> {
        let cell = if self.decimal_comma { &cell.replace(',', ".") } else { cell };
        cell.parse().or_else(|_| cell.replace('−', "-").parse()).ok().filter(|number: &f32| number.is_finite())
    }
}

/// The first rows, split by one delimiter.
struct Survey {
    delimiter: u8,
    rows: Vec<Vec<String>>,
    /// For each row, which cells look like numbers.
    kinds: Vec<Vec<bool>>,
    /// The commonest of those, and how common it is.
    usual: (usize, Vec<bool>),
}

impl Survey {
    fn new(text: &[u8], delimiter: u8, options: &TableOptions) -> Option<Self> {
        let mut reader = Rows::new(text, text, delimiter, options);
        let rows: Vec<Vec<String>> = std::iter::from_fn(|| reader.next().ok()?).take(SURVEYED_LINES).collect();
        // A cell that only starts like a number, such as 1,5 or 3 mV, marks a column of data too: it must not be
        // left out in silence. Dates and times of day do not.
        let looks_numeric = |cell: &String| {
            let digits = cell.trim_start_matches(['-', '−', '+', '(', '.', '$', '€', '£', '\'']);
            let is_date =
                digits.contains([':', '/']) || digits.matches(['-', '.']).count() > 1 && !digits.contains(',');
            let is_missing = MISSING.iter().any(|word| digits.eq_ignore_ascii_case(word));
            reader.number(cell).is_some() || is_missing || starts_with_digit(digits) && !is_date
        };
        let kinds: Vec<Vec<bool>> = rows.iter().map(|row| row.iter().map(looks_numeric).collect()).collect();
        let counted = kinds.iter().map(|kind| (kinds.iter().filter(|other| *other == kind).count(), kind.clone()));
        let usual = counted.filter(|(_, kind)| kind.contains(&true)).max_by_key(|(count, _)| *count)?;
        Some(Self { delimiter, rows, kinds, usual })
    }

    /// Whether the usual row starts with a date or a time of day.
    fn is_stamped(&self) -> bool {
        let usual = self.rows.iter().zip(&self.kinds).find(|(_, kind)| **kind == self.usual.1);
        usual.is_some_and(|(row, kind)| !kind[0] && starts_with_digit(&row[0]))
    }

    /// The first row that resembles the usual one. It may have faults, which must not pass for a header.
    fn data_start(&self) -> usize {
        let (numeric, is_stamped) = (&self.usual.1, self.is_stamped());
        let is_data = |(row, kind): (&Vec<String>, &Vec<bool>)| {
            let shared = kind.iter().zip(numeric).filter(|&(&a, &b)| a && b).count();
            let is_aligned = kind.len() == numeric.len() || kind[0] && numeric[0];
            is_aligned && 2 * shared >= numeric.iter().filter(|&&is| is).count()
                || is_stamped && row.len() > 1 && starts_with_digit(&row[0])
        };
        self.rows.iter().zip(&self.kinds).position(is_data).unwrap_or(0)
    }

    /// A delimiter that splits most rows alike beats one that does not.
    fn splits(&self) -> bool {
        self.usual.1.len() > 1 && self.usual.0 * 3 > self.rows.len()
    }
}

impl Table {
    pub fn open(input: Box<dyn Read>, options: &TableOptions) -> Result<Self> {
        let (mut text, mut start) = (BufReader::new(DecodeReaderBytes::new(input)), Vec::new());
        (0..SURVEYED_LINES).try_for_each(|_| text.read_until(b'\n', &mut start).map(drop))?;
        let delimiters = DELIMITERS
            .into_iter()
            .filter(|&delimiter| delimiter != b',' || !options.decimal_comma || start.contains(&b'"'));
        let surveys = delimiters.filter_map(|delimiter| Survey::new(&start, delimiter, options));
        let survey = surveys
            .min_by_key(|survey| !survey.splits())
            .context("it is no WAV file, and its first lines hold no numbers")?;

        let numeric = &survey.usual.1;
        let (preamble, data) = survey.rows.split_at(survey.data_start());
        let headers: Vec<&Vec<String>> = preamble.iter().filter(|row| row.len() >= numeric.len()).collect();
        if let (Some(header), []) = (preamble.last(), &headers[..]) {
            let hint = if survey.delimiter == b',' { " (for numbers such as 1,5, pass --decimal-comma)" } else { "" };
            let is_split_number = survey.delimiter == b',' && data.iter().flatten().all(|cell| !cell.contains('.'));
            ensure!(
                !is_split_number || !options.columns.is_empty(),
                "the header {header:?} has fewer columns than the rows{hint}"
            );
        }

        let columns = choose_columns(numeric, &headers, &options.columns)?;
        let mut rows = Rows::new(
            Box::new(Cursor::new(start.clone()).chain(text)) as Box<dyn Read>,
            &start,
            survey.delimiter,
            options,
        );
        preamble.iter().try_for_each(|_| rows.next().map(drop))?;
        let width = headers.iter().map(|header| header.len()).fold(numeric.len(), usize::max);
        Ok(Self {
            rows,
            preamble: preamble.to_vec(),
            width,
            is_stamped: survey.is_stamped(),
            columns,
            mark: options.decimal_comma.then_some(','),
        })
    }

    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    pub fn next_row(&mut self) -> Result<Option<Vec<f32>>> {
        let cells = loop {
            match self.rows.next()? {
                Some(cells) if self.preamble.contains(&cells) => {}
                Some(cells) => break cells,
                None => return Ok(None),
            }
        };
        let line = self.rows.line;
        ensure!(
            cells.len() <= self.width,
            "line {line} has {} cells, and the table has {} columns",
            cells.len(),
            self.width
        );
        let is_sample = !self.is_stamped || starts_with_digit(&cells[0]);
        ensure!(is_sample, "line {line} starts with {:?}, where the others have a time", cells[0]);
        let value = |&column: &usize| {
            let cell = cells.get(column).map_or("", String::as_str);
            let place = || format!("line {line}, column {}", column + 1);
            let Some(number) = self.rows.number(cell) else {
                let hint = if cell.contains(',') {
                    "; drop thousands separators, or for 1,5 pass --decimal-comma"
                } else {
                    ""
                };
                bail!("{}: {cell:?} is not a plain number{hint}", place());
            };
            let mark = cell.chars().find(|c| ['.', ','].contains(c));
            let is_mixed = mark.is_some_and(|mark| *self.mark.get_or_insert(mark) != mark);
            ensure!(
                !is_mixed,
                "{}: {cell:?} has another decimal mark than the rest; save the file without thousands separators",
                place()
            );
            Ok(number)
        };
        self.columns.iter().map(value).collect::<Result<_>>().map(Some)
    }
}

fn starts_with_digit(cell: &str) -> bool {
    cell.starts_with(char::is_numeric)
}

fn choose_columns(numeric: &[bool], headers: &[&Vec<String>], wanted: &[String]) -> Result<Vec<usize>> {
    let find = |name: &String| {
        let named =
            headers.iter().find_map(|header| header.iter().position(|cell| cell.eq_ignore_ascii_case(name.trim())));
        let numbered = || name.trim().parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < numeric.len());
        named
            .or_else(numbered)
            .with_context(|| format!("there is no column {name:?} among the {} under {headers:?}", numeric.len()))
    };
    if !wanted.is_empty() {
        return wanted.iter().map(find).collect();
    }
    let names_position = |name: &str| {
        let word = name.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
        POSITIONS.iter().any(|position| word.eq_ignore_ascii_case(position))
    };
    // pandas writes its index first, with no name.
    let has_index = headers.first().is_some_and(|header| header[0].is_empty());
    let is_position =
        |column: usize| column == 0 && has_index || headers.iter().any(|header| names_position(&header[column]));
    let all = (0..numeric.len()).filter(|&column| numeric[column]);
    let measured: Vec<usize> = all.clone().filter(|&column| !is_position(column)).collect();
    Ok(if measured.is_empty() { all.collect() } else { measured })
}
