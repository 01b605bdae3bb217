//! A vision model's tensors in; boxes, masks and landmarks out.
//!
//! These are the loops over anchors and points. The guest crate decides which of them a model needs, and tells how its
//! outputs are laid out. That and the tensors are untrusted, so memory is asked for before it is taken.

#![forbid(unsafe_code)]

mod head;
mod landmarks;
mod masks;
mod object;
mod suppression;
mod table;

pub use head::{Activation, BoxOrder, Classes, Head};
pub use landmarks::{bounds, landmarks, refine};
pub use masks::{Mask, Prototypes};
pub use object::{Object, Point, Rect};
pub use suppression::{MAX_CANDIDATES, Method, Suppression};
pub use table::Table;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Argument(String),
    /// A tensor is not laid out as was said.
    #[error("{0}")]
    Shape(String),
    #[error("{0}")]
    Limit(String),
}

/// Grants so many more bytes until the call ends, or refuses them.
pub type Reserve<'a> = &'a mut dyn FnMut(usize) -> Result<()>;

/// The real values of a model's output.
pub trait Tensor {
    fn shape(&self) -> &[usize];

    /// Fills `values` from the element at `start` on. They lie within the tensor.
    fn read(&self, start: usize, values: &mut [f32]);
}

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}
