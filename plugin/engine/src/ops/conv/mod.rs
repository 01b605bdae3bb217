//! Convolutions and fully connected layers: a filter, packed once, with what can be fused after it.

mod block;

use std::sync::{Arc, OnceLock};

use bytemuck::{cast_slice, cast_slice_mut};
use kernels::{DynamicConv, Encoding, Filter, FloatConv, Geometry, QuantizedConv, QuantizedWeights, Weights};

pub(crate) use self::block::Block;
use super::binary::{Binary, binary};
use super::cast::cast;
use super::pad::pad;
use super::prelude::*;
use super::quantize::stored_clamp;
use super::unary::{Unary, unary};
use super::{Affine, Bounds, Order, Sliding};
use crate::budget::{Budget, Reservation};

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

pub(crate) enum Numerics {
    Float,
    /// Floats in and out, and `int8` weights with these scales.
    Dynamic(Vec<f32>),
    Quantized(Quantized),
}

pub(crate) struct Quantized {
    /// Of input and output.
    pub dtype: DType,
    pub input: Affine,
    pub weight_scales: Vec<f32>,
    pub weight_zero_point: i32,
    pub output: Affine,
    /// In stored units.
    pub clamp: Bounds,
    pub table: Option<Box<[u8; 256]>>,
}

#[derive(Default)]
pub(crate) enum Activation {
    #[default]
    None,
    Clamp(Bounds),
    /// One slope for each channel.
    Prelu(Tensor),
    HardSwish,
}

/// `(x, weights, bias?, residual?, output shape?)`: `activation(x * weights + bias + residual)`, in NHWC.
pub(crate) struct Conv {
    pub layer: Layer,
    pub order: Order,
    pub sliding: Sliding,
    pub numerics: Numerics,
    pub activation: Activation,
    /// The channels of zeros that follow the residual's own.
    pub residual_margin: usize,
    packed: Option<Packed>,
    /// For constant weights whose groups only a run could tell.
    regrouped: OnceLock<Packed>,
}

struct Packed {
    filter: Filter,
    kernel: Kernel,
    memory: Reservation,
}

enum Kernel {
    Float(FloatConv),
    Dynamic(DynamicConv),
    Unsigned(QuantizedConv<u8>),
    Signed(QuantizedConv<i8>),
}

impl Kernel {
    /// The type of its tensors, if it can work on some rows without seeing the others.
    fn banded_type(&self) -> Option<DType> {
        match self {
            Self::Dynamic(_) => None,
            _ => Some(self.dtype()),
        }
    }

    fn dtype(&self) -> DType {
        match self {
            Self::Float(_) | Self::Dynamic(_) => DType::F32,
            Self::Unsigned(_) => DType::U8,
            Self::Signed(_) => DType::I8,
        }
    }
}

/// A layer that is ready to run on an input of one shape.
struct Placed<'a> {
    conv: &'a Conv,
    packed: &'a Packed,
    geometry: Geometry,
    shape: Shape,
    epilogue: kernels::Epilogue<'a>,
}

impl<'a> Placed<'a> {
    /// Has the kernel add a residual, unless that would need broadcasting.
    fn add(&mut self, residual: &'a Tensor) -> bool {
        let (Some((own, pixels)), Some((&all, wanted))) = (residual.shape().split_last(), self.shape.split_last())
        else {
            return false;
        };
        let fits = pixels == wanted && *own > 0 && own + self.conv.residual_margin == all;
        self.epilogue.residual = residual.as_slice().ok().filter(|_| fits);
        self.epilogue.residual.is_some()
    }

