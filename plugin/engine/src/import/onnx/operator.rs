//! One node of a graph, as its import function sees it.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::Arc;

use super::facts::{Dims, Fact};
use super::file::Node;
use super::late::Late;
use super::prelude::*;
use super::scope::Scope;
use crate::error::Error;
use crate::graph::{Builder, Origin};
use crate::tensor::{Arena, MAX_AXES};

/// The wires of a node's outputs.
pub(super) type Wires = Result<TVec<Wire>>;

pub(super) fn one(wire: Wire) -> Wires {
    Ok(tvec![wire])
}

/// `float16` tensors are computed in `float32`, and rounded only where the model casts or gives them.
pub(super) fn computed(dtype: DType) -> DType {
    if dtype == DType::F16 { DType::F32 } else { dtype }
}

/// A graph in the making, and what is known of its wires. It is built through shared references, so that calls nest
/// as they do in a formula.
#[derive(Default)]
pub(super) struct Draft {
    pub builder: RefCell<Builder>,
    facts: RefCell<Vec<Fact>>,
    /// Whether an import function has asked for something that only a run can tell.
    is_too_early: Cell<bool>,
}

impl Draft {
    pub fn at(origin: Arc<Origin>) -> Self {
        Self { builder: Builder { origin, ..Builder::default() }.into(), ..Self::default() }
    }

    pub fn origin(&self) -> Arc<Origin> {
        self.builder.borrow().origin.clone()
    }

    pub fn build<T>(&self, build: impl FnOnce(&mut Builder) -> T) -> T {
        build(&mut self.builder.borrow_mut())
    }

    pub fn fact(&self, wire: Wire) -> Fact {
        match self.builder.borrow().graph.constant(wire) {
            Some(tensor) => Fact::of(tensor),
            None => self.facts.borrow().get(wire.0).cloned().unwrap_or_default(),
        }
    }

    /// Adds to what is known of a wire.
    pub fn note(&self, wire: Wire, new: Fact) -> Wire {
        let mut facts = self.facts.borrow_mut();
        let len = facts.len().max(wire.0 + 1);
        facts.resize(len, Fact::default());
        if wire != Wire::ABSENT {
            let Fact { dtype, shape, pixels, stored } = std::mem::take(&mut facts[wire.0]);
            let (dtype, shape) = (dtype.or(new.dtype), shape.or(new.shape));
            facts[wire.0] = Fact { dtype, shape, pixels: pixels.or(new.pixels), stored: stored.or(new.stored) };
        }
        wire
    }

    pub fn note_type(&self, wire: Wire, dtype: DType) -> Wire {
        self.note(wire, Fact::new(Some(dtype), None))
    }

    fn needs<T>(&self, what: &str, known: Option<T>) -> Result<T> {
        known.ok_or_else(|| {
            self.is_too_early.set(true);
            error!("the {what} of an input is not known")
        })
    }

    /// This and the next five put the node off until its inputs are there, if that is what it takes.
    pub fn dtype(&self, x: Wire) -> Result<DType> {
        self.needs("type", self.fact(x).dtype)
    }

    pub fn rank(&self, x: Wire) -> Result<usize> {
        self.needs("rank", self.fact(x).rank())
    }

    pub fn shape(&self, x: Wire) -> Result<Shape> {
        let shape =
            self.needs("shape", self.fact(x).shape.and_then(|shape| shape.into_iter().collect::<Option<Shape>>()))?;
        volume(&shape).map(|_| shape)
    }

    pub fn dims<const N: usize>(&self, x: Wire) -> Result<[i64; N]> {
        let shape = self.shape(x)?;
        signed(&shape)[..].try_into().map_err(|_| error!("expected {N} axes, got {shape:?}"))
    }

    pub fn len(&self, x: Wire, along: i64) -> Result<i64> {
        let shape: Dims = self.needs("rank", self.fact(x).shape)?;
        let len = self.needs("shape", shape[axis(along, shape.len())?])?;
        volume(&[len]).map(|len| len as i64)
    }

