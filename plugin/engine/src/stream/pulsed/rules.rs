//! What each node does with time. An error here says why a node cannot be pulsed.

use super::probe::{Dependence, Probe};
use crate::error::{Error, ErrorKind, Result, bail, ensure, error};
use crate::executor::Context;
use crate::graph::{Graph, Node, Wire};
use crate::ops::{self, Conv, Layer, Numerics, Padding, Pool, Sliding, axis, margins};
use crate::stream::form::Form;
use crate::tensor::{Layout, Shape, TVec, tvec};

/// Elements to add before and after each axis, or where negative, to take away.
pub(super) type Margins = TVec<[i64; 2]>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Rule {
    /// The node does not see the signal, so its value from the probe will do.
    Constant,
    /// Each frame of its outputs comes from the same frame of its inputs.
    EachFrame,
    /// It changes the shape and nothing else.
    View,
    /// It pads with the scalar on `value`, or crops.
    Resize { margins: Margins, value: Wire },
    /// A filter of `taps` slides along time, which is its height (0) or its width (1). The padding is explicit.
    Slide { along: usize, taps: usize, sliding: Sliding },
}

/// A wire that carries the signal.
#[derive(Clone, PartialEq)]
struct Track {
    form: Form,
    /// Between space-to-batch and batch-to-space, the graph deals the frames out to this many batches. A stream
    /// leaves them in order, and dilates the filters instead.
    dealt: usize,
}

pub(super) struct Rules {
    /// One for each node.
    pub nodes: Vec<Rule>,
    tracks: Vec<Option<Track>>,
}

impl Rules {
    pub fn find(cx: &Context, graph: &Graph, probe: &Probe, time_axis: usize, length_is_open: bool) -> Result<Self> {
        let mut rules = Self { nodes: Vec::new(), tracks: vec![None; graph.constants.len()] };
        let (dtype, shape) = probe.tensor(graph.inputs[0])?;
        rules.tracks[graph.inputs[0].0] = Some(Track { form: Form::new(dtype, shape, time_axis), dealt: 1 });
        for (index, node) in graph.nodes.iter().enumerate() {
            cx.check_deadline()?;
            let later = &graph.nodes[index + 1..];
            let rule = rules.add(node, later, probe, length_is_open).map_err(|why| refusal(node, why))?;
            rules.nodes.push(rule);
        }
        Ok(rules)
    }

    pub fn form(&self, wire: Wire) -> Option<&Form> {
        self.tracks[wire.0].as_ref().filter(|track| track.dealt == 1).map(|track| &track.form)
    }

    /// Like [`Self::form`], for a wire within the graph.
    pub fn inner_form(&self, wire: Wire) -> Result<&Form> {
        Ok(&self.track(wire)?.form)
    }

    pub fn agree_with(&self, other: &Self, graph: &Graph) -> Result<()> {
        let differs = |&(index, node): &(usize, &Node)| {
            self.nodes[index] != other.nodes[index]
                || node.outputs.iter().any(|wire| self.tracks[wire.0] != other.tracks[wire.0])
        };
        graph.nodes.iter().enumerate().find(differs).map_or(Ok(()), |(_, node)| Err(refusal(node, LENGTH_MATTERS)))
    }

    fn track(&self, wire: Wire) -> Result<&Track> {
        self.tracks[wire.0].as_ref().ok_or_else(|| error!("it takes the signal as a parameter"))
    }

    fn add(&mut self, node: &Node, later: &[Node], probe: &Probe, length_is_open: bool) -> Result<Rule> {
        ensure!(!node.op.has_effects(), "it changes the model's state");
        if !node.outputs.iter().any(|&wire| probe.is_signal(wire)) {
            return Ok(Rule::Constant);
        }
        ensure!(node.guards.is_empty(), "it runs under a condition");
        let signal = node.inputs.iter().copied().find(|&wire| probe.is_signal(wire)).unwrap_or(Wire::ABSENT);
        let Track { form, dealt } = self.track(signal)?;
        let site = Site { rules: self, probe, node, shape: probe.shape(signal)?, time: form.axis, dealt: *dealt };
        let (rule, axis, dealt) = site.rule(later)?;
        if length_is_open && matches!(rule, Rule::EachFrame | Rule::Slide { .. }) {
            ensure!(node.inputs.iter().all(|&wire| probe.dependence(wire) != Dependence::Length), "{LENGTH_MATTERS}");
        }
        for &wire in &node.outputs {
            let (dtype, shape) = probe.tensor(wire)?;
            let mut form = Form::new(dtype, shape, axis);
            ensure!(form.shape[0].is_multiple_of(dealt), "it mixes the batches of a dilated convolution");
            form.shape[0] /= dealt;
            self.tracks[wire.0] = Some(Track { form, dealt });
        }
        Ok(rule)
    }
}

