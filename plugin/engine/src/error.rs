//! The engine's one error type.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What went wrong, for callers that map errors to codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The file is damaged, or is not of the expected format.
    BadModel,
    /// The model needs an operator, type or option that is not implemented.
    Unsupported,
    /// An option makes no sense, or a call came out of order.
    InvalidArgument,
    UnknownTensor,
    WrongType,
    WrongSize,
    MissingInput,
    /// A limit on memory, time or size was reached.
    Limit,
    /// An operator cannot work with the values that it was given.
    Run,
    /// A panic, ours or tract's.
    Internal,
}

/// A failure, with a one-line message that names its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<Box<str>>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says where the error happened.
    #[cold]
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }

    /// A value that an operator cannot work with is the file's fault when it is met while loading.
    pub(crate) fn blame_model(self) -> Self {
        Self { kind: if self.kind == ErrorKind::Run { ErrorKind::BadModel } else { self.kind }, ..self }
    }
}

impl From<wasmedge_tract_kernels::Error> for Error {
    fn from(error: wasmedge_tract_kernels::Error) -> Self {
        use wasmedge_tract_kernels::Error::{Deadline, OutOfMemory, OverBudget, Overflow};
        let is_limit = matches!(error, Deadline | OutOfMemory { .. } | OverBudget(_) | Overflow { .. });
        Self::new(if is_limit { ErrorKind::Limit } else { ErrorKind::Run }, error.to_string())
    }
}

/// Turns a panic, ours or tract's, into an error, so that the session outlives it.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(work).unwrap_or_else(|message| Err(Error::new(ErrorKind::Internal, message)))
}

/// What `work` returns, or a message that describes its panic.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        format!("internal error: {}", text.unwrap_or("a panic without a message"))
    })
}

/// Makes an [`Error`] from an optional kind (`Run` by default) and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)) };
    ($($message:tt)+) => { $crate::error::error!(Run, $($message)+) };
}

macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error::error!($($error)+)) };
}

macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)+);
        }
    }};
}

pub(crate) use {bail, ensure, error};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_blamed_on_neither_the_run_nor_the_model() {
        let error = contain::<()>(|| panic!("a slip")).unwrap_err().within("node 3").blame_model();
        assert_eq!((error.kind, &*error.message), (ErrorKind::Internal, "node 3: internal error: a slip"));
    }
}
