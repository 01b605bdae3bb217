//! The operators of TensorFlow Lite that the engine imports: one row each.

use super::operator::{Operator, Wires};
use super::{arrays, control, custom, layers, math, recurrent};
use crate::Format;
use crate::info::Backend::{self, *};
use crate::info::OperatorInfo;
use crate::ops::*;

pub(super) type Import = fn(&mut Operator) -> Wires;

pub(super) fn find(name: &str) -> Option<Import> {
    if name.strip_prefix("Flex").is_some_and(crate::import::tensorflow::can_embed) {
        return Some(custom::tensorflow_node);
    }
    OPERATORS.iter().find(|row| row.0 == name).map(|row| row.2)
}

pub(in crate::import) fn operators() -> impl Iterator<Item = OperatorInfo> {
    OPERATORS.iter().map(|&(name, backend, _)| OperatorInfo { format: Format::TensorFlowLite, name, backend })
}

#[rustfmt::skip]
const OPERATORS: &[(&str, Backend, Import)] = &[
    // Layers
    ("AVERAGE_POOL_2D", Own, |op| layers::pool(op, true)),
    ("BATCH_MATMUL", Own, layers::batch_matmul),
    ("CONV_2D", Own, layers::conv),
    ("CONV_3D", Own, |op| layers::conv_3d(op, false)),
    ("CONV_3D_TRANSPOSE", Own, |op| layers::conv_3d(op, true)),
    ("DEPTHWISE_CONV_2D", Own, layers::depthwise_conv),
    ("FULLY_CONNECTED", Own, layers::fully_connected),
    ("L2_NORMALIZATION", Own, layers::l2_normalize),
    ("L2_POOL_2D", Own, layers::l2_pool),
    ("LOCAL_RESPONSE_NORMALIZATION", Own, layers::local_response),
    ("LOG_SOFTMAX", Own, layers::log_softmax),
    ("MAX_POOL_2D", Own, |op| layers::pool(op, false)),
    ("RESIZE_BILINEAR", Own, |op| layers::resize(op, false)),
    ("RESIZE_NEAREST_NEIGHBOR", Own, |op| layers::resize(op, true)),
    ("SOFTMAX", Own, layers::softmax),
    ("TRANSPOSE_CONV", Own, layers::transposed_conv),

    // Recurrent layers
    ("BIDIRECTIONAL_SEQUENCE_LSTM", Own, recurrent::lstm_both_ways),
    ("BIDIRECTIONAL_SEQUENCE_RNN", Own, recurrent::rnn_both_ways),
    ("LSTM", Own, recurrent::lstm_step),
    ("RNN", Own, recurrent::rnn_step),
    ("SVDF", Own, recurrent::svdf),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", Own, recurrent::lstm_sequence),
    ("UNIDIRECTIONAL_SEQUENCE_RNN", Own, recurrent::rnn_sequence),

    // Functions of one element
    ("ABS", Own, |op| math::unary(op, Unary::Abs)),
    ("CAST", Own, math::cast),
    ("CEIL", Tract, |op| math::unary(op, Unary::Ceil)),
    ("COS", Tract, |op| math::unary(op, Unary::Cos)),
    ("DEQUANTIZE", Own, math::convert),
    ("ELU", Own, |op| math::unary(op, Unary::Elu)),
    ("EXP", Own, |op| math::unary(op, Unary::Exp)),
    ("FAKE_QUANT", Own, math::fake_quantize),
    ("FLOOR", Tract, |op| math::unary(op, Unary::Floor)),
    ("GELU", Own, math::gelu),
    ("HARD_SWISH", Own, |op| math::unary(op, Unary::HardSwish)),
    ("LEAKY_RELU", Own, math::leaky_relu),
    ("LOG", Own, |op| math::unary(op, Unary::Log)),
    ("LOGICAL_NOT", Tract, |op| math::unary(op, Unary::Not)),
    ("LOGISTIC", Own, |op| math::unary(op, Unary::Logistic)),
    ("NEG", Own, |op| math::unary(op, Unary::Neg)),
    ("QUANTIZE", Own, math::convert),
    ("RELU", Own, |op| math::unary(op, Unary::RELU)),
    ("RELU6", Own, |op| math::unary(op, Unary::RELU6)),
    ("RELU_0_TO_1", Own, |op| math::unary(op, Unary::Clamp([0.0, 1.0]))),
    ("RELU_N1_TO_1", Own, |op| math::unary(op, Unary::Clamp([-1.0, 1.0]))),
    ("ROUND", Own, |op| math::unary(op, Unary::Round)),
    ("RSQRT", Own, |op| math::unary(op, Unary::Rsqrt)),
    ("SIGN", Tract, |op| math::unary(op, Unary::Sign)),
    ("SIN", Tract, |op| math::unary(op, Unary::Sin)),
    ("SQRT", Own, |op| math::unary(op, Unary::Sqrt)),
    ("SQUARE", Own, |op| math::unary(op, Unary::Square)),
    ("TANH", Own, |op| math::unary(op, Unary::Tanh)),

    // Functions of two elements
    ("ADD", Own, |op| math::binary(op, Binary::Add)),
    ("ADD_N", Own, math::add_all),
    ("ATAN2", Own, |op| math::binary(op, Binary::Atan2)),
    ("BITWISE_XOR", Tract, |op| math::binary(op, Binary::Xor)),
    ("DIV", Own, |op| math::binary(op, Binary::Div)),
    ("EQUAL", Own, |op| math::binary(op, Binary::Equal)),
    ("FLOOR_DIV", Own, math::floor_div),
    ("FLOOR_MOD", Own, |op| math::binary(op, Binary::FloorMod)),
    ("GREATER", Own, |op| math::binary(op, Binary::Greater)),
    ("GREATER_EQUAL", Own, |op| math::binary(op, Binary::GreaterEqual)),
    ("LESS", Own, |op| math::binary(op, Binary::Less)),
    ("LESS_EQUAL", Own, |op| math::binary(op, Binary::LessEqual)),
    ("LOGICAL_AND", Own, |op| math::binary(op, Binary::And)),
    ("LOGICAL_OR", Tract, |op| math::binary(op, Binary::Or)),
    ("MAXIMUM", Own, |op| math::binary(op, Binary::Max)),
    ("MINIMUM", Own, |op| math::binary(op, Binary::Min)),
    ("MUL", Own, |op| math::binary(op, Binary::Mul)),
    ("NOT_EQUAL", Own, |op| math::binary(op, Binary::NotEqual)),
    ("POW", Mixed, |op| math::binary(op, Binary::Pow)),
    ("PRELU", Own, |op| math::binary(op, Binary::Prelu)),
    ("RIGHT_SHIFT", Own, |op| math::binary(op, Binary::ShiftRight)),
    ("SQUARED_DIFFERENCE", Own, |op| math::binary(op, Binary::SquaredDifference)),
    ("SUB", Own, |op| math::binary(op, Binary::Sub)),

    // Reductions and searches
    ("ARG_MAX", Own, |op| math::arg_extreme(op, true)),
    ("ARG_MIN", Own, |op| math::arg_extreme(op, false)),
    ("BUCKETIZE", Own, math::bucketize),
    ("CUMSUM", Own, math::cumulative_sum),
    ("MEAN", Own, |op| math::reduce(op, Reduction::Mean)),
    ("NON_MAX_SUPPRESSION_V4", Own, |op| arrays::suppress(op, false)),
    ("NON_MAX_SUPPRESSION_V5", Own, |op| arrays::suppress(op, true)),
    ("REDUCE_ALL", Own, |op| math::reduce(op, Reduction::Min)),
    ("REDUCE_ANY", Own, |op| math::reduce(op, Reduction::Max)),
    ("REDUCE_MAX", Own, |op| math::reduce(op, Reduction::Max)),
    ("REDUCE_MIN", Own, |op| math::reduce(op, Reduction::Min)),
    ("REDUCE_PROD", Own, |op| math::reduce(op, Reduction::Product)),
    ("SEGMENT_SUM", Own, |op| math::segments(op, Reduction::Sum)),
    ("SUM", Own, |op| math::reduce(op, Reduction::Sum)),
    ("TOPK_V2", Own, |op| op.direct(TopK { index_type: op.result(1)?.dtype })),
    ("UNIQUE", Own, |op| op.direct(Unique { index_type: op.result(1)?.dtype })),
    ("UNSORTED_SEGMENT_MAX", Own, |op| math::segments(op, Reduction::Max)),
    ("UNSORTED_SEGMENT_MIN", Own, |op| math::segments(op, Reduction::Min)),
    ("UNSORTED_SEGMENT_PROD", Own, |op| math::segments(op, Reduction::Product)),
    ("UNSORTED_SEGMENT_SUM", Own, |op| math::segments(op, Reduction::Sum)),
    ("WHERE", Own, |op| op.direct(NonZero)),

    // Shapes and new tensors
    ("BITCAST", Own, |op| op.direct(Bitcast(op.result(0)?.dtype))),
    ("BROADCAST_ARGS", Own, |op| op.direct(BroadcastShapes)),
    ("BROADCAST_TO", Own, |op| op.direct(BroadcastTo)),
    ("DENSIFY", Own, |op| op.direct(Forward)),
    ("EXPAND_DIMS", Own, |op| op.direct(ExpandDims)),
    ("FILL", Own, |op| op.reordered(BroadcastTo, &[1, 0])),
    ("ONE_HOT", Own, arrays::one_hot),
    ("RANGE", Own, |op| op.direct(Range)),
    ("RANK", Own, |op| op.direct(Measure::Rank)),
    ("RESHAPE", Own, arrays::reshape),
    ("SHAPE", Own, |op| op.direct(Measure::Shape(op.result(0)?.dtype))),
    ("SQUEEZE", Own, arrays::squeeze),
    ("ZEROS_LIKE", Own, |op| op.direct(FillLike(0))),

    // Moving elements
    ("BATCH_TO_SPACE_ND", Own, |op| op.direct(BatchToSpace)),
    ("CONCATENATION", Own, arrays::concatenate),
    ("DEPTH_TO_SPACE", Own, arrays::depth_to_space),
    ("DILATE", Own, |op| op.direct(Dilate)),
    ("DYNAMIC_UPDATE_SLICE", Own, |op| op.direct(UpdateSlice)),
    ("EMBEDDING_LOOKUP", Own, arrays::embedding_lookup),
    ("EMBEDDING_LOOKUP_SPARSE", Own, arrays::embedding_bags),
    ("GATHER", Own, arrays::gather),
    ("GATHER_ND", Own, |op| op.direct(GatherNd(BadIndex::Fail))),
    ("MATRIX_DIAG", Own, |op| op.direct(SetDiagonal)),
    ("MATRIX_SET_DIAG", Own, |op| op.reordered(SetDiagonal, &[1, 0])),
    ("MIRROR_PAD", Own, arrays::mirror_pad),
    ("PACK", Own, arrays::pack),
    ("PAD", Own, arrays::pad),
    ("PADV2", Own, arrays::pad),
    ("REVERSE_SEQUENCE", Own, arrays::reverse_sequence),
    ("REVERSE_V2", Own, |op| op.direct(Reverse)),
    ("SCATTER_ND", Own, |op| op.direct(ScatterIntoZeros(BadIndex::Fail))),
    ("SELECT", Own, |op| op.direct(Select::ByRow)),
    ("SELECT_V2", Own, |op| op.direct(Select::Broadcast)),
    ("SLICE", Own, |op| op.direct(Slice)),
    ("SPACE_TO_BATCH_ND", Own, arrays::space_to_batch),
    ("SPACE_TO_DEPTH", Own, arrays::space_to_depth),
    ("SPARSE_TO_DENSE", Own, |op| op.direct(SparseToDense)),
    ("SPLIT", Own, |op| op.reordered(Split { parts: op.output_count() }, &[1, 0])),
    ("SPLIT_V", Own, |op| op.reordered(Split { parts: op.output_count() }, &[0, 2, 1])),
    ("STRIDED_SLICE", Own, arrays::strided_slice),
    ("TILE", Own, |op| op.direct(Tile)),
    ("TRANSPOSE", Own, |op| op.direct(Transpose)),
    ("UNPACK", Own, arrays::unpack),

    // Spectra
    ("COMPLEX_ABS", Own, |op| op.direct(ComplexPart::Magnitude)),
    ("IMAG", Own, |op| op.direct(ComplexPart::Imaginary)),
    ("REAL", Own, |op| op.direct(ComplexPart::Real)),
    ("RFFT2D", Own, |op| op.direct(Fourier { axes: 2, inverse: false })),

    // Control flow and state
    ("ASSIGN_VARIABLE", Own, |op| op.direct(AssignVariable)),
    ("CALL_ONCE", Own, control::call_once),
    ("IF", Own, control::branch),
    ("READ_VARIABLE", Own, |op| op.direct(ReadVariable)),
    ("STABLEHLO_COMPOSITE", Own, control::composite),
    ("VAR_HANDLE", Own, control::variable_handle),
    ("WHILE", Own, control::repeat),

    // Custom operators
    ("AudioSpectrogram", Own, custom::spectrogram),
    ("Convolution2DTransposeBias", Own, custom::transposed_conv_with_bias),
    ("MaxPoolingWithArgmax2D", Own, custom::pool_with_positions),
    ("MaxUnpooling2D", Own, custom::unpool),
    ("Mfcc", Own, custom::mfcc),
    ("TFLite_Detection_PostProcess", Own, custom::detection_post_process),
];
