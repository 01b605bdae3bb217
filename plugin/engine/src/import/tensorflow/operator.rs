//! One node of a graph, as its import function sees it.

use std::ops::{Deref, DerefMut};

use super::attributes::Attributes;
use super::proto::NodeDef;
use super::scope::{Flow, Scope};
use crate::error::{Result, error};
use crate::graph::{Builder, Wire};
use crate::ops::{Cast, Op};
use crate::tensor::{DType, TVec, Tensor, tvec};

/// The wires of a node's outputs.
pub(super) type Wires = Result<TVec<Wire>>;

/// It dereferences to the graph's builder.
pub(super) struct Operator<'s, 'i, 'a> {
    pub scope: &'s mut Scope<'i, 'a>,
    pub builder: &'s mut Builder,
    pub node: &'a NodeDef,
    /// The node's position in its body.
    pub at: usize,
    pub inputs: Vec<Flow>,
}

impl Deref for Operator<'_, '_, '_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.builder
    }
}

impl DerefMut for Operator<'_, '_, '_> {
    fn deref_mut(&mut self) -> &mut Builder {
        self.builder
    }
}

impl Operator<'_, '_, '_> {
    pub fn flow(&self, input: usize) -> Result<&Flow> {
        self.inputs.get(input).ok_or_else(|| error!("input {input} is missing"))
    }

    pub fn input(&mut self, input: usize) -> Result<Wire> {
        Ok(self.flow(input)?.clone().value(self))
    }

    pub fn first<const N: usize>(&mut self) -> Result<[Wire; N]> {
        let mut wires = [Wire::ABSENT; N];
        for (input, wire) in wires.iter_mut().enumerate() {
            *wire = self.input(input)?;
        }
        Ok(wires)
    }

    pub fn all_inputs(&mut self) -> Vec<Wire> {
        self.inputs.iter().map(|flow| flow.value(self.builder)).collect()
    }

    /// An input that works like an attribute, and so must be a constant.
    pub fn fixed(&self, input: usize) -> Result<&Tensor> {
        self.graph
            .constant(self.flow(input)?.wire)
            .ok_or_else(|| error!(Unsupported, "an input {input} that is not constant"))
    }

    /// The attribute that gives a number of outputs.
    pub fn output_count(&self, name: &str) -> Result<usize> {
        let count = self.node.count(name)?;
        self.scope.importer.job.expect_room(count).map(|()| count)
    }

    /// A scalar of the node's type `T`.
    pub fn scalar(&mut self, value: f32) -> Result<Wire> {
        let (value, dtype) = (self.float(value), self.node.dtype_or("T", DType::F32)?);
        Ok(self.add(Cast(dtype), &[value]))
    }

    pub fn single(&mut self, op: impl Op, inputs: &[Wire]) -> Wires {
        Ok(tvec![self.add(op, inputs)])
    }

    /// One of our operators on the node's inputs.
    pub fn direct(&mut self, op: impl Op) -> Wires {
        self.many(op, 1)
    }

    pub fn many(&mut self, op: impl Op, outputs: usize) -> Wires {
        let inputs = self.all_inputs();
        Ok(self.add_many(op, &inputs, outputs))
    }

    /// The same, on some of the inputs, in another order. One beyond the last is absent.
    pub fn reordered(&mut self, op: impl Op, order: &[usize], outputs: usize) -> Wires {
        let given = self.all_inputs();
        let inputs: Vec<Wire> = order.iter().map(|&input| given.get(input).copied().unwrap_or(Wire::ABSENT)).collect();
        Ok(self.add_many(op, &inputs, outputs))
    }
}

/// In [`Operator::reordered`], an input that the node does not have.
pub(super) const NONE: usize = usize::MAX;
