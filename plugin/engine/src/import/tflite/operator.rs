//! One operator of a file, as its import function sees it.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::nibbles::Nibbles;
use super::schema::{self, ActivationFunctionType};
use super::spec::Spec;
use super::subgraph::{OMITTED, Scope};
use crate::error::{Result, bail, error};
use crate::graph::{Builder, Wire};
use crate::ops::{Bounds, Cast, Dequantize, Lookup, Op, Quantize, Unary};
use crate::tensor::{DType, TVec, Tensor, tvec};

/// The wires of an operator's outputs.
pub(super) type Wires = Result<TVec<Wire>>;

/// It dereferences to the graph's builder.
pub(super) struct Operator<'s, 'i, 'a> {
    pub scope: &'s mut Scope<'i, 'a>,
    pub raw: schema::Operator<'a>,
    /// The tensor's index and declaration, for each input that is given.
    inputs: Vec<Option<(i32, Rc<Spec>)>>,
    outputs: Vec<Rc<Spec>>,
}

impl Deref for Operator<'_, '_, '_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.scope.builder
    }
}

impl DerefMut for Operator<'_, '_, '_> {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.scope.builder
    }
}

/// The options of an operator that has no sensible defaults.
pub(super) fn required<T>(options: Option<T>) -> Result<T> {
    options.ok_or_else(|| error!("its options are missing"))
}

/// A fused activation, as real bounds.
pub(super) fn bounds(activation: ActivationFunctionType) -> Result<Option<Bounds>> {
    Ok(Some(match activation {
        ActivationFunctionType::NONE => return Ok(None),
        ActivationFunctionType::RELU => [0.0, f32::INFINITY],
        ActivationFunctionType::RELU6 => [0.0, 6.0],
        ActivationFunctionType::RELU_N1_TO_1 => [-1.0, 1.0],
        other => {
            bail!(Unsupported, "the fused activation {}", other.variant_name().map_or(other.0.to_string(), Into::into))
        }
    }))
}

