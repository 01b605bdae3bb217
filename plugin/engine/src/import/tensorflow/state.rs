//! Variables, and the lists that loops collect tensors in.

use super::arrays::{bad_index, masks};
use super::attributes::{self, Attributes};
use super::control::strings;
use super::operator::{NONE, Operator, Wires};
use super::proto::NodeDef;
use super::scope::Done;
use crate::error::{Result, ensure, error};
use crate::graph::Wire;
use crate::ops::*;
use crate::tensor::{DType, tvec};

/// The container and name of the variable that a node declares.
pub(super) fn variable_key(node: &NodeDef) -> Option<(String, String)> {
    matches!(node.op.as_str(), "VarHandleOp" | "VariableV2" | "Variable").then(|| {
        let name = Some(node.text("shared_name", "")).filter(|name| !name.is_empty());
        (node.text("container", "").into(), name.unwrap_or(&node.name).into())
    })
}

pub(super) fn variable(op: &mut Operator) -> Result<Done> {
    let handle = variable_key(op.node).and_then(|key| op.scope.importer.program.handles.get(&key));
    let handle = op.integer(*handle.ok_or_else(|| error!("it declares no variable"))? as i64);
    let mut done = Done::new(&[handle], &op.guards);
    done.outputs[0].is_reference = op.node.op != "VarHandleOp";
    Ok(done)
}

/// Gives the variable that is the first input a new value, which TF1's operators also return.
fn update(op: &mut Operator, value: impl FnOnce(&mut Operator, Wire) -> Result<Wire>) -> Result<Done> {
    let variable = op.flow(0)?.clone();
    let takes_handle = op.node.op.ends_with("VariableOp") || op.node.op.starts_with("Resource");
    ensure!(variable.is_reference || takes_handle, Unsupported, "a variable that is not passed directly");
    let value = value(op, variable.wire)?;
    op.add_many(AssignVariable, &[variable.wire, value], 0);
    Ok(Done::new(&[value], &op.guards))
}

/// Stores the second input, or combines it with the variable's value.
pub(super) fn assign(op: &mut Operator, combine: Option<Binary>) -> Result<Done> {
    update(op, |op, handle| {
        let value = op.input(1)?;
        let Some(combine) = combine else { return Ok(value) };
        let old = op.add(ReadVariable, &[handle]);
        Ok(op.binary(combine, old, value))
    })
}

pub(super) fn assign_slice(op: &mut Operator) -> Result<Done> {
    update(op, |op, handle| {
        let inputs = [op.add(ReadVariable, &[handle]), op.input(1)?, op.input(2)?, op.input(3)?, op.input(4)?];
        Ok(op.builder.add(StridedUpdate(masks(op)), &inputs))
    })
}

/// The indices pick rows, or in the operators named `Nd`, are coordinates.
pub(super) fn scatter(op: &mut Operator, how: Combine) -> Result<Done> {
    update(op, |op, handle| {
        let (mut picks, last) = (op.input(1)?, op.integer(-1));
        if !op.node.op.contains("ScatterNd") {
            picks = op.add(ExpandDims, &[picks, last]);
        }
        let inputs = [op.add(ReadVariable, &[handle]), picks, op.input(2)?];
        Ok(op.builder.add(Scatter(how, bad_index(op)?), &inputs))
    })
}

pub(super) fn gather(op: &mut Operator, by_coordinates: bool) -> Wires {
    let ([handle, picks], batch_axes) = (op.first()?, op.node.int("batch_dims", 0));
    let inputs = [op.add(ReadVariable, &[handle]), picks, op.integer(batch_axes)];
    if by_coordinates {
        op.single(GatherNd(bad_index(op)?), &inputs[..2])
    } else {
        op.single(Gather { batch_axes }, &inputs)
    }
}

/// Reads the SavedModel's own checkpoint, whatever file the graph names, and only while the model is being loaded.
pub(super) fn restore(op: &mut Operator) -> Wires {
    let checkpoint = op.scope.importer.checkpoint.ok_or_else(|| error!(Unsupported, "a file: it is never run"))?;
    let (names, slices) = (strings(op, 1)?, strings(op, 2)?);
    op.scope.importer.job.expect_room(names.len())?;
    let read = |(at, name): (usize, &Vec<u8>)| {
        // A constant whose last strings are equal lists only the first of them.
        let slice = slices.get(at).or(slices.last()).map_or(&[][..], Vec::as_slice);
        let tensor = checkpoint.read(op.scope.importer.job, name, slice);
        let tensor =
            tensor.map_err(|error| error.within(format_args!("variable {:?}", String::from_utf8_lossy(name))))?;
        Ok(tensor.map_or(Wire::ABSENT, |tensor| op.constant(tensor)))
    };
    names.iter().enumerate().map(read).collect()
}

fn item_type(op: &Operator, attribute: &str) -> Result<DType> {
    op.node.type_code(attribute).map_or_else(|| op.node.dtype("T"), attributes::stored_dtype)
}

fn item_shape(op: &mut Operator, attribute: &str) -> Option<Wire> {
    op.node.shape(attribute).map(|shape| op.integers(&shape))
}

/// A `TensorArray` is a list that travels on its "flow" output. Its handle carries nothing.
pub(super) fn new_array(op: &mut Operator) -> Wires {
    let inputs = [op.input(0)?, item_shape(op, "element_shape").unwrap_or(Wire::ABSENT)];
    let (handle, list) = (op.integer(0), ListOp::New(item_type(op, "dtype")?));
    Ok(tvec![handle, op.add(list, &inputs)])
}

pub(super) fn gather_array(op: &mut Operator) -> Wires {
    let inputs = [op.input(2)?, op.input(1)?, item_shape(op, "element_shape").unwrap_or(Wire::ABSENT)];
    op.single(ListOp::Gather, &inputs)
}

pub(super) fn concat_array(op: &mut Operator) -> Wires {
    let shape = op.node.shape("element_shape_except0").map(|rest| op.integers(&[&[-1], &rest[..]].concat()));
    let inputs = [op.input(1)?, shape.unwrap_or(Wire::ABSENT)];
    Ok(op.add_many(ListOp::Concat, &inputs, 2))
}

/// A list of the node's element type. Without a `length` input, it is empty.
pub(super) fn new_list(op: &mut Operator, length: usize, shape: usize) -> Result<Wire> {
    let dtype = item_type(op, "element_dtype")?;
    let inputs = [if length == NONE { op.integer(0) } else { op.input(length)? }, op.input(shape)?];
    Ok(op.add(ListOp::New(dtype), &inputs))
}

/// A new list from the rows of the first input, at the given places or in order.
pub(super) fn list_of_rows(op: &mut Operator, places: usize, shape: usize, length: usize) -> Wires {
    let places = if places == NONE { Wire::ABSENT } else { op.input(places)? };
    let inputs = [new_list(op, length, shape)?, places, op.input(0)?];
    op.single(ListOp::Scatter, &inputs)
}

pub(super) fn split_into_list(op: &mut Operator) -> Wires {
    let inputs = [new_list(op, NONE, 1)?, op.input(0)?, op.input(2)?];
    op.single(ListOp::Split, &inputs)
}

pub(super) fn set_item(op: &mut Operator) -> Wires {
    op.direct(ListOp::Set { grows: op.node.flag("resize_if_index_out_of_bounds", false) })
}
