//! The import module `wasmedge_image`. `docs/images.md` describes its functions.

pub mod draw;
pub mod feed;
pub mod load;
pub mod request;
pub mod upstream;

use std::cell::RefCell;

use wasmedge_tract_engine::Budget;
use wasmedge_tract_imaging::{self as imaging, Limits};

use crate::error::{Error, Kind, Result};
use crate::settings::settings;

/// Runs `work` under the host's limits. The memory that it asks for is the VM's until it returns.
fn limited<T>(budget: &Budget, work: impl FnOnce(Limits) -> Result<T>) -> Result<T> {
    let held = RefCell::new(budget.reserve(0)?);
    let reserve = |bytes| held.borrow_mut().grow(bytes).map_err(|error| error.to_string());
    work(Limits { max_pixels: settings().max_image_pixels, reserve: &reserve })
}

impl From<imaging::Error> for Error {
    fn from(error: imaging::Error) -> Self {
        use imaging::Error::*;
        let kind = match error {
            TooLarge { .. } => return Self::new(Kind::Limit, format!("{error} (WASMEDGE_TRACT_MAX_IMAGE_PIXELS)")),
            Memory { .. } => return Self::new(Kind::Limit, format!("{error}; see WASMEDGE_TRACT_MAX_MEMORY_BYTES")),
            Empty | NotAnImage { .. } | UnsupportedFormat(_) | CutShort(_) | Undecodable { .. } => Kind::BadImage,
            FrameLength { .. } => Kind::WrongSize,
            NoPixels { .. }
            | Channels(_)
            | Region { .. }
            | Warp(_)
            | Normalization { .. }
            | Drawing(_)
            | Encoding(_) => Kind::InvalidArgument,
            Resizing(_) => Kind::Internal,
        };
        Self::new(kind, error)
    }
}
