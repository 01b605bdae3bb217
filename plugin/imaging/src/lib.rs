//! Image decoding, resizing and drawing: bytes in, pixels out.
//!
//! A [`Source`] is decoded as a stream of RGB rows, which the resizer consumes as they come, so a large photo is
//! seldom in memory whole. It is resized as it is stored, and only the small result is turned upright.
//! Every call asks its [`Limits`] for memory before it allocates.

#![forbid(unsafe_code)]

mod canvas;
mod decode;
mod error;
mod format;
mod geometry;
mod limits;
mod pixels;
mod resize;
mod tensor;
mod upstream;
mod warp;

pub use canvas::{Canvas, Color, Grid};
pub use decode::{Frame, Info, PixelFormat, Source};
pub use error::{Error, Result};
pub use format::Format;
pub use geometry::{Fit, Mapping, Rect, Size};
pub use limits::Limits;
pub use pixels::Decoder;
pub use resize::Filter;
pub use tensor::{Channels, Element, Layout, Normalization, Options, load};
pub use upstream::{Convention, PixelType, load_stretched};
pub use warp::Warp;
