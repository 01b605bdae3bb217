//! What the decoder will allocate for a lossless WebP stream (RFC 9649, section 3).
//!
//! An image of any size may have 65,536 groups of prefix codes, and a few bytes describe a group whose tables take
//! kilobytes. No header gives their number: it is the highest value in the entropy image, which follows the
//! transforms' own images. So this reads through those small images, and keeps nothing of them.

use crate::{Error, Format, Result, Size};

/// A group's five lookup tables, at their largest.
const GROUP_BYTES: u64 = 32 << 10;
const MAX_CODE_LENGTH: usize = 15;
const CODE_LENGTH_ORDER: [usize; 19] = [17, 18, 0, 1, 2, 3, 4, 5, 16, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// `stream` starts after the size, with the transforms. The image itself is not counted.
pub(super) fn memory(stream: &[u8], mut size: Size) -> Result<u64> {
    let (mut bits, mut memory) = (Bits { bytes: stream, at: 0 }, 0);
    let mut seen = [false; 4];
    while bits.read(1)? == 1 {
        let transform = bits.read(2)?;
        if std::mem::replace(&mut seen[transform], true) {
            return Err(damaged("a transform is applied twice"));
        }
        match transform {
            0 | 1 => {
                let blocks = bits.block_count(size)?;
                bits.skim_image(blocks)?;
                memory += 4 * blocks;
            }
            2 => {}
            _ => {
                let colors = bits.read(8)? + 1;
                bits.skim_image(colors as u64)?;
                // The indices into a small palette share a pixel.
                size.width = size.width.div_ceil(1 << [2, 4, 16].iter().filter(|&&max| colors <= max).count());
            }
        }
    }
    bits.cache_size()?;
    let mut groups = 1;
    if bits.read(1)? == 1 {
        let blocks = bits.block_count(size)?;
        groups += bits.skim_image(blocks)? as u64;
        memory += (4 + 2) * blocks;
    }
    // The small images have a group too, and building one takes as much again.
    Ok(memory + (groups + 2) * GROUP_BYTES)
}

struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

/// A canonical prefix code.
struct Code {
    /// How many symbols have each length.
    counts: [usize; MAX_CODE_LENGTH + 1],
    /// In the order of their code words.
    symbols: Vec<u16>,
}

impl Code {
    fn new(lengths: &[u8]) -> Self {
        let mut symbols: Vec<u16> = (0..).zip(lengths).filter(|(_, length)| **length > 0).map(|(at, _)| at).collect();
        symbols.sort_by_key(|&symbol| lengths[usize::from(symbol)]);
        let mut counts = [0; MAX_CODE_LENGTH + 1];
        lengths.iter().for_each(|&length| counts[usize::from(length)] += 1);
        Self { counts, symbols }
    }
}

impl Bits<'_> {
    fn read(&mut self, count: usize) -> Result<usize> {
        (0..count).try_fold(0, |value, place| {
            let Some(byte) = self.bytes.get(self.at / 8) else { return Err(Error::CutShort(Format::WebP)) };
            let bit = usize::from(byte >> (self.at % 8) & 1);
            self.at += 1;
            Ok(value | bit << place)
        })
    }

    fn block_count(&mut self, size: Size) -> Result<u64> {
        let side = 4 << self.read(3)?;
        Ok(Size::new(size.width.div_ceil(side), size.height.div_ceil(side)).pixels())
    }

    fn cache_size(&mut self) -> Result<usize> {
        if self.read(1)? == 0 {
            return Ok(0);
        }
        match self.read(4)? {
            bits @ 1..=11 => Ok(1 << bits),
            bits => Err(damaged(&format!("its colour cache has {bits} bits"))),
        }
    }

    /// Returns the highest number that a pixel's red and green make. Copies and cached colours bring no new one.
    fn skim_image(&mut self, pixels: u64) -> Result<usize> {
        let cache = self.cache_size()?;
        let (green, red, blue) = (self.code(256 + 24 + cache)?, self.code(256)?, self.code(256)?);
        let (alpha, distance) = (self.code(256)?, self.code(40)?);
        let (mut done, mut highest) = (0, 0);
        while done < pixels {
            done += match self.symbol(&green)? {
                level @ ..256 => {
                    highest = highest.max(self.symbol(&red)? << 8 | level);
                    self.symbol(&blue)?;
                    self.symbol(&alpha)?;
                    1
                }
                prefix @ 256..280 => {
                    let length = self.prefixed(prefix - 256)?;
                    self.symbol(&distance).and_then(|prefix| self.prefixed(prefix))?;
                    length as u64
                }
                _ => 1,
            };
        }
        Ok(highest)
    }

    /// A copy's length or distance.
    fn prefixed(&mut self, prefix: usize) -> Result<usize> {
        if prefix < 4 {
            return Ok(prefix + 1);
        }
        let extra = (prefix - 2) / 2;
        Ok(((2 + prefix % 2) << extra) + self.read(extra)? + 1)
    }

    fn code(&mut self, alphabet: usize) -> Result<Code> {
        if self.read(1)? == 1 {
            let (count, first_bits) = (self.read(1)? + 1, 1 + 7 * self.read(1)?);
            let symbols = [first_bits, 8].into_iter().take(count).map(|bits| Ok(self.read(bits)? as u16));
            let symbols = symbols.collect::<Result<Vec<_>>>()?;
            if symbols.iter().any(|&symbol| usize::from(symbol) >= alphabet) {
                return Err(damaged("a prefix code has a symbol outside its alphabet"));
            }
            return Ok(Code { counts: std::array::from_fn(|length| if length == 1 { count } else { 0 }), symbols });
        }
        let mut lengths = [0; 19];
        for &symbol in &CODE_LENGTH_ORDER[..4 + self.read(4)?] {
            lengths[symbol] = self.read(3)? as u8;
        }
        let length_code = Code::new(&lengths);
        let mut entries = alphabet;
        if self.read(1)? == 1 {
            let bits = 2 + 2 * self.read(3)?;
            entries = 2 + self.read(bits)?;
        }
        let (mut lengths, mut previous) = (Vec::new(), 8);
        while lengths.len() < alphabet && entries > 0 {
            let (length, run) = match self.symbol(&length_code)? {
                16 => (previous, 3 + self.read(2)?),
                17 => (0, 3 + self.read(3)?),
                18 => (0, 11 + self.read(7)?),
                length => (length as u8, 1),
            };
            previous = if length > 0 { length } else { previous };
            lengths.resize(alphabet.min(lengths.len() + run), length);
            entries -= 1;
        }
        Ok(Code::new(&lengths))
    }

    fn symbol(&mut self, code: &Code) -> Result<usize> {
        if let [only] = code.symbols[..] {
            return Ok(only.into());
        }
        // `word` counts from the first code word of its length, and `shorter` counts the symbols before that.
        let (mut word, mut shorter) = (0, 0);
        for &count in &code.counts[1..] {
            word = word << 1 | self.read(1)?;
            if word < count {
                return Ok(code.symbols[shorter + word].into());
            }
            (word, shorter) = (word - count, shorter + count);
        }
        Err(damaged("a prefix code is incomplete"))
    }
}

fn damaged(cause: &str) -> Error {
    Error::undecodable(Format::WebP, cause)
}
