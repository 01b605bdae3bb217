//! What an operator is, and how it sees its inputs.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::TensorList;
use crate::error::{Error, Result, bail, error};
use crate::executor::Context;
use crate::graph::{Graph, Node, Value, Wire};
use crate::tensor::{TVec, Tensor, tvec};

pub(crate) type Outputs = TVec<Value>;

/// The result of an operator with one output.
pub(crate) fn one(tensor: Tensor) -> Result<Outputs> {
    Ok(tvec![tensor.into()])
}

pub(crate) trait Op: Any + Send + Sync {
    /// Computes the outputs. Nothing about the inputs is known beforehand, so it checks their types and shapes.
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs>;

    /// Prepares for the inputs that are constant; the others look absent here. Returns the positions of those that
    /// `eval` no longer needs.
    fn pack(&mut self, _cx: &mut Context, _constants: &Inputs) -> Result<&'static [usize]> {
        Ok(&[])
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

    /// The graphs nested in a control-flow operator.
    fn bodies(&self) -> &[Graph] {
        &[]
    }

    fn bodies_mut(&mut self) -> &mut [Graph] {
        &mut []
    }
}

/// A faster way to run some neighbouring nodes, for the types and shapes that suit it.
pub(crate) trait GroupOp: Send + Sync {
    /// The group's outputs, or `None` if the nodes are to run one by one, which also reports any bad input.
    /// `inputs` are those of the first node.
    fn eval(&self, cx: &mut Context, nodes: &[Node], inputs: &Inputs) -> Result<Option<Outputs>>;
}

/// The values on a node's input wires.
pub(crate) struct Inputs<'a> {
    node: &'a Node,
    constants: &'a [Option<Value>],
    frame: &'a mut [Value],
}

impl<'a> Inputs<'a> {
    pub fn new(node: &'a Node, constants: &'a [Option<Value>], frame: &'a mut [Value]) -> Self {
        Self { node, constants, frame }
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
        self.tensor_on(self.node.input(index))
    }

    #[inline]
    pub fn tensor_on(&self, wire: Wire) -> Option<&Tensor> {
        match self.on_wire(wire) {
            Value::Tensor(tensor) => Some(tensor),
            _ => None,
        }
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
        const MOST_INPUTS: usize = 256;
        let Node { inputs, last_uses, .. } = self.node;
        let wire = self.node.input(index);
        let is_last_use = || last_uses.contains(&wire) && inputs.iter().filter(|&&other| other == wire).count() == 1;
        match self.frame.get_mut(wire.0) {
            Some(slot) if inputs.len() <= MOST_INPUTS && is_last_use() => std::mem::take(slot),
            _ => self.value(index).clone(),
        }
    }

    /// Like [`Self::take`], for a tensor that the operator will write to.
    pub fn take_unshared(&mut self, cx: &Context, index: usize) -> Result<Tensor> {
        match self.take(index) {
            Value::Tensor(tensor) => cx.arena.unshare(tensor),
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
        let given = (0..self.len()).map(|index| self.value(index)).filter(|value| !value.is_absent());
        let shown: Vec<String> = given.take(SHOWN).map(|value| format!("{value:?}")).collect();
        write!(f, "({})", shown.join(", "))
    }
}
