//! Reads the options of a custom operator, which are a FlexBuffer: a map of numbers, or a vector of strings.
//!
//! The `flexbuffers` crate panics on offsets that are out of range.

pub(super) struct FlexMap<'a> {
    bytes: &'a [u8],
    len: usize,
    /// Where each vector starts, and the size of its elements.
    keys: (usize, usize),
    values: (usize, usize),
}

fn unsigned(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let mut word = [0; 8];
    word.get_mut(..width)?.copy_from_slice(bytes.get(at..)?.get(..width)?);
    Some(u64::from_le_bytes(word))
}

/// Offsets count backwards from where they are stored.
fn follow(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    at.checked_sub(unsigned(bytes, at, width)?.try_into().ok()?)
}

/// Where the root's elements start, and their width, if it is of this type.
fn root(bytes: &[u8], kind: u8) -> Option<(usize, usize)> {
    let (body, &[tag, root_width]) = bytes.split_last_chunk().filter(|(_, [tag, _])| tag >> 2 == kind)?;
    Some((follow(body, body.len().checked_sub(root_width.into())?, root_width.into())?, 1 << (tag & 3)))
}

/// `None` unless the bytes are a vector with a string at this index.
pub(super) fn string_at(bytes: &[u8], index: usize) -> Option<&[u8]> {
    const STRING: u8 = 5;
    const VECTOR: u8 = 10;
    // A length comes right before what it counts.
    let length = |start: usize, width: usize| {
        usize::try_from(unsigned(bytes, start.checked_sub(width)?, width)?).ok().filter(|&len| len < bytes.len())
    };
    let (elements, width) = root(bytes, VECTOR)?;
    let count = length(elements, width).filter(|&count| index < count)?;
    let tag = bytes.get(elements + count * width + index).filter(|&tag| tag >> 2 == STRING)?;
    let start = follow(bytes, elements + index * width, width)?;
    bytes.get(start..start + length(start, 1 << (tag & 3))?)
}

impl<'a> FlexMap<'a> {
    /// `None` if the bytes are anything else.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        const MAP: u8 = 9;
        let ((values, width), (body, _)) = (root(bytes, MAP)?, bytes.split_last_chunk::<2>()?);
        let header = values.checked_sub(3 * width)?;
        let count = |field: usize| usize::try_from(unsigned(body, header + field * width, width)?).ok();
        let (keys, key_width) = (follow(body, header, width)?, count(1).filter(|width| (1..=8).contains(width))?);
        let len = count(2).filter(|&len| len < body.len())?;
        Some(Self { bytes: body, len, keys: (keys, key_width), values: (values, width) })
    }

    /// `None` if the key is absent, or its value is neither a number nor a boolean.
    pub fn number(&self, key: &str) -> Option<f64> {
        const INT: u8 = 1;
        const UINT: u8 = 2;
        const FLOAT: u8 = 3;
        const BOOL: u8 = 26;
        let Self { bytes, len, keys: (keys, key_width), values: (values, width) } = *self;
        let after_key =
            |index: usize| bytes[follow(bytes, keys + index * key_width, key_width)?..].strip_prefix(key.as_bytes());
        let index = (0..len).find(|&index| matches!(after_key(index), Some([0, ..])))?;
        let (bits, unused) = (unsigned(bytes, values + index * width, width)?, 64 - 8 * width);
        match (bytes.get(values + len * width + index)? >> 2, width) {
            (INT, _) => Some(((bits << unused) as i64 >> unused) as f64),
            (UINT | BOOL, _) => Some(bits as f64),
            (FLOAT, 4) => Some(f32::from_bits(bits as u32).into()),
            (FLOAT, 8) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }
}
