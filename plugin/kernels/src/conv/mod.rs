//! Convolutions, fully connected layers, matrix products and attention.
//!
//! The three public layers differ in their `Source`, which reads the input, and their `Sink`, which turns sums into
//! outputs. Between the two runs a `Plan`, chosen and packed once from the filter alone.

mod attention;
mod block;
mod dense;
mod depthwise;
mod dynamic;
mod filter;
mod float;
mod live;
mod matmul;
mod matrix;
mod panels;
mod plan;
mod product;
mod quantized;
mod sink;
mod source;
mod thin;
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
pub use quantized::{QuantizedConv, QuantizedWeights};
pub use sink::{Activation, Epilogue};
pub use weights::{Encoding, Weights};
