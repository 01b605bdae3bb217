//! One run of a graph, noting what passes along each wire.

use crate::error::{Result, ensure, error};
use crate::executor::Context;
use crate::graph::{Graph, Value, Wire};
use crate::ops::{Inputs, Measure};
use crate::tensor::{DType, Shape, Tensor};

/// What a wire's value depends on. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dependence {
    Nothing,
    /// The signal's length.
    Length,
    Signal,
}

pub(super) struct Probe {
    dependence: Vec<Dependence>,
    tensors: Vec<Option<(DType, Shape)>>,
    /// Those that do not carry the signal.
    values: Vec<Value>,
}

impl Probe {
    /// The graph's first input is the signal, and `fed` holds the others.
    pub fn run(cx: &mut Context, graph: &Graph, signal: Tensor, fed: &[Tensor]) -> Result<Self> {
        let values: Vec<Value> = graph.constants.iter().map(|constant| constant.clone().unwrap_or_default()).collect();
        let mut probe = Self {
            dependence: vec![Dependence::Nothing; values.len()],
            tensors: values.iter().map(outline).collect(),
            values,
        };
        let inputs =
            [(signal, Dependence::Signal)].into_iter().chain(fed.iter().map(|fed| (fed.clone(), Dependence::Nothing)));
        graph
            .inputs
            .iter()
            .zip(inputs)
            .for_each(|(&wire, (value, dependence))| probe.note(wire, value.into(), dependence));

        let mut uses = graph.uses();
        for node in &graph.nodes {
            cx.check_deadline()?;
            let read = node.reads().map(|wire| probe.dependence(wire)).max().unwrap_or(Dependence::Nothing);
            let dependence = if node.op::<Measure>().is_some() { read.min(Dependence::Length) } else { read };
            let mut inputs = Inputs::new(node, &graph.constants, &mut probe.values);
            let outputs = if inputs.guards_hold() { cx.eval(node, &mut inputs)? } else { Default::default() };
            for (&wire, value) in node.outputs.iter().zip(outputs) {
                let is_empty = matches!(&value, Value::Tensor(tensor) if tensor.is_empty());
                ensure!(
                    dependence != Dependence::Signal || !is_empty,
                    "{} gives nothing for a short signal",
                    node.origin
                );
                probe.note(wire, value, dependence);
            }
            for wire in node.reads() {
                uses[wire.0] -= 1;
                if uses[wire.0] == 0 && probe.is_signal(wire) {
                    probe.values[wire.0] = Value::Absent;
                }
            }
        }
        Ok(probe)
    }

    fn note(&mut self, wire: Wire, value: Value, dependence: Dependence) {
        (self.tensors[wire.0], self.dependence[wire.0]) = (outline(&value), dependence);
        self.values[wire.0] = value;
    }

    pub fn dependence(&self, wire: Wire) -> Dependence {
        self.dependence[wire.0]
    }

    pub fn is_signal(&self, wire: Wire) -> bool {
        self.dependence(wire) == Dependence::Signal
    }

    pub fn tensor(&self, wire: Wire) -> Result<(DType, &[usize])> {
        self.tensors[wire.0]
            .as_ref()
            .map(|(dtype, shape)| (*dtype, &shape[..]))
            .ok_or_else(|| error!("it works on lists"))
    }

    pub fn shape(&self, wire: Wire) -> Result<&[usize]> {
        Ok(self.tensor(wire)?.1)
    }

    /// The value of a wire that does not carry the signal, unless it is absent.
    pub fn optional(&self, wire: Wire) -> Result<Option<&Tensor>> {
        ensure!(!self.is_signal(wire), "one of its parameters depends on the signal");
        Ok(if let Value::Tensor(tensor) = &self.values[wire.0] { Some(tensor) } else { None })
    }

    pub fn value(&self, wire: Wire) -> Result<&Tensor> {
        self.optional(wire)?.ok_or_else(|| error!("one of its parameters is missing"))
    }
}

fn outline(value: &Value) -> Option<(DType, Shape)> {
    if let Value::Tensor(tensor) = value { Some((tensor.dtype(), tensor.shape().into())) } else { None }
}
