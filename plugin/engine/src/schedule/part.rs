//! Some consecutive nodes of a graph as a flat list of steps, for inputs of given types and shapes.

use std::time::{Duration, Instant};

use super::liveness::{self, Footprint};
use super::trace::{Home, Operands, Place, Step, Trace};
use crate::budget::Reservation;
use crate::error::{Result, error};
use crate::executor::Context;
use crate::graph::Value;
use crate::tensor::{DType, Shape, Tensor};

/// Where a value waits between parts.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Wire(usize),
    Variable(usize),
}

impl Slot {
    fn peek<'a>(self, cx: &'a Context, values: &'a [Value]) -> Option<&'a Value> {
        match self {
            Self::Wire(wire) => values.get(wire),
            Self::Variable(handle) => cx.variables.get(handle),
        }
    }

    pub fn of<'a>(self, cx: &'a mut Context, values: &'a mut [Value]) -> &'a mut Value {
        match self {
            Self::Wire(wire) => &mut values[wire],
            Self::Variable(handle) => &mut cx.variables[handle],
        }
    }
}

/// A tensor's type and shape.
pub(super) type Fact = (DType, Shape);

/// What a part leaves in a slot.
enum Output {
    Known(Value),
    Computed(Place, Fact),
}

pub(crate) struct Part {
    /// How many nodes it covers. With none, the next node must be evaluated on real values.
    pub nodes: usize,
    threads: usize,
    /// What it reads. An input without a fact is absent, and is not held.
    inputs: Vec<(Slot, Option<Fact>)>,
    outputs: Vec<(Slot, Output)>,
    steps: Vec<Step>,
    constants: Vec<Tensor>,
    footprint: Footprint,
    _memory: Reservation,
}

impl Part {
    pub(super) fn new(
        nodes: usize,
        threads: usize,
        inputs: Vec<(Slot, Option<Fact>)>,
        outputs: Vec<(Slot, Value)>,
        mut trace: Trace,
    ) -> Self {
        let mut output = |value| match value {
            Value::Tensor(x) if !x.is_known() => Output::Computed(trace.place(&x), (x.dtype(), x.shape().into())),
            known => Output::Known(known),
        };
        let mut outputs: Vec<_> = outputs.into_iter().map(|(slot, value)| (slot, output(value))).collect();
        let results = outputs.iter_mut().filter_map(|(_, output)| match output {
            Output::Computed(place, _) => Some(place),
            Output::Known(_) => None,
        });
        let Trace { mut steps, buffers, constants, memory, .. } = trace;
        let held = inputs.iter().filter(|(_, fact)| fact.is_some()).count();
        let footprint = liveness::assign(&buffers, held, &mut steps, &mut results.collect::<Vec<_>>());
        Self { nodes, threads, inputs, outputs, steps, constants, footprint, _memory: memory }
    }

    /// Whether it was traced for inputs like these.
    pub fn suits(&self, cx: &Context, values: &[Value]) -> bool {
        let agrees = |(slot, fact): &(Slot, Option<Fact>)| match (slot.peek(cx, values), fact) {
            (Some(Value::Tensor(x)), Some((dtype, shape))) => x.dtype() == *dtype && x.shape().iter().eq(shape),
            (Some(Value::Absent), None) => true,
            _ => false,
        };
        self.threads == cx.kernels.threads() && self.inputs.iter().all(agrees)
    }

