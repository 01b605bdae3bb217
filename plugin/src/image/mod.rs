//! The import module `wasmedge_image`. `docs/images.md` describes its functions.

pub mod draw;
pub mod feed;
pub mod load;
pub mod request;
pub mod upstream;

use wasmedge_tract_imaging as imaging;

use crate::error::{Error, Kind};

impl From<imaging::Error> for Error {
    fn from(error: imaging::Error) -> Self {
        use imaging::Error::*;
        let kind = match error {
            TooLarge { .. } => return Self::new(Kind::Limit, format!("{error} (WASMEDGE_TRACT_MAX_IMAGE_PIXELS)")),
            Empty | NotAnImage { .. } | UnsupportedFormat(_) | CutShort(_) | Undecodable { .. } => Kind::BadImage,
            FrameLength { .. } => Kind::WrongSize,
            NoPixels { .. } | Region { .. } | Normalization { .. } | Drawing(_) | Encoding(_) => Kind::InvalidArgument,
            Resizing(_) => Kind::Internal,
        };
        Self::new(kind, error)
    }
}