    pub fn value(&self, x: Wire) -> Result<Tensor> {
        self.needs("value", self.known(x))
    }

    pub fn known(&self, x: Wire) -> Option<Tensor> {
        self.builder.borrow().graph.constant(x).filter(|tensor| tensor.is_known()).cloned()
    }

    /// The value of a constant with one element.
    pub fn number(&self, x: Wire) -> Option<f64> {
        self.known(x)?.number().ok()
    }

    pub fn apply(&self, op: impl Op, inputs: &[Wire]) -> Wire {
        self.apply_many(op, inputs, 1)[0]
    }

    pub fn apply_many(&self, op: impl Op, inputs: &[Wire], outputs: usize) -> TVec<Wire> {
        self.builder.borrow_mut().add_shared(Arc::new(op), inputs, outputs)
    }

    pub fn constant(&self, tensor: Tensor) -> Wire {
        self.builder.borrow_mut().constant(tensor)
    }

    pub fn float(&self, value: f32) -> Wire {
        self.constant(Tensor::scalar(value))
    }

    pub fn integer(&self, value: i64) -> Wire {
        self.constant(Tensor::scalar(value))
    }

    pub fn integers(&self, values: &[i64]) -> Wire {
        self.constant(Tensor::vector(values))
    }

    /// A number of the type of `like`.
    pub fn scalar(&self, value: impl Into<f64>, like: Wire) -> Result<Wire> {
        Ok(match self.dtype(like)? {
            DType::F32 => self.float(value.into() as f32),
            dtype => self.cast(self.constant(Tensor::scalar(value.into())), dtype),
        })
    }

    pub fn cast(&self, x: Wire, to: DType) -> Wire {
        let Fact { dtype, shape, .. } = self.fact(x);
        if dtype == Some(to) { x } else { self.note(self.apply(Cast(to), &[x]), Fact::new(Some(to), shape)) }
    }

    /// A tensor as it comes from the file or the guest, in the type that it is computed in.
    pub fn widened(&self, x: Wire) -> Wire {
        self.fact(x).dtype.map_or(x, |dtype| self.cast(x, computed(dtype)))
    }

    pub fn unary(&self, op: Unary, x: Wire) -> Wire {
        self.apply(op, &[x])
    }

    pub fn binary(&self, op: Binary, a: Wire, b: Wire) -> Wire {
        self.apply(Arithmetic { op, clamp: None }, &[a, b])
    }

    /// Either may be absent.
    pub fn add(&self, a: Wire, b: Wire) -> Wire {
        if [a, b].contains(&Wire::ABSENT) { a.max(b) } else { self.binary(Binary::Add, a, b) }
    }

    /// Either may be absent.
    pub fn mul(&self, a: Wire, b: Wire) -> Wire {
        if [a, b].contains(&Wire::ABSENT) { a.max(b) } else { self.binary(Binary::Mul, a, b) }
    }

    pub fn sub(&self, a: Wire, b: Wire) -> Wire {
        self.binary(Binary::Sub, a, b)
    }

    pub fn div(&self, a: Wire, b: Wire) -> Wire {
        self.binary(Binary::Div, a, b)
    }

    pub fn select(&self, condition: Wire, a: Wire, b: Wire) -> Wire {
        self.apply(Select::Broadcast, &[condition, a, b])
    }

    pub fn matmul(&self, a: Wire, b: Wire, transpose_b: bool) -> Wire {
        self.apply(MatMul { transpose_a: false, transpose_b }, &[a, b])
    }

    pub fn reshape(&self, x: Wire, shape: &[i64]) -> Wire {
        self.build(|graph| graph.reshape(x, shape))
    }

    pub fn transpose(&self, x: Wire, order: &[i64]) -> Wire {
        if order.iter().copied().eq(0..order.len() as i64) { x } else { self.build(|graph| graph.transpose(x, order)) }
    }

