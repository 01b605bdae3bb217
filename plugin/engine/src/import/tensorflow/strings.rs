//! The operators that take a string from a model's input to an image decoder.

use super::attributes::{Attributes, STRING};
use super::control::{constant_input, strings};
use super::operator::{Operator, Wires};
use super::proto::NodeDef;
use super::scope::Flow;
use crate::error::{Result, bail, ensure};
use crate::graph::Wire;
use crate::ops::{Binary, Cast, DecodeImage, Gather, NumberStrings};
use crate::tensor::{DType, size, tvec};

/// These give some of the elements of their first input, and never look at them.
const MOVERS: [&str; 11] = [
    "EnsureShape",
    "ExpandDims",
    "Gather",
    "GatherNd",
    "GatherV2",
    "Reshape",
    "Slice",
    "Squeeze",
    "StridedSlice",
    "Tile",
    "Unpack",
];
const MEASURES: [&str; 3] = ["Rank", "Shape", "Size"];
/// For these a string is an item like any other.
const COLLECTORS: [&str; 2] = ["TensorArrayScatterV3", "TensorArrayWriteV3"];

pub(super) fn takes_strings(node: &NodeDef) -> bool {
    node.type_code("T").or(node.type_code("Tparams")) == Some(STRING)
}

/// Imports a node whose type is string, given how it is imported for numbers.
pub(super) fn on_strings(op: &mut Operator, import: fn(&mut Operator) -> Wires) -> Wires {
    let name = op.node.op.as_str();
    if COLLECTORS.contains(&name) {
        return import(op);
    }
    ensure!(MOVERS.contains(&name) || MEASURES.contains(&name), Unsupported, "string tensors");
    let x = first_input(op)?;
    let parts = op.add_many(NumberStrings, &[x], 2);
    op.inputs[0] = Flow::new(parts[0], &op.guards);
    let (results, first_axis) = (import(op)?, op.integer(0));
    if MEASURES.contains(&name) {
        return Ok(results);
    }
    Ok(results.into_iter().map(|picks| op.add(Gather { batch_axes: 0 }, &[parts[1], picks, first_axis])).collect())
}

/// A constant string is left out of the graph unless it is read here.
fn first_input(op: &mut Operator) -> Result<Wire> {
    let x = op.input(0)?;
    if x != Wire::ABSENT {
        return Ok(x);
    }
    let is_scalar =
        constant_input(op, 0).is_ok_and(|stored| stored.tensor_shape.as_ref().is_none_or(|shape| shape.dim.is_empty()));
    let (true, Ok([text])) = (is_scalar, strings(op, 0)) else { bail!(Unsupported, "constant string tensors") };
    let bytes = op.scope.importer.job.arena.copy(DType::U8, &[text.len()], text)?;
    Ok(op.constant(bytes))
}

/// Each of TensorFlow's decoders reads every format.
pub(super) fn decode_image(op: &mut Operator) -> Wires {
    let (ratio, channels) = (op.node.int("ratio", 1), size(op.node.int("channels", 0))?);
    ensure!(ratio == 1, Unsupported, "a ratio of {ratio}");
    let wants_frames = op.node.op == "DecodeImage" && op.node.flag("expand_animations", true);
    let file = first_input(op)?;
    let levels = op.add(DecodeImage { channels, wants_frames }, &[file]);
    match op.node.dtype_or("dtype", DType::U8)? {
        DType::U8 => Ok(tvec![levels]),
        DType::F32 => {
            let levels = op.add(Cast(DType::F32), &[levels]);
            Ok(tvec![op.with_float(Binary::Div, levels, 255.0)])
        }
        other => bail!(Unsupported, "{other} pixels"),
    }
}
