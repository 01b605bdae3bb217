//! The import module `wasmedge_image`. `docs/images.md` describes its functions.

mod draw;
mod feed;
mod load;
mod request;
mod upstream;

use wasmedge_tract_imaging as imaging;

use crate::error::{Error, Kind};
use crate::function::Function;

pub fn functions() -> Vec<Function> {
    [upstream::functions(), load::functions(), draw::functions()].into_iter().flatten().collect()
}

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
