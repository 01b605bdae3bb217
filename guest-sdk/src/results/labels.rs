use std::path::Path;
use std::{fmt, fs};

use crate::error::{Result, error};
use crate::record::Record;
use crate::session::Session;
use crate::sys;
use crate::tensor::TensorKey;

/// The names of a model's classes. The default is none, for results by number alone.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Labels {
    // Both stay as the host gives them, because a loop over a thousand labels is slow in the interpreter.
    /// Where each label ends in `joined`, in little-endian.
    ends: Vec<[u8; 4]>,
    joined: Vec<u8>,
}

impl Labels {
    /// Reads a label file through WASI, and [parses](Self::parse) it. One without any label is an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let read = || match Self::parse(fs::read(&path)?)? {
            labels if labels.is_empty() => Err(error!(InvalidArgument, "the file has no labels")),
            labels => Ok(labels),
        };
        read().map_err(|error| error.about(path.as_ref()))
    }

    /// Reads a list of labels, a numbered list, a CSV table, JSON, YAML, a Python literal or a `.pbtxt` label map, in
    /// UTF-8, UTF-16 with a byte order mark, or Windows-1252, which includes Latin-1.
    ///
    /// If every line starts with a number, and the numbers differ and start from 0 or 1, they are the classes' indices.
    /// A space, tab, comma, semicolon or colon may follow each, and a header may stand above them. A CSV file may have
    /// more columns, if its header names one such as `name` or `label`.
    ///
    /// ```
    /// use wasmedge_tract_guest::Labels;
    ///
    /// let labels = Labels::parse("0 person\r\n2 car\r\n")?;
    /// assert_eq!((labels.len(), labels.get(1), labels.get(2)), (3, None, Some("car")));
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    pub fn parse(file: impl AsRef<[u8]>) -> Result<Self> {
        Self::read(&sys::model::parse_labels(file.as_ref())?)
    }

    fn read(answer: &[u8]) -> Result<Self> {
        let record = &mut Record(answer);
        Ok(Self { ends: record.items(4)?.as_chunks().0.to_vec(), joined: record.items(1)?.to_vec() })
    }

    /// The name of a class, if it has one.
    pub fn get(&self, class: usize) -> Option<&str> {
        let end_of = |class: usize| self.ends.get(class).map(|&end| u32::from_le_bytes(end) as usize);
        let start = class.checked_sub(1).map_or(Some(0), end_of)?;
        str::from_utf8(self.joined.get(start..end_of(class)?)?).ok().filter(|label| !label.is_empty())
    }

    /// The number of classes, unnamed ones included.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Whether label 0 is missing, or only keeps a place for the background.
    pub(crate) fn starts_with_placeholder(&self) -> bool {
        let words = "background bg dummy na noneoftheabove null unlabeled unlabelled";
        self.get(0).is_none_or(|label| label.starts_with("??") || is_among(label, words))
    }

    /// Whether it might do so: with a word that could also name a class, or with no Latin letters to judge by.
    pub(super) fn may_start_with_placeholder(&self) -> bool {
        let words = "back blank empty fond fondo fundo hintergrund ignore ignored misc nil no none noobject nothing \
                     other placeholder reserved sfondo skip undefined unk unknown unused void x zero";
        let may_be = |label: &str| is_among(label, words) || !label.contains(|c: char| c.is_ascii_alphabetic());
        self.starts_with_placeholder() || self.get(0).is_some_and(may_be)
    }

    /// The label of the first of an output's classes: 1 if they are numbered from 1, and otherwise 0. Labels that are
    /// one out would give every class a wrong name, and nobody might notice.
    pub(crate) fn first_for(&self, output: &str, classes: usize) -> Result<usize> {
        let hint = match classes.checked_signed_diff(self.len()) {
            _ if self.is_empty() => return Ok(0),
            Some(0) => return Ok(0),
            Some(-1) if self.get(0).is_none() => return Ok(1),
            Some(1) => ": the model may have a background class before the first label",
            Some(-1) => ": the first label may be a background class that the model lacks",
            _ => "",
        };
        Err(error!(WrongSize, "there are {} labels, but `{output}` has {classes} classes{hint}", self.len()))
    }
}

/// Whatever its case and punctuation.
fn is_among(label: &str, words: &str) -> bool {
    let letters = label.replace(|c: char| !c.is_alphanumeric(), "");
    words.split(' ').any(|word| word.eq_ignore_ascii_case(&letters))
}

impl<S: AsRef<str>> FromIterator<S> for Labels {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut labels = Self::default();
        for name in names {
            labels.joined.extend(name.as_ref().as_bytes());
            labels.ends.push((labels.joined.len() as u32).to_le_bytes());
        }
        labels
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries((0..self.len()).map(|class| self.get(class).unwrap_or_default())).finish()
    }
}

impl Session {
    /// The labels that a TensorFlow Lite file packs for an output, in its metadata or as Ultralytics does. Empty if there are none.
    pub fn labels(&self, output: impl TensorKey) -> Result<Labels> {
        Labels::read(&self.handle()?.labels(self.output_name(&output)?)?)
    }
}
