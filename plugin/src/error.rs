//! Why a host function failed.

use {
    wasmedge_tract_audio as audio, wasmedge_tract_engine as engine, wasmedge_tract_generation as generation,
    wasmedge_tract_text as text,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The status codes of the `tract_` functions. They are part of the ABI, so a number never changes its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    InvalidArgument = 1,
    BadHandle = 2,
    BadPointer = 3,
    BadModel = 4,
    Unsupported = 5,
    UnknownTensor = 6,
    WrongType = 7,
    WrongSize = 8,
    MissingInput = 9,
    Limit = 10,
    Run = 11,
    BadImage = 12,
    Io = 13,
    Internal = 14,
    ContextFull = 15,
    BadSound = 16,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

impl Error {
    pub fn new(kind: Kind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }
}

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        let kind = match error.kind() {
            engine::ErrorKind::BadModel => Kind::BadModel,
            engine::ErrorKind::Unsupported => Kind::Unsupported,
            engine::ErrorKind::InvalidArgument => Kind::InvalidArgument,
            engine::ErrorKind::UnknownTensor => Kind::UnknownTensor,
            engine::ErrorKind::WrongType => Kind::WrongType,
            engine::ErrorKind::WrongSize => Kind::WrongSize,
            engine::ErrorKind::MissingInput => Kind::MissingInput,
            engine::ErrorKind::Run => Kind::Run,
            engine::ErrorKind::Internal => Kind::Internal,
            engine::ErrorKind::Limit => {
                return Self::new(Kind::Limit, format_args!("{error}; see the host's WASMEDGE_TRACT_MAX_* settings"));
            }
        };
        Self::new(kind, error)
    }
}

impl From<text::Error> for Error {
    fn from(error: text::Error) -> Self {
        match error {
            text::Error::Invalid(_) => Self::new(Kind::InvalidArgument, error),
            text::Error::Limit(_) => Self::new(Kind::Limit, error),
        }
    }
}

impl From<generation::Error> for Error {
    fn from(error: generation::Error) -> Self {
        match error {
            generation::Error::Model(error) => error.into(),
            generation::Error::Text(error) => error.into(),
            generation::Error::ContextFull { .. } => Self::new(Kind::ContextFull, error),
        }
    }
}

impl From<audio::Error> for Error {
    fn from(error: audio::Error) -> Self {
        match error {
            audio::Error::BadSound(_) => Self::new(Kind::BadSound, error),
            audio::Error::InvalidArgument(_) => Self::new(Kind::InvalidArgument, error),
            audio::Error::Limit(_) => Self::new(Kind::Limit, error),
        }
    }
}

/// `error!(Kind, "format", ...)` makes an [`Error`].
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Kind::$kind, format_args!($($message)+))
    };
}
pub(crate) use error;

/// Runs `work`, and turns a panic in it into an error.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    engine::catch_panic(work).unwrap_or_else(|message| Err(Error::new(Kind::Internal, message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_text() {
        let error = contain::<()>(|| panic!("index {} is too large", std::hint::black_box(7))).unwrap_err();
        assert_eq!((error.kind, &*error.message), (Kind::Internal, "internal error: index 7 is too large"));
    }

    #[test]
    fn a_panic_that_the_engine_caught_has_status_14() {
        assert_eq!(Error::from(engine::Error::new(engine::ErrorKind::Internal, "a slip")).kind as u32, 14);
    }
}
