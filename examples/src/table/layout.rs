//! Which of a table's rows are samples and which of its columns are channels, as its first rows show.

use anyhow::{Context, Result, bail, ensure};

use super::TableOptions;
use super::rows::{Dialect, Row, Rows, is_spreadsheet_error};

/// Where two fit a file equally, the earlier wins.
const DELIMITERS: [u8; 5] = *b"\t;|, ";
/// Columns that say where a row is, not what was measured, by the first word of their header.
const POSITIONS: &str =
    "date datetime elapsed epoch id idx index micros millis ms sample seconds t time timestamp timestamps ts unnamed";
/// The whole header of a training set's column of answers.
const ANSWERS: &str = "class label target";
/// What programs write where a number is missing.
const MISSING: &str = "inf infinity n/a na nan null";

pub struct Layout {
    pub dialect: Dialect,
    /// The rows before the samples. A log that was restarted repeats them.
    pub preamble: Vec<Vec<String>>,
    pub first_line: u64,
    pub width: usize,
    pub channels: Vec<usize>,
    /// The columns of times and indices.
    pub positions: Vec<usize>,
    /// The columns that are left out only because they have no values so far.
    pub blanks: Vec<usize>,
}

impl Layout {
    pub fn find(start: &[u8], options: &TableOptions) -> Result<Self> {
        let line_end = if start.contains(&b'\n') { b"\n" } else { b"\r" };
        let may_split = |&delimiter: &u8| delimiter != b',' || !options.decimal_comma || start.contains(&b'"');
        let surveys = DELIMITERS.into_iter().filter(may_split).filter_map(|delimiter| {
            let decimal_comma = options.decimal_comma || delimiter == b';';
            Survey::new(start, Dialect { delimiter, line_end, decimal_comma })
        });
        let survey = surveys.min_by_key(|survey| !survey.splits());
        let survey = survey.context("it is no WAV file, and its first lines hold no numbers")?;

        let (numeric, usual) = (&survey.kinds[survey.usual], &survey.rows[survey.usual].cells);
        let (preamble, samples) = survey.rows.split_at(survey.first_sample(options.header)?);
        let first_line = samples.first().context("the table has a header and no samples")?.line;
        let preamble: Vec<Vec<String>> = preamble.iter().map(|row| row.cells.clone()).collect();
        let mut headers: Vec<Vec<String>> = preamble.iter().filter(|row| row.len() >= numeric.len()).cloned().collect();
        if headers.is_empty() {
            headers.extend(survey.commented_headers(samples));
        }
        if let (Some(header), [], []) = (preamble.last(), &headers[..], &options.columns[..]) {
            survey.check_short_header(header, samples)?;
        }

        let width = headers.iter().map(Vec::len).fold(numeric.len(), usize::max);
        // pandas writes its index first, with no name.
        let has_index = !headers.is_empty() && headers.iter().all(|header| header[0].is_empty());
        let names = |column| headers.iter().filter_map(move |header| header.get(column));
        let is_position = |&column: &usize| {
            column == 0 && (has_index || survey.is_stamped()) || names(column).any(|name| names_position(name))
        };
        let is_measured =
            |column: &usize| !is_position(column) && !names(*column).any(|name: &String| is_among(name, ANSWERS));
        let all = (0..numeric.len()).filter(|&column| numeric[column]);
        let (mut channels, mut blanks): (Vec<usize>, _) = (all.clone().filter(is_measured).collect(), Vec::new());
        if !options.columns.is_empty() {
            channels = options.columns.iter().map(|name| find_column(name, &headers, width)).collect::<Result<_>>()?;
        } else if channels.is_empty() {
            channels = all.collect();
        } else {
            blanks.extend(
                (0..width).filter(|&column| usual.get(column).is_none_or(String::is_empty)).filter(is_measured),
            );
        }
        let positions =
            (0..usual.len()).filter(|&column| starts_like_number(&usual[column])).filter(is_position).collect();
        Ok(Self { dialect: survey.dialect, preamble, first_line, width, channels, positions, blanks })
    }
}

