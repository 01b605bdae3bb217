//! The words of a guest's options records.

use crate::error::{Result, error};

/// The choice that `code` numbers. `what` names the option in the error.
pub fn choose<T: Copy>(what: &str, choices: &[T], code: u32) -> Result<T> {
    let unknown = || error!(InvalidArgument, "{code} is no {what}: they run from 0 to {}", choices.len() - 1);
    choices.get(code as usize).copied().ok_or_else(unknown)
}
