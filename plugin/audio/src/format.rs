//! Tells from its bytes what kind of file a sound is in.

use std::borrow::Cow;
use std::fmt;

use crate::error::{Result, error};

pub(crate) const FORMATS: &str = "WAV, FLAC, MP3 or Ogg Vorbis";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Wav,
    Flac,
    Mp3,
    Ogg,
}

impl Format {
    /// Left to itself, the library would find something like an MP3 frame in any file.
    pub fn of(file: &[u8]) -> Result<Self> {
        let head = &file[..file.len().min(64)];
        let mentions = |word: &[u8]| head.windows(word.len()).any(|window| window == word);
        let other = match head {
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => return Ok(Self::Wav),
            [b'f', b'L', b'a', b'C', ..] => return Ok(Self::Flac),
            [b'O', b'g', b'g', b'S', ..] if mentions(b"OpusHead") => "Ogg Opus",
            [b'O', b'g', b'g', b'S', ..] => return Ok(Self::Ogg),
            [0xff, second, ..] if second & 0xf6 == 0xf0 => "AAC",
            [b'I', b'D', b'3', ..] | [0xff, 0xe0..=0xfd, ..] => return Ok(Self::Mp3),
            [] => "empty",
            [_, _, _, _, b'f', b't', b'y', b'p', ..] => "MP4 or M4A",
            [0x1a, 0x45, 0xdf, 0xa3, ..] => "WebM or Matroska",
            [b'F', b'O', b'R', b'M', ..] => "AIFF",
            [b'R', b'F', b'6', b'4', ..] => "RF64",
            _ if head.starts_with(b"version https://git-lfs") => "a Git LFS pointer",
            _ => "of no known kind",
        };
        Err(error!(BadSound, "expected {FORMATS}, but the file is {other}"))
    }

    /// A recorder that writes to a pipe, or is cut off, never fills a WAV file's two lengths in. It leaves them at
    /// nothing or at about the most that they can be.
    pub fn mend(self, file: &[u8]) -> Cow<'_, [u8]> {
        const MIN_PLACEHOLDER: usize = 0x7fff_0000;
        let end_of =
            |chunk: usize| Some(chunk + 8 + u32::from_le_bytes(*file.get(chunk + 4..)?.first_chunk()?) as usize);
        let mut chunks = std::iter::successors(Some(12), |&chunk| Some(end_of(chunk)?.next_multiple_of(2)));
        let is_data = |&chunk: &usize| file.get(chunk..chunk + 4) == Some(b"data");
        let data = (self == Self::Wav).then(|| chunks.find(is_data)).flatten();
        let (Some(data), Some(data_end), Some(end)) = (data, data.and_then(end_of), end_of(0)) else {
            return file.into();
        };
        let (is_empty, is_endless) =
            (data_end == data + 8 && end <= data_end, data_end > file.len().max(MIN_PLACEHOLDER));
        let mut file = Cow::from(file);
        if is_empty || is_endless {
            let len = (file.len() - data - 8).try_into().unwrap_or(u32::MAX);
            file.to_mut()[data + 4..data + 8].copy_from_slice(&len.to_le_bytes());
        }
        if is_empty || is_endless || end < data_end {
            file.to_mut()[4..8].fill(0xff);
        }
        file
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Wav => "WAV",
            Self::Flac => "FLAC",
            Self::Mp3 => "MP3",
            Self::Ogg => "Ogg",
        })
    }
}
