//! Evaluates nodes on placeholders, for as long as they need no more than types and shapes.
//!
//! What follows from shapes and constants alone is computed on the way, so the branches and loops that it decides are
//! unrolled. A node that fails here, for whatever reason, ends the part. It then runs on real values, and reports
//! its own error if it has one.

use super::part::{Part, Slot};
use super::trace::{MAX_KNOWN_BYTES, Trace};
use crate::error::{ErrorKind, Result, bail, ensure, error};
use crate::executor::Context;
use crate::graph::{Graph, Node, Value};
use crate::ops::{Inputs, Outputs, index};

/// Bounds the unrolling of a loop that records few steps.
const MAX_VISITS: usize = 16_384;

/// Traces a part of `graph` from node `start`, for the values in its slots, which it leaves as they are.
/// `is_local` has an entry for each wire, and they are all false before and after.
pub(crate) fn trace_part(
    cx: &mut Context,
    graph: &Graph,
    start: usize,
    values: &mut [Value],
    is_local: &mut [bool],
) -> Result<Part> {
    let trace = Trace::new(cx.arena.reserve(2 * size_of::<Part>())?);
    *cx.arena.trace() = Some(trace);
    let mut tracer = Tracer { cx, graph, values, is_local, inputs: Vec::new(), written: Vec::new(), held: 0 };
    let nodes = tracer.trace(&graph.nodes[start..]);
    tracer.finish(nodes)
}

/// Traces all of a nested graph.
pub(crate) fn trace_body(cx: &mut Context, graph: &Graph, inputs: impl IntoIterator<Item = Value>) -> Result<Outputs> {
    with_trace(cx, |trace| trace.visits += 1 + graph.constants.len() / 16)?;
    let mut values = vec![Value::Absent; graph.constants.len()];
    graph.inputs.iter().zip(inputs).for_each(|(wire, value)| values[wire.0] = value);
    for node in &graph.nodes {
        trace_node(cx, graph, node, &mut values, node.op.is_traceable())?;
    }
    Ok(graph.results(&values))
}

/// Fails once the trace has grown too long.
fn with_trace<T>(cx: &Context, work: impl FnOnce(&mut Trace) -> T) -> Result<T> {
    let mut trace = cx.arena.trace();
    let trace = trace.as_mut().filter(|trace| trace.visits < MAX_VISITS);
    trace.map(work).ok_or_else(|| error!("a part of a schedule covers at most {MAX_VISITS} nodes"))
}

/// After a failure, the values are as they were.
fn trace_node(cx: &mut Context, graph: &Graph, node: &Node, values: &mut [Value], is_traceable: bool) -> Result<()> {
    with_trace(cx, |trace| trace.enter(&node.origin))?;
    cx.count_work(0)?;
    let mut inputs = Inputs::borrowing(node, &graph.constants, values);
    if inputs.guards_hold() {
        let outputs = if is_traceable { node.op.eval(cx, &mut inputs)? } else { fold(cx, node, &mut inputs)? };
        ensure!(outputs.len() >= node.outputs.len(), "outputs are missing");
        node.outputs.iter().zip(outputs).for_each(|(wire, value)| values[wire.0] = value);
    }
    node.last_uses.iter().for_each(|wire| values[wire.0] = Value::Absent);
    Ok(())
}

/// Any pure operator can take small values that are already known.
fn fold(cx: &mut Context, node: &Node, inputs: &mut Inputs) -> Result<Outputs> {
    let is_small = |value: &Value| match value {
        Value::Tensor(tensor) => tensor.is_known() && tensor.byte_len() <= MAX_KNOWN_BYTES,
        other => other.is_absent(),
    };
    ensure!(node.op.is_foldable() && (0..inputs.len()).all(|at| is_small(inputs.value(at))), "it needs its inputs");
    let trace = cx.arena.trace().take();
    let outputs = node.op.eval(cx, inputs);
    *cx.arena.trace() = trace;
    outputs.and_then(|outputs| if outputs.iter().all(is_small) { Ok(outputs) } else { bail!("it gives too much") })
}

