use std::cell::Cell;
use std::path::Path;
use std::{fmt, io};

use crate::sys;
use crate::text::Escaped;

/// The result of any operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of failure an [`Error`] is. The numbers are the host's status codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense, or the call came out of order.
    InvalidArgument = 1,
    /// The session or other object does not exist.
    BadHandle = 2,
    /// An address lies outside the guest's memory.
    BadPointer = 3,
    /// The file is damaged, or is not a model of the expected format.
    BadModel = 4,
    /// The model needs an operator, type or option that the host lacks.
    Unsupported = 5,
    /// The model has no such tensor.
    UnknownTensor = 6,
    /// The tensor has another element type.
    WrongType = 7,
    /// The tensor has another shape or length.
    WrongSize = 8,
    /// An input was not given before the run.
    MissingInput = 9,
    /// One of the host's limits was reached. The message says which.
    Limit = 10,
    /// The model failed while running, or has not run yet.
    Run = 11,
    /// The image is damaged, or its format is not one that the host reads.
    BadImage = 12,
    /// A file could not be read.
    Io = 13,
    /// A fault in the plugin, or a status that is newer than this crate.
    Internal = 14,
    /// The conversation does not fit the language model's context.
    ContextFull = 15,
    /// The sound file is damaged, or its format is not one that the host reads.
    BadSound = 16,
}

impl ErrorKind {
    pub(crate) fn from_status(status: u32) -> Self {
        use ErrorKind::*;
        let kinds = [
            InvalidArgument,
            BadHandle,
            BadPointer,
            BadModel,
            Unsupported,
            UnknownTensor,
            WrongType,
            WrongSize,
            MissingInput,
            Limit,
            Run,
            BadImage,
            Io,
            ContextFull,
            BadSound,
        ];
        kinds.into_iter().find(|&kind| kind as u32 == status).unwrap_or(Internal)
    }
}

/// A failure: its [kind](Error::kind), and one line that names the cause.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: Escaped(&message.to_string()).to_string() }
    }

    /// Says which file the failure is about.
    pub(crate) fn about(self, path: &Path) -> Self {
        Self::new(self.kind, format_args!("{}: {self}", path.display()))
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause, for people. Names in it are [`Escaped`]. Its wording may change between releases.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `unwrap`, and a `main` that returns an error, show this form to people.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // WASI's `EPERM` and `ENOTCAPABLE`, for a path that leads out of a granted folder.
        let is_missing = error.kind() == io::ErrorKind::NotFound || matches!(error.raw_os_error(), Some(63 | 76));
        let hint = if is_missing { "; a guest sees only the folders given to wasmedge with --dir" } else { "" };
        Self::new(ErrorKind::Io, format_args!("{error}{hint}"))
    }
}

/// `error!(Kind, "format", ...)` makes an [`Error`].
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}
pub(crate) use error;

thread_local!(static LAST_ERROR: Cell<Option<Error>> = const { Cell::new(None) });

/// Takes the latest failure of the calls that cannot return one: the chaining methods of [`Session`](crate::Session),
/// and the `load_*_image_to_*` functions. Gives `None` if none has failed since this was last called.
///
/// ```no_run
/// if let Some(error) = wasmedge_tract_guest::last_error() {
///     eprintln!("the result is empty because {error}");
/// }
/// ```
pub fn last_error() -> Option<Error> {
    LAST_ERROR.take()
}

/// Keeps a failure for [`last_error`]. The caller gets no `Result`, so one of the host's goes to its log as well.
pub(crate) fn remember(error: Error) {
    sys::log(&error);
    LAST_ERROR.set(Some(error));
}

/// Logs a failure that the host never saw, and so did not log, where the caller gets no `Result`.
pub(crate) fn logged(error: Error) -> Error {
    eprintln!("wasmedge-tract-guest: {error}");
    error
}
