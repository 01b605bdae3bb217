//! The rewrites, each a pattern and its replacement.

mod activations;
mod attention;
mod blocks;
mod dilate;
mod epilogue;
mod gates;
mod layers;
mod quantized;
mod slices;
mod transposes;

use super::rewrite::Rule;

/// Before folding, which would make a `float32` copy of every weight.
pub(super) const BEFORE_FOLDING: &[Rule] =
    &[layers::keep_float16, quantized::layer, quantized::arithmetic, quantized::max_pool, quantized::table];

/// These leave plain operators, which a pulsed stream can still make sense of.
pub(super) const CANONICAL: &[Rule] = &[
    dilate::dilated_convolution,
    activations::power,
    activations::gated,
    activations::prelu_by_choice,
    activations::prelu_by_halves,
];

pub(super) const OPTIMIZATIONS: &[Rule] = &[
    transposes::merge,
    transposes::sink,
    slices::splice,
    gates::swish,
    gates::gate_table,
    quantized::dynamic_layer,
    layers::dense,
    layers::absorb_padding,
    layers::absorb_pool_padding,
    layers::absorb_residual_padding,
    epilogue::clamp,
    epilogue::table,
    epilogue::activation,
    epilogue::channel_scaling,
    epilogue::arithmetic,
];

/// After packing, one sweep after the other: a pattern must have its chance before one that is only its beginning.
pub(super) const FUSIONS: [&[Rule]; 2] =
    [&[attention::joined_attention, blocks::ending_in_dense], &[attention::attention, blocks::ending_in_depthwise]];

mod prelude {
    pub(super) use crate::executor::Context;
    pub(super) use crate::graph::{Node, Wire};
    pub(super) use crate::ops::*;
    pub(super) use crate::plan::rewrite::{Match, Matcher, Patch};
    pub(super) use crate::tensor::{DType, TVec, Tensor};
}
