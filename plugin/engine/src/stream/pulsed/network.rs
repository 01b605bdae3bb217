//! The stages as a tract model. tract keeps the history between them, as `[frames, width]` tensors, and hands each
//! stage back to our executor to be computed.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use tract_core::ops::array::PadMode;
use tract_pulse::internal::{
    AxesMapping, DatumType, DimLike, EvalOp, IntoArcTensor, IntoTValue, Op, OpPulsifier, OutletId, PulsedFact,
    PulsedModel, PulsedModelExt, PulsedOp, SpecialOps, StaticName, Symbol, SymbolValues, TDim, TValue, TVec, ToDim,
    TractResult, TypedFact, TypedModel, TypedNode, TypedOp, TypedSimplePlan, TypedSimpleState, tvec,
};
use tract_pulse_opl::ops::{Delay, PulsePad};

use super::stages::{Stage, Window};
use crate::budget::Reservation;
use crate::error::{Error, Result, bail};
use crate::executor::Context;
use crate::graph::Value;
use crate::ops::tract::{datum_type, dtype, to_tract};
use crate::stream::form::Form;
use crate::tensor::{Arena, Tensor};

const TIME: usize = 0;

pub(super) struct Network {
    stages: Vec<Stage>,
    state: TypedSimpleState,
    /// The signal's length, which is unknown until it ends.
    length: Symbol,
    /// The length of each stage's outputs, in terms of that.
    lengths: Vec<TDim>,
    delay: u64,
    _buffers: Reservation,
}

impl Network {
    pub fn new(arena: &Arena, signal: &Form, stages: Vec<Stage>, pulse: usize) -> Result<Self> {
        static REGISTERED: LazyLock<Result<()>> = LazyLock::new(|| Ok(OpPulsifier::register::<StageOp>(add_history)?));
        REGISTERED.clone()?;

        let mut model = TypedModel::default();
        let length = model.symbols.sym("T");
        let source = model.add_source(
            "signal",
            TypedFact::dt_shape(datum_type(signal.dtype)?, [length.to_dim(), signal.width().to_dim()]),
        )?;
        let (mut outlets, mut lengths) = (Vec::<TVec<OutletId>>::new(), Vec::new());
        for (index, stage) in stages.iter().enumerate() {
            let sources = stage.sources.iter().map(|port| outlets[port.stage][port.output]);
            let inputs: TVec<OutletId> = if index == 0 { tvec![source] } else { sources.collect() };
            let op = StageOp {
                index,
                window: stage.window,
                filler: stage.filler.as_ref().map(to_tract).transpose()?.map(IntoArcTensor::into_arc_tensor),
                outputs: stage
                    .outputs
                    .iter()
                    .map(|form| Ok((datum_type(form.dtype)?, form.width())))
                    .collect::<Result<_>>()?,
            };
            lengths.push(op.length(&model.outlet_fact(inputs[0])?.shape[TIME]));
            outlets.push(model.wire_node(format!("stage {index}"), op, &inputs)?);
        }
        let outputs = outlets.pop().unwrap_or_default();
        model.select_output_outlets(&outputs)?;

        let pulsed = PulsedModel::new(&model, length.clone(), &pulse.to_dim())?;
        let delay = pulsed.output_fact(0)?.stream.as_ref().map_or(0, |stream| stream.delay as u64);
        let model = pulsed.into_typed()?;
        let buffers = arena.reserve(buffer_bytes(&model))?;
        Ok(Self { stages, state: TypedSimplePlan::new(model)?.spawn()?, length, lengths, delay, _buffers: buffers })
    }

    /// The output frames that come before the first true one.
    pub fn delay(&self) -> u64 {
        self.delay
    }

    /// The output frames of a whole signal: none, if it is too short for any layer.
    pub fn output_frames(&self, frames: u64) -> u64 {
        let known = SymbolValues::default().with(&self.length, frames as i64);
        let mut lengths = self.lengths.iter().map(|length| length.eval_to_i64(&known).unwrap_or(0));
        lengths.try_fold(0, |_, length| (length > 0).then_some(length as u64)).unwrap_or(0)
    }

    /// Takes one pulse. Once the signal's `total` of frames is known, each stage pads its end.
    pub fn run(&mut self, cx: &mut Context, pulse: &Tensor, total: Option<u64>) -> Result<Vec<Tensor>> {
        if let Some(total) = total {
            self.state.turn_state.resolved_symbols.set(&self.length, total as i64);
        }
        let outputs =
            self.state.run_plan_with_eval(tvec![to_tract(pulse)?.into_tvalue()], |context, state, node, inputs| {
                match node.op_as::<StageOp>() {
                    Some(op) => Ok(run_stage(cx, &self.stages[op.index], inputs)?),
                    None => tract_core::plan::eval(context, state, node, inputs),
                }
            });
        let outputs =
            outputs.map_err(|error| error.downcast_ref::<Error>().cloned().unwrap_or_else(|| error.into()))?;
        outputs.iter().map(|output| from_tract(&cx.arena, output)).collect()
    }

    pub fn reset(&mut self) -> Result<()> {
        self.state = self.state.plan().spawn()?;
        Ok(())
    }
}

/// What tract allocates, which has no budget of its own: the delay buffers, and a pulse on every wire.
fn buffer_bytes(model: &TypedModel) -> usize {
    let bytes = |datum_type: DatumType, shape: &[TDim]| {
        shape.iter().fold(datum_type.size_of(), |bytes, len| bytes.saturating_mul(len.to_usize().unwrap_or(usize::MAX)))
    };
    let of_node = |node: &TypedNode| {
        let history = node.op_as::<Delay>().map(|delay| bytes(node.outputs[0].fact.datum_type, &delay.buffer_shape));
        node.outputs
            .iter()
            .map(|output| bytes(output.fact.datum_type, &output.fact.shape))
            .chain(history)
            .fold(0, usize::saturating_add)
    };
    model.nodes().iter().map(of_node).fold(0, usize::saturating_add)
}

