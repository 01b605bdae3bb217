//! Convolutions, fully connected layers, matrix products and attention.
//!
//! The three public layers differ in their `Source`, which reads the input, and their `OutputStage`, which turns sums into
//! outputs. Between the two runs a `Plan`, chosen and packed once from the filter alone.

mod attention;
mod block;
mod byte_depthwise;
mod dense;
mod depthwise;
mod dot;
mod dynamic;
mod filter;
mod float;
mod linear;
mod live;
mod matmul;
mod matrix;
mod matrix_vector;
mod nibbles;
mod outliers;
mod output_stage;
mod panels;
mod plan;
mod product;
mod quantized;
mod shorts;
mod source;
mod tile;
mod transforms;
mod weights;
mod window;
mod winograd;

pub use attention::{Attention, Heads};
pub use block::{Block, Link, RunRows};
pub use dynamic::DynamicConv;
pub use filter::{Filter, Order};
pub use float::FloatConv;
pub use matmul::{MatMul, matmul};
pub use nibbles::{NibbleConv, Nibbles};
pub use output_stage::{Activation, Epilogue};
pub use quantized::{QuantizedConv, QuantizedWeights};
pub use weights::{Encoding, Weights};