    /// Fills the whole pixels of the output that begin at element `start`.
    fn run(
        &self,
        context: &mut kernels::Context,
        geometry: &Geometry,
        x: &[u8],
        start: usize,
        y: &mut [u8],
    ) -> kernels::Result {
        let (outputs, mut epilogue) = (self.packed.filter.outputs, self.epilogue);
        if let Some(residual) = &mut epilogue.residual {
            let own = outputs - self.conv.residual_margin;
            *residual = &residual[start / outputs * own..][..y.len() / size_of::<f32>() / outputs * own];
        }
        let table =
            if let Numerics::Quantized(quantized) = &self.conv.numerics { quantized.table.as_deref() } else { None };
        match &self.packed.kernel {
            Kernel::Float(kernel) => kernel.run(context, geometry, cast_slice(x), &epilogue, cast_slice_mut(y)),
            Kernel::Dynamic(kernel) => kernel.run(context, geometry, cast_slice(x), &epilogue, cast_slice_mut(y)),
            Kernel::Unsigned(kernel) => kernel.run(context, geometry, x, table, y),
            Kernel::Signed(kernel) => kernel.run(context, geometry, cast_slice(x), table, cast_slice_mut(y)),
        }
    }
}

impl Conv {
    pub const WEIGHTS: usize = 1;
    pub const BIAS: usize = 2;
    pub const RESIDUAL: usize = 3;
    pub const OUTPUT_SHAPE: usize = 4;

    pub fn new(layer: Layer, order: Order, sliding: Sliding) -> Self {
        let (numerics, activation) = (Numerics::Float, Activation::None);
        Self {
            layer,
            order,
            sliding,
            numerics,
            activation,
            residual_margin: 0,
            packed: None,
            regrouped: OnceLock::new(),
        }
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
            (_, Order::Ohwi) => axis == 0,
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
            (_, Order::Hwoi) => (weights.dims().map(|[h, w, o, i]| [o, h, w, i])?, groups),
        };
        let (Sliding { stride, dilation, .. }, transposed) = (self.sliding, self.layer == Layer::Transposed);
        Ok(Filter { order: self.order, outputs, size: [height, width], inputs, groups, stride, dilation, transposed })
    }

    fn prepare(&self, cx: &Context, inputs: &Inputs, groups: usize, budget: &Budget) -> Result<Packed> {
        let (weights, bias, cpu) = (inputs.get(Self::WEIGHTS)?, inputs.optional(Self::BIAS), cx.kernels.cpu());
        let (filter, weights) = (self.filter(weights, groups)?, lend(cx, weights)?);
        let (kernel, bytes) = match &self.numerics {
            Numerics::Float => {
                let bias = bias.map(|bias| cast(cx, bias, DType::F32)).transpose()?;
                let kernel = FloatConv::new(cpu, &filter, &weights, bias.as_ref().map(Tensor::as_slice).transpose()?)?;
                let bytes = kernel.packed_bytes();
                (Kernel::Float(kernel), bytes)
            }
            Numerics::Dynamic(scales) => {
                let weights = QuantizedWeights { values: &weights, zero_point: 0, scales };
                let kernel = DynamicConv::new(cpu, &filter, weights, bias.map(Tensor::as_slice).transpose()?)?;
                let bytes = kernel.packed_bytes();
                (Kernel::Dynamic(kernel), bytes)
            }
            Numerics::Quantized(quantized) if quantized.dtype == DType::U8 => {
                quantized.pack(cpu, &filter, &weights, bias).map(|(kernel, bytes)| (Kernel::Unsigned(kernel), bytes))?
            }
            Numerics::Quantized(quantized) => {
                quantized.pack(cpu, &filter, &weights, bias).map(|(kernel, bytes)| (Kernel::Signed(kernel), bytes))?
            }
        };
        Ok(Packed { filter, kernel, memory: budget.reserve(bytes)? })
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
            return Ok((Geometry::rows(volume(&shape[..shape.len() - 1])?), shape));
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

    fn place<'a>(&'a self, packed: &'a Packed, x: &[usize], output_shape: Option<&Tensor>) -> Result<Placed<'a>> {
        let (geometry, shape) = self.slide(&packed.filter, x, output_shape)?;
        let activation = match &self.activation {
            Activation::None => kernels::Activation::None,
            Activation::Clamp(bounds) => kernels::Activation::Clamp(stored_clamp(*bounds)),
            Activation::Prelu(slopes) => kernels::Activation::Prelu(slopes.as_slice()?),
            Activation::HardSwish => kernels::Activation::HardSwish,
        };
        Ok(Placed { conv: self, packed, geometry, shape, epilogue: kernels::Epilogue { residual: None, activation } })
    }

    fn run(&self, cx: &mut Context, packed: &Packed, x: &Tensor, inputs: &Inputs) -> Result<Tensor> {
        x.expect_type(packed.kernel.dtype())?;
        let mut placed = self.place(packed, x.shape(), inputs.optional(Self::OUTPUT_SHAPE))?;
        // A residual of another shape must broadcast, and the activation must wait for it.
        let misfit = inputs.optional(Self::RESIDUAL).filter(|residual| !placed.add(residual));
        if misfit.is_some() {
            placed.epilogue = kernels::Epilogue::default();
        }
        let mut y = cx.arena.alloc(x.dtype(), &placed.shape)?;
        placed.run(&mut cx.kernels, &placed.geometry, x.bytes(), 0, y.bytes_mut()?)?;
        let Some(mut residual) = misfit.cloned() else { return Ok(y) };
        if self.residual_margin > 0 {
            residual.dims::<4>()?;
            residual = pad(cx, &residual, &[[0; 2], [0; 2], [0; 2], [0, self.residual_margin]], None)?;
        }
        let y = binary(cx, Binary::Add, &y, &residual)?;
        match &self.activation {
            Activation::None => Ok(y),
            Activation::Clamp(bounds) => unary(cx, Unary::Clamp(*bounds), &y),
            Activation::Prelu(slopes) => binary(cx, Binary::Prelu, &y, slopes),
            Activation::HardSwish => unary(cx, Unary::HardSwish, &y),
        }
    }
}