fn run_stage(cx: &mut Context, stage: &Stage, inputs: TVec<TValue>) -> Result<TVec<TValue>> {
    if stage.graph.nodes.is_empty() && stage.graph.outputs == stage.graph.inputs {
        return Ok(inputs);
    }
    let arrange =
        |(frames, form): (&TValue, &Form)| Ok(form.arrange(&cx.arena, from_tract(&cx.arena, frames)?)?.into());
    let inputs = inputs.iter().zip(&stage.inputs).map(arrange).collect::<Result<TVec<Value>>>()?;
    let outputs = cx.run(&stage.graph, inputs)?;
    let flatten = |(value, form): (Value, &Form)| {
        let Value::Tensor(tensor) = value else { bail!("a layer gave {value:?}, not a tensor") };
        Ok(to_tract(&form.flatten(&cx.arena, tensor)?)?.into_tvalue())
    };
    outputs.into_iter().zip(&stage.outputs).map(flatten).collect()
}

fn from_tract(arena: &Arena, tensor: &TValue) -> Result<Tensor> {
    arena.copy(dtype(tensor.datum_type())?, tensor.shape(), tensor.as_bytes())
}

/// A stage, as tract sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct StageOp {
    index: usize,
    window: Window,
    filler: Option<Arc<tract_core::prelude::Tensor>>,
    /// The type and width of each.
    outputs: Vec<(DatumType, usize)>,
}

impl StageOp {
    fn length(&self, input: &TDim) -> TDim {
        let Window { reach, stride, padding: [before, after] } = self.window;
        (input.clone() + (before + after) - (reach - 1)).div_ceil(stride as u64)
    }
}

impl Op for StageOp {
    fn name(&self) -> StaticName {
        "Stage".into()
    }

    fn as_typed(&self) -> Option<&dyn TypedOp> {
        Some(self)
    }
}

impl EvalOp for StageOp {
    fn eval_out_of_plan(&self, _: TVec<TValue>) -> TractResult<Option<TVec<TValue>>> {
        Ok(None)
    }
}

impl TypedOp for StageOp {
    tract_core::as_op!();

    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let length = self.length(&inputs[0].shape[TIME]);
        Ok(self
            .outputs
            .iter()
            .map(|&(datum_type, width)| TypedFact::dt_shape(datum_type, [length.clone(), width.to_dim()]))
            .collect())
    }

    /// This is how `tract-pulse` knows that a stage without a window only needs its inputs to be in step.
    fn axes_mapping(&self, inputs: &[&TypedFact], outputs: &[&TypedFact]) -> TractResult<AxesMapping> {
        AxesMapping::natural(inputs, outputs)
    }
}

impl PulsedOp for StageOp {
    tract_core::as_op!();

    fn to_typed(&self) -> Box<dyn TypedOp> {
        Box::new(self.clone())
    }

    fn pulsed_output_facts(&self, inputs: &[&PulsedFact]) -> TractResult<TVec<PulsedFact>> {
        let mut stream = inputs[0].stream.clone();
        if let Some(stream) = &mut stream {
            (stream.dim, stream.delay) = (self.length(&stream.dim), stream.delay / self.window.stride);
        }
        let facts = self.output_facts(&[&inputs[0].to_pulse_fact()])?.into_iter();
        Ok(facts
            .map(|fact| PulsedFact { datum_type: fact.datum_type, shape: fact.shape, stream: stream.clone() })
            .collect())
    }
}

/// Puts a delay buffer in front of a stage that has a window, and padding for the signal's two ends.
fn add_history(
    _: &TypedModel,
    node: &TypedNode,
    pulsed: &mut PulsedModel,
    outlets: &HashMap<OutletId, OutletId>,
    _: &Symbol,
    _: &TDim,
) -> TractResult<Option<TVec<OutletId>>> {
    let Some(op) = node.op_as::<StageOp>().filter(|op| op.window != Window::ONE_FRAME) else { return Ok(None) };
    let Window { reach, stride, padding: [before, after] } = op.window;
    let mut wire = tvec![outlets[&node.inputs[0]]];
    let input = pulsed.outlet_fact(wire[0])?.clone();
    let Some(stream) = &input.stream else { return Ok(None) };

    // Each pulse starts with the end of the last. The signal is then held back until the padding fits in front of
    // it, and that starts on a stride.
    let overlap = reach.saturating_sub(stride);
    let start = before + (stream.delay + overlap).saturating_sub(before).next_multiple_of(stride);
    if start > stream.delay {
        let delay = Delay::new_typed(&input.to_pulse_fact(), TIME, start - stream.delay - overlap, overlap);
        wire = pulsed.wire_node(format!("{} history", node.name), delay, &wire)?;
    }
    if let Some(filler) = op.filler.clone().filter(|_| before + after > 0) {
        let (after, end_input, mode) = (after.to_dim(), stream.dim.clone() + start, PadMode::Constant(filler));
        let pad = PulsePad { axis: TIME, before, after, begin_input: start, end_input, mode, overlap };
        wire = pulsed.wire_node(format!("{} padding", node.name), pad, &wire)?;
    }
    let unpadded = StageOp { window: Window { padding: [0; 2], ..op.window }, ..op.clone() };
    pulsed.wire_node(&node.name, unpadded, &wire).map(Some)
}