    /// Takes its inputs from their slots, and puts back its outputs and the inputs that are still needed. All its
    /// memory is drawn from the budget before the first step. `held` is an empty list to work in.
    pub fn run(&self, cx: &mut Context, values: &mut [Value], held: &mut Vec<Tensor>) -> Result<()> {
        for (slot, _) in &self.inputs {
            if let Value::Tensor(tensor) = std::mem::take(slot.of(cx, values)) {
                held.push(tensor);
            }
        }
        for &input in &self.footprint.overwritten {
            cx.arena.make_unique(&mut held[input])?;
        }
        for &len in &self.footprint.results {
            held.push(cx.arena.alloc_bytes(len)?);
        }
        match self.footprint.slab {
            0 => self.walk(cx, &mut [], held)?,
            len => {
                let mut slab = cx.arena.take_slab(len)?;
                self.walk(cx, slab.bytes_mut()?, held)?;
                cx.arena.put_slab(slab);
            }
        }
        for (slot, output) in &self.outputs {
            *slot.of(cx, values) = match output {
                Output::Known(value) => value.clone(),
                Output::Computed(Place { home: Home::Buffer(at), bytes }, (dtype, shape)) => {
                    held[*at].view(bytes.clone(), *dtype, shape).into()
                }
                Output::Computed(..) => return Err(error!("a result was left in the slab")),
            };
        }
        held.clear();
        Ok(())
    }

    fn walk(&self, cx: &mut Context, slab: &mut [u8], held: &mut [Tensor]) -> Result<()> {
        let mut node_time = Duration::ZERO;
        for (at, step) in self.steps.iter().enumerate() {
            let started = cx.profile.is_some().then(Instant::now);
            let (memory, y) = Memory::around(step, &self.constants, slab, held)?;
            if let Some(base) = &step.base {
                y.copy_from_slice(memory.read(base));
            }
            (step.kernel)(&mut cx.kernels, &memory, y).map_err(|error| cx.explain(error).within(&step.origin))?;
            if let (Some(profile), Some(started)) = (&mut cx.profile, started) {
                node_time += started.elapsed();
                if !self.steps.get(at + 1).is_some_and(|next| next.continues) {
                    profile.record(&step.origin, std::mem::take(&mut node_time));
                }
            }
            cx.count_work(step.output.bytes.len())?;
        }
        Ok(())
    }
}

/// All that a step may read: the slab and the held tensors, on either side of its output.
struct Memory<'a> {
    operands: &'a [Place],
    constants: &'a [Tensor],
    slab: Around<'a, u8>,
    held: Around<'a, Tensor>,
}

/// A slice with a gap in it.
struct Around<'a, T> {
    before: &'a [T],
    after: &'a [T],
    /// The position of `after` in the whole.
    resumes: usize,
}

impl<'a, T> Around<'a, T> {
    fn split(whole: &'a mut [T], gap: std::ops::Range<usize>) -> (Self, &'a mut [T]) {
        let (rest, after) = whole.split_at_mut(gap.end);
        let (before, inside) = rest.split_at_mut(gap.start);
        (Self { before, after, resumes: gap.end }, inside)
    }

    #[inline]
    fn starting_at(&self, start: usize) -> &'a [T] {
        match start.checked_sub(self.resumes) {
            Some(start) => &self.after[start..],
            None => &self.before[start..],
        }
    }
}

impl<'a> Memory<'a> {
    #[inline]
    fn around(
        step: &'a Step,
        constants: &'a [Tensor],
        slab: &'a mut [u8],
        held: &'a mut [Tensor],
    ) -> Result<(Self, &'a mut [u8])> {
        let (in_slab, in_held) = match step.output.home {
            Home::Buffer(at) => (0..0, at..at + 1),
            _ => (step.output.bytes.clone(), 0..0),
        };
        let ((slab, bytes), (held, tensor)) = (Around::split(slab, in_slab), Around::split(held, in_held));
        let y = tensor.first_mut().map_or(Ok(bytes), Tensor::bytes_mut)?;
        Ok((Self { operands: &step.operands, constants, slab, held }, y))
    }

    #[inline]
    fn read(&self, Place { home, bytes }: &Place) -> &'a [u8] {
        match *home {
            Home::Slab => &self.slab.starting_at(bytes.start)[..bytes.len()],
            Home::Buffer(at) => &self.held.starting_at(at)[0].bytes()[bytes.clone()],
            Home::Constant(at) => self.constants[at].bytes(),
        }
    }
}

impl Operands for Memory<'_> {
    fn bytes(&self, index: usize) -> &[u8] {
        self.read(&self.operands[index])
    }
}
