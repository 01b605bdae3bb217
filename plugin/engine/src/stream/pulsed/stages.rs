//! Cuts a graph into stages. A stage needs history only at its start, and can then run on any run of frames.

use std::collections::HashMap;
use std::sync::Arc;

use super::probe::Probe;
use super::rules::{Margins, Rule, Rules, refusal};
use crate::budget::Hold;
use crate::error::{Result, ensure, error};
use crate::executor::Context;
use crate::graph::{Builder, Graph, Node, Wire};
use crate::ops::{self, Binary, Conv, Numerics, Padding, Pool, Sliding};
use crate::plan;
use crate::stream::form::Form;
use crate::tensor::{DType, Element, Tensor, with_type};

/// tract takes quadratic time to wire a model.
const MAX_STAGES: usize = 2048;
const MAX_PORTS: usize = 4 * MAX_STAGES;
const MAX_REACH: usize = 1 << 24;

/// The frames at a stage's start that one frame at its end comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Window {
    pub reach: usize,
    pub stride: usize,
    /// Frames of filler before the signal's start and after its end.
    pub padding: [usize; 2],
}

impl Window {
    pub const ONE_FRAME: Self = Self { reach: 1, stride: 1, padding: [0; 2] };
}

/// Frame `n` of a stage comes from the signal's frames `n * stride + first` to `n * stride + last`.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub stride: u64,
    pub first: i64,
    pub last: i64,
}

/// An output of a stage.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Port {
    pub stage: usize,
    pub output: usize,
}

/// The first stage takes the signal, and the last gives the model's outputs.
pub(super) struct Stage {
    pub graph: Graph,
    weights: Vec<Hold>,
    pub window: Window,
    pub filler: Option<Tensor>,
    pub sources: Vec<Port>,
    pub inputs: Vec<Form>,
    pub outputs: Vec<Form>,
}

/// Where a wire of the whole graph is now.
#[derive(Clone)]
struct Place {
    stage: usize,
    wire: Wire,
    form: Form,
    /// Whether its stage has only padded and reshaped so far, for this wire's one reader. A filter can then join that
    /// stage, and a causal one costs no delay: its padding stands in for the history that it lacks at first.
    is_bare: bool,
}

struct Cutter<'a> {
    probe: &'a Probe,
    pulse: u64,
    stages: Vec<(Stage, Builder, Field)>,
    places: HashMap<Wire, Place>,
    /// How many signals pass from one stage to another.
    ports: usize,
}

/// Also returns the field of the outputs.
pub(super) fn cut(
    cx: &mut Context,
    graph: Graph,
    probe: &Probe,
    rules: &Rules,
    pulse: usize,
) -> Result<(Vec<Stage>, Field)> {
    let mut cutter = Cutter { probe, pulse: pulse as u64, stages: Vec::new(), places: HashMap::new(), ports: 0 };
    let stage = cutter.open(Field { stride: 1, first: 0, last: 0 })?;
    let signal = cutter.input(stage, rules.inner_form(graph.inputs[0])?);
    cutter.places.insert(graph.inputs[0], signal);

    // A node that only measures a wire is left behind, and does not count as a reader.
    let mut uses = vec![0; graph.constants.len()];
    let kept = graph.nodes.iter().zip(&rules.nodes).filter(|(_, rule)| **rule != Rule::Constant);
    kept.flat_map(|(node, _)| &node.inputs).chain(&graph.outputs).for_each(|wire| uses[wire.0] += 1);
    for (mut node, rule) in graph.nodes.into_iter().zip(&rules.nodes).filter(|(_, rule)| **rule != Rule::Constant) {
        cx.check_deadline()?;
        let forms = node.outputs.iter().map(|&wire| rules.inner_form(wire).cloned()).collect::<Result<Vec<Form>>>()?;
        let places = cutter.add(&mut node, rule, &forms).map_err(|why| refusal(&node, why))?;
        for (&wire, place) in node.outputs.iter().zip(places) {
            cutter.places.insert(wire, Place { is_bare: place.is_bare && uses[wire.0] == 1, ..place });
        }
    }

    let lengths = graph.outputs.iter().map(|&wire| Ok(probe.shape(wire)?[rules.inner_form(wire)?.axis]));
    let lengths = lengths.collect::<Result<Vec<usize>>>()?;
    ensure!(
        lengths.iter().all(|&len| len == lengths[0]),
        Unsupported,
        "the outputs differ in length, so they cannot be pulsed together"
    );
    let outputs = graph.outputs.iter().map(|&wire| cutter.place(wire)).collect::<Result<Vec<Place>>>()?;
    let outputs = cutter.start(&outputs)?;
    outputs.iter().for_each(|place| cutter.publish(place));

    let field = cutter.stages[outputs[0].stage].2;
    let compiled = cutter.stages.into_iter().map(|(mut stage, builder, _)| {
        stage.graph = builder.graph;
        stage.weights = plan::compile_alone(cx, &mut stage.graph)?;
        Ok(stage)
    });
    Ok((compiled.collect::<Result<_>>()?, field))
}

