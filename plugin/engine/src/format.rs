//! Tells from its bytes what kind of file a guest handed over.

use std::fmt;

use crate::error::{Result, bail};

/// A model format that the engine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    TensorFlowLite,
    GraphDef,
    SavedModel,
    Onnx,
}

/// A model format, or something that people mistake for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Model(Format),
    Bundle,
    Empty,
    TextGraphDef,
    Zip,
    Gzip,
    Hdf5,
    LfsPointer,
    Html,
    Json,
    Image,
    Unknown,
}

impl FileKind {
    pub fn of(bytes: &[u8]) -> Self {
        let head = &bytes[..bytes.len().min(256)];
        let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
        let is_text = text.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
        match head {
            [] => Self::Empty,
            [_, _, _, _, b'T', b'F', b'L', b'3', ..] => Self::Model(Format::TensorFlowLite),
            _ if head.starts_with(b"LITERTLM") => Self::Bundle,
            // MediaPipe pads its bundles, to align the models in them.
            [b'P', b'K', 3, 4, ..] | [0, 0, b'P', b'K', 3, 4, ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x89, b'H', b'D', b'F', ..] => Self::Hdf5,
            [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => Self::Image,
            _ if is_text && text.starts_with(b"version https://git-lfs") => Self::LfsPointer,
            _ if is_text && text.starts_with(b"<") => Self::Html,
            _ if is_text && text.starts_with(b"{") => Self::Json,
            _ if is_text && text.starts_with(b"node") => Self::TextGraphDef,
            // Protocol buffers have no magic number, so these go by the first fields.
            [0x08, 1, 0x12, rest @ ..] if skip_length(rest).starts_with(&[0x0a]) => Self::Model(Format::SavedModel),
            [0x08, 1..=32, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => Self::Model(Format::Onnx),
            [0x0a, rest @ ..] if skip_length(rest).starts_with(&[0x0a]) => Self::Model(Format::GraphDef),
            _ => Self::Unknown,
        }
    }

    pub fn format(self) -> Option<Format> {
        match self {
            Self::Model(format) => Some(format),
            _ => None,
        }
    }

    /// Refuses a file that is plainly something else. An unknown one is left to the format's own parser, where that
    /// format has no magic number.
    pub(crate) fn expect(self, format: Format) -> Result<()> {
        let advice = match self {
            Self::Model(found) if found == format => return Ok(()),
            Self::Unknown if format != Format::TensorFlowLite => return Ok(()),
            Self::Model(Format::TensorFlowLite) => "open it with a TensorFlow Lite session",
            Self::Model(Format::GraphDef) => "open it with a TensorFlow session",
            Self::Model(Format::SavedModel) => "open its whole folder as a SavedModel",
            Self::Bundle => "open it as a language model",
            Self::TextGraphDef => "write it in binary form",
            Self::Model(Format::Onnx) => "open it with `Session::open`, or WASI-NN's onnx encoding",
            Self::Hdf5 => "convert it first",
            Self::Zip | Self::Gzip => "unpack it and load the model inside",
            Self::LfsPointer => "run `git lfs pull` to get the real file",
            Self::Html | Self::Json | Self::Empty => "its download may have failed",
            Self::Image => "the arguments may be in the wrong order",
            Self::Unknown => "it is invalid or corrupt, as it lacks the identifier TFL3",
        };
        bail!(BadModel, "expected {}, but the file is {self}: {advice}", Self::Model(format))
    }
}

fn skip_length(bytes: &[u8]) -> &[u8] {
    bytes.iter().position(|byte| byte & 0x80 == 0).map_or(&[], |last| &bytes[last + 1..])
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Model(Format::TensorFlowLite) => "a TensorFlow Lite model",
            Self::Model(Format::GraphDef) => "a TensorFlow GraphDef",
            Self::Model(Format::SavedModel) => "a TensorFlow SavedModel",
            Self::Bundle => "a language model's .litertlm bundle",
            Self::Empty => "empty",
            Self::TextGraphDef => "a GraphDef in text form (.pbtxt)",
            Self::Model(Format::Onnx) => "an ONNX model",
            Self::Zip => "a zip archive, such as a MediaPipe .task bundle or a .keras file",
            Self::Gzip => "a gzip archive",
            Self::Hdf5 => "an HDF5 file, such as a Keras .h5 model",
            Self::LfsPointer => "a Git LFS pointer",
            Self::Html => "an HTML page",
            Self::Json => "JSON text",
            Self::Image => "an image",
            Self::Unknown => "of no known kind",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_named_as_what_they_are() {
        let samples: [(&[u8], FileKind); 9] = [
            (b"", FileKind::Empty),
            (b"\x1c\0\0\0TFL3", FileKind::Model(Format::TensorFlowLite)),
            (b"\n\x3c\n\x05input\x12\x0bPlaceholder", FileKind::Model(Format::GraphDef)),
            (b"\x08\x01\x12\xf7\x9a\x07\n\x10", FileKind::Model(Format::SavedModel)),
            (b"\x08\x07\x12\x07pytorch", FileKind::Model(Format::Onnx)),
            (b"\0\0PK\x03\x04", FileKind::Zip),
            (b"version https://git-lfs.github.com/spec/v1\n", FileKind::LfsPointer),
            (b"\n\n<!DOCTYPE html><title>404</title>", FileKind::Html),
            (b"node {\n  name: \"x\"", FileKind::TextGraphDef),
        ];
        for (bytes, kind) in samples {
            assert_eq!(FileKind::of(bytes), kind);
        }
    }
}