/// Weights as the kernels take them, which copies none of the usual types.
pub(super) fn lend(cx: &Context, weights: &Tensor) -> Result<Weights> {
    let encoding = match weights.dtype() {
        DType::F32 => Encoding::F32,
        DType::F16 => Encoding::F16,
        DType::U8 => Encoding::U8,
        DType::I8 => Encoding::I8,
        _ => return lend(cx, &cast(cx, weights, DType::F32)?),
    };
    Ok(Weights { bytes: Arc::new(weights.clone()), encoding })
}

impl Quantized {
    fn pack<T: Element + kernels::Byte>(
        &self,
        cpu: kernels::Cpu,
        filter: &Filter,
        values: &Weights,
        bias: Option<&Tensor>,
    ) -> Result<(QuantizedConv<T>, usize)> {
        let (bias, zero_point, scales) =
            (bias.map(Tensor::as_slice).transpose()?, self.weight_zero_point, &self.weight_scales);
        let weights = QuantizedWeights { values, zero_point, scales };
        let kernel = QuantizedConv::new(cpu, filter, weights, bias, self.input, self.output, stored_clamp(self.clamp))?;
        let bytes = kernel.packed_bytes();
        Ok((kernel, bytes))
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
        let y = match &self.packed {
            Some(packed) if groups == 1 || packed.filter.groups == groups => self.run(cx, packed, x, inputs)?,
            Some(first) if self.regrouped.get().is_none_or(|packed| packed.filter.groups == groups) => {
                let packed = match self.regrouped.get() {
                    Some(packed) => packed,
                    // It lasts as long as the plan, and so is charged to the plan.
                    None => self
                        .prepare(cx, inputs, groups, first.memory.budget())
                        .map(|packed| self.regrouped.get_or_init(|| packed))?,
                };
                self.run(cx, packed, x, inputs)?
            }
            _ => self.run(cx, &self.prepare(cx, inputs, groups, cx.arena.budget())?, x, inputs)?,
        };
        one(cast(cx, &y, given.dtype())?)
    }

    fn pack(&mut self, cx: &mut Context, constants: &Inputs) -> Result<&'static [usize]> {
        if !constants.is_constant(Self::WEIGHTS) || !constants.is_constant(Self::BIAS) {
            return Ok(&[]);
        }
        let groups = if let Layer::Image { groups } = self.layer { groups } else { Some(1) };
        self.packed = Some(self.prepare(cx, constants, groups.unwrap_or(1), cx.arena.budget())?);
        Ok(if groups.is_some() { &[Self::WEIGHTS, Self::BIAS] } else { &[] })
    }
}
