//! The format-neutral graph that every importer produces, every pass rewrites and the executor runs.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::ops::{GroupOp, Op, TensorList};
use crate::tensor::{TVec, Tensor};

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
}

impl Value {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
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
        }
    }
}

/// The operator in the model's file that a node came from, for errors and profiles.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub name: String,
    pub operator: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "node {:?} ({})", self.name, self.operator)
    }
}

pub(crate) struct Node {
    pub origin: Arc<Origin>,
    pub op: Box<dyn Op>,
    pub inputs: TVec<Wire>,
    pub outputs: TVec<Wire>,
    /// The node runs only if none of these is absent. TensorFlow's `Switch` and `Merge` come down to this.
    pub guards: Vec<Wire>,
    /// The wires that nothing needs after this node; the last pass fills it in.
    pub last_uses: TVec<Wire>,
    /// The group that starts here.
    pub group: Option<Box<Group>>,
}

/// Neighbouring nodes without guards, which may run as one step.
pub(crate) struct Group {
    pub len: usize,
    /// Those of their wires that anything else reads.
    pub outputs: TVec<Wire>,
    pub op: Box<dyn GroupOp>,
}

impl Node {
    pub fn op<T: Op>(&self) -> Option<&T> {
        (self.op.as_ref() as &dyn Any).downcast_ref()
    }

    pub fn op_mut<T: Op>(&mut self) -> Option<&mut T> {
        (self.op.as_mut() as &mut dyn Any).downcast_mut()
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
    /// In the order in which they run.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Wire>,
    pub outputs: Vec<Wire>,
    /// One entry for each wire, filled for those whose value is known before a run.
    pub constants: Vec<Option<Value>>,
}

impl Default for Graph {
    fn default() -> Self {
        Self { nodes: Vec::new(), inputs: Vec::new(), outputs: Vec::new(), constants: vec![Some(Value::Absent)] }
    }
}

impl Graph {
    pub fn wire(&mut self, constant: Option<Value>) -> Wire {
        self.constants.push(constant);
        Wire(self.constants.len() - 1)
    }

    pub fn constant(&self, wire: Wire) -> Option<&Tensor> {
        match &self.constants[wire.0] {
            Some(Value::Tensor(tensor)) => Some(tensor),
            _ => None,
        }
    }

    /// How many times each wire is read, counting the graph's outputs.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.constants.len()];
        self.nodes.iter().flat_map(Node::reads).chain(self.outputs.iter().copied()).for_each(|wire| uses[wire.0] += 1);
        uses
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
}

impl Builder {
    pub fn input(&mut self) -> Wire {
        let wire = self.graph.wire(None);
        self.graph.inputs.push(wire);
        wire
    }

    pub fn constant(&mut self, tensor: Tensor) -> Wire {
        self.graph.wire(Some(tensor.into()))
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
        self.add_boxed(Box::new(op), inputs, 1)[0]
    }

    pub fn add_many(&mut self, op: impl Op, inputs: &[Wire], outputs: usize) -> TVec<Wire> {
        self.add_boxed(Box::new(op), inputs, outputs)
    }

    pub fn add_boxed(&mut self, op: Box<dyn Op>, inputs: &[Wire], outputs: usize) -> TVec<Wire> {
        let outputs: TVec<Wire> = (0..outputs).map(|_| self.graph.wire(None)).collect();
        self.graph.nodes.push(Node {
            origin: self.origin.clone(),
            op,
            inputs: inputs.into(),
            outputs: outputs.clone(),
            guards: self.guards.clone(),
            last_uses: TVec::new(),
            group: None,
        });
        outputs
    }

    pub fn finish(mut self, outputs: Vec<Wire>) -> Graph {
        self.graph.outputs = outputs;
        self.graph
    }
}
