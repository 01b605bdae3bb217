pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is damaged, or could be read in more than one way.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Limit(String),
}

/// `invalid!("format", ...)` makes an [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::Error::Invalid(format!($($message)+))
    };
}
pub(crate) use invalid;

/// The start of some text from a file, in quotes and fit for a message.
pub(crate) fn quote(text: &str) -> String {
    format!("{:?}", text.trim().chars().take(80).collect::<String>())
}
