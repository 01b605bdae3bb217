//! Runs a graph, node by node, taking shapes as they come. It owns the deadline and the profile.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use wasmedge_tract_kernels as kernels;

use crate::error::{Error, Result, ensure, error};
use crate::graph::{Graph, Node, Value};
use crate::ops::{Inputs, Outputs};
use crate::tensor::{Arena, Tensor};

/// Reading the clock takes as long as a tiny node does, so it waits for this many bytes of output, or 16 nodes.
const CHECK_EVERY: usize = 16 << 10;

/// The time that one node of a model took, over all profiled runs.
#[derive(Clone, Debug)]
pub struct LayerTime {
    pub name: String,
    pub operator: String,
    pub calls: u64,
    pub time: Duration,
    /// Of one call. On a busy machine it says more than the mean.
    pub fastest: Duration,
}

#[derive(Default)]
pub(crate) struct Profile {
    pub layers: Vec<LayerTime>,
    rows: HashMap<(String, String), usize>,
}

impl Profile {
    /// A group's row has the name of its last node, and the operators of all.
    fn record(&mut self, nodes: &[Node], time: Duration) {
        let name = nodes.last().map(|node| node.origin.name.clone()).unwrap_or_default();
        let operator = nodes.iter().map(|node| node.origin.operator.as_str()).collect::<Vec<_>>().join("+");
        let row = *self.rows.entry((name, operator)).or_insert_with_key(|(name, operator)| {
            let (name, operator) = (name.clone(), operator.clone());
            self.layers.push(LayerTime { name, operator, calls: 0, time: Duration::ZERO, fastest: time });
            self.layers.len() - 1
        });
        let layer = &mut self.layers[row];
        (layer.calls, layer.time, layer.fastest) = (layer.calls + 1, layer.time + time, layer.fastest.min(time));
    }
}

/// What operators work with: memory, threads, and the state of one session.
pub(crate) struct Context {
    pub arena: Arena,
    pub kernels: kernels::Context,
    /// The values that carry over from run to run, by handle.
    pub variables: Vec<Option<Tensor>>,
    pub profile: Option<Profile>,
    time_limit: Duration,
    unchecked_bytes: usize,
    /// Emptied wire tables, kept so that a loop's turn allocates nothing.
    frames: Vec<Vec<Value>>,
}

impl Context {
    pub fn new(arena: Arena, kernels: kernels::Context, time_limit: Duration) -> Self {
        let mut context = Self {
            arena,
            kernels,
            variables: Vec::new(),
            profile: None,
            time_limit,
            unchecked_bytes: 0,
            frames: Vec::new(),
        };
        context.start_clock();
        context
    }

    pub fn start_clock(&mut self) {
        self.kernels.set_deadline(Instant::now().checked_add(self.time_limit));
        self.unchecked_bytes = CHECK_EVERY;
    }

    /// Called between nodes, and by any operator whose work can outgrow its tensors.
    pub fn check_deadline(&self) -> Result<()> {
        self.kernels.check_deadline().map_err(|cause| match cause {
            kernels::Error::Deadline => {
                error!(Limit, "the run passed the time limit of {} s", self.time_limit.as_secs_f64())
            }
            other => other.into(),
        })
    }

    pub fn run(&mut self, graph: &Graph, inputs: impl IntoIterator<Item = Value>) -> Result<Outputs> {
        let mut frame = self.frames.pop().unwrap_or_default();
        frame.resize(frame.len().max(graph.constants.len()), Value::Absent);
        graph.inputs.iter().zip(inputs).for_each(|(wire, value)| frame[wire.0] = value);
        let mut waiting = graph.nodes.as_slice();
        while let Some(node) = waiting.first() {
            if self.unchecked_bytes >= CHECK_EVERY {
                self.unchecked_bytes = 0;
                self.check_deadline()?;
            }
            let started = self.profile.is_some().then(Instant::now);
            let (mut inputs, mut done) = (Inputs::new(node, &graph.constants, &mut frame), &waiting[..1]);
            if inputs.guards_hold() {
                if let Some(group) = &node.group
                    && let Some(outputs) = (group.op.eval(self, &waiting[..group.len], &inputs))
                        .map_err(|error| self.locate(error, node, &inputs))?
                {
                    (done, self.unchecked_bytes) = (&waiting[..group.len], CHECK_EVERY);
                    group.outputs.iter().zip(outputs).for_each(|(wire, value)| frame[wire.0] = value);
                } else {
                    // The outputs stay where they are, because moving them all costs as much as a tiny node.
                    match &mut node.op.eval(self, &mut inputs) {
                        Ok(outputs) => self.deliver(node, outputs, &mut frame)?,
                        Err(error) => return Err(self.locate(error.clone(), node, &inputs)),
                    }
                }
            }
            self.unchecked_bytes += CHECK_EVERY / 16;
            done.iter().flat_map(|node| &node.last_uses).for_each(|wire| frame[wire.0] = Value::Absent);
            // A loop's time is that of its nodes, which have rows of their own.
            if let (Some(profile), Some(started)) = (&mut self.profile, started)
                && node.op.bodies().is_empty()
            {
                profile.record(done, started.elapsed());
            }
            waiting = &waiting[done.len()..];
        }
        let value = |index: usize| graph.constants[index].as_ref().unwrap_or(&frame[index]).clone();
        let outputs = graph.outputs.iter().map(|wire| value(wire.0)).collect();
        graph.inputs.iter().chain(&graph.outputs).for_each(|wire| frame[wire.0] = Value::Absent);
        self.frames.push(frame);
        Ok(outputs)
    }

    #[inline]
    fn deliver(&mut self, node: &Node, outputs: &mut [Value], frame: &mut [Value]) -> Result<()> {
        check_count(node, outputs)?;
        for (wire, value) in node.outputs.iter().zip(outputs) {
            self.unchecked_bytes += if let Value::Tensor(tensor) = value { tensor.bytes().len() } else { CHECK_EVERY };
            std::mem::swap(&mut frame[wire.0], value);
        }
        Ok(())
    }

    pub fn eval(&mut self, node: &Node, inputs: &mut Inputs) -> Result<Outputs> {
        let outputs = node.op.eval(self, inputs).map_err(|error| self.locate(error, node, inputs))?;
        check_count(node, &outputs).map(|()| outputs)
    }

    #[cold]
    fn locate(&self, error: Error, node: &Node, inputs: &Inputs) -> Error {
        // Kernels know the deadline, but not the limit that it came from.
        let error = self.check_deadline().err().unwrap_or(error);
        match node.op.bodies() {
            [] => error.within(format_args!("{} on {inputs}", node.origin)),
            _ => error.within(&node.origin),
        }
    }
}

fn check_count(node: &Node, outputs: &[Value]) -> Result<()> {
    let (made, wanted) = (outputs.len(), node.outputs.len());
    ensure!(made >= wanted, BadModel, "{} has {made} outputs, not {wanted}", node.origin);
    Ok(())
}
