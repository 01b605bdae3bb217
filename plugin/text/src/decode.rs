//! Bytes to text.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::Reserve;
use crate::error::{Result, invalid};

/// UTF-8, UTF-16 with a byte order mark, or Windows-1252, which includes Latin-1. Other encodings are refused, because
/// a few words do not tell them apart for certain. `what` is a plural, for messages.
pub fn decode<'a>(file: &'a [u8], what: &str, reserve: Reserve) -> Result<Cow<'a, str>> {
    let (text, encoding, is_damaged) = if str::from_utf8(file).is_ok() {
        UTF_8.decode(file)
    } else {
        // The decoder rounds its largest possible output, 3 bytes for each, up to a power of two.
        reserve(4 * file.len())?;
        guess(file).decode(file)
    };
    if let Some((before, _)) = text.split_once('\0') {
        let line = before.split('\n').count();
        return Err(invalid!("{what} are not a text file: line {line} has a NUL character; save them as UTF-8"));
    }
    if is_damaged || !(encoding == WINDOWS_1252 || encoding.output_encoding() == UTF_8) {
        let state = if is_damaged { "damaged" } else { "in" };
        return Err(invalid!("{what} seem to be {state} {}: save them as UTF-8", encoding.name()));
    }
    Ok(text)
}

fn guess(file: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(file, true);
    detector.guess(prior(file), Utf8Detection::Deny)
}

/// The detector is made for whole web pages, and takes their domain as a prior. A few labels need one.
fn prior(file: &[u8]) -> Option<&'static [u8]> {
    const FEW: usize = 7;
    let count = |is: fn(&u8) -> bool| file.iter().filter(|byte| is(byte)).count();
    // Every kana starts with one of these, and Western words have none.
    if count(|byte| (0x81..=0x83).contains(byte)) > 0 {
        return Some(b"jp");
    }
    // With few accents, Portuguese or Danish would often pass for Polish or Lithuanian.
    let (kinds, high) = ((0x80..=0xff).filter(|byte| file.contains(byte)).count(), count(|byte| !byte.is_ascii()));
    let is_short_latin_1 = high <= FEW && count(|byte| (0x80..0xa0).contains(byte)) == 0;
    (is_short_latin_1 || kinds <= FEW && high <= count(u8::is_ascii_alphabetic)).then_some(b"fr")
}
