//! The vocabulary of the graph. Each operator's meaning is written here once, for every format.
//!
//! An operator's doc starts with its inputs, such as `(x, axis, lengths?)`, where `?` marks an optional one.

mod attention;
mod audio;
mod axes;
mod binary;
mod cast;
mod colour;
mod combine;
mod concat;
mod control;
mod conv;
mod detection;
mod diagonal;
mod fused;
mod gather;
mod generate;
mod integer;
mod interpolate;
mod list;
mod matmul;
mod meter;
mod normalize;
mod op;
mod pad;
mod permute;
mod pool;
mod pool_exact;
mod quantize;
mod random;
mod range_quantize;
mod recurrent;
mod reduce;
mod resample;
mod resize;
mod rowwise;
mod sample;
mod scatter;
mod search;
mod shape;
mod slice;
mod spectral;
mod spread;
mod strings;
mod suppression;
pub(crate) mod tract;
mod unary;
mod unpool;
mod variable;
mod volumetric;
mod window;

pub use self::strings::{DecodedImage, ImageDecoder, set_image_decoder};
pub(crate) use self::{
    attention::*, audio::*, axes::*, binary::*, cast::*, colour::*, combine::*, concat::*, control::*, conv::*,
    detection::*, diagonal::*, fused::*, gather::*, generate::*, integer::*, interpolate::*, list::*, matmul::*,
    meter::Meter, normalize::*, op::*, pad::*, permute::*, pool::*, quantize::*, random::*, range_quantize::*,
    recurrent::*, reduce::*, resample::*, resize::*, rowwise::*, sample::*, scatter::*, search::*, shape::*, slice::*,
    spectral::*, spread::*, strings::*, suppression::*, unary::*, unpool::*, variable::*, volumetric::*, window::*,
};
pub(crate) use wasmedge_tract_kernels::{Order, Quantization as Affine};

mod prelude {
    pub(super) use wasmedge_tract_kernels as kernels;

    pub(super) use super::axes::*;
    pub(super) use super::meter::{BLOCK, Meter, generate};
    pub(super) use super::op::{Inputs, Op, Outputs, one};
    pub(super) use crate::error::{Error, Result, bail, ensure, error};
    pub(super) use crate::executor::Context;
    pub(super) use crate::graph::Value;
    pub(super) use crate::tensor::{DType, Element, Layout, Shape, TVec, Tensor, Walk, size, tvec, volume, with_type};
}
