//! Writes GraphDefs.

use prost::Message;
use tract_tensorflow::tfpb::tensorflow::attr_value::Value;
use tract_tensorflow::tfpb::tensorflow::op_def::ArgDef;
use tract_tensorflow::tfpb::tensorflow::tensor_shape_proto::Dim;
use tract_tensorflow::tfpb::tensorflow::*;

pub const INT32: i32 = DataType::DtInt32 as i32;

pub fn node(name: &str, op: &str, inputs: &[&str]) -> NodeDef {
    let input = inputs.iter().map(|&input| input.into()).collect();
    NodeDef { name: name.into(), op: op.into(), input, ..NodeDef::default() }
}

pub fn with(mut node: NodeDef, attribute: &str, value: Value) -> NodeDef {
    node.attr.insert(attribute.into(), AttrValue { value: Some(value) });
    node
}

/// The last of the values repeats.
pub fn constant(name: &str, shape: &[i64], values: &[i32]) -> NodeDef {
    let dim = shape.iter().map(|&size| Dim { size, ..Dim::default() }).collect();
    let tensor_shape = Some(TensorShapeProto { dim, unknown_rank: false });
    let tensor = TensorProto { dtype: INT32, tensor_shape, int_val: values.into(), ..TensorProto::default() };
    with(with(node(name, "Const", &[]), "dtype", Value::Type(INT32)), "value", Value::Tensor(tensor))
}

/// A function from `x` to the output of its node `y`.
pub fn function(name: &str, nodes: Vec<NodeDef>) -> FunctionDef {
    let argument = |name: &str| vec![ArgDef { name: name.into(), r#type: INT32, ..ArgDef::default() }];
    let signature =
        OpDef { name: name.into(), input_arg: argument("x"), output_arg: argument("out"), ..OpDef::default() };
    let ret = [("out".into(), "y:out:0".into())].into();
    FunctionDef { signature: Some(signature), node_def: nodes, ret, ..FunctionDef::default() }
}

/// A graph with these nodes and the `int32` placeholder `x`.
pub fn graph(mut nodes: Vec<NodeDef>, function: Vec<FunctionDef>) -> Vec<u8> {
    nodes.push(with(node("x", "Placeholder", &[]), "dtype", Value::Type(INT32)));
    let library = Some(FunctionDefLibrary { function, ..FunctionDefLibrary::default() });
    GraphDef { node: nodes, library, ..GraphDef::default() }.encode_to_vec()
}

/// These bytes as a field of a message.
pub fn wrap(inner: Vec<u8>, field: u8) -> Vec<u8> {
    let mut outer = vec![field << 3 | 2];
    prost::encoding::encode_varint(inner.len() as u64, &mut outer);
    [outer, inner].concat()
}
