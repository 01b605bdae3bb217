//! The resources of one import, which keep a small file from expanding into a huge or deep graph, or taking long.

use std::cell::{Cell, RefCell};

use crate::budget::{Budget, Reservation};
use crate::config::{Config, Limits};
use crate::error::{Result, ensure};
use crate::executor::Context;
use crate::graph::{Graph, Node, Wire};
use crate::tensor::{Arena, Tensor};

/// What an importer notes about a node of the file: its origin, and where its outputs are.
const BYTES_PER_FILE_NODE: usize = 512;
/// A wire's slots in the graph, the passes and a run, and a constant of a few numbers on it.
const BYTES_PER_WIRE: usize = 384;

pub(crate) struct Job<'a> {
    pub arena: &'a Arena,
    cx: &'a Context,
    limits: &'a Limits,
    nodes: Cell<usize>,
    depth: Cell<usize>,
    memory: RefCell<Reservation>,
}

/// How far a graph had got before one operator of the file was added to it.
pub(super) struct Mark {
    nodes: usize,
    wires: usize,
}

impl<'a> Job<'a> {
    pub fn new(cx: &'a Context, limits: &'a Limits) -> Result<Self> {
        let (arena, memory) = (&cx.arena, cx.arena.reserve(0)?.into());
        Ok(Self { arena, cx, limits, nodes: Cell::new(0), depth: Cell::new(0), memory })
    }

    /// For computing on the side, with so much memory.
    pub(super) fn side_context(&self, bytes: usize) -> Context {
        let config = Config { threads: 1, cpu: self.cx.kernels.cpu(), limits: *self.limits };
        Context::new(&config, Arena::exact(Budget::new(bytes)), None)
    }

    pub(super) fn check_deadline(&self) -> Result<()> {
        self.cx.check_deadline()
    }

    /// Counts one node of the file, which names so many tensors.
    pub(super) fn count_node(&self, tensors: usize) -> Result<()> {
        let limit = self.limits.graph_nodes;
        self.nodes.set(self.nodes.get() + 1);
        ensure!(self.nodes.get() <= limit, Limit, "the graph passes the limit of {limit} nodes");
        self.charge(tensors.saturating_mul(BYTES_PER_WIRE).saturating_add(BYTES_PER_FILE_NODE))
    }

    /// The plan holds a list of all variables, and so does a session: twice, to undo a run that fails.
    pub(super) fn count_variables(&self, count: usize) -> Result<()> {
        self.charge(3 * count * size_of::<Option<Tensor>>())
    }

    /// Accounts for memory that the graph holds outside its tensors.
    pub(super) fn charge(&self, bytes: usize) -> Result<()> {
        self.memory.borrow_mut().grow(bytes)
    }

    /// An operator may become a few nodes for each of its inputs or outputs, and is charged for them only afterwards.
    pub(super) fn expect_room(&self, tensors: usize) -> Result<()> {
        const MAX_BYTES_PER_TENSOR: usize = 4096;
        self.arena.reserve(tensors.saturating_mul(MAX_BYTES_PER_TENSOR)).map(drop)
    }

    /// Comes before an operator with so many inputs is added to a graph.
    pub(super) fn begin_operator(&self, graph: &Graph, inputs: usize) -> Result<Mark> {
        self.check_deadline()?;
        self.expect_room(inputs)?;
        Ok(Mark { nodes: graph.nodes.len(), wires: graph.constants.len() })
    }

    /// Charges for all that the graph has gained since.
    pub(super) fn end_operator(&self, graph: &Graph, mark: Mark) -> Result<()> {
        // The list of nodes may be half empty, and a pass builds a second one.
        let bytes =
            |node: &Node| 3 * size_of::<Node>() + size_of_val(&*node.op) + node.guards.len() * size_of::<Wire>();
        let nodes: usize = graph.nodes[mark.nodes..].iter().map(bytes).sum();
        self.charge(nodes + (graph.constants.len() - mark.wires) * BYTES_PER_WIRE)
    }

    pub(super) fn nested<T>(&self, import: impl FnOnce() -> Result<T>) -> Result<T> {
        let limit = self.limits.nesting;
        ensure!(self.depth.get() < limit, Limit, "loops, branches and calls pass the nesting limit of {limit}");
        self.check_deadline()?;
        self.depth.set(self.depth.get() + 1);
        let result = import();
        self.depth.set(self.depth.get() - 1);
        result
    }

    /// What the imported graph itself is charged.
    pub fn finish(self) -> Reservation {
        self.memory.into_inner()
    }
}
