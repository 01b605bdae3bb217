//! Label files, as people save them. An interpreted guest would take longer to split one than the model takes to run.

use std::borrow::Cow;

use wasmedge_tract_engine::Metadata;

use crate::error::{Result, error};
use crate::function::Call;
use crate::memory::{Reply, Span};
use crate::record::Record;

const LARGEST_FILE: usize = 32 << 20;
const MOST_LABELS: usize = 1 << 20;

pub fn parse(Call { memory, .. }: &mut Call, file: Span, reply: Reply) -> Result<()> {
    let record = record(memory.bytes(file)?)?;
    memory.reply(reply, record.bytes())
}

pub fn of_output(Call { memory, vm }: &mut Call, session: u32, name: Span, reply: Reply) -> Result<()> {
    let (model, name) = (vm.session(session)?.model(), memory.name(name)?);
    let file = match model.output_index(name) {
        Some(output) => Metadata::of(model)?.labels(output)?,
        None => model.tensor(name).map(|_| None)?,
    };
    memory.reply(reply, record(file.unwrap_or_default().as_bytes())?.bytes())
}

/// Where each label ends, and then all of them joined, so that a guest finds one without reading the others.
fn record(file: &[u8]) -> Result<Record> {
    if file.len() > LARGEST_FILE {
        return Err(error!(Limit, "a label file has {} bytes, and may have at most {LARGEST_FILE}", file.len()));
    }
    let text = decode(file).ok_or_else(|| error!(InvalidArgument, "the labels are not a text file"))?;
    let (labels, mut record, mut end) = (split(&text)?, Record::default(), 0);
    record.list(&labels, |record, label| {
        end += label.len() as u32;
        record.u32(end)
    });
    record.text(&labels.concat());
    Ok(record)
}

/// UTF-16 with a byte order mark, or UTF-8, or failing that Latin-1.
fn decode(file: &[u8]) -> Option<Cow<'_, str>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).map(Result::ok).collect()
    };
    match file {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ if file.contains(&0) => None,
        _ => Some(str::from_utf8(file).map_or_else(|_| file.iter().copied().map(char::from).collect(), Cow::Borrowed)),
    }
}

/// Each class's label, which is empty where it has none.
fn split(text: &str) -> Result<Vec<&str>> {
    let text = text.trim_start_matches('\u{feff}').trim_end();
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    let lines: Vec<&str> = text.split_terminator(ending).map(str::trim).take(MOST_LABELS + 1).collect();
    if lines.len() > MOST_LABELS {
        return Err(error!(Limit, "a label file may have at most {MOST_LABELS} lines"));
    }
    let below_header =
        || lines.split_first().filter(|(header, _)| is_header(header)).and_then(|(_, rest)| by_index(rest));
    Ok(by_index(&lines).or_else(below_header).unwrap_or(lines))
}

fn is_header(line: &str) -> bool {
    line.contains([',', '\t']) && !line.starts_with(|c: char| c.is_ascii_digit())
}

/// Numbers are an index column only if every line has one, they all differ, and they start from 0 or 1.
fn by_index<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    let rows: Vec<_> =
        lines.iter().filter(|line| !line.is_empty()).map(|line| split_index(line)).collect::<Option<_>>()?;
    let indices = || rows.iter().map(|&(index, _)| index);
    let highest = indices().max().filter(|&highest| highest < MOST_LABELS && indices().min() <= Some(1))?;
    let mut labels = vec![""; highest + 1];
    let all_differ = rows.iter().all(|&(index, label)| std::mem::replace(&mut labels[index], label).is_empty());
    all_differ.then_some(labels)
}

fn split_index(line: &str) -> Option<(usize, &str)> {
    const SEPARATORS: [char; 4] = [' ', '\t', ',', ':'];
    let (index, label) = line.split_once(SEPARATORS)?;
    let label = label.trim_start_matches(SEPARATORS);
    let label = label.strip_prefix('"').and_then(|label| label.strip_suffix('"')).unwrap_or(label);
    Some((index.parse().ok()?, label)).filter(|_| !label.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_read_as_people_save_them() {
        for text in [
            "cat\nguinea pig",
            "\u{feff}cat\r\nguinea pig\r\n\r\n",
            "cat\rguinea pig\r",
            "0 cat\n1 guinea pig\n",
            "0: cat\n\n1: guinea pig",
            "  0\tcat\n  1\tguinea pig",
            "id,name\n1,\"guinea pig\"\n0,cat\n",
        ] {
            assert_eq!(split(text).unwrap(), ["cat", "guinea pig"], "{text:?}");
        }
    }

    #[test]
    fn numbers_that_are_no_index_column_stay_in_the_labels() {
        for labels in
            [["0", "1"], ["20 km/h", "30 km/h"], ["1 cent", "1 euro"], ["0 none", "many"], ["0 a", "9999999 b"]]
        {
            assert_eq!(split(&labels.join("\n")).unwrap(), labels);
        }
    }

    #[test]
    fn a_blank_line_or_a_missing_index_keeps_its_class() {
        for text in ["\ncat\n\ndog\n", "1 cat\n3 dog"] {
            assert_eq!(split(text).unwrap(), ["", "cat", "", "dog"]);
        }
        assert!(split("\r\n").unwrap().is_empty());
    }

    #[test]
    fn other_encodings_are_decoded_and_binary_is_not() {
        assert_eq!(decode(b"\xff\xfe\xe9\0\n\0").unwrap(), "é\n");
        assert_eq!(decode(b"\xfe\xff\0\xe9").unwrap(), "é");
        assert_eq!(decode(b"m\xf6we").unwrap(), "möwe");
        assert_eq!(decode(b"\xff\xd8\xff\xe0\0"), None);
    }

    #[test]
    fn too_many_lines_are_refused() {
        assert!(split(&"a\n".repeat(MOST_LABELS)).is_ok());
        assert!(split(&"a\n".repeat(MOST_LABELS + 1)).is_err());
    }
}