/// The first rows, split by one delimiter.
struct Survey {
    dialect: Dialect,
    comments: Vec<Row>,
    rows: Vec<Row>,
    /// For each row, which cells look like numbers.
    kinds: Vec<Vec<bool>>,
    /// The first row of the commonest kind.
    usual: usize,
}

impl Survey {
    fn new(text: &[u8], dialect: Dialect) -> Option<Self> {
        let mut reader = Rows::new(text, dialect);
        let rows = std::iter::from_fn(|| reader.next().ok()?).take(super::SURVEYED_LINES);
        let (comments, rows): (_, Vec<Row>) = rows.partition(|row| row.is_comment);
        // A cell that only starts like a number, such as 1,5 or 3 mV, marks a column of data too: it must not be
        // left out in silence. Dates and times of day do not.
        let looks_numeric = |cell: &String| {
            let digits = cell.trim_start_matches(SIGNS);
            let is_date =
                digits.contains([':', '/']) || digits.matches(['-', '.']).count() > 1 && !digits.contains(',');
            dialect.number(cell).is_some() || is_missing(cell) || starts_like_number(cell) && !is_date
        };
        let kinds: Vec<Vec<bool>> = rows.iter().map(|row| row.cells.iter().map(looks_numeric).collect()).collect();
        let usual = (0..rows.len()).filter(|&row| kinds[row].contains(&true)).max_by_key(|&row| alike(&kinds, row))?;
        let usual = kinds.iter().position(|kind| *kind == kinds[usual])?;
        Some(Self { dialect, comments, rows, kinds, usual })
    }

    /// A delimiter that splits most rows alike beats one that does not.
    fn splits(&self) -> bool {
        self.kinds[self.usual].len() > 1 && alike(&self.kinds, self.usual) * 3 > self.rows.len()
    }

    /// Whether the usual row starts with a date or a time of day.
    fn is_stamped(&self) -> bool {
        !self.kinds[self.usual][0] && starts_like_number(&self.rows[self.usual].cells[0])
    }

    /// The first row that resembles the usual one. It may have faults, which must not pass for a header.
    fn first_sample(&self, header: Option<bool>) -> Result<usize> {
        let numeric = &self.kinds[self.usual];
        let is_sample = |(row, kind): (&Row, &Vec<bool>)| {
            let shared = kind.iter().zip(numeric).filter(|&(&a, &b)| a && b).count();
            let is_aligned = kind.len() == numeric.len() || kind[0] && numeric[0];
            is_aligned && 2 * shared >= numeric.iter().filter(|&&is| is).count()
                || self.is_stamped() && kind.len() > 1 && starts_like_number(&row.cells[0])
        };
        let first = self.rows.iter().zip(&self.kinds).position(is_sample).unwrap_or(0);
        let is_named = self.rows[..first].iter().any(|row| row.cells.len() >= numeric.len());
        let is_header = match header {
            None => !is_named && self.is_pandas_header(first)?,
            Some(is_header) => is_header,
        };
        Ok(first + usize::from(is_header))
    }

    /// pandas heads columns that have no names 0, 1, 2 and so on.
    fn is_pandas_header(&self, row: usize) -> Result<bool> {
        let (Row { line, cells, .. }, below) = (&self.rows[row], &self.rows[row + 1..]);
        let columns: Vec<usize> = (0..cells.len()).filter(|&column| self.kinds[row][column]).collect();
        if below.is_empty() || !columns.iter().enumerate().all(|(n, &column)| cells[column] == n.to_string()) {
            return Ok(false);
        }
        let heads_index = (cells[0].is_empty() || names_position(&cells[0])) && starts_like_number(&below[0].cells[0]);
        // It writes every float with a fraction or an exponent.
        let mut values = below.iter().flat_map(|row| columns.iter().filter_map(|&column| row.cells.get(column)));
        let all_are_floats = values.all(|value| value.contains(['.', ',', 'e']));
        match (columns.len(), all_are_floats) {
            (1.., _) if heads_index => Ok(true),
            (3.., true) => Ok(true),
            (0, _) | (1, false) => Ok(false),
            _ => bail!(
                "line {line}, {:?}, could be a sample or pandas's names for the columns: \
                 pass --header false or --header true",
                cells.join(",")
            ),
        }
    }

