//! Runs a graph: by the parts of its schedule where shapes decide everything, and node by node between them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmedge_tract_kernels as kernels;

use crate::budget::Scratch;
use crate::config::Config;
use crate::error::{Error, Result, ensure, error};
use crate::graph::{Graph, Node, Value};
use crate::ops::{Inputs, Outputs};
use crate::profile::Profile;
use crate::schedule::{Part, trace_body, trace_part};
use crate::tensor::{Arena, Tensor};

/// For one place in a graph. An image pyramid has about this many sizes.
const MAX_PARTS: usize = 24;
/// More working memory than this is given back after a run, so that another session can have it.
const MAX_IDLE_SCRATCH: usize = 8 << 20;
/// Reading the clock takes as long as a tiny step does, so it waits for this many bytes of output, or 16 steps.
const BYTES_BETWEEN_CHECKS: usize = 16 << 10;

/// What a session keeps for each graph that it has run, nested ones included.
#[derive(Default)]
pub(crate) struct Schedules(BTreeMap<u64, Option<Box<Schedule>>>);

struct Schedule {
    /// By wire.
    values: Vec<Value>,
    is_local: Vec<bool>,
    /// For each node, the parts that start there, latest first.
    parts: Vec<Vec<Part>>,
    held: Vec<Tensor>,
}

/// What operators work with: memory, threads, and the state of one session.
pub(crate) struct Context {
    pub arena: Arena,
    pub kernels: kernels::Context,
    /// The values that carry over from run to run, by handle.
    pub variables: Vec<Value>,
    pub schedules: Schedules,
    pub profile: Option<Profile>,
    scratch: Arc<Scratch>,
    time_limit: Duration,
    unchecked_bytes: usize,
}

impl Context {
    /// `threads` can lower the configured number.
    pub fn new(config: &Config, arena: Arena, threads: Option<usize>) -> Self {
        let threads = threads.map_or(config.threads, |threads| threads.min(config.threads));
        let scratch = Arc::new(Scratch::new(arena.budget().clone()));
        let mut context = Self {
            arena,
            kernels: kernels::Context::metered(config.cpu, threads, Some(scratch.clone())),
            variables: Vec::new(),
            schedules: Schedules::default(),
            profile: None,
            scratch,
            time_limit: config.limits.run_time,
            unchecked_bytes: 0,
        };
        context.start_clock();
        context
    }

    pub fn start_clock(&mut self) -> Instant {
        let now = Instant::now();
        self.kernels.set_deadline(now.checked_add(self.time_limit));
        self.unchecked_bytes = 0;
        now
    }

    /// Called between steps, and by any operator whose work can outgrow its tensors.
    pub fn check_deadline(&self) -> Result<()> {
        self.kernels.check_deadline().map_err(|cause| match cause {
            kernels::Error::Deadline => {
                error!(Limit, "the run passed the time limit of {} s", self.time_limit.as_secs_f64())
            }
            other => other.into(),
        })
    }

    /// Comes after a step or a node that wrote so many bytes, and now and then looks at the clock.
    #[inline]
    pub fn count_work(&mut self, bytes: usize) -> Result<()> {
        self.unchecked_bytes += bytes + BYTES_BETWEEN_CHECKS / 16;
        if self.unchecked_bytes < BYTES_BETWEEN_CHECKS {
            return Ok(());
        }
        self.unchecked_bytes = 0;
        self.check_deadline()
    }

    /// Kernels know the deadline, but not the limit that it came from.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        self.check_deadline().err().unwrap_or(error)
    }

    /// Ends a run, whatever became of it.
    pub fn rest(&mut self) {
        *self.arena.trace() = None;
        self.kernels.set_sharing(true);
        if self.scratch.bytes() > MAX_IDLE_SCRATCH {
            self.kernels.release_scratch();
        }
    }

    /// A graph that fails loses its schedule, along with all the values that it held.
    pub fn run(&mut self, graph: &Graph, inputs: impl IntoIterator<Item = Value>) -> Result<Outputs> {
        if self.arena.is_tracing() {
            return trace_body(self, graph, inputs);
        }
        let kept = self.schedules.0.get_mut(&graph.id).and_then(Option::take);
        // Unrolling a loop takes longer than running it, and pays only if there is a second run.
        let traces = kept.is_some() || !graph.nodes.iter().any(|node| node.op.is_control_flow());
        let mut schedule = kept.unwrap_or_else(|| Schedule::new(graph));
        graph.inputs.iter().zip(inputs).for_each(|(wire, value)| schedule.values[wire.0] = value);
        self.follow(graph, &mut schedule, traces)?;
        let outputs = graph.results(&schedule.values);
        graph.inputs.iter().chain(&graph.outputs).for_each(|wire| schedule.values[wire.0] = Value::Absent);
        self.schedules.0.insert(graph.id, Some(schedule));
        Ok(outputs)
    }

    fn follow(&mut self, graph: &Graph, schedule: &mut Schedule, traces: bool) -> Result<()> {
        let (Schedule { values, is_local, parts, held }, mut at) = (schedule, 0);
        while let Some((node, parts)) = graph.nodes.get(at).zip(parts.get_mut(at)) {
            if traces && (node.op.is_traceable() || node.is_variable_access()) {
                match parts.iter().position(|part| part.suits(self, values)) {
                    Some(0) => {}
                    Some(found) => parts[..=found].rotate_right(1),
                    None => {
                        parts.truncate(MAX_PARTS - 1);
                        parts.insert(0, trace_part(self, graph, at, values, is_local)?);
                    }
                }
                if let [part @ Part { nodes: 1.., .. }, ..] = &parts[..] {
                    part.run(self, values, held)?;
                    at += part.nodes;
                    continue;
                }
            }
            self.interpret(graph, node, values)?;
            at += 1;
        }
        Ok(())
    }

    /// Runs one node on real values.
    fn interpret(&mut self, graph: &Graph, node: &Node, values: &mut [Value]) -> Result<()> {
        let (started, mut bytes) = (self.profile.is_some().then(Instant::now), 0);
        let mut inputs = Inputs::new(node, &graph.constants, values);
        if inputs.guards_hold() {
            for (wire, value) in node.outputs.iter().zip(self.eval(node, &mut inputs)?) {
                bytes += value.tensor().map_or(BYTES_BETWEEN_CHECKS, Tensor::byte_len);
                values[wire.0] = value;
            }
        }
        node.last_uses.iter().for_each(|wire| values[wire.0] = Value::Absent);
        // A loop's time is that of its nodes, which have rows of their own.
        if let (Some(profile), Some(started), false) = (&mut self.profile, started, node.op.is_control_flow()) {
            profile.record(&node.origin, started.elapsed());
        }
        self.count_work(bytes)
    }

    pub fn eval(&mut self, node: &Node, inputs: &mut Inputs) -> Result<Outputs> {
        let outputs = node.op.eval(self, inputs).map_err(|error| match node.op.bodies() {
            [] => self.explain(error).within(format_args!("{} on {inputs}", node.origin)),
            _ => self.explain(error).within(&node.origin),
        })?;
        let (made, wanted) = (outputs.len(), node.outputs.len());
        ensure!(made >= wanted, BadModel, "{} has {made} outputs, not {wanted}", node.origin);
        Ok(outputs)
    }
}

impl Schedule {
    fn new(graph: &Graph) -> Box<Self> {
        let (wires, parts) = (graph.constants.len(), graph.nodes.iter().map(|_| Vec::new()).collect());
        Box::new(Self { values: vec![Value::Absent; wires], is_local: vec![false; wires], parts, held: Vec::new() })
    }
}
