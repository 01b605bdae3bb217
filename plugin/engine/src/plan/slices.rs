//! Cheaper forms of the slicing that a converter writes into the body of a recurrent loop.

use crate::graph::{Graph, Node, Wire};
use crate::ops::{Concat, FixedSlice, Op, Reshape, Slice, Splice, StridedSlice};
use crate::tensor::{TVec, tvec};

pub(super) fn shorten_slices(graph: &mut Graph) {
    let mut producers = vec![None; graph.constants.len()];
    for at in 0..graph.nodes.len() {
        let (node, earlier) = (&graph.nodes[at], Earlier { graph, producers: &producers });
        let fixed = || (1..4).all(|input| graph.constant(node.input(input)).is_some());
        if let Some(inputs) = earlier.splice(node) {
            (graph.nodes[at].op, graph.nodes[at].inputs) = (Box::new(Splice), inputs);
        } else if let Some(&slice) = node.op::<StridedSlice>().filter(|_| fixed()) {
            graph.nodes[at].op = Box::new(FixedSlice::new(slice));
        }
        let node = &graph.nodes[at];
        node.outputs.iter().filter(|_| node.guards.is_empty()).for_each(|wire| producers[wire.0] = Some(at));
    }
}

/// The unguarded nodes so far, by the wires that they write.
struct Earlier<'a> {
    graph: &'a Graph,
    producers: &'a [Option<usize>],
}

impl Earlier<'_> {
    fn producer<T: Op>(&self, wire: Wire) -> Option<&Node> {
        self.producers[wire.0].map(|at| &self.graph.nodes[at]).filter(|node| node.op::<T>().is_some())
    }

    /// The length of a constant list that holds only `value`.
    fn all(&self, wire: Wire, value: i64) -> Option<usize> {
        let list = self.graph.constant(wire).filter(|list| list.rank() == 1)?.list().ok()?;
        list.iter().all(|&entry| entry == value).then_some(list.len())
    }

    fn joins_rows(&self, node: &Node, parts: usize) -> bool {
        let along = self.graph.constant(node.input(0)).and_then(|along| along.integer().ok());
        node.op::<Concat>().is_some() && node.inputs.len() == 1 + parts && along == Some(0)
    }

    /// For a list of one run-time number and then only `rest`: that number, and the list's length.
    fn first_of(&self, wire: Wire, rest: i64) -> Option<(Wire, usize)> {
        let join = self.producer::<Concat>(wire).filter(|join| self.joins_rows(join, 2))?;
        let number =
            self.producer::<Reshape>(join.input(1)).filter(|reshape| self.all(reshape.input(1), 1) == Some(1))?;
        Some((number.input(0), 1 + self.all(join.input(2), rest)?))
    }

    /// `concat(list[:start], rows, list[end:])`, which sets an item of a list but copies all the others.
    fn splice(&self, node: &Node) -> Option<TVec<Wire>> {
        self.joins_rows(node, 3).then_some(())?;
        let (head, tail) = (self.producer::<Slice>(node.input(1))?, self.producer::<Slice>(node.input(3))?);
        let ((start, rank), (end, end_rank)) = (self.first_of(head.input(2), -1)?, self.first_of(tail.input(1), 0)?);
        let ranks = [self.all(head.input(1), 0)?, self.all(tail.input(2), -1)?, end_rank];
        let matches = head.input(0) == tail.input(0) && ranks == [rank; 3];
        matches.then(|| tvec![head.input(0), start, end, node.input(2)])
    }
}