struct Tracer<'a> {
    cx: &'a mut Context,
    graph: &'a Graph,
    values: &'a mut [Value],
    /// The wires among `inputs` and `written`.
    is_local: &'a mut [bool],
    /// The slots that now hold placeholders, with their real values.
    inputs: Vec<(Slot, Value)>,
    written: Vec<usize>,
    /// How many of the inputs are tensors.
    held: usize,
}

impl Tracer<'_> {
    /// Returns how many of the nodes make the part.
    fn trace(&mut self, nodes: &[Node]) -> Result<usize> {
        for (count, node) in nodes.iter().enumerate() {
            let Ok(checkpoint) = with_trace(self.cx, |trace| trace.checkpoint()) else { return Ok(count) };
            let inputs = self.inputs.len();
            match self.step(node) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Limit => return Err(error.within(&node.origin)),
                Err(_) => {
                    self.cx.arena.trace().iter_mut().zip([checkpoint]).for_each(|(trace, to)| trace.roll_back(to));
                    self.restore(inputs);
                    return Ok(count);
                }
            }
        }
        Ok(nodes.len())
    }

    fn step(&mut self, node: &Node) -> Result<()> {
        for wire in node.reads().filter(|wire| self.graph.constants[wire.0].is_none()) {
            if !self.is_local[wire.0] {
                self.admit(Slot::Wire(wire.0))?;
            }
        }
        // Variables are slots like wires, but only here: a nested graph that fails could not undo its changes.
        let is_variable = node.is_variable_access();
        if is_variable {
            let handle = Inputs::borrowing(node, &self.graph.constants, self.values).get(0)?.integer()?;
            let handle = index(handle, self.cx.variables.len())?;
            if !self.inputs.iter().any(|(slot, _)| matches!(slot, Slot::Variable(known) if *known == handle)) {
                self.admit(Slot::Variable(handle))?;
            }
        }
        trace_node(self.cx, self.graph, node, self.values, is_variable || node.op.is_traceable())?;
        for wire in &node.outputs {
            self.is_local[wire.0] = true;
            self.written.push(wire.0);
        }
        Ok(())
    }

    /// Makes a slot an input of the part, and swaps its value for a placeholder.
    fn admit(&mut self, slot: Slot) -> Result<()> {
        let stand_in = match slot.of(self.cx, self.values).clone() {
            Value::Absent => Value::Absent,
            Value::Tensor(x) if x.is_empty() => self.cx.arena.alloc(x.dtype(), x.shape())?.into(),
            Value::Tensor(x) => {
                with_trace(self.cx, |trace| trace.placeholder(x.dtype(), x.shape(), Some(self.held)))??.into()
            }
            _ => bail!("only tensors have placeholders"),
        };
        self.held += usize::from(!stand_in.is_absent());
        self.inputs.push((slot, std::mem::replace(slot.of(self.cx, self.values), stand_in)));
        self.mark(slot, true);
        Ok(())
    }

    fn mark(&mut self, slot: Slot, is_local: bool) {
        if let Slot::Wire(wire) = slot {
            self.is_local[wire] = is_local;
        }
    }

    /// Puts back the real values of all but the first `kept` inputs.
    fn restore(&mut self, kept: usize) {
        for (slot, value) in self.inputs.split_off(kept) {
            *slot.of(self.cx, self.values) = value;
            self.mark(slot, false);
        }
    }

    fn finish(mut self, nodes: Result<usize>) -> Result<Part> {
        let fact = |value: &Value| value.tensor().map(|x| (x.dtype(), x.shape().into()));
        let inputs: Vec<_> = self.inputs.iter().map(|(slot, value)| (*slot, fact(value))).collect();
        let (written, mut outputs) = (std::mem::take(&mut self.written), Vec::new());
        for slot in inputs.iter().map(|(slot, _)| *slot).chain(written.into_iter().map(Slot::Wire)) {
            let value = std::mem::take(slot.of(self.cx, self.values));
            outputs.extend((!value.is_absent()).then_some((slot, value)));
            self.mark(slot, false);
        }
        self.restore(0);
        let mut trace = self.cx.arena.trace().take().ok_or_else(|| error!("the trace has been lost"))?;
        trace.memory.grow((inputs.len() + outputs.len()) * 4 * size_of::<Value>())?;
        Ok(Part::new(nodes?, self.cx.kernels.threads(), inputs, outputs, trace))
    }
}