const LENGTH_MATTERS: &str = "what it does depends on the signal's length";
const MIXES_FRAMES: &str = "it works across the whole of time";

pub(super) fn refusal(node: &Node, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{} cannot be pulsed: {why}", node.origin))
}

/// A node, and the first of its inputs that carries the signal.
struct Site<'a> {
    rules: &'a Rules,
    probe: &'a Probe,
    node: &'a Node,
    shape: &'a [usize],
    time: usize,
    dealt: usize,
}

impl Site<'_> {
    /// The rule, and the time axis and dealing of the outputs.
    fn rule(&self, later: &[Node]) -> Result<(Rule, usize, usize)> {
        let Self { node, time, dealt, .. } = *self;
        if let Some(axis) = self.each_frame()? {
            return Ok((Rule::EachFrame, axis, dealt));
        }
        // Every other operator takes the signal first, and nothing but parameters after it.
        node.inputs[1..].iter().try_for_each(|&wire| self.probe.optional(wire).map(drop))?;
        Ok(if self.is::<ops::Reshape>() || self.is::<ops::ExpandDims>() || self.is::<ops::Squeeze>() {
            (Rule::View, self.reshaped(self.shape)?, dealt)
        } else if let Some(slide) = self.slide()? {
            (slide, time, dealt)
        } else if is_join(node) {
            // The matching split has taken these crops from its padding.
            ensure!(self.is::<ops::PadSpatial>() || self.blocks()? == dealt, "it undoes no space-to-batch");
            (Rule::View, time, 1)
        } else if self.is::<ops::SpaceToBatch>() || self.is::<ops::PadSpatial>() {
            self.split(later)?
        } else {
            ensure!(dealt == 1, "it stands inside a dilated convolution");
            self.resize()?
        })
    }

    fn is<T: ops::Op>(&self) -> bool {
        self.node.op::<T>().is_some()
    }

    fn parameter(&self, index: usize) -> Result<TVec<i64>> {
        self.probe.value(self.node.input(index))?.list()
    }

    fn output_shape(&self) -> Result<&[usize]> {
        self.probe.shape(self.node.outputs[0])
    }

    /// The outputs' time axis, if this is an operator that treats each frame alone.
    fn each_frame(&self) -> Result<Option<usize>> {
        let (node, time, rank) = (self.node, self.time, self.shape.len());
        let apart_from = |axes: &[i64]| {
            ensure!(!ops::axis_mask(axes, rank)?[time], "{MIXES_FRAMES}");
            Ok(time)
        };
        let quantization = node.op().map(|ops::Quantize(to, _)| to).or(node.op().map(|ops::Dequantize(from)| from));
        let keeps_axes =
            node.op().map(|op: &ops::Reduce| op.keep_axes).or(node.op().map(|op: &ops::MeanOfBytes| op.keep_axes));
        let layer = node.op::<Conv>().map(|conv| conv.layer);
        let is_filter = self.is::<Pool>() || matches!(layer, Some(Layer::Image { .. } | Layer::Depthwise));

        if self.is::<ops::Arithmetic>() || self.is::<ops::QuantizedArithmetic>() {
            return self.aligned(&node.inputs, true).map(Some);
        } else if self.is::<ops::Concat>() {
            apart_from(&self.parameter(0)?)?;
            return self.aligned(&node.inputs[1..], false).map(Some);
        }
        let axis = if self.is::<ops::Unary>()
            || self.is::<ops::Cast>()
            || self.is::<ops::Truncate>()
            || self.is::<ops::Lookup>()
        {
            time
        } else if let Some(quantization) = quantization {
            if quantization.uniform().is_some() { time } else { apart_from(&[quantization.axis as i64])? }
        } else if self.is::<ops::Softmax>()
            || self.is::<ops::LocalResponse>()
            || self.is::<ops::RoundRows>()
            || self.is::<ops::FakeQuantize>()
        {
            apart_from(&[-1])?
        } else if let Some(product) = node.op::<ops::MatMul>() {
            ensure!(!product.transpose_a && self.probe.shape(node.input(1))?.len() == 2, "it is no plain dense layer");
            apart_from(&[-1])?
        } else if let Some(Layer::Dense { .. }) = layer {
            apart_from(&[-1])?;
            self.reshaped(self.shape)?
        } else if is_filter && time == 0 {
            time
        } else if let Some(keeps_axes) = keeps_axes {
            let axes = self.parameter(1)?;
            let before = ops::axis_mask(&axes, rank)?[..time].iter().filter(|&&reduced| reduced && !keeps_axes).count();
            apart_from(&axes)? - before
        } else if self.is::<ops::Split>() {
            apart_from(&self.parameter(1)?)?
        } else if self.is::<ops::Transpose>() {
            self.parameter(1)?.iter().position(|&from| axis(from, rank).is_ok_and(|from| from == time)).unwrap_or(time)
        } else {
            return Ok(None);
        };
        node.inputs[1..].iter().try_for_each(|&wire| self.probe.optional(wire).map(drop))?;
        Ok(Some(axis))
    }

    /// The time axis of operands that broadcast together, which must all agree on it.
    fn aligned(&self, operands: &[Wire], allows_constants: bool) -> Result<usize> {
        let from_end = self.shape.len() - self.time;
        for &wire in operands {
            let shape = self.probe.shape(wire)?;
            let at = shape.len().checked_sub(from_end);
            if let Some(Track { form, dealt }) = &self.rules.tracks[wire.0] {
                let agrees = Some(form.axis) == at && *dealt == self.dealt && shape[form.axis] == self.shape[self.time];
                ensure!(agrees, "its inputs differ in their time axes");
            } else {
                ensure!(
                    allows_constants && at.is_none_or(|at| shape[at] == 1),
                    "one of its constants varies with time"
                );
            }
        }
        Ok(self.output_shape()?.len() - from_end)
    }

    /// The axis of the output that has as many elements before it and along it as time has in `shape`.
    fn reshaped(&self, shape: &[usize]) -> Result<usize> {
        let (output, up_to) = (self.output_shape()?, |shape: &[usize], axis| shape[..axis].iter().product::<usize>());
        let same = |&axis: &usize| output[axis] == shape[self.time] && up_to(output, axis) == up_to(shape, self.time);
        (0..output.len()).find(same).ok_or_else(|| error!("it merges time with another axis"))
    }

    fn slide(&self) -> Result<Option<Rule>> {
        let (size, sliding) = match (self.node.op::<Conv>(), self.node.op::<Pool>()) {
            (Some(conv), _) if conv.layer != Layer::Transposed => {
                ensure!(
                    matches!(conv.numerics, Numerics::Float | Numerics::Quantized(_)),
                    "it quantises over the range of the whole signal"
                );
                (conv.filter(self.probe.value(self.node.input(Conv::WEIGHTS))?, 1)?.size, conv.sliding)
            }
            (_, Some(pool)) => (pool.size, pool.sliding),
            _ => return Ok(None),
        };
        let (&[_, height, width, _], along @ (0 | 1)) = (self.shape, self.time - 1) else { bail!("{MIXES_FRAMES}") };
        let (_, before) = sliding.place([height, width], size)?;
        // However long the signal is, this much padding after it gives one result for each stride begun.
        let same = [0, 1].map(|axis| [before[axis], (size[axis] - 1) * sliding.dilation[axis] - before[axis]]);
        let mut sliding = if sliding.padding == Padding::Same {
            Sliding { padding: Padding::Explicit(same), ..sliding }
        } else {
            sliding
        };
        if self.dealt > 1 {
            let is_plain = self.is::<Conv>() && sliding.stride[along] == 1 && sliding.padding == Padding::VALID;
            ensure!(is_plain, "it stands inside a dilated convolution");
            sliding.dilation[along] *= self.dealt;
        }
        Ok(Some(Rule::Slide { along, taps: size[along], sliding }))
    }

    /// The number of batches that space-to-batch deals time out to.
    fn blocks(&self) -> Result<usize> {
        let sides = self.probe.value(self.node.input(1))?.to_shape()?;
        let along_time = self.time.checked_sub(1).and_then(|axis| sides.get(axis)).copied();
        along_time
            .filter(|&side| side == sides.iter().product::<usize>())
            .ok_or_else(|| error!("it dilates another axis than time"))
    }

    /// The start of a dilated convolution. TensorFlow pads the signal to a multiple of the dilation and crops the
    /// result again, so only the difference is the same for every length.
    fn split(&self, later: &[Node]) -> Result<(Rule, usize, usize)> {
        ensure!(self.dealt == 1, "it stands inside a dilated convolution");
        let (paddings, crops, value, dealt) = if self.is::<ops::SpaceToBatch>() {
            (self.node.input(2), Wire::ABSENT, self.node.input(3), self.blocks()?)
        } else {
            (self.node.input(1), self.node.input(2), Wire::ABSENT, 1)
        };
        let crops = if crops == Wire::ABSENT { self.matching_join(later)?.input(2) } else { crops };
        let mut net = TVec::from_elem([0; 2], self.shape.len());
        for (wire, sign) in [(paddings, 1), (crops, -1)] {
            for (net, margin) in net[1..].iter_mut().zip(margins(self.probe.value(wire)?)?) {
                *net = [0, 1].map(|side| net[side] + sign * margin[side] as i64);
            }
        }
        Ok((Rule::Resize { margins: net, value }, self.time, dealt))
    }

    fn matching_join<'a>(&self, later: &'a [Node]) -> Result<&'a Node> {
        let mut wire = self.node.outputs[0];
        for node in later {
            match node.outputs[..] {
                _ if !node.inputs.contains(&wire) => {}
                _ if is_join(node) => return Ok(node),
                [output] if self.probe.is_signal(output) => wire = output,
                _ => {}
            }
        }
        bail!("no batch-to-space follows it")
    }

    fn resize(&self) -> Result<(Rule, usize, usize)> {
        let (node, shape) = (self.node, self.shape);
        if let Some(pad) = node.op::<ops::Pad>() {
            ensure!(*pad == ops::Pad::Constant, "it pads with a mirror image");
            let margins =
                margins(self.probe.value(node.input(1))?)?.iter().map(|pair| pair.map(|len| len as i64)).collect();
            return Ok((Rule::Resize { margins, value: node.input(2) }, self.time, 1));
        }
        let dense = Layout::dense(shape);
        let (starts, kept): (Shape, Shape) = if let Some(slice) = node.op::<ops::StridedSlice>() {
            let [begin, end, strides] = [1, 2, 3].map(|index| self.probe.value(node.input(index)));
            let (view, _) = slice.select(shape, [begin?, end?, strides?])?;
            ensure!(
                (0..shape.len()).all(|at| view.shape[at] == 1 || view.strides[at] == dense.strides[at]),
                "it skips elements"
            );
            ((0..shape.len()).map(|at| (view.offset / dense.strides[at]) as usize % shape[at]).collect(), view.shape)
        } else if self.is::<ops::Slice>() {
            (self.probe.value(node.input(1))?.to_shape()?, self.output_shape()?.into())
        } else {
            bail!("this operator has no pulsed form");
        };
        let mut margins: Margins = tvec![];
        margins.extend(
            (0..shape.len()).map(|at| [starts[at], shape[at] - starts[at] - kept[at]].map(|len| -(len as i64))),
        );
        Ok((Rule::Resize { margins, value: Wire::ABSENT }, self.reshaped(&kept)?, 1))
    }
}

/// Whether a node ends a dilated convolution.
fn is_join(node: &Node) -> bool {
    node.op::<ops::BatchToSpace>().is_some() || node.op::<ops::PadSpatial>().is_some() && node.input(1) == Wire::ABSENT
}
