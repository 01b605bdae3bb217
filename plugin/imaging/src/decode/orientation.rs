//! Which way up a photo is stored, read as Pillow reads it: from its EXIF data, or else from its XMP packet.

use image::RgbImage;
use memchr::memmem;

pub(super) const EXIF_PREFIX: &[u8] = b"Exif\0\0";
const ORIENTATION_TAG: u64 = 0x0112;

/// An EXIF orientation, as the steps from the stored image to the upright one: mirror, then transpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Orientation {
    /// Whether the stored x and y axes run backwards.
    mirrors: [bool; 2],
    pub transposes: bool,
}

impl Orientation {
    pub const UPRIGHT: Self = Self { mirrors: [false; 2], transposes: false };

    /// Either may be empty. Damaged metadata leaves the image as it is stored, as in every viewer.
    pub fn read(exif: &[u8], xmp: &[u8]) -> Self {
        let tag = from_exif(exif).or_else(|| from_xmp(xmp)).unwrap_or(1);
        Self { mirrors: [matches!(tag, 2 | 3 | 7 | 8), matches!(tag, 3 | 4 | 6 | 7)], transposes: matches!(tag, 5..=8) }
    }

    /// Turns something given for the upright x and y axes into the same for the stored axes.
    /// `mirror` is called, with the stored axis, for each that runs backwards.
    pub fn to_stored<T>(self, upright: [T; 2], mirror: impl Fn(T, usize) -> T) -> [T; 2] {
        let [x, y] = upright;
        let stored = if self.transposes { [(y, 0), (x, 1)] } else { [(x, 0), (y, 1)] };
        stored.map(|(value, axis)| if self.mirrors[axis] { mirror(value, axis) } else { value })
    }

    pub fn apply(self, stored: RgbImage) -> RgbImage {
        if self == Self::UPRIGHT {
            return stored;
        }
        let sides = [stored.width(), stored.height()];
        let [width, height] = if self.transposes { [sides[1], sides[0]] } else { sides };
        RgbImage::from_fn(width, height, |x, y| {
            let [x, y] = self.to_stored([x, y], |at, axis| sides[axis] - 1 - at);
            *stored.get_pixel(x, y)
        })
    }
}

/// The tag in the first directory of a TIFF structure. The standard makes it a SHORT, but writers use other types.
fn from_exif(mut tiff: &[u8]) -> Option<u64> {
    while let Some(rest) = tiff.strip_prefix(EXIF_PREFIX) {
        tiff = rest;
    }
    let is_big_endian = match tiff {
        [b'M', b'M', 0, 42, ..] | [b'M', b'M', 42, 0, ..] => true,
        [b'I', b'I', 42, 0, ..] | [b'I', b'I', 0, 42, ..] => false,
        _ => return None,
    };
    let read = |at: u64, width: usize| {
        let bytes = tiff.get(usize::try_from(at).ok()?..)?.get(..width)?.iter();
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        Some(if is_big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) })
    };
    let value = |entry: u64| {
        let (kind, count) = (read(entry + 2, 2)?, read(entry + 4, 4).filter(|&count| count > 0)?);
        let width = match kind {
            1 | 2 | 6 | 7 => 1,
            3 | 8 => 2,
            4 | 9 | 11 | 13 => 4,
            5 | 10 | 12 | 16 => 8,
            _ => return None,
        };
        // Values too long for the entry lie where it points.
        let at = if count * width as u64 > 4 { read(entry + 8, 4)? } else { entry + 8 };
        let number = match kind {
            // Bytes and text are no number.
            1 | 2 | 7 => 0.0,
            5 | 10 => read(at, 4)? as f64 / read(at + 4, 4)? as f64,
            11 => f32::from_bits(read(at, 4)? as u32).into(),
            12 => f64::from_bits(read(at, 8)?),
            _ => read(at, width)? as f64,
        };
        Some(if number.fract() == 0.0 { number as u64 } else { 0 })
    };
    let directory = read(4, 4)?;
    let entries = (0..read(directory, 2)?).map(|index| directory + 2 + 12 * index);
    entries.filter(|&entry| read(entry, 2) == Some(ORIENTATION_TAG)).find_map(value)
}

/// The property may be an attribute or an element.
fn from_xmp(xmp: &[u8]) -> Option<u64> {
    const PROPERTY: &[u8] = b"tiff:Orientation";
    memmem::find_iter(xmp, PROPERTY).find_map(|at| match xmp[at + PROPERTY.len()..] {
        [b'=', b'"', digit @ b'0'..=b'9', ..] | [b'>', digit @ b'0'..=b'9', ..] => Some((digit - b'0').into()),
        _ => None,
    })
}
