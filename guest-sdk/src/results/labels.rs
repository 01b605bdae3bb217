use std::fs;
use std::path::Path;

use crate::error::{Result, error};
use crate::session::Session;
use crate::tensor::TensorKey;

/// An index column with a number above this is taken for part of the names.
const HIGHEST_INDEX: usize = 1 << 20;

/// The names of a model's classes. The default is none, for results by number alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Vec<String>);

impl Labels {
    /// Reads a label file through WASI. It may be UTF-8, UTF-16 with a byte order mark, or Latin-1.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let read = || match decode(fs::read(&path)?).as_deref().map(Self::parse) {
            None => Err(error!(InvalidArgument, "this is not a text file")),
            Some(labels) if labels.is_empty() => Err(error!(InvalidArgument, "the file has no labels")),
            Some(labels) => Ok(labels),
        };
        read().map_err(|error| error.about(path.as_ref()))
    }

    /// Reads one label a line, with any line ending.
    ///
    /// If every line starts with a number, and the numbers differ and start from 0 or 1, they are the classes' indices.
    /// A space, tab, comma or colon may follow each, and a CSV header may stand above them.
    ///
    /// ```
    /// use wasmedge_tract_guest::Labels;
    ///
    /// let labels = Labels::parse("0 person\r\n2 car\r\n");
    /// assert_eq!((labels.len(), labels.get(1), labels.get(2)), (3, None, Some("car")));
    /// ```
    pub fn parse(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').trim_end();
        let ending = if text.contains('\n') { '\n' } else { '\r' };
        let lines: Vec<&str> = text.split_terminator(ending).map(str::trim_ascii).collect();
        let below_header =
            || lines.split_first().filter(|(header, _)| is_header(header)).and_then(|(_, rest)| by_index(rest));
        by_index(&lines).or_else(below_header).unwrap_or_else(|| lines.into_iter().collect())
    }

    /// The name of a class, if it has one.
    pub fn get(&self, class: usize) -> Option<&str> {
        self.0.get(class).map(String::as_str).filter(|label| !label.is_empty())
    }

    /// The number of classes, unnamed ones included.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Labels that are one out would give every class a wrong name, and nobody might notice.
    pub(super) fn check_count(&self, output: &str, classes: usize) -> Result<()> {
        let hint = match classes.checked_signed_diff(self.len()) {
            _ if self.is_empty() => return Ok(()),
            Some(0) => return Ok(()),
            Some(1) => ": the model may have a background class before the first label",
            Some(-1) => ": the first label may be a background class that the model lacks",
            _ => "",
        };
        Err(error!(WrongSize, "there are {} labels, but `{output}` has {classes} classes{hint}", self.len()))
    }
}

impl<S: Into<String>> FromIterator<S> for Labels {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}

impl Session {
    /// The labels that a TensorFlow Lite file's metadata packs for an output. Empty if there are none.
    pub fn labels(&self, output: impl TensorKey) -> Result<Labels> {
        let file = self.handle()?.labels(self.output_name(&output)?)?;
        decode(file).map(|text| Labels::parse(&text)).ok_or_else(|| error!(BadModel, "the model's labels are not text"))
    }
}

fn decode(file: Vec<u8>) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).map(Result::ok).collect()
    };
    match &file[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ if file.contains(&0) => None,
        _ => Some(
            String::from_utf8(file).unwrap_or_else(|other| other.into_bytes().into_iter().map(char::from).collect()),
        ),
    }
}

fn is_header(line: &str) -> bool {
    line.contains([',', '\t']) && !line.starts_with(|c: char| c.is_ascii_digit())
}

fn by_index(lines: &[&str]) -> Option<Labels> {
    let rows: Vec<_> =
        lines.iter().filter(|line| !line.is_empty()).map(|line| split_index(line)).collect::<Option<_>>()?;
    let indices = || rows.iter().map(|&(index, _)| index);
    let highest = indices().max().filter(|&highest| highest <= HIGHEST_INDEX && indices().min() <= Some(1))?;
    let mut names = vec![String::new(); highest + 1];
    let all_differ = rows.iter().all(|&(index, name)| std::mem::replace(&mut names[index], name.to_owned()).is_empty());
    all_differ.then_some(Labels(names))
}

fn split_index(line: &str) -> Option<(usize, &str)> {
    const SEPARATORS: [char; 4] = [' ', '\t', ',', ':'];
    let (index, name) = line.split_once(SEPARATORS)?;
    let name = name.trim_start_matches(SEPARATORS);
    let name = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name);
    Some((index.parse().ok()?, name)).filter(|_| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_read_as_people_save_them() {
        let pets = Labels::from_iter(["cat", "guinea pig"]);
        for text in [
            "cat\nguinea pig",
            "\u{feff}cat\r\nguinea pig\r\n\r\n",
            "cat\rguinea pig\r",
            "0 cat\n1 guinea pig\n",
            "0: cat\n\n1: guinea pig",
            "  0\tcat\n  1\tguinea pig",
            "id,name\n1,\"guinea pig\"\n0,cat\n",
        ] {
            assert_eq!(Labels::parse(text), pets, "{text:?}");
        }
    }

    #[test]
    fn numbers_that_are_no_index_column_stay_in_the_names() {
        for names in
            [["0", "1"], ["20 km/h", "30 km/h"], ["1 cent", "1 euro"], ["0 none", "many"], ["0 a", "9999999 b"]]
        {
            assert_eq!(Labels::parse(&names.join("\n")), Labels::from_iter(names));
        }
    }

    #[test]
    fn a_blank_line_keeps_its_class() {
        let labels = Labels::parse("\ncat\n\ndog\n");
        assert_eq!([0, 1, 2, 3, 4].map(|class| labels.get(class)), [None, Some("cat"), None, Some("dog"), None]);
        assert!(Labels::parse("\r\n").is_empty());
    }

    #[test]
    fn other_encodings_are_decoded_and_binary_is_not() {
        assert_eq!(decode(b"\xff\xfe\xe9\0\n\0".to_vec()).unwrap(), "é\n");
        assert_eq!(decode(b"\xfe\xff\0\xe9".to_vec()).unwrap(), "é");
        assert_eq!(decode(b"m\xf6we".to_vec()).unwrap(), "möwe");
        assert_eq!(decode(b"\xff\xd8\xff\xe0\0".to_vec()), None);
    }
}
