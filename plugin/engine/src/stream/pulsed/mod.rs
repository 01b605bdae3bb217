//! Runs a model that is convolutional along time on new frames only, a pulse at a time.
//!
//! 1. `probe` runs the graph once, which shows every tensor's shape.
//! 2. `rules` works out from that what each node does with time, or refuses it.
//! 3. `stages` cuts the graph wherever history is needed. Within a stage, nodes are fused and run as in any plan.
//! 4. `network` wires the stages into a tract model with a symbolic time axis. `tract-pulse` turns that into one that
//!    takes pulses, with the buffers that keep each stage's history and hold back the quicker branch of a join.

mod network;
mod probe;
mod rules;
mod stages;

use std::collections::BTreeSet;
use std::ops::Range;

use super::Runner;
use super::form::{Form, Input, decode};
use super::frames::Frames;
use crate::budget::Reservation;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::executor::Context;
use crate::graph::Graph;
use crate::import::{Role, TensorId};
use crate::info::TensorInfo;
use crate::model::Request;
use crate::session::Session;
use crate::tensor::{Arena, Tensor, size};
use network::Network;
use probe::Probe;
use rules::Rules;
use stages::Field;

/// Bounds the search for a length of signal that every layer's filter fits in.
const PROBE_LENGTHS: Range<usize> = 64..1 << 20;

pub(super) struct Pulsed {
    input: Input,
    outputs: Vec<(TensorInfo, Form)>,
    network: Network,
    field: Field,
    pulse: u64,
    pulses: u64,
    _memory: Reservation,
}

impl Pulsed {
    pub fn new(session: &mut Session, input: Input, outputs: Vec<TensorInfo>, pulse: usize) -> Result<Self> {
        ensure!(pulse > 0, InvalidArgument, "a pulse cannot have 0 frames");
        ensure!(!input.is_flat, Unsupported, "input {:?} cannot be pulsed: it has no axis of frames", input.info.name);
        size((pulse as i64).saturating_mul(input.form.width() as i64))?;

        let (model, budget) = (session.model().clone(), session.cx.arena.budget().clone());
        let entry = session.entry();
        let signal = entry.find(&input.info.name, Role::Feed)?;
        let (others, fed): (Vec<TensorId>, Vec<Tensor>) =
            session.call.feeds.iter().filter(|(id, _)| *id != signal).cloned().unzip();
        let fetches = outputs.iter().map(|output| entry.find(&output.name, Role::Fetch)).collect::<Result<Vec<_>>>()?;
        let request = Request {
            entry: entry.point,
            feeds: &[&[signal], &others[..]].concat(),
            fetches: &fetches,
            changed: &BTreeSet::new(),
        };
        let plan = budget.build(|account| {
            model.simplified(&session.config, &mut Context::new(&session.config, Arena::exact(account), None), &request)
        })?;
        let mut memory = budget.reserve(plan.bytes())?;
        // The lists that hold a pulse's results until they are read.
        memory.grow(pulse.saturating_mul((outputs.len() + 1) * size_of::<Tensor>()))?;

        let mut cx = Context::new(&session.config, Arena::exact(budget), None);
        let probe = |cx: &mut Context, frames: usize| {
            cx.variables.clone_from(&plan.variables);
            let silence = cx.arena.zeros(input.form.dtype, &input.form.shape_of(frames))?;
            Probe::run(cx, &plan.graph, silence, &fed)
        };
        let (probe, rules) = study(&mut cx, &plan.graph, &input, pulse, probe)?;
        let forms = plan.graph.outputs.iter().zip(&outputs).map(|(&wire, output)| {
            rules
                .form(wire)
                .cloned()
                .ok_or_else(|| error!(Unsupported, "output {:?} does not depend on the signal", output.name))
        });
        let forms = forms.collect::<Result<Vec<Form>>>()?;
        let (stages, field) = stages::cut(&mut session.cx, plan.graph, &probe, &rules, pulse)?;
        let network = Network::new(&session.cx.arena, &input.form, stages, pulse)?;
        let outputs = outputs.into_iter().zip(forms).collect();
        Ok(Self { input, outputs, network, field, pulse: pulse as u64, pulses: 0, _memory: memory })
    }

