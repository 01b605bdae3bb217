//! What can be said of a graph's tensors without running it.

use std::collections::{BTreeSet, HashSet};

use super::attributes::{Attributes, STRING, VARIANT, partial_shape, stored_dtype};
use super::body::Body;
use super::proto::attr_value::Value;
use super::proto::{NodeDef, TensorShapeProto};
use super::{Program, constants, control, registry};
use crate::import::TensorId;
use crate::info::TensorInfo;
use crate::tensor::DType;

pub(super) fn placeholders(body: &Body) -> Vec<TensorId> {
    let nodes = body.nodes.iter().enumerate().filter(|(_, node)| node.op == "Placeholder");
    nodes.map(|(item, _)| TensorId { item, output: 0 }).collect()
}

/// The results that no other node reads, which are most likely what the graph is for.
pub(super) fn unread(body: &Body) -> Vec<TensorId> {
    let inputs = body.nodes.iter().flat_map(|node| &node.input);
    let read: HashSet<usize> =
        inputs.filter_map(|name| body.port(name.trim_start_matches('^')).ok()).map(|id| id.item).collect();
    let is_result = |node: &NodeDef| {
        let housekeeping = ["Ass", "Const", "Exit", "NoOp", "Placeholder", "Save", "Switch", "Var"];
        let pivot = node.op == "Identity"
            && [node.name.ends_with("/switch_t"), node.name.ends_with("/switch_f")].contains(&true);
        // `map_fn` leaves lists behind that nothing reads.
        let is_list = ["EmptyTensorList", "TensorArrayV3", "TensorListReserve"].contains(&node.op.as_str())
            || node.type_code("T") == Some(VARIANT);
        !pivot && !is_list && !housekeeping.iter().any(|family| node.op.starts_with(family))
    };
    let nodes = body.nodes.iter().enumerate().filter(|(item, node)| !read.contains(item) && is_result(node));
    nodes.map(|(item, _)| TensorId { item, output: 0 }).collect()
}

/// The operators that the engine lacks among those that some nodes of the main graph depend on.
pub(super) fn unsupported(program: &Program, roots: impl Iterator<Item = usize>) -> Vec<String> {
    let (functions, mut lacking) = (&program.functions, BTreeSet::new());
    let (mut pending, mut seen, mut called): (Vec<_>, _, _) =
        (roots.map(|at| (&program.main, at)).collect(), HashSet::new(), HashSet::new());
    while let Some((body, at)) = pending.pop() {
        let node = &body.nodes[at];
        if at < body.arguments || !seen.insert(std::ptr::from_ref(node)) {
            continue;
        }
        if registry::find(&node.op).is_none() && !functions.contains_key(&node.op) {
            lacking.insert(node.op.clone());
        }
        // A check needs only its condition, and a message is never put together.
        let needed = match node.op.as_str() {
            "Assert" | "Print" => 1,
            "PrintV2" => 0,
            _ => node.input.len(),
        };
        let inputs = node
            .input
            .iter()
            .take(needed)
            .filter_map(|name| body.resolve(name.trim_start_matches('^'), functions).ok());
        pending.extend(inputs.map(|id| (body, id.item)));
        let named = node.attr.values().flat_map(|attribute| match &attribute.value {
            Some(Value::Func(function)) => std::slice::from_ref(function),
            Some(Value::List(list)) => &list.func,
            _ => &[],
        });
        let names = named.map(|function| &function.name).chain([&node.op]);
        for (_, callee) in
            names.filter_map(|name| functions.get_key_value(name)).filter(|(name, _)| called.insert(*name))
        {
            let results =
                callee.results.iter().filter_map(|name| callee.resolve(name, functions).ok()).map(|id| id.item);
            pending.extend(results.chain(control::effects(callee, functions)).map(|at| (callee, at)));
        }
    }
    lacking.into_iter().collect()
}

pub(super) fn name(node: &NodeDef, output: usize) -> String {
    if output == 0 { node.name.clone() } else { format!("{}:{output}", node.name) }
}

pub(super) fn known_lengths(shape: &TensorShapeProto) -> Option<Vec<Option<usize>>> {
    Some(partial_shape(shape)?.into_iter().map(|len| len.try_into().ok()).collect())
}

