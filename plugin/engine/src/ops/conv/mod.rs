//! Convolutions and fully connected layers, with the epilogue that can be fused after them.

mod block;
mod bound;
mod repeats;

use std::sync::Arc;

use kernels::{Filter, Geometry};

pub(crate) use self::block::Block;
pub(super) use self::bound::Bound;
use super::binary::{Binary, binary};
use super::cast::cast;
use super::pad::pad;
use super::prelude::*;
use super::unary::{Unary, unary};
use super::{Affine, Bounds, Order, Sliding};
use crate::weights::{Packed, Packer, Recipe};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Layer {
    /// Without `groups`, the input's channels tell.
    Image { groups: Option<usize> },
    /// The weights are `[height, width, channels, multiplier]`.
    Depthwise,
    /// The sliding is that of the convolution which this one undoes.
    Transposed,
    /// The weights are a matrix. The result keeps the input's leading axes, or is a matrix too.
    Dense { keep_axes: bool },
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Numerics {
    #[default]
    Float,
    /// Floats in and out, and `int8` weights. Each image is quantised over its own range, unless it is known to lie on
    /// the `grid` of an `int8` tensor.
    Dynamic {
        scales: Arc<[f32]>,
        grid: Option<Affine>,
    },
    /// For a fully connected layer whose rows are all quantised over one range, as in ONNX.
    DynamicTensor {
        scales: Arc<[f32]>,
        zero_point: i32,
    },
    /// As `Dynamic`, for a fully connected layer with 4-bit weights, which lie two in each `uint8`.
    Nibbles {
        scales: Arc<[f32]>,
        block_scales: BlockScales,
    },
    Quantized(Quantized),
}

/// In `float16`, one for each equal part of each row of weights.
#[derive(Clone)]
pub(crate) struct BlockScales(pub Option<Tensor>);

impl BlockScales {
    pub fn bytes(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], Tensor::bytes)
    }
}

impl PartialEq for BlockScales {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.bytes(), other.bytes()) || self.bytes() == other.bytes()
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Quantized {
    /// Of input and output.
    pub dtype: DType,
    pub input: Affine,
    pub weight_scales: Arc<[f32]>,
    pub weight_zero_point: i32,
    pub output: Affine,
    /// In stored units.
    pub clamp: Bounds,
}

#[derive(Clone, Default)]
pub(crate) enum Activation {
    #[default]
    None,
    Clamp(Bounds),
    /// One slope for each channel.
    Prelu(Tensor),
    HardSwish,
    /// For bytes: any function, indexed by bit pattern.
    Table(Arc<[u8; 256]>),
}

/// `(x, weights, bias?, residual?, output shape?, packed?)`: `activation(x * weights + bias + residual)`, in NHWC.
#[derive(Clone)]
pub(crate) struct Conv {
    pub layer: Layer,
    pub order: Order,
    pub sliding: Sliding,
    pub numerics: Numerics,
    pub activation: Activation,
    /// The channels of zeros that follow the residual's own.
    pub residual_margin: usize,
}

impl Conv {
    pub const WEIGHTS: usize = 1;
    pub const BIAS: usize = 2;
    pub const RESIDUAL: usize = 3;
    pub const OUTPUT_SHAPE: usize = 4;
    pub const PACKED: usize = 5;

    pub fn new(layer: Layer, order: Order, sliding: Sliding) -> Self {
        Self { layer, order, sliding, numerics: Numerics::Float, activation: Activation::None, residual_margin: 0 }
    }

    pub fn dense(order: Order, keep_axes: bool) -> Self {
        Self::new(Layer::Dense { keep_axes }, order, Sliding::POINTWISE)
    }

    pub fn is_float(&self) -> bool {
        matches!(self.numerics, Numerics::Float)
    }

    /// The number of output channels.
    pub fn channels(&self, weights: &Tensor) -> Option<usize> {
        self.filter(weights, 1).ok().map(|filter| filter.outputs)
    }

