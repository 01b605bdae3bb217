use wasmedge_tract_engine as engine;
use wasmedge_tract_text as text;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] engine::Error),
    #[error(transparent)]
    Text(#[from] text::Error),
    #[error(
        "the conversation would have {tokens} tokens, and the model's context of {capacity} must also hold a reply"
    )]
    ContextFull { tokens: usize, capacity: usize },
}

/// `error!(Kind, "format", ...)` makes an [`Error`] of one of the engine's kinds.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::Model(wasmedge_tract_engine::Error::new(
            wasmedge_tract_engine::ErrorKind::$kind,
            format!($($message)+),
        ))
    };
}
pub(crate) use error;
