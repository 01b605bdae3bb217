//! A cheaper form of the slicing that a converter writes into the body of a recurrent loop.

use super::prelude::*;

/// `concat(list[:start], rows, list[end:])`, which sets an item of a list but copies all the others.
pub(super) fn splice(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let join = graph.is::<Concat>().filter(|join| joins_rows(graph, join, 3))?;
    let (head, tail) = (graph.producer::<Slice>(join.input(1))?, graph.producer::<Slice>(join.input(3))?);
    let ((start, rank), (end, end_rank)) = (first_of(graph, head.input(2), -1)?, first_of(graph, tail.input(1), 0)?);
    let ranks = [all(graph, head.input(1), 0)?, all(graph, tail.input(2), -1)?, end_rank];
    (head.input(0) == tail.input(0) && ranks == [rank; 3]).then_some(())?;
    graph.patch(&join, |patch| patch.add(Splice, &[head.input(0), start, end, join.input(2)]))
}

fn joins_rows(graph: &Matcher, join: &Node, parts: usize) -> bool {
    join.inputs.len() == 1 + parts && graph.integer(join.input(0)) == Some(0)
}

/// The length of a constant list that holds only `value`.
fn all(graph: &Matcher, wire: Wire, value: i64) -> Option<usize> {
    let list = graph.constant(wire).filter(|list| list.rank() == 1)?.list().ok()?;
    list.iter().all(|&entry| entry == value).then_some(list.len())
}

/// For a list of one run-time number and then only `rest`: that number, and the list's length.
fn first_of(graph: &Matcher, wire: Wire, rest: i64) -> Option<(Wire, usize)> {
    let join = graph.producer::<Concat>(wire).filter(|join| joins_rows(graph, join, 2))?;
    let number = graph.producer::<Reshape>(join.input(1)).filter(|number| all(graph, number.input(1), 1) == Some(1))?;
    Some((number.input(0), 1 + all(graph, join.input(2), rest)?))
}