    /// The weights' shape, with length one for every axis that does not count output channels.
    pub fn channel_axes(&self, weights: &Tensor) -> Shape {
        let counts = |axis: usize| match (self.layer, self.order) {
            (Layer::Depthwise, _) => axis >= 2,
            (_, Order::Ohwi | Order::Oihw) => axis == 0,
            (_, Order::Hwio) => axis + 1 == weights.rank(),
            (_, Order::Hwoi) => axis + 2 == weights.rank(),
        };
        weights.shape().iter().enumerate().map(|(axis, &len)| if counts(axis) { len } else { 1 }).collect()
    }

    pub fn filter(&self, weights: &Tensor, groups: usize) -> Result<Filter> {
        let ([outputs, height, width, inputs], groups) = match (self.layer, self.order) {
            (Layer::Dense { .. }, Order::Hwio) => (weights.dims().map(|[i, o]| [o, 1, 1, i])?, 1),
            (Layer::Dense { .. }, _) => (weights.dims().map(|[o, i]| [o, 1, 1, i])?, 1),
            (Layer::Depthwise, _) => {
                weights.dims().map(|[h, w, channels, times]| ([channels * times, h, w, 1], channels))?
            }
            (_, Order::Ohwi) => (weights.dims()?, groups),
            (_, Order::Hwio) => (weights.dims().map(|[h, w, i, o]| [o, h, w, i])?, groups),
            (_, Order::Oihw) => (weights.dims().map(|[o, i, h, w]| [o, h, w, i])?, groups),
            (_, Order::Hwoi) => (weights.dims().map(|[h, w, o, i]| [o, h, w, i])?, groups),
        };
        let inputs = if matches!(self.numerics, Numerics::Nibbles { .. }) { 2 * inputs } else { inputs };
        let (Sliding { stride, dilation, .. }, transposed) = (self.sliding, self.layer == Layer::Transposed);
        Ok(Filter { order: self.order, outputs, size: [height, width], inputs, groups, stride, dilation, transposed })
    }

    fn recipe<'a>(&'a self, inputs: &'a Inputs, groups: usize) -> Result<Recipe<'a>> {
        let (weights, bias) = (inputs.get(Self::WEIGHTS)?, inputs.optional(Self::BIAS));
        Ok(Recipe { filter: self.filter(weights, groups)?, numerics: &self.numerics, weights, bias })
    }

    /// Where the filter goes, and the shape of the result.
    fn slide(&self, filter: &Filter, x: &[usize], output_shape: Option<&Tensor>) -> Result<(Geometry, Shape)> {
        let depth = filter.inputs * filter.groups;
        if let Layer::Dense { keep_axes } = self.layer {
            let fits = if keep_axes { x.last() == Some(&depth) } else { depth > 0 && volume(x)?.is_multiple_of(depth) };
            ensure!(fits, "the layer multiplies rows by a matrix of [{depth}, {}]", filter.outputs);
            let shape = if keep_axes {
                resized(x, x.len() - 1, filter.outputs)
            } else {
                tvec![volume(x)? / depth, filter.outputs]
            };
            let (rows, is_one_image) =
                (volume(&shape[..shape.len() - 1])?, matches!(self.numerics, Numerics::DynamicTensor { .. }));
            let image = Geometry { batch: 1, input: [1, rows], output: [1, rows], padding: [0; 2] };
            return Ok((if is_one_image && rows > 0 { image } else { Geometry::rows(rows) }, shape));
        }
        let &[batch, height, width, channels] = x else { bail!("expected 4 axes, got {x:?}") };
        ensure!(channels == depth, "the filter takes {depth} channels, not {channels}");
        let (output, padding) = if self.layer == Layer::Transposed {
            let wanted = output_shape.ok_or_else(|| error!("the output's shape is missing"))?.to_shape()?;
            let [_, rows, columns, _] = wanted[..] else { bail!("{wanted:?} is not the shape of an image") };
            ensure!(wanted[3] == filter.outputs, "the filter gives {} channels, not {}", filter.outputs, wanted[3]);
            let (source, padding) = self.sliding.place([rows, columns], filter.size)?;
            ensure!(source == [height, width], "an output of {wanted:?} needs an input of {source:?} pixels");
            ([rows, columns], padding)
        } else {
            self.sliding.place([height, width], filter.size)?
        };
        Ok((
            Geometry { batch, input: [height, width], output, padding },
            tvec![batch, output[0], output[1], filter.outputs],
        ))
    }