impl Cutter<'_> {
    /// Moves a node into a stage, and returns the places of its outputs.
    fn add(&mut self, node: &mut Node, rule: &Rule, forms: &[Form]) -> Result<Vec<Place>> {
        let signals = node.inputs.iter().filter(|&&wire| self.probe.is_signal(wire)).map(|&wire| self.place(wire));
        let signals = signals.collect::<Result<Vec<Place>>>()?;
        let x = signals.first().ok_or_else(|| error!("it has no input"))?;
        self.stages[x.stage].1.origin = node.origin.clone();
        Ok(match rule {
            Rule::Constant | Rule::EachFrame if signals.iter().all(|signal| signal.stage == x.stage) => {
                self.adopt(node, &signals, forms)?
            }
            Rule::Constant | Rule::EachFrame => {
                self.start(&signals).and_then(|joined| self.adopt(node, &joined, forms))?
            }
            Rule::View => vec![self.view(x.clone(), &forms[0])],
            Rule::Resize { margins, value } => {
                let value = self.probe.optional(*value)?.cloned().unwrap_or(Tensor::zero(x.form.dtype));
                let resized = self.resize(x.clone(), margins, value)?;
                vec![self.view(resized, &forms[0])]
            }
            &Rule::Slide { along, taps, sliding } => {
                vec![self.slide(node, x.clone(), along, taps, sliding, &forms[0])?]
            }
        })
    }

    fn slide(
        &mut self,
        node: &mut Node,
        x: Place,
        along: usize,
        taps: usize,
        mut sliding: Sliding,
        form: &Form,
    ) -> Result<Place> {
        let padding = if let Padding::Explicit(margins) = &mut sliding.padding {
            std::mem::take(&mut margins[along])
        } else {
            [0; 2]
        };
        let window = Window {
            reach: (taps - 1).saturating_mul(sliding.dilation[along]) + 1,
            stride: sliding.stride[along],
            padding,
        };
        let mut filler = 0.0;
        if let Some(conv) = node.op::<Conv>().cloned() {
            node.op = Arc::new(Conv { sliding, ..conv.clone() });
            if let Numerics::Quantized(quantized) = &conv.numerics {
                filler = quantized.input.zero_point.into();
            }
        } else if let Some(pool) = node.op::<Pool>().map(|&pool| Pool { sliding, ..pool }) {
            node.op = Arc::new(pool);
            if !pool.average {
                filler = f64::NEG_INFINITY;
            } else if padding != [0; 2] {
                return self.padded_average(pool, x, window, form);
            }
        }
        let filler = with_type!(x.form.dtype, T => Tensor::scalar(T::from_f64(filler)));
        let x = self.with_window(x, window, filler)?;
        Ok(self.adopt(node, &[x], std::slice::from_ref(form))?.remove(0))
    }

    /// An average leaves its padding out. Averaging a channel of ones as well gives the share that was not padding.
    fn padded_average(&mut self, pool: Pool, x: Place, window: Window, form: &Form) -> Result<Place> {
        ensure!(x.form.dtype == DType::F32, "it averages {} values over padding", x.form.dtype);
        let channels = x.form.shape[3] as i64;
        let with_ones =
            self.resize(x, &[[0; 2], [0; 2], [0; 2], [0, 1]].into_iter().collect(), Tensor::scalar(1f32))?;
        let Place { stage, wire, .. } =
            self.with_window(Place { is_bare: false, ..with_ones }, window, Tensor::scalar(0f32))?;
        let builder = &mut self.stages[stage].1;
        let means = builder.add(Pool::new(true, pool.size, pool.sliding), &[wire]);
        let (values, share) = (
            builder.slice(means, &[0; 4], &[-1, -1, -1, channels]),
            builder.slice(means, &[0, 0, 0, channels], &[-1; 4]),
        );
        let wire = builder.add(ops::Arithmetic { op: Binary::Div, clamp: Some(pool.clamp) }, &[values, share]);
        Ok(Place { stage, wire, form: form.clone(), is_bare: false })
    }

    /// Padding along time becomes the stage's own, and cropping needs as much history as it takes away.
    fn resize(&mut self, x: Place, margins: &Margins, value: Tensor) -> Result<Place> {
        let (time, mut added) =
            (x.form.axis, margins.iter().map(|pair| pair.map(|len| len.max(0))).collect::<Margins>());
        let cut: Margins = margins.iter().map(|pair| pair.map(|len| (-len).max(0))).collect();
        let padding = std::mem::take(&mut added[time]).map(|len| len as usize);
        let window = Window { reach: 1 + (cut[time][0] + cut[time][1]) as usize, stride: 1, padding };
        let mut x = self.with_window(x, window, value.clone().reshape(&[])?)?;

        let builder = &mut self.stages[x.stage].1;
        if added.as_flattened().iter().any(|&len| len > 0) {
            let inputs = [x.wire, builder.integers(added.as_flattened()), builder.constant(value)];
            x.wire = builder.add(ops::Pad::Constant, &inputs);
        }
        if cut.as_flattened().iter().any(|&len| len > 0) {
            let end_mask = cut.iter().rev().fold(0, |mask, [_, after]| mask << 1 | i64::from(*after == 0));
            let (begin, end): (Vec<i64>, Vec<i64>) = cut.iter().map(|[before, after]| (*before, -after)).unzip();
            let inputs =
                [x.wire, builder.integers(&begin), builder.integers(&end), builder.integers(&vec![1; cut.len()])];
            x.wire = builder.add(ops::StridedSlice { end_mask, ..Default::default() }, &inputs);
        }
        for (axis, len) in x.form.shape.iter_mut().enumerate().filter(|&(axis, _)| axis != time) {
            *len = len.saturating_add_signed((margins[axis][0] + margins[axis][1]) as isize);
        }
        Ok(x)
    }

    fn view(&mut self, x: Place, form: &Form) -> Place {
        if x.form == *form {
            return x;
        }
        let shape: Vec<i64> =
            form.shape.iter().enumerate().map(|(axis, &len)| if axis == form.axis { -1 } else { len as i64 }).collect();
        Place { wire: self.stages[x.stage].1.reshape(x.wire, &shape), form: form.clone(), ..x }
    }

    /// Adds the node itself to the stage of `signals`, which are those of its inputs that carry the signal.
    fn adopt(&mut self, node: &mut Node, signals: &[Place], forms: &[Form]) -> Result<Vec<Place>> {
        let (stage, mut signals) = (signals[0].stage, signals.iter().peekable());
        let builder = &mut self.stages[stage].1;
        let mut input = |&wire: &Wire| match signals.next_if(|_| self.probe.is_signal(wire)) {
            Some(place) => Ok(place.wire),
            None => Ok(self.probe.optional(wire)?.map_or(Wire::ABSENT, |value| builder.constant(value.clone()))),
        };
        let inputs = node.inputs.iter().map(&mut input).collect::<Result<Vec<Wire>>>()?;
        builder.origin = node.origin.clone();
        let outputs = builder.add_shared(node.op.clone(), &inputs, forms.len());
        Ok(outputs
            .into_iter()
            .zip(forms)
            .map(|(wire, form)| Place { stage, wire, form: form.clone(), is_bare: false })
            .collect())
    }

    /// The place of `x` in a stage that has this window.
    fn with_window(&mut self, x: Place, window: Window, filler: Tensor) -> Result<Place> {
        if window == Window::ONE_FRAME {
            return Ok(x);
        }
        ensure!(
            window.reach.max(window.padding[0]).max(window.padding[1]) <= MAX_REACH,
            "it spans over {MAX_REACH} frames"
        );
        let is_padded = window.padding != [0; 2];
        let x = if x.is_bare && !is_padded { x } else { self.start(&[x])?.remove(0) };
        let (stage, _, field) = &mut self.stages[x.stage];
        stage.window = Window { padding: if is_padded { window.padding } else { stage.window.padding }, ..window };
        stage.filler.get_or_insert(filler);
        let (before, step) = (window.padding[0] as i64, field.stride as i64);
        *field = Field {
            stride: field.stride.saturating_mul(window.stride as u64),
            first: field.first.saturating_sub(before.saturating_mul(step)),
            last: field.last.saturating_add((window.reach as i64 - 1 - before).saturating_mul(step)),
        };
        let (pulse, stride) = (self.pulse, field.stride);
        ensure!(
            pulse.is_multiple_of(stride),
            "it takes a step every {stride} frames, and the pulse of {pulse} is no multiple of that"
        );
        Ok(Place { is_bare: (window.reach, window.stride) == (1, 1), ..x })
    }

    /// Opens a stage that takes these places as its inputs, and returns their places in it.
    fn start(&mut self, from: &[Place]) -> Result<Vec<Place>> {
        self.ports += from.len();
        ensure!(self.ports <= MAX_PORTS, Limit, "over {MAX_PORTS} signals pass between layers that need history");
        let fields: Vec<Field> = from.iter().map(|place| self.stages[place.stage].2).collect();
        ensure!(
            fields.iter().all(|field| field.stride == fields[0].stride),
            Unsupported,
            "signals of different rates meet"
        );
        let widest = |a: Field, b: Field| Field { first: a.first.min(b.first), last: a.last.max(b.last), ..a };
        let stage = self.open(fields.iter().copied().fold(fields[0], widest))?;
        self.stages[stage].1.origin = self.stages[from[0].stage].1.origin.clone();
        let bring = |place: &Place| {
            let port = Port { stage: place.stage, output: self.stages[place.stage].0.outputs.len() };
            self.publish(place);
            self.stages[stage].0.sources.push(port);
            self.input(stage, &place.form)
        };
        Ok(from.iter().map(bring).collect())
    }

    fn open(&mut self, field: Field) -> Result<usize> {
        ensure!(self.stages.len() < MAX_STAGES, Limit, "over {MAX_STAGES} layers need history");
        let (graph, window) = (Graph::default(), Window::ONE_FRAME);
        let stage = Stage {
            graph,
            weights: Vec::new(),
            window,
            filler: None,
            sources: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        };
        self.stages.push((stage, Builder::default(), field));
        Ok(self.stages.len() - 1)
    }

    fn input(&mut self, stage: usize, form: &Form) -> Place {
        self.stages[stage].0.inputs.push(form.clone());
        Place { stage, wire: self.stages[stage].1.input(), form: form.clone(), is_bare: false }
    }

    fn publish(&mut self, place: &Place) {
        let (stage, builder, _) = &mut self.stages[place.stage];
        stage.outputs.push(place.form.clone());
        builder.graph.outputs.push(place.wire);
    }

    fn place(&self, wire: Wire) -> Result<Place> {
        self.places.get(&wire).cloned().ok_or_else(|| error!("it reads a tensor that has no frames"))
    }
}
