use std::fmt;

use crate::{Error, Result};

/// The file formats that can be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jpeg,
    Png,
    WebP,
    Bmp,
    Gif,
}

impl Format {
    /// Tells the format from a file's first bytes, since names and extensions often lie.
    pub fn of(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [] => Err(Error::Empty),
            [0xFF, 0xD8, ..] => Ok(Self::Jpeg),
            [0x89, b'P', b'N', b'G', ..] => Ok(Self::Png),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Ok(Self::WebP),
            [b'G', b'I', b'F', b'8', ..] => Ok(Self::Gif),
            [b'B', b'M', ..] => Ok(Self::Bmp),
            _ => Err(match unsupported_format(bytes) {
                Some(name) => Error::UnsupportedFormat(name),
                None => Error::NotAnImage { start: bytes.iter().copied().take(16).collect() },
            }),
        }
    }
}

fn unsupported_format(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [_, _, _, length, b'f', b't', b'y', b'p', rest @ ..] => {
            // AVIF and HEIC share a container, and either may give the generic `mif1` as its first brand.
            let brands = || rest.as_chunks::<4>().0.iter().take(usize::from(*length).saturating_sub(8) / 4);
            let has = |wanted: &[&[u8; 4]]| brands().any(|brand| wanted.contains(&brand));
            if has(&[b"avif", b"avis"]) {
                Some("AVIF")
            } else {
                has(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"]).then_some("HEIC")
            }
        }
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => Some("TIFF"),
        [0xFF, 0x0A, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] => Some("JPEG XL"),
        [0, 0, 0, 12, b'j', b'P', b' ', b' ', ..] => Some("JPEG 2000"),
        _ => None,
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
            Self::WebP => "WebP",
            Self::Bmp => "BMP",
            Self::Gif => "GIF",
        })
    }
}