    /// How many output frames so many pulses give, the ones that precede the first result included.
    fn emitted(&self, pulses: u64) -> u64 {
        pulses * (self.pulse / self.field.stride)
    }
}

/// Finds the rules. If the model takes any length, they must be the same for two, or some layer depends on it.
fn study(
    cx: &mut Context,
    graph: &Graph,
    input: &Input,
    pulse: usize,
    probe: impl Fn(&mut Context, usize) -> Result<Probe>,
) -> Result<(Probe, Rules)> {
    // TensorFlow Lite gives an open first axis the length 1.
    if let Some(length @ 2..) = input.length {
        let probe = probe(cx, length)?;
        return Rules::find(cx, graph, &probe, input.form.axis, false).map(|rules| (probe, rules));
    }
    let mut length = PROBE_LENGTHS.start.next_multiple_of(pulse);
    while let Err(error) = probe(cx, length) {
        length *= 4;
        if error.kind() != ErrorKind::Run || !PROBE_LENGTHS.contains(&length) {
            return Err(error);
        }
    }
    // These are long enough that no time axis is down to one frame, where it could be taken for another axis.
    let probes = [probe(cx, 2 * length)?, probe(cx, 3 * length + pulse)?];
    let [rules, others] = probes.each_ref().map(|probe| Rules::find(cx, graph, probe, input.form.axis, true));
    let (rules, [probe, _]) = (rules?, probes);
    rules.agree_with(&others?, graph)?;
    Ok((probe, rules))
}

impl Runner for Pulsed {
    fn hop(&self) -> u64 {
        self.field.stride
    }

    fn latency(&self) -> u64 {
        (self.network.delay() / self.emitted(1) + 1) * self.pulse
    }

    fn field(&self, result: u64) -> Range<u64> {
        let at = result * self.field.stride;
        at.saturating_add_signed(self.field.first)..at.saturating_add_signed(self.field.last + 1)
    }

    fn results(&self, frames: &Frames, ended: bool) -> u64 {
        if ended {
            self.network.output_frames(frames.count())
        } else {
            self.emitted(frames.count() / self.pulse).saturating_sub(self.network.delay())
        }
    }

    fn next_frame(&self) -> u64 {
        self.pulses * self.pulse
    }

    fn run(&mut self, session: &mut Session, frames: &mut Frames, ended: bool) -> Result<Vec<Vec<Tensor>>> {
        let (cx, start, total) = (&mut session.cx, self.next_frame(), ended.then(|| frames.count()));
        let (results, shape) = (self.results(frames, ended), [self.pulse as usize, frames.width()]);
        let pulse = self.input.encode(&cx.arena, shape[0] * shape[1], frames.read(cx, start..start + self.pulse)?)?;
        let outputs = self.network.run(cx, &pulse.reshape(&shape)?, total)?;
        let outputs = outputs.into_iter().zip(&self.outputs).map(|(frames, (info, form))| {
            let real = decode(cx, info, &form.arrange(&cx.arena, frames)?)?;
            form.flatten(&cx.arena, real)
        });
        let outputs = outputs.collect::<Result<Vec<Tensor>>>()?;

        let (first, delay) = (self.emitted(self.pulses), self.network.delay());
        self.pulses += 1;
        let valid = first.max(delay)..self.emitted(self.pulses).min(delay + results);
        valid.map(|frame| outputs.iter().map(|output| output.row((frame - first) as usize)).collect()).collect()
    }

    fn reset(&mut self) -> Result<()> {
        self.pulses = 0;
        self.network.reset()
    }
}
