//! Zip archives: the one at the end of a model's file, and bundles of several models.

use std::io::Read;

use rawzip::{CompressionMethod, ZipArchive, ZipSliceArchive};

use crate::error::{Error, Result, bail, error};

/// Far more than any model comes with. It bounds the time that finding a file takes.
const MAX_FILES: usize = 4096;

pub struct Archive<'a>(ZipSliceArchive<&'a [u8]>);

impl<'a> Archive<'a> {
    /// Other data may come before the archive.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        ZipArchive::from_slice(bytes).map(Self).map_err(unreadable)
    }

    /// The name of each file, and the size that it claims.
    pub fn files(&self) -> Result<Vec<(&[u8], u64)>> {
        let (mut entries, mut files) = (self.0.entries(), Vec::new());
        while let Some(header) = entries.next_entry().map_err(unreadable)? {
            if files.len() == MAX_FILES {
                bail!(BadModel, "it has over {MAX_FILES} files");
            }
            files.push((header.file_path().as_bytes(), header.uncompressed_size_hint()));
        }
        Ok(files)
    }

    /// The contents of the file at this position in [`files`](Self::files). It takes as much memory as that claims.
    pub fn read(&self, position: usize) -> Result<Vec<u8>> {
        let Some(header) = self.0.entries().nth(position).transpose().map_err(unreadable)? else {
            bail!(InvalidArgument, "the archive has no file {position}");
        };
        let entry = self.0.get_entry(header.wayfinder()).map_err(unreadable)?;
        let contents: Box<dyn Read> = match header.compression_method() {
            CompressionMethod::STORE => Box::new(entry.data()),
            CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(entry.data())),
            other => bail!(Unsupported, "it is compressed with {other}"),
        };
        let mut contents = entry.verifying_reader(contents);
        let mut file = vec![0; header.uncompressed_size_hint() as usize];
        // Reading on to the end checks the size and the checksum.
        let extra = contents.read_exact(&mut file).and_then(|()| contents.read(&mut [0]));
        match extra.map_err(|cause| unreadable(cause.into()))? {
            0 => Ok(file),
            _ => bail!(BadModel, "it has more than the {} bytes that it claims", file.len()),
        }
    }
}

fn unreadable(cause: rawzip::Error) -> Error {
    error!(BadModel, "it cannot be read: {cause}")
}