pub(super) fn tensor(node: &NodeDef, output: usize) -> TensorInfo {
    let declared = match node.attribute("shape") {
        Some(Value::Shape(shape)) if node.op.starts_with("Placeholder") => Some(shape),
        _ => constants::value(node).ok().and_then(|value| value.tensor_shape.as_ref()),
    };
    let recorded = node.list("_output_shapes").and_then(|list| list.shape.get(output));
    let shape = declared.or(recorded).and_then(known_lengths);
    stored_as(name(node, output), type_code(node, output), shape)
}

/// Describes a tensor as it is fed or fetched: strings are bytes along one more axis.
pub(super) fn stored_as(name: String, code: Option<i32>, mut shape: Option<Vec<Option<usize>>>) -> TensorInfo {
    shape.iter_mut().filter(|_| code == Some(STRING)).for_each(|shape| shape.push(None));
    TensorInfo { name, dtype: code.and_then(|code| stored_dtype(code).ok()), shape, quantization: None }
}

/// `None` where the node's attributes do not tell for certain.
pub(super) fn dtype(node: &NodeDef, output: usize) -> Option<DType> {
    stored_dtype(type_code(node, output)?).ok()
}

fn type_code(node: &NodeDef, output: usize) -> Option<i32> {
    let (of, always) = (|name: &str| node.type_code(name), |dtype: DType| Some(dtype.tensorflow_code()));
    let or = |name: &str, default: DType| of(name).or(always(default));
    if let Some(list) = node.list("Tout").or(node.list("T")) {
        return list.r#type.get(output).copied();
    }
    match (node.op.as_str(), output) {
        ("Placeholder" | "PlaceholderWithDefault" | "Const" | "ReadVariableOp" | "VariableV2", 0) => of("dtype"),
        ("TensorArrayReadV3" | "TensorArrayGatherV3" | "TensorArrayConcatV3" | "ResourceGather", 0) => of("dtype"),
        ("TensorListGetItem" | "TensorListStack" | "TensorListGather", 0) => of("element_dtype"),
        ("DecodeBmp" | "DecodeImage" | "DecodeJpeg" | "DecodePng", 0) => or("dtype", DType::U8),
        ("Dequantize", 0) => or("dtype", DType::F32),
        ("RandomUniformInt", 0) => of("Tout"),
        (op, 0) if op.contains("Random") => of("dtype"),
        ("Cast", 0) => of("DstT"),
        ("Bitcast", 0) => of("type"),
        ("BatchMatMulV3", 0) => of("Tout"),
        ("Gather" | "GatherV2" | "GatherNd", 0) => of("Tparams"),
        ("Range", 0) => or("Tidx", DType::I32),
        ("Shape" | "ShapeN" | "Size" | "LowerBound" | "UpperBound", _) => or("out_type", DType::I32),
        ("ArgMax" | "ArgMin", 0) => or("output_type", DType::I64),
        ("Where", 0) => always(DType::I64),
        ("Rank" | "Bucketize", 0) => always(DType::I32),
        ("TopKV2", 1) => or("index_type", DType::I32),
        ("Equal" | "NotEqual" | "Less" | "LessEqual" | "Greater" | "GreaterEqual" | "InTopK" | "InTopKV2", 0) => {
            always(DType::Bool)
        }
        ("LogicalAnd" | "LogicalOr" | "LogicalNot" | "All" | "Any" | "IsNan" | "IsInf" | "IsFinite", 0) => {
            always(DType::Bool)
        }
        ("ResizeBilinear" | "ResizeBicubic" | "ResizeArea" | "ScaleAndTranslate" | "CropAndResize", 0) => {
            always(DType::F32)
        }
        ("Real" | "Imag" | "ComplexAbs" | "Angle", 0) => or("Tout", DType::F32),
        ("Complex", 0) => or("Tout", DType::Complex64),
        ("Split" | "SplitV" | "Unpack" | "Switch", _) => of("T"),
        (op, 0) if op.starts_with("NonMaxSuppression") => always(DType::I32),
        (op, 0) if registry::find(op).is_some() && !op.starts_with("TensorArray") => of("T"),
        _ => None,
    }
}
