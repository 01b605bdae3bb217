//! Writes TensorFlow Lite files whose tables are shared many times over.

use flatbuffers::{FlatBufferBuilder, WIPOffset};
use tract_tflite::tflite::*;

type Builder = FlatBufferBuilder<'static>;

/// Operator `n` has code `n`, or else the last. Buffer 1 holds `constant`.
fn file(
    mut builder: Builder,
    tensors: &[WIPOffset<Tensor<'static>>],
    [inputs, outputs]: [&[i32]; 2],
    codes: &[i32],
    operators: &[(Vec<i32>, i32)],
    constant: &[u8],
) -> Vec<u8> {
    let b = &mut builder;
    let operator = |(at, (inputs, output)): (usize, &(Vec<i32>, i32))| {
        let (inputs, outputs) = (Some(b.create_vector(inputs)), Some(b.create_vector(&[*output])));
        let opcode_index = at.min(codes.len() - 1) as u32;
        Operator::create(b, &OperatorArgs { opcode_index, inputs, outputs, ..Default::default() })
    };
    let operators: Vec<_> = operators.iter().enumerate().map(operator).collect();
    let subgraph = SubGraphArgs {
        tensors: Some(b.create_vector(tensors)),
        inputs: Some(b.create_vector(inputs)),
        outputs: Some(b.create_vector(outputs)),
        operators: Some(b.create_vector(&operators)),
        name: None,
    };
    let subgraph = SubGraph::create(b, &subgraph);
    let code = |&code: &i32| {
        OperatorCode::create(b, &OperatorCodeArgs { builtin_code: BuiltinOperator(code), ..Default::default() })
    };
    let codes: Vec<_> = codes.iter().map(code).collect();
    let buffers = [None, Some(b.create_vector(constant))].map(|data| Buffer::create(b, &BufferArgs { data }));
    let model = ModelArgs {
        version: 3,
        operator_codes: Some(b.create_vector(&codes)),
        subgraphs: Some(b.create_vector(&[subgraph])),
        buffers: Some(b.create_vector(&buffers)),
        ..Default::default()
    };
    let model = Model::create(b, &model);
    b.finish(model, Some("TFL3"));
    b.finished_data().into()
}

/// A quantised vector of one byte.
fn byte(b: &mut Builder, name: &str, scale: f32) -> WIPOffset<Tensor<'static>> {
    let (shape, name, scale) = (b.create_vector(&[1]), b.create_string(name), b.create_vector(&[scale]));
    let quantization = QuantizationParametersArgs { scale: Some(scale), ..Default::default() };
    let quantization = Some(QuantizationParameters::create(b, &quantization));
    let (shape, name, type_) = (Some(shape), Some(name), TensorType::INT8);
    Tensor::create(b, &TensorArgs { shape, name, type_, quantization, ..Default::default() })
}

/// Operators in a row, with these codes. All tensors after `x` are one table.
pub fn chain(links: i32, codes: &[i32], name: &str) -> Vec<u8> {
    let mut b = Builder::new();
    let tensors = [vec![byte(&mut b, "x", 1.0)], vec![byte(&mut b, name, 1.0); links as usize]].concat();
    let operators: Vec<_> = (0..links).map(|link| (vec![link], link + 1)).collect();
    file(b, &tensors, [&[0], &[links]], codes, &operators, &[])
}

/// One operator that requantises `x` many times, in a model that lists its output many times.
pub fn concatenation(parts: usize, outputs: usize) -> Vec<u8> {
    let mut b = Builder::new();
    let tensors = [byte(&mut b, "x", 1.0), byte(&mut b, "y", 2.0)];
    file(b, &tensors, [&[0], &vec![1; outputs]], &[BuiltinOperator::CONCATENATION.0], &[(vec![0; parts], 1)], &[])
}

/// A sparse constant whose axes all have this length, and use `list` both for their runs and for their indices.
pub fn sparse(axes: usize, len: i32, list: &[u8]) -> Vec<u8> {
    let mut builder = Builder::new();
    let b = &mut builder;
    let values = Some(b.create_vector(list));
    let list = Some(Uint8Vector::create(b, &Uint8VectorArgs { values }).as_union_value());
    let axis = DimensionMetadataArgs {
        format: DimensionType::SPARSE_CSR,
        dense_size: 0,
        array_segments_type: SparseIndexVector::Uint8Vector,
        array_segments: list,
        array_indices_type: SparseIndexVector::Uint8Vector,
        array_indices: list,
    };
    let axis = DimensionMetadata::create(b, &axis);
    let sparsity = SparsityParametersArgs {
        traversal_order: Some(b.create_vector_from_iter(0..axes as i32)),
        block_map: None,
        dim_metadata: Some(b.create_vector(&vec![axis; axes])),
    };
    let (sparsity, shape) = (Some(SparsityParameters::create(b, &sparsity)), Some(b.create_vector(&vec![len; axes])));
    let constant = TensorArgs { shape, type_: TensorType::INT8, buffer: 1, sparsity, ..Default::default() };
    let tensors = [byte(b, "x", 1.0), Tensor::create(b, &constant)];
    file(builder, &tensors, [&[0], &[1]], &[], &[], &[7])
}

/// A fully connected layer of floats, from one row `x` to `y`.
pub fn dense(inputs: i32, weights: &[f32]) -> Vec<u8> {
    let (mut b, outputs) = (Builder::new(), weights.len() as i32 / inputs);
    let tensors =
        [("x", [1, inputs], 0), ("w", [outputs, inputs], 1), ("y", [1, outputs], 0)].map(|(name, shape, buffer)| {
            let (name, shape) = (Some(b.create_string(name)), Some(b.create_vector(&shape)));
            Tensor::create(&mut b, &TensorArgs { name, shape, buffer, ..Default::default() })
        });
    let codes = [BuiltinOperator::FULLY_CONNECTED.0];
    file(b, &tensors, [&[0], &[2]], &codes, &[(vec![0, 1], 2)], bytemuck::cast_slice(weights))
}
