//! The host's functions, and safe forms of them: all of this crate's `unsafe`.

pub mod chat;
pub mod image;
mod imports;
pub mod model;
pub mod sound;
pub mod stream;
pub mod text;
pub mod upstream;
pub mod vision;

use self::imports::{tract_last_error, tract_log_last_error};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Record;

/// Enough for most answers to need one call.
const USUAL_REPLY: usize = 4096;

/// Turns a host function's result into the failure that the host has recorded, unless it is 0.
pub fn check(status: u32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(host_error()) }
}

/// Has the host log this failure, if it is the host's latest and not in the log yet.
pub fn log(error: &Error) {
    if *error == host_error() {
        tract_log_last_error();
    }
}

#[cold]
fn host_error() -> Error {
    // SAFETY: `ask` passes a buffer with its capacity, and a place for the size.
    let answer = ask(USUAL_REPLY, |buffer, capacity, size| unsafe { tract_last_error(buffer, capacity, size) })
        .unwrap_or_default();
    let mut record = Record(&answer);
    let kind = ErrorKind::from_status(record.u32().unwrap_or_default());
    Error::new(kind, record.text().unwrap_or_else(|_| "the host gave no reason".to_owned()))
}

/// Calls a host function that ends in a buffer, its capacity and a place for the answer's size, until the answer fits.
pub fn reply(call: impl FnMut(*mut u8, usize, *mut usize) -> u32) -> Result<Vec<u8>> {
    reply_of(USUAL_REPLY, call)
}

/// The same, with room for `likely_size` bytes at the first call.
pub fn reply_of(likely_size: usize, call: impl FnMut(*mut u8, usize, *mut usize) -> u32) -> Result<Vec<u8>> {
    ask(likely_size, call).ok_or_else(host_error)
}

fn ask(mut size: usize, mut call: impl FnMut(*mut u8, usize, *mut usize) -> u32) -> Option<Vec<u8>> {
    loop {
        let mut buffer = vec![0; size];
        if call(buffer.as_mut_ptr(), buffer.len(), &mut size) != 0 {
            return None;
        }
        if size <= buffer.len() {
            buffer.truncate(size);
            return Some(buffer);
        }
    }
}
