//! The format-neutral graph that every importer produces, every pass rewrites and the executor runs.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::ops::{AssignVariable, Op, Outputs, ReadVariable, TensorList};
use crate::tensor::{TVec, Tensor};
use crate::weights::Packed;

/// Names one value of a graph: an input, a constant or a node's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Wire(pub usize);

impl Wire {
    /// Stands for an optional input that was left out.
    pub const ABSENT: Self = Self(0);
}

/// What travels on a wire.
#[derive(Clone, Default)]
pub(crate) enum Value {
    /// An omitted input, or the result of a branch that was not taken.
    #[default]
    Absent,
    Tensor(Tensor),
    List(Arc<TensorList>),
    /// Constant weights, as the store holds them.
    Packed(Arc<Packed>),
}

impl Value {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    #[inline]
    pub fn tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

impl From<Option<Tensor>> for Value {
    fn from(tensor: Option<Tensor>) -> Self {
        tensor.map_or(Self::Absent, Self::Tensor)
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("nothing"),
            Self::Tensor(tensor) => tensor.fmt(f),
            Self::List(list) => write!(f, "a list of {} tensors", list.len()),
            Self::Packed(_) => f.write_str("packed weights"),
        }
    }
}

/// The operator in the model's file that a node came from, for errors and profiles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub name: String,
    pub operator: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "node {:?} ({})", self.name, self.operator)
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub origin: Arc<Origin>,
    pub op: Arc<dyn Op>,
    pub inputs: TVec<Wire>,
    pub outputs: TVec<Wire>,
    /// The node runs only if none of these is absent. TensorFlow's `Switch` and `Merge` come down to this.
    pub guards: Vec<Wire>,
    /// The wires that nothing needs after this node; the last pass fills it in.
    pub last_uses: TVec<Wire>,
}

impl Node {
    pub fn op<T: Op>(&self) -> Option<&T> {
        (self.op.as_ref() as &dyn Any).downcast_ref()
    }

    /// `None` too if another node shares the operator.
    pub fn op_mut<T: Op>(&mut self) -> Option<&mut T> {
        (Arc::get_mut(&mut self.op)? as &mut dyn Any).downcast_mut()
    }

    /// No rewrite copies a node that has any, so it never shares its operator.
    pub fn bodies_mut(&mut self) -> &mut [Graph] {
        Arc::get_mut(&mut self.op).map_or(&mut [], Op::bodies_mut)
    }

    pub fn is_variable_access(&self) -> bool {
        self.op::<ReadVariable>().is_some() || self.op::<AssignVariable>().is_some()
    }

    pub fn input(&self, index: usize) -> Wire {
        self.inputs.get(index).copied().unwrap_or(Wire::ABSENT)
    }

    /// Every wire that the node looks at.
    pub fn reads(&self) -> impl Iterator<Item = Wire> {
        self.inputs.iter().chain(&self.guards).copied()
    }
}

pub(crate) struct Graph {
    /// What a session finds its schedule by.
    pub id: u64,
    /// In the order in which they run.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Wire>,
    pub outputs: Vec<Wire>,
    /// One entry for each wire, filled for those whose value is known before a run.
    pub constants: Vec<Option<Value>>,
}

impl Default for Graph {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let (id, constants) = (NEXT.fetch_add(1, Relaxed), vec![Some(Value::Absent)]);
        Self { id, nodes: Vec::new(), inputs: Vec::new(), outputs: Vec::new(), constants }
    }
}

impl Graph {
    pub fn wire(&mut self, constant: Option<Value>) -> Wire {
        self.constants.push(constant);
        Wire(self.constants.len() - 1)
    }

    pub fn constant(&self, wire: Wire) -> Option<&Tensor> {
        self.constants[wire.0].as_ref()?.tensor()
    }

    /// The outputs, given the values on all wires.
    pub fn results(&self, values: &[Value]) -> Outputs {
        self.outputs.iter().map(|wire| self.constants[wire.0].as_ref().unwrap_or(&values[wire.0]).clone()).collect()
    }

