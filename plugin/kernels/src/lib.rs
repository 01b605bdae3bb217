//! SIMD arithmetic over slices and shapes.
//!
//! Every public function is safe: it checks lengths and size arithmetic once, reads nothing outside its slices and
//! writes every element of its output. Images are NHWC. Answers do not depend on the number of threads.
//!
//! Each loop is written once, generic over the `Isa` trait, and [`Cpu`] chooses the instruction set at run time.

// Tiles index several fixed-size arrays at once, in loops that the compiler must unroll.
#![allow(clippy::needless_range_loop)]

mod binary;
mod buffer;
mod context;
mod conv;
mod convert;
mod deadline;
mod element;
mod error;
mod geometry;
mod heap;
mod isa;
mod pages;
mod peak;
mod placement;
mod pool;
mod reduce;
mod resize;
mod rowwise;
mod transcendental;
mod transpose;
mod unary;
mod workers;

pub use binary::{Binary, QuantizedBinary, binary, quantized_binary};
pub use buffer::ScratchBudget;
pub use context::Context;
pub use conv::{
    Activation, Attention, Block, DynamicConv, Encoding, Epilogue, Filter, FloatConv, Heads, Link, MatMul, NibbleConv,
    Nibbles, Order, QuantizedConv, QuantizedWeights, RunRows, Weights, matmul,
};
pub use convert::{dequantize, lookup, quantize};
pub use deadline::Canceller;
pub use element::{Byte, Clamp, Element, Quantization};
pub use error::{Error, Result};
pub use geometry::Geometry;
pub use heap::Heap;
pub use isa::Cpu;
pub use pages::prefault;
pub use peak::{Peak, measure_peak};
pub use pool::{Pool, average_pool, max_pool};
pub use reduce::{Reduce, argmax, reduce, softmax, sum_bytes};
pub use resize::{Sample, resize_bilinear};
pub use rowwise::{Extent, MAX_ROW_LEN, MAX_STEPS, Operand, RowProgram, Step};
pub use transpose::transpose;
pub use unary::{Unary, unary};
pub use workers::cores;