impl<'s, 'i, 'a> Operator<'s, 'i, 'a> {
    pub fn new(scope: &'s mut Scope<'i, 'a>, raw: schema::Operator<'a>) -> Result<Self> {
        let input = |index: i32| (index != OMITTED).then(|| Ok((index, scope.spec(index)?))).transpose();
        let inputs = raw.inputs().unwrap_or_default().iter().map(input).collect::<Result<_>>()?;
        let outputs = raw.outputs().unwrap_or_default().iter().map(|index| scope.spec(index)).collect::<Result<_>>()?;
        Ok(Self { scope, raw, inputs, outputs })
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    pub fn has(&self, input: usize) -> bool {
        matches!(self.inputs.get(input), Some(Some(_)))
    }

    fn given(&self, input: usize) -> Result<&(i32, Rc<Spec>)> {
        self.inputs.get(input).and_then(Option::as_ref).ok_or_else(|| error!("input {input} is missing"))
    }

    pub fn spec(&self, input: usize) -> Result<&Rc<Spec>> {
        Ok(&self.given(input)?.1)
    }

    pub fn result(&self, output: usize) -> Result<&Rc<Spec>> {
        self.outputs.get(output).ok_or_else(|| error!("output {output} is missing"))
    }

    /// An input as it is stored.
    pub fn input(&mut self, input: usize) -> Result<Wire> {
        self.scope.read(self.given(input)?.0)
    }

    pub fn nibbles(&mut self, input: usize) -> Result<Option<Nibbles>> {
        self.scope.nibbles(self.given(input)?.0)
    }

    pub fn optional(&mut self, input: usize) -> Result<Wire> {
        if self.has(input) { self.input(input) } else { Ok(Wire::ABSENT) }
    }

    pub fn all_inputs(&mut self) -> Result<Vec<Wire>> {
        (0..self.input_count()).map(|input| self.optional(input)).collect()
    }

    /// The handle of an input that is a variable tensor.
    pub fn state(&mut self, input: usize) -> Result<Wire> {
        self.scope.state(self.given(input)?.0)
    }

    /// An input as the numbers that it stands for.
    pub fn real(&mut self, input: usize) -> Result<Wire> {
        let (wire, spec) = (self.input(input)?, self.spec(input)?.clone());
        Ok(self.dequantize(wire, &spec))
    }

    pub fn dequantize(&mut self, wire: Wire, spec: &Spec) -> Wire {
        match (spec.real_values(), spec.dtype) {
            (Some(quantization), _) => self.add(Dequantize(quantization.clone()), &[wire]),
            (None, DType::F16) => self.add(Cast(DType::F32), &[wire]),
            (None, _) => wire,
        }
    }

    /// The reverse of [`Self::dequantize`].
    pub fn quantize(&mut self, wire: Wire, spec: &Spec) -> Wire {
        match (spec.real_values(), spec.dtype) {
            (Some(quantization), _) => self.add(Quantize(quantization.clone(), spec.dtype), &[wire]),
            (None, DType::F16) => self.add(Cast(DType::F16), &[wire]),
            (None, _) => wire,
        }
    }

    /// Makes real numbers the operator's output.
    pub fn store(&mut self, wire: Wire) -> Wires {
        let spec = self.result(0)?.clone();
        Ok(tvec![self.quantize(wire, &spec)])
    }

    pub fn clamp(&mut self, wire: Wire, bounds: Option<Bounds>) -> Wire {
        bounds.map_or(wire, |bounds| self.unary(Unary::Clamp(bounds), wire))
    }

    /// Real bounds in the units that the output is stored in.
    pub fn stored_bounds(&self, bounds: Option<Bounds>) -> Result<Bounds> {
        let (bounds, affine) = (bounds.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]), self.result(0)?.affine());
        Ok(bounds.map(|bound| affine.map_or(bound, |affine| (bound / affine.scale).round() + affine.zero_point as f32)))
    }

    /// Applies a function of real numbers to each element of an input, and gives the result as the output is stored.
    /// From bytes to bytes it is computed once, on all 256 of them.
    pub fn map(&mut self, input: usize, function: impl FnOnce(&mut Builder, Wire) -> Wire) -> Result<Wire> {
        let (x, from, to) = (self.input(input)?, self.spec(input)?.clone(), self.result(0)?.clone());
        let tabulated = from.byte_affine().is_some() && to.byte_affine().is_some();
        let domain = match (tabulated, from.dtype) {
            (false, _) => x,
            (true, DType::U8) => self.constant(Tensor::vector(&std::array::from_fn::<_, 256, _>(|bits| bits as u8))),
            (true, _) => self.constant(Tensor::vector(&std::array::from_fn::<_, 256, _>(|bits| bits as i8))),
        };
        let real = self.dequantize(domain, &from);
        let real = function(self, real);
        let y = self.quantize(real, &to);
        Ok(if tabulated { self.add(Lookup { dtype: to.dtype }, &[x, y]) } else { y })
    }

    /// An input in the output's quantisation.
    pub fn requantized(&mut self, input: usize) -> Result<Wire> {
        let (from, to) = (self.spec(input)?.affine(), self.result(0)?.affine());
        if from.is_some() && to.is_some() && from != to { self.map(input, |_, x| x) } else { self.input(input) }
    }

    /// One of our operators on the inputs as they are stored.
    pub fn direct(&mut self, op: impl Op) -> Wires {
        let (inputs, outputs) = (self.all_inputs()?, self.output_count());
        Ok(self.add_many(op, &inputs, outputs))
    }

    /// The same, with the inputs in another order.
    pub fn reordered(&mut self, op: impl Op, order: &[usize]) -> Wires {
        let (inputs, outputs) =
            (order.iter().map(|&input| self.input(input)).collect::<Result<Vec<_>>>()?, self.output_count());
        Ok(self.add_many(op, &inputs, outputs))
    }

    /// One of our operators on real numbers.
    pub fn through_reals(&mut self, op: impl Op) -> Wires {
        let inputs = (0..self.input_count()).map(|input| self.real(input)).collect::<Result<Vec<_>>>()?;
        let y = self.add(op, &inputs);
        self.store(y)
    }
}
