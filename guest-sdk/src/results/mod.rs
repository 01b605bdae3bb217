//! What the outputs of the usual kinds of model mean. Whatever loops over a whole tensor runs on the host.

mod classes;
mod detections;
mod embedding;
mod labels;
mod masks;

pub use classes::Class;
pub use detections::Detection;
pub use embedding::Embedding;
pub use labels::Labels;
pub use masks::Mask;
