//! MediaPipe's `.task` files: zip archives of models with fixed names, and of other such archives.

use crate::element::zeros;
use crate::error::{Result, error};
use crate::record::Record;
use crate::{Format, Session, sys};

pub struct Bundle<'a> {
    bytes: &'a [u8],
    /// The path and the size of each file.
    files: Vec<(String, u64)>,
}

impl<'a> Bundle<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        if Format::detect(bytes)? == Some(Format::TensorFlowLite) {
            return Err(error!(BadModel, "it is a single model, not a .task bundle: give its detector too"));
        }
        let files = Record(&sys::vision::list_bundle(bytes)?).list(|file| Ok((file.text()?, file.u64()?)))?;
        Ok(Self { bytes, files })
    }

    /// A bundle that was packed again by hand may hold its files in a folder.
    pub fn file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let is_named = |(path, _): &(String, u64)| path.rsplit(['/', '\\']).next() == Some(name);
        let Some(position) = self.files.iter().position(is_named) else { return Ok(None) };
        let read = || {
            let mut file = zeros(self.files[position].1.try_into().unwrap_or(usize::MAX))?;
            sys::vision::read_bundle(self.bytes, position, &mut file).map(|()| Some(file))
        };
        read().map_err(|error| error.about(name.as_ref()))
    }

    pub fn model(&self, name: &str) -> Result<Option<Session>> {
        self.file(name)?.map(|file| Session::from_bytes(&file).map_err(|error| error.about(name.as_ref()))).transpose()
    }

    /// The error for a bundle without what is `wanted`.
    pub fn lacks(&self, wanted: &str) -> crate::Error {
        let names: Vec<_> = self.files.iter().take(8).map(|(path, _)| path).collect();
        error!(BadModel, "the bundle has no {wanted}: its files are {names:?}")
    }
}
