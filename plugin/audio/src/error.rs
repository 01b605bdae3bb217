pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is damaged, or of a format that is not read.
    #[error("{0}")]
    BadSound(String),
    #[error("{0}")]
    InvalidArgument(String),
    #[error("{0}")]
    Limit(String),
}

/// `error!(Kind, "format", ...)` makes an [`Error`].
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::$kind(format!($($message)+))
    };
}
pub(crate) use error;