    /// NumPy writes its header as a comment, and with whatever delimiter was typed. A remark may have as many words,
    /// but what it would head as a time does not rise.
    fn commented_headers(&self, samples: &[Row]) -> impl Iterator<Item = Vec<String>> {
        let width = self.kinds[self.usual].len();
        let names = move |comment: &Row| {
            let text = comment.cells.join(if self.dialect.delimiter == b' ' { " " } else { "," });
            let separators: &[char] = if text.contains([',', ';', '\t']) { &[',', ';', '\t'] } else { &[' '] };
            let names: Vec<String> = text.split(separators).map(|name| name.trim().to_owned()).collect();
            (names.len() == width).then_some(names)
        };
        let rises =
            |column: usize| samples.iter().filter_map(|row| self.dialect.number(row.cells.get(column)?)).is_sorted();
        let above = self.comments.iter().filter(|comment| comment.line < samples[0].line);
        above.filter_map(names).filter(move |names| (0..width).all(|n| !names_position(&names[n]) || rises(n)))
    }

    /// A title may have any number of cells, but two faults leave a header short too.
    fn check_short_header(&self, header: &[String], samples: &[Row]) -> Result<()> {
        let (text, delimiter) = (header.join(","), self.dialect.delimiter);
        let has_points = samples.iter().flat_map(|row| &row.cells).any(|cell| cell.contains('.'));
        ensure!(
            delimiter != b',' || has_points,
            "the header {text:?} has fewer columns than the rows: for numbers such as 1,5, pass --decimal-comma"
        );
        // R leaves out the name of its column of row numbers.
        let counts_rows = samples.iter().zip(1..).all(|(row, n)| row.cells[0] == n.to_string());
        ensure!(
            header.len() + 1 != self.kinds[self.usual].len() || !counts_rows,
            "the header {text:?} has no name for the column that numbers the rows: pass --columns, as in 2,3,4"
        );
        Ok(())
    }
}

const SIGNS: [char; 9] = ['-', '−', '+', '(', '.', '$', '€', '£', '\''];

fn starts_like_number(cell: &str) -> bool {
    cell.trim_start_matches(SIGNS).starts_with(char::is_numeric)
}

pub fn is_missing(cell: &str) -> bool {
    is_among(cell.trim_start_matches(SIGNS), MISSING) || is_spreadsheet_error(cell)
}

/// How many rows are of this one's kind.
fn alike(kinds: &[Vec<bool>], row: usize) -> usize {
    kinds.iter().filter(|kind| **kind == kinds[row]).count()
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|other| word.eq_ignore_ascii_case(other))
}

fn names_position(name: &str) -> bool {
    is_among(name.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default(), POSITIONS)
}

fn find_column(name: &str, headers: &[Vec<String>], width: usize) -> Result<usize> {
    let name = name.trim();
    let named = headers.iter().find_map(|header| header.iter().position(|cell| cell.eq_ignore_ascii_case(name)));
    let numbered = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).filter(|&column| column < width);
    if let (Some(named), Some(numbered)) = (named, numbered) {
        ensure!(
            named == numbered,
            "{name} could be a column's name or its number: write 0{name} for column number {name}, counted from 1"
        );
    }
    named.or(numbered).with_context(|| match headers.last() {
        Some(header) => format!("there is no column {name:?} among {:?}", header.join(",")),
        None => format!("there is no column {name:?}: the table has {width}, and no header"),
    })
}