    pub fn concat(&self, parts: &[Wire], axis: i64) -> Wire {
        self.build(|graph| graph.concat(parts, axis))
    }

    /// Along these axes, which stay with length one.
    pub fn reduce(&self, how: Reduction, x: Wire, axes: &[i64]) -> Wire {
        self.build(|graph| graph.reduce(how, x, axes))
    }

    pub fn unsqueeze(&self, x: Wire, axis: i64) -> Wire {
        self.apply(ExpandDims, &[x, self.integer(axis)])
    }

    pub fn squeeze(&self, x: Wire, axis: i64) -> Wire {
        self.apply(Squeeze(vec![axis]), &[x])
    }

    pub fn gather(&self, x: Wire, indices: Wire, axis: i64) -> Wire {
        self.apply(Gather { batch_axes: 0 }, &[x, indices, self.integer(axis)])
    }

    /// NumPy's `start:end:step` along one axis.
    pub fn cut(&self, x: Wire, axis: i64, [start, end, step]: [i64; 3]) -> Wire {
        let (entries, at) =
            if axis < 0 { (1 + axis.unsigned_abs() as usize, 1) } else { (1 + axis as usize, axis as usize) };
        let bound = |others: i64, own: i64| {
            (0..entries).map(|entry| if entry == at { own } else { others }).collect::<Vec<_>>()
        };
        let [start, end, step] =
            [bound(0, start), bound(i64::MAX, end), bound(1, step)].map(|bound| self.integers(&bound));
        self.apply(StridedSlice { ellipsis_mask: (axis < 0).into(), ..StridedSlice::default() }, &[x, start, end, step])
    }

    pub fn measure(&self, x: Wire) -> Wire {
        self.apply(Measure::Shape(DType::I64), &[x])
    }

    pub fn broadcast(&self, x: Wire, shape: &[i64]) -> Wire {
        self.apply(BroadcastTo, &[x, self.integers(shape)])
    }

    pub fn pad(&self, x: Wire, margins: &[[i64; 2]], value: Wire) -> Wire {
        self.apply(Pad::Constant, &[x, self.integers(margins.as_flattened()), value])
    }

    /// From zero up to `len`.
    pub fn count_to(&self, len: i64) -> Wire {
        self.apply(Range, &[self.integer(0), self.integer(len), self.integer(1)])
    }
}

pub(super) fn signed(values: &[usize]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}

/// It dereferences to the graph that it adds to.
pub(super) struct Operator<'a, 's> {
    pub draft: &'a Draft,
    pub node: &'a Arc<Node>,
    pub opset: i64,
    pub inputs: TVec<Wire>,
    /// Absent for a node that has been put off, whose inputs are all constants or placeholders.
    pub scope: Option<&'a Scope<'s>>,
    pub arena: &'a Arena,
}

impl Deref for Operator<'_, '_> {
    type Target = Draft;

    fn deref(&self) -> &Draft {
        self.draft
    }
}