    /// How many times each wire is read, counting the graph's outputs.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.constants.len()];
        self.nodes.iter().flat_map(Node::reads).chain(self.outputs.iter().copied()).for_each(|wire| uses[wire.0] += 1);
        uses
    }

    /// For each input, whether some node changes it in place if it may.
    pub fn overwritten_inputs(&self) -> Vec<bool> {
        let bases: BTreeSet<_> =
            self.nodes.iter().filter(|node| node.op.overwrites_input()).map(|node| node.input(0)).collect();
        self.inputs.iter().map(|wire| bases.contains(wire)).collect()
    }

    /// Visits every node, those of nested graphs too, with the graph that holds it.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Graph, &'a Node)) {
        for node in &self.nodes {
            visitor(self, node);
            node.op.bodies().iter().for_each(|body| body.visit(visitor));
        }
    }
}

/// Appends nodes to a graph, all with the current origin and guards.
#[derive(Default)]
pub(crate) struct Builder {
    pub graph: Graph,
    pub origin: Arc<Origin>,
    pub guards: Vec<Wire>,
    /// For a patch, how many wires the graph that it is meant for has. Its own are numbered after those.
    pub foreign_wires: usize,
}

impl Builder {
    fn wire(&mut self, constant: Option<Value>) -> Wire {
        Wire(self.foreign_wires + self.graph.wire(constant).0)
    }

    pub fn input(&mut self) -> Wire {
        let wire = self.wire(None);
        self.graph.inputs.push(wire);
        wire
    }

    pub fn constant(&mut self, tensor: Tensor) -> Wire {
        self.wire(Some(tensor.into()))
    }

    pub fn float(&mut self, value: f32) -> Wire {
        self.constant(Tensor::scalar(value))
    }

    pub fn integer(&mut self, value: i64) -> Wire {
        self.constant(Tensor::scalar(value))
    }

    pub fn integers(&mut self, values: &[i64]) -> Wire {
        self.constant(Tensor::vector(values))
    }

    /// Adds a node with one output.
    pub fn add(&mut self, op: impl Op, inputs: &[Wire]) -> Wire {
        self.add_shared(Arc::new(op), inputs, 1)[0]
    }

    pub fn add_many(&mut self, op: impl Op, inputs: &[Wire], outputs: usize) -> TVec<Wire> {
        self.add_shared(Arc::new(op), inputs, outputs)
    }

    pub fn add_shared(&mut self, op: Arc<dyn Op>, inputs: &[Wire], outputs: usize) -> TVec<Wire> {
        let outputs: TVec<Wire> = (0..outputs).map(|_| self.wire(None)).collect();
        self.graph.nodes.push(Node {
            origin: self.origin.clone(),
            op,
            inputs: inputs.into(),
            outputs: outputs.clone(),
            guards: self.guards.clone(),
            last_uses: TVec::new(),
        });
        outputs
    }

    /// Adds all of another graph's nodes, with `inputs` in place of its own, and returns its outputs.
    pub fn inline(&mut self, graph: Graph, inputs: &[Wire]) -> TVec<Wire> {
        let mut wires: Vec<Wire> = graph.constants.into_iter().map(|constant| self.wire(constant)).collect();
        wires[Wire::ABSENT.0] = Wire::ABSENT;
        graph.inputs.iter().zip(inputs).for_each(|(own, &given)| wires[own.0] = given);
        for mut node in graph.nodes {
            node.inputs
                .iter_mut()
                .chain(&mut node.outputs)
                .chain(&mut node.guards)
                .for_each(|wire| *wire = wires[wire.0]);
            node.guards.extend(&self.guards);
            self.graph.nodes.push(node);
        }
        graph.outputs.iter().map(|wire| wires[wire.0]).collect()
    }

    pub fn finish(mut self, outputs: Vec<Wire>) -> Graph {
        self.graph.outputs = outputs;
        self.graph
    }
}