    /// A residual of another shape must broadcast, and the activation must wait for it.
    fn add_apart(&self, cx: &mut Context, y: &Tensor, residual: &Tensor) -> Result<Tensor> {
        let mut residual = residual.clone();
        if self.residual_margin > 0 {
            residual.dims::<4>()?;
            residual = pad(cx, &residual, &[[0; 2], [0; 2], [0; 2], [0, self.residual_margin]], None)?;
        }
        let y = binary(cx, Binary::Add, y, &residual)?;
        match &self.activation {
            Activation::None => Ok(y),
            Activation::Clamp(bounds) => unary(cx, Unary::Clamp(*bounds), &y),
            Activation::Prelu(slopes) => binary(cx, Binary::Prelu, &y, slopes),
            Activation::HardSwish => unary(cx, Unary::HardSwish, &y),
            Activation::Table(_) => bail!("a layer of bytes takes no residual"),
        }
    }
}

impl Op for Conv {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let given = inputs.get(0)?;
        let x = if given.dtype().is_float() { &cast(cx, given, DType::F32)? } else { given };
        let groups = match (self.layer, inputs.optional(Self::WEIGHTS)) {
            (Layer::Image { groups: Some(groups) }, _) => groups,
            (Layer::Image { groups: None }, Some(weights)) => {
                (x.depth()? / self.filter(weights, 1)?.inputs.max(1)).max(1)
            }
            _ => 1,
        };
        let ready = inputs.packed(Self::PACKED).filter(|packed| groups == 1 || packed.filter.groups == groups);
        let (packed, hold) = Packed::or_pack(cx, ready, || self.recipe(inputs, groups))?;
        x.expect_type(packed.kernel.dtype())?;
        let (mut bound, shape) = Bound::new(self, packed, x.shape(), inputs.optional(Self::OUTPUT_SHAPE))?;
        let residual = inputs.optional(Self::RESIDUAL);
        let misfit = residual.filter(|residual| !bound.takes(residual, &shape));
        if misfit.is_some() {
            bound.activation = Activation::None;
        }
        let operands: TVec<_> = [x].into_iter().chain(residual.filter(|_| misfit.is_none())).collect();
        let (has_residual, shape) = (operands.len() > 1, bound::with_rank_of(operands.get(1).copied(), &shape));
        let y = cx.launch(&operands, x.dtype(), &shape, move |threads, x, y| {
            let _hold = &hold;
            Ok(bound.run_whole(threads, x.bytes(0), has_residual.then(|| x.get(1)), y)?)
        })?;
        let y = misfit.map_or(Ok(y.clone()), |residual| self.add_apart(cx, &y, residual))?;
        one(cast(cx, &y, given.dtype())?)
    }

    fn is_traceable(&self) -> bool {
        true
    }

    fn pack(&self, cx: &Context, packer: &mut Packer, constants: &Inputs) -> Result<Vec<(usize, Value)>> {
        if !constants.is_constant(Self::WEIGHTS) || !constants.is_constant(Self::BIAS) {
            return Ok(Vec::new());
        }
        let groups = if let Layer::Image { groups } = self.layer { groups } else { Some(1) };
        let packed = Value::Packed(packer.pack(cx, &self.recipe(constants, groups.unwrap_or(1))?)?);
        // Where only an input can tell the groups, the weights may have to be packed again.
        let spent = [Self::WEIGHTS, Self::BIAS].into_iter().filter(|_| groups.is_some());
        Ok(spent.map(|at| (at, Value::Absent)).chain([(Self::PACKED, packed)]).collect())
    }
}