impl<'a> Operator<'a, '_> {
    pub fn with_inputs(&self, inputs: &[Wire]) -> Self {
        Self { inputs: inputs.into(), ..*self }
    }

    /// Runs an import function on these inputs: now, or if it needs to know more of them, when they are there.
    pub fn on(
        &self,
        inputs: &[Wire],
        outputs: usize,
        import: impl Fn(&Operator) -> Wires + Send + Sync + 'static,
    ) -> Wires {
        self.is_too_early.set(false);
        let outcome = import(&self.with_inputs(inputs));
        if !self.is_too_early.take() || outcome.is_ok() || self.scope.is_none() {
            return outcome;
        }
        let late = Late { node: self.node.clone(), origin: self.origin(), opset: self.opset, import: Box::new(import) };
        Ok(self.apply_many(late, inputs, outputs))
    }

    /// The same, for a function of `N` inputs with one result.
    pub fn compose<const N: usize>(
        &self,
        inputs: [Wire; N],
        import: impl Fn(&Operator, [Wire; N]) -> Result<Wire> + Send + Sync + 'static,
    ) -> Result<Wire> {
        Ok(self.on(&inputs, 1, move |op| one(import(op, op.optionals())?))?[0])
    }

    /// For what makes some nodes for each of a number that the file states.
    pub fn expect_room(&self, count: usize) -> Result<()> {
        const BYTES_EACH: usize = 16 << 10;
        self.arena.reserve(count.saturating_mul(BYTES_EACH)).map(drop)
    }

    pub fn optional(&self, index: usize) -> Wire {
        self.inputs.get(index).copied().unwrap_or(Wire::ABSENT)
    }

    pub fn optionals<const N: usize>(&self) -> [Wire; N] {
        std::array::from_fn(|index| self.optional(index))
    }

    pub fn has(&self, index: usize) -> bool {
        self.optional(index) != Wire::ABSENT
    }

    pub fn input(&self, index: usize) -> Result<Wire> {
        self.has(index).then(|| self.inputs[index]).ok_or_else(|| error!("input {index} is missing"))
    }

    pub fn first<const N: usize>(&self) -> Result<[Wire; N]> {
        (0..N).try_for_each(|index| self.input(index).map(drop)).map(|()| self.optionals())
    }

    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    /// One of our operators on the node's inputs.
    pub fn direct(&self, op: impl Op) -> Wires {
        one(self.apply(op, &self.inputs))
    }

    /// Empty if absent. A list for each axis that is longer than any tensor's rank is cut short, but not to fit.
    pub fn ints(&self, name: &str) -> &'a [i64] {
        self.node.attribute(name).map_or(&[], |value| &value.integers[..value.integers.len().min(2 * MAX_AXES + 1)])
    }

    pub fn floats(&self, name: &str) -> &'a [f32] {
        self.node.attribute(name).map_or(&[], |value| &value.floats)
    }

    pub fn texts(&self, name: &str) -> &'a [String] {
        self.node.attribute(name).map_or(&[], |value| &value.texts)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.ints(name).first().copied().unwrap_or(default)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn real(&self, name: &str, default: f32) -> f32 {
        self.floats(name).first().copied().unwrap_or(default)
    }

    pub fn text(&self, name: &str, default: &'a str) -> &'a str {
        self.texts(name).first().map_or(default, String::as_str)
    }

    /// A number that has no default, and is small enough to multiply by another.
    pub fn count(&self, name: &str) -> Result<i64> {
        let count = *self.ints(name).first().ok_or_else(|| error!("its attribute {name} is missing"))?;
        ensure!((1..1 << 24).contains(&count), "its {name} cannot be {count}");
        Ok(count)
    }

    /// The type to compute in, for an attribute that names one.
    pub fn dtype_named(&self, name: &str) -> Result<Option<DType>> {
        let code = self.int(name, 0);
        (code != 0).then(|| super::tensors::dtype(code).map(computed)).transpose()
    }

    /// A short list that is an attribute in older opsets, and an input in newer ones.
    pub fn list(&self, name: &str, input: usize) -> Result<Option<TVec<i64>>> {
        match self.has(input) {
            true => self.value(self.inputs[input])?.list().map(Some),
            false => Ok(self.node.attribute(name).map(|_| self.ints(name).into())),
        }
    }

    /// For an attribute whose value is not implemented.
    pub fn refusal(&self, name: &str) -> Error {
        match self.texts(name) {
            [] => error!(Unsupported, "{name} = {:?}", self.ints(name)),
            texts => error!(Unsupported, "{name} = {:.60}", format!("{:?}", &texts[..texts.len().min(6)])),
        }
    }

    /// Refuses the node if any of these attributes is set.
    pub fn without(&self, names: &[&str]) -> Result<()> {
        names.iter().find(|name| self.flag(name, false)).map_or(Ok(()), |name| Err(self.refusal(name)))
    }
}
