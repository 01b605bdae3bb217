//! What an operator is, and how it sees its inputs.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::TensorList;
use crate::error::{Error, Result, bail, error};
use crate::executor::Context;
use crate::graph::{Graph, Node, Value, Wire};
use crate::tensor::{TVec, Tensor, tvec};
use crate::weights::{Packed, Packer};

pub(crate) type Outputs = TVec<Value>;

/// The result of an operator with one output.
pub(crate) fn one(tensor: Tensor) -> Result<Outputs> {
    Ok(tvec![tensor.into()])
}

pub(crate) trait Op: Any + Send + Sync {
    /// Checks the inputs' types and shapes, and computes the outputs.
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs>;

    /// Whether `eval` takes placeholders, and so infers types and shapes and can be scheduled. It must then read data
    /// only in a kernel that it launches, or through calls that return an error for a placeholder, which it passes on.
    fn is_traceable(&self) -> bool {
        false
    }

    /// Whether the first input is changed in place where nothing else needs it.
    fn overwrites_input(&self) -> bool {
        false
    }

    /// Packs the weights among the inputs that are constant; the others look absent here. Returns the inputs that
    /// are to be replaced, by position.
    fn pack(&self, _cx: &Context, _packer: &mut Packer, _constants: &Inputs) -> Result<Vec<(usize, Value)>> {
        Ok(Vec::new())
    }

    /// Whether the node must run even if nothing reads its outputs.
    fn has_effects(&self) -> bool {
        self.bodies().iter().flat_map(|body| &body.nodes).any(|node| node.op.has_effects())
    }

    /// Whether constant inputs make the outputs constant.
    fn is_foldable(&self) -> bool {
        self.bodies().is_empty() && !self.has_effects()
    }

    /// Whether the mere presence of an output tells other nodes that this one's guards held.
    fn is_signal(&self) -> bool {
        self.has_effects()
    }

    /// Whether it runs its bodies as graphs of their own, where a fused operator computes them in one pass.
    fn is_control_flow(&self) -> bool {
        false
    }

    /// The graphs nested in a control-flow or fused operator.
    fn bodies(&self) -> &[Graph] {
        &[]
    }

    fn bodies_mut(&mut self) -> &mut [Graph] {
        &mut []
    }
}

/// The values on a node's input wires.
pub(crate) struct Inputs<'a> {
    node: &'a Node,
    constants: &'a [Option<Value>],
    frame: &'a mut [Value],
    /// Whether `take` may empty the frame.
    moves: bool,
}

impl<'a> Inputs<'a> {
    pub fn new(node: &'a Node, constants: &'a [Option<Value>], frame: &'a mut [Value]) -> Self {
        Self { node, constants, frame, moves: true }
    }

    /// Inputs that stay in the frame, so that the node can be evaluated again.
    pub fn borrowing(node: &'a Node, constants: &'a [Option<Value>], frame: &'a mut [Value]) -> Self {
        Self { node, constants, frame, moves: false }
    }

    pub fn len(&self) -> usize {
        self.node.inputs.len()
    }

    /// Whether an input is known before a run, if only to be absent.
    pub fn is_constant(&self, index: usize) -> bool {
        self.constants[self.node.input(index).0].is_some()
    }

    pub fn guards_hold(&self) -> bool {
        self.node.guards.iter().all(|guard| !self.on_wire(*guard).is_absent())
    }

    #[inline]
    fn on_wire(&self, Wire(index): Wire) -> &Value {
        self.constants[index].as_ref().or(self.frame.get(index)).unwrap_or(&Value::Absent)
    }

    #[inline]
    pub fn value(&self, index: usize) -> &Value {
        self.on_wire(self.node.input(index))
    }

    #[inline]
    pub fn get(&self, index: usize) -> Result<&Tensor> {
        match self.value(index) {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(not_a_tensor(index, other)),
        }
    }

    #[inline]
    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        self.value(index).tensor()
    }

    pub fn packed(&self, index: usize) -> Option<&Arc<Packed>> {
        if let Value::Packed(packed) = self.value(index) { Some(packed) } else { None }
    }

    /// The first `N` inputs.
    pub fn first<const N: usize>(&self) -> Result<[&Tensor; N]> {
        let mut tensors = [self.get(0)?; N];
        for (index, tensor) in tensors.iter_mut().enumerate().skip(1) {
            *tensor = self.get(index)?;
        }
        Ok(tensors)
    }

    /// The inputs from position `start` on.
    pub fn rest(&self, start: usize) -> Result<TVec<&Tensor>> {
        (start..self.len()).map(|index| self.get(index)).collect()
    }

    pub fn list(&self, index: usize) -> Result<&Arc<TensorList>> {
        match self.value(index) {
            Value::List(list) => Ok(list),
            other => bail!("input {index} should be a tensor list, but is {other:?}"),
        }
    }

    /// An input to keep. On its last use it is moved, not shared, and so can be changed in place.
    pub fn take(&mut self, index: usize) -> Value {
        /// Beyond this, finding out would take longer than a copy, and quadratic time for all inputs.
        const MAX_INPUTS: usize = 256;
        let Node { inputs, last_uses, .. } = self.node;
        let wire = self.node.input(index);
        let is_last_use = || last_uses.contains(&wire) && inputs.iter().filter(|&&other| other == wire).count() == 1;
        match self.frame.get_mut(wire.0) {
            Some(slot) if self.moves && inputs.len() <= MAX_INPUTS && is_last_use() => std::mem::take(slot),
            _ => self.value(index).clone(),
        }
    }

    /// Like [`Self::take`], for a tensor that the operator will write to.
    pub fn take_unshared(&mut self, cx: &Context, index: usize) -> Result<Tensor> {
        cx.arena.unshare(self.take_tensor(index)?)
    }

    pub fn take_tensor(&mut self, index: usize) -> Result<Tensor> {
        match self.take(index) {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(not_a_tensor(index, &other)),
        }
    }
}

#[cold]
fn not_a_tensor(index: usize, value: &Value) -> Error {
    error!("input {index} should be a tensor, but is {value:?}")
}

impl fmt::Display for Inputs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 8;
        let given = (0..self.len())
            .map(|index| self.value(index))
            .filter(|value| !matches!(value, Value::Absent | Value::Packed(_)));
        let shown: Vec<String> = given.take(SHOWN).map(|value| format!("{value:?}")).collect();
        write!(f, "({})", shown.join(", "))
    }
}
